"""What can be said only once every task has reported."""

import shlex
from collections.abc import Iterable

from conformance.authoring.catalogue import catalogue
from conformance.options import Options
from conformance.report import baseline
from conformance.report.model import Cause, Finding, LegacyForm, Report, Result
from conformance.spec.contract import Contract


def mark_violated(result: Result, finding: Finding) -> None:
    if not result.violated:
        result.outcome = "fail" if result.level == "must" else "warn"
        result.finding, result.reason = finding, ""


def compare_with_baseline(
    results: list[Result], old: Report, causes: list[Cause], legacy: list[LegacyForm], contract: Contract
) -> None:
    allowed = {name: refusal.key for name, refusal in contract.refusals.items()}
    judged = [
        result
        for result in results
        if result.id == "errors.baseline" and result.outcome in ("pass", "inconclusive")
    ]
    for result in judged:
        own = [cause for cause in causes if cause.subject == result.subject]
        forms = legacy if result is judged[0] else []
        if changes := baseline.changed_causes(old, own, forms, allowed):  # type: ignore[arg-type]
            more = f", and {len(changes) - 1} more" if len(changes) > 1 else ""
            mark_violated(
                result,
                Finding(
                    summary=f"{changes[0]}{more}", story=[str(change) for change in changes] if more else []
                ),
            )
        elif compared := baseline.comparable(old, own, forms):
            result.notes.append(f"{compared} causes compared")
        elif any(cause.subject in {each.subject for each in judged} for cause in old.causes):
            result.outcome, result.reason = "inapplicable", "the baseline does not have this resource"
        else:
            result.outcome, result.reason = (
                "inconclusive",
                "the baseline records no cause that this run observed",
            )


def trace_causes(results: list[Result]) -> None:
    """Point each failure at the failed requirement that it builds on, so that the reader starts there."""
    requirements = catalogue()
    failed = {(result.id, result.subject) for result in results if result.outcome == "fail"}

    def root(name: str, subject: str, seen: frozenset[str]) -> str | None:
        for base in requirements[name].builds_on if name in requirements else ():
            if base not in seen and (
                found := root(base, subject, seen | {name}) or ((base, subject) in failed and base)
            ):
                return found
        return None

    for result in results:
        if result.violated or result.outcome == "inconclusive":
            result.follows = root(result.id, result.subject, frozenset())
    first_in_area = {
        (r.area, r.subject): r.id for r in reversed(results) if r.outcome == "fail" and not r.follows
    }
    for result in results:
        if result.id.endswith(".sequence") and not result.follows and result.outcome != "pass":
            cause = first_in_area.get((result.area, result.subject))
            result.follows = cause if cause != result.id else None
    _trace_unreadable_refusals(results, failed)


def _trace_unreadable_refusals(results: list[Result], failed: set[tuple[str, str]]) -> None:
    """A refusal without a key breaks whichever requirement expected one."""
    for result in results:
        last = result.finding.exchanges[-1] if result.finding and result.finding.exchanges else None
        keyless = last is not None and 400 <= (last.status or 0) < 500 and last.key is None
        enveloped = ("errors.envelope", result.subject) not in failed
        if (
            keyless
            and not enveloped
            and not result.follows
            and result.id != "errors.envelope"
            and result.area != "masking"
        ):
            result.follows = "errors.envelope"


def add_rerun_commands(results: Iterable[Result], options: Options) -> None:
    prefix = options.option_prefix
    common = [f"{prefix}seed", str(options.seed)]
    for name in ("depth", "rate", "concurrency"):
        if (value := getattr(options, name)) != getattr(Options, name):
            common += [f"{prefix}{name}", f"{value:g}" if isinstance(value, float) else str(value)]
    common += [f"{prefix}no-controls"] * options.no_controls
    for result in results:
        if result.violated or result.outcome == "inconclusive":
            during = result.finding.seen_during if result.finding else None
            selection = [result.id, during] if during else [result.id]
            words = [word for name in selection for word in (f"{prefix}only", name)]
            if result.id == "errors.baseline" and options.baseline:
                words = [f"{prefix}baseline", options.baseline]
            result.rerun = shlex.join([*options.rerun, *words, *common, *options.rerun_tail])
