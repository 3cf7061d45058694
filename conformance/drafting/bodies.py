"""The least that a request must hold, with a place for the marker and one for a drawn value."""

import math
import re
from typing import Any

from conformance.drafting.toml import literal, todo
from conformance.driver.identifiers import Markers
from conformance.openapi.schemas import Place, Schema, listed, plain
from conformance.spec.placeholders import escape

MAX_DEPTH = 5
_NAMES = ("name", "title", "displayname", "label", "slug", "description", "comment", "note")
_NOTES = ("description", "note", "notes", "comment", "summary", "displayname", "fullname", "title", "label")
_WRAPPERS = ("data", "attributes", "metadata", "properties")
_FORMATS = {
    "email": "{marker}@example.invalid",
    "uri": "https://example.invalid/{marker}",
    "url": "https://example.invalid/{marker}",
    "hostname": "example.invalid",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "date": "2099-01-01",
    "date-time": "2099-01-01T00:00:00Z",
}


def _takes(schema: Schema, *texts: str) -> bool:
    keywords = schema.keywords
    if schema.type != "string" or any(keywords.get(word) for word in ("enum", "const", "format", "readOnly")):
        return False
    shortest, longest = schema.number("minLength") or 0, schema.number("maxLength") or math.inf
    pattern = str(keywords.get("pattern", ""))
    try:
        # A pattern may take very long on a long text.
        return all(
            shortest <= len(text) <= (min(longest, 20) if pattern else longest) and re.search(pattern, text)
            for text in texts
        )
    except re.error:
        return False


def _text(schema: Schema) -> str | None:
    shortest = max(1, int(schema.number("minLength") or 1))
    longest = min(int(schema.number("maxLength") or 10**4), max(20, shortest), 10**4)
    if shortest > longest or not _takes(schema, "A" * shortest, "0" * longest, "z" * longest):
        return None
    return "{text}" if (shortest, longest) == (1, 20) else f"{{text:{shortest}..{longest}}}"


def _candidates(schema: Schema, names: tuple[str, ...]) -> list[tuple[Place, Schema]]:
    """Texts with one of the names, at the top or in what merely wraps the object."""
    inside = [
        (at, each)
        for at, each in schema.fields(3)
        if len(at) == 1 or all(name in _WRAPPERS for name in at[:-1]) or list(schema.properties) == [at[0]]
    ]
    return [(at, each) for name in names for at, each in inside if plain(at[-1]) == name]


def _open_place(schema: Schema, name: str) -> Place | None:
    wrappers = [((each,), schema.properties[each]) for each in _WRAPPERS if each in schema.properties]
    return next(((*at, name) for at, each in [*wrappers, ((), schema)] if each.is_open), None)


def marker_place(schema: Schema, *preferred: str) -> Place | None:
    marker = Markers("cf1a2b3c", 0).new()
    required = tuple(plain(name) for name in schema.required if plain(name).endswith("name"))
    names = (*map(plain, preferred), _NAMES[0], *required, *_NAMES[1:])
    named = next((at for at, each in _candidates(schema, names) if _takes(each, marker)), None)
    return named or _open_place(schema, "name")


def minimal_body(schema: Schema, marker: Place | None, parents: dict[str, str]) -> dict[str, Any]:
    """`parents` gives the placeholder for each member that repeats a parameter of the path."""
    body = _members(schema, 0)
    body |= {name: f"{{{parent}}}" for name, parent in parents.items() if name in body}
    notes = [(at, text) for at, each in _candidates(schema, _NOTES) if at != marker and (text := _text(each))]
    if place := _open_place(schema, "note"):
        notes.append((place, "{text}"))
    for at, template in [*([(marker, "{marker}")] if marker else []), *notes[:1]]:
        outer, within = body, schema
        for name in at[:-1]:
            within = within.properties[name]
            if not isinstance(outer.get(name), dict):
                outer[name] = _members(within, 1)
            outer = outer[name]
        outer[at[-1]] = template
    return body


def _members(schema: Schema, depth: int) -> dict[str, Any]:
    described = {name: schema.properties.get(name, Schema({})) for name in schema.required}
    return {
        name: minimal(each, name, depth + 1)
        for name, each in described.items()
        if not each.keywords.get("readOnly")
    }


def minimal(schema: Schema, name: str, depth: int = 0) -> Any:
    """A value that the document itself fixes or that can name nothing. Any other is left to the user."""
    keywords = schema.keywords
    if depth > MAX_DEPTH:
        return _unknown(name, None)
    for given in (keywords.get("const"), keywords.get("default"), *listed(keywords.get("enum"))):
        if _is_scalar(given):
            return _as_written(given)
    match schema.type:
        case "object":
            return _members(schema, depth)
        case "array":
            return [minimal(schema.items, name, depth + 1)] if schema.number("minItems") else []
        case "boolean":
            return False
        case "integer" | "number":
            return _unknown(name, _number(schema))
    if keywords.get("format") == "binary":
        return {"filename": "{marker}", "content": _unknown(name, None)}
    if harmless := _FORMATS.get(str(keywords.get("format"))):
        return harmless
    example = keywords.get("example", next(iter(listed(keywords.get("examples"))), None))
    return _unknown(name, _as_written(example) if _is_scalar(example) else _text(schema))


def _unknown(name: str, proposal: Any) -> str:
    """A number, a text or an example may name somebody's object, and only the user can tell."""
    such_as = "" if proposal is None else f", such as {proposal}"
    return todo(f"a value for {literal(escape(name))} that the API accepts{such_as}")


def _is_scalar(given: Any) -> bool:
    return isinstance(given, str | int) or (isinstance(given, float) and math.isfinite(given))


def _as_written(given: Any) -> Any:
    return literal(escape(given)) if isinstance(given, str) else given


def _number(schema: Schema) -> Any:
    """The least from 1 upwards: a number may be a size or a count, which costs."""
    low, above = schema.number("minimum"), schema.number("exclusiveMinimum")
    if low is not None and schema.keywords.get("exclusiveMinimum") is True:
        above = low
    least = max(1, math.ceil(low or 1), math.floor(above or 0) + 1)
    step, high = schema.number("multipleOf") or 1, schema.number("maximum")
    least = math.ceil(least / step) * step if step > 1 else least  # type: ignore[assignment]
    return least if high is None or least <= high else high
