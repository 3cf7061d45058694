"""The management API's target file."""

from conformance.reference.core.messages import Json
from conformance.reference.core.server import uses
from conformance.reference.core.target import TargetFile
from conformance.reference.management.directory import LEGACY_PATH
from conformance.reference.management.edge import EDGE_PATH
from conformance.reference.management.model import ENVIRONMENTS, KINDS, PROXY, USERS, Kind
from conformance.reference.management.openapi import OPENAPI_PATH
from conformance.reference.management.tokens import Tokens


class ManagementTarget(TargetFile):
    tokens = uses(Tokens)
    name = "Reference management API"
    openapi_path = OPENAPI_PATH

    def tables(self, signature: str) -> dict[str, Json]:
        return {
            "contract": {
                "extends": "apinizer",
                "idempotency.key_max_length": 64,
                "idempotency.key_case_sensitive": True,
                "idempotency.key_alphabet": "ascii",
                "idempotency.fingerprint": "json",
                "versions.on_delete": True,
            },
            "callers": {user: {"bearer": self.tokens.personal(user)} for user in USERS},
            "parents": {"project": {"value": "demo", "outsider": "other"}},
            **{f"resources.{kind.name}": self.resource(kind) for kind in KINDS},
            "deployment": {"environments": list(ENVIRONMENTS)},
            "legacy": {"find_proxy": f"GET {LEGACY_PATH.format(name='{marker}')}"},
            "schema": {"read": ["GET /*"]},
        }

    def resource(self, kind: Kind) -> Json:
        one = f"{kind.path}/{{id}}"
        lines: Json = {
            "create": {
                "request": f"POST {kind.path}",
                "query": {"label": "{text}"},
                "json": {"name": "{marker}", "note": "{text}", "limits": {"rps": "{integer}"}},
            },
            "id": "body.id",
            "absent_id": f"{kind.prefix}-0123456789abcdef",
            "read": f"GET {one}",
            "list": {
                "request": f"GET {kind.path}",
                "query": {"name": "{marker}"},
                "items": "body.items",
                "next": "body.nextCursor",
                "cursor": {"query": "cursor"},
            },
            "update": {"request": f"PUT {one}", "json": {"name": "{marker}", "note": "{text}"}},
            "delete": f"DELETE {one}",
            "children": [f"GET {one}/history"],
            "invalid": [
                {"json": {"name": 7, "note": "{marker}"}},
                {"json": {"name": "{marker}", "limits": {"rps": "many"}}},
            ],
        }
        if kind.deployed:
            lines["redeploy"] = f"POST {one}/deploy"
            lines["children"].append(f"GET {one}/applied")
            lines["keyed"] = ["create", "update", "delete"]
            lines["served"] = f"GET {EDGE_PATH}"
            lines["searches"] = [
                {"request": "GET /search", "query": {"q": "{marker}"}, "items": "body.items"}
            ]
            elsewhere = {"request": f"POST {kind.path.format(project='other')}", "json": {"name": "{marker}"}}
            lines["references"] = [elsewhere | {"query": {"upstream": "{id}"}}]
        else:
            lines["areas"] = ["errors", "access", "masking", "retry", "idempotency"]
        if kind.has_secret:
            lines["secret"] = "body.secret"
            lines["update"] = {"request": f"PATCH {one}", "json": lines["create"]["json"], "merges": True}
            notifications = {
                "request": "GET /projects/{project}/notifications",
                "query": {"name": "{marker}"},
            }
            lines["effects"] = [notifications | {"items": "body.items"}]
            charge = {"request": f"POST {one}/charge", "json": {"amount": "{integer}"}}
            lines["actions.charge"] = charge | {"effect": "body.charged"}
            lines["actions.rotate"] = {
                "request": f"POST {one}/rotate",
                "effect": "body.rotations",
                "secret": "body.secret",
            }
        return lines

    def control_lines(self) -> Json:
        lines = super().control_lines()
        for name in ("environment_down", "environment_slow"):
            lines |= self.switch(name, f"{name}/{{environment}}") | {f"{name}.resources": [PROXY.name]}
        return lines | {"advance_clock": self.control("POST", "advance_clock", json={"seconds": "{seconds}"})}
