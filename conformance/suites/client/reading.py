"""Telling which declared operation a request is, and what it carries."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from conformance.history import bodies
from conformance.history.messages import FORM, Exchange, Request
from conformance.spec.contract import Carrier
from conformance.spec.operations import READING_METHODS, Operation
from conformance.spec.placeholders import PLACEHOLDER, leaves, template_pattern
from conformance.spec.target import Target
from conformance.suites.client.trials import ClientCall

Fields = dict[str, list[str]]
"""Query and form parameters, JSON values by dotted path, and headers as "header:name"."""
ACTION = "Action"
SIGNING_FIELD = re.compile(
    r"Signature\w*|Timestamp|AccessKeyId|SecurityToken|X-Amz-(?:Algorithm|Credential|Date|Sig\w+|Security-Token)"
)
_ACTION_HEADERS = ("header:x-acs-action", "header:x-amz-target")
_SIGNATURE_NAME = re.compile(r"(?:^|[:_-])(?:signature|hmac)(?:-\d+)?$", re.IGNORECASE)
_NONCE_NAME = re.compile(r"^header:.*nonce$|^SignatureNonce$|^oauth_nonce$")
_METHOD_OVERRIDES = ("header:x-http-method-override", "header:x-http-method", "_method")


class Pattern:
    """An operation of the target file, read backwards."""

    def __init__(self, operation: Operation) -> None:
        self.method = operation.method
        self.path, _, inline = operation.path.partition("?")
        parts = operation.templates
        pairs = [*parse_qsl(inline), *parts.get("query", {}).items(), *parts.get("form", {}).items()]
        self.fields = _fields(pairs, parts.get("json"), parts.get("headers", {}))
        self.constants = {
            name: values for name, values in self.fields.items() if not PLACEHOLDER.search("".join(values))
        }
        self.telling = {ACTION} & set(self.constants)
        """The constants that set it apart from other operations at its address."""

    @property
    def route(self) -> str:
        named = (value for name in sorted(self.telling) for value in self.constants[name])
        return " ".join([self.method, PLACEHOLDER.sub("*", self.path), *named])

    def tell_from(self, others: Iterable["Pattern"]) -> None:
        for other in others if ACTION not in self.telling else ():
            if (other.method, other.path) == (self.method, self.path):
                self.telling |= {
                    name for name, own in self.constants.items() if other.constants.get(name, own) != own
                }

    def match(self, request: Request, fields: Fields) -> dict[str, str] | None:
        """The values of its placeholders. One that is given in two ways has none."""
        methods = {self.method, *(("GET", "POST") if ACTION in self.telling else ())}
        found = _captured(self.path.rstrip("/"), request.path.rstrip("/"), in_path=True)
        if request.method not in methods or found is None:
            return None
        if any(fields.get(name) != self.constants[name] for name in self.telling):
            return None
        for name, templates in self.fields.items():
            # A second id beside the first must not slip past the guard.
            for value in values_like(fields, name) if "{id}" in templates[0] else fields.get(name, []):
                found += _captured(templates[0], value) or []
        values = dict(found)
        return {
            name: value for name, value in values.items() if all(v == value for n, v in found if n == name)
        }


class Reader:
    def __init__(self, target: Target, base_url: str, *, stand_in: bool = False) -> None:
        """`stand_in`: the target is the reference server, which no token request can harm."""
        self._target, self._base_url, self._stand_in = target, base_url, stand_in
        self._declared = [
            (name, kind.partition(".")[0], Pattern(operation))
            for name, resource in target.resources.items()
            for kind, operation in resource.operations().items()
            if not kind.startswith("probes")
        ]
        for _, _, pattern in self._declared:
            pattern.tell_from(other for _, _, other in self._declared)
        self._credential_fields = credential_fields(target)

    def readings(self, exchange: Exchange) -> list[ClientCall]:
        """Usually one. A PUT to a name can be a create or an update."""
        request = self._request(exchange)
        fields = _fields([*request.query, *(request.form or ())], request.json, request.headers)
        plain = self._undeclared(exchange, request, fields)
        overridden = any(name in fields for name in _METHOD_OVERRIDES)
        declared = [
            replace(
                plain,
                name=kind,
                resource=resource,
                route=pattern.route,
                values=values,
                writes=kind not in ("read", "list") and (kind != "children" or plain.writes),
                needs_leave=False,
                key=plain.key or values.get("key"),
            )
            for resource, kind, pattern in self._declared
            if not overridden
            and (ACTION not in fields or ACTION in pattern.fields)
            and (values := pattern.match(request, fields)) is not None
        ]
        return declared or [replace(plain, writes=plain.writes or overridden)]

    def _request(self, exchange: Exchange) -> Request:
        address, _, query = exchange.url.partition("?")
        under = f"{address}/".startswith(f"{self._base_url}/")
        request = Request(
            exchange.method,
            address.removeprefix(self._base_url) or "/" if under else address,
            tuple(parse_qsl(query, keep_blank_values=True)),
            exchange.request_headers,
        )
        body = exchange.request_body
        if body.lstrip().startswith((b"{", b"[")) and isinstance(document := bodies.parse(body), dict | list):
            return replace(request, json=document)
        if exchange.request_headers.get("content-type", "").startswith(FORM):
            return replace(request, form=tuple(parse_qsl(body.decode(errors="replace"), True)))
        return replace(request, content=body or None)

    def _telling(self, request: Request, fields: Fields) -> tuple[str, ...] | None:
        """The fields that name its action, if it goes to an address where the method does not."""
        if ACTION in fields:
            return (ACTION,)
        commands = [
            pattern
            for _, kind, pattern in self._declared
            if kind in ("create", "update", "delete", "redeploy", "actions")
            and pattern.method in READING_METHODS
            and _captured(pattern.path.rstrip("/"), request.path.rstrip("/"), in_path=True) is not None
        ]
        return tuple(sorted({name for each in commands for name in each.telling})) if commands else None

    def _issues_tokens(self, request: Request) -> bool:
        declared = {caller.oauth2.token_url for caller in self._target.callers.values() if caller.oauth2}
        return self._stand_in or not declared.isdisjoint([request.path, self._base_url + request.path])

    def _undeclared(self, exchange: Exchange, request: Request, fields: Fields) -> ClientCall:
        contract, actions = self._target.contract, fields.get(ACTION, [])
        key_field = _field_of(contract.idempotency.key)
        version_field = _field_of(contract.versions.send if contract.versions else None)
        authorization = request.headers.get("authorization", "")
        in_header = re.search(r"signature=\"?([^,\s\"]+)", authorization, re.IGNORECASE)
        signature = in_header[1] if in_header else _first(fields, _SIGNATURE_NAME)
        aside = {key_field, version_field, *self._credential_fields}
        asked = sorted(
            (name, values)
            for name, values in fields.items()
            if not (name in aside or name.startswith("header:") or SIGNING_FIELD.fullmatch(name))
        )
        credentials = [
            fields.get(name) for name in (*self._credential_fields, "AccessKeyId", "SecurityToken")
        ]
        signer = re.search(r"Credential=[^,]+", authorization)
        telling = self._telling(request, fields)
        login = request.method == "POST" and "grant_type" in fields and telling is None
        reads = request.method in READING_METHODS and telling is None
        path = re.sub(r"[^/]*\d[^/]*", "*", urlsplit(request.path).path)
        return ClientCall(
            exchange,
            request,
            fields,
            name="login" if login else "other",
            route=" ".join([request.method, path, *actions]),
            writes=not (reads or login),
            needs_leave=telling is not None or (login and not self._issues_tokens(request)),
            telling=telling or (),
            key=fields.get(key_field, [""])[0] or None,
            version=fields.get(version_field, [""])[0] or None,
            signed=bool(signature),
            nonce=_first(fields, _NONCE_NAME),
            signature=signature,
            credential=json.dumps(
                [signer[0] if signer else authorization, *sorted(filter(None, credentials))]
            ),
            content=(request.method, request.path, json.dumps(asked), _without_boundary(request)),
            shape=frozenset(name for name, _ in asked),
        )


def credential_fields(target: Target) -> set[str]:
    """Where the target's callers carry credentials, Authorization aside."""
    names = {"header:cookie", "header:x-acs-security-token", "header:x-amz-security-token"}
    for caller in target.callers.values():
        names |= {*caller.query, *(f"header:{name.lower()}" for name in caller.headers)}
    return names - {"header:authorization"}


