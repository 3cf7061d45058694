"""gateway: a request reaches the origin once."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.authoring.requirements import HARDENING, INFERRED, for_each, requirement
from conformance.suites.api.every_refusal import FINAL_STATUSES
from conformance.suites.gateway.evidence import ARRIVED

if TYPE_CHECKING:
    from conformance.suites.gateway.api import GatewayApi
    from conformance.suites.gateway.batches import Disruption

UNSAFE_TO_REPEAT = ("POST", "PATCH")
SAFE_TO_REPEAT = ("PUT", "DELETE")
# A success is among them, because a gateway may mirror or hedge a request that nothing went wrong with.
_DISRUPTIONS: list[Disruption] = [200, "drop", 503, 500, 502, 504, 429, "stall"]


def describe(disruption: Disruption) -> str:
    named = {"drop": "closed the connection without answering", "stall": "held its answer back"}
    return f"the origin {named.get(str(disruption), f'answered {disruption}')}"


def _expect_one_arrival(api: GatewayApi, disruption: Disruption, methods: tuple[str, ...]) -> None:
    results = api.batches.results(api, disruption, methods)
    if repeated := [result for result in results if len(result.traced.arrivals) > 1]:
        result, traced = repeated[0], repeated[0].traced
        raise traced.violation(
            f"{result}, arrived {len(traced.arrivals)} times when {describe(disruption)}, and its caller"
            f" saw one {traced.answer}; {len(repeated)} of {len(results)} shapes of request were sent again"
        )


@requirement("gateway.post_once", evidence=[ARRIVED], basis=INFERRED, whole_target=True, weight=0, alone=True)
@for_each(disruption=lambda _: _DISRUPTIONS)
def post_once(api: GatewayApi, disruption: Disruption) -> None:
    """A POST or PATCH is never sent to the origin again.

    The origin takes the request and then drops the connection, stalls, or answers 429 or a 5xx. Tried with
    and without a body and a key, in one write and in two, on new and on reused connections.

    Evidence: the requests were seen to arrive at the origin.
    """
    _expect_one_arrival(api, disruption, UNSAFE_TO_REPEAT)


@requirement("gateway.put_once", evidence=[ARRIVED], basis=HARDENING, whole_target=True, weight=0, alone=True)
@for_each(disruption=lambda _: _DISRUPTIONS)
def put_once(api: GatewayApi, disruption: Disruption) -> None:
    """A PUT or DELETE is not sent to the origin again, where its copy would be refused as stale or absent.

    Tried in the same ways as a POST.

    Evidence: the requests were seen to arrive at the origin.
    """
    _expect_one_arrival(api, disruption, SAFE_TO_REPEAT)


@requirement(
    "gateway.refusal_once", evidence=[ARRIVED], basis=INFERRED, whole_target=True, weight=0, alone=True
)
@for_each(status=lambda _: FINAL_STATUSES)
def refusal_once(api: GatewayApi, status: int) -> None:
    """A request that got a refusal which is not to be retried is never sent again.

    The origin answers each such status to reads and writes, with and without a body and a key.

    Evidence: the requests were seen to arrive at the origin.
    """
    _expect_one_arrival(api, status, ("GET", *UNSAFE_TO_REPEAT, *SAFE_TO_REPEAT))
