"""Whole HTTP/1.1 messages, read from and written to a stream by h11, within limits of size.

Each request and its response have an `h11.Connection` of their own.
"""

import asyncio
import re
from dataclasses import dataclass
from http.client import responses

import h11

from conformance.history.bodies import MAX_BODY_BYTES
from conformance.history.headers import end_to_end
from conformance.history.messages import Pairs
from conformance.transport.proxy.handling import Reply

MAX_HEAD_BYTES = 256 * 1024
_CHUNK_BYTES = 256 * 1024
_HOST = re.compile(rb"\r\nhost:", re.IGNORECASE)
_KEEP_ALIVE = re.compile(rb"\r\nconnection:[^\r]*keep-alive", re.IGNORECASE)


class Unreadable(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True, slots=True)
class Incoming:
    """A whole request, and the means to reply to it."""

    method: str
    target: str
    headers: Pairs
    body: bytes
    _protocol: h11.Connection

    def encode(self, reply: Reply) -> bytes:
        return _encode_reply(self._protocol, reply, self.method, keep_alive=self.keep_alive)

    @property
    def keep_alive(self) -> bool:
        # Bytes that were read beyond a chunked body cannot be put back for the next request.
        return self._protocol.their_state is not h11.MUST_CLOSE and not self._protocol.trailing_data[0]


async def read_head(reader: asyncio.StreamReader) -> bytes:
    head = b""
    try:
        while not head:  # Empty lines may come before a message.
            head = (await reader.readuntil(b"\r\n\r\n")).lstrip(b"\r\n")
    except asyncio.LimitOverrunError:
        raise Unreadable(431, f"the headers are larger than {MAX_HEAD_BYTES >> 10} KiB") from None
    return head


async def read_request(head: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Incoming:
    """The request that begins with `head`."""
    protocol = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
    # h11 insists on Host, and keeps no HTTP/1.0 connection alive. A gateway may rely on either.
    line, _, fields = head.partition(b"\r\n")
    if line.endswith(b"/1.0") and _KEEP_ALIVE.search(head):
        line = line.removesuffix(b"0") + b"1"
    stand_in = b"" if _HOST.search(head) else b"Host:\r\n"
    protocol.receive_data(line + b"\r\n" + stand_in + fields)
    request = _next_event(protocol)
    if not isinstance(request, h11.Request) or request.method == b"CONNECT":
        raise Unreadable(400, "not plain HTTP/1.1: a tunnel was asked for")
    # An offer to change protocol is declined by never showing it.
    hidden = ("upgrade", "http2-settings", "host" if stand_in else "")
    headers = tuple(pair for pair in _decoded(request) if pair[0] not in hidden)
    if dict(headers).get("expect", "").lower() == "100-continue":
        writer.write(protocol.send(h11.InformationalResponse(status_code=100, headers=[], reason="Continue")))
    body = await _read_body(protocol, reader, headers)
    return Incoming(request.method.decode(), request.target.decode(), headers, body, protocol)


def encode_refusal(error: Unreadable) -> bytes:
    refusal = Reply(error.status, (("content-type", "text/plain"),), str(error).encode())
    return _encode_reply(h11.Connection(h11.SERVER), refusal, "", keep_alive=False)


async def round_trip(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    method: str,
    target: str,
    headers: Pairs,
    body: bytes,
) -> tuple[Reply, bool]:
    """Send a request. Returns its response, and whether the connection can take another."""
    protocol = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
    if body or any(name == "content-length" for name, _ in headers):
        headers = _measured(headers, body)
    try:
        request = h11.Request(method=method, target=_bytes(target), headers=_encoded(end_to_end(headers)))
    except h11.LocalProtocolError:
        raise Unreadable(400, "the request cannot be written as plain HTTP/1.1") from None
    writer.write(_encode(protocol, request, body))
    response = None
    while not isinstance(response, h11.Response):  # Interim responses are not passed on.
        protocol.receive_data(await read_head(reader))
        response = _next_event(protocol)
    headers = _decoded(response)
    body = await _read_body(protocol, reader, headers)
    reusable = protocol.their_state is h11.DONE and protocol.trailing_data == (b"", False)
    return Reply(response.status_code, end_to_end(headers), body), reusable


async def _read_body(protocol: h11.Connection, reader: asyncio.StreamReader, headers: Pairs) -> bytes:
    table, body = dict(headers), bytearray()
    length, chunked = int(table.get("content-length", 0)), "transfer-encoding" in table
    if chunked and "content-length" in table:
        raise Unreadable(400, "not plain HTTP/1.1: both Content-Length and Transfer-Encoding")
    while not isinstance(event := _next_event(protocol), h11.EndOfMessage):
        if isinstance(event, h11.Data):
            body += event.data
        if max(length, len(body)) > MAX_BODY_BYTES:
            raise Unreadable(413, f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")
        if event is h11.NEED_DATA:
            data = await reader.read(length - len(body) if length else _CHUNK_BYTES)
            if not data and (length or chunked):
                raise EOFError("the connection was closed in the middle of the body")
            protocol.receive_data(data)
    return bytes(body)


def _next_event(protocol: h11.Connection) -> object:
    try:
        return protocol.next_event()
    except h11.RemoteProtocolError as error:
        # h11 quotes the line at fault, which may hold a credential.
        reason = str(error).partition(":")[0]
        raise Unreadable(error.error_status_hint, f"not plain HTTP/1.1: {reason}") from None


def _encode_reply(protocol: h11.Connection, reply: Reply, method: str, *, keep_alive: bool) -> bytes:
    bodiless = method == "HEAD" or reply.status in (204, 304)
    headers = end_to_end(reply.headers if bodiless else _measured(reply.headers, reply.body))
    response = h11.Response(
        status_code=reply.status,
        reason=responses.get(reply.status, ""),
        headers=_encoded((*headers, ("connection", "keep-alive" if keep_alive else "close"))),
    )
    return _encode(protocol, response, b"" if bodiless else reply.body)


def _encode(protocol: h11.Connection, head: h11.Request | h11.Response, body: bytes) -> bytes:
    return protocol.send(head) + protocol.send(h11.Data(body)) + protocol.send(h11.EndOfMessage())


def _measured(headers: Pairs, body: bytes) -> Pairs:
    return (*(pair for pair in headers if pair[0] != "content-length"), ("content-length", str(len(body))))


def _decoded(head: h11.Request | h11.Response) -> Pairs:
    """Reversible, so that bytes which are not UTF-8 are passed on as they came."""
    return tuple(
        (name.decode().lower(), value.decode(errors="surrogateescape"))
        for name, value in head.headers.raw_items()
    )


def _encoded(headers: Pairs) -> list[tuple[bytes, bytes]]:
    return [(_bytes(name.title()), _bytes(value).strip()) for name, value in headers]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
