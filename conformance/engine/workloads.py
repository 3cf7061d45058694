"""From tasks to what is really run, now that the preflight has shown what works."""

import random
from collections.abc import Iterable

from conformance.authoring.context import RunContext
from conformance.engine.attempts import Workload
from conformance.engine.drawing import Example
from conformance.engine.plan import Task

QUICK_CASES = 3


def resource_of(task: Task, run: RunContext) -> str:
    """A requirement on the whole target calls through the first resource that works."""
    if not task.requirement.whole_target:
        return task.subject
    capabilities = run.driver.capabilities
    return min(capabilities, key=lambda name: "create" in capabilities[name].unusable)


def obstacle(task: Task, run: RunContext) -> str | None:
    """Why something that the task relies on does not work."""
    unusable = run.driver.capabilities[resource_of(task, run)].unusable
    relied_on = ("create", *(need.relies_on or "" for need in task.requirement.needs))
    return next((unusable[name] for name in relied_on if name in unusable), None)


def sharing_key(task: Task) -> object:
    """Invariants that are provoked in the same way share a workload, so that no probe is sent for each of
    them.
    """
    return (task.requirement.scenario, task.subject) if task.requirement.otherwise else task


def workloads(tasks: Iterable[Task], run: RunContext) -> list[Workload]:
    groups: dict[object, list[Task]] = {}
    for task in tasks:
        if task.settled is None and not obstacle(task, run):
            groups.setdefault(sharing_key(task), []).append(task)
    return [Workload(tuple(group), resource_of(group[0], run)) for group in groups.values()]


def cases_of(workload: Workload, run: RunContext) -> list[Example]:
    task = workload.lead
    if task.requirement.cases is None:
        return [{}]
    name, make = task.requirement.cases
    with run.scope() as scope:
        cases: list[Example] = [{name: case} for case in make(task.suite.api(scope, workload.resource))]
    wanted = QUICK_CASES * len(workload.tasks)
    if run.options.depth == "quick" and task.requirement.weight and len(cases) > wanted:
        # Each requirement takes other cases, so that together they still meet most kinds of refusal.
        return random.Random(f"{run.options.seed} {task.name}").sample(cases, wanted)
    return cases
