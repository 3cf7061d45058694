"""Gathering what the processes of a run found into one report."""

import datetime
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from conformance.engine import conclusion
from conformance.engine.accumulator import TaskResult
from conformance.engine.plan import Plan
from conformance.engine.presenting import redact_report, redact_result
from conformance.engine.run import Summary
from conformance.report import verdict
from conformance.report.model import Conditions, Finding, Report, Result, RunInfo
from conformance.report.text import counted
from conformance.transport.file_secrets import redactor_for
from conformance.version import __version__

NOT_RUN = "it did not run"


def planned_results(plan: Plan) -> list[Result]:
    return [task.settled or task.result("inconclusive") for task in plan.tasks]


class Scoreboard:
    """The verdict comes from the plan, and not from the tasks that happened to report."""

    def __init__(self, plan: Plan) -> None:
        """Raises UsageError for a file that the options name."""
        for suite in plan.suites:
            suite.check(plan.options)
        self.plan = plan
        self._redactor = redactor_for(plan.source, plan.target)
        self.problems: list[str] = []
        self.summaries: list[Summary] = []
        self._results: dict[str, Result] = {}
        self._reported: list[TaskResult] = []
        self._charges: dict[str, Finding] = {}
        self._started, self._clock = datetime.datetime.now(datetime.UTC), time.monotonic()
        self.expect(planned_results(plan))

    def expect(self, planned: Iterable[Result]) -> None:
        self._results |= {result.name: result for result in planned if result.name not in self._results}

    def abandon(self, name: str, reason: str) -> None:
        """A task will never report."""
        if (result := self._results[name]).outcome == "inconclusive":
            result.reason = result.reason or reason

    def record(self, judged: TaskResult) -> Result:
        """Returns the task's result, as far as it is known by now."""
        result = self._results[judged.result.name] = judged.result
        self._reported.append(judged)
        self._charges = judged.charges | self._charges
        self._charge(result)
        conclusion.add_rerun_commands([result], self.plan.options)
        redact_result(result, self._redactor)
        return result

    def after_waivers(self, result: Result) -> Result:
        copy = result.model_copy()
        verdict.apply_waivers([copy], self.plan.target.waivers, datetime.date.today(), {result.id})
        redact_result(copy, self._redactor)
        return copy

    def _charge(self, result: Result) -> None:
        skipped = not {result.id, result.area}.isdisjoint(self.plan.target.skip)
        if result.name in self._charges and not skipped:
            conclusion.mark_violated(result, self._charges[result.name])

    def report(self) -> Report:
        plan, summaries = self.plan, self.summaries
        problems = [*self.problems, *(problem for summary in summaries for problem in summary.problems)]
        results = [result.model_copy(deep=True) for result in self._results.values()]
        for summary in summaries:
            self._charges = summary.charges | self._charges
        for result in results:
            self._charge(result)
            if result.outcome == "inconclusive":
                result.reason = result.reason or [*problems, NOT_RUN][0]
        left = list(dict.fromkeys(line for summary in summaries for line in summary.left))
        if left:
            problems.append(f"the target may not be as it was found: {counted(len(left), 'leftover')}")
        report = Report(
            verdict="incomplete",
            seed=plan.seed,
            requests=sum(summary.requests for summary in summaries),
            objects=sum(summary.objects for summary in summaries),
            run=self._identity(),
            conditions=_added([summary.conditions for summary in summaries if summary.conditions]),
            problems=list(dict.fromkeys(problems)),
            leftovers=[*left, *dict.fromkeys(line for summary in summaries for line in summary.kept)],
            results=results,
            causes=_distinct([cause for judged in self._reported for cause in judged.causes]),
            legacy=_distinct([form for judged in self._reported for form in judged.legacy]),
            variables=sorted({name for summary in summaries for name in summary.variables}),
        )
        for suite in plan.suites:
            suite.review(report, plan.target)
        conclusion.trace_causes(report.results, plan.catalogue)
        conclusion.add_rerun_commands(report.results, plan.options)
        for suite in plan.suites:
            suite.explain(report, plan.options)
        report.waivers = verdict.apply_waivers(
            report.results, plan.target.waivers, datetime.date.today(), set(plan.catalogue)
        )
        report.verdict = verdict.verdict(report.results, strict=plan.options.strict, problems=report.problems)
        redact_report(report, self._redactor)
        return report

    def _identity(self) -> RunInfo:
        plan, options = self.plan, self.plan.options
        names = next((summary.names for summary in self.summaries), {"target": plan.source.stem})
        return RunInfo.model_validate(
            names
            | {"id": plan.run_id, "command": options.command, "suite_version": __version__}
            | {"target_version": plan.target.version, "contract": plan.target.contract.name}
            | {"depth": options.depth, "selection": options.only, "strict": options.strict}
            | {"controls": not options.no_controls, "started": self._started.replace(microsecond=0)}
            | {"seconds": round(time.monotonic() - self._clock, 2)}
        )


def _added(parts: list[Conditions]) -> Conditions:
    counts = ("resent", "redrawn", "concurrency", "ceiling")
    return Conditions(
        disturbances=dict(
            sorted(sum((Counter(part.disturbances) for part in parts), Counter[str]()).items())
        ),
        lag=max((part.lag for part in parts), default=0),
        contention=next((part.contention for part in parts if part.contention), None),
        **{name: sum(getattr(part, name) for part in parts) for name in counts},
    )


def _distinct(records: list[Any]) -> list[Any]:
    return [record for _, record in sorted({record.model_dump_json(): record for record in records}.items())]
