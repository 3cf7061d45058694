"""The one test of whether an object is ours: it shows the marker, where the create put it."""

import re
from collections.abc import Collection, Iterator
from enum import Enum, auto
from itertools import takewhile
from typing import Any

from conformance.driver import listing
from conformance.driver.calls import ObjectHandle
from conformance.driver.resource import ResourceDriver
from conformance.errors import NoEvidence
from conformance.history.records import Actor
from conformance.spec.placeholders import Location, leaves, template_pattern

Names = tuple[str, ...]


class Sighting(Enum):
    OURS = auto()
    OTHER = auto()
    """An object is there, without the marker."""
    NOTHING = auto()


def bears_marker(
    resource: ResourceDriver, document: Any, marker: str, own_fields: Collection[str] = ()
) -> bool:
    """Whether an item or a read holds the marker as the create puts it, and does not merely mention it.

    `own_fields` are where this object's create put it, if that was not the declared one.
    """
    values = list(_placed_texts(document))
    for slot in resource.resource.create.slots:
        if slot.name != "marker":
            continue
        whole = slot.location[0] not in ("path", "body")
        template = slot.template if whole else "{marker}"
        named = _nearest(values, _names(slot.location[1:])) if whole else []
        texts = named or [text for _, text in values]
        # The usual case needs no pattern, which would have to be compiled for each marker.
        if template.replace("{marker}", marker) in texts:
            return True
        form = template_pattern(template, lambda name: re.escape(marker) if name == "marker" else ".*")
        # Some APIs put the collection's path in front of a name.
        fits = re.compile(f"(?:.*/)?{form}", re.IGNORECASE | re.DOTALL).fullmatch
        if any(map(fits, texts)):
            return True
    fields = {*resource.capabilities.marker_fields, *own_fields}
    return any(names[-1] in fields and marker.lower() in text.lower() for names, text in values)


def _nearest(values: list[tuple[Names, str]], wanted: Names) -> list[str]:
    """The values whose place is most like the wanted one. One further in is of an embedded object."""

    def likeness(names: Names) -> tuple[int, int]:
        pairs = zip(reversed(names), reversed(wanted), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))), -len(names)

    namesakes = [(likeness(names), text) for names, text in values if names[-1] == wanted[-1]]
    best = max((rank for rank, _ in namesakes), default=None)
    return [text for rank, text in namesakes if rank == best]


def fields_mentioning(document: Any, marker: str) -> list[str]:
    return sorted({names[-1] for names, text in _placed_texts(document) if marker in text.lower()})


def _placed_texts(document: Any) -> Iterator[tuple[Names, str]]:
    return ((_names(location), str(leaf)) for location, leaf in leaves(document))


def _names(location: Location) -> Names:
    return tuple(part.lower() for part in location if isinstance(part, str)) or ("",)


def names_itself(resource: ResourceDriver, thing: ObjectHandle) -> bool:
    """An id that holds one of the run's markers cannot be anyone else's."""
    return bool(resource.driver.markers.pattern.search(str(thing.id).lower()))


def listed_ids(
    resource: ResourceDriver, scan: listing.Scan, marker: str, own_fields: Collection[str] = ()
) -> list[str | int]:
    if not (resource.resource.id or (resource.resource.listing and resource.resource.listing.id)):
        own_fields = ()  # The id is the name, and a marker in another field is not that.
    mentioning = scan.items.get(marker.lower(), ())
    items = (item for item in mentioning if bears_marker(resource, item, marker, own_fields))
    return [made for item in items if (made := listing.item_id(resource.resource, item, marker)) is not None]


def look(
    resource: ResourceDriver,
    actor: Actor,
    thing: ObjectHandle,
    own_fields: Collection[str] = (),
    *,
    marked: bool = True,
) -> Sighting:
    """What is at an address now. Raises NoEvidence if that cannot be seen.

    Unless our object is `marked` as the declared create marks it, a list may hold it without showing it.
    """
    why = "without a read or a list that works, there is no telling whose object this id names"
    if resource.has("read"):
        read = resource.inspect(thing, actor)
        if resource.is_gone(read):
            return Sighting.NOTHING
        if read.ok:
            own = names_itself(resource, thing) or bears_marker(
                resource, read.exchange.body, thing.marker, own_fields
            )
            return Sighting.OURS if own else Sighting.OTHER
        why = f"{actor}'s read got {read}"
    if resource.has("list") and not resource.capabilities.ids_wrong:
        scan = resource.read_list(actor, thing.parameters, thing.parents)
        if str(thing.id) in map(str, listed_ids(resource, scan, thing.marker, own_fields)):
            return Sighting.OURS
        filtered = resource.resource.listing and resource.resource.listing.uses("marker")
        if marked and not (scan.unread or (own_fields and filtered)):
            return Sighting.NOTHING
    if names_itself(resource, thing):
        return Sighting.OURS
    raise NoEvidence(why)
