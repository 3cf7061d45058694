"""All that one process of a run owns: objects, controls and set-up steps."""

import hashlib
import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from conformance.driver.driver import Driver
from conformance.driver.resource import ResourceDriver
from conformance.history.records import History, Record
from conformance.inventory import cleanup
from conformance.inventory.caps import Caps
from conformance.inventory.claims import Claim, Count, Place, Search, Standing
from conformance.inventory.controls import ControlPanel
from conformance.inventory.last_look import LastLook
from conformance.inventory.ledger import Ledger
from conformance.inventory.steps import Steps
from conformance.spec.target import Resource, Target

MAX_STRANDED = 5
_Item = TypeVar("_Item")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LateObject:
    """An object that turned up under a marker after a requirement had counted."""

    count: Count
    id: str | int
    reading: Record | None


@dataclass
class Remains:
    """What cleaning up left."""

    left: list[str] = field(default_factory=list)
    """What stays, or may stay, against the user's wish."""
    kept: list[str] = field(default_factory=list)
    """The objects of resources that are declared without a delete."""
    unread: list[str] = field(default_factory=list)
    """Why a list could not be looked through."""
    late: list[LateObject] = field(default_factory=list)
    deleted: int = 0


def places(target: Target) -> dict[str, str]:
    """Two target files may share an address and a resource's name, yet mean different collections."""

    def digest(resource: Resource) -> str:
        create = resource.create
        action = {**(create.query or {}), **(create.form or {})}.get("Action")
        parents = [parent.value for name, parent in target.parents.items() if create.uses(name)]
        return hashlib.sha256(repr((create.request, action, parents)).encode()).hexdigest()[:16]

    return {name: digest(resource) for name, resource in target.resources.items()}


def id_selectors(resource: Resource) -> list[str | None]:
    return [resource.id, resource.listing.id if resource.listing else None]


