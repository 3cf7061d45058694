"""Following a write that is answered before its work is done, to the end of its operation."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from conformance.driver.calls import Call
from conformance.driver.paging import under
from conformance.driver.responses import Response
from conformance.errors import NoEvidence, OperationFailed
from conformance.history.messages import Request
from conformance.history.records import Purpose
from conformance.spec.operations import Poll
from conformance.spec.target import Timeouts

LONGEST_PAUSE_SECONDS = 5


def request_for(poll: Poll, write: Response, named: Mapping[str, Any], base_url: str) -> Request | None:
    """None if the write was answered without an operation."""
    if not (operation := write.exchange.select_text(poll.operation)):
        return None
    if poll.request:
        request = Request.of(poll, {**named, "marker": write.marker, "operation": operation})
        # An operation's name is often a path of its own.
        return request if ".." in operation else replace(request, path=request.path.replace("%2F", "/"))
    if addressed := under(base_url, write.exchange, operation, Request("GET", "")):
        return addressed
    raise NoEvidence("poll.operation gives no address under base_url; set poll.request")


def last_answer(
    poll: Poll,
    write: Response,
    request: Request,
    send: Callable[[Call], Response],
    pause: Callable[[float], None],
    limits: Timeouts,
) -> Response:
    """Raises NoEvidence unless the operation ends well."""
    began, answer, what = time.monotonic(), write, f"the operation of a {write.operation}"
    while True:
        waited = time.monotonic() - began
        if answer.ok and answer.exchange.select(poll.failed):
            raise OperationFailed(f"{what} ended in failure, as poll.failed tells")
        if answer.ok and answer.exchange.select(poll.done):
            return answer
        if answer.shut_out and waited > limits.list:
            raise NoEvidence(f"asking for {what} got {answer}; check poll.operation and poll.request")
        if waited > limits.ready:
            raise NoEvidence(
                f"{what} had not ended after {limits.ready:g} s; check poll.done and timeouts.ready"
            )
        pause(min(max(0.02, waited / 4), LONGEST_PAUSE_SECONDS))
        answer = send(Call("poll", request, purpose=Purpose.UPKEEP))
