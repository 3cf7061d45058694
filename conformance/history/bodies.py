"""Turning the bytes of an answer into data, within limits."""

import base64
import codecs
import json
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any
from xml.parsers.expat import ExpatError

import xmltodict

from conformance.spec.placeholders import Location, map_strings

MAX_BODY_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class UnreadableBody(Exception):
    pass


def read_body(chunks: Iterable[bytes], encoding: str) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        _check_size(content)
    if not content or encoding.lower() not in ("gzip", "x-gzip", "deflate"):
        return bytes(content)
    try:
        expanded = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(content, MAX_BODY_BYTES + 1)
    except zlib.error:
        raise UnreadableBody(f"the body is labelled {encoding} but is not") from None
    _check_size(expanded)
    return expanded


def _check_size(content: bytes | bytearray) -> None:
    if len(content) > MAX_BODY_BYTES:
        raise UnreadableBody(f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")


def parse(content: bytes) -> Any:
    """JSON or XML as data, whatever its label; anything else as text."""
    try:
        # A byte that is not UTF-8, in a message, must not hide the members beside it.
        encoding = json.detect_encoding(content)
        value = _xml(content) if is_markup(content) else json.loads(content.decode(encoding, "replace"))
        if content.count(b"[") + content.count(b"{") + content.count(b"<") < MAX_DEPTH or _is_shallow(value):
            return value
    except (ValueError, LookupError, RecursionError, ExpatError):
        pass
    return content.decode(errors="replace")


def markup(content: bytes) -> bytes:
    """Without what may stand before an XML document."""
    return content.removeprefix(codecs.BOM_UTF8).lstrip()


def is_markup(content: bytes) -> bool:
    return markup(content).startswith(b"<")


def field_of(location: Location) -> str:
    return next((part for part in reversed(location) if isinstance(part, str)), "")


def from_base64(content: bytes, names: Collection[str]) -> bytes:
    """JSON with the members of these names decoded. One that is no Base64 of a text stays as it is."""

    def decode(text: str, location: Location) -> str:
        with suppress(ValueError):
            if field_of(location) in names:
                return base64.b64decode(text, validate=True).decode()
        return text

    document = None if is_markup(content) else parse(content)
    if not isinstance(document, dict | list) or (decoded := map_strings(document, decode)) == document:
        return content
    return json.dumps(decoded).encode()


def _xml(content: bytes) -> Any:
    document = xmltodict.parse(
        markup(content),
        xml_attribs=False,
        postprocessor=lambda _, name, value: (name.rpartition(":")[2], value),
    )
    (root,) = document.values()
    # The root's name differs by action, so a selector may give it or leave it out.
    return document | root if isinstance(root, dict) else document


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        groups = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        level = [child for group in groups for child in group if isinstance(child, dict | list)]
        if not level:
            return True
    return False
