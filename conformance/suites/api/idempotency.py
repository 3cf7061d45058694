"""idempotency: one key, one operation."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import (
    COUNTED,
    CREATED,
    EFFECTS_COUNTED,
    RACED,
    REFUSED,
    REPEATED,
    answered,
)
from conformance.authoring.needs import COUNTABLE, KEYED, KEYED_WRITE, LIST, applies_if, optional
from conformance.authoring.requirements import across, examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence
from conformance.spec.placeholders import leaves
from conformance.suites.api.probes import JSON
from conformance.suites.api.repeats import (
    expect_one_winner,
    expect_repeat,
    retry_until_settled,
    says_busy,
    says_done,
    with_result,
)
from conformance.suites.api.versions import at_replica
from conformance.suites.api.writes import KeyedWrite, keyed_writes, prepared
from conformance.suites.api.writes.base import changeable_slots
from conformance.suites.api.writes.update import Update

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import Call
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response
    from conformance.spec.placeholders import Slot

RACERS = 8
EVERY_WRITE = [KEYED_WRITE, COUNTABLE]
AFTER_REPEAT: dict[str, Any] = {"builds_on": ["idempotency.repeat"]}
WITH_VERSION = "the version just read"


@requirement(
    "idempotency.key_required",
    evidence=[REFUSED, COUNTED],
    needs=[
        applies_if(
            "a contract that requires the key",
            lambda s: s.contract.idempotency.required and not s.resource.create.uses("key"),
            "the key is optional",
        ),
        KEYED,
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


def _conditions(api: Api, kind: str) -> list[str]:
    return ["none", *([WITH_VERSION] if kind == "update" and api.promises("versions") else [])]


@requirement("idempotency.repeat", evidence=[CREATED, REPEATED, EFFECTS_COUNTED], needs=EVERY_WRITE)
@across(kind=keyed_writes)
@for_each(condition=_conditions)
@examples(first=parameters())
def repeat(api: Api, kind: str, condition: str, first: Parameters) -> None:
    """A repeat gets the contract's answer, and has no effect.

    Repeats each keyed write four times: once with the incidental headers of another client, and at every
    replica. An update is overtaken by another first, and is also tried with a version. Then counts.

    Evidence: a key took effect, its reuse was answered, and the effects were counted.
    """
    write = prepared(api, kind, first)
    if condition == WITH_VERSION and isinstance(write, Update):
        write.make_conditional()
    if (original := write.send()).fits("stale_version") and condition == WITH_VERSION:
        raise NothingToJudge("the server moved the version by itself")
    write.require_done(original)
    incidental = {"User-Agent": "retrying-client/2", "X-Retry-Attempt": "2", "Accept-Language": "de"}
    replicas, call = api.capabilities.replicas, write.call
    repeats = [call, call, call.with_headers(incidental), *(map(call.at, replicas) if replicas else [call])]
    with write.counted(f"repeating one {write}" + ", also at a replica," * bool(replicas)):
        for number, again in enumerate(repeats, 1):
            what = f"repeat {number} of the {write}{at_replica(again.request.replica)}"
            expect_repeat(api, api.owner.send(again), original, what)
            if number == 1 and not write.creates:
                # An even number of repeats would switch a toggle back.
                write.expect_own_effect(what)


def _starts(_: Api, kind: str) -> list[str]:
    return ["together", "together", "staggered"]


@requirement(
    "idempotency.race", evidence=[RACED, EFFECTS_COUNTED], needs=EVERY_WRITE, weight=2, **AFTER_REPEAT
)
@across(kind=keyed_writes)
@for_each(start=_starts)
@examples(first=parameters())
def race(api: Api, kind: str, start: str, first: Parameters) -> None:
    """Racing copies of one write take effect once, and the losers get an answer that the contract allows.

    Releases eight copies on open connections, together or spread over the time that a create takes, and
    shared among the replicas. Then counts.

    Evidence: copies that overlapped were answered, and the effects were counted, also where a copy got no
    answer.
    """
    write = prepared(api, kind, first)
    spread = min(1.5 * api.capabilities.seconds, 1) if start == "staggered" else 0
    copies = api.room(RACERS, least=2) if write.creates else api.pace(RACERS)
    what = f"{copies} racing copies of one {write}" + " at several replicas" * bool(api.capabilities.replicas)
    with write.counted(what):
        calls = [write.call.at(api.replica(turn)) for turn in range(copies)]
        answers = api.owner.race(calls, spread=spread, read_back=True)
        if not any(answer.ok for answer in answers):
            answers.append(retry_until_settled(api, write.call))
            if not (answers[-1].ok or says_done(api, answers[-1]) or says_busy(api, answers[-1])):
                answers[-1].require_success()
        expect_one_winner(api, answers, what)


@dataclass(frozen=True)
class Change:
    """One value of a write, to be changed in one of the ways that suit it."""

    slot: Slot | None = None
    way: int = 0
    variation: int | None = None

    def __str__(self) -> str:
        if self.variation is not None:
            return f"what variation {self.variation + 1} changes"
        return "the marker" if self.slot is None else str(self.slot)

    def __call__(self, write: KeyedWrite) -> Call:
        api = write.api
        if self.slot:
            return write.changed(self.slot, self.way)
        if self.variation is None:
            return api.calls.create(api.another(write.first), write.key)
        return api.calls.create(write.first, write.key, replacing=api.resource.variations[self.variation])


def _changes(api: Api, kind: str) -> list[Change]:
    slots = changeable_slots(api, kind)
    changes = [Change(slot, way) for slot in slots for way in range(4 if slot.name == "text" else 2)]
    if kind != "create":
        return changes
    changes += [Change(variation=index) for index in range(len(api.resource.variations))]
    return changes + ([] if api.resource.named_in_path else [Change()])


@requirement(
    "idempotency.mismatch", evidence=[CREATED, REPEATED, EFFECTS_COUNTED], needs=EVERY_WRITE, **AFTER_REPEAT
)
@across(kind=keyed_writes)
@for_each(change=_changes)
@examples(first=parameters())
def mismatch(api: Api, kind: str, change: Change, first: Parameters) -> None:
    """A key reused for a different request is refused as such and has no effect, and the first request
    still repeats.

    Changes one drawn value of each keyed write at a time, slightly: by one, in its last character, in case,
    in length or in order. Where the contract says so, the answer is that to a repeat.

    Evidence: a key took effect, its reuse was answered, and the effects were counted.
    """
    write = prepared(api, kind, first)
    changed, original = change(write), write.perform()
    what = f"the same key with a change in {change}" + f" of the {write}" * (not write.creates)
    if api.contract.idempotency.mismatch == "replay":
        _expect_replayed(write, original, changed, change, what)
    else:
        _expect_refused(api, api.owner.send(changed), original, what)
    expect_repeat(api, write.send(), original, "after a mismatch, the first request")
    write.expect_once(what)
    if changed.marker and changed.marker != first.marker:
        api.expect_objects(replace(first, marker=changed.marker), 0, what)


def _expect_refused(api: Api, answer: Response, original: Response, what: str) -> None:
    advice = '; if the API is meant to do that, set idempotency.mismatch = "replay"'
    if answer.ok:
        replayed = answer.id == original.id if answer.call.marker else False
        raise Violation(
            f"{what} got {with_result(answer, original)}, where it must be refused{advice * replayed}"
        )
    if (
        api.capabilities.completed_key
        and says_done(api, answer)
        and not api.contract.refusal("key_mismatch").key
    ):
        raise Violation(f"{what} got {answer}, which cannot be told from the answer to a true repeat{advice}")
    answer.expect_refusal("key_mismatch", what)


def _expect_replayed(write: KeyedWrite, original: Response, changed: Call, change: Change, what: str) -> None:
    """A create that is answered as a repeat must not overwrite the first one's object either."""
    api, slot = write.api, change.slot
    thing = api.thing(original, write.first) if write.creates and slot and api.has("read") else None
    before = dict(leaves(api.owner.read(thing).require_success().shown)) if thing else {}
    answer = api.owner.send(changed)
    if not (answer.ok and changed.marker and api.resource.id is None):
        expect_repeat(api, answer, original, what)
    if thing and slot:
        old, new = (str(each) for each in write.differing(slot, change.way))
        for place, value in leaves(api.owner.read(thing).require_success().shown):
            was = str(before.get(place))
            if was != str(value) and old in was and was.replace(old, new) == str(value):
                raise Violation(f"{what} got {answer}, and changed the first request's object")


