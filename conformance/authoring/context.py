"""What all the examples of one process share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from conformance.authoring.outcomes import NoEvidence
from conformance.driver.controls import ControlPanel
from conformance.driver.identifiers import Markers
from conformance.driver.listing import SharedScans
from conformance.history.messages import Exchange, Request
from conformance.history.outcomes import is_success
from conformance.inventory.caps import Budget
from conformance.inventory.ledger import Ledger, NoLedger
from conformance.spec.placeholders import fill, slots
from conformance.transport.authentication import credentials_for, redactor_for
from conformance.transport.commands import run_command
from conformance.transport.credentials import Credentials
from conformance.transport.sender import ANONYMOUS, Sender

if TYPE_CHECKING:
    from conformance.inventory.holdings import Entry
    from conformance.spec.loading import Source
    from conformance.spec.operations import Action
    from conformance.spec.target import Target


@dataclass
class Capabilities:
    """What the rehearsal learnt about a resource."""

    faults: dict[str, str] = field(default_factory=dict)
    """Why an operation or a caller cannot be relied on, by its name."""
    seconds: float = 0
    """How long a create takes."""
    lag: float = 0
    """The longest that its list has been seen to trail a create."""
    echoes_marker: bool = False
    sample_id: str | int | None = None
    visible: list[str] = field(default_factory=list)
    """The drawn values of an update that a read shows."""
    completed_key: str | None = None
    """The error key that says "already done", where it is unpublished."""


class Site:
    def __init__(
        self, source: Source, target: Target, run: str, *, rate: float | None = None, worker: int = 0
    ) -> None:
        self.source, self.target, self.run = source, target, run
        self.redactor = redactor_for(source, target)
        self.sender = Sender(source, target, self.redactor, rate)
        self.markers = Markers(run, worker)
        self.budget = Budget(target.limits.alive, target.limits.total)
        self.ledger: Ledger | NoLedger = NoLedger()
        self.switchboard = ControlPanel(self)
        self.named: dict[str, Any] = {}
        """The placeholders that are the same throughout the run."""
        self.captured: dict[str, Any] = {}
        self.profiles: dict[str, Capabilities] = defaultdict(Capabilities)
        self.scans: dict[tuple[str, str], SharedScans] = {}
        self.unsettled: list[Entry] = []
        """Markers under which an object may still turn up, and objects that would not go."""
        self.problems: list[str] = []
        self.memory: dict[str, Any] = {}
        """For requirements that compare answers across the whole run."""
        self.extras: Mapping[str, Any] = {}
        """Given by the command that started the run."""
        self.behind: Callable[[Exchange], list[Exchange]] | None = None
        """Where the target is a gateway: what an exchange's request looked like at the origin, if it
        arrived.
        """
        self.depth, self.seed, self.concurrency = "standard", 0, 1
        self.document: dict[str, Any] | None = None
        """The OpenAPI document, as plain data that can be sent to a worker."""
        self._credentials: dict[str, Credentials] = {}
        self.capture({})

    def capture(self, values: Mapping[str, Any]) -> None:
        """Take values from a set-up step, and work out whatever was waiting for them."""
        self.captured |= values
        self.named |= {"run": self.run, **values}
        for name, parent in self.target.parents.items():
            if self._known(parent.value):
                self.named[name] = fill(parent.value, self.named)
        if self._known(self.target.headers):
            headers = fill(self.target.headers, self.named)
            self.sender.common_headers = {name.lower(): value for name, value in headers.items()}
        for name, caller in self.target.callers.items():
            if name not in self._credentials and self._known(caller.model_dump(mode="json")):
                self._credentials[name] = credentials_for(name, caller, self.named, self.sender)

    def _known(self, templates: Any) -> bool:
        return all(slot.name in self.named for slot in slots(templates))

    def credentials(self, caller: str) -> Credentials:
        if caller not in self._credentials:
            raise NoEvidence(f"the credentials of {caller} are not declared, or not captured yet")
        return self._credentials[caller]

    def perform(self, action: Action, what: str, arguments: Mapping[str, Any] | None = None) -> Exchange:
        """Carry out a control or a set-up step, even while the run is halting."""
        named = {**self.named, **(arguments or {})}
        if missing := [slot.name for slot in action.slots if slot.name not in named]:
            raise NoEvidence(f"{what} needs {{{missing[0]}}}, which has not been captured")
        if action.command:
            try:
                output = run_command(
                    fill(action.command, named), self.source.directory, self.target.timeouts.ready
                )
            except NoEvidence as error:
                raise NoEvidence(f"{what} failed: {error}") from None
            return Exchange("", "", "", status=200, content=output.strip())
        credentials = self.credentials(action.caller) if action.caller else ANONYMOUS
        return self.sender.send(
            Request.of(action, named), credentials, caller=action.caller or "", essential=True
        )

    def require(self, action: Action, what: str, arguments: Mapping[str, Any] | None = None) -> Exchange:
        exchange = self.perform(action, what, arguments)
        if not is_success(exchange, self.target.contract):
            raise NoEvidence(f"{what} failed: {exchange.error or exchange.status}")
        return exchange
