import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from conformance.report import files, junit, markdown, page
from conformance.report.baseline import load_report
from conformance.report.model import Finding
from conformance.report.text import UNSAFE
from tests.report.samples import exchange, hostile, mixed, race, report, result

pytestmark = pytest.mark.unit


@pytest.mark.parametrize("judged", [mixed(), hostile(), report(), report(result(subject="target"))])
def test_every_format_is_written_safely(tmp_path, judged):
    folder = tmp_path / "new földer"
    paths = files.write_all(judged, folder)
    assert [path.name for path in paths] == ["junit.xml", "report.html", "summary.md", "report.json"]
    assert set(folder.iterdir()) == set(paths)
    assert load_report(paths[-1]) == judged
    assert ElementTree.parse(paths[0]).getroot().tag == "testsuites"
    assert not any(UNSAFE.search(path.read_bytes().decode()) for path in paths)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    files.write_all(mixed(), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def fill_the_disk(path, content):
        path.write_text("{")
        raise OSError("no space left")

    monkeypatch.setattr("pathlib.Path.write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        files.write_all(report(), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("outcome", "level", "strict", "tags"),
    [
        ("pass", "must", False, []),
        ("fail", "must", False, ["failure"]),
        ("untested", "must", False, ["error"]),
        ("inconclusive", "must", False, ["error"]),
        ("untested", "should", False, ["skipped"]),
        ("untested", "should", True, ["error"]),
        ("warn", "should", False, ["skipped"]),
        ("warn", "should", True, ["failure"]),
        ("waived", "must", False, ["skipped"]),
    ],
)
def test_junit_outcomes(outcome, level, strict, tags):
    judged = report(result(outcome, level=level), result(id="errors.other"), strict=strict)
    root = ElementTree.fromstring(junit.render(judged))
    assert [child.tag for child in root.find(".//testcase")] == tags
    assert root.get("tests") == "2"
    assert set(root.attrib) == {"name", "time", "tests", "failures", "errors"}
    assert all("time" in each.attrib for tag in ("testsuite", "testcase") for each in root.iter(tag))
    assert (root.get("failures") == root.get("errors") == "0") == (judged.verdict == "pass")


@pytest.mark.parametrize(
    "judged", [report(), report(result("skipped")), report(result(), problems=["crash"])]
)
def test_junit_is_red_when_no_single_result_is(judged):
    assert ElementTree.fromstring(junit.render(judged)).get("errors") == "1"


def test_markdown_holds_a_servers_text_only_as_code():
    html = MarkdownIt().enable("table").render(markdown.render(hostile()))
    assert "alert(1)" in html
    prose = re.sub(r"(?s)<code.*?</code>", "", html)
    assert not re.search("alert|x.test|@all|heading", prose)


def test_markdown_stays_short():
    text = markdown.render(mixed([f"resource{n}" for n in range(100)]))
    assert text.startswith("## API conformance: FAIL")
    assert "| `errors` | 400 |  | 100 |" in text
    assert "3 objects from one key" in text
    assert len(text) < 8000


def test_the_page_escapes_markup():
    html = page.render(hostile())
    assert "&lt;script&gt;alert(1)" in html
    assert not re.search("<script|<img", html)


def test_each_link_of_the_page_has_one_destination():
    html = page.render(mixed())
    ids = re.findall(' id="(.*?)"', html)
    assert len(ids) == len(set(ids)) == 8
    assert set(re.findall('href="#(.*?)"', html)) == set(ids)


def test_the_page_has_the_evidence():
    html = page.render(report(race()))
    for expected in (
        "stated by the contract",
        "5 objects from one key",
        "c-7",
        '"$OWNER_TOKEN"',
        "4.2.0-rc1",
    ):
        assert expected in html.replace("&#34;", '"')


def test_the_page_shows_both_sides_of_a_gateway():
    finding = Finding(summary="sent twice", exchanges=[exchange(), *[exchange(side="origin")] * 2])
    html = page.render(report(result("fail", "gateway.resend", "target", finding=finding)))
    caller, origin = html.partition("What the caller saw")[2].split("What arrived behind the gateway")
    assert (caller.count('class="exchange"'), origin.count('class="exchange"')) == (1, 2)
    assert html.count("curl -") == 1


def test_a_timeline_is_to_scale():
    times = [(10, 20), (15, 30), (20, None)]
    (timeline,) = page.timelines([exchange(raced=True, sent_ms=sent, answered_ms=end) for sent, end in times])
    assert timeline.length_ms == 20
    assert [(bar.left, bar.width) for bar in timeline.bars] == [(0, 50), (25, 75), (50, 50)]


def test_the_timeline_of_a_sequence_shows_overlaps_however_long_the_waits():
    steps = [
        exchange(step="a", sent_ms=sent, answered_ms=end) for sent, end in [(0, 2), (1, 3), (5000, 5001)]
    ]
    (timeline,) = page.timelines(steps)
    assert [(bar.left, bar.width) for bar in timeline.bars] == [(0, 40), (20, 40), (80, 20)]
