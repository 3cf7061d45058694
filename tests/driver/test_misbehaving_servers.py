"""A server that hangs, floods or throttles gets a bounded and clear outcome, never a violation or a pass."""

import gzip
import itertools
import socket
import struct
import subprocess
import sys
import time
from email.utils import formatdate

import pytest

from tests.mocks import TARGET, Notes, notes
from tests.support import conformance, environment, having, saved_report

IMPATIENT = TARGET.replace("settle = 0.5", "request = 0.7, throttle = 1.5, settle = 0.5")
MEMORY_CAP_KIB = 700 * 1024
MEASURED = """
import resource, sys
from conformance.cli import main
try:
    main(sys.argv[1:])
finally:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=sys.stderr)
"""
BOMB = gzip.compress(bytes(64 << 20), 1)


def stream(handler, chunk, pause):
    handler.wfile.write(b"HTTP/1.1 201 Created\r\nConnection: close\r\n\r\n")
    while not handler.server.stopping.wait(pause):
        handler.wfile.write(chunk)


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.close_connection = True


MISBEHAVIOUR = {
    "hangs": (lambda handler: handler.server.stopping.wait(), "no whole answer within 0.7 s"),
    "drips": (lambda handler: stream(handler, b" ", 0.05), "no whole answer within 0.7 s"),
    "floods": (lambda handler: stream(handler, bytes(1 << 20), 0), "larger than 16 MiB|no whole answer"),
    "resets": (reset, "no answer"),
    "bombs": (lambda handler: handler.reply(201, BOMB, {"Content-Encoding": "gzip"}), "larger than 16 MiB"),
    "mislabels": (lambda handler: handler.reply(201, b"{}", {"Content-Encoding": "gzip"}), "labelled gzip"),
    "babbles": (lambda handler: handler.wfile.write(b"\x00\xff nonsense\r\n\r\n"), "no answer"),
}


@pytest.mark.parametrize("name", MISBEHAVIOUR)
def test_misbehaviour_on_repeats_is_inconclusive(tmp_path, name):
    misbehave, messages = MISBEHAVIOUR[name]

    class Handler(Notes):
        def intercept(self):
            if self.headers.get("Idempotency-Key") in self.server.keys:
                misbehave(self)
                return True
            return False

    with notes(Handler) as server:
        arguments = [
            "run",
            server.write_target(tmp_path, IMPATIENT),
            "--only=idempotency.repeat",
            "--only=idempotency.mismatch",
        ]
        env = environment(tmp_path, server.variables)
        done = subprocess.run(
            [sys.executable, "-c", MEASURED, *arguments],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            timeout=60,
        )
    assert (done.returncode, server.notes, having(saved_report(tmp_path), "pass")) == (3, {}, set())
    assert any(message in done.stdout for message in messages.split("|"))
    assert int(done.stderr) < MEMORY_CAP_KIB * (1024 if sys.platform == "darwin" else 1)


@pytest.mark.parametrize(
    "body",
    [
        b"[" * 200_000,
        b"[" * 900 + b"]" * 900,
        b"<a>" * 900 + b"</a>" * 900,
        b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>',
        b"9" * 9000,
        b"\xff\xfe\x00",
    ],
    ids=["unclosed", "nested", "nested-xml", "entities", "long-number", "binary"],
)
def test_an_unparsable_body_is_text_without_an_envelope(tmp_path, body):
    class Handler(Notes):
        def intercept(self):
            return not self.authorized() and self.reply(401, body)

    text = TARGET.replace('"ietf"', '{ extends = "ietf", errors.key = "body.error" }')
    with notes(Handler) as server:
        report = server.judge(tmp_path, text, only=["errors.envelope", "errors.no_leak"])
    assert (having(report, "fail"), having(report, "pass")) == ({"errors.envelope"}, {"errors.no_leak"})


def test_markup_and_escapes_stay_text_in_every_output(tmp_path):
    class Handler(Notes):
        def intercept(self):
            repeated = self.headers.get("Idempotency-Key") in self.server.keys
            return repeated and self.reply(400, b"\x1b[2J<script>alert(1)</script>[bold]\x00")

    with notes(Handler) as server:
        done = conformance(
            "run",
            server.write_target(tmp_path),
            "--only=idempotency.repeat",
            cwd=tmp_path,
            env=server.variables,
        )
    files = {
        path.name: path.read_text(encoding="utf-8") for path in (tmp_path / "reports/runs/latest").iterdir()
    }
    assert "[bold]" in done.stdout
    assert not any("\x1b" in text or "\x00" in text for text in (done.stdout, *files.values()))
    assert "&lt;script&gt;" in files["report.html"]
    assert "<script>" not in files["report.html"] + files["junit.xml"]


@pytest.mark.parametrize(
    "retry_after", [lambda: "1", lambda: formatdate(time.time() + 1, usegmt=True), lambda: "soon"]
)
def test_throttling_is_waited_out(tmp_path, retry_after):
    turns = itertools.count()

    class Handler(Notes):
        def intercept(self):
            return next(turns) in (8, 12) and self.reply(429, {}, {"Retry-After": retry_after()})

    with notes(Handler) as server:
        assert server.judge(tmp_path, only=["idempotency.repeat"]).verdict == "pass"
    assert next(turns) > 12


