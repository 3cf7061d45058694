"""The one place from which requests go out."""

import math
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from conformance.errors import Disturbed, NoEvidence
from conformance.history import bodies
from conformance.history.delivery import Delivery, Mishap
from conformance.history.messages import Exchange, Request, encode_pairs
from conformance.history.outcomes import (
    GATEWAY_STATUSES,
    is_declared,
    is_throttled,
    is_unauthorized,
    may_pass,
)
from conformance.spec.contract import Contract
from conformance.spec.loading import Source
from conformance.spec.target import Target, ascii_host
from conformance.transport import tls
from conformance.transport.connection import Burst, Http11, Transport
from conformance.transport.credentials import Credentials
from conformance.transport.governor import Governor
from conformance.transport.halting import CircuitBreaker, Halt
from conformance.transport.pacing import Pacer, retry_after
from conformance.transport.weather import Weather
from conformance.version import __version__

RESENDS = 2
# A clean-up or a control cannot be drawn again, as an example can.
ESSENTIAL_RESENDS = 3
FIRST_PAUSE_SECONDS = 0.01
# Of the time for a first contact, so that a request which hangs leaves room for a second.
FIRST_TRY_SECONDS = 5
# A write that is under way at the deadline is given this long to tell what it made.
GRACE_SECONDS = 3
ANONYMOUS = Credentials()
_DEFAULT_HEADERS = {
    "user-agent": f"pytest-api-conformance/{__version__}",
    "accept": "application/json, */*;q=0.5",
    "accept-encoding": "identity",
}


@dataclass(frozen=True, slots=True)
class Sending:
    """How one request is to be sent."""

    delivery: Delivery = Delivery.WHOLE
    burst: Burst | None = None
    essential: bool = False
    """It goes out even after the run has halted, as a clean-up must."""
    once: bool = False
    """Whatever response comes is final."""
    resends: bool = True
    """Without this it is sent again only after throttling, or with a renewed token."""
    renews: bool = True
    """A token that is rejected is fetched anew."""
    waits_out_lag: bool = True
    """A read that trails a write is repeated."""
    waits_out_outage: bool = True
    """It is sent again after the refusal that the contract gives for a passing outage."""
    repeatable: bool = False
    """It may be sent again although it may have taken effect.

    The method cannot say so: a GET can be a command.
    """
    seconds: float | None = None
    """In place of timeouts.request."""
    makes_contact: bool = False
    """It is to find out quickly whether the target can be reached."""
    is_own: Callable[[Exchange], bool] | None = None
    """Whether a status that could be noise is known to be the API's answer."""
    kind: Hashable = None
    """Shared by requests that take alike times. Without it, a response says nothing about the load."""
    contract: Contract | None = None
    """In place of the target's."""


PLAINLY = Sending()
ESSENTIAL = Sending(essential=True)
ESSENTIAL_REPEATABLE = Sending(essential=True, repeatable=True)


