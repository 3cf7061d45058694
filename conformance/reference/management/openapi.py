"""The OpenAPI document. It leaves out the controls and the data plane, which are no part of the API."""

import re

from conformance.reference.core.messages import FORM, Call, Json, Reply
from conformance.reference.core.server import Part, uses
from conformance.reference.management import inputs
from conformance.reference.management.directory import LEGACY_PATH
from conformance.reference.management.model import ENVIRONMENTS, KINDS, Kind

OPENAPI_PATH = "/openapi.json"
TOKEN_PATH = "/oauth/token"

TEXT = {"type": "string"}
INTEGER = {"type": "integer"}
COMMON_REFUSALS = (400, 401, 402, 403, 404, 413, 503)
IF_MATCH = {"name": "If-Match", "in": "header", "schema": TEXT, "description": "The ETag that was read."}


def _record(required: Json, optional: Json | None = None) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(schema: Json, media_type: str = "application/json") -> Json:
    return {"content": {media_type: {"schema": schema}}}


def _query(schemas: Json) -> list[Json]:
    return [{"name": name, "in": "query", "schema": schema} for name, schema in schemas.items()]


def _success(schema: Json, *headers: str) -> Json:
    described = {name: {"required": True, "schema": TEXT} for name in ("X-Correlation-Id", *headers)}
    return {"description": "Success", "headers": described, **_content(schema)}


SETTINGS = {"name": TEXT, "note": TEXT, "limits": inputs.LIMITS, "label": TEXT}
NAMES = _record({"items": _array(_record({"name": TEXT}))})
SCHEMAS = {
    "Error": _record({"errorKey": TEXT, "message": TEXT, "correlationId": TEXT}),
    "LegacyError": _record({"status": {"type": "string", "enum": ["FAILURE"]}, "resultMessage": TEXT}),
    "Input": inputs.BODY,
    "Deployment": _record(
        {
            "status": {"type": "string", "enum": ["SYNCED", "DEGRADED", "PENDING"]},
            "failures": _array(_record({"environment": TEXT, "reason": TEXT})),
        }
    ),
}


