"""Placeholders such as {marker} and {integer:1..9} in the strings of a target file."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

PLACEHOLDER = re.compile(
    r"\{\{(?P<literal>\w+(?::[^{}]*)?)\}\}|\{(?P<name>[A-Za-z_]\w*)(?::(?P<spec>[^{}]*))?\}"
)
DRAWN = ("text", "integer", "choice")
_BOUNDS = re.compile(r"(-?\d{1,18})\.\.(-?\d{1,18})")
MAX_TEXT_LENGTH = 100_000

Location = tuple[str | int, ...]


@dataclass(frozen=True)
class Slot:
    """One occurrence of a placeholder."""

    name: str
    spec: str | None
    location: Location
    position: int
    """Its place among the placeholders of one string."""
    template: str

    @property
    def field(self) -> str:
        return next((part for part in reversed(self.location) if isinstance(part, str)), "")

    @property
    def bounds(self) -> tuple[int, int] | None:
        found = _BOUNDS.fullmatch(self.spec or "")
        return (int(found[1]), int(found[2])) if found else None

    @property
    def choices(self) -> list[str]:
        return list(dict.fromkeys((self.spec or "").split("|")))

    def problem(self) -> str | None:
        """Why the part after the colon is wrong, if it is."""
        if self.name == "choice":
            return None if len(self.choices) > 1 else "write two or more values, as in {choice:small|large}"
        if self.spec is None:
            return None
        if self.name not in DRAWN:
            return f"{{{self.name}}} takes nothing after a colon"
        low, high = self.bounds or (0, -1)
        if self.name == "text":
            return None if 1 <= low <= high <= MAX_TEXT_LENGTH else "write lengths as in {text:3..20}"
        return None if low < high else "write the bounds as in {integer:1..10}"

    def __str__(self) -> str:
        return ".".join(map(str, self.location))


def leaves(value: Any, location: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Every scalar in nested tables and lists, with where it is."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, (*location, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, (*location, index))
    else:
        yield location, value


def map_strings(value: Any, change: Callable[[str, Location], Any], location: Location = ()) -> Any:
    if isinstance(value, str):
        return change(value, location)
    if isinstance(value, dict):
        return {key: map_strings(item, change, (*location, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change, (*location, index)) for index, item in enumerate(value)]
    return value


def slots(value: Any) -> list[Slot]:
    return [
        Slot(found["name"], found["spec"], location, position, leaf)
        for location, leaf in leaves(value)
        if isinstance(leaf, str)
        for position, found in enumerate(PLACEHOLDER.finditer(leaf))
        if found["name"]
    ]


def escape(text: str) -> str:
    """The template that stands for exactly this text."""
    return re.sub(r"\{\w+(?::[^{}]*)?\}", lambda found: f"{{{found[0]}}}", text)


def fill_text(
    template: str,
    named: Mapping[str, Any],
    drawn: Mapping[tuple[Location, int], Any] | None = None,
    location: Location = (),
    encode: Callable[[Any], str] | None = None,
) -> Any:
    """Fill one string. Without `encode`, a placeholder that stands alone keeps its value's type."""
    if "{" not in template:
        return template
    parts: list[str] = []
    end = 0
    for position, found in enumerate(PLACEHOLDER.finditer(template)):
        parts.append(template[end : found.start()])
        end = found.end()
        if found["literal"]:
            parts.append(f"{{{found['literal']}}}")
            continue
        value = drawn[location, position] if drawn and found["name"] in DRAWN else named[found["name"]]
        if encode is None and found[0] == template:
            return value
        parts.append((encode or str)(value))
    return "".join(parts) + template[end:]


def fill(value: Any, named: Mapping[str, Any]) -> Any:
    """Fill every string of a nested value, as text."""
    return map_strings(value, lambda template, _: fill_text(template, named, encode=str))


def template_pattern(
    template: str, value: Callable[[str], str], literal: Callable[[str], str] = re.escape
) -> str:
    """A regular expression for what a template can become. `value` gives the one for each placeholder."""
    parts, end = [], 0
    for found in PLACEHOLDER.finditer(template):
        own = value(found["name"]) if found["name"] else literal(f"{{{found['literal']}}}")
        parts += [literal(template[end : found.start()]), own]
        end = found.end()
    return "".join(parts) + literal(template[end:])
