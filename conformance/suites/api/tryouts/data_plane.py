"""Whether `served` shows enough to tell a stale environment."""

from __future__ import annotations

from conformance.authoring.api import Api
from conformance.driver.calls import ObjectHandle
from conformance.driver.parameters import Edit
from conformance.driver.responses import Response
from conformance.errors import NoEvidence
from conformance.suites.api.data_plane import creation, environments, stamped
from conformance.suites.api.deployment_reports import Write, make_write, require_state, settled


def try_served(api: Api) -> None:
    """Learn which values the environments show. Raises NoEvidence if nothing could tell a stale one.

    It must not take a data plane that keeps old values for a setting that is wrong.
    """
    first = stamped(api, api.parameters())
    created = make_write(api, "create", first, None)
    thing, update = created.thing, api.resource.update
    answers = _once_settled(api, created, creation(api, thing))
    shown = {"create": _shown(answers, creation(api, thing)), "update": set[str]()}
    if update and update.drawn and api.has("update"):
        updated = make_write(api, "update", first, thing)
        assert updated.edit is not None
        later = _once_settled(api, updated, updated.edit)
        own = _shown(later, updated.edit)
        answers = {name: each if each.ok else answers[name] for name, each in later.items()}
        shown["update"] = own | ({str(slot) for slot in update.drawn} & shown["create"])
        if not shown["create"]:
            shown["create"] = own & {str(slot) for slot in api.resource.create.drawn}
    working = [name for name, each in answers.items() if each.ok]
    if not working:
        name, answer = next(iter(answers.items()))
        raise NoEvidence(f"no environment serves a new object: {name} got {answer}")
    if update and api.has("update") and not shown["update"]:
        raise NoEvidence("its answer shows no value that the update draws, so a stale one could not be seen")
    if not (shown["create"] or any(thing.marker in each.exchange.text.lower() for each in answers.values())):
        raise NoEvidence("its answer shows neither the marker nor a value that the create draws")
    _require_known(api, thing, answers, working[0])
    api.capabilities.served = {name: sorted(slots) for name, slots in shown.items()}


def _once_settled(api: Api, write: Write, edit: Edit) -> dict[str, Response]:
    require_state(api, settled(api, write))
    return api.driver.poll(
        lambda: {name: api.served(write.thing, name) for name in environments(api)},
        lambda answers: (
            bool(_shown(answers, edit)) or (not edit.drawn and any(a.ok for a in answers.values()))
        ),
        api.target.timeouts.list,
    )


def _shown(answers: dict[str, Response], edit: Edit) -> set[str]:
    return {slot for each in answers.values() if each.ok for slot in edit.shown_in(each.exchange.body)}


def _require_known(api: Api, thing: ObjectHandle, answers: dict[str, Response], working: str) -> None:
    """One that serves nothing is at fault, unless it is answered as a made-up environment alone is."""
    for name in (name for name, each in answers.items() if not each.ok):
        absent, made_up = api.absent(thing.parameters), api.run.driver.markers.new()

        def form(about: ObjectHandle, environment: str) -> tuple[int, str]:
            answer = api.served(about, environment)
            text = answer.exchange.text.replace(answer.correlation or environment, "")
            return answer.status, text.replace(environment, "").replace(str(about.id), "")

        if form(absent, name) == form(absent, made_up) != form(absent, working):
            raise NoEvidence(f"{name} is answered as an environment that does not exist is")
