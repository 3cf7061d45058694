"""Running one example, and judging its history."""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache

from conformance.authoring.api import Api
from conformance.authoring.barrier import ControlBarrier
from conformance.authoring.context import RunContext, Scope
from conformance.authoring.draws import Draw
from conformance.authoring.evidence import UNKNOWN_WRITES_READ_BACK, Evidence, When
from conformance.driver.responses import Response
from conformance.driver.violations import NothingToJudge, Unaffected, Violation
from conformance.engine import endings
from conformance.engine.contention import Contention, Sighting
from conformance.engine.doubts import Doubts, doubts_in, is_outdated, raced_with_lapsed_token, rejected_caller
from conformance.engine.drawing import Example
from conformance.engine.invariants import Invariants
from conformance.engine.plan import Task
from conformance.engine.presenting import Presenter
from conformance.errors import Disturbed, Halted, NoEvidence, OutOfBudget
from conformance.history.outcomes import could_be_gateway
from conformance.history.records import OWNER, Purpose, Record, Symptom
from conformance.report.model import Cause, Finding, LegacyForm
from conformance.transport.weather import crowd_of

# An example that took this long ran into a time limit, and would again.
SLOW_EXAMPLE_SECONDS = 1.5


class Ending(Enum):
    HELD = auto()
    VIOLATED = auto()
    UNAFFECTED = auto()
    NOTHING_TO_JUDGE = auto()
    INCONCLUSIVE = auto()
    STOPPED = auto()


@dataclass(frozen=True)
class Workload:
    """One scenario on one resource, and the tasks that share its examples."""

    tasks: tuple[Task, ...]
    resource: str

    @property
    def lead(self) -> Task:
        return self.tasks[0]


@dataclass
class Attempt:
    ending: Ending = Ending.HELD
    reason: str = ""
    finding: Finding | None = None
    certain: bool = False
    """It showed a violation that no network could have caused."""
    disturbed: bool = False
    """It is inconclusive for a reason that may pass."""
    conflicted: bool = False
    """It ended for want of evidence after a 409, which an example beside it may have caused."""
    outdated: bool = False
    """Something came to light while it ran that it should have known from the start."""
    doubts: Doubts = field(default_factory=Doubts)
    proven: Collection[Symptom] = ()
    crowded: list[Sighting] = field(default_factory=list)
    charges: dict[str, Finding] = field(default_factory=dict)
    """Violations of other tasks, by name."""
    worth_retrying: bool = False
    requests: int = 0
    seconds: float = 0
    notes: list[str] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)
    overlaps: list[int] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    legacy: list[LegacyForm] = field(default_factory=list)
    witnessed: set[Evidence] = field(default_factory=set)
    applied: set[str] = field(default_factory=set)
    """The tasks whose invariants had something to judge in it."""


