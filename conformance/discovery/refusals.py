"""Provoking each kind of refusal, and describing only those that a correct API could give."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import get_args

from conformance.authoring.api import Api
from conformance.discovery.bench import Bench
from conformance.discovery.notes import Notes, Refused
from conformance.driver import refusal_places
from conformance.driver.refusal_places import Sample
from conformance.spec.contract import RefusalName
from conformance.suites.api import probes

# For each cause, the statuses that APIs are known to choose. The first stands in where a server gave none.
_STATUSES: dict[RefusalName, tuple[int, ...]] = {
    "bad_request": (400, 422, 415),
    "unauthorized": (401, 400, 403, 404),
    "license_expired": (402, 403),
    "module_disabled": (403, 402, 404, 501),
    "api_disabled": (403, 404, 503),
    "permission_denied": (403, 401, 404, 400),
    "not_found": (404, 410, 400, 403),
    "hidden": (404, 403, 401, 400),
    "unknown_parent": (409, 410, 422),
    "unavailable": (503, 502, 504),
    "key_missing": (400, 422, 428),
    "key_invalid": (400, 422, 413, 414, 431),
    "key_in_flight": (409, 423, 425, 429, 400, 403, 503),
    "key_completed": (409, 303, 400, 412, 422),
    "key_mismatch": (422, 409, 400, 403, 412, 417),
    "stale_version": (412, 409, 400, 422),
    "version_missing": (428, 400, 409, 412, 422, 403),
}
_CONTROLLED: tuple[RefusalName, ...] = ("license_expired", "module_disabled", "api_disabled", "unavailable")
# Many mistakes share these causes, and each may have a key of its own.
_MANY_KEYS = ("bad_request", "unauthorized", "hidden", "unknown_parent", "key_invalid")


def provoke(bench: Bench) -> None:
    api, notes = bench.api(), bench.notes
    groups = (probes.bad_tokens, probes.bad_requests, probes.framework_refusals, probes.absent_objects)
    for probe in (each for group in (*groups, probes.denied_writes) for each in group(api)):
        bench.experiment(partial(_send_twice, notes, probe))
    for probe in probes.unknown_parents(api):
        bench.experiment(partial(_under_unknown_parent, notes, probe))
    if api.has("read"):
        bench.experiment(partial(_read_what_is_gone, notes))
    for cause in _CONTROLLED if not api.run.options.no_controls else ():
        switch = getattr(api.target.controls, cause)
        if switch and api.name in (switch.resources or [api.name]):
            bench.experiment(partial(_under_control, notes, cause))


def _send_twice(notes: Notes, probe: probes.Probe, api: Api) -> None:
    staged = probe.stage(api, api.owner, api.parameters())
    # Whatever comes is only looked at, so a server error is no reason to send it again.
    answer = staged.caller.risk(staged.call)
    if not answer.status or answer.throttled:
        answer = staged.caller.send(staged.call)
    if probe.optional and (answer.ok or (answer.call.version is not None and answer.status in (409, 412))):
        return
    notes.saw(probe.refusal, answer, probe.cause, typical=not probe.optional)
    if answer.shut_out or answer.status == 401:
        notes.saw(probe.refusal, staged.caller.risk(staged.call), probe.cause, typical=not probe.optional)


def _under_unknown_parent(notes: Notes, probe: probes.Probe, api: Api) -> None:
    staged = probe.stage(api, api.owner, api.parameters())
    if (answer := staged.caller.risk(staged.call)).status in _STATUSES["unknown_parent"]:
        notes.saw("unknown_parent", answer, probe.cause)


def _read_what_is_gone(notes: Notes, api: Api) -> None:
    absent = api.calls.read(api.absent(api.parameters()))
    for name in filter(api.has, ("reader", "outsider")):
        hidden = name == "outsider" and notes.value("refusals.hidden")
        notes.saw(
            "hidden" if hidden else "not_found", api.caller(name).send(absent), name, typical=bool(hidden)
        )
    if api.has("delete"):
        read = api.remove(api.make(api.parameters()))
        notes.saw("not_found", read, "not_found/deleted", typical=read.status == 410)


def _under_control(notes: Notes, cause: RefusalName, api: Api) -> None:
    call = api.calls.create(api.parameters())
    with api.control(cause):
        during = notes.saw(cause, api.owner.risk(call))
    if (
        cause == "unavailable"
        and call.idempotency_key
        and api.owner.risk(call).status == during.status >= 500
    ):
        why = "after an outage, the same key got the same error; choose this if that is documented"
        notes.offer("idempotency.stores_failures", True, why)


def note_envelope(everyone: Sequence[Notes]) -> None:
    """From the refusals of all resources together, since an API has one envelope."""
    refused = [
        Sample(f"{at} {each.cause}", each.response.exchange)
        for at, notes in enumerate(everyone)
        for each in notes.refusals
        if each.response.shut_out or 400 <= each.response.status < 500
    ]
    # The many ways to damage a token must not outvote the other causes.
    tokens = [each for each in refused if " unauthorized/" in each.cause]
    samples = [each for each in refused if each not in tokens[4:]]
    found = refusal_places.guess(samples)
    for notes in everyone:
        keyed = "key" in found or notes.given_at("errors.key")
        for part, place in found.items():
            # A server without keys has made no promise of form that its refusals could fall short of.
            if keyed or all(each.exchange.select(place.selector) for each in refused):
                notes.find(
                    f"errors.{part}", place.selector, f"{place.found} of {len(samples)} refusals had it here"
                )


def note_entries(notes: Notes, api: Api, names: Iterable[RefusalName] = get_args(RefusalName)) -> None:
    for name in (each for each in names if each in _STATUSES):
        seen = [each for each in notes.refusals if each.refusal == name]
        if seen or (name in _CONTROLLED and getattr(api.target.controls, name)):
            _note_entry(notes, api, name, seen)


def _note_entry(notes: Notes, api: Api, name: RefusalName, seen: list[Refused]) -> None:
    statuses = sorted({each.response.status for each in seen if each.typical and not each.response.ok} - {0})
    legal, setting = [each for each in statuses if each in _STATUSES[name] or each < 300], f"refusals.{name}"
    told = " and ".join(map(str, statuses))
    if not legal:
        saw = f"the server gave {told}, which is not taken for this" if told else "the server did not refuse"
        notes.find(setting, {"status": _STATUSES[name][0]}, saw if seen else "not tried", assumed=True)
    else:
        entry: dict[str, object] = {"status": legal[0] if len(legal) == 1 else legal}
        if key := _own_key(notes, api, name, legal):
            entry["key"] = key
        notes.find(setting, entry, f"the server gave {told}")
    outage = name == "unavailable"
    others = {each.response.status for each in seen if 300 <= each.response.status < (600 if outage else 500)}
    if unusual := sorted(
        each for each in others - set(legal or _STATUSES[name][:1]) if each not in (408, 429)
    ):
        why = f"in place of the line above, if the API's documents give {' and '.join(map(str, unusual))}"
        notes.offer(setting, {"status": sorted({*legal, *unusual})}, why)


def _own_key(notes: Notes, api: Api, name: RefusalName, statuses: list[int]) -> str | None:
    """To name a key for two causes would excuse their sharing it, so a shared one is named once at most."""
    selector, redactor = api.contract.errors.key, api.run.driver.redactor
    refused = [
        (each, each.response.exchange.select_text(selector))
        for each in notes.refusals
        if not each.response.ok
    ]
    own = {key for each, key in refused if each.refusal == name and each.response.status in statuses}
    key = own.pop()
    sharers = {each.refusal for each, other in refused if other == key} - {name, None}
    # A run compares the keys of these others only with those that the contract names.
    lends = name in ("permission_denied", "unavailable") and sharers <= {"unauthorized", *_CONTROLLED}
    if name in _MANY_KEYS or own or key is None or (sharers and not lends):
        return None
    return (
        None if api.run.driver.run_id in key.lower() or redactor.text(key) != key or len(key) > 200 else key
    )
