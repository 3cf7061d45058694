"""Sending generated requests to every operation that may have them, once for all requirements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext
from conformance.authoring.draws import HYPOTHESIS_LOCK
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.responses import Response
from conformance.errors import Halted, NoEvidence, OutOfBudget
from conformance.history.outcomes import GATEWAY_STATUSES
from conformance.openapi import samples
from conformance.openapi.document import Document
from conformance.openapi.samples import Sample
from conformance.suites.openapi.binding import Binder
from conformance.suites.openapi.routes import Route, Routing, describe_for

REQUESTS_PER_OPERATION = {"quick": 8, "standard": 40, "deep": 400}
# These may pass by themselves.
_NOT_FINAL = (408, 409, 423, 425, 429)


@dataclass(frozen=True)
class RefusedRequest:
    answer: Response
    repeat: Response | None = None
    """To the same request, if the first was a final refusal."""

    @property
    def answers(self) -> list[Response]:
        return [self.answer, self.repeat] if self.repeat else [self.answer]


@dataclass
class Visit:
    """What one operation answered. Only refusals are kept."""

    route: Route
    accepted: int = 0
    refusals: list[RefusedRequest] = field(default_factory=list)
    requests: int = 0
    trouble: str = ""
    """Why it could not be tried to the end."""

    def __str__(self) -> str:
        return str(self.route.endpoint)


@dataclass
class FuzzRun:
    visits: list[Visit]
    unsent: dict[str, list[str]]
    unfollowed: list[str]

    def notes(self) -> Iterator[str]:
        groups: dict[str, Sequence[object]] = {
            "reached": [visit for visit in self.visits if visit.accepted],
            "only ever refused": [visit for visit in self.visits if visit.refusals and not visit.accepted],
            "not tried to the end": [visit for visit in self.visits if visit.trouble],
            "references to other hosts, not followed": self.unfollowed,
        }
        for title, members in groups.items():
            if members:
                yield f"{title} ({len(members)}): {', '.join(map(str, members))}"

    def omissions(self) -> Iterator[str]:
        return (
            f"not sent, since {why} ({len(names)}): {', '.join(names)}" for why, names in self.unsent.items()
        )


class Fuzzer:
    """Each operation has a history of its own, so its responses are not shown to the errors area."""

    def __init__(self, run: RunContext, document: Document, default_resource: str) -> None:
        self._run, self._document = run, document
        with HYPOTHESIS_LOCK:
            description = describe_for(run.driver.target, document)
        self._routing = Routing(run, description, default_resource)

    def run(self) -> FuzzRun:
        run, routing = self._run, self._routing
        visits = [Visit(route) for route in routing.routes]
        # Under a cap, this example has room for the objects of one operation only.
        with ThreadPoolExecutor(
            1 if run.inventory.caps.capped else max(1, run.options.concurrency // 3)
        ) as pool:
            list(pool.map(self._visit, visits))
        return FuzzRun(visits, routing.unsent, self._document.unfollowed)

    def _visit(self, visit: Visit) -> None:
        with self._run.scope() as scope:
            try:
                self._run.driver.halt.pause()
                self._send_all(Api(scope, visit.route.resource), visit, self._samples(visit.route))
            except (Halted, OutOfBudget):
                raise
            except NoEvidence as error:
                visit.trouble = str(error)
            visit.requests = scope.requests
        self._run.driver.halt.pause()

    def _samples(self, route: Route) -> list[Sample]:
        options = self._run.options
        try:
            with HYPOTHESIS_LOCK:
                return samples.generate(route.endpoint, options.seed or 0, options.depth) or [Sample()]
        except Exception as error:
            why = " ".join(str(error).split())[:200]
            raise NoEvidence(f"no request can be generated from its description ({why})") from None

    def _send_all(self, api: Api, visit: Visit, generated: list[Sample]) -> None:
        binder, thing = Binder(api, visit.route, generated[0]), None
        for sample in islice(
            _distinct(api, binder, generated), REQUESTS_PER_OPERATION[self._run.options.depth]
        ):
            thing = thing or (
                self._object(api) if binder.needs_object else ObjectHandle("", api.parameters())
            )
            answer = self._try(api, visit, binder, sample, thing)
            deleted = visit.route.endpoint.method == "DELETE" or visit.route.declared == "delete"
            if not binder.needs_object or (deleted and answer and not 400 <= answer.status < 500):
                thing = None
                api.tidy()

    def _try(
        self, api: Api, visit: Visit, binder: Binder, sample: Sample | None, thing: ObjectHandle
    ) -> Response | None:
        call = binder.call(sample, thing)
        if call is None or self._routing.forbids(call.request.method, call.request.path):
            return None
        # A create needs a marker of its own.
        plain = binder.plain(thing if binder.needs_object else ObjectHandle("", api.parameters()))
        answer = _send(api, call, plain)
        visit.accepted += answer.ok
        if answer.refused or answer.status in GATEWAY_STATUSES:
            # An object that is not ours may come into being between two reads.
            elsewhere = not visit.route.writes and call.request.path != plain.request.path
            may_pass = answer.status in _NOT_FINAL or (elsewhere and answer.status in (403, 404))
            final = answer.status < 500 and not may_pass
            visit.refusals.append(RefusedRequest(answer, _send(api, call, plain) if final else None))
        return answer

    def _object(self, api: Api) -> ObjectHandle:
        thing = api.make(api.parameters())
        if api.has("read"):
            api.driver.poll(
                lambda: api.owner.read(thing), lambda read: read.status != 404, api.target.timeouts.list
            )
        return thing


def _send(api: Api, call: Call, plain: Call) -> Response:
    """An outage is held against a request only if it comes again, while the plain request has none."""
    answer = api.owner.attempt(call)
    if not answer.status or answer.status in GATEWAY_STATUSES:
        if (check := api.owner.send(plain)).status in GATEWAY_STATUSES:
            raise NoEvidence(f"the plain request got {check}")
        answer = api.owner.send(call)
    return answer


def _distinct(api: Api, binder: Binder, generated: list[Sample]) -> Iterator[Sample | None]:
    """None, for the plain request, and then each sample that makes a request unlike the earlier ones."""
    blank, carrier = ObjectHandle("", api.parameters()), api.contract.idempotency.key
    seen: set[str] = set()
    for sample in (None, *generated):
        if call := binder.call(sample, blank):
            request = call.request.carrying(carrier, "") if carrier else call.request
            likeness = repr(
                (request.path, sorted(request.query), sorted(request.headers.items()), request.body)
            )
            if likeness not in seen:
                seen.add(likeness)
                yield sample
