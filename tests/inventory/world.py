"""An API in memory, shared with a colleague, behind a network that loses things."""

import json
import random
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext
from conformance.driver.driver import Driver
from conformance.driver.violations import Violation
from conformance.errors import NoEvidence
from conformance.history.delivery import Delivery, Mishap
from conformance.inventory import ledger, sweeping
from conformance.inventory.caps import Caps
from conformance.inventory.inventory import Inventory, places
from conformance.options import Options
from conformance.spec import loading
from conformance.suites.api.preflight import preflight
from conformance.transport.halting import Halt

RUN = "cftest00"
PRIVATE = "private-"
"""Every object of the colleague's holds a value that starts with this."""
FAULTS = ("lost on the way", "answer lost", "502 after", "503 after")


class Killed(BaseException):
    pass


@dataclass(frozen=True)
class Traits:
    named: bool = False
    """The id is the name. Otherwise it is the lowest free number."""
    echoes: bool = True
    read: bool = True
    list: str | None = "filtered"
    upserts: bool = False

    def document(self):
        note = {
            "create": {"request": "POST /notes", "json": {"name": "{marker}", "text": "{text}"}},
            "update": {"request": "PATCH /notes/{id}", "json": {"text": "{text}"}},
            "delete": "DELETE /notes/{id}",
        }
        note |= {} if self.named else {"id": "body.id"}
        note |= {"read": "GET /notes/{id}"} if self.read else {}
        if self.list:
            query = {"query": {"name": "{marker}"}} if self.list == "filtered" else {}
            note["list"] = {"request": "GET /notes", "items": "body.items", **query}
        return {
            "base_url": "http://127.0.0.1:9",
            "contract": {"extends": "ietf", "refusals": {"unavailable": {"status": 503}}},
            # So that every poll makes one try, however busy the machine is.
            "timeouts": dict.fromkeys(("list", "settle", "ready"), 1e-9),
            "callers": {"owner": {"bearer": "the-shared-account"}},
            "resources": {"note": note},
        }


@dataclass
class Note:
    fields: dict
    marker: str | None
    """Of the call that made it; None for the colleague's."""


