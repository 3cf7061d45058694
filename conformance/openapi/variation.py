"""Where a generated value may go in a request.

Nothing in a document tells a harmless input from one that names an object, moves it, protects it from
deletion or gives a command. Nor is a value of the wrong type harmless, since servers coerce. So a place is
closed unless the target file opens it, or HTTP itself says what it means.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from conformance.openapi.endpoints import Endpoint
from conformance.openapi.samples import ABSENT
from conformance.openapi.schemas import Schema
from conformance.spec.operations import ListOperation, Operation
from conformance.spec.placeholders import PLACEHOLDER, Location, leaves

CLOSED: Any = object()
Gate = Callable[[Location, Any], Any]
"""Takes a place and a generated value, or ABSENT. Gives what to send there, or CLOSED to change nothing."""

# These describe a request or make it conditional, and cannot widen it.
_HTTP_HEADERS = (
    "accept-language",
    "content-language",
    "content-type",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-unmodified-since",
)


def is_http_header(place: Location) -> bool:
    return place[0] == "headers" and place[1] in _HTTP_HEADERS


def named_read(place: Location, value: Any) -> Any:
    """The user has said that the operation only reads, whatever it is given."""
    return value


def declared_read(operation: Operation, endpoint: Endpoint) -> Gate:
    """Open where the resource sends values of its own. Any other number gets only what is out of bounds."""
    opened, numbers = _read_inputs(operation), _numbers(endpoint)

    def gate(place: Location, value: Any) -> Any:
        if place in opened or is_http_header(place):
            return value
        return value if place in numbers and _is_invalid(value, numbers[place]) else CLOSED

    return gate


def has_closed_inputs(operation: Operation, endpoint: Endpoint) -> bool:
    """Whether a declared read has a query parameter that gets no generated value at all."""
    tried = {*_read_inputs(operation), *_numbers(endpoint)}
    tried |= {("query", name) for name in operation.query or {}}
    return any(("query", each.name) not in tried for each in endpoint.parameters("query"))


def declared_write(operation: Operation) -> Gate:
    """Open where the resource has a placeholder that stands for any text or any number."""
    templates = {_place(at): leaf for at, leaf in leaves(operation.templates)}
    opened = {place for place, leaf in templates.items() if _takes_anything(leaf)}

    def gate(place: Location, value: Any) -> Any:
        if is_http_header(place):
            return value
        within = {at for at in templates if at[: len(place)] == place}
        if not within or not within <= opened:
            return CLOSED
        if names_nothing(value) or (place in opened and not isinstance(value, dict | list)):
            return value
        # The items of a list of open values are as open.
        flat = isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
        return value if flat and all(at[len(place) :] in ((), (0,)) for at in within) else CLOSED

    return gate


def is_free_text(schema: Schema) -> bool:
    """Empty, such a member names nothing and switches nothing."""
    return schema.type == "string" and not any(
        map(schema.keywords.get, ("enum", "const", "default", "readOnly"))
    )


def named_write(plain: Mapping[str, Any], marker: str) -> Gate:
    """Open where the plain request has the marker, for texts, which go behind it and so name nothing."""
    opened = {at for at, leaf in leaves(dict(plain)) if leaf == marker}

    def gate(place: Location, value: Any) -> Any:
        if is_http_header(place):
            return value
        is_open = place in opened or (place[0] != "json" and (*place, 0) in opened)
        # With a separator, the text could be read as a second name, or as a path.
        is_one_word = isinstance(value, str) and all(each.isalnum() or not each.isascii() for each in value)
        return marker + value if is_open and is_one_word else CLOSED

    return gate


def naming_nothing(value: Any, marker: str, parents: Mapping[str, Any]) -> Any:
    """A body with the marker for every text. No number or boolean is harmless, so they are left out."""
    if isinstance(value, list):
        # An empty list may mean "all".
        return [naming_nothing(item, marker, parents) for item in value[:1]] or [marker]
    if not isinstance(value, dict):
        return marker
    members = {
        name: parents[name] if name in parents else naming_nothing(item, marker, parents)
        for name, item in value.items()
        if name in parents or isinstance(item, str | dict | list)
    }
    return {name: item for name, item in members.items() if item != {}}


def names_nothing(value: Any) -> bool:
    """Whether it is absent, null, empty, or a list of nulls."""
    if isinstance(value, list):
        return all(item is None for item in value)
    return value is ABSENT or value is None or value == {}


def merge(
    own: Mapping[str, Any],
    ordinary: Mapping[str, Any],
    generated: Mapping[str, Any],
    at: Location,
    gate: Gate,
) -> dict[str, Any]:
    """`own`, changed as `generated` differs from `ordinary`, as far as the gate lets it."""
    merged = dict(own)
    for name in dict.fromkeys([*ordinary, *generated]):
        usual, value = ordinary.get(name, ABSENT), generated.get(name, ABSENT)
        # By repr, since 0 == False.
        if repr(usual) == repr(value):
            continue
        if isinstance(value, dict) and isinstance(own.get(name), dict):
            merged[name] = merge(
                own[name], usual if isinstance(usual, dict) else {}, value, (*at, name), gate
            )
        elif (admitted := gate((*at, name), value)) is ABSENT:
            merged.pop(name, None)
        elif admitted is not CLOSED:
            merged[name] = admitted
    return merged


def _place(location: Location) -> Location:
    return ("headers", str(location[1]).lower()) if location[0] == "headers" else location


def _takes_anything(template: Any) -> bool:
    """A choice, a range of numbers or a text around the placeholder is a limit that the user has set."""
    found = PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
    return bool(found and (found["name"] == "text" or (found["name"] == "integer" and not found["spec"])))


def _read_inputs(operation: Operation) -> set[Location]:
    return {*_placeholder_inputs(operation), *_paging_inputs(operation)}


def _placeholder_inputs(operation: Operation) -> Iterator[Location]:
    for at, leaf in leaves(operation.templates):
        if at[0] != "path" and (leaf in ("{marker}", "{id}") or _takes_anything(leaf)):
            yield _place(at)


def _paging_inputs(operation: Operation) -> Iterator[Location]:
    if isinstance(operation, ListOperation):
        for carrier in (operation.cursor, operation.page, operation.offset):
            if carrier and carrier.query:
                yield "query", carrier.query


def _numbers(endpoint: Endpoint) -> dict[Location, Schema]:
    schemas = {each.name: Schema(each.schema) for each in endpoint.parameters("query")}
    return {
        ("query", name): schema
        for name, schema in schemas.items()
        # A server may read any value of a flag as "on".
        if schema.type in ("integer", "number")
        and "enum" not in schema.keywords
        and schema.number("maximum") != 1
    }


def _is_invalid(value: Any, schema: Schema) -> bool:
    if value is ABSENT or isinstance(value, bool | list | dict) or value in ("true", "false"):
        return False
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return True
    low, high = schema.number("minimum"), schema.number("maximum")
    return (low is not None and number < low) or (high is not None and number > high)
