"""The same API under the IETF Idempotency-Key draft: a quoted key, replay, and problem details."""

import re

from conformance.reference import management
from conformance.reference.core.errors import Error
from conformance.reference.core.keys import ReplayingKeys
from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.management.api import Api
from conformance.reference.management.errors import ERRORS, Envelope
from conformance.reference.management.inputs import Inputs
from conformance.reference.management.model import Kind
from conformance.reference.management.openapi import Description
from conformance.reference.management.target import ManagementTarget
from conformance.reference.replacement import combine

PROBLEM = "application/problem+json"
# A String of RFC 8941: printable ASCII, with a backslash before a quote or a backslash.
QUOTED = r'^"([ !#-\[\]-~]|\\["\\]){1,255}"$'


class QuotedKey(Inputs):
    def key(self, call: Call) -> str:
        quoted = super().key(call)
        if quoted and not re.fullmatch(QUOTED, quoted):
            raise Refusal("key_invalid")
        return re.sub(r"\\(.)", r"\1", quoted[1:-1])

    def key_schema(self) -> Json:
        return {"type": "string", "pattern": QUOTED}


class LongerKeys(ReplayingKeys):
    max_length = 255


class Problems(Envelope):
    table = ERRORS | {
        "key_mismatch": ERRORS["key_mismatch"]._replace(status=422),
        "key_invalid": ERRORS["key_invalid"]._replace(
            message="A key is a quoted string of 1 to 255 characters."
        ),
    }

    def envelope(self, call: Call, error: Error) -> Json:
        problem = {"type": f"/problems/{error.key}", "title": error.key, "status": error.status}
        return problem | {"detail": error.message} | super().envelope(call, error)


class ProblemApi(Api):
    def serialise(self, call: Call, reply: Reply) -> tuple[bytes, str]:
        content, media_type = super().serialise(call, reply)
        return content, PROBLEM if "errorKey" in reply.body else media_type


class ProblemDescription(Description):
    error_media_type = PROBLEM
    key_refusals = (409, 422)


class IetfTarget(ManagementTarget):
    name = "Reference API with the IETF Idempotency-Key header"

    def settings(self) -> Json:
        return {"contract": "ietf"}

    def tables(self, signature: str) -> dict[str, Json]:
        left_out = ("contract", "deployment", "legacy")
        return {name: lines for name, lines in super().tables(signature).items() if name not in left_out}

    def resource(self, kind: Kind) -> Json:
        left_out = ("areas", "redeploy", "served", "searches", "references")
        return {name: line for name, line in super().resource(kind).items() if name not in left_out}

    def control_lines(self) -> Json:
        used = (
            "unavailable",
            "slow_writes",
            "fail_after_commit",
            "access_revoked",
            "restart",
            "advance_clock",
        )
        return {name: line for name, line in super().control_lines().items() if name.startswith(used)}


PARTS = tuple(
    combine(management.PARTS, [QuotedKey, LongerKeys, Problems, ProblemApi, ProblemDescription, IetfTarget])
)
