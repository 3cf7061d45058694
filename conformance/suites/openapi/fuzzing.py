"""Sending generated requests to every operation that may have them, once for all requirements."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from conformance.authoring import inquest, proofs
from conformance.authoring.api import Api
from conformance.authoring.context import RunContext
from conformance.authoring.draws import HYPOTHESIS_LOCK
from conformance.authoring.inquest import Ruling
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.responses import Response
from conformance.errors import Halted, NoEvidence, OutOfBudget
from conformance.history.outcomes import GATEWAY_STATUSES
from conformance.history.records import OWNER, Turn
from conformance.openapi import samples
from conformance.openapi.document import Document
from conformance.openapi.samples import Sample
from conformance.suites.openapi.binding import Binder
from conformance.suites.openapi.routes import Route, Routing, describe_for
from conformance.transport.sender import Sending

REQUESTS_PER_OPERATION = {"quick": 8, "standard": 40, "deep": 400}
TRIES = 4
# These may pass by themselves.
_NOT_FINAL = (408, 409, 423, 425, 429)


@dataclass(frozen=True)
class RefusedRequest:
    answer: Response
    repeat: Response | None = None
    """To the same request, if the first was a final refusal."""
    made: bool = False
    """It was a create, and made its object all the same."""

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
        governor = run.driver.sender.governor
        with ThreadPoolExecutor(1 if run.inventory.caps.capped else max(1, governor.ceiling // 3)) as pool:
            list(pool.map(governor.governed(self._visit), visits))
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
        most = REQUESTS_PER_OPERATION[self._run.options.depth]
        for sample in (*islice(_distinct(api, binder, generated), most), *binder.blanks()[:most]):
            thing = thing or self._aim(api, binder)
            answer = self._try(api, visit, binder, sample, thing)
            deleted = visit.route.endpoint.method == "DELETE" or visit.route.declared == "delete"
            if not binder.needs_object or (deleted and not (answer and 400 <= answer.status < 500)):
                thing = None
                api.tidy()

    def _try(
        self, api: Api, visit: Visit, binder: Binder, sample: Sample | None, thing: ObjectHandle
    ) -> Response | None:
        call = binder.call(sample, thing)
        if call is None or self._routing.forbids(call.request.method, call.request.path):
            return None
        answer = self._answer(api, visit, binder, sample, call)
        if answer is None:
            return None
        visit.accepted += answer.ok
        if answer.refused or answer.status >= 500:
            plain = binder.plain(thing)
            # An object that is not ours may come into being between two reads.
            elsewhere = not visit.route.writes and call.request.path != plain.request.path
            may_pass = answer.status in _NOT_FINAL or (elsewhere and answer.status in (403, 404))
            final = answer.status < 500 and not may_pass
            made = answer.status < 500 and _made_an_object(api, answer)
            repeat = self._repeat(api, binder, sample, answer) if final else None
            visit.refusals.append(RefusedRequest(answer, repeat, made))
        return answer

    def _answer(
        self, api: Api, visit: Visit, binder: Binder, sample: Sample | None, call: Call
    ) -> Response | None:
        """The API's own answer. None for a server error that the operation has shown already."""
        before = len(api.scope.history)
        answer = api.owner.attempt(call)
        if not any(each.in_doubt or each.may_have_written_twice for each in list(api.scope.history)[before:]):
            return answer
        if answer.status >= 500 and any(each.answer.status == answer.status for each in visit.refusals):
            return None
        afresh = partial(self._afresh, api, binder, sample, call)
        for _ in range(TRIES):
            if not (answer := afresh()).in_doubt or (
                answer.unauthorized and not proofs.is_rejected(api, "owner")
            ):
                return answer
            if (
                answer.symptom
                and not answer.unauthorized
                and self._is_provoked(api, binder, sample, answer, afresh)
            ):
                return answer
        raise NoEvidence(f"a generated request kept getting {answer}")

    def _is_provoked(
        self, api: Api, binder: Binder, sample: Sample | None, error: Response, again: Callable[[], Response]
    ) -> bool:
        def is_served_plainly() -> bool:
            # Where the plain request crashes too, and is not merely down, a declared one is the measure.
            api.tidy()
            if sample is not None and not _at_first_try(api, binder.plain(self._aim(api, binder))).in_doubt:
                return True
            like = "create" if error.effect.writes or not api.has("list") else "list"
            return error.status not in GATEWAY_STATUSES and inquest.is_served_plainly(
                api, Turn(api.name, like, OWNER, 1)
            )

        noise = self._run.driver.sender.weather.noise()
        return (
            inquest.hold(lambda: again().status == error.status, is_served_plainly, noise) is Ruling.PROVOKED
        )

    def _repeat(self, api: Api, binder: Binder, sample: Sample | None, refused: Response) -> Response | None:
        """None if the repeat was disturbed, since one try may then have changed what the next got."""
        before = len(api.scope.history)
        again = api.owner.attempt(refused.call)
        if not again.in_doubt or again.status == refused.status:
            return (
                None
                if any(each.may_have_written_twice for each in list(api.scope.history)[before:])
                else again
            )

        def twice() -> Response:
            return _at_first_try(api, self._afresh(api, binder, sample, refused.call).call)

        return again if again.status >= 500 and self._is_provoked(api, binder, sample, again, twice) else None

    def _afresh(self, api: Api, binder: Binder, sample: Sample | None, earlier: Call) -> Response:
        """An earlier try may have used up its key, or deleted its object."""
        api.tidy()
        return _at_first_try(api, binder.call(sample, self._aim(api, binder)) or earlier)

    def _aim(self, api: Api, binder: Binder) -> ObjectHandle:
        """A new object, or only a new marker where the operation needs none."""
        if not binder.needs_object:
            return ObjectHandle("", api.parameters())
        for _ in range(TRIES):
            before = len(api.scope.history)
            try:
                return self._object(api)
            except (Halted, OutOfBudget):
                raise
            except NoEvidence:
                if not any(each.in_doubt or each.superseded for each in list(api.scope.history)[before:]):
                    raise
        return self._object(api)

    def _object(self, api: Api) -> ObjectHandle:
        thing = api.make(api.parameters())
        if api.has("read"):
            api.owner.read(thing)
        return thing


def _made_an_object(api: Api, refused: Response) -> bool:
    marker = refused.call.marker
    # An earlier try that got no clear answer may have made it.
    only_try = sum(each.marker == marker and each.effect.writes for each in api.scope.history) == 1
    if not (marker and only_try and api.has("list")):
        return False
    return bool(api.readback.count(api.owner, api.driver.parameters(marker=marker), expected=0))


def _at_first_try(api: Api, call: Call) -> Response:
    return api.owner.attempt(call, Sending(resends=False))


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
