"""The programs that Hypothesis draws: rounds of steps, each of which is sent at once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import Draw

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    from conformance.spec.target import Values

MAX_FREE_ROUNDS = 2
MAX_STEPS = 4


class Kind(StrEnum):
    READ = "read"
    UPDATE = "update"
    CONDITIONAL = "conditional update"
    PARTIAL = "partial update"
    CONDITIONAL_PARTIAL = "conditional partial update"
    REPEAT = "repeat"
    """Of an earlier keyed write, which may be one of the same round."""
    RECREATE = "repeat of the create"
    DELETE = "delete"
    CONDITIONAL_DELETE = "conditional delete"

    @property
    def deletes(self) -> bool:
        return self in (Kind.DELETE, Kind.CONDITIONAL_DELETE)

    @property
    def is_conditional(self) -> bool:
        return self in (Kind.CONDITIONAL, Kind.CONDITIONAL_PARTIAL, Kind.CONDITIONAL_DELETE)

    @property
    def is_partial(self) -> bool:
        return self in (Kind.PARTIAL, Kind.CONDITIONAL_PARTIAL)


@dataclass(frozen=True)
class Step:
    kind: Kind
    way: int = 0
    """Chooses its caller and its replica, among those that the target has."""
    lost: bool = False
    """Its answer is not read."""

    def __str__(self) -> str:
        return f"{'lost ' * self.lost}{self.kind}"


Round = tuple[Step, ...]


@dataclass(frozen=True)
class Program:
    rounds: tuple[Round, ...]

    def simpler(self) -> Iterator[Program]:
        """The boldest cuts first."""
        rounds = self.rounds
        yield from (Program((each,)) for each in rounds if len(rounds) > 1)
        yield from (Program(rounds[:at] + rounds[at + 1 :]) for at in range(len(rounds)) if len(rounds) > 2)
        for at, steps in enumerate(rounds):
            for cut in range(len(steps)) if len(steps) > 2 else ():
                yield replace(self, rounds=(*rounds[:at], steps[:cut] + steps[cut + 1 :], *rounds[at + 1 :]))

    def __str__(self) -> str:
        return "; ".join(" | ".join(map(str, steps)) for steps in self.rounds)


@dataclass(frozen=True)
class Programs(Draw):
    """Every program has each of the `clashes`, so that even a few of them meet what matters most."""

    clashes: tuple[tuple[Kind, ...], ...]

    def strategy(self, bounds: Values) -> SearchStrategy[Any]:
        from hypothesis import strategies as st

        kinds = list(dict.fromkeys(kind for clash in self.clashes for kind in clash))
        lasting, way = [kind for kind in kinds if not kind.deletes], st.integers(0, 11)

        def round_of(clash: tuple[Kind, ...]) -> SearchStrategy[Round]:
            return way.map(lambda first: tuple(Step(kind, first + at) for at, kind in enumerate(clash)))

        step = st.builds(Step, st.sampled_from(lasting), way, st.sampled_from([False, False, True]))
        free = st.lists(
            st.lists(step, min_size=2, max_size=MAX_STEPS).map(tuple), min_size=1, max_size=MAX_FREE_ROUNDS
        )
        fixed = st.tuples(
            *(round_of(each) for each in self.clashes if not any(kind.deletes for kind in each))
        )
        ending = st.one_of([round_of(each) for each in self.clashes if any(kind.deletes for kind in each)])
        body = st.tuples(fixed, free).flatmap(lambda parts: st.permutations([*parts[0], *parts[1]]))
        return st.builds(lambda rounds, last: Program((*rounds, last)), body, ending)
