"""The one place from which requests go out."""

import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import quote, urlsplit

from conformance import __version__
from conformance.errors import Halted, NoEvidence
from conformance.history.messages import Exchange, Request, encode_pairs
from conformance.history.outcomes import is_declared, is_throttled
from conformance.history.redaction import Redactor
from conformance.spec.loading import Source, TargetError
from conformance.spec.operations import SAFE_METHODS
from conformance.spec.target import Target
from conformance.transport.connection import Burst, Connection, Delivery
from conformance.transport.credentials import Credentials
from conformance.transport.pacing import Pacer, retry_after

MAX_FAILURES_IN_A_ROW = 40
MAX_OVERRUNS = 10
OUTAGE_RETRIES = 2
ANONYMOUS = Credentials()
_DEFAULT_HEADERS = {
    "user-agent": f"pytest-api-conformance/{__version__}",
    "accept": "application/json, */*;q=0.5",
    "accept-encoding": "identity",
}


class Sender:
    """Never follows a redirect and keeps no cookie, so credentials go only where they are sent."""

    def __init__(self, source: Source, target: Target, redactor: Redactor, rate: float | None) -> None:
        address = urlsplit(target.base_url)
        host = address.netloc.encode("idna").decode()
        self.base_url = f"{address.scheme}://{host}{quote(address.path, safe='/%:@')}"
        self.directory: Path = source.directory
        self.redactor, self.timeouts, self.rate = redactor, target.timeouts, rate
        self.common_headers: Mapping[str, str] = {}
        self.requests = 0
        self.answer_seconds = target.timeouts.request
        self.halt_reason: str | None = None
        self._source, self._target, self._host = source, target, host
        self._tls: ssl.SSLContext | None = None
        self._pacer = Pacer(rate)
        self._idle: deque[Connection] = deque()
        self._halted = threading.Event()
        self._lock = threading.Lock()
        self._failures_in_a_row = self._overruns = 0
        if address.scheme == "https" or target.tls.ca or target.tls.cert:
            self._tls = self._tls_context()

    def send(
        self,
        request: Request,
        credentials: Credentials = ANONYMOUS,
        *,
        caller: str = "",
        delivery: Delivery | Burst = Delivery.WHOLE,
        outage_expected: bool = False,
        essential: bool = False,
        once: bool = False,
        observe: Callable[[Exchange], None] | None = None,
    ) -> Exchange:
        """Send a request, waiting out throttling, a passing outage and an expired token.

        An `essential` request, such as a clean-up, goes out even after the run has halted. With `once`,
        whatever answer comes is returned.
        """

        def transmit(outgoing: Request) -> Exchange:
            nonlocal delivery
            chosen, delivery = delivery, delivery if delivery is Delivery.SPLIT else Delivery.WHOLE
            exchange = self._transmit(outgoing, caller, chosen, essential)
            if observe:
                observe(exchange)
            return exchange

        contract, once = self._target.contract, once or isinstance(delivery, Burst)
        give_up = time.monotonic() + self.timeouts.throttle
        outages, renewed, backoff = 0, False, 0.05
        while True:
            exchange = credentials.exchange(request, transmit)
            if exchange.status < 400 and not contract.refusals.get("throttled"):
                return exchange
            unauthorized = exchange.status == 401 or (
                bool(contract.refusal("unauthorized").key) and is_declared(exchange, contract, "unauthorized")
            )
            if unauthorized and not renewed and credentials.renew(exchange) and not once:
                renewed = True
                continue
            if once or not (
                is_throttled(exchange, contract) or is_declared(exchange, contract, "unavailable")
            ):
                return exchange
            wait = max(retry_after(exchange.headers.get("retry-after")) or 0, backoff)
            hopeless = not credentials.resendable or time.monotonic() + wait > give_up
            if is_throttled(exchange, contract):
                if hopeless:
                    self._count_overrun("it stayed throttled; lower --rate or raise timeouts.throttle")
                    raise NoEvidence(
                        f"still throttled ({exchange.status}) after {self.timeouts.throttle:g} s at most"
                    )
            elif outage_expected or hopeless or (outages := outages + 1) > OUTAGE_RETRIES:
                return exchange
            self.pause(wait, essential=essential)
            backoff = min(2 * backoff, 5)

    def relay(self, request: Request, caller: str) -> Exchange:
        """Send someone else's request, and leave all retrying to them."""
        return self._transmit(request, caller, Delivery.WHOLE, essential=False)

    def pause(self, seconds: float, *, essential: bool = False) -> None:
        if essential:
            time.sleep(seconds)
        elif self._halted.wait(seconds) if seconds else self._halted.is_set():
            raise Halted(self.halt_reason)

    def reserve(self, requests: int) -> None:
        """Wait until the rate allows a burst."""
        self.pause(self._pacer.reserve(requests))

    @property
    def unreachable(self) -> bool:
        return self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW

    def forgive_failures(self) -> None:
        self._failures_in_a_row = 0

    def halt(self, reason: str) -> None:
        self.halt_reason = self.halt_reason or reason
        self._halted.set()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _transmit(
        self, request: Request, caller: str, delivery: Delivery | Burst, essential: bool
    ) -> Exchange:
        if not isinstance(delivery, Burst):
            if not essential:
                self.pause(0)
            if wait := self._pacer.reserve():
                self.pause(wait, essential=essential)
        exchange = self._prepare(request, caller)
        exchange.note = delivery.value if isinstance(delivery, Delivery) else ""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Connection(self._tls, self._target.proxy, self.timeouts.connect)
        connection.perform(exchange, delivery, self.answer_seconds)
        closed_while_idle = exchange.error and connection.reused and not connection.overran
        overran = connection.overran
        self._idle.append(connection)
        with self._lock:
            self.requests += 1
            # Waiting for an answer in vain costs far more than a refused connection.
            self._failures_in_a_row = self._failures_in_a_row + (4 if overran else 1) if exchange.error else 0
        if overran:
            self._count_overrun(exchange.error)
        if self.unreachable:
            self.halt(f"the target stopped answering: {exchange.error}")
        if closed_while_idle and request.method in SAFE_METHODS and delivery is Delivery.WHOLE:
            return self._transmit(request, caller, delivery, essential)
        return exchange

    def _count_overrun(self, why: str) -> None:
        with self._lock:
            self._overruns += 1
        if self._overruns >= MAX_OVERRUNS:
            self.halt(
                f"the run stopped after {MAX_OVERRUNS} requests without a usable answer; of the last, {why}"
            )

    def _prepare(self, request: Request, caller: str) -> Exchange:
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
        return Exchange(caller, request.method, url, headers, body)

    def _tls_context(self) -> ssl.SSLContext:
        tls, setting = self._target.tls, "tls.ca"
        try:
            context = (
                ssl.create_default_context(cafile=self.directory / tls.ca) if tls.ca else _public_trust()
            )
            setting = "tls.cert"
            if tls.cert:
                # An empty password makes an encrypted key an error, not a prompt.
                context.load_cert_chain(self.directory / tls.cert, tls.key and self.directory / tls.key, "")
        except OSError as error:
            problem = f"cannot be loaded as unencrypted PEM: {error.strerror}"
            raise TargetError(self._source.path, [(setting, problem)]) from None
        return context


def _public_trust() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()
