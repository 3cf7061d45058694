import datetime

import pytest

from conformance.report.verdict import apply_waivers, verdict
from conformance.spec.target import Waiver
from tests.report.samples import result

pytestmark = pytest.mark.unit

TODAY = datetime.date(2027, 1, 4)
KNOWN = ["errors.envelope", "versions.race"]


@pytest.mark.parametrize(
    ("outcome", "level", "usual", "strict"),
    [
        ("pass", "must", "pass", "pass"),
        ("fail", "must", "fail", "fail"),
        ("warn", "should", "pass", "fail"),
        ("waived", "must", "pass", "pass"),
        ("skipped", "must", "pass", "pass"),
        ("inapplicable", "must", "pass", "pass"),
        ("untested", "must", "incomplete", "incomplete"),
        ("inconclusive", "must", "incomplete", "incomplete"),
        ("untested", "should", "pass", "incomplete"),
        ("inconclusive", "should", "pass", "incomplete"),
    ],
)
def test_an_outcome_beside_a_pass(outcome, level, usual, strict):
    results = [result(), result(outcome, level=level)]
    assert [verdict(results, strict=on, problems=[]) for on in (False, True)] == [usual, strict]


@pytest.mark.parametrize("outcomes", [[], ["skipped", "inapplicable"], ["waived"], ["warn"]])
def test_something_must_have_held(outcomes):
    assert verdict([result(outcome) for outcome in outcomes], strict=False, problems=[]) == "incomplete"


def test_shoulds_alone_can_pass():
    assert verdict([result(level="should")], strict=False, problems=[]) == "pass"


def test_a_problem_spoils_a_pass_but_does_not_hide_a_failure():
    assert verdict([result()], strict=False, problems=["crash"]) == "incomplete"
    assert verdict([result("fail")], strict=False, problems=["crash"]) == "fail"


def waiver(**more):
    return Waiver(**{"id": "errors.envelope", "reason": "ACME-1", "expires": TODAY} | more)


@pytest.mark.parametrize(
    ("given", "before", "after", "state"),
    [
        ({}, "fail", "waived", "used"),
        ({}, "warn", "waived", "used"),
        ({"id": "errors"}, "fail", "waived", "used"),
        ({"resource": "proxy"}, "fail", "waived", "used"),
        ({"expires": TODAY - datetime.timedelta(1)}, "fail", "fail", "expired"),
        ({"id": "errors.env"}, "fail", "fail", "unmatched"),
        ({"resource": "prxy"}, "fail", "fail", "unmatched"),
        ({"id": "versions.race"}, "fail", "fail", "unused"),
        ({"id": "versions"}, "fail", "fail", "unused"),
        ({}, "pass", "pass", "passing"),
        ({}, "inconclusive", "inconclusive", "unused"),
        ({}, "untested", "untested", "unused"),
    ],
)
def test_waiver(given, before, after, state):
    judged = result(before)
    (note,) = apply_waivers([judged], [waiver(**given)], TODAY, KNOWN)
    assert (judged.outcome, note.state) == (after, state)
    assert judged.reason == ("ACME-1" if after == "waived" else "")


def test_a_waiver_for_one_resource_leaves_the_others():
    results = [result("fail"), result("fail", subject="user")]
    apply_waivers(results, [waiver(resource="user")], TODAY, KNOWN)
    assert [judged.outcome for judged in results] == ["fail", "waived"]


def test_overlapping_waivers_are_both_in_use():
    notes = apply_waivers([result("fail")], [waiver(), waiver(id="errors")], TODAY, KNOWN)
    assert [note.state for note in notes] == ["used", "used"]
