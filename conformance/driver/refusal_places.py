"""Telling from refusals where their key, message and correlation id seem to be.

It goes partly by names, so it only ever proposes settings. No verdict rests on it.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from http.client import responses as reason_phrases
from typing import Any, NamedTuple

from conformance.driver import places
from conformance.driver.likeness import plain
from conformance.driver.pruning import FIELD_NAME
from conformance.history.messages import Exchange
from conformance.spec.placeholders import Location

# These are keys even if every refusal has the same one, which is then a defect.
_SURE_KEYS = re.compile(r".*err(or)?(key|code|type)|errno|code")
_LIKELY_KEYS = ("type", "reason", "key", "error", "name", "status", "title", "kind")
_MESSAGES = ("message", "errormessage", "msg", "detail", "errordescription", "description", "reason", "error")
_CORRELATION = re.compile(r".*(request|correlation|trace|transaction|activity|debug|incident)id")
_MAX_DEPTH = 5


class Sample(NamedTuple):
    cause: str
    """Refusals of the same request share it."""
    exchange: Exchange


class Place(NamedTuple):
    selector: str
    found: int
    """In how many of the samples."""


class _Column:
    """What the samples have at one place."""

    def __init__(self, at: Location, samples: Sequence[Sample]) -> None:
        self.selector, self.in_body = places.selector(at), at[0] == "body"
        self.name = plain(next(part for part in reversed(at) if isinstance(part, str)))
        selected = ((each, each.exchange.select(self.selector)) for each in samples)
        self.found = sum(bool(each.exchange.select(self.selector)) for each in samples)
        self.texts = [(each, str(value)) for each, value in selected if type(value) in (str, int) and value]
        self.distinct = {text for _, text in self.texts}

    def mostly(self, test: Callable[[str], Any]) -> bool:
        return 2 * sum(map(bool, map(test, self.distinct))) >= len(self.distinct) > 0

    @property
    def is_stable(self) -> bool:
        return len({(each.cause, text) for each, text in self.texts}) == len(
            {each.cause for each, _ in self.texts}
        )

    @property
    def repeats_status(self) -> bool:
        return all(
            text in (str(each.exchange.status), reason_phrases.get(each.exchange.status))
            for each, text in self.texts
        )


def guess(samples: Sequence[Sample]) -> dict[str, Place]:
    """By setting of `errors`. A part that half of the refusals have is taken to be promised of all."""
    seen = dict.fromkeys(at for each in samples for at in places.values(each.exchange) if _is_fixed(at))
    columns = [column for at in seen if 2 * (column := _Column(at, samples)).found >= len(samples)]
    chosen: dict[str, _Column] = {}
    for part, rank in (("correlation", _as_correlation), ("key", _as_key), ("message", _as_message)):
        ranked = [(score, each) for each in columns if each not in chosen.values() and (score := rank(each))]
        if ranked:
            chosen[part] = max(ranked, key=lambda each: each[0])[1]
    return {
        part: Place(chosen[part].selector, chosen[part].found)
        for part in ("key", "message", "correlation")
        if part in chosen
    }


def _is_fixed(at: Location) -> bool:
    return len(at) <= _MAX_DEPTH and all(part == 0 or FIELD_NAME.fullmatch(str(part)) for part in at)


def _as_correlation(column: _Column) -> tuple[Any, ...]:
    named = bool(_CORRELATION.fullmatch(column.name))
    always_new = len(column.distinct) == len(column.texts) > 1 and column.mostly(_is_opaque)
    return (named, column.in_body, column.found) if named or (always_new and column.in_body) else ()


def _is_opaque(text: str) -> bool:
    with suppress(ValueError):
        datetime.fromisoformat(text)
        return False
    return bool(re.fullmatch(r"[\w:.-]{8,}", text)) and not text.isdigit()


def _as_key(column: _Column) -> tuple[Any, ...]:
    if column.repeats_status or not column.mostly(lambda text: re.fullmatch(r"\S{1,200}", text)):
        return ()
    sure, varied = bool(_SURE_KEYS.fullmatch(column.name)), len(column.distinct) > 1
    named, one_word = (
        column.name in _LIKELY_KEYS,
        sum(" " not in each for each in column.distinct) / len(column.distinct),
    )
    unnamed = (
        column.in_body
        and column.is_stable
        and all(re.fullmatch(r"[\w.-]+", each) for each in column.distinct)
    )
    if not (
        sure
        or (varied and column.in_body and (named or (unnamed and column.name not in (*_MESSAGES, "method"))))
    ):
        return ()
    return (sure or named, column.found, sure, one_word, column.in_body, len(column.distinct))


def _as_message(column: _Column) -> tuple[Any, ...]:
    named = column.name in _MESSAGES
    if not column.in_body or not (named or column.mostly(lambda text: " " in text.strip())):
        return ()
    return (named, -_MESSAGES.index(column.name) if named else 0, column.found)