class Inventory:
    def __init__(self, driver: Driver, ledger: Ledger, caps: Caps) -> None:
        self.driver, self.ledger, self.caps = driver, ledger, caps
        self.controls, self.steps = ControlPanel(driver, ledger), Steps(driver, ledger)
        self._open: dict[Place, Claim] = {}
        """Those of examples that are running, or that their examples could not settle."""
        self._counts: dict[tuple[str, str], Count] = {}
        self._markerless: dict[str, bool] = {}
        self._lock = threading.Lock()

    def record(self, claim: Claim, *, ahead: bool = False) -> None:
        """Keep a claim until it is settled. With `ahead`, raises Halted if the ledger cannot hold it."""
        with self._lock:
            self._open[claim.place] = claim
        try:
            self.ledger.claim(claim)
        except OSError as error:
            self.driver.halt.stop(f"the ledger cannot be written: {error.strerror}")
            self.driver.halt.pause(essential=not ahead)

    def saw_markerless(self, name: str, *, accepted: bool) -> None:
        with self._lock:
            self._markerless[name] = accepted or self._markerless.get(name, False)

    def takes_markerless(self, name: str) -> bool | None:
        """Whether a resource has accepted any create that lacked the marker; None until one is answered."""
        with self._lock:
            return self._markerless.get(name)

    def distrust_ids(self, name: str) -> None:
        """A sweep has no preflight, so it must be told that the file's ids name other objects."""
        self.ledger.wrong_ids(name, id_selectors(self.driver.target.resources[name]))

    def inherit(self, claims: Iterable[Claim]) -> None:
        """Take over the claims of a process that has ended."""
        for claim in claims:
            if claim.search is Search.FUTILE:
                self.saw_markerless(claim.resource, accepted=True)
            elif self.driver.target.resources[claim.resource].listing and not claim.borrowed:
                claim.need_search()
            with self._lock:
                self._open[claim.place] = claim

    def add_counts(self, counts: Iterable[Count]) -> None:
        with self._lock:
            self._counts |= {(count.resource, count.marker): count for count in counts}

    @property
    def counts(self) -> list[Count]:
        with self._lock:
            return list(self._counts.values())

    def hand_back(self, claim: Claim) -> None:
        """Its example has ended, and has deleted what it could."""
        stranded = self.caps.strand(len(claim.remaining))
        undeletable = any(held.marked for held in claim.remaining) and not self.driver.throwaway
        if undeletable and stranded >= MAX_STRANDED and self.driver.target.resources[claim.resource].delete:
            self.driver.halt.stop(
                f"the run stopped making objects, because deletes keep failing: {claim.failure}"
            )
        self._close_if_settled(claim)

    def _close_if_settled(self, claim: Claim) -> None:
        with self._lock:
            recorded = claim.place in self._open
            if claim.settled:
                self._open.pop(claim.place, None)
            elif recorded:
                self._open[claim.place] = claim
        if claim.settled and recorded:
            self.ledger.release(claim)
        elif recorded:
            with suppress(OSError):
                self.ledger.claim(claim)

    def clear(self, *, through_lists: bool) -> Remains:
        """Switch the controls off, delete the objects and undo the set-up, once no example is running."""
        self.controls.release()
        remains = Remains()
        try:
            self._clear_objects(remains, through_lists=through_lists)
        finally:
            remains.left += self.steps.undo_all()
        return remains

    def _clear_objects(self, remains: Remains, *, through_lists: bool) -> None:
        with self._lock:
            claims = dict(self._open)
        _log.info("cleaning up; %d markers are still to be looked for", len(claims))
        self._in_parallel(self._settle, claims.values())
        looks = [
            LastLook(name, claims, self._resource, self._delete_all)
            for name, resource in self.driver.target.resources.items()
            if resource.listing and through_lists and not self.driver.sender.breaker.unreachable
        ]
        self._in_parallel(LastLook.take, looks)
        readings: dict[Place, Record] = {}
        for look in looks:
            claims |= look.claims
            readings |= look.readings
            remains.left += look.left
            remains.unread += look.unread
        for claim in claims.values():
            self._close_if_settled(claim)
            self._account(claim, readings.get(claim.place), remains)

    def close(self, remains: Remains | None) -> None:
        """The ledger stays if a sweep could do more."""
        self.ledger.close(keep=remains is None or bool(remains.left or remains.kept or self.controls.stuck))

    @contextmanager
    def _resource(self, name: str) -> Iterator[ResourceDriver]:
        history = History()
        try:
            yield ResourceDriver(self.driver, name, history, essential=True)
        finally:
            self.driver.file(history)

    def _settle(self, claim: Claim) -> None:
        if claim.search is Search.FUTILE and self.takes_markerless(claim.resource) is False:
            claim.search = Search.AT_END
        if not self.driver.sender.breaker.unreachable:
            with self._resource(claim.resource) as resource:
                cleanup.delete_known(resource, claim)
                if claim.unfound:
                    cleanup.look_again(resource, claim)
                if claim.search:
                    cleanup.search(resource, claim)

    def _delete_all(self, claims: Iterable[Claim]) -> None:
        with self.driver.sender.governor.aside():
            self._in_parallel(self._delete_known, claims)

    def _delete_known(self, claim: Claim) -> None:
        with self._resource(claim.resource) as resource:
            cleanup.delete_known(resource, claim)

    def _account(self, claim: Claim, reading: Record | None, remains: Remains) -> None:
        remains.deleted += sum(held.standing is Standing.DELETED for held in claim.objects.values())
        if (count := self._counts.get((claim.resource, claim.marker))) and not claim.parents:
            late = [held.id for made, held in claim.objects.items() if made not in count.ids]
            remains.late += [LateObject(count, made, reading) for made in late[:1]]
        what, why = f"{claim.resource} {claim.marker}", claim.failure or "the target is not answering"
        lines = [f"{claim.resource} {held.id} ({claim.marker}): {why}" for held in claim.remaining]
        if claim.unfound:
            lines.append(f"{what}: a create was accepted, but what it made was not found again")
        elif claim.search and claim.borrowed and claim.borrowed.doubt:
            lines.append(f"{what}: may exist, but {claim.borrowed.doubt}")
        elif claim.search is not Search.NEEDLESS and not lines:
            lines.append(f"{what}: may exist, but could not be looked for")
        deletable = self.driver.target.resources[claim.resource].delete
        (remains.left if deletable else remains.kept).extend(lines)

    def _in_parallel(self, work: Callable[[_Item], None], items: Iterable[_Item]) -> None:
        governor = self.driver.sender.governor
        pool = ThreadPoolExecutor(governor.ceiling)
        try:
            list(pool.map(governor.governed(work), list(items)))
        finally:
            pool.shutdown(cancel_futures=True)
