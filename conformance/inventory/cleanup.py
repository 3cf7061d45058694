"""Deleting what a claim holds, and nothing else."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from conformance.driver.calls import ObjectHandle
from conformance.driver.margins import LAG_MARGIN
from conformance.driver.resource import ListRefused, ResourceDriver
from conformance.errors import NoEvidence
from conformance.history.delivery import Mishap
from conformance.history.records import OWNER, Actor, Purpose
from conformance.inventory import namesakes, ownership
from conformance.inventory.claims import Claim, Held, Search, Standing
from conformance.inventory.ownership import Sighting
from conformance.transport.sender import Sending

DELETE_ATTEMPTS = 4
MAX_PASSES = 100
_NOT_REPEATED = Sending(waits_out_outage=False)


def handle_of(resource: ResourceDriver, claim: Claim, held: Held) -> ObjectHandle:
    return ObjectHandle(held.id, resource.parameters(marker=claim.marker), claim.parents, maker=held.maker)


def confirm(resource: ResourceDriver, claim: Claim, held: Held) -> bool:
    """Look at an object whose standing is open, and say whether it is ours.

    Raises NoEvidence if that is unseen.
    """
    if claim.borrowed:
        return namesakes.confirm(resource, claim, claim.borrowed, held)
    thing, reported = handle_of(resource, claim, held), held.standing is Standing.REPORTED

    def look() -> Sighting:
        return ownership.look(
            resource, Actor(held.maker), thing, claim.fields, marked=held.marked or reported
        )

    if not (reported or resource.has("read")):
        _wait_for_list(resource)
    sighting = look()
    # Reads may trail a create, and the list.
    patience = resource.trail.may_yet_show(thing) if held.standing is Standing.LISTED else 0
    if reported and sighting is Sighting.NOTHING:
        # One who should not have been able to create may not be able to read.
        held.maker = held.maker if claim.parents or held.maker == "peer" else OWNER.name
    if reported or (held.missed and claim.parents):
        patience = min(1, resource.target.timeouts.list)
    if patience and sighting is Sighting.NOTHING:
        sighting = resource.poll(look, lambda seen: seen is not Sighting.NOTHING, patience)
    if sighting is Sighting.NOTHING and held.marked and held.maker == OWNER.name and not claim.parents:
        _require_sight(resource, thing)
        _require_unlisted(resource, claim, thing)
    if sighting is Sighting.OURS:
        held.confirm()
    elif (sighting is Sighting.OTHER and not held.marked) or (
        held.standing is Standing.LISTED and _ids_are_suspect(resource)
    ):
        claim.failure = "a read by this id does not show the marker, so it was left alone"
    else:
        held.standing = Standing.GONE
        if reported:
            claim.unfound |= all(other.standing is Standing.GONE for other in claim.objects.values())
            claim.need_search(Search.AT_END)
    return held.standing is Standing.OURS


def _require_sight(resource: ResourceDriver, thing: ObjectHandle) -> None:
    """Some APIs tell a caller whose token has expired that nothing is there, not even the collection."""
    if resource.has("read") and resource.has("list"):
        listed = resource.send(replace(resource.calls.list(thing.parameters), purpose=Purpose.UPKEEP))
        if not listed.ok and resource.is_gone(listed):
            raise NoEvidence(f"the owner's list got {listed}, so a read cannot show that it has gone")


def _require_unlisted(resource: ResourceDriver, claim: Claim, thing: ObjectHandle) -> None:
    """Some servers cannot be asked about an id that must be quoted in a path, and answer 404 for it."""
    if quote(str(thing.id), safe=":@") != str(thing.id) and resource.has("read") and resource.has("list"):
        _wait_for_list(resource)
        scan = resource.read_list(OWNER, thing.parameters, {})
        if str(thing.id) in map(str, ownership.listed_ids(resource, scan, claim.marker, claim.fields)):
            raise NoEvidence("the list has it, but no request reaches it by its id")


def _wait_for_list(resource: ResourceDriver) -> None:
    """A list that trails shows a deleted object under an id that may be someone else's by now."""
    if operation := resource.resource.listing:
        resource.pause(max(operation.lag, resource.list_lag * LAG_MARGIN))


def _ids_are_suspect(resource: ResourceDriver) -> bool:
    """Otherwise, a listed object that a read does not show has gone, and the list trails."""
    return resource.capabilities.ids_wrong or not resource.has("list")


def delete_known(resource: ResourceDriver, claim: Claim) -> None:
    """Those that stay keep a standing that says so."""
    for held in claim.remaining:
        if not resource.resource.delete:
            claim.failure = "the resource has no delete operation"
            return
        _delete(resource, claim, held)


def _delete(resource: ResourceDriver, claim: Claim, held: Held) -> None:
    unseen = 0
    for attempt in range(DELETE_ATTEMPTS + 1):
        try:
            if held.standing is not Standing.OURS and not confirm(resource, claim, held):
                return
            if attempt == DELETE_ATTEMPTS or _try_delete(resource, claim, held, attempt):
                return
        except NoEvidence as error:
            claim.failure, unseen = str(error), unseen + 1
            if unseen > 1 or resource.driver.sender.breaker.unreachable:
                return
        resource.pause(0.1 * attempt)


