"""One self-contained HTML page, with no scripts and nothing to fetch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from conformance.report import curl, digest
from conformance.report.model import WHOLE_TARGET, Report, Result, ShownExchange
from conformance.report.text import counted, one_line, visible

_TEMPLATES = Path(__file__).with_name("templates")
# Beyond this many resources, the grid shows signs in place of words.
_ROOMY_COLUMNS = 4
SIGNS = {
    "pass": "✓",
    "fail": "✗",
    "warn": "!",
    "waived": "W",
    "skipped": "S",
    "inapplicable": "·",
    "untested": "U",
    "inconclusive": "?",
}


_LEGEND = {
    "pass": "held",
    "fail": "a must is broken",
    "warn": "a should is broken",
    "waived": "broken, and waived",
    "skipped": "skipped",
    "inapplicable": "does not apply",
    "untested": "could not be tried",
    "inconclusive": "tried, without evidence",
}


class Bar(NamedTuple):
    """One request of a race, placed in percent of the whole race."""

    exchange: ShownExchange
    left: float
    width: float


class Timeline(NamedTuple):
    bars: list[Bar]
    length_ms: float
    to_scale: bool = True


def render(report: Report) -> str:
    columns = _columns(report.results)
    dense = len(columns) > _ROOMY_COLUMNS
    tally = digest.tally(report.results)
    areas = {} if digest.never_started(report) else digest.by_area(report.results)
    run = report.run
    effort = f"{counted(report.requests, 'request')}, {counted(report.objects, 'object')}"
    troubles = tally.keys() - {"pass", "inapplicable"}
    template = _environment().get_template("page.html")
    return template.render(
        report=report,
        heading=f"{run.target or run.base_url or 'Target'} {run.target_version or ''}".strip(),
        style=Markup((_TEMPLATES / "page.css").read_text("utf-8")),
        facts=digest.identity(report) | {"Effort": f"{effort}, {run.seconds:.1f} s"},
        tally=tally,
        failures=digest.failures(report),
        eventful=troubles or report.problems or report.waivers or report.leftovers,
        columns=columns,
        density="dense" if dense else "roomy",
        grid={area: list(_rows(results, columns, dense=dense)) for area, results in areas.items()},
    )


def anchor(result: Result) -> str:
    return quote(f"{result.id}/{result.subject}", errors="backslashreplace")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.globals.update(
        digest=digest, curl=curl, signs=SIGNS, legend=_LEGEND, anchor=anchor, timelines=timelines
    )
    return environment


def _columns(results: Iterable[Result]) -> list[str]:
    """The resources, those with most violations first: on a wide grid the rest are out of sight."""
    subjects = digest.grouped(results, lambda result: result.subject)
    subjects.pop(WHOLE_TARGET, None)
    return sorted(subjects, key=lambda name: -sum(result.violated for result in subjects[name])) or [
        WHOLE_TARGET
    ]


def _rows(results: Iterable[Result], columns: list[str], *, dense: bool) -> Iterator[tuple[Result, Markup]]:
    for same in digest.grouped(results, lambda result: (result.id, result.subject == WHOLE_TARGET)).values():
        subjects = {result.subject: result for result in same}
        if WHOLE_TARGET in subjects:
            yield same[0], _cell(same[0], f"{same[0].outcome}, for the whole API", len(columns))
            continue
        cells = (
            _cell(result, "" if dense else result.outcome)
            if (result := subjects.get(name))
            else Markup("<td></td>")
            for name in columns
        )
        yield same[0], Markup().join(cells)


def _cell(result: Result, words: str, span: int | None = None) -> Markup:
    content = (
        Markup("<i>{}</i><span>{}</span>").format(SIGNS[result.outcome], words)
        if words
        else SIGNS[result.outcome]
    )
    if result.violated or (result.finding and result.outcome in ("waived", "inconclusive")):
        content = Markup('<a href="#{}">{}</a>').format(anchor(result), content)
    why = one_line(result.reason or "; ".join(result.notes), 200)
    title = f"{result.outcome}: {why}" if why else result.outcome
    colspan = Markup(f' colspan="{span}"') if span else ""
    return Markup('<td class="{}" title="{}"{}>{}</td>').format(result.outcome, title, colspan, content)


def timelines(exchanges: Sequence[ShownExchange]) -> list[Timeline]:
    if steps := [exchange for exchange in exchanges if exchange.step]:
        # Waits between steps are far longer than the overlaps that matter.
        moments = sorted({at for each in steps for at in (each.sent_ms, each.answered_ms) if at is not None})
        return [_timeline(steps, moments.index)._replace(to_scale=False)]
    races = groupby(exchanges, lambda exchange: exchange.raced)
    return [_timeline(list(race), float) for raced, race in races if raced]


def _timeline(exchanges: list[ShownExchange], place: Callable[[float], float]) -> Timeline:
    start = min(exchange.sent_ms for exchange in exchanges)
    end = max(max(exchange.sent_ms, exchange.answered_ms or 0) for exchange in exchanges)
    scale = 100 / (place(end) - place(start) or 1)
    bars = []
    for exchange in exchanges:
        left = place(exchange.sent_ms)
        right = place(end if exchange.answered_ms is None else exchange.answered_ms)
        bars.append(Bar(exchange, (left - place(start)) * scale, (right - left) * scale))
    return Timeline(bars, end - start)
