"""The proxy's connections to the server behind it."""

import asyncio
import ssl
import time
from urllib.parse import urlsplit

from conformance.history.messages import Pairs
from conformance.transport.connection import KEEP_ALIVE_SECONDS
from conformance.transport.proxy.framing import MAX_HEAD_BYTES, round_trip
from conformance.transport.proxy.handling import Reply

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Upstream:
    def __init__(self, url: str, tls: ssl.SSLContext | None) -> None:
        self._address = urlsplit(url)
        self._tls = (tls or ssl.create_default_context()) if self._address.scheme == "https" else None
        self._idle: list[tuple[float, _Streams]] = []

    async def ask(self, method: str, target: str, headers: Pairs, body: bytes) -> Reply:
        if not any(name == "host" for name, _ in headers):  # HTTP/1.0 needs none.
            headers = (("host", self._address.netloc), *headers)
        reader, writer = await self._connection()
        reusable = False
        try:
            target = self._address.path.rstrip("/") + target
            reply, reusable = await round_trip(reader, writer, method, target, headers, body)
            return reply
        finally:
            if reusable:
                self._idle.append((time.monotonic(), (reader, writer)))
            else:
                writer.transport.abort()

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1][1].transport.abort()

    async def _connection(self) -> _Streams:
        while self._idle:
            since, (reader, writer) = self._idle.pop()
            if time.monotonic() - since < KEEP_ALIVE_SECONDS and not (reader.at_eof() or writer.is_closing()):
                return reader, writer
            writer.transport.abort()
        port = self._address.port or (443 if self._tls else 80)
        return await asyncio.open_connection(
            self._address.hostname, port, ssl=self._tls, limit=MAX_HEAD_BYTES
        )
