"""Accepting connections, and doing with each request what the callback says."""

import asyncio
import inspect
import itertools
import socket
import ssl
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from conformance.history import bodies
from conformance.history.headers import joined
from conformance.history.messages import Exchange
from conformance.transport.proxy.framing import (
    MAX_HEAD_BYTES,
    Incoming,
    Unreadable,
    encode_refusal,
    read_head,
    read_request,
)
from conformance.transport.proxy.handling import Arrival, Handling, Reply, changed
from conformance.transport.proxy.upstream import Upstream

BACKLOG = 2048
Decide = Callable[[Arrival], Handling | Awaitable[Handling]]


class Proxy:
    """Listens from the moment it is made (OSError if it cannot), and answers inside `with`."""

    def __init__(
        self,
        upstream: str,
        decide: Decide,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        tls: ssl.SSLContext | None = None,
        upstream_seconds: float = 60,
    ) -> None:
        self.decide = decide
        self._upstream, self._upstream_seconds = Upstream(upstream, tls), upstream_seconds
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.create_server((host, port), family=family, backlog=BACKLOG)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
        self._numbers = itertools.count(1)
        self._waiting: set[asyncio.StreamWriter] = set()
        self._crash: Exception | None = None
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="proxy", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        if self._crash:
            raise self._crash

    def close_idle(self) -> None:
        """Close kept-alive connections, so that the peer's next request needs a new one."""

        async def close() -> None:
            idle = list(self._waiting)
            for writer in idle:
                writer.close()
            await asyncio.gather(*(writer.wait_closed() for writer in idle), return_exceptions=True)

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._listen())

    async def _listen(self) -> None:
        server = await asyncio.start_server(
            self._converse, sock=self._socket, backlog=BACKLOG, limit=MAX_HEAD_BYTES
        )
        await self._closing.wait()
        server.close()
        self._upstream.close()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection, reused = next(self._numbers), False
        try:
            while True:
                request = await self._read(reader, writer, reused)
                answer = await self._handle(request, _arrival(request, connection, reused), reader)
                if answer is None:
                    break
                writer.write(request.encode(answer))
                await writer.drain()
                if not request.keep_alive:
                    break
                reused = True
        except Unreadable as error:
            writer.write(encode_refusal(error))
        except (EOFError, OSError, asyncio.CancelledError):
            pass
        except Exception as error:
            self._crash = self._crash or error
        finally:
            writer.close()

    async def _read(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, idle: bool) -> Incoming:
        if idle:
            self._waiting.add(writer)
        try:
            head = await read_head(reader)
        finally:
            self._waiting.discard(writer)
        return await read_request(head, reader, writer)

    async def _handle(self, request: Incoming, arrival: Arrival, peer: asyncio.StreamReader) -> Reply | None:
        exchange = arrival.exchange
        decided = self.decide(arrival)
        handling = await decided if inspect.isawaitable(decided) else decided
        answer = handling.answer or await self._forward(request, arrival, handling)
        if answer and handling.rewrite:
            answer = handling.rewrite(answer)
        if answer is None or (handling.stall and not await _stall(arrival, handling.stall, peer)):
            return None
        if handling.drop:
            done = f"answered {arrival.upstream.status}, but " if arrival.upstream else ""
            exchange.note = f"{done}the connection was closed before any answer left"
            return None
        _record(exchange, answer)
        return answer

    async def _forward(self, request: Incoming, arrival: Arrival, handling: Handling) -> Reply | None:
        exchange, headers = arrival.exchange, changed(request.headers, handling.headers)
        try:
            async with asyncio.timeout(self._upstream_seconds):
                arrival.upstream = await self._upstream.ask(
                    request.method, handling.target or request.target, headers, exchange.request_body
                )
        except TimeoutError:
            exchange.error = f"no whole answer within {self._upstream_seconds:g} s"
        except EOFError:
            exchange.error = "the connection was closed"
        except (OSError, Unreadable) as error:
            exchange.error = str(error)
        return arrival.upstream


def _arrival(request: Incoming, connection: int, reused: bool) -> Arrival:
    headers = {name: _printable(value) for name, value in joined(request.headers).items()}
    target = _printable(request.target)
    url = f"http://{headers.get('host', '')}{target}" if target.startswith("/") else target
    body = request.body
    exchange = Exchange(request.method, url, headers, body, sent=time.monotonic())
    return Arrival(exchange, target, connection, reused)


async def _stall(arrival: Arrival, seconds: float, peer: asyncio.StreamReader) -> bool:
    """Whether the peer was still there at the end."""
    started = time.monotonic()
    arrival.exchange.note = f"the answer was held back for {seconds:g} s"
    try:
        async with asyncio.timeout(seconds):
            with suppress(ConnectionError):
                while await peer.read(4096):
                    pass
    except TimeoutError:
        return True
    arrival.abandoned_after = waited = time.monotonic() - started
    arrival.exchange.note = f"the answer was held back, and the sender left after {waited:.1f} s"
    return False


def _record(exchange: Exchange, answer: Reply) -> None:
    exchange.headers = {name: _printable(value) for name, value in joined(answer.headers).items()}
    try:
        exchange.content = bodies.read_body([answer.body], exchange.headers.get("content-encoding", ""))
    except bodies.UnreadableBody:
        exchange.content = answer.body
    exchange.status, exchange.answered = answer.status, time.monotonic()


def _printable(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")
