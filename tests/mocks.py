"""A small notes API to misbehave with, written apart from the reference server."""

import json
import re
import threading
import tomllib
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from conformance.driver.driver import Driver
from conformance.options import Options
from conformance.spec import loading
from conformance.suites.standard import standard_plan
from tests.support import carried_out

TOKEN = "tok/Zq81+mN4xVb7Lw02Kd"
TARGET = """
base_url = "${URL}"
contract = "ietf"
timeouts = { settle = 0.5, list = 0.3 }

[callers]
owner = { bearer = "${TOKEN}" }

[resources.note]
create = { request = "POST /notes", json = { name = "{marker}", text = "{text}" } }
id = "body.id"
read = "GET /notes/{id}"
list = { request = "GET /notes", query = { name = "{marker}" }, items = "body.items" }
delete = "DELETE /notes/{id}"
"""


def idle_driver(run="cfabc123"):
    """For tests that send nothing."""
    variables = {"URL": "http://127.0.0.1:1", "TOKEN": TOKEN}
    source = loading.from_document(tomllib.loads(TARGET), "target.toml", variables)
    return Driver(source, source.target(), run)


class Notes(BaseHTTPRequestHandler):
    """Keeps the `ietf` contract. Subclasses override `intercept`, or one operation."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    prefix = ""

    def intercept(self):
        """Return True once the request has been answered."""

    def authorized(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def handle_any(self):
        address = urlsplit(self.path)
        self.route, self.query = address.path.removeprefix(self.prefix), parse_qs(address.query)
        length = int(self.headers.get("Content-Length", 0))
        self.content = self.rfile.read(length)
        self.server.seen.append((self.command, self.path, dict(self.headers)))
        if len(self.content) < length or self.intercept():
            return
        with self.server.lock:
            status, body = self.dispatch()
        self.reply(status, body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def dispatch(self):
        if not self.authorized():
            return 401, {"error": "unauthorized"}
        one = re.fullmatch(r"/notes/([^/]+)", self.route)
        if self.route == "/notes":
            return self.create() if self.command == "POST" else (200, self.list())
        if not one or one[1] not in self.server.notes:
            return 404, {"error": "absent"}
        if self.command == "DELETE":
            return self.delete(one[1])
        return (200, self.server.notes[one[1]]) if self.command == "GET" else (405, {"error": "method"})

    def create(self):
        key = self.headers.get("Idempotency-Key") or uuid.uuid4()
        if key in self.server.keys:
            content, note = self.server.keys[key]
            return (201, note) if content == self.content else (422, {"error": "mismatch"})
        try:
            note = json.loads(self.content) | {"id": uuid.uuid4().hex}
        except (ValueError, TypeError):
            return 400, {"error": "malformed"}
        self.server.notes[note["id"]] = note
        self.server.keys[key] = (self.content, note)
        return 201, note

    def matching(self):
        return [
            note
            for note in self.server.notes.values()
            if note["name"] in self.query.get("name", [note["name"]])
        ]

    def list(self):
        return {"items": self.matching()}

    def delete(self, note):
        del self.server.notes[note]
        return 200, {}

    def reply(self, status, body, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
        return True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, handler, tls):
        super().__init__(("127.0.0.1", 0), handler)
        self.notes, self.keys, self.seen, self.lock = {}, {}, [], threading.Lock()
        self.stopping = threading.Event()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}{handler.prefix}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    @property
    def variables(self):
        return {"URL": self.url, "TOKEN": TOKEN}

    def write_target(self, directory, text=TARGET):
        (directory / "target.toml").write_text(text, encoding="utf-8")
        return directory / "target.toml"

    def judge(self, directory, text=TARGET, **options):
        source = loading.read(self.write_target(directory, text), self.variables)
        return carried_out(
            standard_plan(source, Options(**{"seed": 1, "ledger_dir": str(directory / "ledgers")} | options))
        )


@contextmanager
def notes(handler=Notes, tls=None):
    with Server(handler, tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
