"""idempotency: a key is held for as long as its first attempt runs."""

from __future__ import annotations

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import EFFECTS_COUNTED, REPEATED, under
from conformance.authoring.needs import COUNTABLE, KEYED_WRITE, control
from conformance.authoring.requirements import across, examples, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence
from conformance.suites.api.repeats import expect_one_winner, expect_repeat, says_busy, says_done
from conformance.suites.api.writes import KeyedWrite, keyed_writes, prepared

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response

HEAD_START_SECONDS = 0.05
# What the control slow_writes promises.
SLOW_SECONDS = 0.1
SHORTEST_GAP_SECONDS = 0.03
# A gap is at most this share of the time so far, so a lock that lapses any sooner before the end is seen.
GAP_SHARE = 0.05


@requirement(
    "idempotency.in_flight",
    evidence=[under("slow_writes", "a write was made while writes were slow"), REPEATED, EFFECTS_COUNTED],
    needs=[KEYED_WRITE, control("slow_writes"), COUNTABLE],
    weight=0.3,
    builds_on=["idempotency.race"],
)
@across(kind=keyed_writes)
@examples(first=parameters())
def in_flight(api: Api, kind: str, first: Parameters) -> None:
    """A repeat at any time while the first attempt runs is told so, or waits; it is never told that the work
    is done, and has no effect.

    Slows writes down, then repeats each keyed write, also at a replica, for as long as its first attempt
    lasts. Another request is sent under the same key too.

    Evidence: a repeat was sent before the first attempt ended, and the effects were counted.
    """
    write = prepared(api, kind, first)
    with write.counted(f"repeating {write.one} during its first attempt"):
        with api.control("slow_writes"):
            overlap = _overlap(write)
        winner = expect_one_winner(api, overlap.copies, f"the overlapping copies of one {write}")
    original, second = overlap.copies[:2]
    tells_apart = api.capabilities.completed_key or api.contract.refusal("key_completed").key
    if overlap.done_too_early and original.ok and (second.ok or tells_apart):
        raise Violation(
            f"while the first {write} was running and had done nothing, a repeat got {second}: done"
        )
    if overlap.reused and overlap.reused.ok:
        raise Violation(f"while a key was in use, a different request with it got {overlap.reused}")
    expect_repeat(api, write.send(), winner or original, "a repeat after both had ended")
    if says_busy(api, second) and second.is_declared("key_in_flight"):
        second.attribute("key_in_flight")
        _expect_told_apart(api, second, _reuse(write))


def not_slowed(write: KeyedWrite) -> Exception:
    """slow_writes need only affect creates."""
    if write.creates:
        return NoEvidence(f"with slow_writes on, a create took less than {SLOW_SECONDS:g} s")
    write.api.scope.notes.append(f"slow_writes does not affect the {write}")
    return NothingToJudge(f"slow_writes does not affect the {write}")


def duration(response: Response) -> float:
    return (response.result.answered or 0) - response.exchange.sent


@dataclass(frozen=True)
class _Overlap:
    copies: list[Response]
    """The first attempt, and then those sent while it ran."""
    reused: Response | None
    """To another request under the same key."""
    done_too_early: bool
    """A repeat was told that the work was done, while nothing showed it and the first attempt still ran."""


def _overlap(write: KeyedWrite) -> _Overlap:
    api = write.api
    with ThreadPoolExecutor(3) as pool:
        running = pool.submit(write.send)
        api.driver.pause(HEAD_START_SECONDS)
        differing = pool.submit(_reuse, write)
        # On a thread of its own, since a repeat may be kept waiting.
        elsewhere = pool.submit(_repeat_while, running, write, crossing=True)
        second = write.send()
        trails = api.driver.list_lag or api.capabilities.effects.get(write.name)
        early = says_done(api, second) and not running.done() and not trails
        unseen = early and not write.has_taken_effect(patiently=False) and not running.done()
        later = _repeat_while(running, write) if says_busy(api, second) else []
        original, reused = running.result(), differing.result()
        later += elsewhere.result()
    if (original.result.answered or 0) < second.exchange.sent:
        if duration(original) < SLOW_SECONDS:
            raise not_slowed(write)
        raise NoEvidence(f"with slow_writes on, {write.one} ended before its repeat could be sent")
    if reused and reused.ok and not (original.ok or second.ok):
        raise NoEvidence("a later request overtook the first")
    return _Overlap(
        [original, second, *later], reused, unseen and original.status != 202 and not original.sequel
    )


def _repeat_while(running: Future[Response], write: KeyedWrite, *, crossing: bool = False) -> list[Response]:
    """Refusing one copy must not free the key for the next, and neither must the passing of time."""
    api, began, answers = write.api, time.monotonic(), list["Response"]()
    replicas = api.capabilities.replicas if crossing else [0]
    while replicas and not running.done() and (not write.creates or api.room(1, least=0)):
        answers.append(api.owner.send(write.call.at(replicas[len(answers) % len(replicas)])))
        if not says_busy(api, answers[-1]):
            break
        wait([running], max(SHORTEST_GAP_SECONDS, GAP_SHARE * (time.monotonic() - began)))
    return answers


def _reuse(write: KeyedWrite) -> Response | None:
    call = write.other_request() if write.api.contract.idempotency.mismatch == "refuse" else None
    return write.caller.send(call) if call else None


def _expect_told_apart(api: Api, answer: Response, mismatched: Response | None) -> None:
    alike = mismatched and answer.error_key and answer.error_key == mismatched.error_key
    if alike and api.promises("errors") and not api.contract.refusal("key_mismatch").key:
        raise Violation(
            f"a repeat in progress and a reused key cannot be told apart: both get {answer.error_key}"
        )
