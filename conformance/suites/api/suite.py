"""The suite that judges an API through the resources of its target file."""

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext
from conformance.authoring.evidence import COUNTED, EFFECTS_COUNTED
from conformance.authoring.requirements import Requirement
from conformance.engine.conclusion import mark_violated, rerun_command
from conformance.engine.suite import Suite
from conformance.options import Options, UsageError
from conformance.report import baseline
from conformance.report.model import Finding, Report, Result
from conformance.spec.areas import COMMAND_AREAS
from conformance.spec.target import Target
from conformance.suites.api import consistency, every_refusal, idempotency, legacy, salvage, versions
from conformance.suites.api.preflight import preflight
from conformance.suites.api.tryouts.waves import try_settings


class ApiSuite(Suite):
    def __init__(self) -> None:
        self._baseline: Report | None = None

    def judges(self, requirement: Requirement) -> bool:
        return requirement.area not in COMMAND_AREAS and not (
            requirement.area == "schema" and requirement.built_in
        )

    def check(self, options: Options) -> None:
        try:
            self._baseline = None if options.baseline is None else baseline.load_report(options.baseline)
        except baseline.ReportError as error:
            raise UsageError(str(error)) from None

    def prepare(self, run: RunContext, due: list[Requirement]) -> list[str]:
        preflight(run)
        return try_settings(run, due)

    def salvage(self, api: Api, requirement: Requirement) -> None:
        if duplicate := salvage.duplicate(api):
            if {COUNTED, EFFECTS_COUNTED}.intersection(requirement.evidence):
                raise duplicate
            api.scope.charges[idempotency.repeat.id, api.name] = duplicate
        elif lost := salvage.lost_update(api):
            api.scope.charges[versions.current.id, api.name] = lost
        elif lost := salvage.lost_create(api):
            api.scope.charges[idempotency.repeat.id, api.name] = lost

    def review(self, report: Report, target: Target) -> None:
        _warn_of_contention(report)
        if self._baseline:
            _compare(report, self._baseline, target)

    def explain(self, report: Report, options: Options) -> None:
        _trace_sequences(report.results)
        _trace_unreadable_refusals(report.results)
        for result in report.results:
            if result.id == legacy.baseline.id and result.rerun and options.baseline:
                result.rerun = rerun_command(options, [("baseline", options.baseline)])


def _warn_of_contention(report: Report) -> None:
    """Any requirement's traffic can show it, whichever areas the contract promises."""
    finding = report.conditions.contention if report.conditions else None
    for result in report.results:
        if finding and result.id == consistency.contention.id and result.outcome != "skipped":
            mark_violated(result, finding)


def _compare(report: Report, old: Report, target: Target) -> None:
    """A skip keeps the probes from being sent, but what the other requirements met is still compared."""
    judged = [result for result in report.results if result.id == legacy.baseline.id]
    for result in judged:
        own = [cause for cause in report.causes if cause.subject == result.subject]
        allowed = {str(name): each.key for name, each in target.contract_of(result.subject).refusals.items()}
        forms = report.legacy if result is judged[0] else []
        if changes := baseline.changed_causes(old, own, forms, allowed):
            more = f", and {len(changes) - 1} more" if len(changes) > 1 else ""
            story = [str(change) for change in changes] if more else []
            mark_violated(result, Finding(summary=f"{changes[0]}{more}", story=story))
        elif compared := baseline.comparable(old, own, forms):
            result.notes.append(f"{compared} causes compared")
            if result.outcome == "skipped":
                result.outcome, result.reason = "pass", ""
        elif _is_new(result.subject, old) and not all(_is_new(each.subject, old) for each in judged):
            result.outcome, result.reason = "inapplicable", "the baseline does not have this resource"
        elif result.outcome != "inconclusive":
            result.outcome, result.reason = (
                "inconclusive",
                "the baseline records no cause that this run observed",
            )


def _is_new(subject: str, old: Report) -> bool:
    return all(cause.subject != subject for cause in old.causes)


def _trace_sequences(results: list[Result]) -> None:
    """A sequence tries its area's promises again, so the area's first failure would explain its own."""
    first_in_area = {
        (r.area, r.subject): r.id for r in reversed(results) if r.outcome == "fail" and not r.follows
    }
    for result in results:
        if result.id.endswith(".sequence") and not result.follows and result.outcome != "pass":
            cause = first_in_area.get((result.area, result.subject))
            result.follows = cause if cause != result.id else None


def _trace_unreadable_refusals(results: list[Result]) -> None:
    """A refusal without a key breaks whichever requirement expected one."""
    envelope = every_refusal.envelope.id
    bare = {result.subject for result in results if result.id == envelope and result.outcome == "fail"}
    for result in results:
        last = result.finding.exchanges[-1] if result.finding and result.finding.exchanges else None
        keyless = last is not None and 400 <= (last.status or 0) < 500 and last.key is None
        if (
            keyless
            and result.subject in bare
            and not result.follows
            and result.id != envelope
            and result.area != "masking"
        ):
            result.follows = envelope
