"""Where things are in an answer, as selectors."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from conformance.history import bodies
from conformance.history.messages import Exchange
from conformance.spec.placeholders import Location, leaves

MAX_PLACES = 2000
_PLAIN = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def selector(location: Location) -> str:
    steps = (
        f"[{part}]" if isinstance(part, int) else f".{part if _PLAIN.fullmatch(part) else json.dumps(part)}"
        for part in location
    )
    return "".join(steps).removeprefix(".")


def body_values(answer: Exchange) -> Iterator[tuple[Location, Any]]:
    """The shallowest first. An XML root is left out, as a selector may leave it out."""
    body = answer.body
    if isinstance(body, dict) and bodies.is_markup(answer.content) and len(body) > 1:
        body = dict(list(body.items())[1:])
    found = islice(leaves(body, ("body",)), MAX_PLACES) if isinstance(body, dict | list) else ()
    yield from sorted(found, key=lambda each: len(each[0]))


def values(answer: Exchange) -> dict[Location, Any]:
    return dict(body_values(answer)) | {("headers", name): value for name, value in answer.headers.items()}
