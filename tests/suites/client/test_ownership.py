"""Targets on which a create may really be an update of someone else's object."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.suites.client.commands import judged, python
from tests.support import Served

TARGET = """
base_url = "http://127.0.0.1:{port}"
contract = "ietf"
callers.owner.bearer = "the-owners-token"
[resources.thing]
read = "GET /things/{{id}}"
delete = "DELETE /things/{{id}}"
"""
BY_NAME = 'create = "PUT /things/{marker}"\nupdate = "PUT /things/{id}"'
BY_EMAIL = (
    'create = { request = "POST /things", json = { name = "{marker}", email = "{text}" } }\nid = "body.id"\n'
)
SEND = """
import http.client, json, os
def send(method, path, **body):
    connection = http.client.HTTPConnection(os.environ["CONFORMANCE_HOST"])
    connection.request(method, path, json.dumps(body), {"Content-Type": "application/json"})
    assert connection.getresponse().status == 200
"""


class Upserts(BaseHTTPRequestHandler):
    def answer(self):
        things, name = self.server.things, self.path.removeprefix("/things").strip("/")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if self.command in ("PUT", "POST"):
            name = name or body["email"]
            things[name] = body | {"id": name}
        found = things.get(name) if name else list(things.values())
        if self.command == "DELETE":
            things.pop(name, None)
        self.send_response(404 if found is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps(found).encode())

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def store(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Upserts) as server:
        server.things = {"old": {"id": "old", "name": "theirs"}}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def judge(resource, calls):
            (tmp_path / "target.toml").write_text(TARGET.format(port=server.server_port) + resource)
            return judged(Served(tmp_path / "target.toml"), python(SEND + calls), "client.distinct_keys")

        yield server.things, judge
        server.shutdown()


def test_a_put_to_a_new_name_is_a_create_and_is_cleaned(store):
    things, judge = store
    report = judge(BY_NAME, "send('PUT', '/things/new'); send('PUT', '/things/new', note='again')")
    assert (report.problems, report.objects, list(things)) == ([], 1, ["old"])


def test_a_put_to_a_taken_name_is_stopped(store):
    things, judge = store
    assert "named old was there before" in judge(BY_NAME, "send('PUT', '/things/old')").problems[0]
    assert things["old"]["name"] == "theirs"


def test_an_allowed_put_to_a_taken_name_is_not_deleted(store):
    things, judge = store
    report = judge(
        f'{BY_NAME}\n[client]\nallow = ["PUT /things/old"]', "send('PUT', '/things/old', name='mine')"
    )
    assert (report.problems, things["old"]["name"]) == ([], "mine")


@pytest.mark.parametrize("listing", ['list = "GET /things"', ""])
def test_a_create_that_answers_with_an_older_object_does_not_get_it_deleted(store, listing):
    things, judge = store
    report = judge(BY_EMAIL + listing, "send('POST', '/things', name='mine', email='old')")
    assert list(things) == ["old"]
    assert "thing old" in str([*report.problems, *report.leftovers])