class Attempts:
    """It also keeps what any example finds out about other tasks."""

    def __init__(
        self, run: RunContext, presenter: Presenter, invariants: Invariants, contention: Contention
    ) -> None:
        self.problems: dict[str, None] = {}
        self._contention = contention
        self._run, self._presenter, self._invariants = run, presenter, invariants
        # The same few keys and reasons recur, and redacting is the costliest step of a passing example.
        self._text = lru_cache(1024)(presenter.text)
        self._charged: set[str] = set()
        self._charges: dict[str, Finding] = {}
        self._causes: set[tuple[str, str, int, str | None]] = set()
        self._lock = threading.Lock()

    def run(
        self,
        workload: Workload,
        case: Example,
        example: Example,
        barrier: ControlBarrier | None,
        *,
        proven: Collection[Symptom] = (),
    ) -> Attempt:
        """`proven` are the symptoms to take as the API's own answers. Nothing counts until `commit`."""
        attempt, started, task = Attempt(proven=proven), time.monotonic(), workload.lead
        with self._run.scope(barrier, proven) as scope:
            api = task.suite.api(scope, workload.resource)
            renewals = len(self._run.driver.renewals)
            violation = self._play(api, task, case, example, attempt)
            attempt.seconds = time.monotonic() - started
            attempt.worth_retrying = attempt.seconds < SLOW_EXAMPLE_SECONDS
            attempt.doubts = doubts_in(api)
            unfinished = attempt.doubts.first or attempt.ending is Ending.INCONCLUSIVE
            if unfinished and not (violation and violation.certain):
                violation = _salvaged(api, task) or violation
            own, charges = self._check_invariants(api, workload, attempt, renewals)
            violation = violation if violation and violation.certain else own or violation
            unsure = any(each and not each.certain for each in (violation, *charges.values()))
            sound = self._is_sound(api, attempt, renewals, unsure=unsure)
            for name, each in charges.items():
                if sound or each.certain:
                    self._charge(api, workload, name, each, attempt)
            if violation and (sound or violation.certain):
                self._convict(api, violation, {**case, **example}, attempt)
            elif attempt.ending is Ending.HELD:
                self._look_for_evidence(api, task, attempt)
            if attempt.ending is Ending.HELD:
                self._run.inventory.add_counts(scope.holdings.counts(task.name))
            self._collect_observations(api, attempt, sound=sound)
        attempt.crowded = [self._sighting(api, each) for each in _server_errors(scope)]
        return attempt

    def commit(self, attempt: Attempt) -> None:
        """It is the last word on its example."""
        with self._lock:
            self._charges |= {
                name: each for name, each in attempt.charges.items() if name not in self._charged
            }
            self._charged.update(attempt.charges)

    def _is_sound(self, api: Api, attempt: Attempt, renewals: int, *, unsure: bool) -> bool:
        """Whether the example shows the API's own doing. If not, the attempt says why.

        With `unsure`, it showed a violation that is not certain.
        """
        doubt, troubled = attempt.doubts.first, unsure or attempt.ending is Ending.INCONCLUSIVE
        if attempt.ending is Ending.STOPPED or self._lost_credentials(api, attempt, thorough=troubled):
            return False
        if is_outdated(api, renewals) or (troubled and raced_with_lapsed_token(api)):
            attempt.outdated = True
            self._leave_open(api, "it ran while a token was renewed, or reads began to trail", attempt)
            return False
        if doubt and (unsure or attempt.doubts.unresolved or attempt.ending is not Ending.HELD):
            attempt.disturbed = True
            why = (
                f"{doubt.actor}'s {doubt.operation} got {doubt}, which may be due to the network or the load"
            )
            self._leave_open(api, why, attempt, doubt)
            return False
        return True

    def _convict(self, api: Api, violation: Violation, values: Example, attempt: Attempt) -> None:
        attempt.ending = Ending.UNAFFECTED if isinstance(violation, Unaffected) else Ending.VIOLATED
        attempt.certain, records = violation.certain, violation.shown or api.scope.history.evidence()
        attempt.finding = self._finding(
            api, str(violation), records, values, api.scope.story, violation.steps
        )

    def _lost_credentials(self, api: Api, attempt: Attempt, *, thorough: bool) -> bool:
        """Whether a caller's credentials have failed, or may have. The attempt then says so."""
        try:
            if not (name := rejected_caller(api, thorough=thorough)):
                return False
        except (Halted, OutOfBudget) as stop:
            attempt.ending, attempt.reason = Ending.STOPPED, self._presenter.text(str(stop))
            return True
        except NoEvidence as error:
            attempt.disturbed = True
            self._leave_open(api, str(error), attempt)
            return True
        problem = f"the credentials of the {name} stopped working during the run, and could not be renewed"
        attempt.ending, attempt.reason = Ending.STOPPED, problem
        self.problems[problem] = None
        if name == OWNER.name:
            self._run.driver.halt.stop(problem)
        return True

    def closing_lack(self, workload: Workload) -> str | None:
        """Look for the evidence that comes after all the examples, and say what is missing."""
        wanted = [each for each in workload.lead.requirement.evidence if each.when is When.AFTER]
        with self._run.scope() as scope:
            try:
                api = workload.lead.suite.api(scope, workload.resource)
                return next((lacking(each) for each in wanted if not each.found(api)), None)
            except NoEvidence as error:
                return self._presenter.text(str(error))

    def take_charges(self) -> dict[str, Finding]:
        """The violations of other tasks, by name, that have been found since the last call."""
        with self._lock:
            charges, self._charges = self._charges, {}
        return charges

    def _play(
        self, api: Api, task: Task, case: Example, example: Example, attempt: Attempt
    ) -> Violation | None:
        draws = task.requirement.draws
        try:
            api.driver.pause()
            bound = {
                name: draws[name].bind(api, value) if isinstance(draws[name], Draw) else value
                for name, value in example.items()
            }
            endings.play(task.requirement, api, {**case, **bound})
        except Violation as violation:
            return violation
        except NothingToJudge as nothing:
            attempt.ending, attempt.reason = Ending.NOTHING_TO_JUDGE, self._text(str(nothing))
        except (Halted, OutOfBudget) as stop:
            attempt.ending, attempt.reason = Ending.STOPPED, self._presenter.text(str(stop))
        except NoEvidence as error:
            attempt.disturbed = isinstance(error, Disturbed)
            attempt.conflicted = any(each.exchange.status == 409 for each in api.scope.history)
            self._leave_open(api, str(error), attempt)
        return None

    def _look_for_evidence(self, api: Api, task: Task, attempt: Attempt) -> None:
        stated = task.requirement.evidence
        for evidence in (*stated, UNKNOWN_WRITES_READ_BACK) if stated else ():
            if evidence.when is When.ANY and evidence.found(api):
                attempt.witnessed.add(evidence)
            elif evidence.when is When.EACH and not evidence.found(api):
                attempt.disturbed = attempt.doubts.first is not None
                self._leave_open(api, lacking(evidence), attempt)
                return

    def _leave_open(self, api: Api, why: str, attempt: Attempt, shown: Record | None = None) -> None:
        attempt.finding = self._finding(api, why, [shown] if shown else api.scope.history.evidence()[-1:])
        attempt.ending, attempt.reason = Ending.INCONCLUSIVE, attempt.finding.summary

    def _check_invariants(
        self, api: Api, workload: Workload, attempt: Attempt, renewals: int
    ) -> tuple[Violation | None, dict[str, Violation]]:
        """The violation of the workload's own invariant, unless tasks share the workload, and all others."""
        checked = self._invariants.check(api, renewals)
        attempt.applied = checked.applied
        own = checked.violations.pop(workload.lead.name, None) if len(workload.tasks) == 1 else None
        charges = {f"{name}[{resource}]": each for (name, resource), each in api.scope.charges.items()}
        return own, {
            name: each for name, each in (charges | checked.violations).items() if name not in self._charged
        }

    def _charge(
        self, api: Api, workload: Workload, name: str, violation: Violation, attempt: Attempt
    ) -> None:
        finding = attempt.charges[name] = self._finding(
            api, str(violation), violation.shown or api.scope.history.evidence()
        )
        if all(task.name != name for task in workload.tasks):
            finding.seen_during = workload.lead.requirement.id
        if violation.certain:
            self.commit(Attempt(charges={name: finding}))

    def _collect_observations(self, api: Api, attempt: Attempt, *, sound: bool) -> None:
        scope = api.scope
        attempt.requests, attempt.overlaps = scope.requests, scope.overlaps
        attempt.notes = [self._text(note, 100_000) for note in scope.notes]
        attempt.omissions = [self._text(line, 100_000) for line in scope.omissions]
        if not sound:
            return
        attributed = [each for each in scope.history if isinstance(each, Response) and each.cause]
        seen = {
            (each.cause or "", each.resource, each.status, each.error_key)
            for each in attributed
            if not each.throttled
        }
        with self._lock:
            seen -= self._causes
            self._causes |= seen
        attempt.causes = [
            Cause(cause=cause, subject=subject, status=status, key=key and self._text(key, 200))
            for cause, subject, status, key in seen
        ]
        for form in scope.forms:
            fields = [self._text(name, 200) for name in form["fields"][:100]]
            attempt.legacy.append(LegacyForm.model_validate(form | {"fields": fields}))

    def _sighting(self, api: Api, response: Record) -> Sighting:
        assert response.symptom
        crowd, own = crowd_of(response.exchange), not could_be_gateway(response.exchange, api.contract)
        wanted = self._contention.lacks_example(crowd, own=own)
        return Sighting(response.symptom, crowd, own, self._finding(api, "", [response]) if wanted else None)

    def _finding(
        self,
        api: Api,
        summary: str,
        records: Sequence[Record],
        example: Example | None = None,
        story: Sequence[str] = (),
        steps: Sequence[str] = (),
    ) -> Finding:
        self._presenter.learn_secrets(list(api.scope.history))
        both_sides = [side for record in records for side in (record, *(api.arrivals(record) or ()))]
        return self._presenter.finding(
            summary, both_sides, example, story, dict(zip(records, steps, strict=False))
        )


def lacking(evidence: Evidence) -> str:
    return f"nothing shows that {evidence.description}"


def _salvaged(api: Api, task: Task) -> Violation | None:
    mark = api.scope.history.mark()
    try:
        task.suite.salvage(api, task.requirement)
    except Violation as violation:
        return violation
    except NoEvidence:
        api.scope.history.set_aside(mark)
    return None


def _server_errors(scope: Scope) -> Iterator[Record]:
    """Those that may have passed. No inquest looks into a clean-up, so there the request must have worked."""
    history = [*scope.history, *scope.upkeep]
    for at, record in enumerate(history):
        if record.symptom and record.exchange.status >= 500:
            address = (record.operation, record.actor, record.marker)
            worked = (
                each.accepted and (each.operation, each.actor, each.marker) == address
                for each in history[at:]
            )
            if record.purpose is not Purpose.UPKEEP or any(worked):
                yield record
