"""Marked requests through the gateway, each seen from both sides.

The origin answers these itself, so any method, status or header can be tried under any contract.
"""

import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from conformance.authoring.api import Api
from conformance.authoring.callers import Caller
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.responses import Response
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence
from conformance.history.delivery import Delivery
from conformance.history.messages import JSON, Exchange, Request
from conformance.history.outcomes import outcome_of
from conformance.history.records import Actor, Purpose, Record
from conformance.spec.effects import Effect
from conformance.spec.operations import SAFE_METHODS
from conformance.suites.gateway.origin import TOKEN_HEADER, Origin, Script, new_token
from conformance.transport import proxy
from conformance.transport.sender import Sending

# A gateway may decline a kind of request altogether; it then cannot damage it.
DECLINING_STATUSES = (405, 411, 413, 414, 501)
# Enough to pass through each replica of a small pool.
PROBES_IN_A_ROW = 4
# Replicas that were ejected together come back within about a second of each other.
SETTLE_SECONDS = 1.2
_CORRELATION_HEADERS = {"alibaba": "x-acs-request-id"}


@dataclass(eq=False)
class TracedRequest:
    api: Api
    answer: Response
    """The caller's side."""
    arrivals: list[proxy.Arrival]

    @property
    def exchange(self) -> Exchange:
        return self.answer.exchange

    @property
    def declined(self) -> bool:
        return not self.arrivals and self.answer.status in DECLINING_STATUSES

    @property
    def arrived(self) -> Exchange:
        """The origin's side."""
        return self.require_arrival().arrivals[-1].exchange

    def require_arrival(self) -> Self:
        """A request that never arrived proves nothing."""
        if self.arrivals:
            return self
        why = f"a {self.exchange.method} never reached the origin: its caller got {self.answer}"
        raise NothingToJudge(why) if self.declined else NoEvidence(why)

    def violation(self, summary: str, *before: "TracedRequest") -> Violation:
        """The suite made the origin's response, so the gateway alone can be the cause."""
        return Violation(summary, [side for traced in (*before, self) for side in traced.sides], certain=True)

    @property
    def sides(self) -> list[Record]:
        return [self.answer, *(as_record(self.api, arrival.exchange) for arrival in self.arrivals)]

    def cite(self, api: Api) -> Self:
        """Make it evidence of an example, which need not be the one that sent it."""
        for record in self.sides if api.scope is not self.api.scope else self.sides[1:]:
            api.scope.history.cite(record)
        return self


def as_record(api: Api, arrived: Exchange) -> Record:
    return Record(arrived, outcome_of(arrived, api.contract), purpose=Purpose.ARRIVAL)


class Tracer:
    """Sends marked requests, and tells the origin how to answer them."""

    def __init__(self, origin: Origin, *, recovery_seconds: float) -> None:
        self.origin, self.recovery_seconds = origin, recovery_seconds

    def request(self, api: Api, method: str, *, like: Request | None = None, whole: bool = False) -> Request:
        """A request without a body, on a route that the API has: for a POST or with `whole`, the collection.

        It names a new object, or the same one as `like`.
        """
        token = like.headers[TOKEN_HEADER] if like else new_token()
        named = replace(api.parameters(), marker=token)
        call = (
            api.calls.list(named) if whole or method == "POST" else api.calls.read(ObjectHandle(token, named))
        )
        return replace(call.request, method=method).with_headers({TOKEN_HEADER: token})

    def reply(
        self, api: Api, status: int = 200, headers: Mapping[str, str] | None = None, *, size: int = 0
    ) -> proxy.Reply:
        """An answer in the contract's form that is unlike every other, padded to `size` bytes."""
        correlation, errors = str(uuid.uuid4()), api.contract.errors
        fields = {errors.correlation or "id": correlation}
        if status >= 400:
            keys = [
                key for each in api.contract.refusals.values() if status in each.status for key in each.key
            ]
            fields[errors.key or "title"] = keys[0] if keys else f"refusedWith{status}"
            fields[errors.message or "detail"] = "The origin was told to refuse this."
        if size:
            fields["note"] = ("compressible text " * size)[:size]
        body = json.dumps({name.removeprefix("body."): value for name, value in fields.items()}).encode()
        own = {"content-type": JSON, self.correlation_header(api): correlation}
        return proxy.Reply(status, (), b"" if status == 204 else body).with_headers(
            {**own, **(headers or {})}
        )

    def correlation_header(self, api: Api) -> str:
        return _CORRELATION_HEADERS.get(api.contract.name, "x-correlation-id")

    def send(
        self,
        api: Api,
        request: Request,
        reply: proxy.Reply | None = None,
        *,
        caller: Caller | None = None,
        split: bool = False,
    ) -> TracedRequest:
        handling = proxy.Handling(answer=reply or self.reply(api))
        return self.send_scripted(api, request, Script(handling, handling), caller=caller, split=split)

    def send_scripted(
        self,
        api: Api,
        request: Request,
        script: Script,
        *,
        caller: Caller | None = None,
        split: bool = False,
        seconds: float | None = None,
    ) -> TracedRequest:
        caller, delivery = caller or api.owner, Delivery.SPLIT if split else Delivery.WHOLE
        self.origin.scripts[request.headers[TOKEN_HEADER]] = script
        # A gateway may well answer a fault by closing the connection; that is no reason to halt.
        api.run.driver.sender.breaker.forgive()
        try:
            effect = Effect.READS if request.method in SAFE_METHODS else Effect.UNDECLARED
            call = Call("probe", request, effect, purpose=Purpose.STAGED)
            answer = caller.attempt(call, Sending(delivery, once=True, seconds=seconds))
        finally:
            script.under_way.set()
        return TracedRequest(api, answer, script.arrivals).cite(api)

    def own_refusals(self, api: Api) -> list[TracedRequest]:
        """What the gateway refused by itself during the ordinary requirements."""

        def traced(sent: Exchange, actor: Actor) -> TracedRequest:
            call = Call("request", Request(sent.method, sent.url), purpose=Purpose.STAGED)
            return TracedRequest(api, Response(sent, call, actor, api.target, api.name), [])

        return [traced(record.exchange, record.actor) for record in list(self.origin.own_refusals.values())]

    def probe(self, api: Api, seconds: float | None = None) -> TracedRequest:
        """A GET, which is harmless even if the gateway forwards to something other than this origin."""
        mark = api.scope.history.mark()
        handling = proxy.Handling(answer=self.reply(api, 200, {"cache-control": "no-store"}))
        traced = self.send_scripted(
            api, self.request(api, "GET"), Script(handling, handling), seconds=seconds
        )
        api.scope.history.set_aside(mark)
        return traced

    def await_service(self, api: Api) -> bool:
        """Wait until the gateway forwards again, and say whether it had stopped. Halts if it never does."""

        def forwards() -> bool:
            return all(self.probe(api).arrivals for _ in range(PROBES_IN_A_ROW))

        if forwards():
            return False
        started = time.monotonic()
        while (waited := time.monotonic() - started) < self.recovery_seconds:
            api.driver.pause(min(0.1 + waited / 10, 0.5))
            if forwards():
                api.driver.pause(min(waited, SETTLE_SECONDS))
                if forwards():
                    return True
        api.run.driver.halt.stop(
            f"the gateway forwarded nothing to the origin for {self.recovery_seconds:g} s; raise --recovery"
        )
        return True
