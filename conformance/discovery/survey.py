"""The order in which a contract is learnt, as a suite that judges nothing."""

from collections.abc import Callable
from typing import Any

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext
from conformance.authoring.requirements import Requirement
from conformance.discovery import deployment, first_object, keys, refusals, throttling
from conformance.discovery.bench import Bench
from conformance.discovery.carriers import KeyPlace
from conformance.discovery.notes import Notes
from conformance.engine.suite import Suite
from conformance.spec import partial
from conformance.spec.loading import Source
from conformance.spec.target import Target
from conformance.suites.api.preflight import make_contact, preflight


class Survey(Suite):
    def __init__(self, source: Source) -> None:
        """The source must be valid but for its contract."""
        self._document = partial.provisional(source).document
        written = partial.as_table(source.document.get("contract"))
        shared = partial.inheriting({}, written)
        self.notes = {
            name: Notes(partial.inheriting(shared, resource.get("contract")), _scope(written, resource))
            for name, resource in source.document["resources"].items()
        }
        self.complete = False

    def judges(self, requirement: Requirement) -> bool:
        return False

    def prepare(self, run: RunContext, due: list[Requirement]) -> list[str]:
        def adopt() -> None:
            run.driver.adopt(self._target())

        everyone = [Bench(run, name, notes, adopt) for name, notes in self.notes.items()]
        adopt()
        run.driver.add_archive(lambda records: throttling.watch(self.notes.values(), records))
        with run.scope() as scope:
            make_contact(Api(scope, everyone[0].name))
        for bench in everyone:
            first_object.learn(bench)
        paced = throttling.is_known(everyone[0].notes)
        preflight(run)
        if throttling.is_known(everyone[0].notes) != paced:
            adopt()
            preflight(run)
        benches = [each for each in everyone if each.api().has("create")]
        for bench in benches:
            refusals.provoke(bench)
        refusals.note_envelope([each.notes for each in benches])
        adopt()
        _learn_keys([each for each in benches if each.notes.may_promise("idempotency")], adopt)
        for bench in benches:
            deployment.learn(bench)
            _conclude(bench)
        self.complete = True
        return []

    def _target(self) -> Target:
        resources = {}
        for name, notes in self.notes.items():
            keyed = notes.may_promise("idempotency")
            areas = [
                "errors",
                *(area for area in notes.areas if area == "versions"),
                *["idempotency"] * keyed,
            ]
            resources[name] = self._document["resources"][name] | {
                "contract": partial.workable(notes.settings, areas)
            }
        return Target.model_validate(self._document | {"resources": resources})


def _scope(shared: partial.Settings, resource: dict[str, Any]) -> list[str] | None:
    given = [
        each["areas"]
        for each in (resource, partial.as_table(resource.get("contract")), shared)
        if "areas" in each
    ]
    return given[0] if given else None


def _learn_keys(benches: list[Bench], adopt: Callable[[], None]) -> None:
    known: list[KeyPlace] = []
    for bench in benches:
        if (place := keys.find_place(bench, known)) and place not in known:
            known.append(place)
    adopt()
    for bench in benches:
        keys.learn_behaviour(bench)


def _conclude(bench: Bench) -> None:
    notes, api = bench.notes, bench.api()
    if not api.has("outsider"):
        # What it got may only mean that its credentials do not work.
        notes.refusals[:] = [each for each in notes.refusals if each.refusal != "hidden"]
        notes.findings.pop(("refusals", "hidden"), None)
    refusals.note_entries(notes, api)
    if "idempotency" not in notes.areas and notes.value("idempotency.required") is None:
        notes.find("idempotency.required", False, "its create worked without a key", usual=True)
    callers = api.target.callers
    means = {
        "masking": "outsider" in callers,
        "signing": callers["owner"].access_key,
        "schema": api.target.openapi,
    }
    notes.areas |= dict.fromkeys(("errors", "access", "retry", *(area for area in means if means[area])), "")
    # What the file describes it also promises, whatever the server showed.
    notes.areas |= dict.fromkeys((area for area in ("versions", "deployment") if notes.given.get(area)), "")
