"""What counts as telling a hidden object from an absent one."""

import itertools
import json
import random
from types import SimpleNamespace

import pytest

from conformance.driver.resource import ResourceDriver
from conformance.driver.violations import Violation
from conformance.history.messages import Exchange
from conformance.history.records import History, Record, RequestOutcome
from conformance.suites.api.indistinguishability import expect_alike
from tests.mocks import idle_driver

DRIVER = idle_driver()

pytestmark = pytest.mark.unit


def compare(body, headers=lambda hidden, rng: {}, seed=0):
    """The hidden object has the id 30."""
    rng, absent_ids = random.Random(seed), itertools.count(1_700_000_000)

    def ask(hidden):
        name = 30 if hidden else next(absent_ids)
        content = body(hidden, name, rng)
        content = content if isinstance(content, str) else json.dumps(content)
        exchange = Exchange("GET", "/", status=404, headers=headers(hidden, rng), content=content.encode())
        record = vars(Record(exchange, RequestOutcome.REFUSED))
        return SimpleNamespace(
            **record, refused=True, status=404, error_key=None, correlation=None, unauthorized=False
        ), [name]

    expect_alike(ResourceDriver(DRIVER, "note", History()), lambda: ask(True), lambda: ask(False), "a read")


def token(rng):
    return "".join(rng.choices("abcdef-_", k=12))


@pytest.mark.parametrize(
    "body",
    [
        lambda hidden, name, rng: {
            "message": f"no object {name}",
            "at": "15:46:30",
            "path": f"/v/30/x/{name}",
        },
        lambda hidden, name, rng: {
            "tookMs": int(rng.random() < 0.1),
            "node": "b" if rng.random() < 0.3 else "a",
        },
        lambda hidden, name, rng: {"message": f"not found (ref {token(rng)})"},
    ],
    ids=["an id that is also a time", "uneven noise", "a random token"],
)
def test_what_varies_anyway_is_no_leak(body):
    assert [compare(body, lambda *_: {"date": "15:46:30"}, seed) for seed in range(100)] == [None] * 100


@pytest.mark.parametrize(
    "body",
    [
        lambda hidden, name, rng: {"message": f"{'forbidden' if hidden else 'not found'} (ref {token(rng)})"},
        lambda hidden, name, rng: {"message": f"no object {'payroll' if hidden else name}"},
        lambda hidden, name, rng: {"a": "x", "b": "y"} if hidden else {"b": "y", "a": "x"},
        lambda hidden, name, rng: '{"a":"x"}' if hidden else '{"a": "x"}',
        lambda hidden, name, rng: {"a": "x"} | ({"b": token(rng)} if hidden else {}),
        lambda hidden, name, rng: {"total": int(hidden)},
    ],
    ids=["words beside a token", "a name for the id", "order", "spacing", "an extra field", "a count"],
)
@pytest.mark.parametrize("seed", range(5))
def test_a_steady_difference_is_a_leak(body, seed):
    with pytest.raises(Violation, match="gives it away"):
        compare(body, seed=seed)
