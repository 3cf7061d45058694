"""All use of schemathesis. What leaves this module is plain data.

schemathesis has no public way to read YAML as OpenAPI means it, to list what an operation takes, or to
enumerate boundary cases. The private interfaces used for those are why pyproject.toml allows few versions.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import schemathesis
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.core import NotSet
from schemathesis.core.deserialization import deserialize_yaml
from schemathesis.core.result import Ok

from conformance.openapi.errors import DocumentError

MAX_SYSTEMATIC = 2000


@dataclass(frozen=True)
class Parameter:
    name: str
    location: str
    """path, query, header or cookie."""
    required: bool
    schema: Any
    """A JSON schema that holds everything that it refers to."""


@dataclass(frozen=True)
class Body:
    media_type: str
    schema: Any
    """A JSON schema that holds everything that it refers to."""


@dataclass(frozen=True)
class Inputs:
    """What was generated for one request, in values that JSON can hold."""

    scenario: str | None
    """The boundary that it tries, and where. None if it was drawn at random."""
    path: dict[str, Any]
    query: dict[str, Any]
    headers: dict[str, Any]
    media_type: str | None
    """None if there is no body."""
    body: Any


@dataclass(frozen=True, eq=False)
class DescribedOperation:
    method: str
    path: str
    """As the document writes it."""
    parameters: tuple[Parameter, ...]
    bodies: tuple[Body, ...]
    definition: dict[str, Any]
    """Its part of the document."""
    generate: Callable[[int, int], list[Inputs]]
    """Takes a seed and the number of random draws, each of valid and of invalid inputs."""


def parse_yaml(content: bytes) -> Any:
    """As YAML 1.2, in which `on` and dates are texts."""
    return deserialize_yaml(content)


def read_operations(content: dict[str, Any]) -> tuple[list[DescribedOperation], list[str]]:
    """The operations of a document, and the names of those that it describes wrongly."""
    try:
        # With a configuration of our own, no schemathesis.toml is looked for.
        schema = schemathesis.openapi.from_dict(content, config=schemathesis.Config())
        schema.config.generation.update(with_security_parameters=False)
        results = list(schema.get_all_operations())
    except Exception as error:
        why = " ".join(str(error).split())[:300]
        raise DocumentError(f"this is not a valid OpenAPI document: {why}") from None
    operations, unreadable = [], []
    for result in results:
        if not isinstance(result, Ok):
            problem = result.err()
            unreadable.append(f"{(problem.method or '').upper()} {problem.path}".strip())
            continue
        try:
            operations.append(_described(result.ok()))
        except (AttributeError, LookupError, TypeError, ValueError, schemathesis.errors.SchemathesisError):
            # Schemas are read only when they are asked for.
            unreadable.append(f"{result.ok().method.upper()} {result.ok().path}")
    return operations, unreadable


def _described(operation: Any) -> DescribedOperation:
    return DescribedOperation(
        operation.method.upper(),
        operation.path,
        tuple(
            Parameter(str(each.name), str(each.location.value), bool(each.is_required), each.raw_schema)
            for each in operation.iter_parameters()
        ),
        tuple(Body(str(each.media_type), each.raw_schema) for each in operation.body),
        dict(operation.definition.raw),
        partial(_generate, operation),
    )


def _generate(operation: Any, run_seed: int, draws: int) -> list[Inputs]:
    systematic = operation.schema.iter_coverage_cases(
        operation, generation_modes=list(GenerationMode), generation_config=operation.schema.config.generation
    )
    cases = list(islice(systematic, MAX_SYSTEMATIC))
    if draws:
        cases += [case for mode in GenerationMode for case in _drawn(operation, mode, run_seed, draws)]
    return [
        inputs
        for case in cases
        # schemathesis also tries methods that the document does not list, DELETE among them.
        if case.method.upper() == operation.method.upper() and (inputs := _inputs(case))
    ]


def _drawn(operation: Any, mode: GenerationMode, run_seed: int, draws: int) -> list[Any]:
    cases: list[Any] = []

    @seed(run_seed)
    @settings(
        max_examples=draws,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def keep(case: Any) -> None:
        cases.append(case)

    # An operation without inputs has no invalid ones.
    with suppress(Unsatisfiable):
        keep()
    return cases


def _inputs(case: Any) -> Inputs | None:
    """None if JSON cannot hold a parameter. A body that it cannot hold is left out."""
    try:
        path, query, headers = _plain([case.path_parameters, case.query, dict(case.headers)])
    except (TypeError, ValueError):
        return None
    media_type, body = None, None
    if not isinstance(case.body, NotSet):
        with suppress(TypeError, ValueError):
            media_type, body = case.media_type, _plain(case.body)
    about = case.meta.phase.data
    scenario = getattr(about, "scenario", None)
    return Inputs(
        f"{scenario} {about.parameter} {about.location}" if scenario else None,
        path or {},
        query if isinstance(query, dict) else {},
        headers,
        media_type,
        body,
    )


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, allow_nan=False))
