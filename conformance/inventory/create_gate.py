"""Sending a create, and taking on what it made or may have made."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.identifiers import new_key, spelled_key
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.errors import NoEvidence
from conformance.history import bodies
from conformance.history.delivery import Delivery, Mishap
from conformance.history.records import Actor, Purpose
from conformance.inventory import creates, ownership
from conformance.inventory.claims import Claim, Held, Search, Standing
from conformance.inventory.creates import Novelty
from conformance.inventory.holdings import Holdings
from conformance.inventory.inventory import Inventory
from conformance.spec.placeholders import DRAWN, leaves
from conformance.transport.credentials import Credentials
from conformance.transport.sender import PLAINLY, Sending

CREATED = 201


class CreateGate:
    def __init__(self, inventory: Inventory, holdings: Holdings) -> None:
        self._inventory, self._caps, self._holdings = inventory, inventory.caps, holdings
        self._keys: set[str] = set()

    def send(
        self,
        resource: ResourceDriver,
        call: Call,
        actor: Actor,
        credentials: Credentials | None,
        how: Sending,
    ) -> Response:
        repeat = call.idempotency_key in self._keys
        response = self._send(resource, call, actor, credentials, how)
        with suppress(NoEvidence):
            if call.mangled and not (repeat or self._caps.capped) and self._is_unmarked(resource, response):
                self._prove_by_twin(resource, response, credentials)
        return response

    def _is_unmarked(self, resource: ResourceDriver, created: Response) -> bool:
        """Whether it reported a new object that has nothing where the declared create puts its values."""
        held = self._held(resource, created)
        if not (held and held.standing is Standing.REPORTED and not held.marked and resource.has("read")):
            return False
        thing = ObjectHandle(held.id, resource.parameters(marker=created.marker), created.call.parents)
        read = resource.inspect(thing, created.actor)
        fields = {
            slot.field.lower() for slot in resource.resource.create.slots if slot.name in ("marker", *DRAWN)
        }
        values = (value for at, value in leaves(read.exchange.body) if bodies.field_of(at).lower() in fields)
        return (
            read.ok and isinstance(read.exchange.body, dict) and not (resource.is_gone(read) or any(values))
        )

    def _held(self, resource: ResourceDriver, created: Response) -> Held | None:
        claim = self._holdings.claim(resource.name, created.marker or "", created.call.parents)
        said_so = created.ok and created.status == CREATED and resource.capabilities.ids_verified
        return claim.objects.get(str(created.id)) if said_so else None

    def _prove_by_twin(
        self, resource: ResourceDriver, first: Response, credentials: Credentials | None
    ) -> None:
        """A server that ignores a body makes an object without the marker, which might be one that it found.

        It was made, if it is empty, and the same request then gets 201 and another that is empty.
        """
        call, rules = replace(first.call, purpose=Purpose.UPKEEP), resource.contract.idempotency
        if carrier := resource.calls.operations["create"].key_carrier:
            key = new_key(rules)
            call = replace(
                call, request=call.request.carrying(carrier, spelled_key(key, rules)), idempotency_key=key
            )
        second = self._send(resource, call, first.actor, credentials, PLAINLY)
        if second.id != first.id and self._is_unmarked(resource, second):
            for held in filter(None, (self._held(resource, each) for each in (first, second))):
                held.standing = Standing.OURS

    def _send(
        self,
        resource: ResourceDriver,
        call: Call,
        actor: Actor,
        credentials: Credentials | None,
        how: Sending,
    ) -> Response:
        marker = call.marker or ""
        findable, fields = creates.marker_placing(resource, call, marker)
        with self._holdings.lock:
            claim = self._holdings.claim(resource.name, marker, call.parents)
            claim.fields = sorted({*claim.fields, *fields})
            repeat = call.idempotency_key in self._keys
            before = claim.search
            if not findable and self._inventory.takes_markerless(resource.name):
                # If the process is killed now, the ledger must say that no search will do.
                claim.need_search(Search.FUTILE)
            try:
                self._holdings.open(resource.name, marker, call.parents, actor.name)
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
                self._holdings.close_create(claim)
            raise
        if not findable and (response.ok or not response.may_have_written) and not response.transient:
            self._inventory.saw_markerless(resource.name, accepted=response.ok)
        with self._holdings.lock:
            if any(each.superseded and each.may_have_written for each in _tries(resource, call)):
                claim.need_search(Search.DUE if response.ok else unknown)
            if response.exchange.delivery is Delivery.RACED:
                claim.need_search()
            if not response.may_have_written or response.exchange.mishap is Mishap.UNSENT:
                self._holdings.close_create(claim)
            # Without an id selector the id is the marker, which says nothing of a create that lacked it.
            elif response.ok and (made := response.id) is not None and (findable or resource.resource.id):
                reported = Held(made, actor.name, Standing.REPORTED)
                self._admit_reported(resource, claim, response, reported, repeat=repeat)
            else:
                self._holdings.forget_count(claim)
                claim.need_search(
                    Search.DUE if response.refused else Search.AT_END if response.ok else unknown
                )
                claim.unfound |= response.ok and (call.mangled or not repeat)
                self._inventory.record(claim)
        return response

    def _admit_reported(
        self, resource: ResourceDriver, claim: Claim, response: Response, reported: Held, *, repeat: bool
    ) -> None:
        shown = ownership.bears_marker(resource, response.exchange.body, claim.marker, claim.fields)
        # Another collection's stored response shows the marker too, if the same values were sent to both.
        vouches = shown and not (repeat and creates.copies_another_collection(resource, response))
        novelty = creates.novelty(claim, self._holdings.claims, reported, repeat=repeat, shown=vouches)
        known = claim.objects.get(str(reported.id))
        if novelty is Novelty.NEW:
            own = creates.proves_ownership(resource, response, repeat=repeat, shown=shown)
            # What the declared create makes has the marker, whether or not its response shows it.
            marked = own or shown or (not response.call.mangled and self._keeps_markers(resource))
            standing = Standing.OURS if own else Standing.REPORTED
            self._holdings.admit(claim, reported.id, reported.maker, standing, marked=marked)
        elif novelty is Novelty.HELD:
            self._holdings.close_create(claim)
        elif known and known.maker == reported.maker and not resource.has("list"):
            # A repeat after a delete: only a read can show whether the object is back.
            known.standing = Standing.FORMER
            self._holdings.close_create(claim)
        else:
            claim.need_search()

    def _keeps_markers(self, resource: ResourceDriver) -> bool:
        return resource.capabilities.ids_verified or any(
            held.standing is Standing.OURS
            for claim in self._holdings.claims
            if claim.resource == resource.name
            for held in claim.objects.values()
        )


def _tries(resource: ResourceDriver, call: Call) -> Iterator[Response]:
    return (each for each in resource.history if isinstance(each, Response) and each.call is call)
