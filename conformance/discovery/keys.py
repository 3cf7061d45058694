"""Whether a create takes an idempotency key, where, and how its reuse is answered."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from conformance.authoring.api import Api
from conformance.discovery import key_limits
from conformance.discovery.bench import Bench
from conformance.discovery.carriers import STANDARD_HEADER, KeyPlace, create_with, one_by_one, usual_places
from conformance.discovery.notes import Notes
from conformance.driver.calls import ObjectHandle
from conformance.driver.parameters import Parameters
from conformance.driver.responses import Response
from conformance.suites.api.in_flight import HEAD_START_SECONDS
from conformance.suites.api.writes import prepared

SECOND_OBJECT = "a second object"
_STANDARD = KeyPlace("header", STANDARD_HEADER)
# Nothing but a promise about keys needs these.
_CONTROLS_FOR_KEYS = ("slow_writes", "fail_after_commit", "access_revoked", "advance_clock")


def note_place(notes: Notes, place: KeyPlace, saw: str, *, assumed: bool = False) -> None:
    notes.find("idempotency.key", place.setting, saw, assumed=assumed)
    if place.quoted:
        notes.find("idempotency.key_format", "quoted", "it was taken only in double quotes")
    notes.areas["idempotency"] = saw


def find_place(bench: Bench, known: Sequence[KeyPlace]) -> KeyPlace | None:
    """`known` are those of other resources. Returns one that it has found by trying."""
    notes, api = bench.notes, bench.api()
    if api.target.keyed_writes(api.name) or notes.value("idempotency.key"):
        if api.target.keyed_writes(api.name):
            notes.areas.setdefault("idempotency", "the file says where the key goes")
        return None
    natural = bench.experiment(_repeat_plainly)
    for group in [*([each] for each in known), *usual_places(api.resource.create)]:
        if bench.experiment(partial(_has_effect, group, natural)) is False:
            continue
        for place in one_by_one(group) if group[1:] else group:
            if bench.experiment(partial(_has_effect, [place], natural)):
                note_place(notes, place, "a create that was sent again with the same key here was recognised")
                return place
    _without_effect(bench, known, natural)
    return None


def _likeness(api: Api, first: Parameters, original: Response, again: Response) -> object:
    if not again.ok or again.id == original.id:
        return again.status, again.error_key
    made = not api.has("list") or api.readback.count(api.owner, first, expected=2) > 1
    return SECOND_OBJECT if made else "an object that it did not make"


def _repeat_plainly(api: Api) -> object:
    call = api.calls.create(first := api.parameters())
    return _likeness(api, first, api.owner.send(call).require_success(), api.owner.send(call))


def _has_effect(places: Sequence[KeyPlace], natural: object, api: Api) -> bool | None:
    """Whether a key there changes what a repeat does. None: the create is refused with it."""
    first, key = api.parameters(), api.new_key()
    call = create_with(api, first, key, places)
    if not (original := api.owner.send(call)).ok:
        return None
    if (
        repeat := _likeness(api, first, original, api.owner.send(call))
    ) != natural or repeat == SECOND_OBJECT:
        return repeat != SECOND_OBJECT and natural is not None
    # Where names are unique, only another name can show that the key is remembered.
    other = api.owner.send(create_with(api, api.another(first), key, places))
    return other.shut_out or (other.ok and other.id == original.id)


def _without_effect(bench: Bench, known: Sequence[KeyPlace], natural: object) -> None:
    """An API without keys cannot be told from one that ignores them, unless something speaks of keys."""
    notes, api = bench.notes, bench.api()
    resource, controls = api.resource, api.target.controls
    taken = [each for each in known if bench.experiment(partial(_has_effect, [each], natural)) is False]
    signs = {
        "the file promises idempotency": "idempotency" in notes.given.get("areas", []) and not known,
        "the file says which writes take a key": ("keyed" in resource.model_fields_set and resource.keyed)
        or any(each.keyed for each in resource.actions.values()),
        "another resource honours a key here": taken and natural == SECOND_OBJECT,
        "the file has a control for keys": not known
        and any(getattr(controls, name) for name in _CONTROLS_FOR_KEYS),
    }
    sign = next((why for why, holds in signs.items() if holds), None)
    if sign := sign or (None if known else bench.experiment(_sign_from_server)):
        note_place(
            notes, next(iter(known), _STANDARD), f"{sign}, though no repeat was recognised", assumed=True
        )
        notes.doubted["idempotency"] = "no key had any effect"
    elif natural == SECOND_OBJECT:
        notes.remarks.append(
            f"A create of {api.name} that is sent twice makes two objects, and no key in a usual place stops"
            " that. If the API's documents name one, set idempotency.key and discover again."
        )


def _sign_from_server(api: Api) -> str | None:
    plain = api.owner.send(create_with(api, api.parameters(), key := api.new_key(), [_STANDARD]))
    if any("idempoten" in name and key in value for name, value in plain.exchange.headers.items()):
        return "the server echoes this header"
    api.tidy()
    overlong = api.owner.send(create_with(api, api.parameters(), key * 10, [_STANDARD]))
    return "the server checks this header" if plain.ok and overlong.status in (400, 422) else None


def learn_behaviour(bench: Bench) -> None:
    notes, api = bench.notes, bench.api()
    if not api.promises_key():
        return
    for step in (_without_key, _repeat, _mismatch):
        bench.experiment(partial(step, notes))
    if api.has("delete") and api.has("read") and "idempotency" not in notes.doubted:
        bench.experiment(partial(_after_delete, notes))
    if api.target.controls.slow_writes and not api.run.options.no_controls:
        bench.experiment(partial(_in_flight, notes))
    if api.target.controls.advance_clock:
        notes.offer("idempotency.retention_hours", 24, "only the API's documents can say for how long")
    key_limits.learn(bench)


def _without_key(notes: Notes, api: Api) -> None:
    if not api.resource.create.uses("key"):
        answer = api.owner.create(api.parameters(), None)
        required, saw = answer.shut_out, f"a create without a key got {answer.status}"
        notes.find("idempotency.required", required, saw, usual=not required)
        if required:
            notes.saw("key_missing", answer)


def _repeat(notes: Notes, api: Api) -> None:
    call = api.calls.create(api.parameters())
    original, again = api.owner.send(call).require_success(), api.owner.send(call)
    notes.key_is_id = str(call.idempotency_key) in str(original.id)
    if again.shut_out or 300 <= again.status < 400:
        notes.find("idempotency.completed", "conflict", f"a repeat got {again.status}")
        notes.saw("key_completed", again)
    elif again.ok and again.id == original.id:
        notes.find("idempotency.completed", "replay", f"a repeat got {again.status}, and the first object")
    else:
        saw = "another object" if again.ok else again.status
        notes.find(
            "idempotency.completed", "replay", f"a repeat got {saw}, which no contract allows", assumed=True
        )


def _mismatch(notes: Notes, api: Api) -> None:
    write = prepared(api, "create", api.parameters())
    if not (
        other := write.other_request() or (write.changed(write.changeable[0]) if write.changeable else None)
    ):
        return
    original = write.perform()
    answer = api.owner.send(other)
    repeats = [each.response for each in notes.refusals if each.refusal == "key_completed"]
    like_repeat = any((each.status, each.error_key) == (answer.status, answer.error_key) for each in repeats)
    if not answer.ok:
        notes.saw("key_mismatch", answer)
    if (answer.ok and answer.id == original.id) or (like_repeat and answer.error_key):
        why = "a used key with another body was answered as a repeat; choose this if that is documented"
        notes.offer("idempotency.mismatch", "replay", why)


def _after_delete(notes: Notes, api: Api) -> None:
    write = prepared(api, "create", first := api.parameters())
    original = write.perform()
    api.remove(api.thing(original, first))
    if not (again := write.send()).ok:
        return
    if notes.key_is_id:
        notes.find("idempotency.lifetime", "object", "the key is the object's id")
    elif again.id != original.id or api.finds(api.driver.inspect(ObjectHandle(again.id or "", first))):
        why = "after a delete, its key made a new object; choose this if that is documented"
        notes.offer("idempotency.lifetime", "object", why)


def _in_flight(notes: Notes, api: Api) -> None:
    call = api.calls.create(api.parameters())
    with api.control("slow_writes"), ThreadPoolExecutor(1) as pool:
        running = pool.submit(api.owner.send, call)
        api.driver.pause(HEAD_START_SECONDS)
        second = api.owner.risk(call)
        overlapped = not running.done()
    if overlapped and running.result().ok and second.status and not second.ok:
        notes.saw("key_in_flight", second)