def _try_delete(resource: ResourceDriver, claim: Claim, held: Held, attempt: int) -> bool:
    thing, maker, seconds = (
        handle_of(resource, claim, held),
        Actor(held.maker),
        resource.target.timeouts.ready,
    )
    if resource.resource.ready:
        resource.poll(
            lambda: resource.inspect(thing, maker),
            lambda read: not read.ok or resource.is_gone(read) or resource.is_ready(read),
            seconds,
        )
    # A sweep has no preflight to tell it that a delete is refused without a version.
    versioned = resource.contract.versions and resource.has("read") and attempt % 2
    call = resource.calls.delete(thing, resource.bases.of(thing).version if versioned else None)
    held.standing = Standing.FORMER
    response = resource.send(replace(call, purpose=Purpose.UPKEEP), maker, how=_NOT_REPEATED)
    claim.failure = f"{maker}'s delete got {response}"

    def goes_within(seconds: float) -> bool:
        look = partial(ownership.look, resource, maker, thing, claim.fields)
        return resource.poll(look, lambda seen: seen is not Sighting.OURS, seconds) is not Sighting.OURS

    if not attempt and not response.ok and resource.is_gone(response) and resource.has("read"):
        # A read that trails goes on showing what an earlier delete has removed.
        goes_within(resource.target.timeouts.list)
    # It counts against the cap, and may be billed, until it has gone.
    if response.ok and resource.target.limits.alive and resource.has("read") and not goes_within(seconds):
        claim.failure = "the object was still there when timeouts.ready ran out"
        return True
    if response.ok:
        held.standing = Standing.DELETED
    elif response.exchange.mishap is Mishap.UNSENT:
        held.standing = Standing.OURS
    elif not (resource.has("read") or resource.has("list") or response.may_have_written):
        # A 404 may be about a mistyped path, so where the object can be looked for, that has the last word.
        held.standing = Standing.GONE if response.status in (404, 410) else Standing.OURS
    elif response.status in (401, 403) and not claim.parents and maker != OWNER:
        held.maker, held.standing = OWNER.name, Standing.REPORTED
    if response.exchange.mishap is Mishap.OVERRUN:
        raise NoEvidence(claim.failure)
    return not held.standing.may_remain


def look_again(resource: ResourceDriver, claim: Claim) -> None:
    """What a create made may be unfound only because reads trail, so they get all the time allowed."""
    left = resource.target.timeouts.list - resource.driver.trails[resource.name].age(claim.marker)
    unseen = [held for held in claim.objects.values() if held.standing is Standing.GONE and held.marked]
    for held in unseen if left > 0 and resource.resource.delete and not claim.borrowed else ():
        thing = handle_of(resource, claim, held)
        look = partial(ownership.look, resource, Actor(held.maker), thing, claim.fields)
        with suppress(NoEvidence):
            if resource.poll(look, lambda seen: seen is not Sighting.NOTHING, left) is Sighting.OURS:
                held.confirm()
                claim.unfound = False
                _delete(resource, claim, held)


def search(resource: ResourceDriver, claim: Claim) -> None:
    """Look for the objects whose ids are not known. The search stays due if it could not be made."""
    if claim.borrowed:
        if namesakes.attribute(resource, claim, claim.borrowed, last=True):
            delete_known(resource, claim)
        return
    if resource.resource.id is None and not resource.has("list"):
        searched = all(_search_by_name(resource, claim, caller) for caller in claim.callers)
    elif resource.resource.listing:
        callers = dict.fromkeys([*claim.callers, OWNER.name])
        results = [_search_list(resource, claim, caller) for caller in callers]
        # A list that failed in the preflight may find something, but cannot show that nothing is there.
        searched = all(results) and resource.has("list")
    else:
        searched = False
    if searched and claim.search is not Search.FUTILE:
        claim.search = Search.NEEDLESS


def _search_by_name(resource: ResourceDriver, claim: Claim, caller: str) -> bool:
    """Where the id is the marker. Each account may hold an object under it, so they take turns."""
    if claim.remaining:
        return False
    held = claim.objects[claim.marker] = Held(claim.marker, caller, Standing.FORMER)
    delete_known(resource, claim)
    if claim.remaining and not _may_create(caller):
        # One who may not create may not look either.
        held.maker = OWNER.name
        delete_known(resource, claim)
    claim.unfound &= held.standing is not Standing.DELETED
    return not claim.remaining


def _search_list(resource: ResourceDriver, claim: Claim, caller: str) -> bool:
    """A list that is paged without saying so gives up its objects a page at a time, so it is read again."""
    met: set[str | int] = set()
    for _ in range(MAX_PASSES):
        try:
            scan = resource.read_list(Actor(caller), resource.parameters(marker=claim.marker), claim.parents)
        except ListRefused as refusal:
            # Absent parents, and those who may not create, have no list to look in.
            needed = caller == OWNER.name or (_may_create(caller) and claim.search is Search.AT_END)
            return refusal.response.shut_out and (bool(claim.parents) or not needed)
        except NoEvidence:
            return False
        fresh = [
            made
            for made in ownership.listed_ids(resource, scan, claim.marker, claim.fields)
            if made not in met
        ]
        met.update(fresh)
        for made in fresh:
            add_listed(claim, made, caller)
        delete_known(resource, claim)
        if not fresh or claim.remaining or scan.pages > 1:
            return not scan.unread
    return False


def _may_create(caller: str) -> bool:
    return caller in (OWNER.name, "peer")


def add_listed(claim: Claim, made: str | int, caller: str) -> None:
    known = claim.objects.get(str(made))
    if str(made) not in claim.strangers and not (known and known.standing.may_remain):
        claim.objects[str(made)] = Held(made, caller, Standing.LISTED)
        claim.unfound = False
