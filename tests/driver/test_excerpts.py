import json

import pytest

from conformance.driver.excerpts import shown_body
from conformance.driver.resource import ResourceDriver
from conformance.history.messages import Exchange
from conformance.history.records import OWNER, Actor, History, Purpose, Record, RequestOutcome
from conformance.spec.effects import Effect
from tests.mocks import idle_driver

pytestmark = pytest.mark.unit

MARKER = "cfabc1230000001"
OURS = {"id": 1, "name": MARKER, "text": "VISIBLE"}
THEIRS = {"id": 2, "name": "PRIVATE-name", "text": "PRIVATE-text"}
EFFECTS = {"create": Effect.CREATES, "list": Effect.LISTS, "delete": Effect.DELETES}


@pytest.fixture
def driver():
    return idle_driver(MARKER[:8])


def answer(operation, body, status=200, actor=OWNER, purpose=Purpose.TRIAL):
    content = body.encode() if isinstance(body, str) else json.dumps(body).encode()
    outcome = RequestOutcome.ACCEPTED if status < 300 else RequestOutcome.REFUSED
    exchange = Exchange("GET", "http://127.0.0.1:1/notes", status=status, content=content)
    return Record(exchange, outcome, actor, purpose, "note", operation, EFFECTS.get(operation, Effect.READS))


@pytest.mark.parametrize(
    ("operation", "body"),
    [
        ("list", [THEIRS, OURS]),
        ("list", {"items": [THEIRS, OURS], "last": "PRIVATE"}),
        ("list", {"name": MARKER, "items": [THEIRS, OURS]}),
        ("list", {"elsewhere": {"deep": [{"node": THEIRS}, {"node": OURS}]}}),
        ("list", {"PRIVATE": THEIRS, "ours": OURS, "PRIVATE-empty": {}}),
        ("list", {"PRIVATE": {"size": 1}, MARKER: {"text": "VISIBLE"}}),
        ("list", [OURS, THEIRS | {"text": MARKER}, THEIRS | {"name": f"PRIVATE copy of {MARKER}"}]),
        ("list", [OURS, THEIRS | {"about": {"name": MARKER, "remark": "PRIVATE"}}]),
        ("list", f"{json.dumps(THEIRS)}\n{json.dumps(OURS)}\n"),
        ("list", f"<r><n><name>PRIVATE</name></n><n><name>{MARKER}</name><text>VISIBLE</text></n></r>"),
        ("list", f'<r><n id="2" name="PRIVATE"/><n id="1" name="{MARKER}" text="VISIBLE"/></r>'),
        ("read", OURS | {"folder": {"id": 7, "budget": "PRIVATE"}, "siblings": [{"remark": "PRIVATE"}]}),
        ("read", OURS | {"previous": {"id": 2, "spec": {"text": "PRIVATE"}}}),
        ("list", [OURS, THEIRS | {"name": f"{MARKER}-copy", "id": f"{MARKER}-copy"}]),
        ("read", {"data": OURS, "included": [THEIRS]}),
        ("read", {"id": 7, "label": "PRIVATE", "notes": [OURS, THEIRS]}),
    ],
)
def test_ours_is_shown_and_the_rest_is_counted(driver, operation, body):
    text, note = shown_body(answer(operation, body), driver)
    assert ("VISIBLE" in text, "PRIVATE" in text, "left out" in note) == (True, False, True)


@pytest.mark.parametrize(
    ("operation", "status", "body"),
    [
        ("read", 200, THEIRS),
        ("create", 200, THEIRS),
        ("create", 200, {"id": 2, "contact": "PRIVATE"}),
        ("delete", 200, {"deleted": THEIRS}),
        ("create", 409, {"error": "taken", "existing": THEIRS}),
        ("create", 409, {"error": {"code": "taken", "details": [THEIRS]}}),
        ("create", 409, {"error": "taken"} | THEIRS),
        ("create", 409, "exists: id=2, text=PRIVATE"),
        ("proof", 200, {"login": "PRIVATE", "status": "PRIVATE"}),
        ("children.0", 200, [{"remark": "PRIVATE"}]),
        ("generated request", 200, {"PRIVATE": 3, "motd": "PRIVATE"}),
        ("list", 200, ["PRIVATE", MARKER]),
        ("list", 200, {"1": "PRIVATE", "2": MARKER}),
        ("list", 200, {"PRIVATE": []}),
        ("list", 200, f"id,name\n1,{MARKER}\n2,PRIVATE\n"),
        ("list", 200, '{"items": [{"name": "PRIVATE"'),
    ],
)
def test_a_strangers_data_is_never_shown(driver, operation, status, body):
    text, _ = shown_body(answer(operation, body, status), driver)
    assert "PRIVATE" not in text
    assert ("taken" in text) == ("taken" in str(body))


@pytest.mark.parametrize(
    ("operation", "status", "body"),
    [
        ("read", 200, OURS | {"tags": ["a"], "state": {"phase": "ready"}, "links": []}),
        ("read", 200, {"kind": "Note", "metadata": {"name": MARKER}, "spec": {"size": 1}}),
        ("create", 201, {"id": 4, "success": True}),
        ("list", 200, {"items": [], "total": 0}),
        ("list", 200, f"<r>\n  <n><name>{MARKER}</name></n>\n</r>"),
        ("read", 404, {"name": "NotFound", "message": "No such note.", "hint": "Look elsewhere."}),
        ("create", 422, {"detail": [{"loc": ["body", "name"], "msg": "required"}], "name": ["required"]}),
        ("create", 400, {"errors": [{"id": "e1", "title": "Invalid", "source": {"pointer": "/name"}}]}),
        ("read", 502, "<html><head><title>Bad Gateway</title></head></html>"),
        ("read", 500, "Traceback (most recent call last):\n  KeyError"),
    ],
)
def test_our_objects_and_refusals_are_shown_as_they_came(driver, operation, status, body):
    record = answer(operation, body, status)
    assert shown_body(record, driver) == (record.exchange.text, "")


def test_the_count_is_of_objects(driver):
    text, note = shown_body(answer("list", {"items": [THEIRS] * 3, "total": 3}), driver)
    assert (json.loads(text), note.rpartition(": ")[2]) == ({"items": [], "total": 3}, "3 objects")


def test_a_command_sees_the_real_target_and_a_gateway_our_own_origin(driver):
    body = [{"id": 1, "name": "Web", "text": "VISIBLE"}, {"id": 2, "name": "web-2", "text": "PRIVATE"}]
    record = answer("list", body, actor=Actor("the command"), purpose=Purpose.STAGED)
    assert "VISIBLE" not in shown_body(record, driver)[0]
    driver.claim_name("Web")
    assert json.loads(shown_body(record, driver)[0]) == body[:1]
    assert json.loads(shown_body(answer("probe", body, purpose=Purpose.STAGED), driver)[0]) == body


def test_a_summary_quotes_only_what_the_excerpt_shows(driver):
    record = answer("list", [OURS | {"password": "hunter"}, THEIRS])
    quote = ResourceDriver(driver, record.resource, History()).quote
    quoted = [quote(value, record) for value in ("VISIBLE", "PRIVATE-text", "hunter", THEIRS)]
    assert quoted == ["VISIBLE", *["‹not shown›"] * 3]
