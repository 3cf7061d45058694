"""One example's part of the inventory. Every write of the example passes through it."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from conformance.driver import listing
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.errors import NoEvidence, NotOurs
from conformance.history.delivery import Delivery, Mishap
from conformance.history.records import OWNER, Actor, History
from conformance.inventory import cleanup, ownership
from conformance.inventory.claims import Claim, Count, Held, Place, Search, Standing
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
        with self._lock:
            if call.mangled:
                sent = [call.request.json, dict(call.request.form or ()), dict(call.request.query)]
                self.claim(
                    resource.name, call.marker or "", call.parents
                ).fields = ownership.fields_mentioning(sent, call.marker or "")
            claim = self.open(resource.name, call.marker or "", call.parents, actor.name)
            plain = not call.mangled and call.idempotency_key not in self._keys
            self._keys.update(filter(None, [call.idempotency_key]))
        try:
            response = resource.send(call, actor, credentials, how)
        except NoEvidence:
            # It may have been stopped before anything left, or after every try was throttled.
            if any(each.may_have_written and each.marker == claim.marker for each in resource.history):
                claim.need_search(Search.AT_END)
            else:
                self.close_create(claim)
            raise
        with self._lock:
            self._after_create(resource, claim, response, actor.name, plain=plain)
        return response

    def open(self, resource: str, marker: str, parents: Mapping[str, Any], caller: str) -> Claim:
        """Before a create: count it against the caps, and write it down."""
        with self._lock:
            claim = self.claim(resource, marker, parents)
            self._caps.take(self.held)
            if caller not in claim.callers:
                claim.callers.append(caller)
                self._inventory.record(claim, ahead=True)
            claim.open_creates += 1
            return claim

    def _after_create(
        self, resource: ResourceDriver, claim: Claim, response: Response, caller: str, *, plain: bool
    ) -> None:
        if not response.may_have_written or response.exchange.mishap is Mishap.UNSENT:
            self.close_create(claim)
        elif response.ok and (made := response.id) is not None:
            self._admit_reported(resource, claim, response, made, caller, plain=plain)
        else:
            self._counted.discard(claim)
            claim.need_search(Search.DUE if response.refused else Search.AT_END)
            if response.ok and (plain or response.call.mangled):
                claim.unfound = True
                self._inventory.record(claim)
        if response.exchange.delivery is Delivery.RACED:
            claim.need_search()

    def _admit_reported(
        self,
        resource: ResourceDriver,
        claim: Claim,
        response: Response,
        made: str | int,
        caller: str,
        *,
        plain: bool,
    ) -> None:
        capabilities = resource.capabilities
        for other in self._claims.values():
            known = other.objects.get(str(made))
            if known is None or (other is not claim and made == claim.marker):
                continue
            alike = (other.resource, known.maker) == (claim.resource, caller)
            if alike and known.standing.may_remain:
                self.close_create(claim)
                return
            # This may replay another response, and here the same id may be a stranger's.
            if made != claim.marker and not plain:
                claim.need_search()
                return
            # Where the id is the name, two accounts can each hold an object under it.
            if other is claim and known.standing.may_remain:
                claim.need_search()
                return
        shown = claim.marker in response.exchange.text.lower()
        unseeable = not (resource.has("read") or resource.has("list"))
        trusted = (
            plain and capabilities.ids_verified and (shown or (unseeable and not capabilities.echoes_marker))
        )
        own = trusted or (claim.marker in str(made) and not (response.call.mangled and resource.has("read")))
        self.admit(claim, made, caller, Standing.OURS if own else Standing.REPORTED, marked=own or shown)

    def close_create(self, claim: Claim) -> None:
        """An open create made nothing."""
        with self._lock:
            claim.open_creates -= 1
            self._caps.adjust(-1)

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
        if found := self._find(resource.name, thing):
            self.require_ours(resource, thing)
            claim, held = found
        else:
            self.require_vacant(resource, thing, actor)
            # Some APIs create on a write to an absent id.
            claim, held = self.claim(resource.name, thing.marker, thing.parents), None
        if held is None:
            return self._write_to_vacancy(resource, call, claim, thing, actor, credentials, how)
        if call.effect not in _MAY_REMOVE:
            return resource.send(call, actor, credentials, how)
        unmistakable = ownership.names_itself(resource, thing)
        before, held.standing = held.standing, Standing.FORMER
        response = resource.send(
            call, actor, credentials, how if unmistakable else replace(how, waits_out_outage=False)
        )
        if not response.may_have_written:
            held.standing = before
        elif response.ok and call.effect is Effect.DELETES:
            held.standing = Standing.DELETED
        return response

    def _write_to_vacancy(
        self,
        resource: ResourceDriver,
        call: Call,
        claim: Claim,
        thing: ObjectHandle,
        actor: Actor,
        credentials: Credentials | None,
        how: Sending,
    ) -> Response:
        if call.effect is Effect.DELETES or not thing.absent:
            return resource.send(call, actor, credentials, how)
        with self._lock:
            held = claim.objects[str(thing.id)] = Held(thing.id, actor.name, Standing.FORMER)
            self._inventory.record(claim, ahead=True)
        response = resource.send(call, actor, credentials, how)
        with self._lock:
            if response.ok:
                held.confirm()
                self._caps.adjust(1)
            elif not response.may_have_written or (thing.parents and response.refused):
                del claim.objects[str(thing.id)]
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
        shut_out = bool(thing.parents) and read.refused and not (read.transient and not thing.absent)
        if read.ok and not resource.is_gone(read):
            if not ownership.bears_marker(resource, read.exchange.body, thing.marker):
                raise NotOurs("an id that should name nothing can be read; set the resource's absent_id")
        elif not (resource.is_gone(read) or (shut_out and (thing.absent or read.status < 500))):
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
        if held.standing is Standing.OURS and resource.is_gone(response):
            held.standing = Standing.FORMER
        unconfirmed = held.standing in (Standing.REPORTED, Standing.LISTED)
        if (
            unconfirmed
            and response.ok
            and ownership.bears_marker(resource, response.exchange.body, claim.marker)
        ):
            held.confirm()

    def saw_list(self, resource: ResourceDriver, scan: listing.Scan, marker: str, caller: str) -> None:
        with self._lock:
            claim = self.claim(resource.name, marker)
            maker = caller if caller in claim.callers or not claim.callers else claim.callers[0]
            for made in ownership.listed_ids(resource, scan, marker):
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
                claim.search = Search.AT_END if claim.search is Search.AT_END else Search.NEEDLESS
            # A create that may yet land is entitled to one object.
            if verdict and (claim.search is not Search.AT_END or claim.objects):
                self._counted.add(claim)

    # The preflight

    def disown(self) -> None:
        """The ids that creates reported are not those of what they made."""
        for claim in self.claims:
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

    def release(self, history: History, claims: Iterable[Claim] | None = None) -> None:
        """Objects that are not known by id wait for the end of the run, when late ones have landed."""
        for claim in claims or self.claims:
            cleaner = self._cleaner(claim, history)
            cleanup.delete_known(cleaner, claim)
            if self._caps.capped and (due := claim.search):
                cleanup.search(cleaner, claim)
                claim.need_search(due if due is Search.AT_END else Search.NEEDLESS)
            self._inventory.hand_back(claim)

    def _cleaner(self, claim: Claim, history: History) -> ResourceDriver:
        return ResourceDriver(self._inventory.driver, claim.resource, history, essential=True)
