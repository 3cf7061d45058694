"""The history: one record for each request of an example, in order."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from conformance.history.delivery import Delivery, Mishap
from conformance.spec.control_kinds import CONTROL_KINDS, ControlKind
from conformance.spec.effects import Effect

if TYPE_CHECKING:
    from conformance.history.messages import Exchange


class RequestOutcome(Enum):
    ACCEPTED = auto()
    REFUSED = auto()
    UNKNOWN = auto()
    """No response came, or one that the network could have made. A write may have happened."""


class Purpose(Enum):
    TRIAL = auto()
    """A requirement sent it, and the contract holds of its response."""
    EXEMPT = auto()
    """A requirement sent it to an endpoint that is outside the contract."""
    RISKED = auto()
    """A requirement sent it expecting that it may fail in any way, and deals with whatever comes."""
    PAGE = auto()
    """One page of a list that is being read through."""
    UPKEEP = auto()
    """Logging in, a set-up step, a control, a check of ownership, or cleaning up."""
    STAGED = auto()
    """One of the suite's own proxies decided its response."""
    ARRIVAL = auto()
    """A request as it arrived behind a gateway."""

    @property
    def foresees_failure(self) -> bool:
        """Whether a lost response or a server error is part of the plan, and so no disturbance."""
        return self in (Purpose.RISKED, Purpose.STAGED, Purpose.ARRIVAL)


@dataclass(frozen=True, slots=True)
class Actor:
    name: str
    altered: str = ""
    """What was done to its credentials, if they are not its own."""

    def __str__(self) -> str:
        return f"{self.name} ({self.altered})" if self.altered else self.name


OWNER = Actor("owner")
NOBODY = Actor("")


@dataclass(frozen=True, slots=True)
class ControlState:
    name: str
    arguments: tuple[tuple[str, Any], ...] = ()

    @property
    def kind(self) -> ControlKind:
        return CONTROL_KINDS[self.name]


class Turn(NamedTuple):
    """A request's place in its example, which is the same each time the example is tried."""

    resource: str
    operation: str
    actor: Actor
    number: int
    """Among the requests with the same three. The copies of a race all have 0."""


class Symptom(NamedTuple):
    """A status that may be noise, at one turn."""

    turn: Turn
    status: int


@dataclass(frozen=True, eq=False)
class Record:
    """One request. Its address, times and delivery are in `exchange`."""

    exchange: Exchange
    outcome: RequestOutcome
    actor: Actor = NOBODY
    purpose: Purpose = Purpose.TRIAL
    resource: str = ""
    operation: str = ""
    effect: Effect = Effect.READS
    marker: str | None = None
    """Of the object that it makes or is aimed at."""
    idempotency_key: str | None = None
    controls: tuple[ControlState, ...] = ()
    transient: bool = False
    """A refusal that may pass by itself: a server error, throttling, an expired token."""
    superseded: bool = False
    """The request was sent again, and the requirement got the later response."""
    symptom: Symptom | None = None
    """Set if its status is one that may pass, even where it has been shown not to."""
    stale: bool = False
    """A read that does not show a write which had been accepted."""

    @property
    def accepted(self) -> bool:
        return self.outcome is RequestOutcome.ACCEPTED

    @property
    def refused(self) -> bool:
        return self.outcome is RequestOutcome.REFUSED

    @property
    def may_have_written(self) -> bool:
        """A server error can come after the work was done."""
        return self.effect.writes and (not self.refused or self.exchange.status >= 500)

    @property
    def unanswered(self) -> bool:
        """Whether its outcome is unknown against the suite's will."""
        planned = self.exchange.delivery.forgoes_response or self.purpose.foresees_failure
        redirected = 300 <= self.exchange.status < 400
        return self.outcome is RequestOutcome.UNKNOWN and not (planned or redirected or self.superseded)

    @property
    def in_doubt(self) -> bool:
        """Whether it may say more about the network, or the moment, than about the API."""
        return self.unanswered or (self.transient and not self.superseded)

    @property
    def may_have_written_twice(self) -> bool:
        """Whether it was sent again although it may have taken effect."""
        unsure = self.transient or self.outcome is RequestOutcome.UNKNOWN
        return (
            self.superseded and unsure and self.may_have_written and self.exchange.mishap is not Mishap.UNSENT
        )

    @property
    def raced(self) -> bool:
        return self.exchange.delivery is Delivery.RACED


class History:
    """Records are only ever added. Evidence is a view that leaves out the routine ones."""

    def __init__(self, proven: Collection[Symptom] = ()) -> None:
        self.proven = proven
        """The symptoms that are taken as the API's own answers."""
        self.hastiest: dict[str, float] = {}
        """By resource: the least time after a write at which a read was taken on trust."""
        self._turns: Counter[tuple[str, str, Actor]] = Counter()
        self._entries: list[Record] = []
        self._cited: set[int] = set()
        self._set_aside: set[int] = set()
        self._lock = threading.Lock()

    def append(self, record: Record) -> None:
        with self._lock:
            self._entries.append(record)

    def saw_read(self, resource: str, age: float) -> None:
        with self._lock:
            self.hastiest[resource] = min(age, self.hastiest.get(resource, age))

    def next_turn(self, resource: str, operation: str, actor: Actor) -> Turn:
        with self._lock:
            number = self._turns[resource, operation, actor] = self._turns[resource, operation, actor] + 1
        return Turn(resource, operation, actor, number)

    def turns(self) -> Counter[tuple[str, str, Actor]]:
        with self._lock:
            return self._turns.copy()

    def rewind(self, turns: Counter[tuple[str, str, Actor]]) -> None:
        """So that later turns do not depend on how often something was polled."""
        with self._lock:
            self._turns = turns.copy()

    def cite(self, record: Record) -> None:
        """Add to the evidence something that was no request of this example, such as a shared reading."""
        with self._lock:
            self._cited.add(len(self._entries))
            self._entries.append(record)

    def mark(self) -> int:
        """The present place, for `set_aside`."""
        with self._lock:
            return len(self._entries)

    def set_aside(self, since: int) -> None:
        """Leave what has come since a mark out of the evidence."""
        with self._lock:
            self._set_aside.update(range(since, len(self._entries)))

    def __iter__(self) -> Iterator[Record]:
        """Every request."""
        with self._lock:
            return iter([record for at, record in enumerate(self._entries) if at not in self._cited])

    def __len__(self) -> int:
        with self._lock:
            return len(self._entries) - len(self._cited)

    def in_play(self) -> list[Record]:
        """Every request that has not been set aside."""
        with self._lock:
            left_out = self._set_aside | self._cited
            return [record for at, record in enumerate(self._entries) if at not in left_out]

    def evidence(self) -> list[Record]:
        with self._lock:
            return [
                record
                for at, record in enumerate(self._entries)
                if at not in self._set_aside and (at in self._cited or _tells(record))
            ]


def _tells(record: Record) -> bool:
    routine = record.purpose is Purpose.UPKEEP or (record.purpose is Purpose.PAGE and record.accepted)
    # The error that a read met on an earlier try shows nothing, and would make a finding harder to read.
    return not (
        routine
        or (record.superseded and not (record.effect.writes or record.stale or record.exchange.status == 401))
    )
