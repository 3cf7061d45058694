"""The run inside a user's pytest project, alone and with workers."""

import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.mocks import notes
from tests.support import conformance, environment, having, outcomes, run_pytest, saved_report, served

ROOT = Path(__file__).parents[2]
SELECTION = ("--only=access", "--only=retry", "--only=deployment.degraded", "--depth=quick", "--seed=3")


def prefixed(options):
    return [option.replace("--", "--conformance-", 1) for option in options]


def test_without_a_target_the_plugin_adds_nothing(tmp_path):
    (tmp_path / "test_own.py").write_text(
        "import sys\n"
        "LIGHT = ('pytest_plugin', 'pytest_plugin.entry', 'options', 'version')\n"
        "def test_own():\n"
        "    loaded = {name for name in sys.modules if name.startswith('conformance')}\n"
        "    assert loaded == {'conformance', *(f'conformance.{name}' for name in LIGHT)}\n"
    )
    done = run_pytest(tmp_path, "-q")
    assert re.fullmatch(r"\.\s+\[100%\]\n1 passed in \S+\n", done.stdout)
    assert not (tmp_path / "reports").exists()


@contextmanager
def remote_worker(directory):
    """execnet's socket server, in a directory and with a state folder of its own."""
    directory.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    with subprocess.Popen(
        command, cwd=directory, env=environment(directory), stdout=subprocess.PIPE, text=True
    ) as worker:
        try:
            worker.stdout.readline()
            yield f"--tx=socket={address}"
        finally:
            worker.kill()


@pytest.mark.parametrize(
    "faults", [[], ["--fault=license_checked_after_write", "--fault=last_environment_unchecked"]]
)
def test_every_way_of_running_gives_the_same_outcomes(tmp_path, faults):
    found = []
    with served(*faults) as server, ExitStack() as stack:
        remote = [stack.enter_context(remote_worker(tmp_path / name)) for name in ("one", "two")]
        in_pytest = [f"--conformance-target={server.target}", *prefixed(SELECTION)]
        for way in (
            lambda: conformance("run", server.target, *SELECTION, cwd=tmp_path),
            lambda: conformance("run", server.target, *SELECTION, "-n2", cwd=tmp_path),
            lambda: conformance("run", server.target, *SELECTION, *remote, cwd=tmp_path),
            lambda: run_pytest(tmp_path, *in_pytest),
            lambda: run_pytest(tmp_path, *in_pytest, "-n2"),
        ):
            (tmp_path / "reports/runs/latest/report.json").unlink(missing_ok=True)
            found.append((way().returncode, outcomes(saved_report(tmp_path)), server.state()))
    assert found == [(1 if faults else 0, found[0][1], {"on": [], "objects": 0})] * 5


def test_a_wrong_target_file_exits_2(tmp_path):
    (tmp_path / "target.toml").write_text("base_url = 7")
    done = run_pytest(tmp_path, "--conformance-target=target.toml")
    assert (done.returncode, "target.toml: base_url" in done.stdout + done.stderr) == (2, True)


def test_deselected_requirements_are_not_passed(tmp_path, reference):
    done = run_pytest(
        tmp_path, f"--conformance-target={reference.target}", "--conformance-only=versions", "-k", "stale"
    )
    assert (done.returncode, having(saved_report(tmp_path), "pass")) == (
        3,
        {"versions.stale", "versions.stale_delete"},
    )


def test_the_users_own_failing_test_still_fails_the_run(tmp_path, reference):
    (tmp_path / "test_own.py").write_text("def test_own():\n    assert False\n")
    done = run_pytest(
        tmp_path, f"--conformance-target={reference.target}", "--conformance-only=versions.stale"
    )
    assert (done.returncode, saved_report(tmp_path)["verdict"]) == (1, "pass")


@pytest.mark.parametrize(
    ("faults", "exit_code", "outcome"),
    [([], 0, "pass"), (["--fault=unconditional_write_dropped"], 1, "fail")],
)
def test_the_documented_requirement_joins_the_verdict(tmp_path, faults, exit_code, outcome):
    example = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(encoding="utf-8"), re.DOTALL
    )[1]
    (tmp_path / "conftest.py").write_text(example)
    with served(*faults) as server:
        done = run_pytest(tmp_path, f"--conformance-target={server.target}", "--conformance-only=house")
    assert (done.returncode, having(saved_report(tmp_path), outcome)) == (exit_code, {"house.fresh_reads"})
    assert "house.fresh_reads" in (tmp_path / "reports/runs/latest/junit.xml").read_text()


BROKEN = '''
import os
from conformance import examples, needs, parameters, requirement
from hypothesis import strategies

@requirement("house.small")
@examples(number=strategies.integers(0, 10**6))
def small(api, number):
    """Numbers are small."""
    assert number < 17, f"{number} is large"

@requirement("house.crashes")
def crashes(api):
    """It has a bug."""
    raise KeyError("oops")

@requirement("house.dies", needs=[needs.control("api_disabled")], weight=0)
@examples(first=parameters())
def dies(api, first):
    """Its worker is killed."""
    api.make(first)
    with api.control("api_disabled"):
        if api.name == "proxy":
            os._exit(9)
'''


def test_a_failure_is_shrunk_and_keeps_its_first_evidence(tmp_path, reference):
    (tmp_path / "conftest.py").write_text(BROKEN)
    options = prefixed(["--only=house.small", "--only=house.crashes", "--seed=1"])
    done = run_pytest(tmp_path, f"--conformance-target={reference.target}", *options)
    report = saved_report(tmp_path)
    small = report["results"][0]
    assert (done.returncode, having(report, "inconclusive")) == (1, {"house.crashes"})
    assert small["finding"]["example"] == {"number": "17"}
    assert int(small["first_finding"]["example"]["number"]) > 17


def test_a_dead_worker_is_inconclusive_and_leaves_nothing(tmp_path, reference):
    (tmp_path / "conftest.py").write_text(BROKEN)
    options = prefixed(["--only=house.dies", "--only=idempotency.retention"])
    done = run_pytest(tmp_path, f"--conformance-target={reference.target}", *options, "-n2")
    report = saved_report(tmp_path)
    assert (done.returncode, having(report, "inconclusive"), having(report, "pass")) == (
        3,
        {"house.dies"},
        {"idempotency.retention"},
    )
    assert reference.state() == {"on": [], "objects": 0}


@pytest.mark.parametrize(
    ("option", "own_test"), [("--setup-plan", ""), ("--collect-only", ""), ("-q", "import nothing_here")]
)
def test_a_session_that_runs_no_test_sends_nothing(tmp_path, monkeypatch, option, own_test):
    (tmp_path / "test_own.py").write_text(own_test)
    with notes() as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        done = run_pytest(tmp_path, f"--conformance-target={server.write_target(tmp_path)}", option)
    assert (done.returncode, server.seen) == (2 if own_test else 0, [])
