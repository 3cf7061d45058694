"""A setting that is wrong or shows nothing leaves a run incomplete; one that is left out does not."""

import sys

import pytest
import tomlkit

from conformance.report import page
from tests.mocks import notes
from tests.support import conformance, having, outcomes, served

ONLY = [
    "idempotency.repeat",
    "masking.search",
    "masking.reference",
    "deployment.served",
    "versions.concurrent",
]


def judged(server, change, only=ONLY):
    def changed(document):
        document["timeouts"] = {"settle": 1.5, "list": 0.3}
        change(document, document["resources"]["proxy"], document["resources"]["credential"])

    return server.judge(changed, only=only, depth="quick")


def test_each_wrong_setting_is_named_and_accuses_nobody(reference):
    def change(_, proxy, credential):
        proxy["served"] = "GET /egde/{environment}/{project}/{id}"
        proxy["searches"][0]["items"] = "body.hits"
        proxy["references"] += [
            {
                "request": "POST /projects/other/proxies",
                "json": {"nom": "{marker}"},
                "query": {"upstream": "{id}"},
            },
            {"request": "POST /projects/other/proxys", "json": {"name": "{marker}", "upstream": "{id}"}},
        ]
        credential["actions"]["charge"]["effect"] = "body.rotations"
        credential["actions"]["missing"] = {
            "request": "POST /projects/{project}/credentials/{id}/x",
            "effect": "body.id",
        }
        credential["effects"][0]["items"] = "body.data"
        credential["update"]["request"] = credential["update"]["request"].replace("PATCH", "PUT")

    report = judged(reference, change)
    assert {problem.partition(":")[0].removeprefix("resources.") for problem in report.problems} == {
        *("proxy.served", "proxy.searches.0", "proxy.references.1", "proxy.references.2"),
        *("credential.actions.charge", "credential.actions.missing", "credential.effects"),
        "credential.update.merges",
    }
    assert (report.verdict, having(report, "fail", "warn"), report.leftovers) == ("incomplete", set(), [])
    assert reference.state()["objects"] == 0


def test_an_action_without_an_effect_is_not_passed(reference):
    def change(_, __, credential):
        del credential["effects"], credential["actions"]["charge"]["effect"]

    report = judged(reference, change, ["idempotency.repeat"])
    assert report.verdict == "incomplete"
    (problem,) = report.problems
    assert problem.startswith("resources.credential.actions.charge: nothing would show a repeat")


def test_nothing_is_written_to_a_replica_that_is_another_deployment(reference, tmp_path):
    with notes() as other:
        report = judged(
            reference, lambda document, *_: document.update(replicas=[other.url]), ["idempotency.race"]
        )
    assert (report.verdict, having(report, "fail")) == ("incomplete", set())
    assert all(problem.startswith("replicas.0: it does not show") for problem in report.problems)
    assert {method for method, *_ in other.seen} == {"GET"}


def test_a_control_that_does_nothing_is_named_by_check_and_by_a_run(reference, tmp_path):
    text = reference.target.read_text()
    for name in ("access_revoked", "fail_after_commit"):
        text = text.replace(f'{name}", json = {{on = true', f'{name}", json = {{on = false')
    reference.target.write_text(text)
    done = conformance("check", reference.target, cwd=tmp_path)
    assert done.returncode == 3
    assert "controls.access_revoked: with it on" in done.stdout
    assert "controls.fail_after_commit: with it on" in done.stdout
    report = judged(reference, lambda *_: None, ["idempotency.revoked", "idempotency.late_error"])
    assert (report.verdict, set(outcomes(report).values())) == ("incomplete", {"inconclusive"})


def without_optional_settings(document, proxy, credential):
    del (
        document["replicas"],
        document["contract"]["idempotency"]["fingerprint"],
        credential["update"]["merges"],
    )
    del document["controls"]["access_revoked"], document["controls"]["fail_after_commit"]
    for name in ("keyed", "served", "searches", "references", "effects", "actions"):
        proxy.pop(name, None)
        credential.pop(name, None)


def test_without_them_nothing_is_untested_and_check_says_what_each_adds(reference, tmp_path):
    document = reference.document
    without_optional_settings(document, *document["resources"].values())
    reference.target.write_text(tomlkit.dumps(document))
    done = conformance("check", reference.target, cwd=tmp_path)
    assert done.returncode == 0 and "untested" not in done.stdout
    offered = done.stdout.partition("Further settings")[2]
    for words in (
        *("replicas:", "keyed:", "actions:", "effects:", "merges", "served: deployment.served"),
        *("searches: masking.search", "references: masking.reference", "idempotency.fingerprint"),
        *("access_revoked: idempotency.revoked", "fail_after_commit: idempotency.late_error"),
    ):
        assert words in offered


def test_actions_are_judged_where_the_create_takes_no_key(tmp_path):
    def change(document, _, credential):
        del document["resources"]["proxy"]
        credential["keyed"] = []
        # This server demands a key, so the create brings one of its own.
        credential["create"]["headers"] = {"Idempotency-Key": "{marker}"}
        for name in ("environment_down", "environment_slow"):
            del document["controls"][name]

    with served() as server:
        assert judged(server, change, ["idempotency.in_flight"]).verdict == "pass"
    with served("--fault=debit_answered_but_booked") as server:
        report = judged(server, change, ["idempotency.repeat", "idempotency.key_length"])
    assert [result.outcome for result in report.results] == ["fail", "inapplicable"]
    assert "body.charged went on from" in report.results[0].finding.summary


@pytest.mark.parametrize(("faults", "outcome"), [([], "pass"), (["--fault=edge_keeps_old_settings"], "fail")])
def test_served_may_be_a_command(faults, outcome):
    fetch = (
        "import sys, urllib.request as r;"
        "asked = r.Request(sys.argv[1], headers=dict(Authorization=sys.argv[2]));"
        "print(r.build_opener(r.ProxyHandler(dict())).open(asked).read().decode())"
    )

    def change(document, proxy, _):
        address = f"{document['base_url']}/edge/{{environment}}/{{project}}/{{id}}"
        token = f"Bearer {document['callers']['owner']['bearer']}"
        proxy["served"] = {"command": [sys.executable, "-ISc", fetch, address, token]}
        document["deployment"]["environments"] = ["prod"]

    with served(*faults) as server:
        report = judged(server, change, ["deployment.served"])
    assert outcomes(report)["deployment.served", "proxy"] == outcome


def test_a_lost_update_is_told_in_a_few_steps_and_drawn():
    with served("--fault=patches_undo_each_other") as server:
        report = judged(server, lambda *_: None, ["versions.concurrent"])
    (finding,) = (result.finding for result in report.results if result.outcome == "fail")
    assert finding.summary.startswith("a write was lost: no order of events explains that the ")
    assert 2 <= len(finding.story) == len(finding.exchanges) <= 4
    html = page.render(report)
    assert "The timeline, by the order" in html and html.count('<div class="bar ') >= len(finding.story)
