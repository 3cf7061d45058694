"""What a pass rests on. The engine looks for it in the history, so that no requirement can forget to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from conformance.authoring import proofs
from conformance.history.records import Actor, Record
from conformance.spec.effects import Effect

if TYPE_CHECKING:
    from conformance.authoring.api import Api


class When(Enum):
    EACH = auto()
    """In every example that is to count."""
    ANY = auto()
    """In at least one example."""
    AFTER = auto()
    """Once all the examples have ended. It may send requests."""


@dataclass(frozen=True, eq=False)
class Evidence:
    description: str
    """Completes "nothing shows that ..."."""
    found: Callable[[Any], object]
    """It is given the example's Api."""
    when: When = When.EACH


def seen(
    description: str, test: Callable[[Record], object], *, times: int = 1, when: When = When.EACH
) -> Evidence:
    """So many requests of an example pass a test."""
    return Evidence(
        description, lambda api: sum(bool(test(record)) for record in api.scope.history) >= times, when
    )


def answered(caller: str, times: int = 1) -> Evidence:
    return seen(
        f"the {caller} was answered", lambda r: r.actor.name == caller and _is_definite(r), times=times
    )


def accepted(effect: Effect, description: str, times: int = 1) -> Evidence:
    return seen(description, lambda record: record.effect is effect and record.accepted, times=times)


def working(caller: str) -> Evidence:
    """The preflight has shown as much before the examples."""
    return Evidence(
        f"the credentials of the {caller} still worked afterwards",
        lambda api: proofs.still_works(api, caller),
        When.AFTER,
    )


def under(control: str, description: str, test: Callable[[Record], object] = lambda _: True) -> Evidence:
    return seen(description, lambda r: any(state.name == control for state in r.controls) and test(r))


def fired(control: str) -> Evidence:
    return Evidence(
        f"{control} was fired", lambda api: any(each.operation == control for each in api.scope.fired)
    )


def _is_definite(record: Record) -> bool:
    return record.accepted or record.refused


def _observations(api: Api) -> list[Record]:
    return [
        record
        for record in api.scope.history.evidence()
        if not record.effect.writes
        and record.marker
        and record.actor == Actor("owner")
        and _is_definite(record)
    ]


def _are_read_back(api: Api, writes: list[Record]) -> bool:
    """Each is followed by a count of its marker, or by a read of its object."""
    if not writes:
        return True
    order = {id(record): at for at, record in enumerate(api.scope.history.evidence())}
    latest = {record.marker: order[id(record)] for record in _observations(api)}
    return all(latest.get(write.marker, -1) > order.get(id(write), -1) for write in writes)


def _raced(api: Api) -> bool:
    answered = [each for each in api.scope.history if each.raced and each.exchange.status]
    return len(answered) > 1 and any(_is_definite(each) and not each.transient for each in answered)


def _unknown_writes(api: Api) -> Iterator[Record]:
    """One that was sent again and accepted is known to have taken effect."""
    history = api.scope.history.in_play()
    for at, record in enumerate(history):
        if not (record.effect.writes and record.marker):
            continue
        if record.may_have_written_twice:
            later = (
                each for each in history[at:] if each.operation == record.operation and not each.superseded
            )
            if not next(later, record).accepted:
                yield record
        elif record.in_doubt and record.may_have_written:
            yield record


def _repeats_a_key(api: Api) -> bool:
    keys = [each.idempotency_key for each in _keyed_writes(api) if _is_definite(each)]
    return len(set(keys)) < len(keys)


def _keyed_writes(api: Api) -> list[Record]:
    keyed = (each for each in api.scope.history if each.idempotency_key and not each.superseded)
    return sorted(keyed, key=lambda each: each.exchange.sent)


def _repeats(api: Api) -> list[Record]:
    """The answered writes whose key had been sent before, whatever came of that."""
    first: dict[str | None, Record] = {}
    return [
        each
        for each in _keyed_writes(api)
        if first.setdefault(each.idempotency_key, each) is not each and _is_definite(each)
    ]


def _counts_effects(api: Api) -> bool:
    """Objects are counted in the list, and any other effect through a read."""
    return any(
        _are_read_back(api, [each]) and (each.effect is not Effect.CREATES or COUNTED.found(api))
        for each in _keyed_writes(api)[1:]
    )


CREATED = Evidence(
    "an object was made", lambda api: any(claim.objects for claim in api.scope.holdings.claims)
)
UPDATED = accepted(Effect.UPDATES, "an update was accepted")
DELETED = accepted(Effect.DELETES, "an object was deleted")
READ_BACK = accepted(Effect.READS, "the object was read back")
REFUSED = seen("a request was refused", lambda record: record.refused)
REPEATED = Evidence("a key was used again, and answered", _repeats_a_key)
RACED = Evidence("racing requests were answered", _raced)
COUNTED = Evidence(
    "the objects were counted in the list",
    lambda api: any(record.effect is Effect.LISTS for record in _observations(api)),
)
RETRIED = Evidence("a write was sent again with its key, and answered", _repeats)
EFFECTS_COUNTED = Evidence("the effects were counted afterwards", _counts_effects)
OBSERVED = Evidence("the owner read back afterwards", _observations)
LOSS_TOOK_EFFECT = seen(
    "a request whose response was lost took effect",
    lambda record: 200 <= record.exchange.unread_status < 300,
    when=When.ANY,
)
# The engine asks this of every requirement that states any evidence.
UNKNOWN_WRITES_READ_BACK = Evidence(
    "a write without a clear answer did or did not take effect",
    lambda api: _are_read_back(api, list(_unknown_writes(api))),
)
