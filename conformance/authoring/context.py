"""What the examples of one process share, and what one example keeps to itself."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from conformance.authoring.barrier import ControlBarrier
from conformance.driver.driver import Driver
from conformance.driver.violations import Violation
from conformance.history.records import History, Record, Symptom
from conformance.inventory.gate import Gate
from conformance.inventory.holdings import Holdings
from conformance.inventory.inventory import Inventory
from conformance.options import Options


@dataclass(frozen=True)
class RunContext:
    options: Options
    driver: Driver
    inventory: Inventory

    @contextmanager
    def scope(
        self, barrier: ControlBarrier | None = None, proven: Collection[Symptom] = ()
    ) -> Iterator["Scope"]:
        """Whatever is made within it is deleted when it ends."""
        scope = Scope(self, Gate(self.inventory), barrier, history=History(proven))
        try:
            yield scope
        finally:
            try:
                scope.holdings.release(scope.upkeep)
            finally:
                self.driver.file([*scope.history, *scope.upkeep])


@dataclass(frozen=True)
class Scope:
    """One example, over however many resources."""

    run: RunContext
    gate: Gate
    barrier: ControlBarrier | None = None
    essential: bool = False
    """Its requests go out even after the run has halted."""
    history: History = field(default_factory=History)
    upkeep: History = field(default_factory=History)
    """The requests that clean up after it."""
    story: list[str] = field(default_factory=list)
    """The steps of a sequence, in words."""
    notes: list[str] = field(default_factory=list)
    """For the report: how hard the promise was tried."""
    omissions: list[str] = field(default_factory=list)
    """For the report: what was not tried, and how to add it."""
    overlaps: list[int] = field(default_factory=list)
    """Of each race, how many requests were under way together."""
    forms: list[dict[str, Any]] = field(default_factory=list)
    """How legacy endpoints refused, for the report."""
    charges: dict[tuple[str, str], Violation] = field(default_factory=dict)
    """Violations of other requirements that it came upon, by their id and the resource."""
    fired: list[Record] = field(default_factory=list)
    """The one-shot controls that it fired, under their names."""
    borrowed: list[int] = field(default_factory=list)
    """Numbers of requests that other scopes sent on its behalf."""

    @property
    def holdings(self) -> Holdings:
        return self.gate.holdings

    @property
    def requests(self) -> int:
        return len(self.history) + sum(self.borrowed)
