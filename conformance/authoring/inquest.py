"""The one rule by which a status that could be noise comes to count against the API.

The request is tried again, with plain requests of the same operation in between. It is the cause only if it
gets that status so much more often than they do that chance is no explanation.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from enum import Enum, auto
from math import exp, lgamma, log
from typing import TYPE_CHECKING

from conformance.errors import Halted, NoEvidence, OutOfBudget
from conformance.history.records import Record, Turn
from conformance.spec.effects import Effect

if TYPE_CHECKING:
    from conformance.authoring.api import Api

CHANCE = 1e-7
# A network is never taken to be better than this, however clean it has been.
LEAST_NOISE = 0.01
MAX_ROUNDS = 20
CLEAN_ROUNDS = 6
DISTURBED_PLAIN_REQUESTS = 3
PLAIN_RACERS = 8


class Ruling(Enum):
    PROVOKED = auto()
    PASSING = auto()
    """It stopped coming, or comes too rarely to tell."""
    GENERAL = auto()
    """Plain requests are disturbed too."""


def hold(recurs: Callable[[], bool], is_served_plainly: Callable[[], bool], noise: float) -> Ruling:
    """`noise` is the share of the run's plain requests that have met a passing disturbance."""
    hits = clean = plain = disturbed = 0
    for rounds in range(1, MAX_ROUNDS + 1):
        # Of varying length, so that a disturbance with a steady beat cannot always fall on the same request.
        for _ in range(random.SystemRandom().randint(1, 2) if hits or rounds == 1 else 0):
            plain, disturbed = plain + 1, disturbed + (not is_served_plainly())
        if disturbed >= DISTURBED_PLAIN_REQUESTS and 4 * disturbed >= plain:
            return Ruling.GENERAL
        if recurs():
            hits, clean = hits + 1, 0
            if chance_of(hits, rounds, max(LEAST_NOISE, noise, disturbed / plain)) <= CHANCE:
                # An outage that began with the first of these rounds would look the same until now.
                if is_served_plainly():
                    return Ruling.PROVOKED
                plain, disturbed = plain + 1, disturbed + 1
        elif (clean := clean + 1) == CLEAN_ROUNDS:
            break
    return Ruling.PASSING


def chance_of(hits: int, tries: int, share: float) -> float:
    """Of so many hits or more, if each try is one with that probability."""
    if hits <= tries * share:
        return 1
    chance, term = 0.0, _binomial(hits, tries, share)
    for count in range(hits, tries + 1):
        chance += term
        term *= (tries - count) / (count + 1) * share / (1 - share)
    return chance


def _binomial(hits: int, tries: int, share: float) -> float:
    ways = lgamma(tries + 1) - lgamma(hits + 1) - lgamma(tries - hits + 1)
    return exp(ways + hits * log(share) + (tries - hits) * log(1 - share))


def is_served_plainly(api: Api, turn: Turn) -> bool:
    """An outage may stop one operation and spare the others, so it is the same one that must work."""
    api, before = api.sibling(turn.resource), len(api.scope.history)
    try:
        _send_plainly(api, turn)
    except (Halted, OutOfBudget):
        raise
    except NoEvidence:
        return False
    return not any(map(_is_disturbed, list(api.scope.history)[before:]))


def _is_disturbed(record: Record) -> bool:
    return record.symptom is not None or record.exchange.mishap is not None


def _send_plainly(api: Api, turn: Turn) -> None:
    fresh, name = api.parameters(), turn.operation
    if turn.number == 0:
        racers = range(api.room(PLAIN_RACERS, least=2))
        api.owner.race([api.calls.create(api.another(fresh)) for _ in racers], read_back=True)
    elif name == "list":
        api.owner.send(api.calls.list(fresh)).require_success()
    elif name == "create" or not (name in api.calls.operations and api.calls.operations[name].succeeds):
        api.owner.create(fresh).require_success()
    else:
        thing = api.make(fresh)
        edit = api.edit(thing) if api.calls.operations[name].effect is Effect.UPDATES else None
        # An update that lacks a version may be refused, which shows as well that the operation is in service.
        api.owner.send(api.calls.build(name, thing, edit=edit))
