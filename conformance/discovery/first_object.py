"""What must be known before an operation can even be tried: a key or a version that is demanded, and how
an absence is told."""

from conformance.authoring.api import Api
from conformance.discovery import refusals, versions
from conformance.discovery.bench import Bench
from conformance.discovery.carriers import create_with, one_by_one, usual_places
from conformance.discovery.keys import note_place
from conformance.driver.calls import ObjectHandle
from conformance.driver.parameters import Parameters
from conformance.driver.responses import Response


def learn(bench: Bench) -> None:
    """It makes one object. What does not work here is for the preflight to name."""
    bench.experiment(lambda api: _follow_one_object(bench, api))


def _follow_one_object(bench: Bench, api: Api) -> None:
    first = api.parameters()
    created = _create(bench, api, first).require_success()
    api.capabilities.sample_id = created.id
    api = _under_findings(bench, api)
    if created.id is not None and api.has("read"):
        _learn_absence(bench, api, first)
        api = _under_findings(bench, api)
        api.driver.poll(
            lambda: api.owner.read(ObjectHandle(created.id or "", first)), api.finds, api.target.timeouts.list
        )
        versions.learn(bench.notes, api, api.thing(created, first))


def _under_findings(bench: Bench, api: Api) -> Api:
    bench.adopt()
    return api.sibling(api.name)


def _create(bench: Bench, api: Api, first: Parameters) -> Response:
    plain = api.owner.create(first)
    if plain.ok or not plain.shut_out or plain.idempotency_key or plain.status in (401, 403, 404, 405):
        return plain
    for place in (each for group in usual_places(api.resource.create) for each in one_by_one(group)):
        keyed = api.owner.send(create_with(api, first, api.new_key(), [place]))
        if keyed.ok:
            note_place(bench.notes, place, f"a create got {plain.status} until it had a key here")
            bench.notes.find("idempotency.required", True, f"a create without a key got {plain.status}")
        if not keyed.shut_out:
            return keyed
    return plain


def _learn_absence(bench: Bench, api: Api, first: Parameters) -> None:
    """Only answers about what is absent count, so one that gives a hidden object away is never learnt."""
    notes, absent = bench.notes, api.absent(first)
    own = notes.saw("not_found", api.owner.read(absent), "not_found/read")
    if api.has("outsider") and (theirs := api.outsider.read(absent)).status != own.status:
        notes.saw("hidden", theirs)
    refusals.note_entries(notes, api, ("not_found", "hidden"))
