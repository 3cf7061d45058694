"""One example's part of the inventory: its claims, and what has been seen of their objects."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

from conformance.driver import listing
from conformance.driver.calls import ObjectHandle
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.errors import NoEvidence
from conformance.history.records import Actor, History
from conformance.inventory import cleanup, ownership
from conformance.inventory.claims import Claim, Count, Held, Place, Search, Standing
from conformance.inventory.inventory import Inventory


class Holdings:
    """Each claim is in the ledger before the request that may make its object is sent."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory, self._caps = inventory, inventory.caps
        self._claims: dict[Place, Claim] = {}
        self._counted: set[Claim] = set()
        self.lock = threading.RLock()
        """Guards the claims, which the copies of a race share."""

    @property
    def claims(self) -> list[Claim]:
        with self.lock:
            return list(self._claims.values())

    @property
    def held(self) -> int:
        """How many objects may be alive."""
        with self.lock:
            return sum(len(claim.remaining) + claim.open_creates for claim in self._claims.values())

    def claim(self, resource: str, marker: str, parents: Mapping[str, Any] | None = None) -> Claim:
        with self.lock:
            new = Claim(resource, marker, parents or {})
            return self._claims.setdefault(new.place, new)

    def open(self, resource: str, marker: str, parents: Mapping[str, Any], caller: str) -> Claim:
        """Before a create: count it against the caps, and write it down."""
        with self.lock:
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

    def close_create(self, claim: Claim) -> None:
        """An open create made nothing."""
        with self.lock:
            claim.open_creates -= 1
            self._caps.adjust(-1)
            self._inventory.record(claim)

    def admit(
        self, claim: Claim, made: str | int, caller: str, standing: Standing, *, marked: bool = True
    ) -> None:
        """Take on an object, as the work of an open create if there is one."""
        with self.lock:
            if claim.open_creates:
                claim.open_creates -= 1
            else:
                self._caps.adjust(1)
            claim.objects[str(made)] = Held(made, caller, standing, marked)
            self._inventory.record(claim)

    def find(self, resource: str, thing: ObjectHandle) -> tuple[Claim, Held] | None:
        parents = Place.of(resource, "", thing.parents).parents
        with self.lock:
            found = [
                (claim, held)
                for place, claim in self._claims.items()
                if (place.resource, place.parents) == (resource, parents)
                and (held := claim.objects.get(str(thing.id)))
            ]
        # A freed id may have gone to a later object of the same example.
        return min(found, key=lambda each: each[0].marker != thing.marker, default=None)

    # What reads and lists show

    def saw_read(self, resource: ResourceDriver, thing: ObjectHandle, response: Response) -> None:
        found = self.find(resource.name, thing) if response.operation == "read" else None
        if found is None or response.actor != Actor(found[1].maker):
            return
        claim, held = found
        if held.reserved:
            if held.standing is Standing.FORMER and resource.is_gone(response):
                held.standing = Standing.DELETED
        elif held.standing is Standing.OURS:
            if resource.is_gone(response):
                held.standing, held.missed = Standing.FORMER, True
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
        with self.lock:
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
        with self.lock:
            if claim.callers == [caller]:
                self._caps.adjust(-claim.open_creates)
                claim.open_creates = 0
                claim.search = Search.NEEDLESS if claim.search is Search.DUE else claim.search
            # A create that may yet land is entitled to one object.
            if verdict and (claim.search < Search.AT_END or claim.objects):
                self._counted.add(claim)

    def forget_count(self, claim: Claim) -> None:
        """A create may have added to what was counted."""
        with self.lock:
            self._counted.discard(claim)

    def saw_restart(self) -> None:
        """A target that has lost its objects may give their ids to others."""
        for claim in self.claims:
            resource = self._cleaner(claim, History())
            for held in claim.remaining if resource.has("read") or resource.has("list") else ():
                held.reserved &= claim.marker in str(held.id)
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
        with self.lock:
            return [Count(task, claim.resource, claim.marker, list(claim.objects)) for claim in self._counted]

    def make_room(self, history: History) -> None:
        """Delete now what is known by id."""
        for claim in self.claims:
            cleanup.delete_known(self._cleaner(claim, history), claim)

    def discard(
        self, resource: str, marker: str, history: History, parents: Mapping[str, Any] | None = None
    ) -> None:
        """Delete now what is known by id under one marker."""
        claim = self.claim(resource, marker, parents)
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
