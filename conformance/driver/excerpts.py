"""The part of a response that may be shown: what is the run's own, and a count of the rest."""

import html
import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote
from xml.parsers.expat import ExpatError

import xmltodict

from conformance.driver.driver import Driver
from conformance.driver.likeness import MARKER, names_in
from conformance.driver.pruning import Part, Pruning
from conformance.history import bodies
from conformance.history.records import Purpose, Record
from conformance.spec.effects import Effect
from conformance.spec.placeholders import leaves

_OWN_WRITES = (Effect.CREATES, Effect.UPDATES, Effect.ACTS, Effect.DELETES)
_PAGE = re.compile(r"\s*<(?:!doctype html|html)", re.IGNORECASE)
_ACKNOWLEDGEMENT = re.compile(r'\s*"?[A-Za-z]{1,12}"?\s*')
# These are about an object that is already there, and may quote it.
_CONFLICTS = (409, 412)


def shown_body(record: Record, driver: Driver) -> tuple[str, str]:
    """The text to show, not yet redacted, and a note on what was left out of it."""
    text = record.exchange.text
    if not text.strip() or _is_from_our_origin(record, driver):
        return text, ""
    part, pruning = _part(record, driver), _pruning(record, driver)
    document = record.exchange.body
    if not isinstance(document, dict | list) or _PAGE.match(text):
        if not (lines := _json_lines(text)):
            return _unstructured(record, driver, part)
        shown = "\n".join(map(_json, pruning.of(lines, part) or ()))
    elif bodies.is_markup(record.exchange.content):
        shown = _xml(record.exchange.content, pruning, part)
    else:
        kept = pruning.of(document, part)
        shown = "" if kept is None else _json(kept)
    counts = [
        f"{count:,} {noun}{'s' * (count > 1)}"
        for count, noun in ((pruning.objects, "object"), (pruning.values, "value"))
        if count
    ]
    if counts:
        return shown, f"left out, as not known to be this run's: {' and '.join(counts)}"
    # Keys alone can name objects, so the server's own text is shown only if all of it stayed.
    return (text if bodies.parse(shown.encode(errors="replace")) == document else shown), ""


def is_shown(value: Any, record: Record, driver: Driver) -> bool:
    """Whether a value can be read in what is shown of a response."""
    exchange, redactor = record.exchange, driver.redactor
    body = redactor.text(shown_body(record, driver)[0])
    shown = "\n".join([str(exchange.status), body, *redactor.headers(exchange.headers).values()])
    texts = [
        str(each)
        for location, leaf in leaves(value)
        for each in (*(part for part in location if isinstance(part, str)), leaf)
        if each is not None and not isinstance(each, bool)
    ]
    return all(
        any(form in shown for form in (text, _json(text)[1:-1], json.dumps(text)[1:-1], html.escape(text)))
        for text in texts
    )


def _is_from_our_origin(record: Record, driver: Driver) -> bool:
    """Behind a gateway stands the suite's own server. What a command is told comes from the real target."""
    staged = record.purpose is Purpose.STAGED and record.actor.name in driver.target.callers
    return staged or record.purpose is Purpose.ARRIVAL


def _part(record: Record, driver: Driver) -> Part:
    if record.refused or record.exchange.status >= 300:
        return Part.REFUSAL
    if record.operation in ("create", "read", "update", "redeploy", "delete"):
        last_segment = record.exchange.url.partition("?")[0].rstrip("/").rpartition("/")[2]
        if driver.markers.pattern.search(last_segment.lower()):
            return Part.OURS
    return Part.RECEIPT if record.effect in _OWN_WRITES else Part.FRAME


def _pruning(record: Record, driver: Driver) -> Pruning:
    declared = record.resource in driver.likenesses and "." not in record.operation
    own = declared and record.operation in driver.calls[record.resource].operations
    names = [record.resource] if own else list(driver.likenesses)
    errors, exchange = driver.target.contract_of(record.resource).errors, record.exchange
    claimed = driver.claimed_names

    def marked(text: str) -> str:
        lower = text.lower()
        if driver.run_id in lower:
            return driver.markers.pattern.sub(MARKER, lower)
        for name in claimed:
            if name in lower:
                # A name that a command chose may be a common word, and part of a longer name.
                lower = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", MARKER, lower)
                if lower.rpartition("/")[2] == MARKER or _fits(lower, driver):
                    return lower
                lower = text.lower()
        return ""

    return Pruning(
        [driver.likenesses[name] for name in names],
        [field for name in names for field in driver.capabilities[name].marker_fields],
        names_in((errors.key, errors.message, errors.correlation, errors.when)),
        marked,
        unquote(exchange.request_body.decode(errors="replace")),
        listing=record.effect is Effect.LISTS,
    )


def _fits(value: str, driver: Driver) -> bool:
    return any(form.fullmatch(value) for kind in driver.likenesses.values() for _, form in kind.forms)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _json_lines(text: str) -> list[Any]:
    if not text.lstrip().startswith("{"):
        return []
    lines = [bodies.parse(line.encode()) for line in text.splitlines() if line.strip()]
    return lines if all(isinstance(line, dict) for line in lines) else []


def _xml(content: bytes, pruning: Pruning, part: Part) -> str:
    """Parsed anew, since selectors do not see attributes."""
    with suppress(ValueError, ExpatError):
        ((root, inside),) = xmltodict.parse(bodies.markup(content)).items()
        shown = xmltodict.unparse({root: pruning.of(inside, part)}, full_document=False)
        return str(shown)
    pruning.values += 1
    return ""


def _unstructured(record: Record, driver: Driver, part: Part) -> tuple[str, str]:
    """Nothing tells one object from another in it, so it is shown whole or not at all."""
    exchange = record.exchange
    text = exchange.text
    if part is Part.REFUSAL:
        broken_data = text.lstrip().startswith(("{", "[", "<?xml")) and not _PAGE.match(text)
        quotes = exchange.status in _CONFLICTS and re.search(r"[{=:,<\n]", text.strip())
        shown = not (broken_data or quotes)
    else:
        acknowledges = part is Part.RECEIPT and _ACKNOWLEDGEMENT.fullmatch(text)
        named = driver.markers.pattern.fullmatch(text.strip('" \r\n'))
        shown = bool(part is Part.OURS or acknowledges or named or exchange.content == exchange.request_body)
    if shown:
        return text, ""
    return "", f"left out, as not known to be this run's: a body of {len(exchange.content):,} bytes"
