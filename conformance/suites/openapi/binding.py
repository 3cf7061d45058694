"""From a generated sample to a request that is safe to send.

A request starts as one that ought to work: the declared operation, or the document's required inputs.
It then takes whatever sets the sample apart from the ordinary one, in the places that are open to
generated values, and never where that would change who calls or which object is written.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.identifiers import spelled_key
from conformance.history.messages import FORM, JSON, Pairs, Request, encode_pairs
from conformance.openapi import variation
from conformance.openapi.paths import PARAMETER, segments
from conformance.openapi.samples import ABSENT, Sample
from conformance.openapi.schemas import Schema, listed, plain
from conformance.spec.contract import HEADER_NAME, as_list
from conformance.spec.effects import Effect
from conformance.spec.placeholders import Location, fill_text
from conformance.spec.selectors import field_names
from conformance.suites.openapi.routes import Route, is_own

if TYPE_CHECKING:
    from conformance.authoring.api import Api

# Beyond these, web servers refuse a request before the API sees it.
MAX_ADDRESS = MAX_HEADER = 4000
MAX_BODY = 256 * 1024
_TRANSPORT = re.compile(
    r"(proxy-)?authorization|cookie|host|connection|upgrade|expect|te|range|accept(-encoding)?|_method"
    r"|content-(length|encoding)|transfer-encoding|(x-)?forwarded.*|x-.*(method|url|override).*"
    r"|(x-)?(request|correlation|trace)-?id|traceparent"
)


class Binder:
    """Builds the calls of one route."""

    def __init__(self, api: Api, route: Route, ordinary: Sample) -> None:
        self._api, self._route, self._ordinary = api, route, ordinary
        self._operation = api.resource.operations().get(route.declared or "")
        target, key = api.target, api.contract.idempotency.key
        private = [*target.headers, *(name for name in (key.model_dump().values() if key else ()) if name)]
        private += [name for caller in target.callers.values() for name in (*caller.headers, *caller.query)]
        self._private = {name.lower() for name in private}
        identities = [*target.parents, *PARAMETER.findall(route.endpoint.path)]
        identities += field_names(api.resource.id_selector)[-1:] if api.resource.id_selector else []
        self._identities = set(map(plain, identities))
        self._named_in_path = any(map(is_own, route.bound.values()))

    @property
    def needs_object(self) -> bool:
        declared = self._route.declared
        return self._api.calls.operations[declared].addresses_object if declared else self._named_in_path

    def call(self, sample: Sample | None, thing: ObjectHandle) -> Call | None:
        """Without a sample, the plain request. None if the sample cannot be sent safely."""
        call = self.plain(thing)
        if sample is None:
            return call
        request = call.request
        if sample.blank:
            return replace(call, request=replace(request, json=request.json | {sample.blank: ""}))
        if not self._route.writes:
            request = replace(request, path=self._path(thing, sample) or request.path)
        # Where a query or a body names the object, any other input could widen the write.
        elif self._route.declared not in (None, "create") and not self._named_in_path:
            return None
        ordinary, gate = self._ordinary, self._gate(call.request, thing)
        query = self._varied("query", _fields(request.query), ordinary.query, sample.query, sample, gate)
        headers = self._varied("headers", request.headers, ordinary.headers, sample.headers, sample, gate)
        request = replace(request, query=_pairs(query), headers=dict(_pairs(headers)))
        request = self._with_body(request, sample, gate)
        if not _is_sendable(request):
            return None
        retyped = request.headers.get("content-type") != call.request.headers.get("content-type")
        return replace(call, request=request, mangled=retyped)

    def blanks(self) -> list[Sample]:
        """For a declared create: each free text that it leaves out, as a form sends a field that is empty."""
        own = self._operation.json_body if self._operation and self._route.declared == "create" else None
        bodies = [
            Schema(each.schema) for each in self._route.endpoint.described.bodies if "json" in each.media_type
        ]
        if not (isinstance(own, dict) and bodies):
            return []
        return [
            Sample("blank", blank=name)
            for name, member in bodies[0].properties.items()
            if variation.is_free_text(member)
            and name not in own
            and not self._is_fixed(("json", name))
            and plain(name) not in self._identities
        ]

    def plain(self, thing: ObjectHandle) -> Call:
        api, route, ordinary = self._api, self._route, self._ordinary
        if route.declared:
            return api.calls.build(route.declared, thing)
        request = Request(
            route.endpoint.method,
            self._path(thing, None) or "",
            self._required("query", ordinary.query, thing),
            dict(self._required("header", ordinary.headers, thing)),
        )
        if route.writes and ordinary.body is not ABSENT:
            body = variation.naming_nothing(ordinary.body, thing.marker, self._parents)
            request = _carrying(request, body, ordinary.media_type)
        rules = api.contract.idempotency
        if rules.key and request.method == "POST":
            request = request.carrying(rules.key, spelled_key(api.new_key(), rules))
        effect = Effect.UNDECLARED if route.writes else Effect.READS
        return Call("generated request", request, effect, thing=thing if self._named_in_path else None)

    @property
    def _parents(self) -> dict[str, Any]:
        return {name: self._api.run.driver.named[name] for name in self._api.target.parents}

    def _required(self, location: str, ordinary: Mapping[str, Any], thing: ObjectHandle) -> Pairs:
        """The parameters without which an undeclared operation cannot work."""
        parents, values = self._parents, {}
        for parameter in self._route.endpoint.parameters(location):
            name = parameter.name.lower() if location == "header" else parameter.name
            if not parameter.required or name not in ordinary or self._is_private(name):
                continue
            keywords = Schema(parameter.schema).keywords
            has_one_value = "const" in keywords or len(listed(keywords.get("enum"))) == 1
            is_http = location == "header" and variation.is_http_header(("headers", name))
            harmless = not self._route.writes or has_one_value or is_http
            values[name] = parents.get(name, ordinary[name] if harmless else thing.marker)
        return _pairs(values)

    def _path(self, thing: ObjectHandle, sample: Sample | None) -> str | None:
        """None if a generated value would not stay within its segment."""
        route, ordinary = self._route, self._ordinary.path
        named = {**self._api.run.driver.named, "marker": thing.marker, "id": thing.id, "key": thing.marker}
        changed = {name: v for name, v in (sample.path if sample else {}).items() if v != ordinary.get(name)}
        if not all(map(_is_segment, changed.values())) or (sample and not changed):
            return None

        def value_of(found: re.Match[str]) -> str:
            usual = ordinary.get(found[1], "")
            usable = _is_segment(usual) and not route.writes
            return _quoted(changed.get(found[1], usual if usable else thing.marker))

        parts = []
        for at, segment in enumerate(segments(route.endpoint.path)):
            template = route.bound.get(at)
            varies = template and is_own(template) and set(PARAMETER.findall(segment)) & set(changed)
            if template and not varies and all(name in named for name in PARAMETER.findall(template)):
                parts.append(fill_text(template, named, encode=_quoted))
            else:
                parts.append(PARAMETER.sub(value_of, segment))
        ending = "/" if parts and route.endpoint.path.endswith("/") else ""
        return quote("/" + "/".join(parts) + ending, safe="/%:@!$&'()*+,;=")

    def _with_body(self, request: Request, sample: Sample, gate: variation.Gate) -> Request:
        ordinary = self._ordinary.body
        if request.form is not None:
            form = self._varied("form", _fields(request.form), ordinary, sample.body, sample, gate)
            return replace(request, form=_pairs(form))
        if not isinstance(request.json, dict) or (sample.body == ordinary and sample is not self._ordinary):
            return request
        if isinstance(sample.body, dict):
            return replace(
                request, json=self._varied("json", request.json, ordinary, sample.body, sample, gate)
            )
        # Such a body has no place for a marker, and a list of objects could name any.
        names_nothing = variation.names_nothing(sample.body) or not isinstance(sample.body, list)
        if self._route.declared == "create" or not self._named_in_path or not names_nothing:
            return request
        content = b"" if sample.body is ABSENT else json.dumps(sample.body).encode()
        return request.with_content(content, request.headers.get("content-type", JSON))

    def _varied(
        self, part: str, own: Any, ordinary: Any, generated: Any, sample: Sample, gate: variation.Gate
    ) -> Any:
        if not isinstance(generated, dict):
            return own
        # The ordinary sample differs from itself in nothing, so it is taken whole.
        usual = ordinary if isinstance(ordinary, dict) and sample is not self._ordinary else {}
        return variation.merge(own, usual, generated, (part,), gate)

    def _gate(self, plain_request: Request, thing: ObjectHandle) -> variation.Gate:
        route, operation = self._route, self._operation
        gate: variation.Gate
        if route.any_input:
            gate = variation.named_read
        elif operation and route.writes:
            gate = variation.declared_write(operation)
        elif operation:
            gate = variation.declared_read(operation, route.endpoint)
        else:
            parts: dict[str, Any] = {
                "query": _fields(plain_request.query),
                "form": _fields(plain_request.form or ()),
            }
            parts |= {"headers": dict(plain_request.headers), "json": plain_request.json}
            gate = variation.named_write(parts, thing.marker)
        return lambda place, value: variation.CLOSED if self._is_fixed(place) else gate(place, value)

    def _is_private(self, name: str) -> bool:
        return name.lower() in self._private or bool(_TRANSPORT.fullmatch(name.lower()))

    def _is_fixed(self, location: Location) -> bool:
        """Whether generated values stay out of this place, however the operation came to be sent."""
        part, name = location[0], str(location[-1])
        if len(location) == 2 and (
            name.lower() in self._private if part == "json" else self._is_private(name)
        ):
            return True
        if name in self._api.target.parents:
            return True
        # A declared query or header may choose the action itself.
        given = self._operation.templates.get(str(part), {}) if self._operation and part != "json" else {}
        literal = any(key.lower() == name.lower() and "{" not in str(value) for key, value in given.items())
        inline = part == "query" and self._operation and f"{name}=" in self._operation.path.partition("?")[2]
        if literal or inline:
            return True
        return self._route.writes and plain(name) in self._identities


def _carrying(request: Request, body: Any, media_type: str | None) -> Request:
    if media_type == FORM:
        return replace(request, form=_pairs(body) if isinstance(body, dict) else ())
    return replace(request, json=body).with_headers({"content-type": media_type or JSON})


def _fields(pairs: Pairs) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {}
    for name, value in pairs:
        fields.setdefault(name, []).append(value)
    return fields


def _pairs(fields: Mapping[str, Any]) -> Pairs:
    return tuple(
        (name, value if isinstance(value, str) else json.dumps(value))
        for name, values in fields.items()
        for value in as_list(values)
    )


def _quoted(value: Any) -> str:
    return quote(str(value), safe="", errors="replace")


def _is_segment(value: str) -> bool:
    # Some servers decode twice, and some drop what follows a semicolon.
    return bool(value.strip(". ")) and value.isprintable() and not set(value) & set("/\\%;")


def _is_sendable(request: Request) -> bool:
    return (
        len(request.path) + len(encode_pairs(request.query)) <= MAX_ADDRESS
        and len(request.body) <= MAX_BODY
        and all(
            HEADER_NAME.fullmatch(name)
            and len(value) <= MAX_HEADER
            and value.isprintable()
            and value == value.strip()
            for name, value in request.headers.items()
        )
        and all(value.isascii() for value in request.headers.values())
    )
