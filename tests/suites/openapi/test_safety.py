"""What generated requests may touch, seen from the server."""

import copy
import json
from urllib.parse import unquote

import pytest

from conformance.spec.loading import TargetError
from tests.suites.openapi.shop import shop, shop_document
from tests.support import outcomes

CONTROL = """
[controls]
unavailable.on = "PUT /admin/mode"
unavailable.off = "DELETE /admin/mode"
"""
REPORTS = '[schema]\nread = ["GET /reports/*"]\n'


def result(report, name="schema.server_error"):
    return next(each for each in report.results if each.id == name)


def test_a_deep_run_writes_only_to_its_own_objects(server, judged):
    before = copy.deepcopy(server.items)
    report = judged(CONTROL, depth="deep")

    assert (report.verdict, report.leftovers, server.items) == ("pass", [], before)
    assert {(seen.headers["authorization"], seen.headers["x-team"]) for seen in server.seen} == {
        ("Bearer owner-token-0123456789", "blue")
    }
    assert not [seen for seen in server.seen if "x-http-method-override" in seen.headers]
    assert not [seen for seen in server.seen if seen.path in ("/admin/mode", "/logout", "/stores/main")]
    writes = [seen for seen in server.seen if seen.method != "GET"]
    assert len({seen.body.replace(report.run.id.encode(), b"") for seen in writes}) > 30
    for seen in writes:
        collection, name = seen.path[:18], seen.path[19:]
        assert (collection, seen.query.keys() & {"id", "store"}) == ("/stores/main/items", set())
        assert len(name) == (0 if seen.method == "POST" else 32)
        body = json.loads(seen.body or "null")
        if seen.method == "POST" or isinstance(body, dict):
            assert body["name"].startswith(report.run.id)
            assert not body.keys() & {"id", "deletionProtection"} and not body.get("storeId")
            assert b"127.0.0.1" not in seen.body


def test_a_generated_path_stays_within_its_segment(server, judged, tmp_path):
    described = shop_document()
    hostile = ["..", "../admin/mode", "%2e%2e", "a/b", ".", "fine"]
    described["paths"]["/reports/{year}"]["parameters"][0]["schema"] = {"type": "string", "enum": hostile}
    (tmp_path / "shop.json").write_text(json.dumps(described))
    judged(REPORTS)
    years = {seen.path.removeprefix("/reports/") for seen in server.seen if seen.path.startswith("/reports")}
    assert "fine" in years
    assert not [year for year in years if not unquote(year).strip(".") or set(unquote(year)) & set("/%")]


def test_the_report_says_what_was_reached_refused_and_not_sent(server, judged):
    server.special = lambda seen: seen.path.startswith("/reports") and (404, {"code": "absent"})
    told = result(judged(CONTROL + REPORTS + 'exclude = ["PUT /stores/{s}/items/{i}"]', depth="quick"))
    notes = told.notes + told.omissions
    assert notes[0].startswith("reached (4): ")
    assert set(notes[1:]) == {
        "only ever refused (1): GET /reports/{year}",
        "not sent, since schema.exclude names them (1): PUT /stores/{store}/items/{id}",
        "not sent, since controls, set-up steps or log-ins use their paths (1): GET /admin/mode",
        "not sent, since the target file does not name them, and a GET can be a command; for those that only "
        'read, put under [schema] the line read = ["GET /reports/*", "GET /logout"] (1): GET /logout',
        "not sent, since they may write, and the target file does not name them; for those that are safe to "
        'send, put under [schema] the line write = ["DELETE /stores/{store}/items", '
        '"POST /stores/{store}/items/{id}/archive", "DELETE /stores/{store}"] (3): '
        "DELETE /stores/{store}/items, POST /stores/{store}/items/{id}/archive, DELETE /stores/{store}",
    }


def test_a_listed_write_goes_to_an_object_of_the_run_and_never_to_a_parent(server, judged):
    report = judged('[schema]\nwrite = ["POST /stores/{store}/items/{id}/archive", "DELETE /stores/{store}"]')
    archived = {seen.path.split("/")[4] for seen in server.seen if seen.path.endswith("archive")}
    deleted = {seen.path for seen in server.seen if seen.method == "DELETE" and "items" not in seen.path}
    assert [len(name) for name in archived] == [32]
    assert deleted
    assert all(path.startswith(f"/stores/{report.run.id}") for path in deleted)


def test_under_a_limit_on_objects_no_write_is_varied(server, judged):
    report = judged("[limits]\ntotal = 5")
    assert report.verdict == "pass"
    assert report.objects == 2


def test_a_misspelt_exclusion_stops_the_run_before_anything_is_sent(server, judged):
    with pytest.raises(TargetError, match=r"schema.exclude names; did you mean GET /reports/\{year\}"):
        judged('[schema]\nexclude = ["GET /report/{year}"]')
    assert not server.seen


@pytest.mark.parametrize(("text", "message"), [(None, "No such file"), ('{"a": 1', "not valid JSON")])
def test_an_unusable_file_stops_the_run_before_anything_is_sent(server, judged, tmp_path, text, message):
    if text:
        (tmp_path / "other.json").write_text(text)
    with pytest.raises(TargetError, match=f"openapi: other.json: {message}"):
        judged(openapi="other.json")
    assert not server.seen


def test_a_document_on_another_origin_gets_no_credentials(judged):
    with shop() as other:
        other.special = lambda seen: (200, shop_document())
        assert judged(openapi=f"{other.url}/shop", depth="quick").verdict == "pass"
    assert [seen.headers.keys() & {"authorization", "x-team"} for seen in other.seen] == [set()]


def test_a_document_that_cannot_be_fetched_is_no_pass(server, judged):
    server.special = lambda seen: seen.path == "/spec" and (404, {})
    report = judged(openapi="/spec")
    assert report.verdict == "incomplete"
    assert report.problems == [f"openapi: /spec: GET {server.url}/spec got 404"]


def test_the_document_of_another_api_is_no_pass(server, judged, tmp_path):
    described = shop_document()
    described["paths"] = {"/reports/{year}": described["paths"]["/reports/{year}"]}
    (tmp_path / "shop.json").write_text(json.dumps(described))
    server.special = lambda seen: seen.path.startswith("/reports") and (404, {"code": "absent"})
    assert result(judged()).outcome == result(judged(REPORTS)).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("lines", "outcome"), [("", "fail"), ('[legacy]\nold = "GET /reports/{marker}"', "pass")]
)
def test_only_a_declared_legacy_operation_may_refuse_without_the_envelope(server, judged, lines, outcome):
    server.special = lambda seen: seen.path.startswith("/reports") and (400, "no")
    assert outcomes(judged(REPORTS + lines, depth="quick"))["schema.envelope", "target"] == outcome


@pytest.mark.parametrize(("always", "outcome"), [(False, "fail"), (True, "inconclusive")])
def test_a_503_is_held_against_an_input_but_not_against_an_outage(server, judged, always, outcome):
    server.special = lambda seen: (
        seen.path.startswith("/reports") and (always or seen.query) and (503, {"code": "down"})
    )
    assert result(judged(REPORTS)).outcome == outcome
