"""A report as short, safe lines of text: shared by the terminal, Markdown and JUnit."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from conformance.report import digest
from conformance.report.model import Finding, Report, Result, ShownExchange
from conformance.report.text import counted, one_line, some, visible

MAX_ENTRIES = 12
MAX_BODY = 240
STYLES = {"pass": "green", "fail": "red", "warn": "yellow", "untested": "yellow", "inconclusive": "yellow"}
_ROUTINE_HEADERS = {"host", "user-agent", "content-length", "connection", "authorization"}
_ROUTINE_VALUES = {"*/*", "application/json", "application/json, */*;q=0.5", "identity"}
_TELLING_HEADERS = {"etag", "retry-after"}


class Line(NamedTuple):
    text: str
    style: str = ""


def _line(text: str, style: str = "") -> Line:
    return Line(one_line(text), style)


def as_text(lines: Iterable[Line]) -> str:
    return "\n".join(line.text for line in lines)


def _capped(entries: list[list[Line]], limit: int = MAX_ENTRIES) -> Iterator[Line]:
    for entry in entries[:limit]:
        yield from entry
    if len(entries) > limit:
        yield Line(f"  # and {len(entries) - limit} more, in report.html", "dim")


def _exchange(alike: list[ShownExchange], summary: str, base_url: str) -> Iterator[Line]:
    first = alike[0]
    who = "at the origin" if first.side == "origin" else f"as {first.caller}"
    race = f", {len(alike)} × in a race" if first.raced else ""
    yield _line(f"    > {first.method} {digest.address(first.url, base_url)}  ({who}{race})", "cyan")
    for name, value in first.request_headers.items():
        if name.lower() not in _ROUTINE_HEADERS and value not in _ROUTINE_VALUES:
            yield _line(f"    >   {name}: {one_line(value, MAX_BODY)}", "dim")
    if first.request_body:
        yield _line(f"    >   {one_line(first.request_body, MAX_BODY)}", "dim")
    answer = [str(first.status or "no answer"), first.key, first.note and f"({first.note})"]
    if ids := some((exchange.correlation for exchange in alike if exchange.correlation), 3):
        answer.append(f"[correlation {ids}]")
    yield _line(f"    < {' '.join(filter(None, answer))}", "bold")
    for name, value in first.response_headers.items():
        blamed = name.lower() in summary.lower().split() and name.lower() not in _ROUTINE_HEADERS
        if name.lower() in _TELLING_HEADERS or blamed:
            yield _line(f"    <   {name}: {one_line(value, MAX_BODY)}", "dim")
    if first.response_body:
        bodies = len({exchange.response_body for exchange in alike})
        others = f"  (one of {bodies} different bodies)" if bodies > 1 else ""
        yield _line(f"    <   {one_line(first.response_body, MAX_BODY)}{others}", "dim")


def _finding(finding: Finding, base_url: str) -> Iterator[Line]:
    yield _line(f"  Happened: {finding.summary}")
    if finding.seen_during:
        yield _line(f"  Seen in:  the traffic of {finding.seen_during}")
    if finding.example:
        values = (f"{name} = {one_line(value, MAX_BODY)}" for name, value in finding.example.items())
        yield _line(f"  Example:  {', '.join(values)}")
    for number, step in enumerate(finding.story, 1):
        yield _line(f"    {number}. {step}")
    folds = digest.folded(finding.exchanges)
    # The violation is at the end, so that is the part to keep.
    if len(folds) > MAX_ENTRIES:
        yield Line(f"    ({counted(len(folds) - MAX_ENTRIES, 'earlier exchange')} in report.html)", "dim")
    for alike in folds[-MAX_ENTRIES:]:
        yield from _exchange(alike, finding.summary, base_url)


def result_lines(result: Result, base_url: str = "") -> Iterator[Line]:
    style = f"bold {STYLES.get(result.outcome, '')}"
    yield _line(f"{result.outcome.upper()} {digest.title(result)}", style)
    if result.promise:
        yield _line(f"  Promise:  {result.promise} ({result.level}; {digest.BASES[result.basis]})")
    if result.reason:
        yield _line(f"  Reason:   {result.reason}")
    if result.follows:
        yield _line(f"  Probably follows from {result.follows}")
    if result.finding:
        yield from _finding(result.finding, base_url)
    if result.notes:
        yield _line(f"  Notes:    {'; '.join(result.notes)}", "dim")
    for need in result.needs:
        yield Line(visible(need.strip()))
    if result.rerun:
        yield Line(f"  Rerun:    {visible(result.rerun)}")


def failure_lines(failure: digest.Failure, base_url: str) -> Iterator[Line]:
    first, *others = failure.results
    yield from result_lines(first, base_url)
    if others:
        yield _line(f"  Also on:  {some(result.subject for result in others)}")
    if failure.followers:
        yield Line("  Probably because of this:")
        groups = digest.grouped(failure.followers, lambda result: (result.outcome, result.id))
        yield from _capped(
            [[_line(f"    {outcome} {digest.titles(group)}")] for (outcome, _), group in groups.items()]
        )


def _reasons(results: Iterable[Result], prefix: str = "  ") -> list[list[Line]]:
    return [
        [_line(f"{prefix}{digest.titles(group)}: {reason}")]
        for reason, group in digest.by_reason(results).items()
    ]


def _untested(report: Report) -> list[list[Line]]:
    """All of it is TOML or a comment, so that the whole section can be pasted."""
    needs = [
        [_line(f"# for {digest.titles(results)}", "dim"), Line(visible(need))]
        for need, results in digest.by_need(report).items()
    ]
    return (
        _reasons((result for result in digest.having(report, "untested") if not result.needs), "# ") + needs
    )


def problem_lines(report: Report) -> list[Line]:
    entries = [[_line(f"Problem: {problem}", "bold red")] for problem in dict.fromkeys(report.problems)]
    return list(_capped(entries))


def sections(report: Report) -> dict[str, list[Line]]:
    """All that follows the failures, under its heading."""
    if digest.never_started(report):
        report = report.model_copy(update={"results": [], "waivers": []})
    waivers = sorted(report.waivers, key=lambda note: note.state in ("used", "unused"))
    entries = {
        "Untested: what the target file lacks": _untested(report),
        "Inconclusive": _reasons(digest.unexplained(report)),
        "Skipped": _reasons(digest.having(report, "skipped")),
        "Left out": [
            [_line(f"  {line}")]
            for line in dict.fromkeys(line for each in report.results for line in each.omissions)
        ],
        "Waivers": [
            [_line(f"  {digest.waiver_text(note)}", "" if note.state in ("used", "unused") else "yellow")]
            for note in waivers
        ],
        "Left on the target: `conformance sweep` tries again": [
            [_line(f"  {leftover}")] for leftover in report.leftovers
        ],
    }
    return {heading: list(_capped(found)) for heading, found in entries.items() if found}


def condition_lines(report: Report) -> list[Line]:
    return [_line(f"{name}: {text}", "dim") for name, text in digest.conditions(report).items()]


def verdict_line(report: Report) -> Line:
    style = f"bold {STYLES.get(report.verdict, 'yellow')}"
    return _line(f"{report.verdict.upper()}: {digest.meaning(report)} ({digest.effort(report)})", style)
