"""Asking an environment what it really serves of an object."""

import re
import time
from dataclasses import replace

from conformance.authoring.callers import Caller
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.errors import Disturbed, NoEvidence
from conformance.history.delivery import COMMAND
from conformance.history.messages import Exchange, Request
from conformance.history.outcomes import REQUEST_TIMEOUT
from conformance.history.records import NOBODY, Purpose
from conformance.spec.placeholders import fill
from conformance.transport.commands import CommandFailed, run_command
from conformance.transport.sender import ANONYMOUS, Sending

# Anything but a success means "not served", but a server error or a lost answer may be the network's.
TRIES = 3
# The target chose the id, and a command may hand its arguments to a shell.
_PLAIN_WORD = re.compile(r"\w[\w.:@/+=,-]*")
_AS_ANSWERED = Sending(resends=False, waits_out_lag=False)


def fetch(
    owner: Caller, resource: ResourceDriver, thing: ObjectHandle, environment: str, absent: ObjectHandle
) -> Response:
    for attempt in range(TRIES):
        resource.pause(0.02 * attempt)
        answer = _ask(owner, resource, thing, environment)
        if 0 < answer.status < 500 and answer.status != REQUEST_TIMEOUT:
            return answer
    if not answer.status:
        raise Disturbed(f"asking what {environment} serves got {answer}")
    # In an outage of the whole target this is disturbed too, and the example is drawn again.
    owner.read(absent)
    return answer


def _ask(owner: Caller, resource: ResourceDriver, thing: ObjectHandle, environment: str) -> Response:
    served, driver = resource.resource.served, resource.driver
    assert served is not None
    named = {**driver.named, "marker": thing.marker, "id": thing.id, "environment": environment}
    call = Call("served", Request("GET", ""), thing=thing, purpose=Purpose.RISKED)
    if not served.command:
        call = replace(call, request=Request.of(served, named))
        if served.path.startswith("/"):
            return owner.attempt(call, _AS_ANSWERED)
        return resource.send(call, NOBODY, ANONYMOUS, _AS_ANSWERED)
    if served.uses("id") and not _PLAIN_WORD.fullmatch(str(thing.id)):
        raise NoEvidence("an id holds characters that are not passed to a command; use {marker} in its place")
    exchange = Exchange(COMMAND, f"served in {environment}", sent=time.monotonic(), status=200)
    try:
        exchange.content = run_command(
            fill(served.command, named), driver.source.directory, driver.target.timeouts.request
        )
    except CommandFailed as failure:
        exchange.status, exchange.note = 404, str(failure)
    exchange.answered = time.monotonic()
    resource.history.cite(answer := Response(exchange, call, NOBODY, driver.target, resource.name))
    return answer
