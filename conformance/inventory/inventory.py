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
from conformance.errors import NoEvidence
from conformance.history.records import Actor, History, Record
from conformance.inventory import cleanup, ownership, strays
from conformance.inventory.caps import Caps
from conformance.inventory.claims import Claim, Count, Place, Search, Standing
from conformance.inventory.controls import ControlPanel
from conformance.inventory.ledger import Ledger
from conformance.inventory.ownership import Sighting
from conformance.inventory.steps import Steps
from conformance.spec.target import Resource, Target

MAX_STRANDED = 5
MAX_PASSES = 100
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


class Inventory:
    def __init__(self, driver: Driver, ledger: Ledger, caps: Caps, concurrency: int) -> None:
        self.driver, self.ledger, self.caps = driver, ledger, caps
        self.controls, self.steps = ControlPanel(driver, ledger), Steps(driver, ledger)
        self._concurrency = concurrency
        self._open: dict[Place, Claim] = {}
        """Those of examples that are running, or that their examples could not settle."""
        self._counts: dict[tuple[str, str], Count] = {}
        self._lock = threading.Lock()

    def record(self, claim: Claim, *, ahead: bool = False) -> None:
        """Keep a claim until it is settled. With `ahead`, raises Halted if the ledger cannot hold it."""
        try:
            self.ledger.claim(claim)
        except OSError as error:
            self.driver.halt.stop(f"the ledger cannot be written: {error.strerror}")
            self.driver.halt.pause(essential=not ahead)
        with self._lock:
            self._open[claim.place] = claim

    def inherit(self, claims: Iterable[Claim]) -> None:
        """Take over the claims of a process that has ended."""
        with self._lock:
            self._open |= {claim.place: claim for claim in claims}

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
        undeletable = any(held.marked for held in claim.remaining)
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
        with self._lock:
            claims = dict(self._open)
        _log.info("cleaning up; %d markers are still to be looked for", len(claims))
        self._in_parallel(self._settle, claims.values())
        readings: dict[Place, Record] = {}
        if through_lists and not self.driver.sender.breaker.unreachable:
            names = [name for name, resource in self.driver.target.resources.items() if resource.listing]
            self._in_parallel(lambda name: self._sweep_list(name, claims, readings, remains), names)
        for claim in claims.values():
            self._close_if_settled(claim)
            self._account(claim, readings.get(claim.place), remains)
        remains.left += self.steps.undo_all()
        return remains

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
        if not self.driver.sender.breaker.unreachable:
            with self._resource(claim.resource) as resource:
                cleanup.delete_known(resource, claim)
                if claim.search:
                    cleanup.search(resource, claim)

    def _sweep_list(
        self, name: str, claims: dict[Place, Claim], readings: dict[Place, Record], remains: Remains
    ) -> None:
        """Each resource adds only its own places to `claims` and `readings`."""
        tried: set[tuple[Actor, str, str]] = set()
        # A list that is paged without saying so gives up its objects one page at a time.
        for _ in range(MAX_PASSES):
            found: dict[Place, Claim] = {}
            lingering: dict[str, tuple[Actor, str | int, str]] = {}
            unread = ""
            with self._resource(name) as resource:
                try:
                    for actor, scan in strays.whole_lists(resource):
                        for marker in scan.items:
                            place = Place.of(name, marker, {})
                            for made in ownership.listed_ids(resource, scan, marker):
                                if (actor, marker, str(made)) in tried:
                                    lingering[f"{marker} {made}"] = (actor, made, marker)
                                    continue
                                tried.add((actor, marker, str(made)))
                                found[place] = claims.setdefault(place, Claim(name, marker))
                                readings.setdefault(place, resource.reading_of(scan, marker, actor))
                                cleanup.add_listed(found[place], made, actor.name)
                except NoEvidence as error:
                    unread = f"the list of {name} could not be read whole: {error}"
                self._in_parallel(self._delete_known, found.values())
                if all(claim.remaining for claim in found.values()):
                    remains.unread += filter(None, [unread])
                    self._report_undead(resource, lingering.values(), claims, remains)
                    return
        remains.left.append(f"{name}: its list went on showing further objects of this run")

    def _delete_known(self, claim: Claim) -> None:
        with self._resource(claim.resource) as resource:
            cleanup.delete_known(resource, claim)

    def _report_undead(
        self,
        resource: ResourceDriver,
        lingering: Iterable[tuple[Actor, str | int, str]],
        claims: dict[Place, Claim],
        remains: Remains,
    ) -> None:
        """Objects that are listed although their delete succeeded, and that a read goes on showing."""

        def is_shown(actor: Actor, made: str | int, marker: str) -> bool:
            claim = claims[Place.of(resource.name, marker, {})]
            held = claim.objects[str(made)]
            with suppress(NoEvidence):
                thing = cleanup.handle_of(resource, claim, held)
                return (
                    not held.standing.may_remain and ownership.look(resource, actor, thing) is Sighting.OURS
                )
            return False

        undead = list(lingering)

        def look_again() -> bool:
            undead[:] = [each for each in undead if is_shown(*each)]
            return not undead

        timeouts = resource.target.timeouts
        patience = timeouts.ready if resource.resource.ready else timeouts.settle
        # Without a read, a list that only marks what was deleted cannot be told from one that keeps it.
        if resource.has("read") and not resource.poll(look_again, bool, patience):
            remains.left.append(
                f"{resource.name} ({len(undead)} objects): still shown after a successful delete;"
                " if they are only marked, set gone"
            )

    def _account(self, claim: Claim, reading: Record | None, remains: Remains) -> None:
        remains.deleted += sum(held.standing is Standing.DELETED for held in claim.objects.values())
        if (count := self._counts.get((claim.resource, claim.marker))) and not claim.parents:
            real = (Standing.OURS, Standing.FORMER, Standing.DELETED)
            late = [
                held.id
                for made, held in claim.objects.items()
                if made not in count.ids and held.standing in real
            ]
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
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            list(pool.map(work, list(items)))
        finally:
            pool.shutdown(cancel_futures=True)
