"""The one place from which requests go out."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from conformance.errors import NoEvidence
from conformance.history.delivery import Delivery, Mishap
from conformance.history.messages import Exchange, Request, encode_pairs
from conformance.history.outcomes import is_declared, is_throttled, is_unauthorized
from conformance.spec.loading import Source
from conformance.spec.target import Target
from conformance.transport import tls
from conformance.transport.connection import Burst, Http11, Transport
from conformance.transport.credentials import Credentials
from conformance.transport.halting import CircuitBreaker, Halt
from conformance.transport.pacing import Pacer, retry_after
from conformance.version import __version__

OUTAGE_RETRIES = 2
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
    waits_out_outage: bool = True
    only_reads: bool = False
    """It may be sent again if a connection closes under it.

    The method cannot say so: a GET can be a command.
    """
    seconds: float | None = None
    """In place of timeouts.request."""


PLAINLY = Sending()
ESSENTIAL = Sending(essential=True)


class Sender:
    """Never follows a redirect and keeps no cookie, so credentials go only where they are sent."""

    def __init__(
        self,
        source: Source,
        target: Target,
        rate: float | None,
        record_aside: Callable[[Exchange, str], object],
    ) -> None:
        """`record_aside` is given each exchange by which a caller logs in, and that caller's name."""
        address = urlsplit(target.base_url)
        self._host = address.netloc.encode("idna").decode()
        self.base_url = f"{address.scheme}://{self._host}{quote(address.path, safe='/%:@')}"
        self.directory: Path = source.directory
        self.timeouts, self.rate = target.timeouts, rate
        self.common_headers: Mapping[str, str] = {}
        """Set before any example runs."""
        self.halt = Halt()
        self.breaker = CircuitBreaker(self.halt)
        self.requests = 0
        self._contract, self._record_aside = target.contract, record_aside
        self._transport: Transport = Http11(
            tls.context_for(source, target), target.proxy, self.timeouts.connect
        )
        self._pacer = Pacer(rate)
        self._lock = threading.Lock()

    def send(
        self, request: Request, credentials: Credentials, how: Sending, tries: list[Exchange]
    ) -> Exchange:
        """Send a request, waiting out throttling, a passing outage and an expired token.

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

        contract, once = self._contract, how.once or how.burst is not None
        give_up = time.monotonic() + self.timeouts.throttle
        outages, renewed, backoff = 0, False, 0.05
        while True:
            exchange = credentials.exchange(request, transmit)
            if exchange.status < 400 and "throttled" not in contract.refusals:
                return exchange
            if (
                is_unauthorized(exchange, contract)
                and not renewed
                and credentials.renew(exchange)
                and not once
            ):
                renewed = True
                continue
            throttled = is_throttled(exchange, contract)
            if once or not (throttled or is_declared(exchange, contract, "unavailable")):
                return exchange
            wait = max(retry_after(exchange.headers.get("retry-after")) or 0, backoff)
            hopeless = not credentials.resendable or time.monotonic() + wait > give_up
            if throttled and hopeless:
                self.breaker.count_overrun("it stayed throttled; lower --rate or raise timeouts.throttle")
                raise NoEvidence(
                    f"still throttled ({exchange.status}) after {self.timeouts.throttle:g} s at most"
                )
            if not throttled and (
                hopeless or not how.waits_out_outage or (outages := outages + 1) > OUTAGE_RETRIES
            ):
                return exchange
            self.halt.pause(wait, essential=how.essential)
            backoff = min(2 * backoff, 5)

    def send_aside(self, request: Request, caller: str) -> Exchange:
        tries: list[Exchange] = []
        try:
            return self.send(request, ANONYMOUS, ESSENTIAL, tries)
        finally:
            for exchange in tries:
                self._record_aside(exchange, caller)

    def reserve(self, requests: int) -> None:
        """Wait until the rate allows a burst."""
        self.halt.pause(self._pacer.reserve(requests))

    def close(self) -> None:
        self._transport.close()

    def _transmit(self, request: Request, how: Sending, tries: list[Exchange]) -> Exchange:
        if how.burst is None:
            self.halt.pause(essential=how.essential)
            self.halt.pause(self._pacer.reserve(), essential=how.essential)
        exchange = self._prepare(request, how.delivery)
        tries.append(exchange)
        reused = self._transport.perform(exchange, how.seconds or self.timeouts.request, how.burst)
        with self._lock:
            self.requests += 1
        self.breaker.observe(exchange)
        closed_while_idle = reused and exchange.mishap is Mishap.BROKEN
        if closed_while_idle and how.only_reads and how.delivery is Delivery.WHOLE:
            return self._transmit(request, how, tries)
        return exchange

    def _prepare(self, request: Request, delivery: Delivery) -> Exchange:
        on_target = request.path.startswith("/")
        url = self.base_url + request.path if on_target else request.path
        if request.query:
            url += ("&" if "?" in url else "?") + encode_pairs(request.query)
        headers = {"host": self._host if on_target else urlsplit(url).netloc, **_DEFAULT_HEADERS}
        if media_type := request.media_type:
            headers["content-type"] = media_type
        headers.update(self.common_headers if on_target else {})
        headers.update(request.headers)
        body = request.body
        if body or request.method in ("POST", "PUT", "PATCH"):
            headers["content-length"] = str(len(body))
        return Exchange(request.method, url, headers, body, delivery=delivery)