class Sender:
    """Never follows a redirect and keeps no cookie, so credentials go only where they are sent."""

    def __init__(
        self,
        source: Source,
        target: Target,
        rate: float | None,
        concurrency: int,
        record_aside: Callable[[Exchange, str], object],
    ) -> None:
        """`record_aside` is given each exchange by which a caller logs in, and that caller's name."""
        self.addresses = [_as_sent(address) for address in (target.base_url, *target.replicas)]
        self.base_url = self.addresses[0]
        self._hosts = [urlsplit(address).netloc for address in self.addresses]
        self.directory: Path = source.directory
        self.timeouts, self.rate = target.timeouts, rate
        self.common_headers: Mapping[str, str] = {}
        """Set before any example runs."""
        self.halt = Halt()
        self.breaker = CircuitBreaker(self.halt, self.timeouts.settle)
        self.governor, self.weather = Governor(concurrency), Weather()
        self._contract, self._record_aside = target.contract, record_aside
        context = tls.context_for(source, target)
        # One for each address, so that no connection is closed in order to reach another.
        self._transports: list[Transport] = [
            Http11(context, target.proxy, self.timeouts.connect) for _ in self.addresses
        ]
        self._pacer = Pacer(rate)

    def send(
        self, request: Request, credentials: Credentials, how: Sending, tries: list[Exchange]
    ) -> Exchange:
        """Send a request, and again after throttling, an expired token, or a disturbance where that is safe.

        Every exchange is added to `tries`, also if this raises.
        """
        special = how

        def transmit(request: Request, *, challenged: bool = False) -> Exchange:
            nonlocal special
            if how.delivery in (Delivery.WHOLE, Delivery.SPLIT):
                return self._transmit(request, how, tries)
            whole = replace(how, delivery=Delivery.WHOLE, burst=None)
            chosen, special = (whole, special) if challenged else (special, whole)
            return self._transmit(request, chosen, tries)

        contract, once = how.contract or self._contract, how.once or how.burst is not None
        give_up = time.monotonic() + self.timeouts.throttle
        disturbed: list[Exchange] = []
        resends, renewed, backoff = 0, False, FIRST_PAUSE_SECONDS
        while True:
            exchange = credentials.exchange(request, transmit)
            if (
                (is_unauthorized(exchange, contract) or credentials.may_have_lapsed(exchange))
                and how.renews
                and not renewed
                and credentials.renew(exchange)
                and not once
            ):
                renewed, special = True, how
                continue
            throttled = is_throttled(exchange, contract)
            if not (throttled or self._is_disturbed(exchange, how)):
                self._note_ending(how, exchange, disturbed, resends)
                return exchange
            if not how.once:
                self.weather.saw_disturbance(exchange)
            if once:
                return exchange
            disturbed += [exchange] * (not throttled)
            if throttled or exchange.status == 503 or exchange.mishap is Mishap.OVERRUN:
                self._note_trouble(how, exchange)
            wait = max(retry_after(exchange.headers.get("retry-after")) or 0, backoff)
            hopeless = not credentials.resendable or time.monotonic() + wait > give_up
            if throttled and hopeless:
                if wait < self.timeouts.throttle and not credentials.resendable:
                    self.halt.pause(wait, essential=how.essential)
                    raise Disturbed(f"a request that cannot be sent twice was throttled ({exchange.status})")
                self.breaker.count_overrun("it stayed throttled; lower --rate or raise timeouts.throttle")
                raise NoEvidence(
                    f"still throttled ({exchange.status}) after {self.timeouts.throttle:g} s at most"
                )
            if not throttled and (hopeless or not self._deserves_resend(how, disturbed, wait)):
                self._note_ending(how, None, disturbed, resends)
                return exchange
            self.halt.pause(wait, essential=how.essential)
            resends, special, backoff = resends + 1, how, min(4 * backoff, 5 if throttled else 1)

    def _is_disturbed(self, exchange: Exchange, how: Sending) -> bool:
        if exchange.mishap:
            return True
        return may_pass(exchange, how.contract or self._contract) and not (
            how.is_own and how.is_own(exchange)
        )

    def _deserves_resend(self, how: Sending, disturbed: list[Exchange], wait: float) -> bool:
        last = disturbed[-1]
        invited = is_declared(last, how.contract or self._contract, "unavailable")
        safe = how.waits_out_outage if invited else how.repeatable or last.mishap is Mishap.UNSENT
        overruns = sum(each.mishap is Mishap.OVERRUN for each in disturbed)
        if (
            not (safe and how.resends)
            or overruns > 1
            or self.breaker.time_for_contact() < wait + self._least_try(last)
        ):
            return False
        if how.essential:
            return self.breaker.may_recover or (
                len(disturbed) <= ESSENTIAL_RESENDS and not self.breaker.unreachable
            )
        return len(disturbed) <= RESENDS

    def _least_try(self, last: Exchange) -> float:
        """A try that failed to connect will take as long again."""
        return max(1, time.monotonic() - last.sent) if last.mishap is Mishap.UNSENT else 1

    def _note_ending(
        self, how: Sending, served: Exchange | None, disturbed: list[Exchange], resends: int
    ) -> None:
        if resends:
            self.weather.saw_resends(resends, len(disturbed) if served and served.status < 300 else 0)
        # An error that comes on every try is more likely the request's doing than the load's.
        if disturbed and (served or len(disturbed) == 1):
            if disturbed[0].status != 503 and disturbed[0].mishap is not Mishap.OVERRUN:
                self._note_trouble(how, disturbed[0])
        elif served and served.answered and how.kind and not how.burst:
            self.governor.saw_response((how.kind, served.status), served.sent, served.answered - served.sent)

    def _note_trouble(self, how: Sending, exchange: Exchange) -> None:
        if how.kind:
            self.governor.saw_trouble(exchange.sent)

    def send_aside(self, request: Request, caller: str) -> Exchange:
        tries: list[Exchange] = []
        try:
            return self.send(request, ANONYMOUS, ESSENTIAL_REPEATABLE, tries)
        finally:
            for exchange in tries:
                self._record_aside(exchange, caller)

    def reserve(self, requests: int) -> None:
        """Wait until the rate allows a burst."""
        self.halt.pause(self._pacer.reserve(requests))

    def close(self) -> None:
        for transport in self._transports:
            transport.close()

    def _transmit(self, request: Request, how: Sending, tries: list[Exchange]) -> Exchange:
        if how.burst is None:
            self.halt.pause(essential=how.essential)
            self.halt.pause(self._pacer.reserve(), essential=how.essential)
        exchange = self._prepare(request, how.delivery)
        tries.append(exchange)
        self.weather.begin(exchange)
        try:
            reused = self._transports[request.replica].perform(exchange, self._seconds_for(how), how.burst)
        finally:
            self.weather.end(exchange)
        if (
            request.encoded
            and (plain := bodies.from_base64(exchange.content, request.encoded)) != exchange.content
        ):
            exchange.content, exchange.note = plain, "its values in Base64 are shown decoded"
        self.breaker.observe(exchange, disturbed=bool(exchange.mishap) or exchange.status in GATEWAY_STATUSES)
        closed_while_idle = reused and exchange.mishap is Mishap.BROKEN
        harmless = how.repeatable and how.resends and how.delivery is Delivery.WHOLE
        if closed_while_idle and how.once and harmless:
            return self._transmit(request, how, tries)
        return exchange

    def _seconds_for(self, how: Sending) -> float:
        seconds, left = how.seconds or self.timeouts.request, self.breaker.time_for_contact()
        if how.makes_contact and left < math.inf and "request" not in self.timeouts.model_fields_set:
            seconds = max(1, min(FIRST_TRY_SECONDS, left))
        if not how.essential:
            seconds = min(seconds, max(0, self.halt.remaining) + GRACE_SECONDS)
        return seconds

    def _prepare(self, request: Request, delivery: Delivery) -> Exchange:
        on_target = request.path.startswith("/")
        url = self.addresses[request.replica] + request.path if on_target else request.path
        if request.query:
            url += ("&" if "?" in url else "?") + encode_pairs(request.query)
        host = self._hosts[request.replica] if on_target else urlsplit(url).netloc
        headers = {"host": host, **_DEFAULT_HEADERS}
        if media_type := request.media_type:
            headers["content-type"] = media_type
        headers.update(self.common_headers if on_target else {})
        headers.update(request.headers)
        body = request.body
        if body or request.method in ("POST", "PUT", "PATCH"):
            headers["content-length"] = str(len(body))
        return Exchange(request.method, url, headers, body, delivery=delivery)


def _as_sent(address: str) -> str:
    parts = urlsplit(address)
    host, port = parts.hostname or "", f":{parts.port}" if parts.port else ""
    netloc = parts.netloc if parts.netloc.isascii() else ascii_host(host) + port
    return f"{parts.scheme}://{netloc}{quote(parts.path, safe='/%:@')}"
