"""The one test of whether an object is ours: it shows the marker, where the create put it."""

import re
from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import Any

from conformance.driver import listing
from conformance.driver.calls import ObjectHandle
from conformance.driver.resource import ResourceDriver
from conformance.errors import NoEvidence
from conformance.history.records import Actor
from conformance.spec.placeholders import leaves, template_pattern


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
    values = list(_named_texts(document))
    for slot in resource.resource.create.slots:
        if slot.name != "marker":
            continue
        whole = slot.location[0] not in ("path", "body")
        form = template_pattern(
            slot.template if whole else "{marker}",
            lambda name: re.escape(marker) if name == "marker" else ".*",
        )
        named = [text for name, text in values if name == slot.field.lower()] if whole else []
        # Some APIs put the collection's path in front of a name.
        fits = re.compile(f"(?:.*/)?{form}", re.IGNORECASE | re.DOTALL).fullmatch
        if any(map(fits, named or [text for _, text in values])):
            return True
    fields = {*resource.capabilities.marker_fields, *own_fields}
    return any(name in fields and marker.lower() in text.lower() for name, text in values)


def fields_mentioning(document: Any, marker: str) -> list[str]:
    return sorted({name for name, text in _named_texts(document) if marker in text.lower()})


def _named_texts(document: Any) -> Iterator[tuple[str, str]]:
    for location, leaf in leaves(document):
        yield next((part.lower() for part in reversed(location) if isinstance(part, str)), ""), str(leaf)


def names_itself(resource: ResourceDriver, thing: ObjectHandle) -> bool:
    """An id that holds one of the run's markers cannot be anyone else's."""
    return bool(resource.driver.markers.pattern.search(str(thing.id).lower()))


def listed_ids(resource: ResourceDriver, scan: listing.Scan, marker: str) -> list[str | int]:
    items = (item for item in scan.items.get(marker.lower(), ()) if bears_marker(resource, item, marker))
    return [made for item in items if (made := listing.item_id(resource.resource, item, marker)) is not None]


def look(
    resource: ResourceDriver, actor: Actor, thing: ObjectHandle, own_fields: Collection[str] = ()
) -> Sighting:
    """What is at an address now. Raises NoEvidence if that cannot be seen."""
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
        if str(thing.id) in map(str, listed_ids(resource, scan, thing.marker)):
            return Sighting.OURS
        if not scan.unread:
            return Sighting.NOTHING
    if names_itself(resource, thing):
        return Sighting.OURS
    raise NoEvidence(why)
