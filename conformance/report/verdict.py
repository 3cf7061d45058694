"""From results to a verdict: waivers first, then the rule that no evidence is never a pass."""

import datetime
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from conformance.report.model import Result, Verdict, WaiverNote
from conformance.spec.target import Waiver


def apply_waivers(
    results: Sequence[Result],
    waivers: Iterable[Waiver],
    today: datetime.date,
    known_ids: Collection[str] = (),
) -> list[WaiverNote]:
    """Turn the violations that a waiver in force covers into `waived`, and say what each waiver did."""
    # States come first, so that a violation counts for each of two waivers that overlap.
    notes = [
        WaiverNote(**waiver.model_dump(), state=_state(waiver, results, today, known_ids))
        for waiver in waivers
    ]
    for note in notes:
        for result in results:
            if note.state == "used" and result.violated and _covers(note, result):
                result.outcome, result.reason = "waived", note.reason
    return notes


def _names(waiver: Waiver | WaiverNote, requirement: str) -> bool:
    return waiver.id in (requirement, requirement.partition(".")[0])


def _covers(waiver: Waiver | WaiverNote, result: Result) -> bool:
    return _names(waiver, result.id) and waiver.resource in (None, result.subject)


def _state(
    waiver: Waiver, results: Sequence[Result], today: datetime.date, known_ids: Collection[str]
) -> Literal["used", "expired", "unmatched", "passing", "unused"]:
    covered = [result for result in results if _covers(waiver, result)]
    not_selected = set(known_ids) - {result.id for result in results}
    if not covered and not any(_names(waiver, requirement) for requirement in not_selected):
        return "unmatched"
    if waiver.expires < today:
        return "expired"
    if any(result.violated for result in covered):
        return "used"
    outcomes = {result.outcome for result in covered}
    return "passing" if outcomes - {"inapplicable", "skipped"} == {"pass"} else "unused"


def fails(result: Result, *, strict: bool) -> bool:
    """Whether this result makes the verdict `fail`."""
    return result.outcome == "fail" or (strict and result.outcome == "warn")


def lacks_evidence(result: Result, *, strict: bool) -> bool:
    """Whether this result keeps the verdict from `pass` without being a violation."""
    return result.outcome in ("untested", "inconclusive") and (strict or result.level == "must")


def verdict(results: Sequence[Result], *, strict: bool, problems: Collection[str]) -> Verdict:
    if any(fails(result, strict=strict) for result in results):
        return "fail"
    if problems or any(lacks_evidence(result, strict=strict) for result in results):
        return "incomplete"
    return "pass" if any(result.outcome == "pass" for result in results) else "incomplete"
