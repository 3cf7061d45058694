"""Asking an environment what it really serves of an object."""

from __future__ import annotations

import re
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.parameters import Edit, fresh_edit
from conformance.driver.responses import Response
from conformance.errors import Disturbed, NoEvidence
from conformance.history.messages import Exchange, Request
from conformance.history.records import NOBODY, Purpose
from conformance.report.model import COMMAND
from conformance.spec.placeholders import fill
from conformance.suites.api.deployment_reports import Write, make_write, require_state, settled
from conformance.transport.commands import CommandFailed, run_command
from conformance.transport.sender import ANONYMOUS, Sending

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters

SERVED = "served"
# Anything but a success means "not served", but a server error or a lost answer may be the network's.
TRIES = 3
# The target chose the id, and a command may hand its arguments to a shell.
_PLAIN_WORD = re.compile(r"\w[\w.:@/+=,-]*")
_AS_ANSWERED = Sending(resends=False, waits_out_lag=False)


def environments(api: Api) -> list[str]:
    return api.target.deployment.environments or ["the environment"]


def stamped(api: Api, first: Parameters) -> Parameters:
    """With values that no other object has."""
    return replace(first, changed=fresh_edit(api.resource.create, first, []).drawn)


def creation(api: Api, thing: ObjectHandle) -> Edit:
    return Edit(api.resource.create, thing.parameters.drawn(api.resource.create))


def fetch(api: Api, thing: ObjectHandle, environment: str) -> Response:
    for attempt in range(TRIES):
        api.driver.pause(0.02 * attempt)
        answer = _ask(api, thing, environment)
        if 0 < answer.status < 500 and answer.status != 408:
            return answer
    if not answer.status:
        raise Disturbed(f"asking what {environment} serves got {answer}")
    # In an outage of the whole target this is disturbed too, and the example is drawn again.
    api.owner.read(api.absent(thing.parameters))
    return answer


def _ask(api: Api, thing: ObjectHandle, environment: str) -> Response:
    served = api.resource.served
    assert served is not None
    named = {**api.run.driver.named, "marker": thing.marker, "id": thing.id, "environment": environment}
    call = Call(SERVED, Request("GET", ""), thing=thing, purpose=Purpose.RISKED)
    if not served.command:
        call = replace(call, request=Request.of(served, named))
        if served.path.startswith("/"):
            return api.owner.attempt(call, _AS_ANSWERED)
        return api.driver.send(call, NOBODY, ANONYMOUS, _AS_ANSWERED)
    if served.uses("id") and not _PLAIN_WORD.fullmatch(str(thing.id)):
        raise NoEvidence("an id holds characters that are not passed to a command; use {marker} in its place")
    exchange = Exchange(COMMAND, f"{SERVED} in {environment}", sent=time.monotonic(), status=200)
    try:
        command = fill(served.command, named)
        exchange.content = run_command(command, api.run.driver.source.directory, api.target.timeouts.request)
    except CommandFailed as failure:
        exchange.status, exchange.note = 404, str(failure)
    exchange.answered = time.monotonic()
    api.scope.history.cite(answer := Response(exchange, call, NOBODY, api.target, api.name))
    return answer


def shows(api: Api, answer: Response, thing: ObjectHandle, edit: Edit) -> bool:
    """Whether an environment serves the values of a write, as far as it shows such values at all."""
    wanted = api.capabilities.served["create" if edit.operation is api.resource.create else "update"]
    mentioned = wanted or thing.marker in answer.exchange.text.lower()
    return bool(answer.ok and mentioned) and set(wanted) <= edit.shown_in(answer.exchange.body)


def verify(api: Api) -> None:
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
        lambda: {name: fetch(api, write.thing, name) for name in environments(api)},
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
            answer = fetch(api, about, environment)
            text = answer.exchange.text.replace(answer.correlation or environment, "")
            return answer.status, text.replace(environment, "").replace(str(about.id), "")

        if form(absent, name) == form(absent, made_up) != form(absent, working):
            raise NoEvidence(f"{name} is answered as an environment that does not exist is")
