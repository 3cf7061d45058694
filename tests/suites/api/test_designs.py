"""A legal design passes once its target file says so, and the same design with a fault does not."""

import pytest

from tests.mocks import TARGET, TOKEN, Notes, notes
from tests.suites.api import designs
from tests.suites.api.designs import under
from tests.support import having


def judged(handler, directory, text=None, **options):
    with notes(handler) as server:
        report = server.judge(directory, text or handler.target, **{"depth": "quick"} | options)
        return report, server


@pytest.mark.parametrize(
    ("design", "shown"),
    [
        (
            designs.WantsItAllBack,
            {"versions.required", "versions.stale", "versions.race", "versions.sequence"},
        ),
        (designs.SettingsApart, {"versions.stale", "versions.race", "versions.concurrent"}),
        (designs.Deferred, {"idempotency.repeat", "idempotency.race", "retry.lost_response"}),
        (designs.Filtered, {"access.not_found", "retry.same_refusal"}),
        (designs.InBase64, {"idempotency.repeat", "idempotency.mismatch"}),
        (designs.Uploads, {"idempotency.repeat", "idempotency.mismatch", "retry.cut_request"}),
        (designs.NamedByKey, {"idempotency.repeat", "idempotency.mismatch", "idempotency.sequence"}),
        (designs.Sessions, {"errors.bad_token", "idempotency.new_login"}),
        (designs.NameWithoutPassword, {"errors.bad_token", "errors.no_leak"}),
    ],
)
def test_a_legal_design_is_judged_and_not_accused(design, shown, tmp_path):
    report, server = judged(design, tmp_path, depth="standard" if design is designs.Filtered else "quick")
    unsound = [each for each in report.results if each.outcome in ("fail", "warn", "inconclusive")]
    assert [(each.id, each.reason or each.finding.summary) for each in unsound] == []
    assert shown <= having(report, "pass")
    assert (report.problems, server.notes) == ([], {})


@pytest.mark.parametrize(
    ("design", "broken"),
    [
        (designs.SettingsUnguarded, "versions.stale"),
        (designs.DeferredTwice, "idempotency.repeat"),
        (designs.KeysPerSession, "idempotency.new_login"),
    ],
)
def test_a_fault_in_such_a_design_is_caught(design, broken, tmp_path):
    report, server = judged(design, tmp_path, only=[broken])
    assert (having(report, "fail", "warn"), server.notes) == ({broken}, {})
    assert TOKEN not in report.model_dump_json()
    assert not any(
        name.partition("=")[2] in report.model_dump_json()
        for name in map(str, server.keys)
        if name.startswith("session=")
    )


def test_an_object_that_was_made_without_its_marker_is_deleted_once_that_is_proven(tmp_path):
    report, server = judged(
        designs.IgnoresOtherBodies, tmp_path, only=["retry.same_refusal"], depth="standard"
    )
    assert any(headers.get("Content-Type") == "text/plain" for *_, headers in server.seen)
    assert (report.verdict, server.notes) == ("pass", {})


def test_an_id_that_is_given_out_again_after_a_while_is_left_alone(tmp_path):
    report, server = judged(
        designs.RecyclesIdsLater, tmp_path, only=["versions.concurrent"], depth="standard"
    )
    assert {note["name"] for note in server.notes.values()} == {"theirs"}
    assert "touched" not in server.keys
    assert not having(report, "fail")


TWO = TARGET + TARGET[TARGET.index("[resources") :].replace("note]", "other]")


def test_no_key_goes_to_a_resource_that_opted_out(tmp_path):
    text = TARGET.replace("[resources.note]", '[resources.note]\nareas = ["retry"]')
    report, server = judged(Notes, tmp_path, text, only=["retry.same_refusal"])
    assert report.verdict == "pass"
    assert {"Authorization", "Idempotency-Key"} & {
        name for *_, headers in server.seen for name in headers
    } == {"Authorization"}


def test_a_resource_has_a_contract_of_its_own(tmp_path):
    text = TWO + "[resources.other.contract]\nrefusals.key_mismatch = { status = 409 }\n"
    report, _ = judged(Notes, tmp_path, text, only=["idempotency.mismatch"])
    assert {each.subject: each.outcome for each in report.results} == {"note": "pass", "other": "fail"}


def test_a_caller_plays_no_part_on_the_other_resources(tmp_path):
    text = TWO.replace(
        "[resources.note]", 'peer = { bearer = "x" , resources = ["other"] }\n[resources.note]'
    )
    report, _ = judged(Notes, tmp_path, text, only=["idempotency.other_caller"])
    assert {each.subject: each.outcome for each in report.results} == {
        "note": "inapplicable",
        "other": "inconclusive",
    }


class KeepsItsSecret(Notes):
    def create(self):
        status, note = super().create()
        note["secret"] = "s3cr3t-" + note.get("id", "")[::-1]
        return status, note


def test_a_secret_is_judged_without_keys(tmp_path):
    text = under('areas = ["errors"]', TARGET + 'secret = "body.secret"\n')
    report, _ = judged(KeepsItsSecret, tmp_path, text, only=["idempotency.secret_once"])
    assert having(report, "fail") == {"idempotency.secret_once"}


class OneKeyForAll(Notes):
    def reply(self, status, body, headers=None):
        return super().reply(status, {"error": "failed"} if status >= 400 else body)


@pytest.mark.parametrize(
    ("named", "outcome"),
    [
        ("", "fail"),
        (
            "\n".join(
                f'refusals.{name} = {{ status = "4xx", key = "failed" }}'
                for name in ("bad_request", "not_found")
            ),
            "pass",
        ),
    ],
)
def test_undeclared_causes_may_share_a_key_only_if_the_contract_names_it_for_both(named, outcome, tmp_path):
    text = under(f'errors.key = "body.error"\nareas = ["errors"]\n{named}')
    report, _ = judged(OneKeyForAll, tmp_path, text, only=["errors.distinct_keys"])
    assert [each.outcome for each in report.results] == [outcome]


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (('"body.id"', '"body.uuid"'), 'write id = "body.id"'),
        (('"body.id"', '"body.text"'), 'write id = "body.id"'),
        (('"body.items"', '"body.data"'), 'write items = "body.items"'),
        (('items = "body.items"', 'items = "body.items", id = "uuid"'), 'in the list, write id = "id"'),
    ],
)
def test_a_wrong_selector_is_answered_with_the_right_one(mistake, advice, tmp_path):
    report, _ = judged(Notes, tmp_path, TARGET.replace(*mistake), only=["idempotency.repeat"])
    assert report.verdict == "incomplete"
    assert advice in report.results[0].reason


def test_a_key_that_is_elsewhere_is_not_put_down_to_the_api_alone(tmp_path):
    class Coded(Notes):
        def reply(self, status, body, headers=None):
            return super().reply(status, {"code": body["error"]} if status >= 400 else body)

    report, _ = judged(Coded, tmp_path, under('errors.key = "body.kode"'), only=["errors.envelope"])
    assert "if the key is meant to be at body.code, correct errors.key" in report.results[0].finding.summary
