"""Connections on which the suite decides when, and how much of, a request leaves."""

import logging
import re
import ssl
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, Protocol
from urllib.parse import unquote_to_bytes, urlsplit

import httpcore

from conformance.history import bodies
from conformance.history.delivery import Delivery, Mishap
from conformance.history.headers import joined
from conformance.history.messages import Exchange

# Shorter than servers' usual idle limits, so that a connection is not closed under a request.
KEEP_ALIVE_SECONDS = 1.5
# Races open many. A server with a limit, often 100, accepts no new connection while idle ones fill it.
MAX_IDLE = 64
# Lets the server start on a half-sent request before the connection goes.
CUT_PAUSE_SECONDS = 0.05
_STATUS_LINE = re.compile(rb"HTTP/1\.\d (\d{3})")
_STATUS_LINE_BYTES = 12
_INTERIM = re.compile(rb"HTTP/1\.\d 1\d\d.*?\n\r?\n", re.DOTALL)
_MAX_INTERIM_BYTES = 16_384

_sending = ContextVar("sending", default=False)
# At DEBUG httpcore logs response headers, cookies and all. The process's other clients log as before.
logging.getLogger("httpcore.http11").addFilter(lambda _: not _sending.get())


class _ClosedOnPurpose(Exception):
    pass


class Burst:
    """Holds back the last byte of several requests, then lets them go from one thread."""

    def __init__(self, size: int, *, spread: float = 0) -> None:
        self._expected = size
        self._gap = spread / size
        self._held: list[tuple[httpcore.NetworkStream, bytes, Exchange]] = []
        self._lock = threading.Lock()
        self._released = threading.Event()

    def hold(self, stream: httpcore.NetworkStream, last: bytes, exchange: Exchange) -> None:
        self._held.append((stream, last, exchange))
        self.arrive()

    def arrive(self) -> None:
        """Wait for the release, as a racer that is either ready or will never be."""
        with self._lock:
            self._expected -= 1
            last_to_arrive = self._expected == 0
        if last_to_arrive:
            self._release()
        self._released.wait()

    def _release(self) -> None:
        for stream, last, exchange in self._held:
            exchange.sent = time.monotonic()
            with suppress(httpcore.NetworkError, httpcore.TimeoutException):
                stream.write(last, timeout=1)
            if self._gap:
                time.sleep(self._gap)
        self._released.set()


class Transport(Protocol):
    def perform(self, exchange: Exchange, seconds: float, burst: Burst | None) -> bool:
        """Send the request as its `delivery` says, and fill in its response or its mishap.

        Returns whether it went over a connection that had lain open.
        """

    def close(self) -> None: ...


