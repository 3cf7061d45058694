"""A notes API that gives a freed id to the next note, and that a colleague uses too."""

import itertools
import json
import os
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from conformance.inventory import sweeping
from conformance.options import Options
from conformance.spec import loading
from conformance.suites.catalogue import catalogue
from conformance.suites.client.harness import Invocation
from conformance.suites.client.suite import client_plan
from tests import mocks
from tests.suites.client.commands import python
from tests.support import carried_out

TARGET = mocks.TARGET.replace("settle = 0.5, list = 0.3", "settle = 0.05, list = 0.05")
WITHOUT_LIST = "\n".join(line for line in TARGET.splitlines() if not line.startswith("list"))
TOOLS = """
import http.client, json, os, sys
def send(method, path, body=None, key=None):
    headers = {"Authorization": "Bearer " + os.environ["TOKEN"]} | ({"Idempotency-Key": key} if key else {})
    try:
        connection = http.client.HTTPConnection(os.environ["CONFORMANCE_HOST"])
        connection.request(method, path, body and json.dumps(body), headers)
        answer = connection.getresponse()
        return answer.status, json.loads(answer.read() or "{}")
    except OSError:
        return 599, {}
def call(*arguments):
    for _ in range(3):
        status, body = send(*arguments)
        if status < 500:
            break
    if status >= 400 and status != 404:
        sys.exit(f"got {status}")
    return body
def create(name="orders", key="k"):
    return call("POST", "/notes", {"name": name, "text": "ours"}, '"' + key + '"').get("id")
"""


class Reusing(mocks.Notes):
    def add(self, **note):
        return add(self.server, **note)

    def create(self):
        key = self.headers.get("Idempotency-Key")
        if key not in self.server.keys:
            self.server.keys[key] = self.add(**json.loads(self.content))
        return 201, self.server.keys[key]


def add(server, **note):
    note["id"] = next(str(number) for number in itertools.count(1) if str(number) not in server.notes)
    server.notes[note["id"]] = note
    return note


@dataclass
class Notebook:
    server: mocks.Server
    directory: Path
    target: str

    @property
    def texts(self):
        return sorted(note["text"] for note in self.server.notes.values())

    def sent(self, method):
        return [path for each, path, _ in self.server.seen if each == method]

    def _source(self):
        return loading.read(self.server.write_target(self.directory, self.target), self.server.variables)

    def judge(self, code, *only):
        invocation = Invocation(python(TOOLS + code), os.environ | self.server.variables, 30)
        options = Options(seed=1, depth="quick", ledger_dir=str(self.directory), only=list(only))
        return carried_out(client_plan(self._source(), invocation, options, catalogue()))

    def sweep(self):
        """What it could not sweep."""
        (swept,) = sweeping.sweep(self._source(), Options(ledger_dir=str(self.directory)))
        return swept.failures


@contextmanager
def notebook(directory, handler=Reusing, target=TARGET):
    with mocks.notes(handler) as server:
        yield Notebook(server, directory, target)
