"""Trying a target file out: what works, what would go untested, and what a run would cost."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import resources

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext
from conformance.engine import events, interruptions, workloads
from conformance.engine.interruptions import INTERRUPTED
from conformance.engine.plan import Plan, Task
from conformance.engine.run import Run
from conformance.errors import NoEvidence
from conformance.options import DEPTHS
from conformance.report.text import visible
from conformance.suites.api import offers
from conformance.suites.api.tryouts.controls import idle_controls
from conformance.transport.credentials import Credentials

# Requests and objects of one example, for a requirement that was not measured.
_USUAL_COST = (5, 1)


def check_target(plan: Plan) -> tuple[list[str], bool]:
    """The lines to show, and whether everything that is declared works. Raises UsageError or TargetError."""
    run, lines = Run(plan, events.log), [f"{plan.source.path} is a valid target file."]
    with interruptions.interruptible():
        try:
            run.prepare()
            if run.ready:
                lines += _operations(run.context)
                lines += _selectors(run.context)
                if not plan.options.no_controls:
                    lines += interruptions.to_the_end(lambda: list(_controls(run)), run.interrupt)
                lines += [*_untested(plan.tasks), *offers.lines(plan), *_costs(plan, run.context)]
        except KeyboardInterrupt:
            run.problems.append(INTERRUPTED)
        finally:
            summary = run.clean_up()
    unusable = [why for each in run.driver.capabilities.values() for why in each.unusable.values()]
    problems = dict.fromkeys(
        [*summary.problems, *unusable, *(f"not deleted: {each}" for each in summary.left)]
    )
    lines += [f"  Stays: {each}" for each in summary.kept]
    lines += ["", "To fix:", *(f"  {problem}" for problem in problems)] if problems else ["", "Ready to run."]
    return [visible(line) for line in lines], not problems


def _operations(run: RunContext) -> Iterator[str]:
    yield ""
    target = run.driver.target
    for name, resource in target.resources.items():
        unusable = run.driver.capabilities[name].unusable
        tried = [each.name for each in run.driver.calls[name].operations.values() if each.succeeds]
        callers = [each for each in target.callers if target.has_caller(each, name)]
        working = (
            [] if "create" in unusable else [each for each in (*tried, *callers) if each not in unusable]
        )
        yield f"{name}: " + (f"{', '.join(working)} work" if working else "cannot be used")
        for caller, (_, status, _) in run.driver.capabilities[name].proofs.items():
            if status >= 400:
                yield (
                    f"  Only a {status} shows that the {caller}'s credentials work, and an expired token"
                    " may get that too. A proof is surer."
                )
        if working and not resource.delete:
            yield "  It has no delete, so every object that a run makes will stay."


def _selectors(run: RunContext) -> Iterator[str]:
    """Those of the contract that find nothing. It may be the file that is wrong, or the API."""
    for name in run.driver.target.resources:
        with run.scope() as scope, suppress(NoEvidence):
            api = Api(scope, name)
            if not (api.has("create") and api.has("read") and api.contract.errors.has_envelope):
                continue
            absent = api.calls.read(api.absent(api.parameters()))
            nobody = api.owner.using(Credentials(), "no token")
            refusals = [answer for each in (api.owner, nobody) if (answer := each.send(absent)).shut_out]
            for advice in api.driver.misplaced_in(refusals):
                yield f"{name}: the contract does not fit its refusals; {advice}."


def _controls(run: Run) -> Iterator[str]:
    panel = run.context.inventory.controls
    works = {state.name: True for state in panel.every_state()}
    for state in panel.every_state():
        try:
            panel.switch_on(state)
        except NoEvidence as error:
            run.problems.append(str(error))
            works[state.name] = False
        finally:
            panel.release()
    if working := [name for name in works if works[name]]:
        yield f"controls: {', '.join(working)} switch on and off"
    run.problems += idle_controls(run.context, working)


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


def _costs(plan: Plan, run: RunContext) -> Iterator[str]:
    """From the mean requests and objects of one example, as measured on the reference server."""
    measured = json.loads((resources.files(__package__) / "costs.json").read_text(encoding="utf-8"))
    due, limit = workloads.workloads(plan.tasks, run), plan.target.limits.total
    yield from ("", f"A run would judge {sum(len(each.tasks) for each in due)} requirements, with about:")
    for depth in DEPTHS:
        requests = objects = 0.0
        at_depth = replace(run, options=replace(run.options, depth=depth))
        for workload in due:
            examples = len(workloads.schedule(workload, at_depth)[1])
            costs = measured.get(workload.lead.requirement.id, {})
            each = costs.get("quick" if run.inventory.caps.capped else depth, _USUAL_COST)
            requests, objects = requests + examples * each[0], objects + examples * each[1]
        over = (
            f"; more than limits.total ({limit}), so it would be incomplete"
            if limit and objects > limit
            else ""
        )
        yield f"  {depth:9}{requests:8,.0f} requests {objects:7,.0f} objects{over}"