class Http11:
    """The transport for HTTP/1.1: as many connections as there are requests under way."""

    def __init__(self, tls: ssl.SSLContext | None, proxy: str | None, connect_seconds: float) -> None:
        self._settings = (tls, proxy, connect_seconds)
        self._idle: deque[Connection] = deque()

    def perform(self, exchange: Exchange, seconds: float, burst: Burst | None) -> bool:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Connection(*self._settings)
        try:
            connection.perform(exchange, seconds, burst)
            return connection.reused
        finally:
            self._idle.append(connection)
            with suppress(IndexError):
                if len(self._idle) > MAX_IDLE:
                    self._idle.popleft().close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _proxy(address: str) -> httpcore.Proxy:
    parts = urlsplit(address)
    auth = (
        (unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or "")) if parts.username else None
    )
    return httpcore.Proxy(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", auth=auth)


class Connection(httpcore.NetworkBackend):
    """One connection, reopened as needed and used by one thread at a time."""

    def __init__(self, tls: ssl.SSLContext | None, proxy: str | None, connect_seconds: float) -> None:
        self._connect_seconds = connect_seconds
        # It only makes connections: a pool's bookkeeping would add a tenth to the cost of each request.
        self._maker = httpcore.ConnectionPool(
            ssl_context=tls,
            proxy=_proxy(proxy) if proxy else None,
            keepalive_expiry=KEEP_ALIVE_SECONDS,
            network_backend=self,
        )
        self._current: httpcore.ConnectionInterface | None = None
        self._burst: Burst | None = None
        self._exchange = Exchange()
        self._deadline = 0.0
        self.reused = False

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        self.reused = False
        return _Stream(httpcore.SyncBackend().connect_tcp(host, port, self._connect_seconds), self)

    def perform(self, exchange: Exchange, seconds: float, burst: Burst | None) -> None:
        self._exchange, self._burst, self.reused = exchange, burst, True
        exchange.sent = time.monotonic()
        self._deadline = exchange.sent + seconds
        try:
            request = httpcore.Request(
                exchange.method,
                exchange.url,
                content=exchange.request_body,
                extensions={"timeout": {"connect": self._connect_seconds}},
            )
            request.headers = [
                (name.title().encode(), value.encode(errors="replace"))
                for name, value in exchange.request_headers.items()
            ]
            response = copy_context().run(self._send_unlogged, request)
            try:
                answered, received = time.monotonic(), joined(_texts(response.headers))
                exchange.content = bodies.read_body(
                    response.iter_stream(), received.get("content-encoding", "")
                )
            finally:
                response.close()
            exchange.status, exchange.headers, exchange.answered = response.status, received, answered
            if response.status >= 500:
                # A server whose handler has crashed often hangs up next, without having said so.
                self.close()
        except _ClosedOnPurpose:
            pass
        except httpcore.ConnectTimeout:
            exchange.mishap, exchange.error = (
                Mishap.UNSENT,
                f"no connection within {self._connect_seconds:g} s",
            )
        except httpcore.ConnectError as error:
            exchange.mishap, exchange.error = Mishap.UNSENT, str(error) or "the connection was refused"
        except httpcore.TimeoutException:
            exchange.mishap, exchange.error = Mishap.OVERRUN, f"no whole answer within {seconds:g} s"
        except bodies.UnreadableBody as error:
            exchange.mishap, exchange.error = Mishap.OVERRUN, str(error)
        except httpcore.LocalProtocolError:
            exchange.mishap, exchange.error = Mishap.UNSENT, "a value cannot be sent in an HTTP header"
        except (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError) as error:
            exchange.mishap, exchange.error = Mishap.BROKEN, str(error) or "the connection was closed"

    def _send_unlogged(self, request: httpcore.Request) -> httpcore.Response:
        _sending.set(True)
        current, origin = self._current, request.url.origin
        usable = current and current.is_available() and current.can_handle_request(origin)
        if current is None or not usable or current.has_expired():
            self.close()
            current = self._current = self._maker.create_connection(origin)
        return current.handle_request(request)

    def transmit(self, stream: httpcore.NetworkStream, data: bytes) -> None:
        exchange, delivery = self._exchange, self._exchange.delivery
        body_size = len(exchange.request_body)
        if delivery is Delivery.WHOLE or data.startswith(b"CONNECT "):
            stream.write(data, self.remaining())
        elif self._burst:
            stream.write(data[:-1], self.remaining())
            self._burst.hold(stream, data[-1:], exchange)
        elif delivery is Delivery.SPLIT:
            stream.write(data[: len(data) - body_size], self.remaining())
            time.sleep(CUT_PAUSE_SECONDS)
            stream.write(data[len(data) - body_size :], self.remaining())
        else:
            unsent = (body_size + 1) // 2 if delivery is Delivery.CUT else 0
            stream.write(data[: len(data) - unsent], self.remaining())
            if delivery is Delivery.CUT:
                time.sleep(CUT_PAUSE_SECONDS)
            elif delivery is Delivery.UNREAD:
                exchange.unread_status = self._final_status(stream)
            raise _ClosedOnPurpose

    def _final_status(self, stream: httpcore.NetworkStream) -> int:
        """Read no further than that status, past any interim response such as 103. 0 if there is none."""
        start = b""
        while len(start) < _MAX_INTERIM_BYTES and (more := stream.read(_STATUS_LINE_BYTES, self.remaining())):
            start += more
            if interim := _INTERIM.match(start):
                start = start[interim.end() :]
            line = _STATUS_LINE.match(start)
            if len(start) >= _STATUS_LINE_BYTES and not (line and line[1].startswith(b"1")):
                return int(line[1]) if line else 0
        return 0

    def remaining(self) -> float:
        """One deadline covers the whole exchange, so that a dripping answer ends too."""
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise httpcore.ReadTimeout
        return seconds

    def close(self) -> None:
        if self._current:
            self._current.close()


class _Stream(httpcore.NetworkStream):
    """Gathers a request's writes and hands them to its connection when the answer is awaited."""

    def __init__(self, stream: httpcore.NetworkStream, connection: Connection) -> None:
        self._stream, self._connection = stream, connection
        self._unsent = b""

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent += buffer

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent:
            data, self._unsent = self._unsent, b""
            # A server may refuse, and close, before it has read everything.
            with suppress(httpcore.WriteError):
                self._connection.transmit(self._stream, data)
        return self._stream.read(max_bytes, self._connection.remaining())

    def close(self) -> None:
        self._stream.close()

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        return _Stream(self._stream.start_tls(ssl_context, server_hostname, timeout), self._connection)

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


def _texts(raw: list[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    return [(name.decode("latin-1").lower(), value.decode(errors="replace")) for name, value in raw]
