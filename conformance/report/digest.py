"""What a reader needs from a report, grouped the same way for every format."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar, get_args

from conformance.report.model import WHOLE_TARGET, Outcome, Report, Result, ShownExchange, WaiverNote
from conformance.report.text import counted, some
from conformance.spec.areas import AREAS

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
JUDGED: tuple[Outcome, ...] = ("pass", "fail", "warn", "waived")
BASES = {
    "stated": "stated by the contract",
    "inferred": "follows from the contract",
    "hardening": "hardening, beyond the contract",
}
_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def having(report: Report, *outcomes: Outcome) -> list[Result]:
    return [result for result in report.results if result.outcome in outcomes]


def by_area(results: Iterable[Result]) -> dict[str, list[Result]]:
    """In the catalogue's order, with a user's own areas last."""
    areas = grouped(results, lambda result: result.area)
    return {area: areas[area] for area in (*AREAS, *areas) if area in areas}


def tally(results: Iterable[Result]) -> dict[Outcome, int]:
    counts = Counter(result.outcome for result in results)
    return {outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]}


def never_started(report: Report) -> bool:
    return bool(report.problems) and not having(report, *JUDGED)


def title(result: Result) -> str:
    return result.id if result.subject == WHOLE_TARGET else f"{result.id} on {result.subject}"


def titles(results: Iterable[Result], ids: int = 6) -> str:
    """Names a set of results in a line, however many there are."""
    members = list(results)
    subjects = [result.subject for result in members if result.subject != WHOLE_TARGET]
    return some((result.id for result in members), ids) + (f" on {some(subjects)}" if subjects else "")


def address(url: str, base_url: str) -> str:
    """The address without its origin, where that is the target's."""
    origin = "/".join(base_url.split("/")[:3])
    return url.removeprefix(origin) if url.startswith(f"{origin}/") else url


@dataclass
class Failure:
    """One broken requirement, with all that it probably explains."""

    results: list[Result]
    followers: list[Result] = field(default_factory=list)


def failures(report: Report) -> list[Failure]:
    """Every violation is in exactly one. Failures come before warnings."""
    violations = sorted(having(report, "fail", "warn"), key=lambda result: result.outcome != "fail")
    roots = grouped((result for result in violations if not result.follows), lambda result: result.id)
    found = {requirement: Failure(results) for requirement, results in roots.items()}
    parents = {result.id: result.follows for result in violations if result.follows}
    for result in violations + having(report, "inconclusive"):
        if not result.follows:
            continue
        cause, seen = result.follows, {result.id}
        while cause not in found and cause in parents and cause not in seen:
            seen.add(cause)
            cause = parents[cause]
        # A mere warning must not hide a failure beneath it.
        if cause in found and (result.outcome != "fail" or found[cause].results[0].outcome == "fail"):
            found[cause].followers.append(result)
        elif result.violated:
            found.setdefault(result.id, Failure([])).results.append(result)
    return sorted(found.values(), key=lambda failure: failure.results[0].outcome != "fail")


def by_reason(results: Iterable[Result]) -> dict[str, list[Result]]:
    return grouped(results, lambda result: result.reason or "no reason was recorded")


def unexplained(report: Report) -> list[Result]:
    """The inconclusive results that no failure accounts for."""
    explained = {id(result) for failure in failures(report) for result in failure.followers}
    return [result for result in having(report, "inconclusive") if id(result) not in explained]


def by_need(report: Report) -> dict[str, list[Result]]:
    """Each piece of TOML with the untested results that wait for it, the most useful first."""
    needs: dict[str, list[Result]] = {}
    for result in having(report, "untested"):
        for need in result.needs:
            needs.setdefault(need.strip(), []).append(result)
    return dict(sorted(needs.items(), key=lambda entry: -len(entry[1])))


def folded(exchanges: Iterable[ShownExchange]) -> list[list[ShownExchange]]:
    """The exchanges in order, with those of one race that were answered alike in one list."""
    folds: list[list[ShownExchange]] = []
    for raced, neighbours in groupby(exchanges, lambda exchange: exchange.raced):
        if raced:
            folds.extend(grouped(neighbours, _likeness).values())
        else:
            folds.extend([exchange] for exchange in neighbours)
    return folds


def _likeness(exchange: ShownExchange) -> tuple[object, ...]:
    path = exchange.url.partition("?")[0]  # signed copies differ in their queries
    return exchange.side, exchange.caller, exchange.method, path, exchange.status, exchange.key, exchange.note


def waiver_text(note: WaiverNote) -> str:
    state = {
        "used": f"waived until {note.expires}",
        "expired": f"EXPIRED after {note.expires} and waives nothing",
        "unmatched": "matches no requirement; correct or remove it",
        "passing": "now passes; remove the waiver",
        "unused": "not judged in this run",
    }[note.state]
    return f"{note.id}{f' on {note.resource}' if note.resource else ''}: {state} ({note.reason})"


def meaning(report: Report) -> str:
    """Why the verdict is what it is, in a sentence."""
    if report.verdict == "fail":
        return "A violation was observed."
    if report.verdict == "pass":
        excused = ", or is waived or skipped" if having(report, "waived", "skipped") else ""
        return f"Every {'selected ' if report.run.selection else ''}must that applies held{excused}."
    if report.problems:
        return "The run did not end cleanly." if report.leftovers else "The run could not finish."
    if having(report, "untested", "inconclusive"):
        return "Some promises have no evidence."
    return "No requirement was shown to hold."


def effort(report: Report) -> str:
    line = f"seed {report.seed}, {counted(report.requests, 'request')}, {report.run.seconds:.1f} s"
    return f"{line}, run {report.run.id}" if report.run.id else line


def conditions(report: Report) -> dict[str, str]:
    """How much noise was met, how much was retried, and at what load the run settled."""
    met = report.conditions
    if met is None or not met.concurrency:
        return {}
    noise = "none"
    if total := sum(met.disturbances.values()):
        kinds = ", ".join(f"{count} × {kind}" for kind, count in met.disturbances.items())
        noise = f"{total} of {counted(report.requests, 'request')} disturbed ({kinds})"
    if met.lag:
        noise += f"; reads trailed writes by {met.lag:g} s or more"
    if met.resent or met.redrawn:
        noise += f"; {counted(met.resent, 'request')} and {counted(met.redrawn, 'example')} retried"
    load = f"settled at {counted(met.concurrency, 'example')} at once, of at most {met.ceiling}"
    return {"Noise": noise, "Load": f"{load}; {met.contention.summary}" if met.contention else load}


def identity(report: Report) -> dict[str, str]:
    run = report.run
    facts = {
        "Target": run.target,
        "Target version": run.target_version,
        "Address": run.base_url,
        "Contract": run.contract,
        "Command": f"conformance {run.command}"
        + (" --strict" if run.strict else "")
        + ("" if run.controls else " --no-controls"),
        "Selection": ", ".join(run.selection) or "everything",
        "Depth": run.depth,
        "Seed": str(report.seed),
        "Started": run.started and run.started.isoformat(" ", "seconds"),
        "Suite version": run.suite_version,
        "Run": run.id,
        **conditions(report),
    }
    return {name: value for name, value in facts.items() if value}
