"""Calling one resource, with every request going into one history."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, TypeVar, cast

from conformance.driver import excerpts, following, listing, refusal_places
from conformance.driver.bases import ReadBases
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.driver import Driver
from conformance.driver.parameters import Parameters, Shape
from conformance.driver.pruning import LEFT_OUT
from conformance.driver.responses import Response
from conformance.errors import NoEvidence
from conformance.history.messages import Exchange, Request
from conformance.history.outcomes import is_caused_by
from conformance.history.records import OWNER, Actor, History, Purpose, Record, Turn
from conformance.spec.effects import Effect
from conformance.transport.credentials import Credentials
from conformance.transport.sender import PLAINLY, Sending

# A longer page is recorded without its body, so that memory does not grow with the list.
MAX_KEPT_PAGE_BYTES = 16 * 1024
LEAST_READS = 3
FRESH_READS = 24
_Read = Callable[[float], tuple[Response, float | None]]
_Value = TypeVar("_Value")


class ListRefused(NoEvidence):
    def __init__(self, response: Response) -> None:
        super().__init__(f"a set-up step failed: {response.actor}'s {response.operation} got {response}")
        self.response = response


class ResourceDriver:
    """It sends what it is given. Whether a write may be sent is for the inventory to say."""

    def __init__(self, driver: Driver, name: str, history: History, *, essential: bool = False) -> None:
        """With `essential`, its requests go out even after the run has halted."""
        self.driver, self.name, self.history, self.essential = driver, name, history, essential
        self.target, self.resource = driver.target, driver.target.resources[name]
        self.contract, self.capabilities = self.target.contract_of(name), driver.capabilities[name]
        self.bases = ReadBases(self.resource, self.contract.versions, self.capabilities, self.inspect)
        self.calls = driver.calls[name].based_on(self.bases)
        self.trail = driver.trails[name]

    def has(self, name: str) -> bool:
        """Whether an operation or a caller is declared, and did not fail in the preflight."""
        declared = self.target.has_caller(name, self.name) or name in self.calls.operations
        return declared and name not in self.capabilities.unusable

    def parameters(self, shape: Shape | None = None, marker: str | None = None) -> Parameters:
        bounds = self.target.values
        shape = shape or Shape((bounds.text.alphabet[0] * bounds.text.min_length,), (bounds.integer.min,))
        return Parameters(marker or self.driver.markers.new(), shape, bounds)

    def send(
        self, call: Call, actor: Actor = OWNER, credentials: Credentials | None = None, how: Sending = PLAINLY
    ) -> Response:
        """The response may be unknown. Raises NoEvidence only for lasting throttling or a halted run.

        A read that trails an accepted write is repeated for as long as `timeouts.list` allows.
        """
        numbered = not how.burst and call.purpose is not Purpose.UPKEEP
        turn = (
            self.history.next_turn(self.name, call.name, actor)
            if numbered
            else Turn(self.name, call.name, actor, 0)
        )
        send = partial(self._send_once, call, actor, credentials, how, turn)
        if call.effect.writes:
            response = send(0)[0]
            try:
                self._follow(response)
            finally:
                self.trail.saw_write(response)
            return response
        if not how.waits_out_lag:
            return send(0)[0]
        visible, created_at_once = self.capabilities.visible, not self.resource.ready
        if call.thing and not self.trail.would_tell(call, actor, visible, of_create=created_at_once):
            self._await_writes(call.thing.marker)
        response, age = send(math.inf)
        return response if age is None else self._catch_up(send, response, age)

    def _follow(self, write: Response) -> None:
        poll, replica = self.resource.poll, write.call.request.replica
        if not (poll and write.ok) or write.purpose.foresees_failure:
            return
        if request := following.request_for(
            poll, write, self.driver.named, self.driver.sender.addresses[replica]
        ):
            request = replace(request, replica=replica, encoded=self.resource.base64)
            ask = partial(self.send, actor=Actor(write.actor.name))
            write.sequel = following.last_answer(poll, write, request, ask, self.pause, self.target.timeouts)

    def _await_writes(self, marker: str) -> None:
        while (seconds := self.trail.wait(marker)) and not self.contract.fresh_reads:
            self.pause(min(seconds, 0.1))
        if not self.contract.fresh_reads:
            self.history.saw_read(self.name, self.trail.age(marker))

    def _catch_up(self, send: _Read, response: Response, lag: float) -> Response:
        """Read until the write shows, and then find out for how long reads can trail."""
        allowed, age = self.target.timeouts.list, cast("float | None", lag)
        for reads in count(2):
            mark, lag = self.history.mark(), age or lag
            self.pause(max(0.02, min(max(lag / 4, self.trail.lag - lag), allowed - lag)))
            response, age = send(allowed if reads >= LEAST_READS else math.inf)
            if age is None or not response.superseded:
                break
            self.history.set_aside(mark)
        if response.ok and not response.stale:
            with self.trail.measuring(lag) as due:
                if due and not self.contract.fresh_reads:
                    self._measure(send, lag)
        return response

    def _measure(self, send: _Read, lag: float) -> None:
        """One fresh read may have been luck, where only some come from a replica."""
        mark, fresh, ends = self.history.mark(), 0, time.monotonic() + self.target.timeouts.list - lag
        while fresh < FRESH_READS and time.monotonic() < ends:
            self.pause(max(0.01, lag / 12))
            if (age := send(math.inf)[1]) is None:
                fresh += 1
            elif age < self.target.timeouts.list:
                self.trail.saw_lag(lag := age)
                fresh = 0
        self.history.set_aside(mark)

    def _send_once(
        self,
        call: Call,
        actor: Actor,
        credentials: Credentials | None,
        how: Sending,
        turn: Turn,
        patience: float,
    ) -> tuple[Response, float | None]:
        """Returns also how long after a write it was sent, if it is a read that does not show that write."""
        driver, controls, contract = self.driver, self.driver.controls_on, self.contract

        def is_own(exchange: Exchange) -> bool:
            return (turn, exchange.status) in self.history.proven or any(
                is_caused_by(state, exchange, contract) or (state.kind.outage and driver.judges_outages)
                for state in controls
            )

        def read(exchange: Exchange, *, superseded: bool, stale: bool = False) -> Response:
            return Response(
                *(exchange, call, actor, self.target, self.name, controls),
                superseded=superseded,
                turn=None if how.once else turn,
                own=is_own(exchange),
                stale=stale,
            )

        how = replace(
            how,
            essential=self.essential,
            # With a control on, the contract's refusal for an outage may be the very thing to judge.
            waits_out_outage=how.waits_out_outage and not controls,
            repeatable=how.repeatable or not call.effect.writes,
            is_own=is_own,
            contract=contract,
            # What a control causes says nothing about the load.
            kind=None if controls or how.once else (self.name, call.name),
        )
        tries: list[Exchange] = []
        try:
            driver.sender.send(call.request, credentials or driver.credentials(actor.name), how, tries)
        except BaseException:
            for each in tries:
                self._record(read(each, superseded=each is not tries[-1]))
            raise
        for each in tries[:-1]:
            self._record(read(each, superseded=True))
        response = read(tries[-1], superseded=False)
        response.sequel = sequel = self._version_beside(response)
        if (age := self._trailed_by(response) if how.waits_out_lag else None) is not None:
            response = read(tries[-1], superseded=age < patience, stale=True)
            response.sequel = sequel
        self._record(response)
        return response, age

    def _version_beside(self, read: Response) -> Response | None:
        call = read.call
        if not (self.resource.version and call.name == "read" and call.thing and read.ok) or self.is_gone(
            read
        ):
            return None
        asked = replace(self.calls.build("version", call.thing), purpose=call.purpose)
        negotiated = {
            name: value for name, value in call.request.headers.items() if name == "accept-encoding"
        }
        asked = asked.with_headers(negotiated).at(call.request.replica)
        return self.send(asked, Actor(read.actor.name), how=Sending(waits_out_lag=False))

    def _trailed_by(self, read: Response) -> float | None:
        if read.operation != "read":
            return None
        gone = self.is_gone(read)
        # An object that takes time to become ready may take time to be there at all.
        if gone and self.resource.ready:
            return None
        return self.trail.trailed_by(read, self.capabilities.visible, gone=gone)

    def _record(self, response: Response) -> None:
        exchange = response.exchange
        issues = response.ok and (response.effect.writes or response.operation == "poll")
        for selector in self.resource.secrets if issues else ():
            if secret := exchange.select_text(selector):
                self.driver.redactor.add_issued(secret)
        if response.purpose is Purpose.PAGE and response.ok and len(exchange.content) > MAX_KEPT_PAGE_BYTES:
            bodiless = replace(exchange, content=b"", note="the page was too long to keep")
            response = Response(
                bodiless, response.call, response.actor, self.target, self.name, response.controls
            )
        self.history.append(response)

    def inspect(self, thing: ObjectHandle, actor: Actor = OWNER) -> Response:
        """A read for the suite's own purposes, which is no evidence."""
        return self.send(replace(self.calls.read(thing), purpose=Purpose.UPKEEP), actor)

    def is_gone(self, read: Response) -> bool:
        """Whether a read shows that nothing is there. One that merely failed does not."""
        if read.ok:
            return bool(read.exchange.select(self.resource.gone or self.capabilities.empty_when))
        return (
            read.refused
            and not read.transient
            and (read.status in (404, 410) or read.is_declared("not_found"))
        )

    def is_ready(self, read: Response) -> bool:
        selector = self.calls.operations["create"].complete_when
        return selector is None or bool(read.exchange.select(selector))

    def misplaced_in(self, refusals: Sequence[Response]) -> list[str]:
        """Advice on each selector of `errors` that finds nothing in refusals which seem to have that part."""
        samples = [refusal_places.Sample(str(at), each.exchange) for at, each in enumerate(refusals)]
        return [
            f"if the {part} is meant to be at {place.selector}, correct errors.{part}"
            for part, place in refusal_places.guess(samples).items()
            if (given := getattr(self.contract.errors, part))
            and not any(each.exchange.select(given) for each in refusals)
            and place.selector.startswith("body")
        ]

    # Lists

    @property
    def list_lag(self) -> float:
        """The longest that the list has been seen to trail a create. It is no fresher than a read."""
        return max(self.capabilities.lag, self.driver.scans[self.name].lag, self.trail.lag)

    def read_list(self, actor: Actor, parameters: Parameters, parents: Mapping[str, Any]) -> listing.Scan:
        """A reading that began after this call did, and that holds the marker's objects if the list does."""
        self._await_writes(parameters.marker)
        first, markers = self.calls.list(parameters, parents).request, self.driver.markers.pattern
        if not markers.fullmatch(parameters.marker):
            return self.scan(actor, first, re.compile(re.escape(parameters.marker.lower())))
        if parents or (self.resource.listing and self.resource.listing.uses("marker")):
            return self.scan(actor, first)
        return self.driver.scans[self.name].after_now(actor, lambda: self.scan(actor, first), self.pause)

    def scan(self, actor: Actor, first: Request, markers: re.Pattern[str] | None = None) -> listing.Scan:
        return listing.scan(
            self.resource,
            first,
            lambda request: self.fetch_page(actor, request),
            markers or self.driver.markers.pattern,
            self.driver.sender.base_url,
            self.capabilities.list_totals,
        )

    def fetch_page(self, actor: Actor, request: Request, name: str = "list") -> Exchange:
        response = self.send(Call(name, request, Effect.LISTS, purpose=Purpose.PAGE), actor)
        if not response.ok:
            raise ListRefused(response)
        return response.exchange

    def reading_of(self, scan: listing.Scan, marker: str, actor: Actor, name: str = "list") -> Response:
        """A scan as evidence about one marker."""
        call = Call(
            name, Request("GET", ""), Effect.LISTS, thing=ObjectHandle("", self.parameters(marker=marker))
        )
        return Response(
            scan.excerpt(marker), replace(call, purpose=Purpose.PAGE), actor, self.target, self.name
        )

    # Time

    def may_show(self, value: Any, record: Record) -> bool:
        return excerpts.is_shown(value, record, self.driver)

    def quote(self, value: Any, record: Record, text: str | None = None) -> str:
        """A value of a response, for a summary, which must not show more than the response's excerpt does.

        `text` is how to write it.
        """
        return (str(value) if text is None else text) if self.may_show(value, record) else LEFT_OUT

    def pause(self, seconds: float = 0) -> None:
        self.driver.halt.pause(seconds, essential=self.essential)

    def poll(
        self,
        attempt: Callable[[], _Value],
        done: Callable[[_Value], bool],
        seconds: float,
        *,
        longest_pause: float = 5,
    ) -> _Value:
        """Repeat until done or out of time. Only the first and the last try stay in the evidence."""
        start, turns = time.monotonic(), self.history.turns()
        value = attempt()
        mark = self.history.mark()
        while not done(value) and (waited := time.monotonic() - start) < seconds:
            self.pause(min(max(0.02, waited / 4), longest_pause, seconds - waited))
            self.history.set_aside(mark)
            self.history.rewind(turns)
            mark, value = self.history.mark(), attempt()
        return value
