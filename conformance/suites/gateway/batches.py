"""One fault, met by every shape of request.

A fault can eject the origin from the gateway's pool. So all shapes are first held at the origin, and only
then is the fault let loose on them: each of them arrives, and recovery is awaited once.
"""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

from conformance.authoring.api import Api
from conformance.driver.identifiers import spelled_key
from conformance.errors import NoEvidence
from conformance.suites.gateway.origin import Script
from conformance.suites.gateway.tracing import TracedRequest, Tracer
from conformance.transport.proxy import Handling

Disruption = Literal["drop", "stall"] | int
"""A number is the status that the origin answers."""
STAGING_SECONDS = 1
# For the gateway to notice a closed connection, act on a fault, or send a late copy.
REACTION_SECONDS = 0.03
_STALLED_METHODS = ("POST", "PATCH", "PUT", "DELETE")
_SPLIT = "a body written after the headers"


@dataclass(frozen=True)
class RequestShape:
    method: str
    keyed: bool
    body: str
    warm: bool
    """It is sent when the gateway has a connection to the origin lying open."""


@dataclass(frozen=True)
class BatchResult:
    shape: RequestShape
    traced: TracedRequest

    def __str__(self) -> str:
        key = "a key" if self.shape.keyed else "no key"
        connection = "a reused" if self.traced.arrivals[0].reused else "a new"
        return f"a {self.shape.method} with {key} and {self.shape.body}, on {connection} upstream connection"


class FaultBatches:
    """Only requirements that run alone use it, one at a time."""

    def __init__(self, tracer: Tracer, *, stall_seconds: float) -> None:
        self.stall_seconds = stall_seconds
        self._tracer = tracer
        self._fired: dict[tuple[Disruption, Sequence[str]], tuple[list[BatchResult], list[str]]] = {}

    def results(self, api: Api, disruption: Disruption, methods: tuple[str, ...]) -> list[BatchResult]:
        """The requests that met the fault. Requirements share a batch, since it can cost a long wait."""
        together = _STALLED_METHODS if disruption == "stall" else methods
        if (disruption, together) not in self._fired:
            self._fired[disruption, together] = self._try_every_shape(api, disruption, together)
        results, notes = self._fired[disruption, together]
        api.scope.notes.extend(notes)
        if not (wanted := [result for result in results if result.shape.method in methods]):
            raise NoEvidence(f"no {' or '.join(methods)} reached the origin")
        for result in wanted:
            result.traced.cite(api)
        return wanted

    def _try_every_shape(
        self, api: Api, disruption: Disruption, methods: Sequence[str]
    ) -> tuple[list[BatchResult], list[str]]:
        self._tracer.await_service(api)
        shapes = self._shapes(disruption, methods)
        results = self._fire(api, disruption, shapes)
        notes = []
        if self._tracer.await_service(api):
            if api.run.options.depth == "deep":
                for shape in shapes:
                    results += self._fire(api, disruption, [shape])
                    self._tracer.await_service(api)
            else:
                notes.append(
                    "the gateway ejected the origin after a fault, which may have kept it from sending later"
                    " requests again; --depth deep tries each by itself"
                )
        declined = sorted({result.shape.method for result in results if result.traced.declined})
        notes += [f"the gateway itself declines some or all {method} requests" for method in declined]
        results = [result for result in results if not result.traced.declined]
        if not any(len(result.traced.arrivals) > 1 for result in results):
            for result in results:
                result.traced.require_arrival()
        results = [result for result in results if result.traced.arrivals]
        if disruption == "stall":
            notes.append(self._stall_note(results))
        elif disruption == "drop":
            reused = sum(result.traced.arrivals[0].reused for result in results)
            notes.append(
                f"{len(results)} shapes of request lost their answer, {reused} on a reused connection"
            )
        return results, notes

    def _stall_note(self, results: Sequence[BatchResult]) -> str:
        waits = [
            wait for result in results if (wait := result.traced.arrivals[0].abandoned_after) is not None
        ]
        tried = f"a stall of {self.stall_seconds:g} s was tried"
        if waits:
            return f"{tried}, and the gateway gave up after {min(waits):.1f} s"
        return f"{tried}, and the gateway waited it out; --stall can go above its timeout"

    def _shapes(self, disruption: Disruption, methods: Sequence[str]) -> list[RequestShape]:
        """The likeliest to be sent again come first, before the origin can have been ejected."""
        # How a request travelled matters where the connection fails, and for the one retryable status.
        thorough = disruption in ("drop", "stall", 503)
        warmths = (True, False) if thorough and self._tracer.origin.reuses_connections else (False,)
        bodies = ("no body", "a body", _SPLIT) if thorough else ("no body", "a body")
        return [
            RequestShape(method, keyed, body, warm)
            for warm, keyed, body, method in product(warmths, (True, False), bodies, methods)
            if method != "GET" or (body == "no body" and not keyed)
        ]

    def _fire(self, api: Api, disruption: Disruption, shapes: Sequence[RequestShape]) -> list[BatchResult]:
        scripts = {shape: self._script(api, disruption, shape) for shape in shapes}
        flights: dict[RequestShape, Future[TracedRequest]] = {}
        with ThreadPoolExecutor(len(shapes)) as pool:
            try:
                for shape in (shape for shape in shapes if shape.warm):
                    for _ in range(2):
                        self._tracer.probe(api)
                    flights[shape] = pool.submit(self._send, api, shape, scripts[shape])
                    scripts[shape].under_way.wait(STAGING_SECONDS)
                if self._tracer.origin.reuses_connections:
                    self._tracer.origin.proxy.close_idle()
                    api.driver.pause(REACTION_SECONDS)
                for shape in (shape for shape in shapes if not shape.warm):
                    flights[shape] = pool.submit(self._send, api, shape, scripts[shape])
                deadline = time.monotonic() + STAGING_SECONDS
                for script in scripts.values():
                    script.under_way.wait(max(0, deadline - time.monotonic()))
            finally:
                for shape, flight in flights.items():
                    if release := scripts[shape].release:
                        release.set_result(None)
                        wait([flight], REACTION_SECONDS)
        api.driver.pause(REACTION_SECONDS)
        return [BatchResult(shape, flight.result()) for shape, flight in flights.items()]

    def _script(self, api: Api, disruption: Disruption, shape: RequestShape) -> Script:
        success = Handling(answer=self._tracer.reply(api, 201 if shape.method == "POST" else 200))
        if disruption == "stall":
            return Script(replace(success, stall=self.stall_seconds), success)
        if disruption == "drop":
            return Script(replace(success, drop=True), success, Future())
        return Script(Handling(answer=self._tracer.reply(api, disruption)), success, Future())

    def _send(self, api: Api, shape: RequestShape, script: Script) -> TracedRequest:
        request, rules = self._tracer.request(api, shape.method), api.contract.idempotency
        if shape.body != "no body":
            request = replace(request, json={"name": "probe"})
        if shape.keyed and rules.key:
            request = request.carrying(rules.key, spelled_key(api.new_key(), rules))
        return self._tracer.send_scripted(api, request, script, split=shape.body == _SPLIT)
