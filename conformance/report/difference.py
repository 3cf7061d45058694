"""What changed between two reports."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from conformance.report import digest
from conformance.report.baseline import Change, changed_causes
from conformance.report.model import Report, Result
from conformance.report.plain import Line
from conformance.report.text import counted, one_line


class Move(NamedTuple):
    """A result whose outcome changed; "absent" stands for a report without it."""

    result: Result
    before: str
    after: str


@dataclass
class Difference:
    verdicts: tuple[str, str]
    changes: list[Change]
    problems: list[str]
    """What stopped the new run, if nothing stopped the old one."""
    broken: list[Move] = field(default_factory=list)
    lost: list[Move] = field(default_factory=list)
    fixed: list[Move] = field(default_factory=list)
    other: list[Move] = field(default_factory=list)

    @property
    def regressed(self) -> bool:
        stopped_passing = self.verdicts[0] == "pass" and self.verdicts[1] != "pass"
        return stopped_passing or bool(self.broken or self.changes or self.lost or self.problems)


def compare(old: Report, new: Report) -> Difference:
    # A report does not hold its contract. A second key beside a surviving one is for the run to judge.
    refusals = digest.grouped(new.causes, lambda cause: cause.cause.partition("/")[0])
    keys = {refusal: {cause.key for cause in causes if cause.key} for refusal, causes in refusals.items()}
    found = Difference(
        (old.verdict, new.verdict),
        changed_causes(old, new.causes, new.legacy, keys),
        [] if old.problems else new.problems,
    )
    before, after = _by_name(old), _by_name(new)
    for name, result in (before | after).items():
        was, now = (results[name].outcome if name in results else "absent" for results in (before, after))
        if was != now:
            _kind(found, was, now).append(Move(result, was, now))
    return found


def _by_name(report: Report) -> dict[tuple[str, str], Result]:
    """If a merged file holds a result twice, the pass gives way."""
    groups = digest.grouped(report.results, lambda result: (result.id, result.subject))
    return {name: max(same, key=lambda r: (r.violated, r.outcome != "pass")) for name, same in groups.items()}


def _kind(found: Difference, was: str, now: str) -> list[Move]:
    if now == "fail" or (now == "warn" and was != "fail"):
        return found.broken
    if was in digest.JUDGED and now not in digest.JUDGED:
        return found.lost
    return found.fixed if was in digest.JUDGED and now == "pass" else found.other


def lines(found: Difference) -> Iterator[Line]:
    sections = {
        "Newly broken": list(_moves(found.broken)),
        "Changed keys": [str(change) for change in found.changes],
        "Lost coverage": list(_moves(found.lost)),
        "The new run did not finish": found.problems,
        "Newly fixed": list(_moves(found.fixed)),
        "Other changes": list(_moves(found.other)),
    }
    for heading, entries in sections.items():
        if entries:
            yield Line(heading, "bold")
            yield from (Line(f"  {one_line(entry)}") for entry in entries)
            yield Line("")
    was, now = found.verdicts
    verdict = f"The verdict is still {now}." if was == now else f"The verdict was {was} and is now {now}."
    if found.regressed:
        counts = f"{len(found.broken)} newly broken, {counted(len(found.changes), 'changed key')}"
        yield Line(f"REGRESSION: {counts}, {len(found.lost)} no longer judged. {verdict}", "bold red")
    else:
        changed = was != now or any(sections.values())
        yield Line(f"{'No regression' if changed else 'Nothing changed'}. {verdict}")


def _moves(moves: list[Move]) -> Iterator[str]:
    """One line for a requirement that moved alike on several subjects; one for an area that came or went."""

    def likeness(move: Move) -> tuple[str, str, str]:
        wholesale = move.after not in ("fail", "warn") and not {move.before, move.after} <= {*digest.JUDGED}
        return f"{move.result.area} {move.result.reason}" if wholesale else move.result.id, *move[1:]

    for (_, was, now), alike in digest.grouped(moves, likeness).items():
        first = alike[0].result
        why = first.reason or (first.finding.summary if first.finding else "")
        detail = f" ({why})" if why and now != "absent" else ""
        names = digest.titles((move.result for move in alike), ids=len(alike))
        yield f"{names}: was {was}, now {now}{detail}"
