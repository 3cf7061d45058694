"""Which requirement is judged on which subject, and which cannot be. Planning sends nothing."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from conformance.authoring.needs import Subject
from conformance.authoring.requirements import Catalogue, Requirement, extended
from conformance.driver.identifiers import new_run_id
from conformance.engine.suite import Suite
from conformance.options import Options, UsageError
from conformance.report.model import WHOLE_TARGET, Result
from conformance.spec.areas import PROMISED_AREAS
from conformance.spec.consistency import suggestion
from conformance.spec.control_kinds import CONTROL_KINDS
from conformance.spec.loading import Source, TargetError

EXAMPLES = {"quick": 1, "standard": 6, "deep": 60}
ROUNDS_OF_CASES = {"quick": 1, "standard": 1, "deep": 6}


@dataclass(frozen=True, eq=False)
class Task:
    """One requirement on one subject."""

    requirement: Requirement
    suite: Suite
    subject: str
    settled: Result | None = None
    """The result, where it is known without sending anything."""
    offers: tuple[str, ...] = ()
    """The optional settings for want of which alone it is inapplicable."""

    @property
    def name(self) -> str:
        return f"{self.requirement.id}[{self.subject}]"

    @property
    def exclusive(self) -> bool:
        return self.settled is None and (self.requirement.alone or bool(self.requirement.controls))

    def result(self, outcome: Any, **details: Any) -> Result:
        requirement = self.requirement
        about: dict[str, Any] = {
            "level": requirement.level,
            "promise": requirement.promise,
            "basis": requirement.basis,
        }
        return Result(id=requirement.id, subject=self.subject, outcome=outcome, **about, **details)

    def examples(self, cases: int, depth: str, share: float = 1) -> int:
        weight = self.requirement.weight * share
        if not (weight and cases):
            return cases
        # A round of cases is a switch of the whole target, too slow to repeat.
        rounds = 1 if self.exclusive else ROUNDS_OF_CASES[depth]
        return max(cases * rounds, round(weight * EXAMPLES[depth]))


class Plan:
    """Making one checks the options and the target file; it raises UsageError or TargetError."""

    def __init__(
        self,
        source: Source,
        options: Options,
        suites: Sequence[Suite],
        catalogue: Catalogue,
        run_id: str | None = None,
    ) -> None:
        options.check()
        self.seed = secrets.randbelow(10**6) if options.seed is None else options.seed
        self.options, self.run_id = replace(options, seed=self.seed), run_id or new_run_id()
        self.source, self.target, self.suites, self.catalogue = source, source.target(), suites, catalogue
        self._selected = {
            requirement: suite
            for requirement in catalogue.values()
            for suite in suites
            if suite.judges(requirement) and self._is_asked_for(requirement)
        }
        self.tasks = [task for requirement in self._selected for task in self._tasks_of(requirement)]
        """In the order of the catalogue."""

    def with_source(self, source: Source) -> "Plan":
        """The same run, now that its address or its variables are known."""
        return Plan(source, self.options, self.suites, self.catalogue, self.run_id)

    def with_requirements(self, own: Iterable[Requirement]) -> "Plan":
        """The same run, now that the user's own requirements are loaded."""
        return Plan(self.source, self.options, self.suites, extended(self.catalogue, own), self.run_id)

    def check_names(self) -> None:
        """Apart from the rest, since under pytest it waits for the user's own requirements to be loaded."""
        options = self.options
        known = {*self.catalogue, *(requirement.area for requirement in self.catalogue.values())}
        for name in options.only:
            if name not in known:
                hint = suggestion(name, known)
                raise UsageError(f"{options.option_prefix}only: {name!r} is no area or requirement{hint}")
        if options.only and not self._selected:
            raise UsageError(
                f"{options.option_prefix}only selects nothing that `conformance {options.command}` judges"
            )
        if unknown := [name for name in self.target.skip if name not in known]:
            problems = [
                (f"skip.{name}", f"this is no area or requirement{suggestion(name, known)}")
                for name in unknown
            ]
            raise TargetError(self.source.path, problems)

    def _is_asked_for(self, requirement: Requirement) -> bool:
        only = self.options.only
        return not only or any(map(requirement.is_named, only)) or requirement.is_demanded(self.options)

    def _tasks_of(self, requirement: Requirement) -> Iterator[Task]:
        names = list(self.target.resources)
        for resource in names[:1] if requirement.whole_target else names:
            task = Task(
                requirement,
                self._selected[requirement],
                WHOLE_TARGET if requirement.whole_target else resource,
            )
            obstacle = next(self._obstacles(requirement, resource), None)
            offers = obstacle.pop("offers", ()) if obstacle else ()
            yield replace(task, settled=task.result(**obstacle), offers=offers) if obstacle else task

    def _obstacles(self, requirement: Requirement, resource: str) -> Iterator[dict[str, Any]]:
        """Why it cannot be tried, the weightiest reason first."""
        target, area = self.target, requirement.area
        skips = [reason for name, reason in target.skip.items() if requirement.is_named(name)]
        self_made = requirement.promised_by and requirement.promised_by(target.resources[resource])
        if area in PROMISED_AREAS and not (self_made or requirement.is_demanded(self.options)):
            if not target.promises(area):
                yield {"outcome": "inapplicable", "reason": f"the contract does not promise {area}"}
            if not requirement.whole_target and not target.promises(area, resource):
                yield {"outcome": "inapplicable", "reason": f"the resource does not promise {area}"}
        subject = Subject(target, resource, area, self.options)
        lacks = [lack for need in requirement.needs if (lack := need.lack(subject))]
        if idle := [lack for lack in lacks if lack.outcome == "inapplicable"]:
            offers = tuple(lack.offer for lack in idle) if all(lack.offer for lack in idle) else ()
            yield {"outcome": "inapplicable", "reason": idle[0].reason, "offers": offers}
        yield from ({"outcome": "skipped", "reason": reason} for reason in skips)
        if requirement.controls and self.options.no_controls:
            reason = "controls are switched off for this run"
            yield {"outcome": "untested", "reason": reason, "needs": [self._skips_for_controls(requirement)]}
        if lacks:
            reason = "; ".join(lack.reason for lack in lacks)
            yield {"outcome": "untested", "reason": reason, "needs": [lack.lines for lack in lacks]}

    def _skips_for_controls(self, requirement: Requirement) -> str:
        target = self.target
        controlled = [each for each in self._selected if each.controls and target.promises(each.area)]
        unskipped = dict.fromkeys(
            each.id for each in (*controlled, requirement) if not any(map(each.is_named, target.skip))
        )
        heading = "# Add under [skip]:" if target.skip else "[skip]"
        return "\n".join([heading, *(f'"{name}" = "the target is shared"' for name in unskipped)])


def in_running_order(tasks: Iterable[Task]) -> list[Task]:
    """Controls come last, and of those the ones that cannot be put back."""

    def rank(task: Task) -> tuple[bool, bool]:
        irreversible = any(CONTROL_KINDS[name].irreversible for name in task.requirement.controls)
        return task.exclusive, task.exclusive and irreversible

    return sorted(tasks, key=rank)
