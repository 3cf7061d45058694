"""A caller: sends a resource's calls under one identity."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from conformance.authoring.outcomes import NoEvidence
from conformance.driver.calls import NEW_KEY, Call, ObjectHandle
from conformance.driver.responses import Response
from conformance.transport.connection import Burst, Delivery

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Edit, Parameters
    from conformance.history.messages import Exchange
    from conformance.transport.credentials import Credentials


class Caller:
    def __init__(self, api: Api, name: str, credentials: Credentials | None = None, label: str = "") -> None:
        self.name, self.label = name, label or name
        self._api, self._credentials = api, credentials

    @property
    def credentials(self) -> Credentials:
        return self._credentials or self._api.site.credentials(self.name)

    def using(self, credentials: Credentials, how: str) -> Caller:
        return Caller(self._api, self.name, credentials, f"{self.name} ({how})")

    def create(self, parameters: Parameters, key: str | None = NEW_KEY) -> Response:
        return self.send(self._api.calls.create(parameters, key))

    def read(self, thing: ObjectHandle) -> Response:
        return self.send(self._api.calls.read(thing))

    def update(self, thing: ObjectHandle, edit: Edit, version: Any = None) -> Response:
        return self.send(self._api.calls.update(thing, edit, version))

    def delete(self, thing: ObjectHandle) -> Response:
        return self.send(self._api.calls.delete(thing))

    def redeploy(self, thing: ObjectHandle) -> Response:
        return self.send(self._api.calls.redeploy(thing))

    def lose(self, call: Call, *, at_answer: bool = False) -> None:
        """Send the whole request and close the connection, at once or as the answer begins."""
        self.send(call, Delivery.UNREAD if at_answer else Delivery.DROPPED)

    def cut(self, call: Call) -> None:
        """Send half of the body and close the connection."""
        self.send(call, Delivery.CUT)

    def knock(self, call: Call) -> Response:
        """Send to a target that may be down for now."""
        self._api.site.sender.forgive_failures()
        return self.send(call, patient=True)

    def send(
        self, call: Call, delivery: Delivery | Burst = Delivery.WHOLE, *, patient: bool = False
    ) -> Response:
        """Raises NoEvidence if an answer was due and none came, unless `patient`."""
        api, answer = self._api, None
        api.site.sender.pause(0, essential=api.cleaning)
        entry = api.objects.before_create(api.name, call, self.name) if call.marker else None
        answers: list[Response] = []

        def observe(exchange: Exchange) -> None:
            answers.append(api.record(Response(exchange, call, api.target, api.name)))

        try:
            api.site.sender.send(
                call.request,
                self.credentials,
                caller=self.label,
                delivery=delivery,
                outage_expected=api.outage_expected,
                essential=api.cleaning,
                observe=observe,
            )
            answer = answers[-1]
        finally:
            if entry:
                api.objects.after_create(entry, answer, self.name)
        if answer.ok:
            self._note_effect(call, answer)
        if answer.exchange.error and not patient:
            raise NoEvidence(f"{self.label}'s {call.name} got {answer}")
        return answer

    def _note_effect(self, call: Call, answer: Response) -> None:
        api, thing = self._api, call.thing
        if call.marker and (secret := answer.exchange.select_text(api.resource.secret)):
            api.site.redactor.add_issued(secret)
        if thing and call.name == "delete":
            api.objects.forget(api.name, thing.id)
        elif (
            thing and thing.absent and call.request.method in ("PUT", "PATCH", "POST") and call.name != "read"
        ):
            # Some APIs create on a write to an absent id.
            api.objects.adopt(api.objects.entry(api.name, thing.marker, thing.parents), [thing.id], self.name)

    def race(self, calls: Sequence[Call], *, spread: float = 0) -> list[Response]:
        """Send the calls on open connections, with their last bytes released together or over `spread`
        seconds.

        Copies that were throttled or unanswered took no part, and are left out.
        """
        self._api.site.sender.reserve(len(calls))
        burst = Burst(len(calls), spread=spread)

        def run(call: Call) -> Response:
            try:
                return self.send(call, burst, patient=True)
            finally:
                burst.arrive()

        with ThreadPoolExecutor(len(calls)) as pool:
            everyone = list(pool.map(run, calls))
        answers = [answer for answer in everyone if answer.status not in (0, 401) and not answer.throttled]
        if len(answers) < 2:
            raise NoEvidence(f"too few racing requests were served: one got {everyone[-1]}")
        first_answer = min(answer.exchange.answered or 0 for answer in answers)
        overlap = sum(answer.exchange.sent < first_answer for answer in answers)
        if not spread:
            if overlap < 2:
                raise NoEvidence("the racing requests did not overlap")
            self._api.overlaps.append(overlap)
        if unanswered := next((answer for answer in everyone if not answer.status), None):
            raise NoEvidence(f"a racing request got {unanswered}")
        return answers
