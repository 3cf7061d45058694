"""A caller: sends a resource's calls under one identity."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from conformance.authoring.context import Scope
from conformance.driver.calls import NEW_KEY, Call, ObjectHandle
from conformance.driver.parameters import Edit, Parameters
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.errors import Disturbed, NoEvidence
from conformance.history.delivery import Delivery
from conformance.history.outcomes import GATEWAY_STATUSES
from conformance.history.records import Actor, Purpose
from conformance.transport.connection import Burst
from conformance.transport.credentials import Credentials
from conformance.transport.damage import damaged
from conformance.transport.sender import PLAINLY, Sending

REREADS = 3


class Caller:
    """One of the target file's callers, at one resource."""

    def __init__(
        self, scope: Scope, resource: ResourceDriver, actor: Actor, credentials: Credentials | None = None
    ) -> None:
        self.actor, self.name = actor, actor.name
        self._scope, self._resource, self._credentials = scope, resource, credentials

    @property
    def credentials(self) -> Credentials:
        return self._credentials or self._resource.driver.credentials(self.name)

    def using(self, credentials: Credentials, how: str) -> Caller:
        """The same caller with other credentials."""
        return Caller(self._scope, self._resource, Actor(self.name, how), credentials)

    def damaged_credentials(self) -> dict[str, Credentials]:
        """Each way for its credentials to be wrong, by name."""
        if self._resource.target.callers[self.name].anonymous:  # type: ignore[index]
            return {}
        return damaged(self.credentials, self._resource.driver.redactor)

    def create(self, parameters: Parameters, key: str | None = NEW_KEY) -> Response:
        """With a new idempotency key unless one is given; None sends no key."""
        return self.send(self._resource.calls.create(parameters, key))

    def read(self, thing: ObjectHandle) -> Response:
        return self.send(self._resource.calls.read(thing))

    def update(self, thing: ObjectHandle, edit: Edit, version: Any = None) -> Response:
        """Without a version it carries none or, where one is required, the current one."""
        return self._send_current(self._resource.calls.update(thing, edit, version))

    def delete(self, thing: ObjectHandle) -> Response:
        return self._send_current(self._resource.calls.delete(thing))

    def _send_current(self, call: Call) -> Response:
        """The server may move a version by itself, between the read and the write."""
        response = self.send(call)
        for _ in range(REREADS if call.follows_read else 0):
            if response.ok or (again := self._resource.calls.anew(call)).version == call.version:
                break
            response = self.send(call := again)
        return response

    def redeploy(self, thing: ObjectHandle) -> Response:
        return self.send(self._resource.calls.redeploy(thing))

    def send(self, call: Call) -> Response:
        """Raises NoEvidence if no response comes."""
        response = self.attempt(call)
        if response.exchange.mishap:
            raise NoEvidence(f"{self.actor}'s {call.name} got {response}")
        return response

    def attempt(self, call: Call, how: Sending = PLAINLY) -> Response:
        """Like `send`, but a response that never came is returned, as unknown."""
        return self._scope.gate.send(self._resource, call, self.actor, self._credentials, how)

    def knock(self, call: Call) -> Response:
        """Send to a target that may be down for now, which is then no disturbance."""
        self._resource.driver.sender.breaker.forgive()
        return self.attempt(replace(call, purpose=Purpose.UPKEEP), Sending(once=True))

    def glance(self, call: Call) -> Response:
        """Like `attempt`, for a read that is to be taken as it comes, even if it trails a write."""
        return self.attempt(call, Sending(waits_out_lag=False))

    def risk(self, call: Call) -> Response:
        """Send once a request that a control may fail or cut short. Whatever comes is no disturbance."""
        how = Sending(once=True, resends=False, renews=False)
        return self.attempt(replace(call, purpose=Purpose.RISKED), how)

    def lose(self, call: Call, *, at_answer: bool = False) -> Response:
        """Send the whole request and close the connection, at once or as the response begins."""
        return self._abandon(call, Delivery.UNREAD if at_answer else Delivery.DROPPED)

    def cut(self, call: Call) -> Response:
        """Send half of the body and close the connection."""
        return self._abandon(call, Delivery.CUT)

    def _abandon(self, call: Call, delivery: Delivery) -> Response:
        response = self.attempt(call, Sending(delivery))
        if response.exchange.mishap or response.status:
            raise Disturbed(f"{self.actor}'s {call.name} was to be abandoned, but got {response}")
        status, throttled = response.exchange.unread_status, self._resource.contract.refusals.get("throttled")
        # Only its status is known, so any that a rate limit has may be the rate limit's.
        if status in (*GATEWAY_STATUSES, 429) or (throttled and throttled.allows_status(status)):
            raise Disturbed(
                f"{self.actor}'s {call.name} was to lose its answer, but that began with {status}"
            )
        return response

    def release(self, racers: Sequence[tuple[Caller, Call, bool]], *, spread: float = 0) -> list[Response]:
        """Send calls of any callers at once, and return all that came. One with True loses its answer."""
        self._resource.driver.sender.reserve(len(racers))
        burst = Burst(len(racers), spread=spread)

        def run(racer: tuple[Caller, Call, bool]) -> Response:
            caller, call, lost = racer
            try:
                if lost:
                    burst.arrive()
                    return caller.attempt(call, Sending(Delivery.UNREAD, once=True, waits_out_lag=False))
                return caller.attempt(call, Sending(Delivery.RACED, burst, waits_out_lag=False))
            finally:
                burst.arrive()

        with ThreadPoolExecutor(len(racers)) as pool:
            return list(pool.map(run, racers))

    def race(self, calls: Sequence[Call], *, spread: float = 0, read_back: bool = False) -> list[Response]:
        """Send the calls on open connections, with their last bytes released together or over `spread`
        seconds.

        Only the API's own answers are returned. A copy without one, or with a server error that may pass, may
        have taken effect: that raises NoEvidence, unless the caller promises to `read_back`.
        """
        everyone = self.release([(self, call, False) for call in calls], spread=spread)
        answered = [each for each in everyone if each.status and not (each.throttled or each.unauthorized)]
        if len(answered) < 2:
            raise Disturbed(
                f"too few racing requests were served: one got {min(everyone, key=answered.__contains__)}"
            )
        first_response = min(each.exchange.answered or 0 for each in answered)
        overlap = sum(each.exchange.sent < first_response for each in answered)
        if not spread:
            if overlap < 2:
                raise Disturbed("the racing requests did not overlap")
            self._scope.overlaps.append(overlap)
        unknown = [each for each in everyone if each.in_doubt and each.may_have_written]
        if unknown and not read_back:
            raise Disturbed(f"a racing request got {unknown[0]}")
        return [each for each in answered if not each.in_doubt]
