import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.history.known_values import KnownValues
from conformance.history.redaction import Redactor
from conformance.history.secret_names import is_harmless, is_secret_name

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    "text",
    [
        '{"slack_bot_token": "LEAK", "after": 1}',
        '{"credentials": {"a": ["}", {"b": "LEAK"}]}, "after": 1}',
        '{"apiKeys": [["x\\"]"], "LEAK"], "after": 1}',
        '{"API Key" :\n "x\\"LEAK", "after": 1}',
        '{"env": [{"name": "DB_PASSWORD", "value": "LEAK"}], "after": 1}',
        json.dumps({"echo": json.dumps({"secret": {"v": 'x"LEAK'}}), "after": 1}),
        "{'password': ['LEAK'], 'after': 1}",
        "<r><ns:SessionToken><v>a</v><v>LEAK</v></ns:SessionToken><after/></r>",
        "<r><secret><secret>a</secret><![CDATA[LEAK]]></secret><after/></r>",
        '<r><token value="LEAK"/><user password="LEAK"/><after/></r>',
        "a=1&user%5Bpassword%5D=LEAK&after=1",
        "https://a.test/hook?x=1&client_access_token=LEAK&after=1",
        "amqp://guest:LE@AK-LEAK@mq.test/after",
        'Content-Disposition: form-data; name="passphrase"\r\n\r\nLEAK\r\n--after',
        "user: ana\n  password: LEAK LEAK\nafter: 1",
    ],
)
def test_a_value_is_hidden_by_its_name_in_any_notation(text):
    redactor = Redactor()
    shown = redactor.text(text)
    assert ("LEAK" in shown, "after" in shown) == (False, True)
    assert redactor.text(shown) == shown


@pytest.mark.parametrize("text", ['{"token": {"a": "LEAK', '{"token": "LEAK', "<token><a>LEAK"])
def test_a_value_that_is_cut_short_is_hidden(text):
    assert "LEAK" not in Redactor().text(text)


def test_a_placeholder_in_a_message_hides_nothing():
    text = '{"message": "Send Bearer <token>", "code": 7}'
    assert Redactor().text(text) == text


def test_json_stays_json():
    shown = Redactor().text(json.dumps({"pin": 1234, "secrets": [1], "has_password": True, "size": 2}))
    assert json.loads(shown) == {
        "pin": "‹redacted›",
        "secrets": "‹redacted›",
        "has_password": True,
        "size": 2,
    }


@pytest.mark.parametrize("name", ["NextToken", "next_page_token", "token_type", "author", "Idempotency-Key"])
def test_a_name_that_only_sounds_secret_is_shown(name):
    assert not is_secret_name(name)


@pytest.mark.parametrize(
    ("name", "value", "harmless"),
    [
        ("Stripe-Version", "2024-06-20", True),
        ("Accept", "application/vnd.github.v3+json", True),
        ("X-Tenant", "acme-staging", True),
        ("X-Account", "k9Xq2LmZ81vb", False),
        ("X-Gate", "open-sesame", False),
        ("X-Api-Key", "2024-01-01", False),
    ],
)
def test_a_header_is_harmless_only_beyond_doubt(name, value, harmless):
    assert is_harmless(name, value) is harmless


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(
    values=st.lists(st.text("ab", min_size=8, max_size=16), min_size=1, max_size=4),
    gaps=st.lists(st.text("ab ", max_size=7), min_size=4, max_size=4),
)
def test_sampling_misses_no_occurrence(values, gaps):
    known, text = KnownValues(), "".join(gap + value for gap, value in zip(gaps, values, strict=False))
    for value in values:
        known.add(value)
    everywhere = {(at, at + len(v)) for v in values for at in range(len(text)) if text.startswith(v, at)}
    assert set(known.find(text)) == everywhere
