"""A summary for a CI job's page.

Whatever a server or a user wrote stands in code spans or fences: backslashes do not stop the
links and mentions that such pages add by themselves.
"""

import re
from collections.abc import Iterable

from conformance.report import digest, plain
from conformance.report.model import Report
from conformance.report.text import one_line

# GitHub drops a job summary of more than 1 MiB.
MAX_FAILURES = 20


def render(report: Report) -> str:
    facts = (f"{name}: {_code(value)}" for name, value in digest.identity(report).items())
    blocks = [f"## API conformance: {report.verdict.upper()}", digest.meaning(report), " · ".join(facts)]
    if report.problems:
        blocks.append(_fenced(plain.problem_lines(report)))
    if report.results and not digest.never_started(report):
        blocks.append(_table(report))
    failures = digest.failures(report)
    for failure in failures[:MAX_FAILURES]:
        first = failure.results[0]
        blocks.append(f"### {first.outcome.upper()} {_code(digest.titles(failure.results))}")
        blocks.append(_fenced(list(plain.failure_lines(failure, report.run.base_url))[1:]))
    if rest := failures[MAX_FAILURES:]:
        names = ", ".join(_code(failure.results[0].id) for failure in rest)
        blocks.append(f"Also broken, and shown in `report.html`: {names}")
    for heading, lines in plain.sections(report).items():
        blocks += [f"### {heading}", _fenced(lines)]
    return "\n\n".join(blocks) + "\n"


def _table(report: Report) -> str:
    outcomes = digest.tally(report.results)
    rows = [["area", *outcomes], ["---", *("---:" for _ in outcomes)]]
    for area, results in digest.by_area(report.results).items():
        counts = digest.tally(results)
        rows.append([_code(area).replace("|", r"\|"), *(str(counts.get(name, "")) for name in outcomes)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    line = one_line(text)
    ticks, space = _ticks(line, 1), " " if "`" in line else ""
    return f"{ticks}{space}{line}{space}{ticks}"


def _fenced(lines: Iterable[plain.Line]) -> str:
    text = plain.as_text(lines)
    fence = _ticks(text, 3)
    return f"{fence}text\n{text}\n{fence}"
