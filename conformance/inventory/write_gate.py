"""Sending a write to an address, once it is known to hold an object of the run or nothing."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.errors import NotOurs
from conformance.history.records import OWNER, Actor
from conformance.inventory import cleanup, ownership
from conformance.inventory.claims import Claim, Held, Place, Standing
from conformance.inventory.holdings import Holdings
from conformance.inventory.inventory import Inventory
from conformance.inventory.ownership import Sighting
from conformance.spec.effects import Effect
from conformance.transport.credentials import Credentials
from conformance.transport.sender import Sending

_MAY_REMOVE = (Effect.DELETES, Effect.UNDECLARED)


class WriteGate:
    def __init__(self, inventory: Inventory, holdings: Holdings) -> None:
        self._inventory, self._caps, self._holdings = inventory, inventory.caps, holdings
        self._vacant: set[tuple[Place, str]] = set()

    def send(
        self,
        resource: ResourceDriver,
        call: Call,
        thing: ObjectHandle,
        actor: Actor,
        credentials: Credentials | None,
        how: Sending,
    ) -> Response:
        found = self._holdings.find(resource.name, thing)
        if found and found[1].reserved:
            send_now = partial(resource.send, call, actor, credentials, how)
            return self._write_to_reserved(resource, call, *found, send_now)
        if call.effect not in _MAY_REMOVE and found and found[1].standing.may_remain:
            how = replace(how, repeatable=True)
        elif not ownership.names_itself(resource, thing):
            # By a later try, the id may be someone else's.
            how = replace(how, waits_out_outage=False)
        send = partial(resource.send, call, actor, credentials, how)
        repeatable_delete = call.effect is Effect.DELETES and call.idempotency_key
        if found and (thing.absent or repeatable_delete) and found[1].standing is Standing.FORMER:
            cleanup.confirm(resource, *found)
        if found and found[1].standing.may_remain:
            self.require_ours(resource, thing)
            return self._write_to_own(resource, call, *found, send)
        self.require_vacant(resource, thing, actor)
        if call.effect is Effect.DELETES:
            return send()
        return self._write_to_vacancy(resource, thing, actor, send)

    def reserve(self, resource: ResourceDriver, thing: ObjectHandle) -> None:
        """Let writes to an object overlap its delete, or follow it. Raises NotOurs unless that is safe."""
        if not resource.capabilities.deletes_freely:
            raise NotOurs("the id of a deleted object may be given to another")
        self.require_ours(resource, thing)
        if (found := self._holdings.find(resource.name, thing)) and found[1].standing.may_remain:
            found[1].reserved, found[1].edited = True, False

    def _write_to_reserved(
        self, resource: ResourceDriver, call: Call, claim: Claim, held: Held, send: Callable[[], Response]
    ) -> Response:
        """Any other write may bring the object back, so after one it is left for the clean-up to delete."""
        thing = cleanup.handle_of(resource, claim, held)
        # The preflight cannot see an id being given out again if that happens only after a while.
        recyclable = not ownership.names_itself(resource, thing)
        if recyclable and held.freed and ownership.look(resource, Actor(held.maker), thing) is Sighting.OTHER:
            resource.capabilities.deletes_freely = False
            raise NotOurs("the id of a deleted object has been given to another")
        with self._holdings.lock:
            gone, held.edited = not held.standing.may_remain, held.edited or call.effect is not Effect.DELETES
            if held.edited:
                held.standing = Standing.FORMER if recyclable and held.freed else Standing.OURS
            elif not gone:
                held.standing = Standing.FORMER
            if held.edited and gone:
                self._inventory.record(claim, ahead=True)
        freed = call.effect is Effect.DELETES
        try:
            response = send()
            freed &= response.may_have_written
            return response
        finally:
            with self._holdings.lock:
                held.freed |= freed
                if recyclable and held.freed and held.standing is Standing.OURS:
                    held.standing = Standing.FORMER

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
        with self._holdings.lock:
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
        claim, made = self._holdings.claim(resource.name, thing.marker, thing.parents), str(thing.id)
        with self._holdings.lock:
            earlier = claim.objects.get(made)
            held = claim.objects[made] = Held(thing.id, actor.name, Standing.FORMER, marked=False)
            self._inventory.record(claim, ahead=True)
        response = send()
        with self._holdings.lock:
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
        found = self._holdings.find(resource.name, thing)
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
        shut_out = bool(thing.parents) and (read.shut_out or (thing.absent and read.status == 401))
        if read.ok and not resource.is_gone(read):
            if not ownership.bears_marker(resource, read.exchange.body, thing.marker):
                raise NotOurs(
                    "an id that should name nothing can be read; set the resource's gone if a read"
                    " of nothing succeeds, and otherwise its absent_id"
                )
        elif not (resource.is_gone(read) or shut_out):
            raise NotOurs(
                f"nothing is written to a made-up id, since a read of it got {read}, and not not_found"
            )
        with self._holdings.lock:
            self._vacant.add(address)
