"""Recognising a rate limit that does not say so with a 429."""

import re
from collections.abc import Collection, Iterable

from conformance.discovery.notes import Notes
from conformance.driver import places
from conformance.history.records import Record

_KEY = re.compile(
    r"[\w.]*(throttl|rate_?limit|too_?many_?requests|requestlimitexceeded|slowdown)[\w.]*", re.I | re.A
)
_SETTING = "refusals.throttled"


def watch(everyone: Collection[Notes], records: Iterable[Record]) -> None:
    """From the next experiment on, such a refusal is waited out."""
    for answer in (each.exchange for each in records if 400 <= each.exchange.status < 429):
        for at, value in places.body_values(answer):
            if isinstance(value, str) and len(value) < 100 and _KEY.fullmatch(value):
                entry = {"status": answer.status, "when": f"{places.selector(at)} == '{value}'"}
                for notes in (each for each in everyone if not each.value(_SETTING)):
                    notes.find(_SETTING, entry, "a request got this, which seems to be a rate limit")


def is_known(notes: Notes) -> bool:
    return bool(notes.value(_SETTING))
