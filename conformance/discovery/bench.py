"""Experiments on one resource, under the same rules of safety as a run's examples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from conformance.authoring.api import Api
from conformance.authoring.barrier import ControlBarrier
from conformance.authoring.context import RunContext
from conformance.discovery import throttling
from conformance.discovery.notes import Notes
from conformance.driver.violations import NothingToJudge
from conformance.engine.doubts import doubts_in
from conformance.errors import Disturbed, Halted, NoEvidence, OutOfBudget
from conformance.suites.api.preflight import UNDELETABLE

PAUSES = (0, 0.05, 0.3)
_Result = TypeVar("_Result")


class Stranded(Halted):
    """An object could not be deleted, so no more are made."""


@dataclass(frozen=True)
class Bench:
    run: RunContext
    name: str
    notes: Notes
    adopt: Callable[[], None]
    """Has the driver go by all that has been found so far."""

    def experiment(self, step: Callable[[Api], _Result]) -> _Result | None:
        """What it makes is deleted afterwards. It is done again if disturbed. None: it got nowhere."""
        result, seen = None, len(self.notes.refusals)
        for pause in PAUSES:
            self.run.driver.halt.pause(pause)
            del self.notes.refusals[seen:]
            paced, findings = throttling.is_known(self.notes), self.notes.findings.copy()
            with self.run.scope(ControlBarrier(1)) as scope:
                api, disturbed = Api(scope, self.name), False
                try:
                    result = step(api)
                except (Halted, OutOfBudget):
                    raise
                except (NoEvidence, NothingToJudge) as error:
                    result, disturbed = None, isinstance(error, Disturbed)
                doubts = doubts_in(api)
                if self.notes.findings != findings:
                    self.adopt()
            if throttling.is_known(self.notes) != paced:
                # Any refusal that it met may have been the rate limit's.
                limit = {path: each for path, each in self.notes.findings.items() if path[-1] == "throttled"}
                self.notes.findings, result = findings | limit, None
                self.adopt()
                continue
            left = next((claim for claim in scope.holdings.claims if claim.remaining), None)
            if (left and api.resource.delete) or api.capabilities.ids_wrong:
                undeletable = f"resources.{self.name}.delete: {UNDELETABLE}: {left and left.failure}"
                raise Stranded(api.capabilities.unusable.get("create") or undeletable)
            # Until the contract says who may get a 401, one looks like a token that has expired.
            if not (
                disturbed or doubts.shaky or any(each.exchange.status != 401 for each in doubts.unresolved)
            ):
                break
        return result

    def api(self) -> Api:
        """For what the resource declares. Nothing is to be sent through it."""
        with self.run.scope() as scope:
            return Api(scope, self.name)