def _with_json(api: Api) -> list[str]:
    return [name for name in keyed_writes(api) if api.calls.operations[name].template.json_body is not None]


@requirement(
    "idempotency.fingerprint",
    evidence=[CREATED, REPEATED, EFFECTS_COUNTED],
    needs=[
        *EVERY_WRITE,
        optional(
            "a fingerprint of the JSON",
            lambda s: s.contract.idempotency.fingerprint == "json",
            'idempotency.fingerprint = "json" in the contract',
        ),
    ],
    weight=0.3,
    **AFTER_REPEAT,
)
@across(kind=_with_json)
@examples(first=parameters())
def fingerprint(api: Api, kind: str, first: Parameters) -> None:
    """The same JSON, spelt in another way, is a repeat.

    Repeats each keyed write with other spacing, and with the members of every object in reverse order.

    Evidence: a key took effect, its reuse was answered, and the effects were counted.
    """
    write = prepared(api, kind, first)
    original, request = write.perform(), write.call.request
    spellings = {
        "other spacing": json.dumps(request.json, indent=2) + "\n",
        "its members in another order": json.dumps(_reversed(request.json), separators=(",", ":")),
    }
    with write.counted(f"repeating one {write} in other spellings"):
        for how, text in spellings.items():
            respelt = request.with_content(text.encode(), request.headers.get("content-type", JSON))
            answer = api.owner.send(replace(write.call, request=respelt))
            expect_repeat(api, answer, original, f"the same {write} with {how}")


def _reversed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _reversed(member) for name, member in reversed(value.items())}
    return list(map(_reversed, value)) if isinstance(value, list) else value
