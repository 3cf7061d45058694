"""Ownership under a name that a judged command chose. Unlike a marker, anyone's object may bear it."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from conformance.driver import listing, paging
from conformance.driver.calls import ObjectHandle
from conformance.driver.likeness import plain
from conformance.driver.resource import ResourceDriver
from conformance.errors import NoEvidence
from conformance.history.records import OWNER
from conformance.inventory.claims import Borrowed, Claim, Held, Search, Standing, Traits
from conformance.inventory.ownership import bears_marker
from conformance.spec.placeholders import leaves

# After this long, the same pipeline may well have been run in earnest, under the same name.
FRESH_SECONDS = 600
_TOO_LATE = f"after {FRESH_SECONDS // 60} minutes, a name without CONFORMANCE_RUN may be anyone's"
_OTHER_VALUES = "the object with this name has other values than the command gave it"
Objects = dict[str | int, Any]
"""What a read or a list shows, by id."""


def is_unique(resource: ResourceDriver, name: str | int) -> bool:
    return resource.driver.run_id in str(name).lower()


def traits_of(document: Any) -> Traits:
    """The digests are too short to give a secret away."""
    traits: Traits = {}
    for location, leaf in leaves(document):
        name = next((part.lower() for part in reversed(location) if isinstance(part, str)), "")
        traits.setdefault(name, []).append(
            hashlib.sha256(str(leaf).lower().encode(errors="replace")).hexdigest()[:4]
        )
    return traits


def _agrees(traits: Traits, document: Any) -> bool:
    shown = traits_of(document)
    return all(set(values) <= set(shown.get(name, values)) for name, values in traits.items())


def shows_name(resource: ResourceDriver, document: Any, name: str, made: str | int) -> bool:
    return (resource.resource.id is None and str(made) == name) or bears_marker(resource, document, name)


def could_be_renamed(document: Any, name: str, sent: Traits) -> bool:
    """Whether an object that lacks a name shows some spelling of it, or contradicts nothing that was sent."""
    letters = plain(name.replace(":", ""))
    spelt = letters and any(letters in plain(str(leaf).replace(":", "")) for _, leaf in leaves(document))
    return bool(spelt) or _agrees(sent, document)


def listed(resource: ResourceDriver, name: str | None, parents: Mapping[str, Any]) -> Objects:
    """Those with this name or, without one, all. Raises NoEvidence unless the list was read to its end."""
    items = _items(resource, name, parents)
    found = (
        (listing.item_id(resource.resource, item, name or ""), item)
        for item in items
        if not name or bears_marker(resource, item, name)
    )
    objects: Objects = {}
    for made, item in found:
        if made is None or made == "":
            raise NoEvidence(f"the list of {resource.name} does not show its items' ids; set list.id")
        objects[made] = item
    return objects


def _items(resource: ResourceDriver, name: str | None, parents: Mapping[str, Any]) -> Iterator[Any]:
    operation, parameters = resource.resource.listing, resource.parameters(marker=name)
    if operation is None:
        raise NoEvidence(f"{resource.name} has no list")
    request = resource.calls.list(parameters, parents).request
    if not (first := request if name else listing.unfiltered(request, parameters.marker)):
        raise NoEvidence(f"the list of {resource.name} cannot be read without its filter")
    walk = paging.pages(
        operation, first, partial(resource.fetch_page, OWNER), resource.driver.sender.base_url
    )
    for page, items in walk:
        if not isinstance(page.body, dict | list):
            raise NoEvidence(f"the answer to the owner's list of {resource.name} holds no list")
        yield from items
    if more := walk.unread(() if name else paging.totals(page)):
        raise NoEvidence(listing.Scan(page, unread=more).advice)


def at(resource: ResourceDriver, name: str, parents: Mapping[str, Any], made: str | int) -> Objects:
    """The object under an id, if there is one. Raises NoEvidence if that cannot be seen."""
    if resource.has("read"):
        read = resource.inspect(ObjectHandle(made, resource.parameters(marker=name), parents))
        if resource.is_gone(read):
            return {}
        if read.ok:
            return {made: read.exchange.body}
        raise NoEvidence(f"the owner's read of the {resource.name} got {read}")
    found = {str(each): item for each, item in listed(resource, name, parents).items()}
    if str(made) not in found and resource.resource.id:
        # It may have been given another name.
        found = {str(each): item for each, item in listed(resource, None, parents).items()}
    return {made: found[str(made)]} if str(made) in found else {}


def named(resource: ResourceDriver, name: str, parents: Mapping[str, Any]) -> Objects:
    """The objects that bear a name now. Raises NoEvidence if that cannot be seen."""
    if resource.resource.id is None and resource.has("read"):
        return at(resource, name, parents, name)
    found = listed(resource, name, parents)
    # A list may trail a delete, or keep what is only marked as deleted.
    return {
        made: item
        for made, item in found.items()
        if not resource.has("read") or at(resource, name, parents, made)
    }


def confirm(resource: ResourceDriver, claim: Claim, borrowed: Borrowed, held: Held) -> bool:
    """Look at an object whose standing is open. Raises NoEvidence if it cannot be seen."""
    found, made = at(resource, claim.marker, claim.parents, held.id), str(held.id)
    shown = bool(found) and shows_name(resource, found[held.id], claim.marker, held.id)
    if not found or (held.marked and not shown):
        held.standing = Standing.GONE
    elif not shown:
        claim.failure = "left alone, since it does not show the name that its create gave it"
    elif made in borrowed.doubted:
        claim.failure = "left alone, since nothing shows that it was not there before the create"
    elif doubt := _doubt(resource, claim, borrowed, [borrowed.shown.get(made, {})], found):
        claim.failure = f"left alone, since {doubt}"
    else:
        held.confirm()
    return held.standing is Standing.OURS


def _doubt(
    resource: ResourceDriver, claim: Claim, borrowed: Borrowed, due: list[Traits], found: Objects
) -> str:
    if is_unique(resource, claim.marker):
        return ""
    if len(found) > len(due):
        return f"{len(found)} new objects have this name, and the command can have made only {len(due)}"
    if not 0 <= time.time() - borrowed.dated < FRESH_SECONDS:
        return _TOO_LATE
    if not all(any(_agrees(traits, document) for traits in due) for document in found.values()):
        return _OTHER_VALUES
    return ""


def attribute(
    resource: ResourceDriver, claim: Claim, borrowed: Borrowed, *, last: bool = False
) -> list[Held]:
    """Take on what the open creates made, if nobody else can have made it. Returns what was taken on.

    Until the `last` look, a create that has made nothing may yet do so.
    """
    if borrowed.nameless:
        borrowed.doubt = "its name could not be read from the command's request"
        return []
    known = claim.strangers | {str(held.id) for held in claim.remaining}

    def candidates() -> Objects:
        found = named(resource, claim.marker, claim.parents)
        return {made: document for made, document in found.items() if str(made) not in known}

    lag = max(
        resource.target.timeouts.list, resource.resource.listing.lag if resource.resource.listing else 0
    )
    try:
        found = resource.poll(candidates, bool, min(lag, borrowed.dated + lag - time.time()) if last else 0)
    except NoEvidence as error:
        borrowed.doubt = f"could not be looked for: {error}"
        return []
    if found:
        borrowed.contested = borrowed.contested or _doubt(resource, claim, borrowed, borrowed.open, found)
    borrowed.doubt = borrowed.contested if found else ""
    if borrowed.doubt:
        return []
    taken = [Held(made, OWNER.name, Standing.LISTED) for made in found]
    for held in taken:
        claim.objects[str(held.id)], claim.unfound = held, False
        if borrowed.open:
            fitting = (traits for traits in borrowed.open if _agrees(traits, found[held.id]))
            borrowed.open.remove(next(fitting, borrowed.open[0]))
    claim.open_creates = len(borrowed.open)
    if last or not borrowed.open:
        claim.search = Search.NEEDLESS
    return taken
