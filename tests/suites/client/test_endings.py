"""However a run ends, the command is ended and its objects go, or a sweep deals with them."""

import errno
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from conformance.inventory import namesakes
from conformance.inventory.ledger import Ledger
from conformance.suites.client import privacy
from tests.suites.client.commands import python
from tests.suites.client.notebooks import TOOLS, Reusing, add, notebook
from tests.support import COMMAND, as_under_a_terminal, environment

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and process groups")
CHEAP = "client.distinct_keys"
UNIQUE = "create(os.environ['CONFORMANCE_RUN'])"
# The command and a child of its own hold a pipe open for as long as either lives.
LINGERS = """
import signal
os.open(os.environ['PIPE'], os.O_WRONLY)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    signal.pause()
signal.signal(signal.SIGTERM, signal.SIG_DFL)
"""


@pytest.fixture
def pipe(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setenv("PIPE", str(tmp_path / "pipe"))
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        os.set_blocking(reader.fileno(), True)
        yield reader


def started(book, code):
    target = book.server.write_target(book.directory, book.target)
    return subprocess.Popen(
        [*COMMAND, "client", target, f"--ledger-dir={book.directory}", "--", *python(TOOLS + code)],
        cwd=book.directory,
        env=environment(book.directory, book.server.variables),
        stdout=subprocess.PIPE,
        preexec_fn=as_under_a_terminal,
    )


@pytest.mark.parametrize("name", ["SIGHUP", "SIGQUIT"])
def test_a_signal_with_the_output_closed_ends_the_group_and_cleans(tmp_path, pipe, name):
    code = f"{LINGERS}create(); os.kill(os.getppid(), signal.{name}); signal.pause()"
    with notebook(tmp_path) as book, started(book, code) as run:
        run.stdout.close()
        assert run.wait(30) == 3
    assert (pipe.read(), book.texts, len(book.sent("POST"))) == (b"", [], 1)


def test_a_create_that_the_ledger_cannot_hold_is_not_sent(tmp_path, pipe, monkeypatch):
    write = Ledger.claim

    def fills_up(ledger, claim):
        if claim.marker == "second":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(ledger, claim)

    monkeypatch.setattr(Ledger, "claim", fills_up)
    with notebook(tmp_path) as book:
        report = book.judge(f"{LINGERS}create(); create('second', 'b'); signal.pause()", CHEAP)
    assert "the ledger cannot be written" in str(report.problems)
    assert (pipe.read(), book.texts, len(book.sent("POST")), report.leftovers) == (b"", [], 1, [])


def test_a_crash_between_a_create_and_its_record_still_cleans(tmp_path, pipe, monkeypatch):
    monkeypatch.setattr(privacy, "learn_answer", lambda *_: 1 / 0)
    with notebook(tmp_path) as book:
        report = book.judge(f"{LINGERS}create(); signal.pause()", CHEAP)
    assert "crashed" in report.problems[0]
    assert (pipe.read(), book.texts, len(book.sent("POST")), report.leftovers) == (b"", [], 1, [])


@contextmanager
def killed(directory, code="create()", *, during="POST", lands=True):
    """A run that was killed while a request of its command was at the target."""
    arrived, dead = threading.Event(), threading.Event()

    class Stalls(Reusing):
        def intercept(self):
            if self.command != during or arrived.is_set():
                return False
            if lands:
                self.dispatch()
            arrived.set()
            return dead.wait(30) and self.reply(500, {})

    with notebook(directory, Stalls) as book:
        add(book.server, name="older", text="theirs")
        with started(book, code) as run:
            assert arrived.wait(30)
            run.send_signal(signal.SIGKILL)
        dead.set()
        yield book


def test_a_run_that_was_killed_during_a_create_is_swept(tmp_path):
    with killed(tmp_path) as book:
        assert book.texts == ["ours", "theirs"]
        assert (book.sweep(), book.texts) == ([], ["theirs"])


def test_more_candidates_than_open_creates_are_all_left_and_named(tmp_path):
    with killed(tmp_path) as book:
        add(book.server, name="orders", text="ours")
        (left,) = book.sweep()
        del book.server.notes["2"]
        assert book.sweep() == [left]
    assert (left.startswith("note orders: may exist, but 2 new objects"), book.sent("DELETE")) == (True, [])


@pytest.mark.parametrize(
    ("text", "fresh_seconds", "says"), [("theirs", 600, "other values"), ("ours", 0, "may be anyone's")]
)
def test_a_namesake_is_not_taken_for_a_create_that_never_landed(
    tmp_path, monkeypatch, text, fresh_seconds, says
):
    monkeypatch.setattr(namesakes, "FRESH_SECONDS", fresh_seconds)
    with killed(tmp_path, lands=False) as book:
        theirs = add(book.server, name="orders", text=text)
        assert says in book.sweep()[0]
        del book.server.notes[theirs["id"]]
        book.server.notes["1"]["name"] = "orders"
        assert (book.sweep(), book.sent("DELETE")) == ([], [])


def test_an_id_from_a_ledger_is_not_enough(tmp_path, monkeypatch):
    with killed(tmp_path, "call('DELETE', '/notes/' + create())", during="DELETE") as book:
        heir = add(book.server, name="orders", text="theirs")
        assert "other values" in book.sweep()[0]
        heir["text"] = "ours"
        monkeypatch.setattr(namesakes, "FRESH_SECONDS", 0)
        assert "may be anyone's" in book.sweep()[0]
        heir["name"] = "other"
        assert (book.sweep(), book.sent("DELETE")) == ([], ["/notes/2"])


def test_a_name_that_holds_the_run_is_swept_at_any_time(tmp_path, monkeypatch):
    monkeypatch.setattr(namesakes, "FRESH_SECONDS", 0)
    with killed(tmp_path, UNIQUE) as book:
        assert (book.sweep(), book.texts) == ([], ["theirs"])


def test_a_create_without_a_name_is_named_as_possibly_left(tmp_path):
    with killed(tmp_path, "call('POST', '/notes', {'text': 'ours'})") as book:
        (left,) = book.sweep()
    assert ("its name could not be read" in left, book.sent("DELETE")) == (True, [])
