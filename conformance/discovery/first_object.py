"""What must be known before an operation can even be tried: a key or a version that is demanded, and how
an absence is told."""

from conformance.authoring.api import Api
from conformance.discovery import refusals, versions
from conformance.discovery.bench import Bench
from conformance.discovery.carriers import create_with, one_by_one, usual_places
from conformance.discovery.keys import note_place
from conformance.discovery.notes import Notes
from conformance.driver import places
from conformance.driver.parameters import Parameters
from conformance.driver.responses import Response
from conformance.suites.api.preflight import Tryout


def learn(bench: Bench) -> None:
    """What does not work here is for the preflight to name."""
    bench.experiment(lambda api: _follow_one_object(bench, api))


def _follow_one_object(bench: Bench, api: Api) -> None:
    first = api.parameters()
    created = _create(bench, api, first).require_success()
    api.capabilities.sample_id = created.id
    if created.id is not None and api.has("read"):
        _learn_absence(bench, _under_findings(bench, api), created, first)
    api = _under_findings(bench, api)
    if (thing := Tryout(api, first).identifies(lambda: created)) and api.has("read"):
        versions.learn(bench.notes, api, thing)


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


def _learn_absence(bench: Bench, api: Api, created: Response, first: Parameters) -> None:
    """Only answers about what is absent count, so one that gives a hidden object away is never learnt."""
    notes, absent = bench.notes, api.absent(first)
    if (
        (own := api.owner.read(absent)).ok
        and not api.driver.is_gone(own)
        and _learn_flag(notes, created, own)
    ):
        api = _under_findings(bench, api)
        own = api.owner.read(absent)
    notes.saw("not_found", own, "not_found/read")
    if api.has("outsider") and (theirs := api.outsider.read(absent)).status != own.status:
        notes.saw("hidden", theirs)
    refusals.note_entries(notes, api, ("not_found", "hidden"))


def _learn_flag(notes: Notes, created: Response, absent: Response) -> bool:
    """Some APIs answer everything with 200, and tell a refusal by a flag."""
    success = dict(places.body_values(created.exchange))
    for at, value in places.body_values(absent.exchange):
        if len(at) == 2 and value is False and success.get(at) is True:
            saw = f"a read of nothing got {absent.status} with this, and a create without"
            notes.find("errors.when", f"{places.selector(at)} == `false`", saw)
            return True
    return False
