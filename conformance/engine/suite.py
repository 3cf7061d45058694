"""What the engine asks of a group of requirements."""

from typing import Any

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext, Scope
from conformance.authoring.requirements import Requirement
from conformance.driver.driver import Driver
from conformance.options import Options
from conformance.report.model import Report
from conformance.spec.target import Target


class Suite:
    """The methods are in the order in which a run calls them. One instance serves one run."""

    def judges(self, requirement: Requirement) -> bool:
        raise NotImplementedError

    def check(self, options: Options) -> None:
        """Where the report is kept: read what the options name. Raises UsageError."""

    def load(self, driver: Driver) -> None:
        """Where the run is led, before anything is sent: read what the target file names.

        Raises TargetError.
        """

    def prepare(self, run: RunContext, due: list[Requirement]) -> list[str]:
        """After the set-up steps. Returns problems, or raises NoEvidence if nothing at all can be judged."""
        return []

    def hand_over(self) -> Any:
        """What a worker needs to know of the preparation, as JSON."""

    def take_over(self, prepared: Any) -> None:
        """In a worker, in place of `load` and `prepare`."""

    def api(self, scope: Scope, resource: str) -> Api:
        """What its requirements are given."""
        return Api(scope, resource)

    def salvage(self, api: Api, requirement: Requirement) -> None:
        """Look through an example that was disturbed, or got nowhere, for what no disturbance explains.

        Raises Violation, or adds to the scope's charges.
        """

    def leftovers(self, found: list[str]) -> list[str]:
        """What the run is to name as left behind, given what the inventory found."""
        return found

    def review(self, report: Report, target: Target) -> None:
        """Change outcomes, now that every result is in."""

    def explain(self, report: Report, options: Options) -> None:
        """Say which failures follow from which, beyond what `builds_on` does."""
