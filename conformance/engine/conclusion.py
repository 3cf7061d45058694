"""What can be said only once every task has reported."""

import shlex
from collections.abc import Iterable, Sequence

from conformance.authoring.requirements import Catalogue
from conformance.options import Options
from conformance.report.model import Finding, Result


def mark_violated(result: Result, finding: Finding) -> None:
    if not result.violated:
        result.outcome = "fail" if result.level == "must" else "warn"
        result.finding, result.reason, result.needs = finding, "", []


def trace_causes(results: Sequence[Result], catalogue: Catalogue) -> None:
    """Point each failure at the failed requirement that it builds on, so that the reader starts there."""
    failed = {(result.id, result.subject) for result in results if result.outcome == "fail"}

    def root(name: str, subject: str, seen: frozenset[str]) -> str | None:
        for base in catalogue[name].builds_on if name in catalogue else ():
            if base not in seen and (
                found := root(base, subject, seen | {name}) or ((base, subject) in failed and base)
            ):
                return found
        return None

    for result in results:
        if result.violated or result.outcome == "inconclusive":
            result.follows = root(result.id, result.subject, frozenset())


def add_rerun_commands(results: Iterable[Result], options: Options) -> None:
    for result in results:
        if result.violated or result.outcome == "inconclusive":
            names = filter(None, [result.id, result.finding.seen_during if result.finding else None])
            result.rerun = rerun_command(options, [("only", name) for name in names])


def rerun_command(options: Options, selection: Iterable[tuple[str, str]]) -> str:
    """Empty for a run that no command line started."""
    chosen = [*selection, ("seed", str(options.seed))]
    for name in ("depth", "rate", "concurrency"):
        if (value := getattr(options, name)) != getattr(Options, name):
            chosen.append((name, f"{value:g}" if isinstance(value, float) else str(value)))
    words = [word for name, value in chosen for word in (options.option_prefix + name, value)]
    words += [f"{options.option_prefix}no-controls"] * options.no_controls
    return shlex.join([*options.rerun, *words]) if options.rerun else ""
