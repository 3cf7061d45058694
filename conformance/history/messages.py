"""Requests, and the exchanges that sending them makes."""

import base64
import copy
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from conformance.history import bodies
from conformance.history.delivery import Delivery, Mishap
from conformance.history.lazy import lazy
from conformance.spec.contract import Carrier, as_list
from conformance.spec.operations import RequestTemplate
from conformance.spec.placeholders import Location, fill_text, map_strings
from conformance.spec.selectors import select

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
# Always the same, so that a repeat is the same bytes.
MULTIPART = "multipart/form-data; boundary=conformance-4f9c1d7e2b8a6035"
Pairs = tuple[tuple[str, str], ...]
# Repeated headers are joined by commas, which the date of an Expires holds too.
_COOKIE = re.compile(r"(?:^|,)\s*([^\s=;,]+)=([^;,]*)")


@dataclass(frozen=True, slots=True)
class Request:
    """A request before credentials. Header names are lower case."""

    method: str
    path: str
    """Already quoted; under the base URL unless it is a whole address."""
    query: Pairs = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    json: Any = None
    form: Pairs | None = None
    content: bytes | None = None
    replica: int = 0
    """Where a path goes: 0 is base_url, and the target's replicas follow."""
    multipart: Mapping[str, Any] | None = None
    encoded: Collection[str] = ()
    """The names whose values travel in Base64, in it and in its answer."""

    @classmethod
    def of(
        cls,
        operation: RequestTemplate,
        named: Mapping[str, Any],
        drawn: Mapping[tuple[Location, int], Any] | None = None,
        encoded: Collection[str] = (),
    ) -> "Request":
        def filled(template: str, location: Location) -> Any:
            encode = {"json": None, "path": _path_segment}.get(str(location[0]), str)
            return fill_text(template, named, drawn, location, encode)

        parts = map_strings(operation.templates, filled)
        parts = in_base64(parts, encoded)
        path, _, inline_query = parts["path"].partition("?")
        return cls(
            operation.method,
            quote(path, safe="/%:@!$&'()*+,;=[]"),
            (*parse_qsl(inline_query, keep_blank_values=True), *_pairs(parts.get("query", {}))),
            {name.lower(): value for name, value in parts.get("headers", {}).items()},
            parts.get("json"),
            _pairs(parts["form"]) if "form" in parts else None,
            parts["body"].encode() if "body" in parts else None,
            multipart=parts.get("multipart"),
            encoded=encoded,
        )

    @property
    def body(self) -> bytes:
        if self.json is not None:
            return json.dumps(self.json, separators=(",", ":")).encode()
        if self.multipart is not None:
            return _multipart(self.multipart)
        return self.content or b"" if self.form is None else encode_pairs(self.form).encode()

    @property
    def media_type(self) -> str | None:
        if self.multipart is not None:
            return MULTIPART
        return JSON if self.json is not None else FORM if self.form is not None else None

    def with_headers(self, headers: Mapping[str, str]) -> "Request":
        return replace(self, headers={**self.headers, **{name.lower(): v for name, v in headers.items()}})

    def with_query(self, query: Mapping[str, str]) -> "Request":
        return replace(self, query=_updated(self.query, query))

    def with_content(self, content: bytes, media_type: str) -> "Request":
        bare = replace(self, json=None, form=None, multipart=None, content=content)
        return bare.with_headers({"content-type": media_type})

    def carrying(self, carrier: Carrier, value: Any) -> "Request":
        if carrier.name in self.encoded:
            value = base64.b64encode(str(value).encode()).decode()
        if carrier.header:
            return self.with_headers({carrier.header: str(value)})
        if carrier.query:
            return self.with_query({carrier.query: str(value)})
        if self.content is not None or not isinstance(self.json, dict | None):
            return self  # A deliberately malformed body has no place for it.
        if carrier.form and self.multipart is not None:
            return replace(self, multipart={**self.multipart, carrier.form: str(value)})
        if carrier.form:
            return replace(self, form=_updated(self.form or (), {carrier.form: str(value)}))
        document = table = copy.deepcopy(self.json or {})
        *tables, name = (carrier.json_path or "").split(".")
        for step in tables:
            if not isinstance(table := table.setdefault(step, {}), dict):
                return self
        table[name] = value
        return replace(self, json=document)


def in_base64(document: Any, names: Collection[str]) -> Any:
    def encode(text: str, location: Location) -> str:
        return base64.b64encode(text.encode()).decode() if bodies.field_of(location) in names else text

    return map_strings(document, encode) if names else document


def _multipart(parts: Mapping[str, Any]) -> bytes:
    import httpx  # It takes long to import, and few requests need it.

    files = {
        name: (part.get("filename"), part["content"].encode(), part.get("type"))
        if isinstance(part, dict)
        else (None, _pairs({name: part})[0][1].encode(), None)
        for name, part in parts.items()
    }
    return httpx.Request("POST", "/", files=files, headers={"content-type": MULTIPART}).read()


def encode_pairs(pairs: Pairs) -> str:
    return urlencode(pairs, quote_via=quote, errors="replace")


def _updated(pairs: Pairs, changes: Mapping[str, str]) -> Pairs:
    return (*(pair for pair in pairs if pair[0] not in changes), *changes.items())


def _pairs(fields: Mapping[str, Any]) -> Pairs:
    return tuple(
        (name, json.dumps(value) if isinstance(value, bool) else str(value))
        for name, values in fields.items()
        for value in as_list(values)
    )


def _path_segment(value: Any) -> str:
    return quote(str(value), safe=":@", errors="replace")


@dataclass(eq=False)
class Exchange:
    """A request as it was sent, and what came back. Nothing in it is redacted."""

    method: str = ""
    url: str = ""
    request_headers: Mapping[str, str] = field(default_factory=dict)
    request_body: bytes = b""
    status: int = 0
    """0: no answer was read."""
    headers: dict[str, str] = field(default_factory=dict)
    content: bytes = b""
    mishap: Mishap | None = None
    error: str = ""
    """The mishap in words. Like `note`, it is only ever shown."""
    note: str = ""
    sent: float = 0
    """When the last byte left, by time.monotonic."""
    answered: float | None = None
    delivery: Delivery = Delivery.WHOLE
    crowd: int = 1
    """How many requests of this process were under way with it, itself included."""
    unread_status: int = 0
    """Of a response that was left unread on purpose."""

    @lazy
    def text(self) -> str:
        return self.content.decode(errors="replace")

    @lazy
    def body(self) -> Any:
        return bodies.parse(self.content)

    def select(self, selector: str | None) -> Any:
        if selector is None:
            return None
        document = {"status": self.status, "headers": self.headers, "body": self.body}
        # Few selectors need these, and every response meets several.
        if "cookies" in selector or "text" in selector:
            document |= {"cookies": self.cookies, "text": self.text}
        return select(selector, document)

    @property
    def cookies(self) -> dict[str, str]:
        return {name: value.strip() for name, value in _COOKIE.findall(self.headers.get("set-cookie", ""))}

    def select_text(self, selector: str | None) -> str | None:
        """The selected value if it is a number or a text that is not blank."""
        value = self.select(selector)
        return str(value) if type(value) in (str, int) and str(value).strip() else None
