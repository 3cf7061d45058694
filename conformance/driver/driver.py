"""One process's access to the target: who can call it, with which values, and what it is known to do."""

import threading
from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

from conformance.driver.calls import Calls
from conformance.driver.capabilities import Capabilities
from conformance.driver.identifiers import Markers
from conformance.driver.likeness import Likeness
from conformance.driver.listing import SharedScans
from conformance.driver.trailing import Trail
from conformance.errors import NoEvidence
from conformance.history.messages import Exchange, Request
from conformance.history.outcomes import may_pass, outcome_of
from conformance.history.records import Actor, ControlState, Purpose, Record, RequestOutcome
from conformance.spec.effects import Effect
from conformance.spec.loading import Source
from conformance.spec.operations import Action
from conformance.spec.placeholders import fill, slots
from conformance.spec.target import Target
from conformance.transport.authentication import credentials_for
from conformance.transport.commands import run_command
from conformance.transport.credentials import Credentials
from conformance.transport.file_secrets import redactor_for, secret_captures
from conformance.transport.sender import ANONYMOUS, ESSENTIAL, ESSENTIAL_REPEATABLE, Sender, Sending

Archive = Callable[[Iterable[Record]], None]


class Driver:
    """Values and capabilities change only before the examples start, and are then read by all threads."""

    def __init__(
        self,
        source: Source,
        target: Target,
        run_id: str,
        *,
        rate: float | None = None,
        concurrency: int | None = None,
        worker: int = 0,
    ) -> None:
        """`rate` and `concurrency` are ceilings, beside those of the target file."""
        self.source, self.target, self.run_id = source, target, run_id
        self.redactor = redactor_for(source, target)
        self.sender = Sender(
            source,
            target,
            target.limits.rate_under(rate),
            target.limits.concurrency_under(concurrency),
            lambda exchange, caller: self._keep(exchange, caller, "login"),
        )
        self.halt = self.sender.halt
        self.markers = Markers(run_id, worker)
        self.named: dict[str, Any] = {"run": run_id}
        """The placeholders that are the same throughout the run."""
        self.captured: dict[str, Any] = {}
        self.capabilities = {name: Capabilities() for name in target.resources}
        self.scans = {name: SharedScans() for name in target.resources}
        self.trails = {name: Trail(target.timeouts.list) for name in target.resources}
        self.adopt(target)
        self.claimed_names: frozenset[str] = frozenset()
        self._claiming = threading.Lock()
        self.controls_on: tuple[ControlState, ...] = ()
        """Only the control panel sets this."""
        self.renewals: list[str] = []
        """The callers whose tokens were renewed after being refused with something other than a 401."""
        self.rejected: set[str] = set()
        """The callers whose credentials have stopped working."""
        self.judges_outages = False
        # The objects end with the run, so those that cannot be deleted harm nobody.
        self.throwaway = False
        """Whether every response during a staged outage is to be judged, as a gateway's are."""
        self._credentials: dict[str, Credentials] = {}
        self._archives: list[Archive] = []
        self._unfiled: deque[Record] = deque()
        self.capture({})

    def adopt(self, target: Target) -> None:
        """Go by these contracts from now on. Nothing else about the target may differ."""
        self.target = target
        contracts = [(name, each, target.contract_of(name)) for name, each in target.resources.items()]
        self.calls = {name: Calls(each, contract, self.named) for name, each, contract in contracts}
        self.likenesses = {name: Likeness.of(each, contract) for name, each, contract in contracts}

    def capture(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Take values from a set-up step, work out whatever waited for them, and return those that are no
        secret.
        """
        target = self.target
        secret = secret_captures(target, values)
        for name in secret:
            self.redactor.add_credential(str(values[name]), name.upper())
        self.captured |= values
        self.named |= values
        for name, parent in target.parents.items():
            if self._known(parent.value):
                self.named[name] = fill(parent.value, self.named)
        if self._known(target.headers):
            headers = fill(target.headers, self.named)
            self.sender.common_headers = {name.lower(): value for name, value in headers.items()}
        for name, caller in target.callers.items():
            if name not in self._credentials and self._known(caller.credentials, caller.captures):
                self._credentials[name] = credentials_for(
                    name, caller, self.named, self.sender, self.redactor
                )
        return {name: value for name, value in values.items() if name not in secret}

    def claim_name(self, name: str) -> None:
        """Let an object under this name, which a command chose, be shown as one under a marker is."""
        with self._claiming:
            self.claimed_names |= {name.lower()}

    def _known(self, templates: Any, own: Container[str] = ()) -> bool:
        return all(slot.name in self.named or slot.name in own for slot in slots(templates))

    def credentials(self, caller: str) -> Credentials:
        if caller not in self._credentials:
            raise NoEvidence(f"the credentials of {caller} are not declared, or not captured yet")
        return self._credentials[caller]

    def perform(
        self,
        action: Action,
        setting: str,
        arguments: Mapping[str, Any] | None = None,
        how: Sending = ESSENTIAL,
    ) -> Record:
        """Carry out a control or a set-up step, even while the run is halting."""
        named = {**self.named, **(arguments or {})}
        if missing := [slot.name for slot in action.slots if slot.name not in named]:
            raise NoEvidence(f"{setting} needs {{{missing[0]}}}, which has not been captured")
        if not action.command:
            return self.send_upkeep(Request.of(action, named), action.caller or "", setting, how)
        try:
            output = run_command(
                fill(action.command, named), self.source.directory, self.target.timeouts.ready
            )
        except NoEvidence as error:
            raise NoEvidence(f"{setting} failed: {error}") from None
        return Record(
            Exchange(status=200, content=output.strip()), RequestOutcome.ACCEPTED, purpose=Purpose.UPKEEP
        )

    def require(self, action: Action, setting: str, arguments: Mapping[str, Any] | None = None) -> Record:
        """For an action that may be repeated, such as a switch."""
        record = self.perform(action, setting, arguments, ESSENTIAL_REPEATABLE)
        if not record.accepted:
            raise NoEvidence(f"{setting} failed: {record.exchange.error or record.exchange.status}")
        return record

    def send_upkeep(self, request: Request, caller: str, operation: str, how: Sending = ESSENTIAL) -> Record:
        """Send a request that belongs to no example. An empty `caller` sends no credentials."""
        tries: list[Exchange] = []
        try:
            self.sender.send(request, self.credentials(caller) if caller else ANONYMOUS, how, tries)
        finally:
            records = [self._keep(exchange, caller, operation) for exchange in tries]
        return records[-1]

    def _keep(self, exchange: Exchange, caller: str, operation: str) -> Record:
        contract = self.target.contract
        outcome = outcome_of(exchange, contract)
        transient = outcome is RequestOutcome.REFUSED and may_pass(exchange, contract)
        record = Record(
            exchange,
            outcome,
            Actor(caller),
            Purpose.UPKEEP,
            "",
            operation,
            Effect.UNDECLARED,
            transient=transient,
        )
        if self._archives:
            self._unfiled.append(record)
        return record

    def add_archive(self, archive: Archive) -> None:
        """It will be given every record, from any thread."""
        self._archives.append(archive)

    def file(self, records: Iterable[Record] = ()) -> None:
        """Hand over a finished history.

        By now its secrets are known, and those of earlier log-ins and steps.
        """
        if self._archives:
            due = list(records)
            while True:
                try:
                    due.append(self._unfiled.popleft())
                except IndexError:
                    break
            for archive in self._archives:
                archive(due)

    def close(self) -> None:
        self.file()
        self.sender.close()
