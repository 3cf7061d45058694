"""What a pass of a gateway rests on."""

from conformance.authoring.evidence import Evidence
from conformance.history.records import Purpose

ARRIVED = Evidence(
    "a request came through the gateway to the origin",
    lambda api: any(record.purpose is Purpose.ARRIVAL for record in api.scope.history.evidence()),
)
OWN_ERROR = Evidence(
    "the gateway made an error of its own",
    lambda api: any(
        record.purpose is Purpose.STAGED and not record.accepted for record in api.scope.history.evidence()
    ),
)
