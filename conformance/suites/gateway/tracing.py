"""Marked requests through the gateway, each seen from both sides.

The origin answers these itself, so any method, status or header can be tried under any contract.
"""

import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from conformance.authoring.api import Api
from conformance.authoring.callers import Caller
from conformance.authoring.outcomes import NoEvidence, NothingToJudge, Violation
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.responses import Response
from conformance.history.messages import JSON, Exchange, Request
from conformance.suites.gateway.origin import TOKEN_HEADER, Origin, Script, new_token
from conformance.transport import proxy
from conformance.transport.connection import Delivery

# A gateway may decline a kind of request altogether; it then cannot damage it.
DECLINING_STATUSES = (405, 411, 413, 414, 501)
# Enough to pass through each replica of a small pool.
PROBES_IN_A_ROW = 4
# Replicas that were ejected together come back within about a second of each other.
SETTLE_SECONDS = 1.2
_CORRELATION_HEADERS = {"alibaba": "x-acs-request-id"}


@dataclass(eq=False)
class TracedRequest:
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
        sides: list[Any] = [side for traced in (*before, self) for side in (traced, *traced.arrivals)]
        return Violation(summary, sides)


class Tracer:
    """What the gateway requirements find in `api.site.extras["gateway"]`."""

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
        self, api: Api, request: Request, script: Script, *, caller: Caller | None = None, split: bool = False
    ) -> TracedRequest:
        caller, sender = caller or api.owner, api.site.sender
        self.origin.scripts[request.headers[TOKEN_HEADER]] = script
        # A gateway may well answer a fault by closing the connection; that is no reason to halt.
        sender.forgive_failures()
        try:
            delivery = Delivery.SPLIT if split else Delivery.WHOLE
            sent = sender.send(request, caller.credentials, caller=caller.label, delivery=delivery, once=True)
        finally:
            script.under_way.set()
        api.requests += 1
        api.trail.append(sent)
        return TracedRequest(Response(sent, Call("probe", request), api.target, api.name), script.arrivals)

    def own_refusals(self, api: Api) -> list[TracedRequest]:
        """What the gateway refused by itself during the ordinary requirements."""
        return [
            TracedRequest(
                Response(sent, Call("request", Request(sent.method, sent.url)), api.target, api.name), []
            )
            for sent in self.origin.own_refusals.values()
        ]

    def probe(self, api: Api) -> TracedRequest:
        """A GET, which is harmless even if the gateway forwards to something other than this origin."""
        traced = self.send(api, self.request(api, "GET"), self.reply(api, 200, {"cache-control": "no-store"}))
        api.trail.pop()
        return traced

    def await_service(self, api: Api) -> bool:
        """Wait until the gateway forwards again, and say whether it had stopped. Halts if it never does."""

        def forwards() -> bool:
            return all(self.probe(api).arrivals for _ in range(PROBES_IN_A_ROW))

        if forwards():
            return False
        started = time.monotonic()
        while (waited := time.monotonic() - started) < self.recovery_seconds:
            api.pause(min(0.1 + waited / 10, 0.5))
            if forwards():
                api.pause(min(waited, SETTLE_SECONDS))
                if forwards():
                    return True
        api.site.sender.halt(
            f"the gateway forwarded nothing to the origin for {self.recovery_seconds:g} s; raise --recovery"
        )
        return True