def values_like(fields: Mapping[str, list[str]], name: str) -> list[str]:
    """A numbered field, such as InstanceId.1, is read with all its siblings."""
    wanted = _unnumbered(name)
    return [value for other, values in fields.items() if _unnumbered(other) == wanted for value in values]


def _unnumbered(name: str) -> str:
    return re.sub(r"\.\d+(?=\.|$)", "", name)


def _fields(pairs: Iterable[tuple[str, Any]], document: Any, headers: Mapping[str, Any]) -> Fields:
    def named() -> Iterator[tuple[str, Any]]:
        yield from ((name, leaf) for name, value in pairs for _, leaf in leaves(value))
        yield from ((".".join(map(str, at)), leaf) for at, leaf in leaves(document) if at)
        yield from ((f"header:{name.lower()}", value) for name, value in headers.items())

    fields: Fields = {}
    for name, value in named():
        text = value if isinstance(value, str) else json.dumps(value)
        if name in _ACTION_HEADERS or name == ACTION:
            fields[ACTION] = list(dict.fromkeys([*fields.get(ACTION, []), text]))
        else:
            fields.setdefault(name, []).append(text)
    return fields


def _captured(template: str, text: str, *, in_path: bool = False) -> list[tuple[str, str]] | None:
    def literal(part: str) -> str:
        return re.escape(quote(part, safe="/%:@!$&'()*+,;=[]") if in_path else part)

    names: list[str] = []

    def group(name: str) -> str:
        names.append(name)
        return "([^/]+)" if in_path else "(.+)"

    matched = re.fullmatch(template_pattern(template, group, literal), text, re.DOTALL)
    if not matched:
        return None
    return list(zip(names, map(unquote, matched.groups()) if in_path else matched.groups(), strict=True))


def _field_of(carrier: Carrier | None) -> str:
    if carrier is None:
        return "header:"
    if carrier.header:
        return f"header:{carrier.header.lower()}"
    return carrier.query or carrier.form or carrier.json_path or ""


def _first(fields: Fields, name: re.Pattern[str]) -> str | None:
    return next((values[0] for each, values in fields.items() if name.search(each)), None)


def _without_boundary(request: Request) -> bytes:
    """A multipart boundary is drawn anew for each attempt."""
    boundary = re.search(r'boundary="?([^";]+)', request.headers.get("content-type", ""))
    content = request.content or b""
    return content.replace(boundary[1].encode(), b"") if boundary else content
