"""The usual places of an idempotency key, and sending a create with one there."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from conformance.authoring.api import Api
from conformance.driver.calls import Call
from conformance.driver.parameters import Parameters
from conformance.spec.contract import Carrier
from conformance.spec.operations import Operation

STANDARD_HEADER = "Idempotency-Key"
_HEADERS = (
    *(STANDARD_HEADER, "X-Idempotency-Key", "Idempotency-Token", "X-Idempotency-Token", "X-Client-Token"),
    *("X-Amzn-Client-Token", "PayPal-Request-Id", "Request-Id", "X-Request-Id"),
)
_NAMES = (
    *("idempotency_key", "idempotencyKey", "IdempotencyKey", "idempotency_token", "IdempotencyToken"),
    *("ClientToken", "clientToken", "client_token", "ClientRequestToken", "request_id", "requestId"),
)


class KeyPlace(NamedTuple):
    part: str
    name: str
    quoted: bool = False

    @property
    def setting(self) -> dict[str, str]:
        return {self.part: self.name}


def usual_places(create: Operation) -> list[list[KeyPlace]]:
    """In groups that can be tried in one request, the likeliest first."""
    headers = [KeyPlace("header", name) for name in _HEADERS]
    parts = (
        ["json"]
        if isinstance(create.json_body, dict)
        else ["form"]
        if create.has_room_for(Carrier(form="any"))
        else []
    )
    own = {name.lower() for part in create.templates.values() if isinstance(part, dict) for name in part}
    groups = [headers, *([KeyPlace(part, name) for name in _NAMES] for part in (*parts, "query"))]
    return [[each for each in group if each.name.lower() not in own] for group in groups]


def one_by_one(group: Sequence[KeyPlace]) -> list[KeyPlace]:
    """With the quoted form that the IETF's draft gives its header."""
    return [
        each._replace(quoted=quoted)
        for each in group
        for quoted in (False, True)[: 1 + (each.name == STANDARD_HEADER)]
    ]


def create_with(api: Api, first: Parameters, key: str, places: Sequence[KeyPlace]) -> Call:
    call = api.calls.create(first, None)
    request = call.request
    for each in places:
        request = request.carrying(Carrier.model_validate(each.setting), f'"{key}"' if each.quoted else key)
    return replace(call, request=request, idempotency_key=key)
