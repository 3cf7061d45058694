"""Whole HTTP/1.1 messages, read from and written to a stream."""

import asyncio
import re
from http.client import responses

import httptools

from conformance.history.bodies import MAX_BODY_BYTES
from conformance.history.messages import Pairs
from conformance.transport.proxy.handling import Reply

MAX_HEAD_BYTES = 256 * 1024
_CHUNK_BYTES = 256 * 1024
_HOP_BY_HOP = frozenset(
    {"connection", "expect", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding"}
)
# An offer to change protocol is declined by never seeing it; the parser would skip the body.
_UPGRADE = re.compile(rb"\r\n(?:upgrade|http2-settings):[^\r]*", re.IGNORECASE)


class Unreadable(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Message:
    """One message, filled in by the parser's callbacks."""

    def __init__(self, reader: asyncio.StreamReader, *, request: bool) -> None:
        self._reader = reader
        self._parser = (httptools.HttpRequestParser if request else httptools.HttpResponseParser)(self)
        self.method = self.target = ""
        self.status = 0
        self.headers: Pairs = ()
        self.body = bytearray()
        self.keep_alive = self._headed = self._complete = False

    def on_url(self, url: bytes) -> None:
        self.target += _text(url)

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._headed:  # Trailers are not headers.
            self.headers += ((_text(name).lower(), _text(value)),)

    def on_headers_complete(self) -> None:
        self._headed, self.keep_alive = True, self._parser.should_keep_alive()
        if isinstance(self._parser, httptools.HttpRequestParser):
            self.method = self._parser.get_method().decode()
        else:
            self.status = self._parser.get_status_code()

    def on_body(self, data: bytes) -> None:
        self.body += data

    def on_message_complete(self) -> None:
        self._complete = True

    async def read_head(self) -> None:
        try:
            head = await self._reader.readuntil(b"\r\n\r\n")
        except asyncio.LimitOverrunError:
            raise Unreadable(431, f"the headers are larger than {MAX_HEAD_BYTES >> 10} KiB") from None
        self._feed(_UPGRADE.sub(b"", head))

    async def read_body(self) -> None:
        headers = dict(self.headers)
        length = int(headers.get("content-length", 0))
        while not self._complete:
            if max(length, len(self.body)) > MAX_BODY_BYTES:
                raise Unreadable(413, f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")
            if data := await self._reader.read(length - len(self.body) if length else _CHUNK_BYTES):
                self._feed(data)
            elif length or "transfer-encoding" in headers:
                raise EOFError("the connection was closed in the middle of the body")
            else:
                return

    def _feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise Unreadable(400, f"not plain HTTP/1.1: {error}") from None


def end_to_end(headers: Pairs) -> Pairs:
    return tuple(pair for pair in headers if pair[0] not in _HOP_BY_HOP)


def joined(headers: Pairs) -> dict[str, str]:
    table: dict[str, str] = {}
    for name, value in headers:
        table[name] = f"{table[name]}, {value}" if name in table else value
    return table


def encode_request(method: str, target: str, headers: Pairs, body: bytes) -> bytes:
    if body or any(name == "content-length" for name, _ in headers):
        headers = _measured(headers, body)
    return _encode(f"{method} {target} HTTP/1.1", end_to_end(headers), body)


def encode_answer(answer: Reply, method: str, *, keep_alive: bool) -> bytes:
    bodiless = method == "HEAD" or answer.status in (204, 304)
    headers = end_to_end(answer.headers if bodiless else _measured(answer.headers, answer.body))
    return _encode(
        f"HTTP/1.1 {answer.status} {responses.get(answer.status, '')}",
        (*headers, ("connection", "keep-alive" if keep_alive else "close")),
        b"" if bodiless else answer.body,
    )


def _measured(headers: Pairs, body: bytes) -> Pairs:
    return (*(pair for pair in headers if pair[0] != "content-length"), ("content-length", str(len(body))))


def _encode(first_line: str, headers: Pairs, body: bytes) -> bytes:
    lines = [first_line, *(f"{name.title()}: {value}" for name, value in headers), "", ""]
    return "\r\n".join(lines).encode(errors="surrogateescape") + body


def _text(raw: bytes) -> str:
    """Reversible, so that bytes which are not UTF-8 are passed on as they came."""
    return raw.decode(errors="surrogateescape")
