"""Whether some order of overlapping events fits a model. It sends nothing, and knows no model."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Generic, TypeVar

MAX_STATES = 100_000
State = TypeVar("State", bound=Hashable)


@dataclass(frozen=True)
class Event(Generic[State]):
    """Something that took place at one moment between its start and its end."""

    start: float
    end: float
    step: Callable[[State], State | None]
    """The state after it, or None if it cannot have had its outcome in this state."""
    optional: bool = False
    """It may never have taken place. A write whose outcome is unknown is optional, and has no end."""
    observes: bool = False
    """It never changes the state."""


class Fit(Enum):
    SOME_ORDER = auto()
    NO_ORDER = auto()
    UNDECIDED = auto()
    """The search reached its bound."""


def check(events: Sequence[Event[State]], initial: State, bound: int = MAX_STATES) -> Fit:
    """A search in depth that never visits the same state with the same events ahead of it twice."""
    stack = [
        (frozenset(at for at, each in enumerate(events) if not (each.optional and each.observes)), initial)
    ]
    seen = set(stack)
    while stack:
        left, state = stack.pop()
        if all(events[at].optional for at in left):
            return Fit.SOME_ORDER
        for reached in _moves(events, left, state):
            if reached not in seen:
                if len(seen) >= bound:
                    return Fit.UNDECIDED
                seen.add(reached)
                stack.append(reached)
    return Fit.NO_ORDER


def _moves(
    events: Sequence[Event[State]], left: frozenset[int], state: State
) -> list[tuple[frozenset[int], State]]:
    """The likeliest comes last."""
    deadline = min(events[at].end for at in left if not events[at].optional)
    ended = min(events[at].end for at in left)
    moves = []
    for at in sorted(left, key=lambda at: (not events[at].optional, -events[at].end)):
        event = events[at]
        if event.start <= deadline and (after := event.step(state)) is not None:
            # Nothing is lost by making an observation as soon as it fits, unless that passes over an event.
            if event.observes and event.start <= ended:
                return [(left - {at}, state)]
            # An optional event that had ended before this one began has missed its chance.
            moves.append(
                (frozenset(each for each in left if each != at and events[each].end >= event.start), after)
            )
    return moves


def core(events: Sequence[Event[State]], initial: State, bound: int = MAX_STATES) -> list[int]:
    """Of events that fit no order: those that fit none whichever others took place, with none to spare."""
    loosened = list(events)
    for at, event in enumerate(events):
        loosened[at] = replace(event, optional=True)
        if check(loosened, initial, bound) is not Fit.NO_ORDER:
            loosened[at] = event
    return [at for at, event in enumerate(loosened) if not event.optional]
