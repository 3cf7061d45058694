"""The model pipelines pass, and each flawed copy breaks its rule."""

import sys
import tomllib

import pytest

from conformance.suites.catalogue import catalogue
from tests.suites.client.commands import MODEL, PIPELINES, TOOLS, judged, python, result
from tests.support import conformance, having, saved_report

FLAWS = tomllib.loads((PIPELINES / "flaws.toml").read_text())
RULES = {name for name in catalogue() if name.startswith("client.")}


def test_the_model_passes_strictly(tmp_path):
    done = conformance("client", "--strict", "--", sys.executable, "-S", PIPELINES / "model.py", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert having(saved_report(tmp_path), "pass") == RULES - {"client.new_signature"}


def test_a_signature_over_host_verifies_and_xml_refusals_are_understood(rpc):
    rules = ["new_signature", "same_key", "final_refusal", "key_mismatch", "retries", "correlation"]
    report = judged(rpc, python((PIPELINES / "signed.py").read_text()), *(f"client.{name}" for name in rules))
    assert {each.outcome for each in report.results} == {"pass"}
    assert rpc.state()["objects"] == 0


def test_every_rule_has_a_flawed_copy():
    assert {flaw["breaks"] for flaw in FLAWS.values()} == RULES


@pytest.mark.parametrize("name", FLAWS)
def test_a_flawed_copy_breaks_its_rule(name, management, rpc):
    flaw = FLAWS[name]
    text, server = (
        ((PIPELINES / flaw["pipeline"]).read_text(), rpc) if "pipeline" in flaw else (MODEL, management)
    )
    assert text.count(flaw["replace"]) == 1
    report = judged(server, python(text.replace(flaw["replace"], flaw["with"])), flaw["breaks"], strict=True)
    assert report.verdict == "fail", report.problems
    assert flaw["says"] in result(report, flaw["breaks"]).finding.summary
    assert server.state()["objects"] == 0


def test_two_alike_operations_are_not_taken_for_a_retry(management):
    twins = (
        TOOLS
        + 'for _ in "ab": call("POST", PROXIES, {"name": "twin"}, {"Idempotency-Key": str(uuid.uuid4())})'
    )
    report = judged(management, python(twins), "client.same_key", "client.degraded_write")
    assert {each.outcome for each in report.results} == {"pass"}


def test_a_401_may_be_retried_with_a_new_token(management):
    renewing = TOOLS + (
        "if send('GET', PROXIES, None, {}).status == 401:\n"
        "    call('GET', PROXIES, headers={'Authorization': 'Bearer renewed'})"
    )
    assert judged(management, python(renewing), "client.final_refusal", stand_in=True).verdict == "pass"


def test_a_fixed_key_is_new_to_the_target_in_every_run(management):
    fixed = python(TOOLS + "uuid.uuid4 = lambda: 'release-42'\ncreate('fixed')")
    for _ in range(2):
        report = judged(management, fixed, "client.distinct_keys")
        assert (report.verdict, report.objects) == ("pass", 2)


def test_a_fixed_key_under_a_signature_is_explained_or_signed_anew(rpc):
    fixed = python((PIPELINES / "signed.py").read_text().replace("str(uuid.uuid4())", "'release-42'"))
    report = judged(rpc, fixed, "client.distinct_keys")
    assert report.verdict == "incomplete"
    assert "CONFORMANCE_RUN" in report.problems[0]
    assert judged(rpc, fixed, "client.distinct_keys", stand_in=True).verdict == "pass"
