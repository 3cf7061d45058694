"""`run`, `check`, `list` and `explain`, as a user types them."""

import json
import shlex
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.mocks import TARGET, Notes, notes
from tests.support import COMMAND, conformance, environment, having, saved_report, served

ROOT = Path(__file__).parents[2]


def test_reference_passes_with_nothing_untested(tmp_path):
    done = conformance("run", cwd=tmp_path)
    report = saved_report(tmp_path)
    assert (done.returncode, done.stderr, report["verdict"]) == (0, "", "pass")
    assert done.stdout.startswith(f"Run {report['run']['id']}")
    assert {result["outcome"] for result in report["results"]} == {"pass", "inapplicable"}
    assert [path.name for path in tmp_path.iterdir()] == ["reports"]


def test_a_failure_is_explained_once_and_its_command_reruns_it(tmp_path):
    done = conformance("run", "--fault=key_ignored_on_route", "--depth=quick", "--no-controls", cwd=tmp_path)
    failed = [result for result in saved_report(tmp_path)["results"] if result["outcome"] == "fail"]
    causes = [result for result in failed if not result["follows"]]
    assert done.returncode == 1
    assert len(failed) > 5
    assert {result["id"] for result in causes} <= {"idempotency.repeat", "idempotency.key_required"}
    assert causes[-1]["rerun"] in done.stdout
    assert conformance(*shlex.split(causes[-1]["rerun"])[1:], cwd=tmp_path).returncode == 1
    assert having(saved_report(tmp_path), "fail") == {causes[-1]["id"]}


def test_a_should_blocks_only_when_strict(tmp_path):
    command = ("run", "--fault=no_challenge", "--only=errors.challenge", "--only=errors.bad_token")
    assert conformance(*command, cwd=tmp_path).returncode == 0
    assert conformance(*command, "--strict", cwd=tmp_path).returncode == 1


def test_a_renamed_key_passes_alone_and_fails_against_the_baseline(tmp_path):
    command = ("run", "--only=errors", "--depth=quick")
    assert conformance(*command, "--report-dir=old", cwd=tmp_path).returncode == 0
    assert (
        conformance(
            *command, "--variant=translated_messages", "--baseline=old/report.json", cwd=tmp_path
        ).returncode
        == 0
    )
    assert "errors.baseline" in having(saved_report(tmp_path), "pass")
    assert (
        conformance(*command, "--fault=error_key_renamed", "--report-dir=new", cwd=tmp_path).returncode == 0
    )
    done = conformance(*command, "--fault=error_key_renamed", "--baseline=old/report.json", cwd=tmp_path)
    keys = [
        next(
            each["key"]
            for each in json.loads((tmp_path / name / "report.json").read_text())["causes"]
            if each["cause"] == "key_completed"
        )
        for name in ("old", "new")
    ]
    assert (done.returncode, having(saved_report(tmp_path), "fail")) == (1, {"errors.baseline"})
    assert len(set(keys)) == 2
    assert all(key in done.stdout for key in keys)
    assert conformance("diff", "old/report.json", "new/report.json", cwd=tmp_path).returncode == 1


def test_what_is_untested_is_incomplete_and_its_lines_can_be_pasted(tmp_path):
    bare = TARGET.replace('"ietf"', '"apinizer"').replace("list = { request", "# list = { request")
    with notes() as server:
        target = server.write_target(tmp_path, bare)
        done = conformance(
            "run",
            target,
            "--only=access",
            "--only=versions",
            "--only=deployment.degraded",
            cwd=tmp_path,
            env=server.variables,
        )
        needs = dict.fromkeys(
            lines for result in saved_report(tmp_path)["results"] for lines in result["needs"]
        )
        assert all(line in done.stdout for lines in needs for line in lines.splitlines())
        target.write_text("\n".join([bare, *needs]))
        checked = conformance(
            "check", target, "--no-controls", cwd=tmp_path, env=server.variables | {"READER_TOKEN": "r"}
        )
    assert len(needs) >= 7
    assert "is a valid target file" in checked.stdout


def test_no_controls_leaves_them_untested_and_skips_excuse_them(reference):
    assert reference.judge(only=["access"], no_controls=True).verdict == "incomplete"
    skip = dict.fromkeys(("access.license", "access.module", "access.api_disabled"), "shared")
    report = reference.judge(lambda document: document.update(skip=skip), only=["access"], no_controls=True)
    assert (report.verdict, having(report, "skipped")) == ("pass", set(skip))


def test_skipping_everything_is_no_pass(reference):
    assert (
        reference.judge(lambda document: document.update(skip={"access": "why"}), only=["access"]).verdict
        == "incomplete"
    )


@pytest.mark.parametrize(("expires", "verdict"), [("2999-01-01", "pass"), ("2001-01-01", "fail")])
def test_a_waiver_holds_until_it_expires(expires, verdict):
    waivers = [{"id": "versions.stale", "reason": "known", "expires": expires}]
    with served("--fault=if_match_ignored") as server:
        report = server.judge(
            lambda document: document.update(waivers=waivers), only=["versions.stale", "versions.current"]
        )
    assert report.verdict == verdict


