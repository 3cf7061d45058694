"""Valid and invalid inputs for one operation, from schemathesis. Nothing here sends."""

import json
import random
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from urllib.parse import unquote

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.core import NotSet

from conformance.history.messages import FORM
from conformance.openapi.endpoints import Endpoint
from conformance.spec.placeholders import map_strings

MAX_SYSTEMATIC = 2000
RANDOM_DRAWS = {"quick": 0, "standard": 0, "deep": 25}
ABSENT: Any = object()
_HOST = re.compile(r"(?<=://)[^/?#\s]+|(?<=\S@)[\w-]+(?:\.[\w-]+)+")


@dataclass(frozen=True)
class Sample:
    kind: str = "plain"
    """What is special about it. Samples of one kind are the first to be left out."""
    path: dict[str, str] = field(default_factory=dict)
    query: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, Any] = field(default_factory=dict)
    body: Any = ABSENT
    media_type: str | None = None


def generate(endpoint: Endpoint, run_seed: int, depth: str) -> list[Sample]:
    """The first is the ordinary one, from which the systematic ones differ in one place."""
    operation = endpoint.operation
    systematic = operation.schema.iter_coverage_cases(
        operation, generation_modes=list(GenerationMode), generation_config=operation.schema.config.generation
    )
    cases = list(islice(systematic, MAX_SYSTEMATIC))
    if RANDOM_DRAWS[depth]:
        cases += [case for mode in GenerationMode for case in _drawn(operation, mode, run_seed, depth)]
    samples = [
        sample
        for number, case in enumerate(cases)
        # schemathesis also tries methods that the document does not list, DELETE among them.
        if case.method.upper() == endpoint.method and (sample := _sample(case, number))
    ]
    return samples[:1] + _varied_first(samples[1:], random.Random(f"{run_seed} {endpoint}"))


def _drawn(operation: Any, mode: GenerationMode, run_seed: int, depth: str) -> list[Any]:
    cases: list[Any] = []

    @seed(run_seed)
    @settings(
        max_examples=RANDOM_DRAWS[depth],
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


def _sample(case: Any, number: int) -> Sample | None:
    media_type = case.media_type
    has_body = not isinstance(case.body, NotSet) and ("json" in (media_type or "") or media_type == FORM)
    parts = [case.path_parameters, case.query, dict(case.headers), case.body if has_body else None]
    try:
        # Through JSON, to leave out what only a binary body could hold.
        path, query, headers, body = map_strings(json.loads(json.dumps(parts, allow_nan=False)), _harmless)
    except (TypeError, ValueError):
        return None
    about = case.meta.phase.data
    scenario = getattr(about, "scenario", None)
    return Sample(
        f"{scenario} {about.parameter} {about.location}" if scenario else f"random {number}",
        {name: unquote(str(value)) for name, value in (path or {}).items()},
        query if isinstance(query, dict) else {},
        {name.lower(): value for name, value in headers.items()},
        body if has_body else ABSENT,
        media_type if has_body else None,
    )


def _harmless(text: str, _: object) -> str:
    """A server may call an address that it is given, or write to it."""
    return _HOST.sub("example.invalid", text)


def _varied_first(samples: list[Sample], chance: random.Random) -> list[Sample]:
    chance.shuffle(samples)
    seen: dict[str, int] = {}

    def turn(sample: Sample) -> int:
        seen[sample.kind] = seen.get(sample.kind, 0) + 1
        return seen[sample.kind]

    return sorted(samples, key=turn)
