"""However a run or a check ends, controls go off and objects go."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from conformance.engine.accumulator import Accumulator
from tests.mocks import TARGET, Notes, notes
from tests.support import COMMAND, as_under_a_terminal, environment, saved_report

OUTAGE = (
    TARGET.replace('"ietf"', '{ extends = "ietf", refusals.unavailable.status = 503 }')
    + """
[controls.unavailable]
on = "POST /ops/on"
off = "POST /ops/off"
delay = 1
"""
)


class Switchable(Notes):
    def intercept(self):
        if self.route.startswith("/ops/"):
            self.server.down = self.route == "/ops/on"
            self.server.switched.set()
            return self.reply(200, {})
        return self.server.down and self.reply(503, {})


@pytest.fixture
def server():
    with notes(Switchable) as running:
        running.down, running.switched = False, threading.Event()
        yield running


def during_the_outage(server, tmp_path, command, **streams):
    server.write_target(tmp_path, OUTAGE)
    process = subprocess.Popen(
        command,
        cwd=tmp_path,
        env=environment(tmp_path, server.variables),
        preexec_fn=as_under_a_terminal,
        start_new_session=True,
        **{"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | streams,
    )
    assert server.switched.wait(120)
    return process


RUN = [*COMMAND, "run", "target.toml", "--only=retry.outage"]
PYTEST = [
    sys.executable,
    "-m",
    "pytest",
    "--conformance-target=target.toml",
    "--conformance-only=retry.outage",
]


@pytest.mark.parametrize(
    ("command", "number"),
    [
        (RUN, signal.SIGQUIT),
        (RUN, signal.SIGUSR1),
        ([*RUN, "-n2"], signal.SIGHUP),
        (PYTEST, signal.SIGHUP),
        ([*COMMAND, "check", "target.toml"], signal.SIGALRM),
    ],
)
def test_any_signal_to_the_whole_group(server, tmp_path, command, number):
    with during_the_outage(server, tmp_path, command) as process:
        for _ in range(2):
            os.killpg(process.pid, number)
    assert (process.returncode, server.down, server.notes) == (3, False, {})


def test_a_terminal_that_has_closed(server, tmp_path):
    ours, theirs = os.openpty()
    with during_the_outage(server, tmp_path, [*RUN, "-v"], stdout=theirs, stderr=theirs) as process:
        os.close(ours)
        os.close(theirs)
    assert (process.returncode, saved_report(tmp_path)["verdict"]) == (0, "pass")
    assert (server.down, server.notes) == (False, {})


def test_a_crash_of_the_suite(server, tmp_path, monkeypatch):
    monkeypatch.setattr(Accumulator, "add", lambda *_: 1 / 0)
    report = server.judge(
        tmp_path, OUTAGE.replace("delay = 1", ""), only=["retry.outage", "idempotency.repeat"]
    )
    assert (report.verdict, server.down, server.notes) == ("incomplete", False, {})
    assert {"crashed" in result.reason for result in report.results} == {True}
