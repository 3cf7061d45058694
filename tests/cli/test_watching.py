"""Seeing what a run does, and what becomes of an earlier report."""

import json

import pytest

from tests.mocks import TOKEN, Notes, notes
from tests.support import conformance, run_pytest, saved_report

ONLY = ("--only=idempotency.repeat", "--only=retry.lost_response")


@pytest.mark.parametrize("way", ["command", "workers", "pytest"])
def test_the_har_file_has_every_exchange_and_no_credential(tmp_path, way):
    with notes() as server:
        target, options = server.write_target(tmp_path), [*ONLY, "--har=out/run.har"]
        if way == "pytest":
            prefixed = [option.replace("--", "--conformance-", 1) for option in options]
            run_pytest(tmp_path, f"--conformance-target={target}", *prefixed, env=server.variables)
        else:
            conformance(
                "run", target, *options, *["-n2"] * (way == "workers"), cwd=tmp_path, env=server.variables
            )
    text = (tmp_path / "out/run.har").read_text(encoding="utf-8")
    entries = json.loads(text)["log"]["entries"]
    assert len(entries) == saved_report(tmp_path)["requests"] == len(server.seen)
    assert TOKEN not in text
    told = {
        (entry["request"]["method"], entry["response"]["status"], entry["comment"].split(";")[0])
        for entry in entries
    }
    assert {("POST", 201, "owner create note: accepted"), ("POST", 0, "owner create note: unknown")} <= told


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_the_log_says_what_is_being_done(tmp_path, workers):
    with notes() as server:
        target = server.write_target(tmp_path)
        once, twice = (
            conformance("run", target, *ONLY, *workers, flag, cwd=tmp_path, env=server.variables)
            for flag in ("-v", "-vv")
        )
    for line in ("trying each operation of note", "trying idempotency.repeat[note]", "the verdict is pass"):
        assert once.stderr.count(line) == 1
    assert " POST " not in once.stderr
    assert twice.stderr.count(server.url + "/notes") == saved_report(tmp_path)["requests"]
    assert TOKEN not in twice.stderr


@pytest.mark.parametrize(
    "mistake", ["--no-such-option", "--depth=slow", "--baseline=absent.json", "--fault=any"]
)
def test_a_pass_does_not_outlive_a_wrong_command(tmp_path, mistake):
    with notes() as server:
        command = ("run", server.write_target(tmp_path), ONLY[0], "--report-dir", "out")
        assert conformance(*command, cwd=tmp_path, env=server.variables).returncode == 0
        assert conformance(*command, mistake, cwd=tmp_path, env=server.variables).returncode == 2
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["previous-pass.json"]


def test_the_report_that_is_moved_aside_serves_as_the_baseline(tmp_path):
    class Changed(Notes):
        def reply(self, status, body, headers=None):
            return super().reply(403 if status == 401 else status, body, headers)

    def run(handler, *more):
        with notes(handler) as server:
            target = server.write_target(tmp_path)
            return conformance(
                "run", target, "--only=retry.same_refusal", *more, cwd=tmp_path, env=server.variables
            )

    assert run(Notes).returncode == 0
    assert run(Changed, "--baseline=reports/runs/latest/report.json").returncode == 1
    assert run(Changed, "--baseline=reports/runs/latest/previous-pass.json").returncode == 1
    assert run(Notes, "--baseline=reports/runs/latest/previous-pass.json").returncode == 0
