"""A discovered line goes into any way of writing a contract, and the user's own lines stay."""

import tomllib

import pytest

from conformance.discovery.editing import Editor
from conformance.discovery.lines import Line

pytestmark = pytest.mark.unit
REST = """
# Who calls.
[callers]
owner = { bearer = "${TOKEN}" } # mine

[resources.note]
create = "POST /"
"""
LINES = [
    Line(("contract",), ("errors", "key"), "body.code", "seen\x1b[2J"),
    Line(("contract",), ("idempotency", "mismatch"), "replay", "yours to choose", offered=True),
    Line(("contract",), ("refusals", "not_found"), {"status": 404, "key": "${HOME}"}, "seen"),
    Line(("resources", "note", "contract"), ("areas",), ["errors"], "seen"),
]
WRITTEN = {
    "none": 'base_url = "u"\n',
    "a name": 'contract = "ietf" # the nearest\n',
    "dotted": 'contract.errors.message = "body.m"\n',
    "a table": '[contract]\nerrors.message = "body.m" # mine\n',
    "subtables": '[contract.errors]\nmessage = "body.m"\n[contract.refusals.throttled]\nstatus = 420\n',
    "braces within": '[contract]\nerrors = { message = "body.m" }\nrefusals = {}\n',
    "braces": 'contract = { extends = "ietf" }\n',
    "a draft": '[contract]\nextends = "TODO: one of them"\n',
}


def edited(text):
    editor = Editor(text)
    editor.drop_open(("contract",))
    for line in LINES:
        editor.add(line)
    return editor.text


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("way", WRITTEN)
def test_each_line_lands_where_it_is_meant(way, ending):
    text = edited((WRITTEN[way] + REST).replace("\n", ending))
    document, before = tomllib.loads(text), tomllib.loads(WRITTEN[way] + REST)
    contract = document.pop("contract")
    assert contract["errors"]["key"] == "body.code"
    assert contract["refusals"]["not_found"] == {"status": 404, "key": "$${HOME}"}
    assert "idempotency" not in contract and "mismatch" in text
    assert document["resources"]["note"].pop("contract") == {"areas": ["errors"]}
    assert document == {name: each for name, each in before.items() if name != "contract"}
    assert all(each in text for each in REST.replace("\n", ending).split(ending)) and "\x1b" not in text
    assert text.count("\n") == text.count(ending)


@pytest.mark.parametrize("way", [way for way in WRITTEN if way != "braces"])
def test_an_offer_needs_only_to_be_uncommented(way):
    lines = edited(WRITTEN[way] + REST).split("\n")
    chosen = tomllib.loads("\n".join(line[2:] if "mismatch" in line else line for line in lines))
    assert chosen["contract"]["idempotency"] == {"mismatch": "replay"}