def test_lasting_throttling_is_inconclusive(tmp_path):
    class Handler(Notes):
        def intercept(self):
            repeated = self.headers.get("Idempotency-Key") in self.server.keys
            return repeated and self.reply(429, {}, {"Retry-After": "3600"})

    with notes(Handler) as server:
        report = server.judge(tmp_path, only=["idempotency.repeat", "retry.same_refusal"])
    assert (report.verdict, having(report, "fail"), server.notes) == ("incomplete", set(), {})


@pytest.mark.parametrize("status", [401, 502, 503])
def test_a_target_that_goes_out_of_service_is_not_accused(tmp_path, status):
    class Handler(Notes):
        def intercept(self):
            return len(self.server.keys) > 4 and self.command == "POST" and self.reply(status, b"<html>")

    with notes(Handler) as server:
        report = server.judge(tmp_path, only=["idempotency", "retry"], depth="quick")
    assert (report.verdict, having(report, "fail"), server.notes) == ("incomplete", set(), {})


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_the_rate_holds(tmp_path, workers):
    arrivals = []

    class Handler(Notes):
        def intercept(self):
            arrivals.append(time.monotonic())

    with notes(Handler) as server:
        selection = ("--only=idempotency.race", "--only=idempotency.repeat", "--depth=quick", "--rate=30")
        done = conformance(
            "run", server.write_target(tmp_path), *selection, *workers, cwd=tmp_path, env=server.variables
        )
    assert (done.returncode, len(arrivals) > 40) == (0, True)
    # A lower bound on time, which a slow machine only makes safer.
    assert arrivals[-1] - arrivals[0] >= (len(arrivals) - 3) / 30


def test_a_list_that_says_there_is_more_in_words_of_its_own_is_not_taken_as_read(tmp_path):
    def judged(more, last):
        class Handler(paged("none")):
            def reply(self, status, body, headers=None):
                with self.server.lock:
                    further = len(self.matching()) > 1
                return super().reply(status, body | (more if further else last) if "items" in body else body)

        with notes(Handler) as server:
            return server.judge(tmp_path, only=["idempotency.repeat"], depth="quick").verdict, server.notes

    ways = [
        ({"resume": {"after": "a"}}, {}),
        ({"isLast": False}, {"isLast": True}),
        ({"remaining": 1}, {"remaining": 0}),
        ({"paging": {"pages": 2}}, {"paging": {"pages": 1}}),
        ({"links": [{"rel": "self"}, {"rel": "on"}]}, {"links": [{"rel": "self"}]}),
    ]
    assert [judged(*way) for way in ways] == [("incomplete", {})] * len(ways)


def test_what_else_varies_around_a_list_is_no_further_page(tmp_path):
    class Handler(Notes):
        def list(self):
            readings = sum(path == self.path for _, path, _ in self.server.seen)
            noise = {"everRead": len(self.server.keys), "cached": readings % 2 == 0, "warning": None}
            return super().list() | noise | {"byId": dict.fromkeys(self.server.notes, "x")}

    with notes(Handler) as server:
        assert server.judge(tmp_path, only=["idempotency.repeat", "idempotency.race"]).verdict == "pass"


def paged(way):
    class Handler(Notes):
        """Makes two objects of a repeat, and lists one to a page."""

        def create(self):
            status, note = super().create()
            if (
                sum(
                    headers.get("Idempotency-Key") == self.headers["Idempotency-Key"]
                    for *_, headers in self.server.seen
                )
                == 2
            ):
                self.server.notes[note["id"] + "b"] = note | {"id": note["id"] + "b"}
            return status, note

        def intercept(self):
            if (self.command, self.route) != ("GET", "/notes"):
                return False
            with self.server.lock:
                at, found = int(self.query.get("at", [0])[0]), self.matching()
            following = at + 1 if at + 1 < len(found) else None
            link = following and f"/notes?at={following}" + "".join(
                f"&name={name}" for name in self.query.get("name", [])
            )
            headers = {"Link": f'<{link}>; rel="next"'} if way == "link" and link else {}
            body = {"items": found[at : at + 1]} | {
                "body": {"next": link, "cursor": following},
                "token": {"cursor": following},
            }.get(way, {})
            return self.reply(200, body, headers)

    return Handler


@pytest.mark.parametrize(
    ("way", "setting", "verdict"),
    [
        ("link", "", "fail"),
        ("body", 'next = "body.next",', "fail"),
        ("body", 'next = "body.cursor", cursor = { query = "at" },', "fail"),
        ("none", 'page = { query = "at" }, first_page = 0,', "fail"),
        ("none", 'offset = { query = "at" },', "fail"),
        ("body", "", "fail"),
        ("token", "", "incomplete"),
    ],
)
def test_a_duplicate_on_a_later_page_is_found(tmp_path, way, setting, verdict):
    with notes(paged(way)) as server:
        report = server.judge(
            tmp_path, TARGET.replace('items = "body', f'{setting} items = "body'), only=["idempotency.repeat"]
        )
    assert (report.verdict, server.notes) == (verdict, {})
