"""gateway: what the caller sent is what arrives. A gateway may add to it."""

from __future__ import annotations

import json
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING
from urllib.parse import parse_qs

from conformance.authoring.draws import parameters
from conformance.authoring.needs import applies_if
from conformance.authoring.requirements import INFERRED, examples, for_each, requirement
from conformance.driver.violations import NothingToJudge
from conformance.suites.gateway.evidence import ARRIVED

if TYPE_CHECKING:
    from conformance.driver.parameters import Parameters
    from conformance.history.messages import Exchange, Request
    from conformance.spec.contract import Carrier
    from conformance.suites.gateway.api import GatewayApi
    from conformance.suites.gateway.tracing import TracedRequest

HAS_VERSIONS = applies_if(
    "a contract with versions", lambda s: s.contract.versions, "the contract has no versions"
)
JSON = "application/json"
_QUERIES = {
    "reserved characters": (("label", "a b+c&d=e/f?g#h%20i;j"),),
    "text beyond ASCII": (("label", "İş-ß-日本-😀"),),
    "an empty value": (("label", ""),),
    "a repeated name": (("tag", "b"), ("tag", "a"), ("tag", "b")),
    "names that differ in case": (("Tag.1.Key", "Upper"), ("tag.1.key", "lower"), ("page_size", "007")),
    "a long value": (("label", "x" * 1500),),
}
_BODIES = {
    "loosely written JSON": (JSON, '{ "z": 9007199254740993,\n  "a": [1.0, null, "İş 😀 \\u00e9"] }\n'),
    "large JSON": (JSON, json.dumps({"note": "0123456789" * 20_000})),
    "a form": ("application/x-www-form-urlencoded", "b=1+2&a=%2B%26&a="),
}


def _query(exchange: Exchange) -> dict[str, list[str]]:
    return parse_qs(exchange.url.partition("?")[2], keep_blank_values=True)


def carried(exchange: Exchange, carrier: Carrier) -> str | None:
    if carrier.header:
        return exchange.request_headers.get(carrier.header.lower())
    return ", ".join(_query(exchange).get(carrier.query or "", ())) or None


def _expect_same(traced: TracedRequest, what: str, sent: object, arrived: object) -> None:
    if arrived != sent:
        fate = "never arrived" if arrived is None else "was changed on the way"
        raise traced.violation(f"{what} of a {traced.exchange.method} {fate}")


def _expect_carried(traced: TracedRequest, carrier: Carrier) -> None:
    name = f"the header {carrier.header}" if carrier.header else f"the parameter {carrier.query}"
    _expect_same(traced, name, carried(traced.exchange, carrier), carried(traced.arrived, carrier))


def _expect_query(traced: TracedRequest) -> None:
    arrived = _query(traced.arrived)
    for name, values in _query(traced.exchange).items():
        _expect_same(traced, f"the parameter {name}", values, arrived.get(name))


def write(api: GatewayApi, method: str, *, like: Request | None = None) -> Request:
    request = api.tracer.request(api, method, like=like)
    return request if method in ("GET", "DELETE") else replace(request, json={"name": "probe"})


@requirement("gateway.key", evidence=[ARRIVED], basis=INFERRED, whole_target=True, weight=0)
@for_each(case=lambda _: list(product(("POST", "PATCH", "PUT", "DELETE"), ("usual", "long, in mixed case"))))
def key(api: GatewayApi, case: tuple[str, str]) -> None:
    """The idempotency key arrives as it was sent.

    Sends a usual key, and one of 64 characters in mixed case, with each method that writes.

    Evidence: the requests were seen to arrive at the origin.
    """
    from conformance.driver.identifiers import spelled_key

    (method, kind), rules = case, api.contract.idempotency
    if rules.key is None:
        raise NothingToJudge("the contract has no idempotency key")
    value = api.new_key() if kind == "usual" else f"{api.new_key()}_Aa.Zz:+/=".ljust(64, "Q")[-64:]
    request = write(api, method).carrying(rules.key, spelled_key(value, rules))
    _expect_carried(api.tracer.send(api, request), rules.key)