class World:
    """It is the transport of every driver that is made within `connected`."""

    def __init__(self, directory, traits=None, seed=0):
        self.directory, self.traits, self.random = directory, traits or Traits(), random.Random(seed)
        self.document = self.traits.document()
        self.notes, self.keys, self.sent, self.harm, self.records = {}, {}, [], [], []
        self.fault_rate = self.colleague_rate = self.match_rate = 0
        self.script = []
        """Faults for the next writes, ahead of any random ones."""
        self.kill_in = None
        self.marker = None
        """Of the call under way, for objects whose own fields will not tell."""
        self.untraceable, self.unanswered = set(), set()
        self.cut_off = set()
        """The markers of invalid creates that were under way at a kill."""
        self.markers, self._serial, self._looked, self._ledgers = [], count(), False, None
        self._lock = threading.Lock()

    @property
    def ours(self):
        return {key: note.marker for key, note in self.notes.items() if note.marker}

    @property
    def source(self):
        return loading.from_document(self.document, "target.toml")

    # The network

    def perform(self, exchange, seconds, burst):
        with self._lock:
            exchange.sent = time.monotonic()
            if exchange.method == "POST" and self.kill_in in (0, 1):
                self.unanswered.add(self._marker_of(exchange))
            self._maybe_die()
            # No client can guard the moment between finding an id free and writing to it.
            if not self._looked and self.random.random() < self.colleague_rate:
                self.colleague_acts()
            fault = self.random.choice(FAULTS) if self.random.random() < self.fault_rate else None
            if self.script and exchange.method != "GET":
                fault = self.script.pop(0)
            self.sent.append((exchange.method, urlsplit(exchange.url).path))
            if exchange.method == "POST" and fault:
                self.unanswered.add(self._marker_of(exchange))
            arrives = fault != "lost on the way" and exchange.delivery is not Delivery.CUT
            status, body = self.serve(exchange) if arrives else (0, None)
            self._looked = exchange.method == "GET" and status == 404
            if exchange.method == "POST" and self.kill_in == 0 and b'"name":"cf' not in exchange.request_body:
                self.cut_off.add(self.marker)
            self._maybe_die()
            if fault in FAULTS[:2]:
                exchange.mishap, exchange.error = Mishap.BROKEN, "the connection was closed"
            elif exchange.delivery.forgoes_response:
                exchange.unread_status = status
            else:
                exchange.status, body = (int(fault[:3]), {}) if fault else (status, body)
                exchange.content, exchange.answered = json.dumps(body).encode(), time.monotonic()
        return False

    def close(self):
        pass

    def _maybe_die(self):
        if self.kill_in is None:
            return
        self.kill_in -= 1
        if self.kill_in < 0:
            if self._ledgers is None:
                self._ledgers = {path: path.read_bytes() for path in self.directory.glob("*.jsonl")}
            raise Killed

    # The server

    def serve(self, exchange):
        address, sent = urlsplit(exchange.url), _parsed(exchange.request_body)
        key = address.path.removeprefix("/notes").strip("/")
        if sent is None:
            return 400, {}
        if not key and exchange.method == "POST":
            return self._create(exchange, sent)
        if not key:
            name = dict(parse_qsl(address.query)).get("name")
            items = [each.fields for each in self.notes.values() if name in (None, each.fields.get("name"))]
            return 200, {"items": items}
        if key not in self.notes:
            if exchange.method == "PATCH" and self.traits.upserts:
                self.untraceable.add(self.marker)
                return 200, self._store(sent, self.marker, key)
            return 404, {}
        if exchange.method != "GET" and self.notes[key].marker is None:
            self.harm.append(f"{exchange.method} {self.notes[key].fields}")
        if exchange.method == "DELETE":
            del self.notes[key]
            return 200, {}
        self.notes[key].fields |= sent
        return 200, self.notes[key].fields

    def _create(self, exchange, sent):
        key, marker = exchange.request_headers.get("idempotency-key"), self._marker_of(exchange)
        self.markers.append(marker)
        if key in self.keys:
            return self.keys[key]
        theirs = [each.fields for each in self.notes.values() if each.marker is None]
        if self.traits.named and sent.get("name") in self.notes:
            return 409, {}
        if theirs and self.random.random() < self.match_rate:
            self.untraceable.add(marker)
            fields = self.random.choice(theirs) | {"message": f"{marker} matches an existing note"}
        else:
            fields = self._store(sent, marker)
        answer = 201, dict(fields) if self.traits.echoes else {"id": fields["id"]}
        self.keys |= {key: answer} if key else {}
        return answer

    def _marker_of(self, exchange):
        name = str((_parsed(exchange.request_body) or {}).get("name"))
        return name if name.startswith("cf") else self.marker

    def _store(self, fields, marker, key=None):
        if key is None and self.traits.named:
            key = str(fields.get("name"))
        key = key or next(str(number) for number in count(1) if str(number) not in self.notes)
        self.notes[key] = Note(fields | {"id": key}, marker)
        return self.notes[key].fields

    def add_theirs(self, **fields):
        private = f"{PRIVATE}{next(self._serial)}"
        return self._store({"name": f"theirs-{next(self._serial)}", "text": private} | fields, None)["id"]

    def colleague_acts(self):
        theirs = [key for key, note in self.notes.items() if note.marker is None]
        if len(theirs) > 3:
            del self.notes[self.random.choice(theirs)]
        marker = self.random.choice(self.markers[-3:] or [f"{RUN}0000000"])
        mentions = [{}, {"about": marker}, {"name": f"{marker}-copy"}, {"copy_of": {"name": marker}}]
        self.add_theirs(**self.random.choice(mentions))

    def reset(self):
        """Staging is wiped, and people get the old ids."""
        self.notes.clear()
        self.keys.clear()
        for _ in range(4):
            self.colleague_acts()

    # Runs and sweeps

    @contextmanager
    def connected(self):
        def pause(halt, seconds=0, *, essential=False, check=Halt.pause):
            self.sleep(seconds)
            check(halt, essential=essential)

        with (
            mock.patch("conformance.transport.sender.Http11", lambda *_: self),
            mock.patch("conformance.inventory.sweeping.Driver", self._driver),
            mock.patch("time.sleep", self.sleep),
            mock.patch.object(Halt, "pause", pause),
        ):
            yield self

    def sleep(self, seconds):
        pass

    def _driver(self, *arguments, **keywords):
        driver = Driver(*arguments, **keywords)
        driver.add_archive(lambda records: self.records.extend((driver, record) for record in records))
        return driver

    def run(self, *scenarios, prepared=None):
        """The lines that name what stays, or None if it was killed."""
        source = self.source
        target = source.target()
        driver = self._driver(source, target, RUN)
        book = ledger.Ledger(self.directory, RUN, target.base_url, places(target))
        self.inventory = Inventory(driver, book, Caps(None, None))
        context, remains = RunContext(Options(concurrency=1), driver, self.inventory), None
        with self._mortal():
            try:
                with suppress(NoEvidence):
                    for index in range(len(target.setup)):
                        self.inventory.steps.take(index)
                    preflight(context)
                    if prepared:
                        prepared()
                    for scenario in scenarios:
                        with context.scope() as scope, suppress(NoEvidence, Violation):
                            scenario(Api(scope, "note"))
                remains = self.inventory.clear(through_lists=True)
            finally:
                self.inventory.close(remains)
        return remains and remains.left

    def sweep(self, run=None):
        """Like `run`. By a run's id, it has no ledger."""
        directory = self.directory / "lost" if run else self.directory
        with self._mortal():
            swept = sweeping.sweep(self.source, Options(ledger_dir=str(directory), concurrency=1), run)
            return [line for each in swept for line in each.failures]
        return None

    @contextmanager
    def _mortal(self):
        """What a killed process does while it unwinds reaches neither the server nor the disk."""
        with suppress(Killed):
            yield
        for path, content in (self._ledgers or {}).items():
            path.write_bytes(content)
        self.kill_in = self._ledgers = None


def _parsed(content):
    with suppress(ValueError):
        document = json.loads(content or b"{}")
        return document if isinstance(document, dict) else None
    return None
