"""The values of a create or an update, made from drawn shapes and a fresh marker."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from conformance.driver.identifiers import random_text
from conformance.spec.placeholders import Location, Slot, fill_text, leaves

if TYPE_CHECKING:
    from conformance.spec.operations import Parts
    from conformance.spec.target import Values

# A random text of this length does not turn up in an answer by chance.
STAMP_LENGTH = 8
Drawn = dict[tuple[Location, int], Any]


@dataclass(frozen=True)
class Shape:
    """What Hypothesis draws. It fits any resource: placeholders take the values in turn."""

    texts: tuple[str, ...]
    integers: tuple[int, ...]


@dataclass(frozen=True)
class Parameters:
    """One logical operation."""

    marker: str
    shape: Shape
    bounds: Values
    changed: Drawn = field(default_factory=dict)

    def drawn(self, operation: Parts) -> Drawn:
        values = {_place(slot): self._value(slot, turn) for turn, slot in enumerate(operation.drawn)}
        return values | self.changed

    def _value(self, slot: Slot, turn: int) -> Any:
        number = self.shape.integers[turn % len(self.shape.integers)]
        if slot.name != "text":
            options = _options(slot, self.bounds)
            return number if number in options else options[number % _size(options)]
        text = self.shape.texts[turn % len(self.shape.texts)]
        shortest, longest = _lengths(slot, self.bounds)
        return (text * (shortest // len(text) + 1))[: min(max(shortest, len(text)), longest)]

    def with_value(self, slot: Slot, value: Any) -> Parameters:
        return replace(self, changed=self.changed | {_place(slot): value})

    def neighbours(self, operation: Parts, slot: Slot) -> list[Any]:
        """Other legal values for a slot, each as close to this one as a careless comparison would like."""
        value = self.drawn(operation)[_place(slot)]
        if slot.name != "text":
            options = _options(slot, self.bounds)
            at = options.index(value)
            nearby = [options[(at + step) % _size(options)] for step in (1, -1)]
        else:
            alphabet, longest = self.bounds.text.alphabet, _lengths(slot, self.bounds)[1]
            unlike = [c for c in alphabet if c.lower() != value[-1].lower() and not c.isspace()] or alphabet
            nearby = [value[:-1] + unlike[0], value.swapcase(), (value + unlike[-1])[:longest], value[::-1]]
            nearby = [text for text in nearby if set(text) <= set(alphabet)]
        return [other for other in dict.fromkeys(nearby) if other != value]


@dataclass(frozen=True)
class Edit:
    """The values of one update, unlike any that its object has had."""

    operation: Parts
    drawn: Drawn

    def value(self, slot: Slot) -> Any:
        return self.drawn[_place(slot)]

    def keeping(self, earlier: Edit, *, except_for: Slot) -> Edit:
        return replace(self, drawn=earlier.drawn | {_place(except_for): self.value(except_for)})

    def shown_in(self, body: Any) -> set[str]:
        """The slots whose value a read shows: a stamp anywhere, any other value under its own name."""
        found = [(_field(location), str(leaf).casefold()) for location, leaf in leaves(body)]
        return {str(slot) for slot in self.operation.drawn if any(self._shows(slot, *leaf) for leaf in found)}

    def _shows(self, slot: Slot, name: str, text: str) -> bool:
        value = str(self.value(slot)).casefold()
        if slot.name == "text" and len(value) >= STAMP_LENGTH:
            return value in text
        alone = all(other == slot for other in self.operation.slots if other.location == slot.location)
        whole = str(fill_text(slot.template, {}, self.drawn, slot.location)).casefold() if alone else value
        return name == slot.field.casefold() and text in (whole, f"{whole}.0")


def fresh_edit(operation: Parts, first: Parameters, used: Collection[Any]) -> Edit:
    """`used` holds the values to avoid, oldest first."""
    drawn = first.drawn(operation)
    for slot in operation.drawn:
        if slot.name == "text":
            shortest, longest = _lengths(slot, first.bounds)
            alphabet = "".join(c for c in first.bounds.text.alphabet if not c.isspace())
            kept = drawn[_place(slot)][: max(0, longest - STAMP_LENGTH)]
            candidates: Iterator[Any] = (
                kept
                + random_text(
                    min(longest, max(STAMP_LENGTH, shortest)) if not kept else STAMP_LENGTH, alphabet
                )
                for _ in range(100)
            )
            candidates = (text.ljust(shortest, alphabet[0])[:longest] for text in candidates)
        else:
            options = _options(slot, first.bounds)
            start, size = options.index(drawn[_place(slot)]), _size(options)
            candidates = iter([options[(start + step) % size] for step in range(min(size, len(used) + 1))])
        # When every value has been used, the one used longest ago is the safest.
        last_use = {str(value): at for at, value in enumerate(used)}
        drawn[_place(slot)] = _least_recent(candidates, last_use)
    return Edit(operation, drawn)


def _least_recent(candidates: Iterator[Any], last_use: dict[str, int]) -> Any:
    seen = []
    for candidate in candidates:
        if str(candidate) not in last_use:
            return candidate
        seen.append(candidate)
    return min(seen, key=lambda candidate: last_use[str(candidate)])


def _place(slot: Slot) -> tuple[Location, int]:
    return slot.location, slot.position


def _field(location: Location) -> str:
    return next((part.casefold() for part in reversed(location) if isinstance(part, str)), "")


def _lengths(slot: Slot, bounds: Values) -> tuple[int, int]:
    return slot.bounds or (bounds.text.min_length, bounds.text.max_length)


def _options(slot: Slot, bounds: Values) -> Any:
    if slot.name == "choice":
        return slot.choices
    low, high = slot.bounds or (bounds.integer.min, bounds.integer.max)
    return range(low, high + 1)


def _size(options: range | list[str]) -> int:
    return options.stop - options.start if isinstance(options, range) else len(options)
