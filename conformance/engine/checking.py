"""Trying a target file out: what works, what would go untested, and what a run would cost."""

import json
import signal
from collections.abc import Iterator
from importlib import resources

from conformance.authoring.context import Site
from conformance.authoring.outcomes import NoEvidence
from conformance.engine import evidence, housekeeping
from conformance.engine.plan import Task
from conformance.engine.run import Run, problems_of
from conformance.engine.runner import cases_of
from conformance.options import DEPTHS
from conformance.report.text import visible


def check_target(run: Run) -> tuple[list[str], bool]:
    """The lines to show, and whether everything that is declared works."""
    run.check()
    site, lines = run.site, [f"{run.source.path} is a valid target file."]
    with housekeeping.signals(signal.default_int_handler):
        try:
            run.prepare()
            if run.ready:
                lines += _operations(site)
                lines += _controls(site) if not run.options.no_controls else []
                lines += _untested(run.tasks)
                lines += _costs(site, [task for task in run.tasks if task.settled is None])
        finally:
            run.clean_up()
    faults = [fault for profile in site.profiles.values() for fault in profile.faults.values()]
    problems = dict.fromkeys(
        [*problems_of(site), *faults, *(f"not deleted: {each}" for each in run.leftovers)]
    )
    lines += ["", "To fix:", *(f"  {problem}" for problem in problems)] if problems else ["", "Ready to run."]
    return [visible(line) for line in lines], not problems


def _operations(site: Site) -> Iterator[str]:
    yield ""
    for name, resource in site.target.resources.items():
        faults = site.profiles[name].faults
        tried = [
            each for each in (*resource.operations(), *site.target.callers) if not each.startswith("probes")
        ]
        working = [] if "create" in faults else [each for each in tried if each not in faults]
        yield f"{name}: " + (f"{', '.join(working)} work" if working else "cannot be used")
        if working and not resource.delete:
            yield "  It has no delete, so every object that a run makes will stay."


def _controls(site: Site) -> Iterator[str]:
    states = site.switchboard.every_state()
    failed = set()
    for state in states:
        try:
            site.switchboard.switch_on(state)
        except NoEvidence as error:
            site.problems.append(evidence.clean(site, str(error)))
            failed.add(state["name"])
        finally:
            site.switchboard.release()
    if working := [name for name in dict.fromkeys(state["name"] for state in states) if name not in failed]:
        yield f"controls: {', '.join(working)} switch on and off"


def _untested(tasks: list[Task]) -> Iterator[str]:
    waiting: dict[str, dict[str, None]] = {}
    for task in tasks:
        if task.settled and task.settled.outcome == "untested":
            for lines in task.settled.needs:
                waiting.setdefault(lines, {})[task.requirement.id] = None
    if waiting:
        yield from (
            "",
            "Some requirements would go untested. Add these at the end of the file, or use [skip]:",
        )
    for lines, names in waiting.items():
        yield from ("", f"# For {', '.join(names)}", *lines.splitlines())


def _costs(site: Site, tasks: list[Task]) -> Iterator[str]:
    """From the mean requests and objects of one example, as measured on the reference server."""
    measured = json.loads((resources.files("conformance.engine") / "costs.json").read_text(encoding="utf-8"))
    yield from ("", f"A run would judge {len(tasks)} requirements, with about:")
    limit = site.target.limits.total
    for depth in DEPTHS:
        site.depth = depth
        requests = objects = 0.0
        for task in tasks:
            cases = len(cases_of(site, task))
            examples = task.examples(cases, depth) if cases else 0
            each = measured.get(task.requirement.id, {}).get("quick" if site.budget.capped else depth, (5, 1))
            requests, objects = requests + examples * each[0], objects + examples * each[1]
        over = (
            f"; more than limits.total ({limit}), so it would be incomplete"
            if limit and objects > limit
            else ""
        )
        yield f"  {depth:9}{requests:8,.0f} requests {objects:7,.0f} objects{over}"
