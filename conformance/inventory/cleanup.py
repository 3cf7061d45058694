"""Deleting what a run made, and nothing else."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from conformance.authoring import counting
from conformance.authoring.outcomes import NoEvidence
from conformance.driver import listing
from conformance.driver.calls import ObjectHandle
from conformance.inventory.holdings import Entry
from conformance.spec.placeholders import PLACEHOLDER, leaves

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.callers import Caller
    from conformance.spec.target import Resource

MAX_STRANDED = 5
DELETE_ATTEMPTS = 3
UNIQUE_ID_LENGTH = 16


def after_example(api: Api) -> None:
    """Objects that are not known by id wait for the end of the run, when late ones have landed."""
    site = api.site
    for entry in list(api.objects.entries.values()):
        clear(api.for_cleaning(site, entry.resource), entry, look=entry.doubtful and site.budget.capped)
        entry.doubtful |= entry.abandoned
        if entry.ids or entry.doubtful:
            site.unsettled.append(entry)
        elif entry.callers or entry.deleted:
            site.ledger.write(gone=entry.marker)
        site.budget.stranded += len(entry.ids)
        if (
            entry.ids
            and site.target.resources[entry.resource].delete
            and site.budget.stranded >= MAX_STRANDED
        ):
            site.sender.halt(f"the run stopped making objects, because deletes keep failing: {entry.failure}")


def make_room(api: Api) -> None:
    for entry in list(api.objects.entries.values()):
        clear(api.for_cleaning(api.site, entry.resource), entry, look=False)


def clear(api: Api, entry: Entry, *, look: bool) -> None:
    """Delete an entry's objects. Those that stay are left in `entry.ids`."""
    if not entry.ids and not look:
        return
    parameters = replace(api.parameters(), marker=entry.marker)
    for made, maker in list(entry.ids.items()):
        _delete(api, api.caller(maker), entry, ObjectHandle(made, parameters, entry.parents))
    if not look or not api.resource.listing:
        return
    searched = True
    for name in entry.callers:
        caller = api.caller(name)
        try:
            scan = counting.read_list(api, caller, parameters, entry.parents)
        except NoEvidence:
            # Those who may not create, and absent parents, have no list to look in.
            refused = bool(api.answers) and 400 < api.answers[-1].status < 500
            searched &= refused and (bool(entry.parents) or name in ("reader", "outsider"))
            continue
        for item in scan.items.get(entry.marker, ()):
            made_id = listing.item_id(api.resource, item, entry.marker)
            if made_id is not None and bears_marker(api.resource, item, entry.marker):
                entry.ids[made_id] = name
                entry.listed.add(made_id)
                _delete(api, caller, entry, ObjectHandle(made_id, parameters, entry.parents))
    entry.doubtful = not searched


def _delete(api: Api, caller: Caller, entry: Entry, thing: ObjectHandle) -> None:
    if not api.resource.delete:
        entry.failure = "the resource has no delete operation"
        return
    for attempt in range(DELETE_ATTEMPTS):
        try:
            if not _is_still_ours(api, caller, entry, thing):
                # What a list shows is there, under some other id. What a ledger recalls has gone.
                if thing.id not in entry.listed:
                    del entry.ids[thing.id]
                return
            if _try_delete(api, caller, entry, thing):
                del entry.ids[thing.id]
                entry.deleted.add(thing.id)
                return
        except NoEvidence as error:
            entry.failure = str(error)
            if attempt or api.site.sender.halt_reason:
                return
        time.sleep(0.1 * attempt)


def _is_still_ours(api: Api, caller: Caller, entry: Entry, thing: ObjectHandle) -> bool:
    """Only an id that a create has just returned is taken on trust. A counted one may have been given out
    again.
    """
    reusable = entry.recalled and len(str(thing.id)) < UNIQUE_ID_LENGTH
    if thing.marker in str(thing.id) or not (reusable or thing.id in entry.listed):
        return True
    entry.failure = (
        "a read by this id does not show the marker, so it was left alone; check id and the list's id"
    )
    if api.resource.read is None:
        if reusable and not api.resource.listing:
            raise NoEvidence("without read or list, there is no telling whose object this id now names")
        return (
            thing.id in entry.listed
            and "list" not in api.profile.faults
            and "create" not in api.profile.faults
        )
    read = caller.read(thing)
    if not (read.ok or api.is_gone(read)):
        raise NoEvidence(f"{caller.name}'s read got {read}")
    if read.ok:
        return thing.marker in read.exchange.text.lower()
    # Either the list trails a delete or, if the rehearsal failed, the id is wrong.
    return not (thing.id in entry.listed and "create" in api.profile.faults)


