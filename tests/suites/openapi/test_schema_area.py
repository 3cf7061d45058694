"""The schema area against the reference server."""

import pytest

from conformance.reference.faults import FAULTS
from conformance.suites.catalogue import catalogue
from tests.support import conformance, having, saved_report, served

SCHEMA = {name for name in catalogue() if name.startswith("schema.")}
PLANTED = {name: fault.breaks for name, fault in FAULTS.items() if fault.breaks in SCHEMA}


def test_each_requirement_has_a_fault():
    assert set(PLANTED.values()) == SCHEMA


def test_the_correct_server_passes_and_is_left_empty():
    with served("--openapi") as server:
        report = server.judge(only=["schema"])
        assert having(report, "pass") == SCHEMA
        assert server.state()["objects"] == 0


@pytest.mark.parametrize("fault", PLANTED)
def test_a_fault_on_an_undeclared_operation_fails_its_requirement_alone(fault):
    with served("--openapi", f"--fault={fault}") as server:
        report = server.judge(only=["schema", "errors.envelope", "errors.correlation"], depth="quick")
    assert having(report, "fail") == {PLANTED[fault]}
    finding = next(result.finding for result in report.results if result.outcome == "fail")
    assert "GET /projects/{project}/environments" in finding.summary


def test_workers_are_given_the_document(tmp_path):
    arguments = ["--openapi", "--fault=undeclared_operation_500", "--only=schema", "--depth=quick", "-n2"]
    assert conformance("run", *arguments, cwd=tmp_path).returncode == 1
    report = saved_report(tmp_path)
    assert having(report, "pass") == SCHEMA - {"schema.server_error"}


def test_without_a_document_schemathesis_is_not_loaded(tmp_path):
    arguments = ["--only=schema", "--only=errors.challenge"]
    done = conformance("run", *arguments, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "conformance.engine.run" in done.stderr
    assert "schemathesis" not in done.stderr
    assert having(saved_report(tmp_path), "inapplicable") == SCHEMA
