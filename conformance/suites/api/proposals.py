"""Proposing the right selector, from the answer in which the target file's own found nothing."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from conformance.driver import places
from conformance.driver.calls import ObjectHandle
from conformance.driver.pruning import FIELD_NAME
from conformance.driver.responses import usable_id
from conformance.errors import Disturbed
from conformance.inventory import ownership
from conformance.inventory.claims import Standing
from conformance.spec.placeholders import Location, leaves

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response
    from conformance.history.messages import Exchange

MAX_READS = 12


def _line(setting: str, selector: str) -> str:
    quote = "'" if '"' in selector else '"'
    return f"{setting} = {quote}{selector}{quote}"


def _is_plain(location: Location) -> bool:
    """A member's name may be that of someone's object."""
    return all(isinstance(part, int) or FIELD_NAME.fullmatch(part) for part in location)


def for_id(api: Api, created: Response, first: Parameters) -> str:
    """The place whose value, read as an id, shows the new object. That object is then cleaned up too."""
    answer = created.result
    candidates = {places.selector(at): value for at, value in places.body_values(answer) if _is_plain(at)}
    candidates["last_segment(headers.location)"] = answer.select("last_segment(headers.location)")
    usable = [(at, made) for at, value in candidates.items() if (made := usable_id(value)) is not None]
    usable.sort(key=lambda each: not each[0].lower().endswith(("id", ")")))
    for selector, made in usable[:MAX_READS] if api.resource.read else ():
        if made == created.id or len(str(made)) > 200:
            continue
        with suppress(Disturbed):
            read = api.driver.inspect(ObjectHandle(made, first))
            if api.finds(read) and ownership.bears_marker(api.driver, read.exchange.body, first.marker):
                holdings = api.scope.holdings
                claim = holdings.claim(api.name, first.marker)
                holdings.admit(claim, made, "owner", Standing.REPORTED)
                claim.unfound = False
                return f"; write {_line('id', selector)}"
    if created.status == 202 and not api.resource.poll:
        return "; a 202 may name an operation to follow first, which the resource's poll describes"
    return ""


def list_holding(answer: Exchange, marker: str) -> str | None:
    """The outermost list in which an answer mentions the marker."""
    for at, value in leaves(answer.body, ("body",)):
        inside = next((depth for depth, part in enumerate(at) if isinstance(part, int)), None)
        if inside and marker in str(value).lower() and _is_plain(at[:inside]):
            return places.selector(at[:inside])
    return None


def for_items(api: Api, page: Exchange, marker: str) -> str:
    found, listing = list_holding(page, marker), api.resource.listing
    return f"write {_line('items', found)}" if found and listing and found != listing.items else ""


def for_item_id(item: Any, made: str | int) -> str:
    found = (at for at, value in leaves(item) if at and str(value) == str(made) and _is_plain(at))
    place = min(found, key=len, default=None)
    return f"in the list, write {_line('id', places.selector(place))}" if place else ""
