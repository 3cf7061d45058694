"""The report in a terminal."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from conformance.report import digest, plain
from conformance.report.model import Report, Result
from conformance.report.text import one_line


def show(lines: Iterable[plain.Line], console: Console) -> None:
    # A pipe on Windows may not take every character. Soft wrapping keeps commands whole.
    for line in lines:
        text = line.text.encode(console.encoding, "backslashreplace").decode(console.encoding)
        console.print(Text(text, line.style), soft_wrap=True)


def render(report: Report, console: Console, directory: str | None = None) -> None:
    gap = plain.Line("")
    if not digest.never_started(report):
        if report.results:
            console.print(_table(report))
        for failure in digest.failures(report):
            show([gap, *plain.failure_lines(failure, report.run.base_url)], console)
    for heading, lines in plain.sections(report).items():
        show([gap, plain.Line(heading, "bold"), *lines], console)
    show(
        [gap, *plain.condition_lines(report), *plain.problem_lines(report), plain.verdict_line(report)],
        console,
    )
    if directory is not None:
        show([plain.Line(f"Reports: {directory}")], console)


def _table(report: Report) -> Table:
    outcomes = digest.tally(report.results)
    table = Table("area", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for outcome in outcomes:
        heading = "n/a" if outcome == "inapplicable" else outcome  # so that all fit in 80 columns
        table.add_column(heading, justify="right", style=plain.STYLES.get(outcome, "dim"), overflow="fold")
    for area, results in digest.by_area(report.results).items():
        counts = digest.tally(results)
        table.add_row(Text(one_line(area)), *(str(counts.get(outcome, "")) for outcome in outcomes))
    return table


def failure_text(result: Result, report_or_variables: Report | Iterable[str] | None = None) -> str:
    """One result in full, as plain text. Given the report, addresses lose the target's origin."""
    base_url = report_or_variables.run.base_url if isinstance(report_or_variables, Report) else ""
    return plain.as_text(plain.result_lines(result, base_url))
