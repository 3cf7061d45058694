"""From tasks to what is really run, now that the preflight has shown what works."""

import random
from collections.abc import Iterable
from itertools import chain, repeat, zip_longest

from conformance.authoring.context import RunContext
from conformance.engine.attempts import Workload
from conformance.engine.drawing import Example
from conformance.engine.plan import Task

QUICK_CASES = 3
# Of a requirement's examples on its first operation, the share that each further one gets.
FURTHER_OPERATIONS = 0.5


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


def schedule(workload: Workload, run: RunContext) -> tuple[list[Example], list[int]]:
    """The cases, and for each example the position of its own."""
    cases: list[Example] = []
    turns: list[list[int]] = []
    for group in _cases_by_operation(workload, run):
        share = FURTHER_OPERATIONS if cases else 1
        examples = workload.lead.examples(len(group), run.options.depth, share)
        turns.append([len(cases) + number % len(group) for number in range(examples)])
        cases += group
    return cases, [case for round in zip_longest(*turns) for case in round if case is not None]


def _cases_by_operation(workload: Workload, run: RunContext) -> list[list[Example]]:
    task, requirement = workload.lead, workload.lead.requirement
    if not (requirement.cases or requirement.operations):
        return [[{}]]
    groups: list[list[Example]] = [[{}]]
    with run.scope() as scope:
        api = task.suite.api(scope, workload.resource)
        if requirement.operations:
            name, operations = requirement.operations
            groups = [[{name: each}] for each in operations(api)]
        if requirement.cases:
            name, make = requirement.cases
            groups = [[{**given, name: case} for case in make(api, *given.values())] for (given,) in groups]
    wanted = QUICK_CASES * len(workload.tasks)
    if run.options.depth != "quick" or not requirement.weight:
        return groups
    # Each requirement takes other cases, so that together they still meet most kinds of refusal.
    sample = random.Random(f"{run.options.seed} {task.name}").sample
    sizes = chain([wanted], repeat(1))
    return [
        sample(each, size) if len(each) > size else each for each, size in zip(groups, sizes, strict=False)
    ]
