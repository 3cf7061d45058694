import json

import pytest

from conformance.report import baseline
from conformance.report.baseline import ReportError, changed_causes, comparable, load_report
from conformance.report.model import Cause, LegacyForm
from tests.report.samples import report

pytestmark = pytest.mark.unit

RESULT = {"id": "idempotency.mismatch", "subject": "vekil-ş", "level": "must", "outcome": "fail"}
MINIMAL = {"format": 1, "verdict": "fail", "seed": 7, "requests": 4210, "results": [RESULT]}
TEXT = json.dumps(MINIMAL, indent=1, ensure_ascii=False)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        json.dumps(MINIMAL | {"extra": 1, "results": [RESULT | {"extra": 2}]}).encode(),
    ],
    ids=["minimal", "windows", "powershell", "extra fields"],
)
def test_a_report_as_people_save_it(tmp_path, content):
    (tmp_path / "old report.json").write_bytes(content)
    (only,) = load_report(tmp_path / "old report.json").results
    assert (only.subject, only.outcome) == ("vekil-ş", "fail")


UNUSABLE = {
    "empty": b"",
    "cut short": TEXT[:60].encode(),
    "not UTF-8": TEXT.encode("cp1254"),
    "not valid JSON": b"<!doctype html>",
    "not a conformance report": b"[1]",
    "nested too deeply|not valid JSON": b"[" * 200_000,
    "format 2 is newer": b'{"format": 2}',
    "results.0.outcome": TEXT.replace('"outcome": "fail"', '"outcome": "ok"').encode(),
    '"seed" stands twice': TEXT.replace('"seed"', '"seed": 1, "seed"').encode(),
}


@pytest.mark.parametrize("message", UNUSABLE)
def test_an_unusable_file_is_explained(tmp_path, message):
    (tmp_path / "old.json").write_bytes(UNUSABLE[message])
    with pytest.raises(ReportError, match=f"old.json: .*({message})"):
        load_report(tmp_path / "old.json")


def test_a_folder_and_an_oversized_file(tmp_path, monkeypatch):
    with pytest.raises(ReportError, match=r"give the report\.json in it"):
        load_report(tmp_path)
    monkeypatch.setattr(baseline, "MAX_BYTES", 10)
    (tmp_path / "old.json").write_bytes(TEXT.encode())
    with pytest.raises(ReportError, match="at most"):
        load_report(tmp_path / "old.json")


def causes(forms, subject="proxy"):
    pairs = (form.partition(":") for form in forms.split())
    return [
        Cause(cause="bad_request/json", subject=subject, status=int(s), key=k or None) for s, _, k in pairs
    ]


@pytest.mark.parametrize(
    ("before", "after", "listed", "changed"),
    [
        ("400:a", "400:a", "", False),
        ("400:a", "400:A", "", True),
        ("400:a", "400:b", "ab", True),
        ("400:a", "422:a", "a", True),
        ("400:a", "400", "", True),
        ("400", "422", "", True),
        ("400", "400:a", "", False),
        ("400:a 400:b", "400:a", "ab", False),
        ("400:a", "400:a 400:b", "ab", False),
        ("400:a", "400:a 400:b", "", True),
        ("400:a", "400:a 422:a", "a", True),
        ("400:a 400:b", "400:a 400:c", "abc", False),
        ("400:a 400:b", "400:a 400:c", "ac", True),
        ("400:a", "", "", False),
    ],
)
def test_what_counts_as_a_change(before, after, listed, changed):
    changes = changed_causes(report(causes=causes(before)), causes(after), [], {"bad_request": list(listed)})
    assert len(changes) == changed


def test_a_change_names_both_spellings():
    (change,) = changed_causes(report(causes=causes("400:badJson")), causes("422:bad_json"), [], {})
    assert str(change) == 'bad_request/json on proxy was 400 "badJson", and is now 422 "bad_json"'


def legacy(**more):
    usual = {"name": "old", "status": 400, "media_type": "application/json", "fields": ["a", "b"]}
    return [LegacyForm(**usual | more)]


@pytest.mark.parametrize(
    ("now", "changed"),
    [
        ({"fields": ["b", "a"]}, 0),
        ({"fields": ["a"]}, 1),
        ({"status": 404}, 1),
        ({"media_type": "text/html"}, 1),
    ],
)
def test_legacy_forms(now, changed):
    assert len(changed_causes(report(legacy=legacy()), [], legacy(**now), {})) == changed


def test_only_what_both_runs_saw_is_comparable():
    old = report(causes=causes("400:a 400:b") + causes("400:a", "user"), legacy=legacy())
    assert comparable(old, causes("400:a") + causes("400:a", "other"), legacy()) == 2
    assert comparable(old, [], []) == 0
