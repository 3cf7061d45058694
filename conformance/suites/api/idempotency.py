"""idempotency: one key, one operation."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import COUNTED, CREATED, RACED, REFUSED, REPEATED, answered, under
from conformance.authoring.needs import KEYED, LIST, applies_if, control
from conformance.authoring.requirements import examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence
from conformance.suites.api.repeats import (
    counted_after,
    expect_one_winner,
    expect_repeat,
    retry_until_settled,
    says_busy,
    says_done,
)

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import Call
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response
    from conformance.spec.placeholders import Slot

RACERS = 8
HEAD_START_SECONDS = 0.05
AFTER_REPEAT: dict[str, Any] = {"builds_on": ["idempotency.repeat"]}


@requirement(
    "idempotency.key_required",
    evidence=[REFUSED, COUNTED],
    needs=[
        applies_if(
            "a contract that requires the key",
            lambda s: s.contract.idempotency.required and not s.resource.create.uses("key"),
            "the key is optional",
        ),
        LIST,
    ],
    weight=0.3,
)
@for_each(key=lambda _: ["no key", "an empty key"])
@examples(first=parameters())
def key_required(api: Api, key: str, first: Parameters) -> None:
    """A create without a key is refused, and makes nothing.

    Leaves the key out, and sends it empty.

    Evidence: the create was refused, and the objects were counted.
    """
    answer = api.owner.create(first, None if key == "no key" else "")
    if key == "no key" or not answer.fits("key_invalid"):
        answer.expect_refusal("key_missing", f"a create with {key}", cause=None if key == "no key" else "")
    api.expect_objects(first, 0, f"a refused create with {key}")


def _new_keys(api: Api) -> list[str]:
    optional = not (api.contract.idempotency.required or api.resource.create.uses("key"))
    return ["a new key", *(["no key"] if optional else [])]


@requirement("idempotency.new_key", evidence=[CREATED, answered("owner", 2)], needs=[KEYED, LIST], weight=0.5)
@for_each(second=_new_keys)
@examples(first=parameters())
def new_key(api: Api, second: str, first: Parameters) -> None:
    """A new key with the same body is a new operation, and makes a new object.

    Where names are unique, the second create may be refused for the name, but must succeed once the name is
    free.

    Evidence: the first create succeeded, and the second was answered.
    """
    created = api.owner.create(first, api.new_key() if second == "a new key" else None)
    if second == "no key" and created.is_declared("key_missing"):
        raise NothingToJudge("the server requires a key, as the contract lets it")
    thing = api.thing(created.require_success(), first)
    answer = api.owner.create(first, api.new_key() if second == "a new key" else None)
    if answer.ok and (api.resource.id is None or api.resource.unique):
        return
    if answer.ok:
        api.expect_objects(first, 2, f"the same body sent again with {second}")
        return
    if answer.status >= 500 or (api.capabilities.completed_key and says_done(api, answer)):
        raise Violation(f"the same body with {second} got {answer}, as if it were a repeat")
    if api.resource.unique or api.resource.id is None:
        return
    api.remove(thing)
    if not (again := api.owner.create(first)).ok:
        if says_done(api, again):
            raise Violation(f"the same body with a new key got {again}, even with the first object deleted")
        raise NoEvidence(f"the same body with a new key got {again}; if names are unique, set unique = true")


@requirement("idempotency.repeat", evidence=[CREATED, REPEATED, COUNTED], needs=[KEYED, LIST])
@examples(first=parameters())
def repeat(api: Api, first: Parameters) -> None:
    """A repeat gets the contract's answer, and makes nothing.

    Repeats a create four times, once with the incidental headers of another client, then counts.

    Evidence: a key made an object, its reuse was answered, and the objects were counted.
    """
    call = api.calls.create(first)
    original = api.owner.send(call).require_success()
    incidental = {"User-Agent": "retrying-client/2", "X-Retry-Attempt": "2", "Accept-Language": "de"}
    with counted_after(api, first, "repeating one create"):
        for number, again in enumerate((call, call, call.with_headers(incidental), call), 1):
            expect_repeat(api, api.owner.send(again), original, f"repeat {number}")


@requirement("idempotency.race", evidence=[RACED, COUNTED], needs=[KEYED, LIST], weight=2, **AFTER_REPEAT)
@for_each(start=lambda _: ["together", "together", "staggered"])
@examples(first=parameters())
def race(api: Api, start: str, first: Parameters) -> None:
    """Racing copies of one create make one object, and the losers get an answer that the contract allows.

    Releases eight copies on open connections, together or spread over the time that a create takes, then
    counts.

    Evidence: copies that overlapped were answered, and the objects were counted, also where a copy got no
    answer.
    """
    call = api.calls.create(first)
    spread = min(1.5 * api.capabilities.seconds, 1) if start == "staggered" else 0
    copies = api.room(RACERS, least=2)
    what = f"{copies} racing copies of one create"
    with counted_after(api, first, what):
        answers = api.owner.race([call] * copies, spread=spread, read_back=True)
        if not any(answer.ok for answer in answers):
            answers.append(retry_until_settled(api, call))
            if not (answers[-1].ok or says_done(api, answers[-1]) or says_busy(api, answers[-1])):
                answers[-1].require_success()
        expect_one_winner(api, answers, what)


@requirement(
    "idempotency.in_flight",
    evidence=[under("slow_writes", "a create was made while writes were slow"), REPEATED, COUNTED],
    needs=[KEYED, control("slow_writes"), LIST],
    weight=0.3,
    builds_on=["idempotency.race"],
)
@examples(first=parameters())
def in_flight(api: Api, first: Parameters) -> None:
    """A repeat while the first attempt runs is told so, or waits; it is never told that the work is done,
    and makes nothing.

    Slows writes down, then sends a repeat, and another request under the same key, during the first.

    Evidence: the repeat was sent before the first attempt ended, and the objects were counted.
    """
    key, other = api.new_key(), api.another(first)
    call = api.calls.create(first, key)
    with counted_after(api, first, "a repeat during the first attempt"):
        with api.control("slow_writes"):
            overlap = _overlap(api, call, first, other, key)
        winner = expect_one_winner(api, overlap.copies, "the overlapping copies of one create")
    original, second = overlap.copies[:2]
    tells_apart = api.capabilities.completed_key or api.contract.refusal("key_completed").key
    if overlap.done_too_early and original.ok and (second.ok or tells_apart):
        raise Violation(
            f"while the first attempt was running and had made nothing, a repeat got {second}: done"
        )
    if overlap.reused and overlap.reused.ok:
        raise Violation(f"while a key was in use, a different request with it got {overlap.reused}")
    expect_repeat(api, api.owner.send(call), winner or original, "a repeat after both had ended")
    if says_busy(api, second) and second.is_declared("key_in_flight"):
        second.attribute("key_in_flight")
        _expect_told_apart(api, second, _if_room(api, other, key), "a repeat in progress")


@dataclass(frozen=True)
class _Overlap:
    copies: list[Response]
    """The first attempt, and then those sent while it ran."""
    reused: Response | None
    """To another request under the same key."""
    done_too_early: bool
    """A repeat was told that the work was done, while the list had nothing and the first attempt still ran.
    """


def _overlap(api: Api, call: Call, first: Parameters, other: Parameters, key: str) -> _Overlap:
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(api.owner.send, call)
        api.driver.pause(HEAD_START_SECONDS)
        differing = pool.submit(_if_room, api, other, key)
        second = api.owner.send(call)
        early = says_done(api, second) and not running.done() and not api.driver.list_lag
        unlisted = early and not api.readback.count(api.owner, first, expected=0) and not running.done()
        # Refusing one copy must not free the key for the next.
        third = [api.owner.send(call)] if says_busy(api, second) and api.room(1, least=0) else []
        original, reused = running.result(), differing.result()
    if (original.exchange.answered or 0) < second.exchange.sent:
        raise NoEvidence("with slow_writes on, a create ended before its repeat could be sent")
    if reused and reused.ok and not (original.ok or second.ok):
        raise NoEvidence("a later request overtook the first")
    return _Overlap([original, second, *third], reused, unlisted)


def _if_room(api: Api, other: Parameters, key: str) -> Response | None:
    """A different request under the key, if the caps allow for the object that it might make."""
    possible = api.target.limits.alive != 2 and not api.resource.named_in_path
    return api.owner.create(other, key) if possible else None


def _expect_told_apart(api: Api, answer: Response, mismatched: Response | None, what: str) -> None:
    listed = api.contract.refusal("key_mismatch").key
    if (
        mismatched
        and api.promises("errors")
        and answer.error_key
        and answer.error_key == mismatched.error_key
        and not listed
    ):
        raise Violation(f"{what} and a reused key cannot be told apart: both get {answer.error_key}")


@dataclass(frozen=True)
class CreateChange:
    """One value of a create, to be changed in one of the ways that suit it."""

    slot: Slot | None = None
    way: int = 0
    variation: int | None = None

    def __str__(self) -> str:
        if self.variation is not None:
            return f"what variation {self.variation + 1} changes"
        return "the marker" if self.slot is None else str(self.slot)

    def __call__(self, api: Api, first: Parameters, key: str) -> Call:
        if self.variation is not None:
            return api.calls.create(first, key, replacing=api.resource.variations[self.variation])
        if self.slot is None:
            return api.calls.create(api.another(first), key)
        neighbours = first.neighbours(api.resource.create, self.slot)
        return api.calls.create(first.with_value(self.slot, neighbours[self.way % len(neighbours)]), key)


def _changes(api: Api) -> list[CreateChange]:
    # A value in the path makes another endpoint, where the key may start a new operation.
    slots = [slot for slot in api.resource.create.drawn if slot.location != ("path",) or "?" in slot.template]
    changes = [CreateChange(slot, way) for slot in slots for way in range(4 if slot.name == "text" else 2)]
    changes += [CreateChange(variation=index) for index in range(len(api.resource.variations))]
    return changes + ([] if api.resource.named_in_path else [CreateChange()])


@requirement(
    "idempotency.mismatch", evidence=[CREATED, REPEATED, COUNTED], needs=[KEYED, LIST], **AFTER_REPEAT
)
@for_each(change=_changes)
@examples(first=parameters())
def mismatch(api: Api, change: CreateChange, first: Parameters) -> None:
    """A key reused for a different request is refused as such and makes nothing, and the first request
    still repeats.

    Changes one drawn value at a time, slightly: by one, in its last character, in case, in length or in
    order.

    Evidence: a key made an object, its reuse was answered, and the objects were counted.
    """
    key = api.new_key()
    changed = change(api, first, key)
    original = api.owner.create(first, key).require_success()
    answer = api.owner.send(changed)
    what = f"the same key with a change in {change}"
    if answer.ok:
        effect = "the first request's answer" if answer.id == original.id else "a second object"
        raise Violation(f"{what} got {answer} with {effect}, where it must be refused")
    if (
        api.capabilities.completed_key
        and says_done(api, answer)
        and not api.contract.refusal("key_mismatch").key
    ):
        raise Violation(f"{what} got {answer}, which cannot be told from the answer to a true repeat")
    answer.expect_refusal("key_mismatch", what)
    expect_repeat(api, api.owner.create(first, key), original, "after a mismatch, the first request")
    api.expect_objects(first, 1, what)
    if changed.marker and changed.marker != first.marker:
        api.expect_objects(replace(first, marker=changed.marker), 0, what)