@requirement(
    "gateway.precondition",
    evidence=[ARRIVED],
    basis=INFERRED,
    needs=[HAS_VERSIONS],
    whole_target=True,
    weight=0,
)
@for_each(case=lambda _: list(product(("PUT", "PATCH", "DELETE"), ('"r7"', '"r7", "R8"', 'W/"r7"', "*"))))
def precondition(api: GatewayApi, case: tuple[str, str]) -> None:
    """The version on which a write depends arrives as it was sent.

    Sends one version, a list, a weak one and a wildcard with PUT, PATCH and DELETE.

    Evidence: the requests were seen to arrive at the origin.
    """
    method, version = case
    assert api.contract.versions is not None
    carrier = api.contract.versions.send
    _expect_carried(api.tracer.send(api, write(api, method).carrying(carrier, version)), carrier)


@requirement("gateway.credentials", evidence=[ARRIVED], basis=INFERRED, whole_target=True, weight=0)
@for_each(case=lambda api: list(product((*api.target.callers, "nobody"), ("GET", "POST", "DELETE"))))
def credentials(api: GatewayApi, case: tuple[str, str]) -> None:
    """Each caller's credentials arrive as they were sent, and a caller without any is given none.

    Compares Authorization, and all that a signature covers, for every caller.

    Evidence: the requests were seen to arrive at the origin.
    """
    from conformance.transport.sender import ANONYMOUS

    name, method = case
    caller = api.owner.using(ANONYMOUS, "no credentials") if name == "nobody" else api.caller(name)
    traced = api.tracer.send(api, write(api, method), caller=caller)
    sent, arrived = traced.exchange.request_headers, traced.arrived.request_headers
    if "authorization" in arrived and "authorization" not in sent:
        raise traced.violation(f"a {method} without Authorization arrived with one")
    signed = sent.get("authorization", "").partition("SignedHeaders=")[2].partition(",")[0]
    for header in filter(None, ("authorization", *signed.split(";"))):
        what = f"the {'' if header == 'authorization' else 'signed '}header {header.title()}"
        _expect_same(traced, what, sent.get(header), arrived.get(header))
    if "Signature" in _query(traced.exchange):
        _expect_query(traced)


@requirement("gateway.query", evidence=[ARRIVED], basis=INFERRED, whole_target=True)
@for_each(case=lambda _: list(product(("GET", "POST"), _QUERIES)))
@examples(first=parameters())
def query(api: GatewayApi, case: tuple[str, str], first: Parameters) -> None:
    """Every query parameter arrives with its values, however the gateway spells or orders them.

    Sends drawn text, reserved characters, text beyond ASCII, and empty, repeated and long values.

    Evidence: the requests were seen to arrive at the origin.
    """
    method, kind = case
    request = write(api, method)
    pairs = (*request.query, *_QUERIES[kind], ("note", first.shape.texts[0]))
    _expect_query(api.tracer.send(api, replace(request, query=pairs)))


@requirement("gateway.body", evidence=[ARRIVED], basis=INFERRED, whole_target=True, weight=0)
@for_each(case=lambda _: list(product(("POST", "PUT", "PATCH"), _BODIES, ("one write", "two writes"))))
def body(api: GatewayApi, case: tuple[str, str, str]) -> None:
    """A body arrives byte for byte, under its media type.

    Sends JSON that parsing would change, 200 kB of JSON and a form, with the headers and after them.

    Evidence: the requests were seen to arrive at the origin.
    """
    method, kind, writes = case
    media_type, text = _BODIES[kind]
    request = api.tracer.request(api, method).with_content(text.encode(), media_type)
    traced = api.tracer.send(api, request, split=writes == "two writes")
    _expect_same(traced, f"the body ({kind})", request.body, traced.arrived.request_body or None)
    label = traced.arrived.request_headers.get("content-type")
    _expect_same(traced, "the media type", media_type, label and label.partition(";")[0].strip().lower())
