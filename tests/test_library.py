"""A run from Python, and the names that the package promises."""

import asyncio
import importlib
import inspect
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import conformance
from tests.mocks import TARGET, TOKEN, notes
from tests.support import environment, having

ROOT = Path(__file__).parents[1]
APPS = ROOT / "fixtures" / "apps"
PUBLIC = """
    Api Call Caller Edit Event Exchanged Finding Finished HARDENING INFERRED Judged NoEvidence NothingToJudge
    ObjectHandle Parameters Report Requirement Response Result STATED Started Target TargetError UsageError
    Violation examples for_each needs parameters requirement run
"""


@pytest.fixture(autouse=True)
def _own_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def settings(server):
    return tomllib.loads(TARGET.replace("${URL}", server.url).replace("${TOKEN}", TOKEN))


@pytest.mark.unit
def test_the_public_names_are_these_and_are_documented():
    assert sorted(conformance.__all__) == PUBLIC.split()
    pages = "".join(
        (ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("python.md", "extending.md")
    )
    for name in conformance.__all__:
        value = getattr(conformance, name)
        assert re.search(rf"`@?{name}\b", pages), name
        assert not (inspect.isclass(value) or inspect.isfunction(value)) or value.__doc__, name


@pytest.mark.parametrize(("name", "verdict"), [("app", "pass"), ("broken", "fail")])
@pytest.mark.parametrize("module", ["fastapi_notes", "flask_notes"])
def test_an_app_is_judged(module, name, verdict, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(APPS)
    report = conformance.run(APPS / "target.toml", app=getattr(importlib.import_module(module), name))
    assert isinstance(report, conformance.Report)
    assert (report.verdict, report.leftovers) == (verdict, [])
    assert ("idempotency.race" in having(report, "fail")) == (verdict == "fail")
    assert not (tmp_path / "reports").exists()


@pytest.mark.parametrize("form", [dict, lambda document: conformance.Target(**document)])
def test_a_target_built_in_code(form):
    with notes() as server:
        report = conformance.run(form(settings(server)), only="idempotency.repeat")
    assert (report.verdict, report.run.base_url, server.notes) == ("pass", server.url, {})


def test_an_address_takes_the_place_of_one_that_is_not_set():
    with notes() as server:
        document = settings(server) | {"base_url": "${NEVER_SET}"}
        assert conformance.run(document, base_url=server.url, only="idempotency.repeat").verdict == "pass"


def test_events_tell_how_the_run_goes_and_files_are_written_on_request(tmp_path):
    events = []
    with notes() as server:
        report = conformance.run(settings(server), only=["retry"], on_event=events.append, report_dir="out")
    assert [type(events[0]), type(events[-1])] == [conformance.Started, conformance.Finished]
    assert {event.result.name for event in events[1:-1]} == {result.name for result in report.results}
    assert conformance.Report.model_validate_json((tmp_path / "out/report.json").read_bytes()) == report


def test_a_listener_that_raises_leaves_nothing_behind():
    def listener(event):
        if isinstance(event, conformance.Judged):
            raise ZeroDivisionError

    with notes() as server, pytest.raises(ZeroDivisionError):
        conformance.run(settings(server), on_event=listener)
    assert (bool(server.keys), server.notes) == (True, {})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"depth": "slow"}, conformance.UsageError, "depth must be one of"),
        ({"only": "idempotency.raze"}, conformance.UsageError, "did you mean idempotency.race"),
        ({"app": 7}, conformance.UsageError, "app"),
        ({"app": 7, "base_url": "http://127.0.0.1"}, conformance.UsageError, "not both"),
        ({"base_url": "localhost"}, conformance.UsageError, "http://"),
        ({"requirements": [print]}, conformance.UsageError, "@requirement"),
        ({"requirements": None}, conformance.UsageError, "@requirement"),
        ({"only": None}, conformance.UsageError, "only: .* list"),
        ({"only": [1]}, conformance.UsageError, "only: .* string"),
        ({"har": True}, conformance.UsageError, "har: .* string"),
        ({"strict": "no"}, conformance.UsageError, "strict: .* boolean"),
        ({"concurrency": 1.5}, conformance.UsageError, "concurrency: .* integer"),
        ({"on_event": asyncio.sleep}, conformance.UsageError, "on_event"),
        ({"target": "absent.toml"}, conformance.TargetError, "absent.toml"),
        ({"target": {"contract": "ietf"}}, conformance.TargetError, "callers"),
        ({"target": 7}, conformance.UsageError, "a path, a mapping or a Target"),
    ],
)
def test_wrong_input_is_named_and_sends_nothing(arguments, error, message):
    with notes() as server, pytest.raises(error, match=message):
        conformance.run(**{"target": settings(server)} | arguments)
    assert server.seen == []


def test_the_documented_program_runs(tmp_path):
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    (tmp_path / "target.toml").write_bytes((APPS / "target.toml").read_bytes())
    (tmp_path / "notes.py").write_bytes((APPS / "flask_notes.py").read_bytes())
    program = next(
        block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "conformance.run" in block
    )
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", program],
        cwd=tmp_path,
        env=environment(tmp_path),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr, done.stdout.split()[0]) == (0, "", "pass")
