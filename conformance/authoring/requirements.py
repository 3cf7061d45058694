"""What a requirement is, and the decorators that define one."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from conformance.authoring.needs import Need
from conformance.options import Options, UsageError
from conformance.spec.areas import AREAS

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.evidence import Evidence
    from conformance.driver.responses import Response
    from conformance.spec.target import Resource

Basis = Literal["stated", "inferred", "hardening"]
STATED: Basis = "stated"
INFERRED: Basis = "inferred"
HARDENING: Basis = "hardening"
Scenario = Callable[..., Any]
_Scenario = TypeVar("_Scenario", bound=Scenario)
_EVIDENCE = "Evidence: "


class Invariant(Protocol):
    """A rule that holds of every response in the history.

    Each process has one instance, used under a lock.
    """

    def check(self, api: Api, response: Response) -> bool:
        """Raise Violation, or say whether the rule had anything to apply to."""


@dataclass(frozen=True, eq=False)
class Requirement:
    """One promise, with the scenario that tries it."""

    id: str
    scenario: Scenario
    """Requirements that have the same one share its examples."""
    text: str
    """A docstring: the promise, then how it is tried, then what a pass rests on."""
    basis: Basis = STATED
    needs: Sequence[Need] = ()
    evidence: Sequence[Evidence] = ()
    """Without all of this, the engine withholds a pass."""
    whole_target: bool = False
    """Judged once, and not for each resource."""
    weight: float = 1
    """Scales the number of examples at every depth."""
    builds_on: Sequence[str] = ()
    """Requirements whose failure would explain this one's."""
    invariant: Callable[[], Invariant] | None = None
    otherwise: str = ""
    """Why it is inapplicable if its invariant never applies.

    Set where the invariant is all that it checks.
    """
    long: bool = False
    """One example is a long chain of requests, best started first."""
    alone: bool = False
    """It disturbs the whole target without a control, so nothing may run beside it."""
    demanded_by: Callable[[Options], object] | None = None
    """True of the options with which it is judged whatever is selected or promised."""
    promised_by: Callable[[Resource], object] | None = None
    """True of a resource whose own settings make this promise, whichever areas the contract has."""
    draws: Mapping[str, Any] = field(default_factory=dict)
    cases: tuple[str, Callable[..., Sequence[Any]]] | None = None
    operations: tuple[str, Callable[[Any], Sequence[str]]] | None = None

    @property
    def area(self) -> str:
        return self.id.partition(".")[0]

    @property
    def level(self) -> Literal["must", "should"]:
        return "should" if self.basis == HARDENING else "must"

    @property
    def promise(self) -> str:
        return self._paragraphs[0]

    @property
    def method(self) -> str:
        """How it is tried."""
        return " ".join(part for part in self._paragraphs[1:] if not part.startswith(_EVIDENCE))

    @property
    def rests_on(self) -> str:
        """Its evidence, in words."""
        return " ".join(
            part.removeprefix(_EVIDENCE) for part in self._paragraphs[1:] if part.startswith(_EVIDENCE)
        )

    @property
    def controls(self) -> list[str]:
        return [need.control for need in self.needs if need.control]

    @property
    def built_in(self) -> bool:
        return is_own_module(self.scenario.__module__)

    def is_named(self, name: str) -> bool:
        return name in (self.id, self.area)

    def is_demanded(self, options: Options) -> bool:
        return bool(self.demanded_by and self.demanded_by(options))

    @cached_property
    def _paragraphs(self) -> list[str]:
        return [" ".join(part.split()) for part in (self.text or self.id).split("\n\n")]


Catalogue = Mapping[str, Requirement]


def is_own_module(name: str) -> bool:
    return name.startswith("conformance.")


_declared: dict[str, Requirement] = {}


def declared() -> list[Requirement]:
    """The user's own requirements. A conftest.py only has to define one, so the decorator remembers it."""
    return list(_declared.values())


