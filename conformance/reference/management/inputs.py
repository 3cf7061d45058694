"""What requests may hold. The OpenAPI document publishes these same schemas."""

from conformance.reference.core import schema
from conformance.reference.core.messages import Call, Json
from conformance.reference.core.server import Part

NAME = {"type": "string", "minLength": 1, "maxLength": 256}
NOTE = {"type": "string", "maxLength": 64 * 1024}
LABEL = {"type": "string", "maxLength": 4096}
LIMITS = schema.object_schema({}, {"rps": {"type": "integer", "minimum": 0, "maximum": 2**63 - 1}})
BODY = schema.object_schema({"name": NAME}, {"note": NOTE, "limits": LIMITS})
CHARGE = schema.object_schema({"amount": {"type": "integer", "minimum": 1, "maximum": 10**9}})

LIMIT = {"type": "integer", "minimum": 1, "maximum": 200}
CURSOR = {"type": "integer", "minimum": 0, "maximum": 2**63 - 1}
CREATE_QUERY = {"label": LABEL, "upstream": NAME}
SEARCH_QUERY = {"q": NAME}
NOTIFICATIONS_QUERY = {"name": NAME}
LIST_QUERY = {"name": NAME, "limit": LIMIT, "cursor": CURSOR}
ENVIRONMENTS_QUERY = {"limit": LIMIT}

KEY_HEADER = "Idempotency-Key"


class Inputs(Part):
    def body(self, call: Call) -> Json:
        body: Json = schema.parse_json(call)
        self.validate(body)
        return body

    def validate(self, body: Json) -> None:
        schema.check(body, BODY, "body")

    def query(self, call: Call, schemas: Json) -> Json:
        return schema.parameters(call.query, schemas)

    def key(self, call: Call) -> str:
        return call.headers.get(KEY_HEADER.lower(), "")

    def key_schema(self) -> Json:
        return {"type": "string", "pattern": "^[!-~]([ -~]{0,62}[!-~])?$"}
