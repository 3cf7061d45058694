"""Adding up the attempts of one workload into the results of its tasks."""

import statistics
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from conformance.authoring.evidence import Evidence, When
from conformance.engine.attempts import SLOW_EXAMPLE_SECONDS, Attempt, Ending, Workload, lacking
from conformance.engine.drawing import Example
from conformance.engine.plan import Task
from conformance.report.model import Cause, Finding, LegacyForm, Result, Stored

MAX_OTHER_FINDINGS = 3


class TaskResult(Stored):
    """Everything that one task learnt, in a form that a worker can send."""

    result: Result
    causes: list[Cause] = []
    legacy: list[LegacyForm] = []
    charges: dict[str, Finding] = {}
    """Violations of any task, by its name, that its own examples did not decide."""


@dataclass(frozen=True)
class FailedExample:
    case: Example
    example: Example
    attempt: Attempt


class Accumulator:
    """It keeps no history of a passing example, so memory does not grow with their number."""

    def __init__(
        self, workload: Workload, cases: Sequence[Example], turns: Sequence[int], stopped: str | None = None
    ) -> None:
        """`turns` has, for each example, the position of its case."""
        self.workload, self.cases, self.turns, self.examples = workload, cases, turns, len(turns)
        self.failure: FailedExample | None = None
        self._shrunk: Finding | None = None
        self._stopped = stopped
        self._unfinished = len(turns)
        self._passed: set[int] = set()
        self._open: dict[int, Attempt] = {}
        self._findings: dict[int, Finding] = {}
        self._witnessed: set[Evidence] = set()
        self._applied: set[str] = set()
        self._nothing = "there is no case to try on this resource"
        self._judged = self._requests = self._lost = 0
        self._notes: dict[str, None] = {}
        self._omissions: dict[str, None] = {}
        self._overlaps: list[int] = []
        self._causes: list[Cause] = []
        self._legacy: list[LegacyForm] = []
        self._lock = threading.Lock()

    @property
    def decided(self) -> bool:
        return self.failure is not None or self._stopped is not None

    def may_show_more(self, case: int) -> bool:
        """Whether a case is still worth one try after another has failed: it may fail in a worse way."""
        with self._lock:
            quick = self.failure is not None and self.failure.attempt.seconds < SLOW_EXAMPLE_SECONDS
            tried = case in self._passed or case in self._findings or case in self._open
            return quick and not (tried or self._stopped or self.workload.lead.exclusive)

    def observe(self, attempt: Attempt) -> None:
        """Count an attempt's traffic, whatever becomes of its ending."""
        with self._lock:
            self._requests += attempt.requests
            self._causes += attempt.causes
            self._legacy += attempt.legacy

    def add(self, case: int, example: Example, attempt: Attempt) -> None:
        with self._lock:
            self._notes |= dict.fromkeys(attempt.notes)
            self._omissions |= dict.fromkeys(attempt.omissions)
            self._overlaps += attempt.overlaps
            match attempt.ending:
                case Ending.VIOLATED | Ending.UNAFFECTED:
                    self._judged += 1
                    self.failure = self.failure or FailedExample(self.cases[case], example, attempt)
                    if attempt.finding:
                        self._findings.setdefault(case, attempt.finding)
                case Ending.HELD:
                    self._judged += 1
                    self._passed.add(case)
                    self._witnessed |= attempt.witnessed
                    self._applied |= attempt.applied
                case Ending.STOPPED:
                    self._stopped = attempt.reason
                case Ending.NOTHING_TO_JUDGE:
                    self._nothing = attempt.reason
                case Ending.INCONCLUSIVE:
                    self._lost += 1
                    self._open.setdefault(case, attempt)

    def stop(self, reason: str) -> None:
        with self._lock:
            self._stopped = self._stopped or reason

    def shrink_to(self, finding: Finding | None) -> None:
        with self._lock:
            self._shrunk = finding

    def finish_example(self) -> bool:
        """Whether that was the last."""
        with self._lock:
            self._unfinished -= 1
            return self._unfinished == 0

    def result_of(self, task: Task) -> TaskResult:
        """The workload's requests are counted under its first task."""
        with self._lock:
            result, leads = self._result(task), task is self.workload.lead
            result.examples, result.notes = self._judged, list(self._notes)
            result.notes += [f"also: {finding.summary}" for finding in self._other_findings()]
            result.omissions = list(self._omissions)
            if leads:
                result.requests = self._requests
            else:
                result.notes.append(f"judged on the requests of {self.workload.lead.requirement.id}")
            if self._overlaps:
                typical = statistics.median_low(self._overlaps)
                result.notes.append(
                    f"{len(self._overlaps)} rounds released together; typically {typical} requests overlapped"
                )
            if self._lost and result.outcome == "pass":
                result.notes.append(
                    f"{self._lost} more were inconclusive: {next(iter(self._open.values())).reason}"
                )
            return TaskResult(result=result, causes=self._causes * leads, legacy=self._legacy * leads)

    def _other_findings(self) -> list[Finding]:
        """One for each further status that a failing case ended with, so that a 200 hides no 500."""
        by_status: dict[int | None, Finding] = {}
        for finding in self._findings.values():
            by_status.setdefault(finding.exchanges[-1].status if finding.exchanges else None, finding)
        return list(by_status.values())[1 : 1 + MAX_OTHER_FINDINGS]

    def _result(self, task: Task) -> Result:
        requirement = task.requirement
        if self.failure:
            first = self.failure.attempt.finding
            outcome = "fail" if requirement.level == "must" else "warn"
            return task.result(outcome, finding=self._shrunk or first, first_finding=self._shrunk and first)
        if self._stopped:
            return task.result("inconclusive", reason=self._stopped)
        # Every case needs evidence of its own.
        for case, attempt in sorted(self._open.items()):
            if case not in self._passed:
                return task.result("inconclusive", reason=attempt.reason, finding=attempt.finding)
        if not self._passed:
            return task.result("inapplicable", reason=self._nothing)
        if requirement.otherwise and task.name not in self._applied:
            return task.result("inapplicable", reason=requirement.otherwise)
        for evidence in requirement.evidence:
            if evidence.when is When.ANY and evidence not in self._witnessed:
                return task.result("inconclusive", reason=lacking(evidence))
        return task.result("pass")
