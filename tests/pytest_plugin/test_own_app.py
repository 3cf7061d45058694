"""A team judges its own app from its own test suite."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support import conformance, having, run_pytest, saved_report

ROOT = Path(__file__).parents[2]
APPS = ROOT / "fixtures" / "apps"
TARGET = "--conformance-target=target.toml"
FEW = ("--conformance-only=idempotency.repeat", "--conformance-only=idempotency.race")
AS_APP = """
import pytest

@pytest.fixture(scope="session")
def conformance_app():
    from {module} import {name}
    return {name}
"""
SERVER = """
import os, pytest
from conformance.transport.hosting import serve

@pytest.fixture(scope="session", autouse={autouse})
def server():
    from {module} import {name}
    with serve({name}) as url:
        os.environ["NOTES_URL"] = url
        yield url
"""
AS_ADDRESS = (
    SERVER.replace("{autouse}", "False")
    + """
@pytest.fixture(scope="session")
def conformance_base_url(server):
    return server
"""
)
APPS_AND_VERDICTS = pytest.mark.parametrize(
    ("module", "name", "code"),
    [(module, *each) for module in ("fastapi_notes", "flask_notes") for each in (("app", 0), ("broken", 1))],
)


@pytest.fixture
def project(tmp_path):
    shutil.copytree(APPS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "tests").mkdir()
    (tmp_path / "pytest.ini").write_text("[pytest]\npythonpath = .\n")
    return tmp_path


def conftest(project, text, module="flask_notes", name="app", **more):
    (project / "tests/conftest.py").write_text(text.format(module=module, name=name, **more))


def address_from_variable(project):
    target = project / "target.toml"
    target.write_text('base_url = "${NOTES_URL}"\n' + target.read_text())


def expect(done, project, code):
    report = saved_report(project)
    assert (done.returncode, report["verdict"]) == (code, ("pass", "fail")[code]), done.stdout + done.stderr
    assert (report["leftovers"], "idempotency.race" in having(report, "fail")) == ([], code == 1)


@APPS_AND_VERDICTS
def test_the_app_option(project, module, name, code):
    expect(conformance("run", "target.toml", f"--app={module}:{name}", cwd=project), project, code)
    assert not having(saved_report(project), "untested", "inconclusive")


@APPS_AND_VERDICTS
@pytest.mark.parametrize("fixture", [AS_APP, AS_ADDRESS], ids=["conformance_app", "conformance_base_url"])
def test_each_fixture_without_a_warning(project, fixture, module, name, code):
    conftest(project, fixture, module, name)
    done = run_pytest(project, TARGET, *FEW, "-W", "error")
    expect(done, project, code)
    assert (done.stderr, "warning" in done.stdout.lower()) == ("", False)


def test_the_documented_fixture(project):
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    shutil.copy(project / "flask_notes.py", project / "notes.py")
    (project / "conftest.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    expect(run_pytest(project, TARGET, *FEW), project, 0)


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_an_autouse_fixture_starts_the_server_and_sets_its_variable(project, workers):
    conftest(project, SERVER, autouse=True)
    address_from_variable(project)
    (project / "tests/test_own.py").write_text("def test_own():\n    pass\n")
    done = run_pytest(project, TARGET, *FEW, *workers, "-W", "error")
    expect(done, project, 0)
    assert "3 passed" in done.stdout


def test_a_fixture_that_the_projects_own_tests_asked_for_is_still_there(project):
    conftest(project, SERVER, autouse=False)
    address_from_variable(project)
    (project / "tests/test_own.py").write_text("def test_own(server):\n    pass\n")
    expect(run_pytest(project, TARGET, *FEW), project, 0)


def test_workers_share_an_app_of_the_command_and_leave_a_fixtures_to_one(project):
    expect(conformance("run", "target.toml", "--app=flask_notes:broken", "-n2", cwd=project), project, 1)
    conftest(project, AS_APP, name="broken")
    expect(run_pytest(project, TARGET, *FEW, "-n2", "-W", "error"), project, 1)


def test_a_narrower_autouse_fixture_does_not_cut_in(project):
    conftest(project, AS_APP + "@pytest.fixture(autouse=True)\ndef wipe():\n    raise KeyError\n")
    expect(run_pytest(project, TARGET, *FEW), project, 0)


def test_stopping_at_the_first_failure_and_running_it_again(project):
    conftest(project, AS_APP, name="broken")
    first = run_pytest(project, TARGET, "--conformance-only=idempotency", "-x")
    assert (first.returncode, "1 failed" in first.stdout, saved_report(project)["leftovers"]) == (1, True, [])
    failed = json.loads((project / ".pytest_cache/v/cache/lastfailed").read_text())
    assert list(failed) == ["conformance::idempotency.race[note]"]

    again = run_pytest(project, TARGET, "--lf")
    assert "1 failed" in again.stdout
    assert (again.returncode, having(saved_report(project), "pass", "fail")) == (1, {"idempotency.race"})
    conftest(project, AS_APP)
    mended = run_pytest(project, TARGET, "--lf")
    assert (mended.returncode, "1 passed" in mended.stdout) == (3, True)


@pytest.mark.parametrize("workers", [[], ["-n2"]])
@pytest.mark.parametrize(
    ("fixture", "message"),
    [
        ("", "base_url: this setting is required"),
        (AS_APP.replace('scope="session"', ""), 'must have scope="session"'),
        (AS_APP.replace("return {name}", "return 7"), "app"),
        (AS_ADDRESS.replace("return server", "pass"), "gave None"),
    ],
    ids=["no fixture", "wrong scope", "no app", "no address"],
)
def test_a_mistake_exits_2_with_its_cause(project, fixture, message, workers):
    conftest(project, fixture)
    done = run_pytest(project, TARGET, *FEW, *workers)
    output = done.stdout + done.stderr
    assert (done.returncode, message in output, "Traceback" in output) == (2, True, False), output


def test_a_fixture_that_fails_is_shown_once_and_the_run_is_incomplete(project):
    conftest(project, AS_APP, module="absent")
    done = run_pytest(project, TARGET)
    assert (done.returncode, "1 error" in done.stdout) == (3, True)
    assert saved_report(project)["problems"] == ["a fixture failed, so nothing was sent"]


@pytest.mark.parametrize("app", ["absent:app", "flask_notes:absent", "flask_notes"])
def test_an_app_that_cannot_be_imported_is_a_clear_error(project, app):
    done = conformance("run", "target.toml", "--app", app, cwd=project)
    assert (done.returncode, len(done.stderr.splitlines()), "Traceback" in done.stderr) == (2, 1, False)


def test_two_fixtures_that_give_different_apps_are_an_error(project):
    for folder, name in (("right", "app"), ("wrong", "broken")):
        (project / "tests" / folder).mkdir()
        (project / "tests" / folder / "conftest.py").write_text(
            AS_APP.format(module="flask_notes", name=name)
        )
    done = run_pytest(project, TARGET, *FEW)
    assert (done.returncode, "tests/right, conformance_app in tests/wrong" in done.stdout) == (2, True)
    chosen = run_pytest(project, "tests/wrong", TARGET, *FEW)
    assert (chosen.returncode, "Rerun:    pytest tests/wrong --conf" in chosen.stdout) == (1, True)


UNRULY = """
import logging, os, flask
from flask_notes import app

logging.basicConfig(level=logging.DEBUG)
STUCK = os.path.exists("stuck")
os.chdir("tests")

@app.before_request
def crash():
    if STUCK and flask.request.method == "DELETE":
        raise KeyError("its-own-secret")

@app.after_request
def greet(response):
    response.set_cookie("sid", "its-own-cookie")
    return response
"""


def test_an_unruly_app_moves_no_file_and_its_leftovers_can_be_swept(project):
    (project / "unruly.py").write_text(UNRULY)
    (project / "stuck").touch()
    app = ("target.toml", "--app=unruly:app", "--ledger-dir=ledgers")
    done = conformance("run", *app, "--only=idempotency.repeat", "--depth=quick", cwd=project)
    assert (done.returncode, bool(saved_report(project)["leftovers"])) == (3, True)
    assert (list((project / "tests").iterdir()), "its-own-cookie" in done.stderr) == ([], False)
    (project / "stuck").unlink()
    swept = conformance("sweep", *app, cwd=project)
    assert (swept.returncode, "Run cf" in swept.stdout, list(project.glob("ledgers/*.jsonl"))) == (
        0,
        True,
        [],
    )
