"""Running one example, and judging its history."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache

from conformance.authoring import proofs
from conformance.authoring.api import Api
from conformance.authoring.barrier import ControlBarrier
from conformance.authoring.context import RunContext
from conformance.authoring.draws import Draw
from conformance.authoring.evidence import UNKNOWN_WRITES_READ_BACK, Evidence, When
from conformance.driver.responses import Response
from conformance.driver.violations import NothingToJudge, Unaffected, Violation
from conformance.engine import endings
from conformance.engine.drawing import Example
from conformance.engine.invariants import Invariants
from conformance.engine.plan import Task
from conformance.engine.presenting import Presenter
from conformance.errors import Halted, NoEvidence, OutOfBudget
from conformance.history.records import OWNER, Record
from conformance.report.model import Cause, Finding, LegacyForm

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
    doubted: bool = False
    """It showed a violation that the network could have caused."""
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

    def __init__(self, run: RunContext, presenter: Presenter, invariants: Invariants) -> None:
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
        recurs: bool,
    ) -> Attempt:
        """`recurs`: an earlier try of this example showed a violation that was doubted."""
        attempt, started, task = Attempt(), time.monotonic(), workload.lead
        with self._run.scope(barrier) as scope:
            api = task.suite.api(scope, workload.resource)
            violation = self._play(api, task, case, example, attempt)
            attempt.seconds = time.monotonic() - started
            attempt.worth_retrying = attempt.seconds < SLOW_EXAMPLE_SECONDS or violation is not None
            violation = self._check_invariants(api, workload, attempt) or violation
            if violation:
                self._judge(api, violation, {**case, **example}, attempt, recurs=recurs)
            elif attempt.ending is Ending.HELD:
                self._look_for_evidence(api, task, attempt)
            if attempt.ending is Ending.HELD:
                self._run.inventory.add_counts(scope.holdings.counts(task.name))
            self._collect_observations(api, attempt)
        return attempt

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
            if unanswered := [record for record in api.scope.history.evidence() if record.unanswered]:
                self._leave_open(
                    api, f"{unanswered[0].actor}'s {unanswered[0].operation} got {unanswered[0]}", attempt
                )
        except (Halted, OutOfBudget) as stop:
            attempt.ending, attempt.reason = Ending.STOPPED, self._presenter.text(str(stop))
        except NoEvidence as error:
            self._leave_open(api, str(error), attempt)
        return None

    def _look_for_evidence(self, api: Api, task: Task, attempt: Attempt) -> None:
        stated = task.requirement.evidence
        for evidence in (*stated, UNKNOWN_WRITES_READ_BACK) if stated else ():
            if evidence.when is When.ANY and evidence.found(api):
                attempt.witnessed.add(evidence)
            elif evidence.when is When.EACH and not evidence.found(api):
                self._leave_open(api, lacking(evidence), attempt)
                return

    def _leave_open(self, api: Api, why: str, attempt: Attempt) -> None:
        attempt.finding = self._finding(api, why, api.scope.history.evidence()[-1:])
        attempt.ending, attempt.reason = Ending.INCONCLUSIVE, attempt.finding.summary

    def _judge(
        self, api: Api, violation: Violation, example: Example, attempt: Attempt, *, recurs: bool
    ) -> None:
        records = violation.shown or api.scope.history.evidence()
        doubts = [] if violation.certain else [record for record in records if record.in_doubt]
        attempt.doubted = bool(doubts)
        if doubts and not (recurs and _is_healthy(api, doubts)):
            self._leave_open(
                api, f"the target was out of service, or a token had expired: {violation}", attempt
            )
            return
        attempt.ending = Ending.UNAFFECTED if isinstance(violation, Unaffected) else Ending.VIOLATED
        attempt.finding = self._finding(api, str(violation), records, example, api.scope.story)

    def _check_invariants(self, api: Api, workload: Workload, attempt: Attempt) -> Violation | None:
        """Returns the violation of the workload's own invariant, unless other tasks share the workload."""
        checked = self._invariants.check(api)
        attempt.applied = checked.applied
        own = checked.violations.pop(workload.lead.name, None) if len(workload.tasks) == 1 else None
        charges = {f"{name}[{resource}]": each for (name, resource), each in api.scope.charges.items()}
        for name, violation in (charges | checked.violations).items():
            with self._lock:
                first = name not in self._charged
                self._charged.add(name)
            if first:
                finding = self._finding(api, str(violation), violation.shown)
                if all(task.name != name for task in workload.tasks):
                    finding.seen_during = workload.lead.requirement.id
                with self._lock:
                    self._charges[name] = finding
        return own

    def _collect_observations(self, api: Api, attempt: Attempt) -> None:
        scope = api.scope
        attempt.requests, attempt.overlaps = scope.requests, scope.overlaps
        attempt.notes = [self._text(note, 100_000) for note in scope.notes]
        attempt.omissions = [self._text(line, 100_000) for line in scope.omissions]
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

    def _finding(
        self,
        api: Api,
        summary: str,
        records: Sequence[Record],
        example: Example | None = None,
        story: Sequence[str] = (),
    ) -> Finding:
        self._presenter.learn_secrets(list(api.scope.history))
        both_sides = [side for record in records for side in (record, *(api.arrivals(record) or ()))]
        return self._presenter.finding(summary, both_sides, example, story)


def lacking(evidence: Evidence) -> str:
    return f"nothing shows that {evidence.description}"


def _is_healthy(api: Api, doubts: Sequence[Record]) -> bool:
    """Whether a plain request is served now, and whoever was turned away still has working credentials."""
    turned_away = {record.actor for record in doubts if record.exchange.status == 401} - {OWNER}
    try:
        api.tidy()
        return api.owner.create(api.parameters()).ok and all(
            proofs.still_works(api, each.name) for each in turned_away
        )
    except NoEvidence:
        return False
