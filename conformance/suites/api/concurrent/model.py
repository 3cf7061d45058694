"""What the contract promises of one object under overlapping requests, and no more.

A refusal is never held against a server, since it may refuse for reasons of its own. Values stand for
versions: each update has values of its own, and a version is known by those that were read with it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

Seen = Mapping[str, Collection[str]]
"""By place: the values that a read showed there."""


class State(NamedTuple):
    values: tuple[tuple[str, str], ...] | None
    """By place, where the value is known. None: the object is not there."""
    used: frozenset[str] = frozenset()
    """The keys that have taken effect."""

    def holds(self, seen: Seen | None) -> bool:
        if self.values is None or seen is None:
            return self.values is None and seen is None
        return all(value in seen[place] for place, value in self.values)


@dataclass(frozen=True)
class Rules:
    replays: bool
    """A repeat is accepted. Otherwise only the request that takes effect is."""
    revives: bool
    """An update may make a deleted object anew."""


@dataclass(frozen=True)
class Read:
    seen: Seen | None
    """None: the object was not there."""

    def __call__(self, state: State) -> State | None:
        return state if state.holds(self.seen) else None


@dataclass(frozen=True)
class Write:
    """An update or a delete that was accepted, or may have been."""

    rules: Rules
    values: Mapping[str, str] | None = field(default_factory=dict)
    """What it sets. None: it deletes."""
    condition: Seen | None = None
    """What was read with the version that it carried."""
    key: str | None = None

    def __call__(self, state: State) -> State | None:
        if self.key in state.used:
            return state if self.rules.replays else None
        if state.values is None:
            if not (self.values is None or self.rules.revives):
                return None
        elif self.condition is not None and not state.holds(self.condition):
            return None
        used = state.used | {self.key} if self.key else state.used
        if self.values is None:
            return State(None, used)
        return State(tuple(sorted({**dict(state.values or ()), **self.values}.items())), used)


@dataclass(frozen=True)
class Done:
    """The answer that a key's work is done."""

    key: str

    def __call__(self, state: State) -> State | None:
        return state if self.key in state.used else None


@dataclass(frozen=True)
class Recreate:
    """A repeat of the object's create that was accepted."""

    rules: Rules
    same_object: bool

    def __call__(self, state: State) -> State | None:
        return state if self.rules.replays and self.same_object else None
