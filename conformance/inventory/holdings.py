"""One example's part of the inventory. Every write of the example passes through it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from conformance.driver import listing
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.errors import NoEvidence, NotOurs
from conformance.history.delivery import Delivery, Mishap
from conformance.history.records import OWNER, Actor, History
from conformance.inventory import cleanup, creates, ownership
from conformance.inventory.claims import Claim, Count, Held, Place, Search, Standing
from conformance.inventory.creates import Novelty
from conformance.inventory.inventory import Inventory
from conformance.spec.effects import Effect
from conformance.transport.credentials import Credentials
from conformance.transport.sender import Sending

_MAY_REMOVE = (Effect.DELETES, Effect.UNDECLARED)


class Holdings:
    """Each claim is in the ledger before the request that may make its object is sent."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory, self._caps = inventory, inventory.caps
        self._claims: dict[Place, Claim] = {}
        self._keys: set[str] = set()
        self._vacant: set[tuple[Place, str]] = set()
        self._counted: set[Claim] = set()
        self._lock = threading.RLock()

    @property
    def claims(self) -> list[Claim]:
        with self._lock:
            return list(self._claims.values())

    @property
    def held(self) -> int:
        """How many objects may be alive."""
        with self._lock:
            return sum(len(claim.remaining) + claim.open_creates for claim in self._claims.values())

    def claim(self, resource: str, marker: str, parents: Mapping[str, Any] | None = None) -> Claim:
        with self._lock:
            new = Claim(resource, marker, parents or {})
            return self._claims.setdefault(new.place, new)

    def send(
        self,
        resource: ResourceDriver,
        call: Call,
        actor: Actor,
        credentials: Credentials | None,
        how: Sending,
    ) -> Response:
        """Raises NotOurs, without sending, for a write that might reach anyone else's object."""
        resource.pause()
        if call.marker:
            return self._create(resource, call, actor, credentials, how)
        if call.thing is None:
            return resource.send(call, actor, credentials, how)
        if call.effect.writes:
            return self._write(resource, call, call.thing, actor, credentials, how)
        response = resource.send(call, actor, credentials, how)
        self._saw_read(resource, call.thing, response)
        return response

    # Creates

    def _create(
        self,
        resource: ResourceDriver,
        call: Call,
        actor: Actor,
        credentials: Credentials | None,
        how: Sending,
    ) -> Response:
        marker = call.marker or ""
        findable, fields = creates.marker_placing(resource, call, marker)
        with self._lock:
            claim = self.claim(resource.name, marker, call.parents)
            claim.fields = sorted({*claim.fields, *fields})
            repeat = call.idempotency_key in self._keys
            before = claim.search
            if not findable and self._inventory.takes_markerless(resource.name):
                # If the process is killed now, the ledger must say that no search will do.
                claim.need_search(Search.FUTILE)
            try:
                self.open(resource.name, marker, call.parents, actor.name)
            finally:
                claim.search = before
            self._keys.update(filter(None, [call.idempotency_key]))
        unknown = Search.AT_END if findable else Search.FUTILE
        # A server that ignores the key would make a second object, which a cap has no room for.
        if findable and creates.is_keyed(resource, call) and not self._caps.capped:
            how = replace(how, repeatable=True)
        try:
            response = resource.send(call, actor, credentials, how)
        except BaseException:
            # It may have been stopped before anything left, or after every try was throttled.
            if any(each.may_have_written for each in _tries(resource, call)):
                claim.need_search(unknown)
            else:
                self.close_create(claim)
            raise
        if not findable and (response.ok or not response.may_have_written) and not response.transient:
            self._inventory.saw_markerless(resource.name, accepted=response.ok)
        with self._lock:
            if any(each.superseded and each.may_have_written for each in _tries(resource, call)):
                claim.need_search(Search.DUE if response.ok else unknown)
            if response.exchange.delivery is Delivery.RACED:
                claim.need_search()
            if not response.may_have_written or response.exchange.mishap is Mishap.UNSENT:
                self.close_create(claim)
            # Without an id selector the id is the marker, which says nothing of a create that lacked it.
            elif response.ok and (made := response.id) is not None and (findable or resource.resource.id):
                reported = Held(made, actor.name, Standing.REPORTED)
                self._admit_reported(resource, claim, response, reported, repeat=repeat)
            else:
                self._counted.discard(claim)
                claim.need_search(
                    Search.DUE if response.refused else Search.AT_END if response.ok else unknown
                )
                claim.unfound |= response.ok and (call.mangled or not repeat)
                self._inventory.record(claim)
        return response

    def open(self, resource: str, marker: str, parents: Mapping[str, Any], caller: str) -> Claim:
        """Before a create: count it against the caps, and write it down."""
        with self._lock:
            claim = self.claim(resource, marker, parents)
            self._caps.take(self.held)
            if caller not in claim.callers:
                claim.callers.append(caller)
            claim.open_creates += 1
            try:
                self._inventory.record(claim, ahead=True)
            except NoEvidence:
                self.close_create(claim)
                raise
            return claim

    def _admit_reported(
        self, resource: ResourceDriver, claim: Claim, response: Response, reported: Held, *, repeat: bool
    ) -> None:
        shown = ownership.bears_marker(resource, response.exchange.body, claim.marker, claim.fields)
        # Another collection's stored response shows the marker too, if the same values were sent to both.
        vouches = shown and not (repeat and creates.copies_another_collection(resource, response))
        novelty = creates.novelty(claim, self._claims.values(), reported, repeat=repeat, shown=vouches)
        known = claim.objects.get(str(reported.id))
        if novelty is Novelty.NEW:
            own = creates.proves_ownership(resource, response, repeat=repeat, shown=shown)
            # What the declared create makes has the marker, whether or not its response shows it.
            marked = own or shown or (not response.call.mangled and self._keeps_markers(resource))
            standing = Standing.OURS if own else Standing.REPORTED
            self.admit(claim, reported.id, reported.maker, standing, marked=marked)
        elif novelty is Novelty.HELD:
            self.close_create(claim)
        elif known and known.maker == reported.maker and not resource.has("list"):
            # A repeat after a delete: only a read can show whether the object is back.
            known.standing = Standing.FORMER
            self.close_create(claim)
        else:
            claim.need_search()

    def _keeps_markers(self, resource: ResourceDriver) -> bool:
        return resource.capabilities.ids_verified or any(
            held.standing is Standing.OURS
            for claim in self._claims.values()
            if claim.resource == resource.name
            for held in claim.objects.values()
        )

    def close_create(self, claim: Claim) -> None:
        """An open create made nothing."""
        with self._lock:
            claim.open_creates -= 1
            self._caps.adjust(-1)
            self._inventory.record(claim)

    def admit(
        self, claim: Claim, made: str | int, caller: str, standing: Standing, *, marked: bool = True
    ) -> None:
        """Take on an object, as the work of an open create if there is one."""
        with self._lock:
            if claim.open_creates:
                claim.open_creates -= 1
            else:
                self._caps.adjust(1)
            claim.objects[str(made)] = Held(made, caller, standing, marked)
            self._inventory.record(claim)

    # Writes to what exists

    def _write(
        self,
        resource: ResourceDriver,
        call: Call,
        thing: ObjectHandle,
        actor: Actor,
        credentials: Credentials | None,
        how: Sending,
    ) -> Response:
        found = self._find(resource.name, thing)
        if call.effect not in _MAY_REMOVE and found and found[1].standing.may_remain:
            how = replace(how, repeatable=True)
        elif not ownership.names_itself(resource, thing):
            # By a later try, the id may be someone else's.
            how = replace(how, waits_out_outage=False)
        send = partial(resource.send, call, actor, credentials, how)
        if found and thing.absent and found[1].standing is Standing.FORMER:
            cleanup.confirm(resource, *found)
        if found and found[1].standing.may_remain:
            self.require_ours(resource, thing)
            return self._write_to_own(resource, call, *found, send)
        self.require_vacant(resource, thing, actor)
        if call.effect is Effect.DELETES:
            return send()
        return self._write_to_vacancy(resource, thing, actor, send)

    def _write_to_own(
        self, resource: ResourceDriver, call: Call, claim: Claim, held: Held, send: Callable[[], Response]
    ) -> Response:
        held.edited |= call.effect is not Effect.DELETES
        if held.standing is Standing.FORMER and call.effect is not Effect.DELETES:
            # Its id holds a marker, so it was not looked at. If it has gone, this write may make another.
            held.marked = False
            self._inventory.record(claim, ahead=True)
        if call.effect not in _MAY_REMOVE:
            return send()
        before, held.standing = held.standing, Standing.FORMER
        response = send()
        with self._lock:
            missed = call.effect is Effect.DELETES and response.actor == Actor(held.maker)
            if response.ok and call.effect is Effect.DELETES:
                held.standing = Standing.DELETED
            elif held.standing.may_remain:
                # A racing delete may have removed it, even if this one did not.
                doubtful = response.may_have_written or (missed and resource.is_gone(response))
                held.standing = Standing.FORMER if doubtful else before
        return response

    def _write_to_vacancy(
        self, resource: ResourceDriver, thing: ObjectHandle, actor: Actor, send: Callable[[], Response]
    ) -> Response:
        """Some APIs create on a write to an absent id, and what that makes need not have the marker."""
        claim, made = self.claim(resource.name, thing.marker, thing.parents), str(thing.id)
        with self._lock:
            earlier = claim.objects.get(made)
            held = claim.objects[made] = Held(thing.id, actor.name, Standing.FORMER, marked=False)
            self._inventory.record(claim, ahead=True)
        response = send()
        with self._lock:
            if response.ok:
                self._caps.adjust(1)
                if thing.absent:
                    held.standing = Standing.OURS
            elif not response.may_have_written or (thing.parents and response.refused):
                claim.objects.pop(made, None)
                claim.objects.update({made: earlier} if earlier else {})
                self._inventory.record(claim)
        return response

    def require_ours(self, resource: ResourceDriver, thing: ObjectHandle) -> None:
        """Raises NotOurs unless the object is known to be the run's, if need be after a look at it."""
        found = self._find(resource.name, thing)
        if found is None:
            raise NotOurs(
                "the answer to a create does not name an object of this run; check the resource's id"
            )
        claim, held = found
        if held.standing is Standing.OURS or ownership.names_itself(resource, thing):
            return
        if not held.standing.may_remain:
            self.require_vacant(resource, thing, OWNER)
        elif not cleanup.confirm(resource, claim, held):
            raise NotOurs(f"the object {thing.id} does not show the marker that its create was given")

    def require_vacant(self, resource: ResourceDriver, thing: ObjectHandle, actor: Actor) -> None:
        """Raises NotOurs unless a read shows that nobody else's object is at this address."""
        address = (Place.of(resource.name, "", thing.parents), str(thing.id))
        made_up = thing.absent and address in self._vacant
        if (
            made_up
            or ownership.names_itself(resource, thing)
            or (thing.absent and thing.parents and not resource.has("read"))
        ):
            return
        read = resource.inspect(thing, Actor(actor.name) if thing.parents else OWNER)
        # Under another parent, a caller who is turned away from the parent cannot reach what is in it.
        shut_out = bool(thing.parents) and (
            ownership.is_shut_out(read) or (thing.absent and read.status == 401)
        )
        if read.ok and not resource.is_gone(read):
            if not ownership.bears_marker(resource, read.exchange.body, thing.marker):
                raise NotOurs("an id that should name nothing can be read; set the resource's absent_id")
        elif not (resource.is_gone(read) or shut_out):
            raise NotOurs(
                f"nothing is written to a made-up id, since a read of it got {read}, and not not_found"
            )
        with self._lock:
            self._vacant.add(address)

    def _find(self, resource: str, thing: ObjectHandle) -> tuple[Claim, Held] | None:
        parents = Place.of(resource, "", thing.parents).parents
        with self._lock:
            found = [
                (claim, held)
                for place, claim in self._claims.items()
                if (place.resource, place.parents) == (resource, parents)
                and (held := claim.objects.get(str(thing.id)))
            ]
        # A freed id may have gone to a later object of the same example.
        return min(found, key=lambda each: each[0].marker != thing.marker, default=None)

    # What reads and lists show

    def _saw_read(self, resource: ResourceDriver, thing: ObjectHandle, response: Response) -> None:
        found = self._find(resource.name, thing) if response.operation == "read" else None
        if found is None or response.actor != Actor(found[1].maker):
            return
        claim, held = found
        if held.standing is Standing.OURS:
            if resource.is_gone(response):
                held.standing = Standing.FORMER
            elif response.ok and held.marked and claim.marker.lower() not in response.exchange.text.lower():
                self._saw_unmarked(resource, claim, held, response)
        elif (
            held.standing in (Standing.REPORTED, Standing.LISTED)
            and response.ok
            and ownership.bears_marker(resource, response.exchange.body, claim.marker, claim.fields)
        ):
            held.confirm()

    def _saw_unmarked(self, resource: ResourceDriver, claim: Claim, held: Held, read: Response) -> None:
        if held.edited:
            held.marked = False
            self._inventory.record(claim)
        elif resource.is_ready(read):
            held.standing = Standing.FORMER

    def saw_list(self, resource: ResourceDriver, scan: listing.Scan, marker: str, caller: str) -> None:
        with self._lock:
            claim = self.claim(resource.name, marker)
            maker = caller if caller in claim.callers or not claim.callers else claim.callers[0]
            listed = ownership.listed_ids(resource, scan, marker, claim.fields)
            for known in claim.remaining if resource.has("list") else ():
                missed = known.maker == caller and str(known.id) not in map(str, listed)
                if missed and known.standing is Standing.OURS and known.marked and not known.edited:
                    known.standing = Standing.FORMER if resource.has("read") else Standing.REPORTED
            for made in listed:
                held = claim.objects.get(str(made))
                claim.unfound = False
                if held is None:
                    self.admit(claim, made, maker, Standing.LISTED)
                elif held.standing is Standing.REPORTED:
                    held.confirm()

    def counted(self, claim: Claim, caller: str, *, verdict: bool) -> None:
        """The list holds what it should. With `verdict`, a requirement rests on that number."""
        with self._lock:
            if claim.callers == [caller]:
                self._caps.adjust(-claim.open_creates)
                claim.open_creates = 0
                claim.search = Search.NEEDLESS if claim.search is Search.DUE else claim.search
            # A create that may yet land is entitled to one object.
            if verdict and (claim.search < Search.AT_END or claim.objects):
                self._counted.add(claim)

    def saw_restart(self) -> None:
        """A target that has lost its objects may give their ids to others."""
        for claim in self.claims:
            resource = self._cleaner(claim, History())
            for held in claim.remaining if resource.has("read") or resource.has("list") else ():
                if held.standing is Standing.OURS:
                    held.standing = Standing.FORMER

    # The preflight

    def disown(self) -> None:
        """The ids that creates reported are not those of what they made."""
        for claim in self.claims:
            self._inventory.distrust_ids(claim.resource)
            claim.objects.clear()
            claim.unfound = True
            claim.need_search()
            self._inventory.record(claim)

    def trust_reported(self) -> None:
        """Where nothing can be read back, the id that a plain create reports is all the evidence there is."""
        for held in (held for claim in self.claims for held in claim.remaining):
            held.confirm()

    # The end

    def counts(self, task: str) -> list[Count]:
        with self._lock:
            return [Count(task, claim.resource, claim.marker, list(claim.objects)) for claim in self._counted]

    def make_room(self, history: History) -> None:
        """Delete now what is known by id."""
        for claim in self.claims:
            cleanup.delete_known(self._cleaner(claim, history), claim)

    def discard(self, resource: str, marker: str, history: History) -> None:
        """Delete now what is known by id under one marker."""
        claim = self.claim(resource, marker)
        cleanup.delete_known(self._cleaner(claim, history), claim)

    def release(self, history: History, claims: Iterable[Claim] | None = None) -> None:
        """Objects that are not known by id wait for the end of the run, when late ones have landed."""
        for claim in self.claims if claims is None else claims:
            cleaner = self._cleaner(claim, history)
            cleanup.delete_known(cleaner, claim)
            if self._caps.capped and (due := claim.search):
                cleanup.search(cleaner, claim)
                claim.need_search(Search.NEEDLESS if due is Search.DUE else due)
            self._inventory.hand_back(claim)

    def _cleaner(self, claim: Claim, history: History) -> ResourceDriver:
        return ResourceDriver(self._inventory.driver, claim.resource, history, essential=True)


def _tries(resource: ResourceDriver, call: Call) -> Iterator[Response]:
    return (each for each in resource.history if isinstance(each, Response) and each.call is call)