def extended(catalogue: Catalogue, own: Iterable[Requirement]) -> dict[str, Requirement]:
    """In the order of the areas, with the user's own areas last.

    Raises UsageError for an id that is taken, or unknown.
    """
    found = dict(catalogue)
    for each in own:
        if found.setdefault(each.id, each) is not each:
            raise UsageError(f"the requirement {each.id} is defined twice")
    for each in found.values():
        for name in set(each.builds_on) - set(found):
            raise UsageError(f"the requirement {each.id} builds on {name!r}, which is no requirement")
    order: dict[str, int] = {area: at for at, area in enumerate(AREAS)}
    return dict(sorted(found.items(), key=lambda item: order.get(item[1].area, len(order))))


def requirement(
    id: str,
    *,
    basis: Basis = STATED,
    needs: Sequence[Need] = (),
    evidence: Sequence[Evidence] = (),
    whole_target: bool = False,
    weight: float = 1,
    builds_on: Sequence[str] = (),
    invariant: Callable[[], Invariant] | None = None,
    long: bool = False,
    alone: bool = False,
    demanded_by: Callable[[Options], object] | None = None,
    promised_by: Callable[[Resource], object] | None = None,
) -> Callable[[Scenario], Requirement]:
    """Define a promise. The docstring's first paragraph states it."""
    if not (isinstance(id, str) and re.fullmatch(r"[a-z][a-z0-9_]*\.[a-z0-9_]+", id)):
        raise ValueError(f'@requirement takes an id of the form "area.words", and not {id!r}')
    if not (isinstance(needs, Sequence) and all(isinstance(need, Need) for need in needs)):
        raise ValueError(f"the needs of {id} must be a list such as [needs.READ, needs.LIST]")

    def define(scenario: Scenario) -> Requirement:
        defined = Requirement(
            *(id, scenario, inspect.getdoc(scenario) or "", basis, needs, evidence, whole_target, weight),
            builds_on=builds_on,
            invariant=invariant,
            long=long,
            alone=alone,
            demanded_by=demanded_by,
            promised_by=promised_by,
            **_arguments(scenario),
        )
        if not defined.built_in:
            if id in _declared and _origin(_declared[id].scenario) != _origin(scenario):
                raise ValueError(f"the requirement {id} is defined twice")
            _declared[id] = defined
        return defined

    return define


def invariant(
    id: str, rule: type[Invariant], provoked_by: Scenario, otherwise: str, **settings: Any
) -> Requirement:
    """A promise that is only a rule, whose docstring states it.

    `provoked_by` gives the rule something to judge.
    """
    settings |= _arguments(provoked_by)
    return Requirement(
        id, provoked_by, inspect.getdoc(rule) or "", invariant=rule, otherwise=otherwise, **settings
    )


def examples(**draws: Any) -> Callable[[_Scenario], _Scenario]:
    """Give arguments drawn values: `parameters()`, or any Hypothesis strategy."""
    for name in (name for name, draw in draws.items() if inspect.isfunction(draw)):
        raise ValueError(f"@examples was given a function for {name}; call it, as in {name}=parameters()")

    def attach(scenario: _Scenario) -> _Scenario:
        vars(scenario)["draws"] = draws
        return scenario

    return attach


def for_each(**cases: Callable[..., Sequence[Any]]) -> Callable[[_Scenario], _Scenario]:
    """Give one argument each of a list of cases. All are tried, except in a quick run."""

    def attach(scenario: _Scenario) -> _Scenario:
        (vars(scenario)["cases"],) = cases.items()
        return scenario

    return attach


def across(**operations: Callable[[Any], Sequence[str]]) -> Callable[[_Scenario], _Scenario]:
    """Give one argument each of several operations, all of which are tried at every depth.

    Each has examples of its own, and the function of `for_each` is given it too. They share each switch of a
    control, so they must take the same ones.
    """

    def attach(scenario: _Scenario) -> _Scenario:
        (vars(scenario)["operations"],) = operations.items()
        return scenario

    return attach


def _arguments(scenario: Scenario) -> dict[str, Any]:
    attached = {name: getattr(scenario, name, None) for name in ("cases", "operations")}
    return {"draws": getattr(scenario, "draws", {}), **attached}


def _origin(scenario: Scenario) -> tuple[str, str]:
    return scenario.__code__.co_filename, scenario.__name__