def test_an_unreachable_target_is_one_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
    (tmp_path / "target.toml").write_text(TARGET)
    done = conformance("run", "target.toml", cwd=tmp_path, env={"URL": url, "TOKEN": "token"})
    assert (done.returncode, done.stdout.count("cannot be reached"), saved_report(tmp_path)["requests"]) == (
        3,
        1,
        3,
    )
    assert len(done.stdout.splitlines()) < 8


def test_a_rejected_owner_is_one_message(tmp_path):
    with notes() as server:
        done = conformance(
            "run", server.write_target(tmp_path), cwd=tmp_path, env=server.variables | {"TOKEN": "wrong"}
        )
    assert (done.returncode, done.stdout.count("rejects the owner"), len(server.seen)) == (3, 1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only=idempotency.missmatch"], "did you mean idempotency.mismatch"),
        (["--only=gateway"], "selects nothing"),
        (["--depth=slow"], "--depth must be one of"),
        (["--rate=0"], "--rate must be"),
        (["--concurrency=0"], "--concurrency must be"),
        (["--baseline=absent.json"], "absent.json"),
        (["--report-dir=target.toml"], "no report can be written"),
        (["--ledger-dir=target.toml"], "no ledger can be written"),
        (["--fault=no_challenge"], "cannot go with TARGET"),
    ],
)
def test_a_wrong_option_exits_2_and_sends_nothing(tmp_path, arguments, message):
    with notes() as server:
        done = conformance(
            "run", server.write_target(tmp_path), *arguments, cwd=tmp_path, env=server.variables
        )
    assert (done.returncode, server.seen) == (2, [])
    assert message in done.stderr


def test_check_names_the_operation_that_fails(tmp_path):
    with notes(Notes) as server:
        target = server.write_target(tmp_path, TARGET.replace("body.items", "body.rows"))
        done = conformance("check", target, cwd=tmp_path, env=server.variables)
    assert (done.returncode, server.notes) == (3, {})
    assert "resources.note.list: a new object is not among the 0 items at body.rows" in done.stdout


@pytest.mark.parametrize("contract", ["apinizer", "alibaba"])
def test_check_foretells_the_cost_of_a_run(tmp_path, contract):
    with served(f"--contract={contract}") as server:
        done = conformance("check", server.target, cwd=tmp_path)
        assert (done.returncode, server.state()["on"]) == (0, [])
        report = server.judge(depth="quick")
    _, requests, _, objects, _ = (
        next(line for line in done.stdout.splitlines() if "quick" in line).replace(",", "").split()
    )
    assert int(requests) == pytest.approx(report.requests, rel=0.35)
    assert int(objects) == pytest.approx(report.objects, rel=0.35)


def test_explain(tmp_path):
    assert "Releases eight copies" in conformance("explain", "idempotency.race", cwd=tmp_path).stdout
    unknown = conformance("explain", "idempotency.raze", cwd=tmp_path)
    assert (unknown.returncode, "did you mean idempotency.race" in unknown.stderr) == (2, True)


def test_the_documented_catalogue_is_current(tmp_path):
    page = conformance("list", "--markdown", cwd=tmp_path).stdout
    assert page == (ROOT / "docs/requirements.md").read_text(encoding="utf-8")


def test_the_catalogue_loads_no_heavy_library():
    script = "import sys, conformance.cli as c; c.main(['list'], standalone_mode=False); print(*sys.modules)"
    loaded = (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        .stdout.splitlines()[-1]
        .split()
    )
    assert "click" in loaded
    assert {"pytest", "hypothesis", "httpx", "httpcore", "pydantic", "schemathesis"}.isdisjoint(loaded)


def test_a_reader_that_leaves_does_not_change_the_exit_code(tmp_path):
    command = [*COMMAND, "run", "--only=versions.stale"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, env=environment(tmp_path), **pipes) as run:
        run.stdout.readline()
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 0)


def test_a_baseline_is_compared_whatever_is_promised_or_selected(tmp_path):
    class Changed(Notes):
        def reply(self, status, body, headers=None):
            return super().reply(403 if status == 401 else status, body, headers)

    with notes() as server:
        (tmp_path / "old.json").write_text(
            server.judge(tmp_path, only=["retry.same_refusal"]).model_dump_json()
        )
    with notes(Changed) as server:
        report = server.judge(tmp_path, only=["idempotency.repeat"], baseline=str(tmp_path / "old.json"))
    assert having(report, "fail") == {"errors.baseline"}


def test_the_skips_offered_for_no_controls_can_be_pasted(reference):
    report = reference.judge(only=["access", "retry.outage"], no_controls=True, depth="quick")
    (lines,) = {lines for result in report.results for lines in result.needs}
    assert set(tomllib.loads(lines)["skip"]) == having(report, "untested")
