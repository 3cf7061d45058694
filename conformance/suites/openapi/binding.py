"""From a generated sample to a request that is safe to send.

A request starts as one that ought to work: the declared operation, or the document's required inputs.
It then takes whatever sets the sample apart from the ordinary one, except where that would change who
calls or which object is written.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.identifiers import spelled_key
from conformance.history.messages import FORM, JSON, Pairs, Request, encode_pairs
from conformance.openapi.paths import PARAMETER, segments
from conformance.openapi.samples import ABSENT, Sample
from conformance.spec.contract import HEADER_NAME, as_list
from conformance.spec.placeholders import DRAWN, Location, fill_text, leaves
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
# The last word of a name that may say which object is meant, or whose.
_IDENTIFYING = re.compile(
    r"(^|_)(ids?|[gu]?uids?|uuids?|(user)?names?|slug|key|code|path|arn|urn|ref|email|login"
    r"|owner|user|parent|project|tenant|account|org|organi[sz]ation|namespace|workspace)$"
)
_HINDERS_DELETING = re.compile(r"protect|(^|_)lock|retain|retention|immutable|finalizer|read_?only|deleted")


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)).lower()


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
        identities += field_names(api.resource.id)[-1:] if api.resource.id else []
        self._identities = set(map(_words, identities))
        slots = self._operation.slots if self._operation else []
        self._pinned = {slot.location for slot in slots if slot.name not in DRAWN}
        self._named_in_path = any(map(is_own, route.bound.values()))

    @property
    def needs_object(self) -> bool:
        declared = self._route.declared
        return declared not in ("create", "list") if declared else self._named_in_path

    def call(self, sample: Sample | None, thing: ObjectHandle) -> Call | None:
        """Without a sample, the plain request. None if the sample cannot be sent safely."""
        call = self.plain(thing)
        if sample is None:
            return call
        request = call.request
        if not self._route.writes:
            request = replace(request, path=self._path(thing, sample) or request.path)
        # Where a query or a body names the object, any other input could widen the write.
        elif self._route.declared not in (None, "create") and not self._named_in_path:
            return None
        query = self._varied("query", _fields(request.query), self._ordinary.query, sample.query, sample)
        headers = self._varied("headers", request.headers, self._ordinary.headers, sample.headers, sample)
        request = replace(request, query=_pairs(query), headers=dict(_pairs(headers)))
        request = self._with_body(request, sample)
        if not _is_sendable(request):
            return None
        retyped = request.headers.get("content-type") != call.request.headers.get("content-type")
        return replace(call, request=request, mangled=retyped)

    def plain(self, thing: ObjectHandle) -> Call:
        api, route, ordinary = self._api, self._route, self._ordinary
        if route.declared == "create":
            return api.calls.create(thing.parameters)
        if route.declared == "list":
            return api.calls.list(thing.parameters)
        if route.declared:
            return api.calls.on(route.declared, self._operation, thing)

        def required(location: str, part: str, values: Mapping[str, Any]) -> Pairs:
            names = {each.name.lower() for each in route.endpoint.parameters(location) if each.required}
            kept = {name: value for name, value in values.items() if name.lower() in names}
            return _pairs(
                {
                    name: self._stand_in(name, thing) if self._is_fixed((part, name)) else value
                    for name, value in kept.items()
                    if not self._is_private(name)
                }
            )

        request = Request(
            route.endpoint.method,
            self._path(thing, None) or "",
            required("query", "query", ordinary.query),
            dict(required("header", "headers", ordinary.headers)),
        )
        if route.writes and ordinary.body is not ABSENT:
            body = self._with_stand_ins(ordinary.body, thing, ("json",))
            request = _carrying(request, body, ordinary.media_type)
        rules = api.contract.idempotency
        if rules.key and request.method == "POST":
            request = request.carrying(rules.key, spelled_key(api.new_key(), rules))
        return Call("generated request", request)

    def _stand_in(self, name: str, thing: ObjectHandle) -> Any:
        return self._api.site.named[name] if name in self._api.target.parents else thing.marker

    def _with_stand_ins(self, value: Any, thing: ObjectHandle, location: Location) -> Any:
        if isinstance(value, list):
            return [self._with_stand_ins(item, thing, (*location, at)) for at, item in enumerate(value)]
        if not isinstance(value, dict):
            return thing.marker if len(location) == 2 and isinstance(location[1], int) else value
        return {
            name: self._stand_in(name, thing)
            if self._is_fixed((*location, name))
            else self._with_stand_ins(item, thing, (*location, name))
            for name, item in value.items()
            if isinstance(item, str) or not self._is_fixed((*location, name))
        }

    def _path(self, thing: ObjectHandle, sample: Sample | None) -> str | None:
        """None if a generated value would not stay within its segment."""
        route, ordinary = self._route, self._ordinary.path
        named = {**self._api.site.named, "marker": thing.marker, "id": thing.id, "key": thing.marker}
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

    def _with_body(self, request: Request, sample: Sample) -> Request:
        ordinary = self._ordinary.body
        if request.form is not None:
            form = self._varied("form", _fields(request.form), ordinary, sample.body, sample)
            return replace(request, form=_pairs(form))
        if not isinstance(request.json, dict) or (sample.body == ordinary and sample is not self._ordinary):
            return request
        if isinstance(sample.body, dict):
            return replace(request, json=self._varied("json", request.json, ordinary, sample.body, sample))
        # Such a body has no place for a marker, and a list of objects could name any.
        names_nothing = sample.body is ABSENT or all(len(at) < 2 for at, _ in leaves(sample.body))
        if self._route.declared == "create" or not self._named_in_path or not names_nothing:
            return request
        content = b"" if sample.body is ABSENT else json.dumps(sample.body).encode()
        return request.with_content(content, request.headers.get("content-type", JSON))

    def _varied(self, part: str, own: Any, ordinary: Any, generated: Any, sample: Sample) -> Any:
        if not isinstance(generated, dict):
            return own
        # The ordinary sample differs from itself in nothing, so it is taken whole.
        usual = ordinary if isinstance(ordinary, dict) and sample is not self._ordinary else {}
        return _merge(dict(own), usual, generated, (part,), self._is_fixed, self._holds_pinned)

    def _is_private(self, name: str) -> bool:
        return name.lower() in self._private or bool(_TRANSPORT.fullmatch(name.lower()))

    def _is_fixed(self, location: Location) -> bool:
        """Whether generated values stay out of this place."""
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
        words = _words(name)
        return self._route.writes and bool(
            location in self._pinned
            or (part == "headers" and name in map(str.lower, given))
            or words in self._identities
            or _IDENTIFYING.search(words)
            or _HINDERS_DELETING.search(words)
        )

    def _holds_pinned(self, location: Location) -> bool:
        return self._route.writes and any(pinned[: len(location)] == location for pinned in self._pinned)


def _merge(
    own: dict[str, Any],
    ordinary: dict[str, Any],
    generated: dict[str, Any],
    location: Location,
    is_fixed: Callable[[Location], bool],
    holds_pinned: Callable[[Location], bool],
) -> dict[str, Any]:
    """`own`, changed as `generated` differs from `ordinary`."""

    def cleaned(value: Any, at: Location) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(item, (*at, key)) for key, item in value.items() if not is_fixed((*at, key))}
        return [cleaned(item, (*at, 0)) for item in value] if isinstance(value, list) else value

    merged = dict(own)
    for name in dict.fromkeys([*ordinary, *generated]):
        at, usual, value = (*location, name), ordinary.get(name, ABSENT), generated.get(name, ABSENT)
        # By repr, since 0 == False.
        if repr(usual) == repr(value) or is_fixed(at):
            continue
        if isinstance(value, dict) and isinstance(own.get(name), dict):
            within = usual if isinstance(usual, dict) else {}
            merged[name] = _merge(own[name], within, value, at, is_fixed, holds_pinned)
        elif holds_pinned(at):
            continue
        elif value is ABSENT:
            merged.pop(name, None)
        else:
            merged[name] = cleaned(value, at)
    return merged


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
