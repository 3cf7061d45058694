"""The decorators that define a requirement, and the catalogue that they fill."""

from __future__ import annotations

import importlib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from conformance.spec.areas import AREAS

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.needs import Need
    from conformance.driver.responses import Response

Basis = Literal["stated", "inferred", "hardening"]
STATED: Basis = "stated"
INFERRED: Basis = "inferred"
HARDENING: Basis = "hardening"
_BUILT_IN = (
    "api.errors",
    "api.access",
    "api.masking",
    "api.retry",
    "api.idempotency",
    "api.key_scope",
    "api.keys",
    "api.versions",
    "api.deployment",
    "api.signing",
    "api.sequences",
    "openapi.requirements",
    "gateway.resends",
    "gateway.requests",
    "gateway.responses",
    "gateway.caches",
    "client.requirements",
)
_Scenario = TypeVar("_Scenario", bound=Callable[..., None])


@dataclass(frozen=True, eq=False)
class Requirement:
    id: str
    scenario: Callable[..., None]
    basis: Basis
    needs: Sequence[Need] = ()
    whole_target: bool = False
    """Judged once, and not for each resource."""
    weight: float = 1
    """Scales the number of examples at every depth."""
    builds_on: Sequence[str] = ()
    """Requirements whose failure would explain this one's."""
    watch: Callable[[Api, Response], None] | None = None
    """Judges every answer of the run, whichever requirement asked for it."""
    long: bool = False
    """One example is a long chain of requests, best started first."""
    draws: Mapping[str, Any] = field(default_factory=dict)
    cases: tuple[str, Callable[[Api], Sequence[Any]]] | None = None
    alone: bool = False
    """It disturbs the whole target without a control, so nothing may run beside it."""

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
        return " ".join(self._paragraphs[1:])

    @property
    def controls(self) -> list[str]:
        return [need.control for need in self.needs if need.control]

    @cached_property
    def _paragraphs(self) -> list[str]:
        return [" ".join(part.split()) for part in (inspect.getdoc(self.scenario) or self.id).split("\n\n")]


_requirements: dict[str, Requirement] = {}


def requirement(
    id: str,
    *,
    basis: Basis = STATED,
    needs: Sequence[Need] = (),
    whole_target: bool = False,
    weight: float = 1,
    builds_on: Sequence[str] = (),
    watch: Callable[[Api, Response], None] | None = None,
    long: bool = False,
    alone: bool = False,
) -> Callable[[Callable[..., None]], Requirement]:
    """Add a promise to the catalogue. The docstring's first paragraph states it."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*\.[a-z0-9_]+", id):
        raise ValueError(f"{id!r} is not of the form area.words")

    def register(scenario: Callable[..., None]) -> Requirement:
        if not scenario.__module__.startswith("conformance."):
            _load_built_in()
        earlier = _requirements.get(id)
        if earlier and _origin(earlier.scenario) != _origin(scenario):
            raise ValueError(f"the requirement {id} is defined twice")
        draws, cases = getattr(scenario, "draws", {}), getattr(scenario, "cases", None)
        _requirements[id] = Requirement(
            id, scenario, basis, needs, whole_target, weight, builds_on, watch, long, draws, cases, alone
        )
        return _requirements[id]

    return register


def examples(**draws: Any) -> Callable[[_Scenario], _Scenario]:
    """Give arguments drawn values: `parameters()`, or any Hypothesis strategy."""

    def attach(scenario: _Scenario) -> _Scenario:
        vars(scenario)["draws"] = draws
        return scenario

    return attach


def for_each(**cases: Callable[[Api], Sequence[Any]]) -> Callable[[_Scenario], _Scenario]:
    """Give one argument each of a list of cases. All are tried, except in a quick run."""

    def attach(scenario: _Scenario) -> _Scenario:
        (vars(scenario)["cases"],) = cases.items()
        return scenario

    return attach


def catalogue() -> dict[str, Requirement]:
    """Every requirement by id, in the order of the areas."""
    _load_built_in()

    def rank(item: tuple[str, Requirement]) -> tuple[int, int]:
        area, module = item[1].area, item[1].scenario.__module__.removeprefix("conformance.suites.")
        within = _BUILT_IN.index(module) if module in _BUILT_IN else len(_BUILT_IN)
        return AREAS.index(area) if area in AREAS else len(AREAS), within

    return dict(sorted(_requirements.items(), key=rank))


def _load_built_in() -> None:
    for module in _BUILT_IN:
        importlib.import_module(f"conformance.suites.{module}")


def _origin(scenario: Callable[..., None]) -> tuple[str, str]:
    return scenario.__code__.co_filename, scenario.__name__