class Description(Part):
    request_inputs = uses(inputs.Inputs)
    error_media_type = "application/json"
    key_refusals: tuple[int, ...] = (409,)

    async def serve(self, call: Call) -> Reply:
        return Reply(200, self.document())

    def document(self) -> Json:
        paths = self.other_paths()
        for kind in KINDS:
            paths |= self.resource_paths(kind)
        for path, item in paths.items():
            item["parameters"] = [
                {"name": name, "in": "path", "required": True, "schema": TEXT | {"minLength": 1}}
                for name in re.findall(r"{(\w+)}", path)
            ]
        oauth = {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": TOKEN_PATH, "scopes": {}}}}
        schemes = {"bearer": {"type": "http", "scheme": "bearer"}, "oauth": oauth}
        return {
            "openapi": "3.0.3",
            "info": {"title": "Reference management API", "version": "1"},
            "security": [{"bearer": []}, {"oauth": []}],
            "paths": paths,
            "components": {"schemas": SCHEMAS, "securitySchemes": schemes},
        }

    def operation(self, name: str, successes: Json, *refusals: int, **more: object) -> Json:
        refusal = {"description": "Refused", **_content(_ref("Error"), self.error_media_type)}
        responses = successes | {str(status): refusal for status in sorted({*COMMON_REFUSALS, *refusals})}
        return {"operationId": name, "responses": responses, **more}

    def resource_paths(self, kind: Kind) -> Json:
        noun, one = kind.name.title(), f"{kind.path}/{{id}}"
        summary = (
            {"id": TEXT}
            | SETTINGS
            | (dict.fromkeys(("charged", "rotations"), INTEGER) if kind.has_secret else {})
        )
        deployment = {"deployment": _ref("Deployment")} if kind.deployed else {}
        etag, if_match, stale = (["ETag"], [IF_MATCH], [412]) if kind.versioned else ([], [], [])
        shown = {"200": _success(_record(summary | deployment), *etag)}
        created = _record(summary | deployment, {"secret": TEXT} if kind.has_secret else {})
        page = _record({"items": _array(_record(summary)), "nextCursor": TEXT | {"nullable": True}})
        history = _record({"items": _array(_record({"revision": INTEGER, "author": TEXT}))})
        deleted = {"204": {"description": "Deleted"}}
        if kind.deployed:
            deleted = {"200": _success(_record({"id": TEXT} | deployment))}
        body = {"required": True, **_content(_ref("Input"))}
        key = {"name": inputs.KEY_HEADER, "in": "header", "schema": self.request_inputs.key_schema()}

        def change(name: str, successes: Json, content: Json | None = None) -> Json:
            sent: Json = {"requestBody": content} if content else {}
            refusals = (*self.key_refusals, *stale, *([415] if content else []))
            return self.operation(f"{name}{noun}", successes, *refusals, parameters=[*if_match, key], **sent)

        paths = {
            kind.path: {
                "get": self.operation(
                    f"list{kind.collection.title()}",
                    {"200": _success(page)},
                    parameters=_query(inputs.LIST_QUERY),
                ),
                "post": self.operation(
                    f"create{noun}",
                    {"201": _success(created, "Location", *etag)},
                    415,
                    *self.key_refusals,
                    parameters=[
                        key | {"required": True},
                        *_query(inputs.CREATE_QUERY),
                    ],
                    requestBody=body,
                ),
            },
            one: {
                "get": self.operation(f"read{noun}", shown),
                "put": change("update", shown, body),
                "delete": change("delete", deleted),
            },
            f"{one}/history": {"get": self.operation(f"read{noun}History", {"200": _success(history)})},
        }
        if kind.deployed:
            running = _record({"revision": INTEGER} | SETTINGS) | {"nullable": True}
            applied = {"200": _success(_record(dict.fromkeys(ENVIRONMENTS, running)))}
            paths[f"{one}/deploy"] = {"post": self.operation(f"redeploy{noun}", shown)}
            paths[f"{one}/applied"] = {"get": self.operation(f"readApplied{noun}", applied)}
        if kind.has_secret:
            paths[one]["patch"] = change("amend", shown, body)
            paths[f"{one}/charge"] = {
                "post": change("charge", shown, {"required": True, **_content(inputs.CHARGE)})
            }
            paths[f"{one}/rotate"] = {"post": change("rotate", {"200": _success(created)})}
        return paths

    def other_paths(self) -> Json:
        names = {"200": _success(NAMES)}
        found = _record({"status": TEXT, "resultList": _array(_record({"id": TEXT, "name": TEXT}))})
        old_refusal = {"description": "Refused, with a plain message", **_content(_ref("LegacyError"))}
        legacy = self.operation("findProxyByName", {"200": _success(found)}, deprecated=True)
        legacy["responses"] |= dict.fromkeys(("400", "401", "402", "403", "503"), old_refusal)
        grant = _record(
            {"grant_type": {"type": "string", "enum": ["client_credentials"]}},
            {"client_id": TEXT, "client_secret": TEXT},
        )
        token = _record({"access_token": TEXT, "token_type": TEXT, "expires_in": INTEGER})
        return {
            "/projects": {"get": self.operation("listProjects", names)},
            "/projects/{project}/environments": {
                "get": self.operation("listEnvironments", names, parameters=_query(inputs.ENVIRONMENTS_QUERY))
            },
            "/projects/{project}/notifications": {
                "get": self.operation(
                    "listNotifications", names, parameters=_query(inputs.NOTIFICATIONS_QUERY)
                )
            },
            "/search": {"get": self.operation("search", names, parameters=_query(inputs.SEARCH_QUERY))},
            LEGACY_PATH: {"get": legacy},
            TOKEN_PATH: {
                "post": self.operation(
                    "issueToken",
                    {"200": _success(token)},
                    security=[],
                    requestBody={"required": True, **_content(grant, FORM)},
                )
            },
        }
