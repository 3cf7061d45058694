"""Noticing that a list says that there is more, under whatever name it says so.

The envelope is what surrounds a page's items. The preflight keeps that of a list which held one object and
no more, and a later list of one object is compared with it.
"""

from collections.abc import Callable, Iterator
from typing import Any

from conformance.driver.paging import items_of
from conformance.driver.pruning import FIELD_NAME
from conformance.history.messages import Exchange
from conformance.spec.operations import ListOperation

Envelope = dict[str, str]
"""By selector, the kind of each value that says something."""

CONFIRMATIONS = 4
_MAX_DEPTH = 4


def envelope_of(operation: ListOperation, page: Exchange) -> Envelope:
    return dict(_kinds("body", page.body, set(map(id, items_of(operation, page))), 0))


def _kinds(place: str, value: Any, items: set[int], depth: int) -> Iterator[tuple[str, str]]:
    if id(value) in items or value is None or value == "":
        return
    if isinstance(value, dict):
        for name in filter(FIELD_NAME.fullmatch, value) if depth < _MAX_DEPTH else ():
            selector = name if name.isidentifier() else f'"{name}"'
            yield from _kinds(f"{place}.{selector}", value[name], items, depth + 1)
    elif isinstance(value, list):
        if value and items.isdisjoint(map(id, value)):
            yield place, f"{len(value)} entries"
    elif (text := str(value).lower()) in ("true", "false"):
        yield place, text
    elif text not in ("-1", "0") and not isinstance(value, float):
        yield place, "one" if text == "1" else "something"


def announcement(
    complete: Envelope, seen: Envelope, again: Callable[[], Envelope], of_nothing: Callable[[], Envelope]
) -> str | None:
    """Where a list says what a complete one does not.

    What changes between readings, or shows too in a list that matches nothing, is not about a further page.
    """
    suspects = {place for place, kind in seen.items() if complete.get(place) != kind}
    for _ in range(CONFIRMATIONS):
        if suspects:
            empty = of_nothing()
            suspects = {place for place in suspects if empty.get(place) != seen[place]}
        if suspects:
            later = again()
            suspects = {place for place in suspects if later.get(place) == seen[place]}
    return min(suspects, default=None)
