"""gateway: what the origin answered is what comes back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product
from typing import TYPE_CHECKING, Literal, get_args

from conformance.authoring.needs import CORRELATED, applies_if
from conformance.authoring.requirements import HARDENING, INFERRED, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.suites.api.every_refusal import FINAL_STATUSES, expect_envelope
from conformance.suites.gateway.evidence import ARRIVED, OWN_ERROR
from conformance.suites.gateway.requests import HAS_VERSIONS, JSON, carried, write
from conformance.suites.gateway.resends import UNSAFE_TO_REPEAT, describe

if TYPE_CHECKING:
    from conformance.suites.gateway.api import GatewayApi
    from conformance.suites.gateway.tracing import TracedRequest

REFUSALS = (*FINAL_STATUSES, 429, 500, 503)
# Below and above the sizes at which gateways start to compress, and above their usual buffers.
SIZES = (0, 2_000, 100_000)
ENCODINGS = ("identity", "gzip")
LARGE_BODY_BYTES = 2 * 1024 * 1024
_Occasion = Literal["drop", "stall", "large body", "ordinary requests"]


def _answered(
    api: GatewayApi, status: int, headers: Mapping[str, str] | None = None
) -> Iterator[TracedRequest]:
    """A read and a write that the origin answered with this status."""
    gateway = api.tracer
    for method in ("GET", "POST"):
        traced = gateway.send(api, write(api, method), gateway.reply(api, status, headers))
        if status >= 429:
            gateway.await_service(api)
        yield traced.require_arrival()


def _lost_fields(traced: TracedRequest) -> list[str]:
    """A gateway may add fields, and may write the JSON in its own way."""
    given, received = traced.arrived.body, traced.exchange.body
    kept = received if isinstance(received, dict) else {}
    return [name for name in given if kept.get(name) != given[name]] if isinstance(given, dict) else []


@requirement("gateway.status", evidence=[ARRIVED], basis=INFERRED, whole_target=True, weight=0, alone=True)
@for_each(status=lambda _: (200, 201, 202, 204, *REFUSALS))
def status(api: GatewayApi, status: int) -> None:
    """The origin's status comes back, and with a success its body.

    The origin answers each success and refusal to a read and to a write.

    Evidence: the requests were seen to arrive at the origin.
    """
    for traced in _answered(api, status):
        if traced.answer.status != status:
            raise traced.violation(f"the origin answered {status}, and the caller got {traced.answer}")
        if status < 300 and _lost_fields(traced):
            raise traced.violation(f"the body of the origin's {status} was changed on the way back")


@requirement("gateway.envelope", evidence=[ARRIVED], basis=INFERRED, whole_target=True, weight=0, alone=True)
@for_each(status=lambda _: REFUSALS)
def envelope(api: GatewayApi, status: int) -> None:
    """The body of the origin's refusal comes back, with its key and message.

    The origin answers each refusal to a read and to a write.

    Evidence: the requests were seen to arrive at the origin.
    """
    correlation = (api.contract.errors.correlation or "").removeprefix("body.")
    for traced in _answered(api, status):
        if lost := [name for name in _lost_fields(traced) if name != correlation]:
            raise traced.violation(f"the origin's {status} came back without its {' and '.join(lost)}")


@requirement(
    "gateway.correlation",
    evidence=[ARRIVED],
    basis=INFERRED,
    needs=[CORRELATED],
    whole_target=True,
    weight=0,
    alone=True,
    builds_on=["gateway.envelope"],
)
@for_each(status=lambda _: (200, 201, *REFUSALS))
def correlation(api: GatewayApi, status: int) -> None:
    """The origin's correlation id comes back, in the body and in the header.

    A gateway may put an id of its own in the header, provided that it told the origin that id.

    Evidence: the requests were seen to arrive at the origin.
    """
    header = api.tracer.correlation_header(api)
    for traced in _answered(api, status):
        given, received = traced.arrived.headers[header], traced.exchange.headers.get(header, "")
        if traced.answer.correlation != given:
            raise traced.violation(f"the body of the origin's {status} came back without its correlation id")
        if given not in received and not (received and received in traced.arrived.request_headers.values()):
            raise traced.violation(f"the origin's {status} came back without its {header.title()} header")


@requirement(
    "gateway.version",
    evidence=[ARRIVED],
    basis=INFERRED,
    needs=[HAS_VERSIONS],
    whole_target=True,
    weight=0,
    builds_on=["gateway.precondition"],
)
@for_each(case=lambda _: list(product(("GET", "PUT"), SIZES, ENCODINGS)))
def version(api: GatewayApi, case: tuple[str, int, str]) -> None:
    """A version comes back in a usable form: sent with the next write, it arrives as the origin gave it.

    Reads and writes small and large objects, with and without accepting gzip.

    Evidence: the requests were seen to arrive at the origin.
    """
    (method, size, encoding), gateway, given = case, api.tracer, '"r7"'
    assert api.contract.versions is not None
    request = write(api, method).with_headers({"accept-encoding": encoding})
    first = gateway.send(api, request, gateway.reply(api, 200, {"etag": given}, size=size))
    what = f"for an answer of {len(first.arrived.content):,} bytes to a {method} that accepts {encoding}"
    if (received := first.answer.version) is None:
        raise first.violation(f"{what}, the version {given} did not come back")
    carrier = api.contract.versions.send
    conditional = write(api, "PUT", like=request).carrying(carrier, received)
    second = gateway.send(api, conditional, gateway.reply(api, 200 if received == given else 412))
    if (used := carried(second.arrived, carrier)) != given:
        raise second.violation(
            f"{what}, the version {given} came back as {received} and then arrived as {used or 'nothing'},"
            " so the origin cannot tell that the write is current",
            first,
        )


@requirement(
    "gateway.retry_after", evidence=[ARRIVED], basis=HARDENING, whole_target=True, weight=0, alone=True
)
@for_each(status=lambda _: (503, 429, 409))
def retry_after(api: GatewayApi, status: int) -> None:
    """The origin's Retry-After comes back.

    The origin sends it with an outage, with throttling and with a key that is in flight.

    Evidence: the requests were seen to arrive at the origin.
    """
    for traced in _answered(api, status, {"retry-after": "7"}):
        if (received := traced.exchange.headers.get("retry-after")) != "7":
            how = "without its Retry-After" if received is None else f"with Retry-After {received}, not 7"
            raise traced.violation(f"the origin's {status} came back {how}")


def _own_errors(api: GatewayApi, occasion: _Occasion) -> list[tuple[str, TracedRequest]]:
    gateway = api.tracer
    if occasion == "large body":
        request = gateway.request(api, "POST").with_content(b" " * LARGE_BODY_BYTES + b"{}", JSON)
        traced = gateway.send(api, request)
        # A gateway that refuses early may reset the connection before its answer can be read.
        return [(f"a body had {LARGE_BODY_BYTES >> 20} MiB", traced)] if traced.answer.status else []
    if occasion == "ordinary requests":
        return [("a request was not forwarded", traced) for traced in gateway.own_refusals(api)]
    return [
        (describe(occasion), result.traced) for result in api.batches.results(api, occasion, UNSAFE_TO_REPEAT)
    ]


@requirement(
    "gateway.own_errors",
    evidence=[OWN_ERROR],
    basis=HARDENING,
    needs=[applies_if("an error envelope", lambda s: s.contract.errors.key, "the contract has no envelope")],
    whole_target=True,
    weight=0,
    alone=True,
)
@for_each(occasion=lambda _: get_args(_Occasion))
def own_errors(api: GatewayApi, occasion: _Occasion) -> None:
    """The errors that the gateway makes itself use the contract's envelope.

    Provokes them with a dropped connection, a stall and a 2 MiB body, and examines any met on the way.

    Evidence: the gateway made an error of its own.
    """
    own = [(when, traced) for when, traced in _own_errors(api, occasion) if not traced.answer.ok]
    if not own:
        raise NothingToJudge("the gateway made no error of its own")
    for when, traced in own:
        api.scope.history.cite(traced.answer)
        if not traced.answer.status:
            raise traced.violation(f"when {when}, the caller got {traced.answer}")
        try:
            expect_envelope(api, traced.answer)
        except Violation as lack:
            raise traced.violation(f"when {when}, the gateway answered by itself: {lack}") from None
