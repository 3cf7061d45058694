"""Adding up the attempts of one task into its result."""

import statistics
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from conformance.engine.attempts import SLOW_EXAMPLE_SECONDS, Attempt
from conformance.engine.drawing import Example
from conformance.engine.plan import Task
from conformance.report.model import Cause, Finding, LegacyForm, Result, Stored

MAX_OTHER_FINDINGS = 3


class TaskResult(Stored):
    """Everything that one task learnt, in a form that a worker can send."""

    result: Result
    causes: list[Cause] = []
    legacy: list[LegacyForm] = []
    watched: dict[str, Finding] = {}


@dataclass(frozen=True)
class Failure:
    case: Example
    example: Example
    attempt: Attempt


class Accumulator:
    """Keeps no passing exchange, so memory does not grow with the examples."""

    def __init__(self, task: Task, cases: Sequence[Example]) -> None:
        self.task, self.cases = task, cases
        self.failure: Failure | None = None
        self.shrunk: Finding | None = None
        self.stopped: str | None = None
        self._passed: set[int] = set()
        self._open: dict[int, Attempt] = {}
        self._findings: dict[int, Finding] = {}
        self._nothing = "there is no case to try on this resource"
        self._examples = self._requests = self._lost = 0
        self._notes: dict[str, None] = {}
        self._overlaps: list[int] = []
        self._judgement = TaskResult(result=task.result("inconclusive"))
        self._lock = threading.Lock()

    @property
    def decided(self) -> bool:
        return self.failure is not None or self.stopped is not None

    def may_show_more(self, case: int) -> bool:
        """Whether a case is still worth one try after another has failed: it may fail in a worse way."""
        quick = self.failure is not None and self.failure.attempt.seconds < SLOW_EXAMPLE_SECONDS
        tried = case in self._passed or case in self._findings or case in self._open
        return quick and not (tried or self.stopped or self.task.exclusive)

    def observe(self, attempt: Attempt) -> None:
        """Count an attempt's traffic, whatever becomes of its outcome."""
        with self._lock:
            self._requests += attempt.requests
            self._judgement.causes += attempt.causes
            self._judgement.legacy += attempt.legacy
            self._judgement.watched |= attempt.watched

    def add(self, case: int, example: Example, attempt: Attempt) -> None:
        with self._lock:
            self._notes |= dict.fromkeys(attempt.notes)
            self._overlaps += attempt.overlaps
            if attempt.outcome in ("violation", "unaffected"):
                self._examples += 1
                self.failure = self.failure or Failure(self.cases[case], example, attempt)
                if attempt.finding:
                    self._findings.setdefault(case, attempt.finding)
            elif attempt.outcome == "pass":
                self._examples += 1
                self._passed.add(case)
            elif attempt.outcome == "stopped":
                self.stopped = attempt.reason
            elif attempt.outcome == "nothing":
                self._nothing = attempt.reason
            else:
                self._lost += 1
                self._open.setdefault(case, attempt)

    def judgement(self) -> TaskResult:
        result = self._result()
        result.examples, result.requests, result.notes = self._examples, self._requests, list(self._notes)
        result.notes += [f"also: {finding.summary}" for finding in self._other_findings()]
        if self._overlaps:
            typical = statistics.median_low(self._overlaps)
            result.notes.append(
                f"{len(self._overlaps)} rounds released together; typically {typical} requests overlapped"
            )
        if self._lost and result.outcome == "pass":
            result.notes.append(
                f"{self._lost} more were inconclusive: {next(iter(self._open.values())).reason}"
            )
        return self._judgement.model_copy(update={"result": result})

    def _other_findings(self) -> list[Finding]:
        """One for each further status that a failing case ended with, so that a 200 hides no 500."""
        by_status: dict[int | None, Finding] = {}
        for finding in self._findings.values():
            by_status.setdefault(finding.exchanges[-1].status if finding.exchanges else None, finding)
        return list(by_status.values())[1 : 1 + MAX_OTHER_FINDINGS]

    def _result(self) -> Result:
        task = self.task
        if self.failure:
            first = self.failure.attempt.finding
            outcome = "fail" if task.requirement.level == "must" else "warn"
            return task.result(outcome, finding=self.shrunk or first, first_finding=self.shrunk and first)
        if self.stopped:
            return task.result("inconclusive", reason=self.stopped)
        # Every case needs evidence of its own.
        for case, attempt in sorted(self._open.items()):
            if case not in self._passed:
                return task.result("inconclusive", reason=attempt.reason, finding=attempt.finding)
        return task.result("pass") if self._passed else task.result("inapplicable", reason=self._nothing)
