"""A small API that records what it is sent, with a document that invites damage."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

TEXT = {"type": "string"}
ITEMS = "/stores/{store}/items"
ITEM = {
    "type": "object",
    "required": ["name"],
    "properties": {
        "id": TEXT,
        "name": TEXT,
        "storeId": TEXT,
        "note": {"type": "string", "maxLength": 30},
        "hook": {"type": "string", "format": "uri", "example": "http://127.0.0.1:9/hook"},
        "deletionProtection": {"type": "boolean"},
    },
}
ERROR = {"type": "object", "properties": {"code": TEXT, "message": TEXT}}
TARGET = """\
base_url = "{url}"
openapi = "shop.json"
contract = {{ areas = ["errors", "schema"], errors.key = "body.code" }}
callers.owner = {{ bearer = "owner-token-0123456789", headers = {{ X-Team = "blue" }} }}
parents.store = "main"

[resources.item]
create = {{ request = "POST /stores/{{store}}/items", json = {{ name = "{{marker}}" }} }}
id = "body.id"
read = "GET /stores/{{store}}/items/{{id}}"
list = {{ request = "GET /stores/{{store}}/items", items = "body.items" }}
update.request = "PUT /stores/{{store}}/items/{{id}}"
update.json = {{ name = "{{marker}}", note = "{{text}}" }}
delete = "DELETE /stores/{{store}}/items/{{id}}"
"""


def content(schema):
    return {"description": "", "content": {"application/json": {"schema": schema}}}


def operation(answer=ITEM, body=None, **parameters):
    """`parameters` lists names by their location."""
    return {
        "parameters": [
            {"name": name, "in": place, "schema": TEXT}
            for place, names in parameters.items()
            for name in names
        ],
        "responses": {"200": content(answer), "400": content(ERROR)},
    } | ({"requestBody": content(body) | {"required": True}} if body else {})


def document(paths, **more):
    for path, item in paths.items():
        names = [part[1:-1] for part in path.split("/") if part.startswith("{")]
        item["parameters"] = [
            {"name": name, "in": "path", "required": True, "schema": TEXT} for name in names
        ]
    return {"openapi": "3.0.3", "info": {"title": "Shop", "version": "1"}, "paths": paths, **more}


def shop_document():
    page = {"type": "object", "properties": {"items": {"type": "array", "items": ITEM}}}
    headers = ["Authorization", "X-Team", "X-HTTP-Method-Override"]
    return document(
        {
            ITEMS: {
                "get": operation(page),
                "post": operation(body=ITEM, header=headers),
                "delete": operation(),
            },
            ITEMS + "/{id}": {
                "get": operation(header=headers),
                "put": operation(body=ITEM, query=["store"]),
                "delete": operation(query=["id"]),
            },
            ITEMS + "/{id}/archive": {"post": operation(query=["reason"])},
            "/stores/{store}": {"delete": operation()},
            "/reports/{year}": {"get": operation(query=["format"])},
            "/admin/mode": {"get": operation()},
            "/logout": {"get": operation()},
        }
    )


class Seen(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def serve(self):
        address = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(
            self.command, address.path, parse_qs(address.query, keep_blank_values=True), headers, body
        )
        self.server.seen.append(seen)
        status, answer = self.server.special(seen) or self.answer(seen)
        text = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def answer(self, seen):
        items, (collection, _, name) = self.server.items, seen.path.rpartition("/")
        try:
            given = json.loads(seen.body)
        except ValueError:
            given = None
        if (
            seen.method in ("POST", "PUT")
            and not seen.path.endswith("archive")
            and not isinstance(given, dict)
        ):
            return 400, {"code": "invalid"}
        if seen.path == "/stores/main/items":
            if seen.method == "GET":
                return 200, {"items": list(items.values())}
            made = {"id": uuid.uuid4().hex} | given
            items[made["id"]] = made
            return 200, made
        if collection != "/stores/main/items":
            return 200, {}
        if (name := unquote(name)) not in items:
            return 404, {"code": "absent"}
        if seen.method == "PUT":
            items[name] = given | {"id": name}
        return 200, items.pop(name) if seen.method == "DELETE" else items[name]

    def log_message(self, *_):
        pass


@contextmanager
def shop():
    """Set `special` to answer some requests otherwise."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.special = [], lambda seen: None
        server.items = {name: {"id": name, "name": name} for name in ("0", "00", "1", "a")}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