def _try_delete(api: Api, caller: Caller, entry: Entry, thing: ObjectHandle) -> bool:
    if ready := api.resource.ready:
        api.poll(
            lambda: caller.read(thing),
            lambda read: not read.ok or api.is_gone(read) or bool(read.exchange.select(ready)),
            api.target.timeouts.ready,
        )
    answer = caller.delete(thing)
    entry.failure = f"{caller.name}'s delete got {answer}"
    if not answer.ok:
        # A 404 may be about a mistyped path, so a read has the last word.
        return api.is_gone(caller.read(thing)) if api.resource.read else answer.status in (404, 410)
    if api.target.limits.alive and api.resource.read:
        # It counts against the cap, and may be billed, until it has gone.
        entry.failure = "the object was still there when timeouts.ready ran out"
        return api.is_gone(api.poll(lambda: caller.read(thing), api.is_gone, api.target.timeouts.ready))
    return True


def find_strays(api: Api) -> Iterator[Entry]:
    """The run's objects that a resource's whole list still shows. Raises NoEvidence if it cannot be read."""
    name = api.name
    seen: set[str | int] = set()
    scans = {"owner": _scan_whole(api, api.owner)}
    if "peer" in api.target.callers:
        with suppress(NoEvidence):
            scans["peer"] = _scan_whole(api, api.peer)
    for caller, scan in scans.items():
        for found, items in scan.items.items():
            ids = [
                listing.item_id(api.resource, item, found)
                for item in items
                if bears_marker(api.resource, item, found)
            ]
            fresh = {made: caller for made in ids if made is not None and (made not in seen or made == found)}
            seen.update(fresh)
            if fresh:
                yield Entry(found, name, {}, [caller], fresh, listed=set(fresh))
    if unread := scans["owner"].unread:
        raise NoEvidence(
            f"the list has a further page, in {unread}; set list.next, and list.cursor for a token"
        )


def still_shown(api: Api, entry: Entry) -> int:
    """How many of an entry's objects, listed although their delete succeeded, a read shows as well."""
    parameters = replace(api.parameters(), marker=entry.marker)
    reads = [
        api.caller(maker).read(ObjectHandle(made, parameters))
        for made, maker in entry.ids.items()
        if api.resource.read
    ]
    return sum(read.ok and not api.is_gone(read) for read in reads)


def _scan_whole(api: Api, caller: Caller) -> listing.Scan:
    """The list without its filter or, where that shows nothing, filtered by the run's id."""
    sample = api.parameters()
    filtered = api.calls.list(sample).request
    unfiltered = replace(
        filtered,
        query=tuple(pair for pair in filtered.query if sample.marker not in pair[1]),
        form=filtered.form and tuple(pair for pair in filtered.form if sample.marker not in pair[1]),
    )
    prefixed = [
        api.calls.list(replace(sample, marker=api.site.run + wildcard)).request for wildcard in ("", "*")
    ]
    scans, errors, trusted = [], [], False
    for request in (unfiltered, *(each for each in prefixed if each != filtered)):
        if sample.marker in request.path or sample.marker.encode() in request.body:
            continue
        try:
            scans.append(counting.scan_from(api, caller, request))
        except NoEvidence as error:
            errors.append(error)
        if scans and scans[-1].size:
            return scans[-1]
        # An exact filter finds nothing by a prefix, so only the first answer can show that nothing is there.
        trusted = trusted or bool(scans and not errors)
    if not trusted:
        raise errors[0]
    return scans[0]


def bears_marker(resource: Resource, item: Any, marker: str) -> bool:
    """Whether an item holds the marker as the create puts it, and does not merely mention it."""
    values = [(str(location[-1]).lower() if location else "", str(leaf)) for location, leaf in leaves(item)]
    for slot in resource.create.slots:
        if slot.name != "marker":
            continue
        whole = slot.location[0] not in ("path", "body")
        pattern = _pattern(slot.template if whole else "{marker}", marker)
        named = [text for name, text in values if name == slot.field.lower()] if whole else []
        if any(pattern.fullmatch(text) for text in named or [text for _, text in values]):
            return True
    return False


def _pattern(template: str, marker: str) -> re.Pattern[str]:
    parts, end = ["(?:.*/)?"], 0
    for found in PLACEHOLDER.finditer(template):
        parts += [re.escape(template[end : found.start()]), marker if found["name"] == "marker" else ".*"]
        end = found.end()
    return re.compile("".join(parts) + re.escape(template[end:]), re.IGNORECASE | re.DOTALL)
