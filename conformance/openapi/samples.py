"""Valid and invalid inputs for one operation. Nothing here sends."""

import random
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from conformance.history.messages import FORM
from conformance.openapi.endpoints import Endpoint
from conformance.openapi.schemathesis_adapter import Inputs
from conformance.spec.placeholders import map_strings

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
    blank: str | None = None
    """A further member of the body, to be sent as an empty text. Nothing else is changed."""


def generate(endpoint: Endpoint, run_seed: int, depth: str) -> list[Sample]:
    """The first is the ordinary one, from which the systematic ones differ in one place."""
    generated = endpoint.described.generate(run_seed, RANDOM_DRAWS[depth])
    samples = [_sample(inputs, number) for number, inputs in enumerate(generated)]
    return samples[:1] + _varied_first(samples[1:], random.Random(f"{run_seed} {endpoint}"))


def _sample(inputs: Inputs, number: int) -> Sample:
    has_body = "json" in (inputs.media_type or "") or inputs.media_type == FORM
    parts = [inputs.path, inputs.query, inputs.headers, inputs.body]
    path, query, headers, body = map_strings(parts, _harmless)
    return Sample(
        inputs.scenario or f"random {number}",
        {name: unquote(str(value)) for name, value in path.items()},
        query,
        {name.lower(): value for name, value in headers.items()},
        body if has_body else ABSENT,
        inputs.media_type if has_body else None,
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
