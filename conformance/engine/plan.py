"""Which requirement is judged on which subject, and which cannot be."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from conformance.authoring.catalogue import Requirement, catalogue
from conformance.authoring.context import Site
from conformance.authoring.needs import Subject
from conformance.options import Options, UsageError
from conformance.report.model import WHOLE_TARGET, Result
from conformance.spec.areas import AREAS, COMMAND_AREAS
from conformance.spec.consistency import suggestion
from conformance.spec.loading import Source, TargetError
from conformance.spec.target import Target

EXAMPLES = {"quick": 1, "standard": 6, "deep": 60}
ROUNDS_OF_CASES = {"quick": 1, "standard": 1, "deep": 6}


@dataclass(frozen=True, eq=False)
class Task:
    requirement: Requirement
    subject: str
    resource: str
    """Through which it calls; the first one, for a requirement on the whole target."""
    settled: Result | None = None
    """The result, where it is known without sending anything."""

    @property
    def name(self) -> str:
        return f"{self.requirement.id}[{self.subject}]"

    @property
    def exclusive(self) -> bool:
        return self.settled is None and (self.requirement.alone or bool(self.requirement.controls))

    def result(self, outcome: Any, **details: Any) -> Result:
        return describe(self.requirement, self.subject, outcome, **details)

    def examples(self, cases: int, depth: str) -> int:
        weight = self.requirement.weight
        if not weight:
            return cases
        # A round of cases is a switch of the whole target, too slow to repeat.
        rounds = 1 if self.exclusive else ROUNDS_OF_CASES[depth]
        return max(cases * rounds, round(weight * EXAMPLES[depth]))


def describe(requirement: Requirement, subject: str, outcome: Any, **details: Any) -> Result:
    about: dict[str, Any] = {
        "id": requirement.id,
        "level": requirement.level,
        "promise": requirement.promise,
        "basis": requirement.basis,
    }
    return Result(**about, subject=subject, outcome=outcome, **details)


def covers(name: str, requirement: Requirement) -> bool:
    return name in (requirement.id, requirement.area)


def check_names(source: Source, target: Target, options: Options) -> None:
    requirements = catalogue()
    known = {*requirements, *AREAS, *(requirement.area for requirement in requirements.values())}
    for name in options.only:
        if name not in known:
            raise UsageError(
                f"{options.option_prefix}only: {name!r} is no area or requirement{suggestion(name, known)}"
            )
    if options.only and not any(_selected(requirement, options) for requirement in requirements.values()):
        raise UsageError(
            f"{options.option_prefix}only selects nothing that `conformance {options.command}` judges"
        )
    if unknown := [name for name in target.skip if name not in known]:
        problems = [
            (f"skip.{name}", f"this is no area or requirement{suggestion(name, known)}") for name in unknown
        ]
        raise TargetError(source.path, problems)


def _selected(requirement: Requirement, options: Options) -> bool:
    area, command = requirement.area, options.command
    belongs = area == command if area in COMMAND_AREAS else command != "client"
    named = not options.only or any(covers(name, requirement) for name in options.only)
    return belongs and (named or _is_asked_comparison(requirement, options))


def _is_asked_comparison(requirement: Requirement, options: Options) -> bool:
    """A baseline that was given is compared, whatever is selected or promised."""
    return requirement.id == "errors.baseline" and options.baseline is not None


def plan(site: Site, options: Options) -> list[Task]:
    """In the order of the catalogue."""
    names = list(site.target.resources)
    working = next((name for name in names if "create" not in site.profiles[name].faults), names[0])
    tasks = []
    for requirement in catalogue().values():
        if _selected(requirement, options):
            for subject, resource in (
                [(WHOLE_TARGET, working)] if requirement.whole_target else zip(names, names, strict=True)
            ):
                settled = next(_obstacles(site, options, requirement, resource), None)
                result = settled and describe(requirement, subject, **settled)
                tasks.append(Task(requirement, subject, resource, result or None))
    return tasks


def _obstacles(
    site: Site, options: Options, requirement: Requirement, resource: str
) -> Iterator[dict[str, Any]]:
    """Why it cannot be tried, the weightiest reason first."""
    target, area = site.target, requirement.area
    if area in AREAS and area not in COMMAND_AREAS and not _is_asked_comparison(requirement, options):
        if not target.promises(area):
            yield {"outcome": "inapplicable", "reason": f"the contract does not promise {area}"}
        if not requirement.whole_target and not target.promises(area, resource):
            yield {"outcome": "inapplicable", "reason": f"the resource does not promise {area}"}
    subject = Subject(target, resource, area, options.baseline is not None, not options.no_controls)
    lacks = [lack for need in requirement.needs if (lack := need.lack(subject))]
    for lack in lacks:
        if lack.outcome == "inapplicable":
            yield {"outcome": "inapplicable", "reason": lack.reason}
    for name, reason in target.skip.items():
        if covers(name, requirement):
            yield {"outcome": "skipped", "reason": reason}
    if requirement.controls and options.no_controls:
        names = (
            name
            for name, each in catalogue().items()
            if each.controls and _selected(each, options) and target.promises(each.area)
        )
        unskipped = dict.fromkeys(
            name for name in (*names, requirement.id) if not {name, name.partition(".")[0]} & set(target.skip)
        )
        heading = "# Add under [skip]:" if target.skip else "[skip]"
        lines = "\n".join([heading, *(f'"{name}" = "the target is shared"' for name in unskipped)])
        yield {"outcome": "untested", "reason": "controls are switched off for this run", "needs": [lines]}
    if lacks:
        yield {
            "outcome": "untested",
            "reason": "; ".join(lack.reason for lack in lacks),
            "needs": [lack.lines for lack in lacks],
        }
    faults = site.profiles[resource].faults
    for name in ("create", *(need.rehearsed or "" for need in requirement.needs)):
        if name in faults:
            yield {"outcome": "inconclusive", "reason": faults[name]}


def in_running_order(tasks: Iterable[Task]) -> list[Task]:
    """Controls come last, and of those the clock, which cannot be put back."""
    return sorted(
        tasks,
        key=lambda task: (task.exclusive, task.exclusive and "advance_clock" in task.requirement.controls),
    )
