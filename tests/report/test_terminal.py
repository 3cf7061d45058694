import io
import tomllib

import pytest
from rich.console import Console

from conformance.report import digest, terminal
from conformance.report.model import Finding
from conformance.report.text import UNSAFE
from tests.report.samples import RERUN, exchange, hostile, mixed, race, report, result


def shown(judged, width=80, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, newline="")
    terminal.render(judged, Console(file=stream, width=width, force_terminal=False))
    stream.seek(0)
    return stream.read()


def test_the_table_fits_and_the_verdict_is_last():
    lines = shown(mixed()).splitlines()
    assert " ".join(lines[0].split()) == "area pass fail warn waived skipped n/a untested inconclusive"
    assert lines[2].split() == ["errors", "8", "2"]
    assert lines[-1] == "FAIL: A violation was observed. (seed 7, 4210 requests, 5.2 s, run k3x9ab)"


def test_one_fault_is_diagnosed_once():
    text = shown(mixed())
    assert text.count("3 objects from one key") == 1
    assert "Also on:  credential" in text
    assert text.count("retry.lost_response") == 1
    assert text.count("< 409 requestInProgress [correlation c-3") == 1
    assert "5 × in a race" in text


def test_excuses_and_leftovers_are_shown():
    text = shown(mixed())
    for expected in ("covers every module", "errors.challenge: EXPIRED", "proxy p17", "rate limited"):
        assert text.count(expected) == 1


def test_commands_and_toml_survive_a_narrow_terminal():
    text = shown(mixed(), width=30)
    assert RERUN in text
    pasted = tomllib.loads(text.partition("lacks\n")[2].partition("\n\n")[0])
    assert pasted["callers"] == {"outsider": {"bearer": "${OUTSIDER}"}}
    assert list(pasted["resources"]) == ["proxy", "credential"]


def test_a_hundred_resources_stay_short():
    text = shown(mixed([f"resource{n}" for n in range(100)]))
    assert len(text.splitlines()) < 90
    assert "and 93 more" in text


def test_an_unreachable_target_is_one_message():
    results = [result("inconclusive", f"errors.rule_{n}", reason="not run") for n in range(50)]
    problem, verdict = shown(report(*results, problems=["connection refused"])).strip().splitlines()
    assert problem == "Problem: connection refused"
    assert verdict.startswith("INCOMPLETE")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "ascii"])
def test_a_servers_text_stays_text(encoding):
    text = shown(hostile(), encoding=encoding)
    assert not UNSAFE.search(text)
    assert "[bold red]x[/]" in text
    assert r"\x1b[2J" in text
    assert not any(line.strip().startswith("::") for line in text.splitlines())


@pytest.mark.parametrize(
    ("results", "roots"),
    [
        ([("fail", "a.a", None), ("fail", "a.b", "a.a"), ("fail", "a.c", "a.b")], ["a.a"]),
        ([("fail", "a.a", "a.b"), ("fail", "a.b", "a.a")], ["a.a"]),
        ([("fail", "a.a", "a.a")], ["a.a"]),
        ([("waived", "a.a", None), ("fail", "a.b", "a.a")], ["a.b"]),
        ([("warn", "a.a", None), ("fail", "a.b", "a.a")], ["a.b", "a.a"]),
    ],
)
def test_no_violation_is_lost_behind_its_cause(results, roots):
    judged = report(*(result(outcome, id, follows=follows) for outcome, id, follows in results))
    assert [failure.results[0].id for failure in digest.failures(judged)] == roots
    assert all(violation.id in shown(judged) for violation in judged.results if violation.violated)


def test_failure_text():
    text = terminal.failure_text(race(), mixed())
    assert text.startswith("FAIL idempotency.race on proxy\n  Promise:  Racing copies")
    assert "> POST /v1/projects/demo/proxies" in text
    assert "> POST https://api.example.test/v1/projects" in terminal.failure_text(race())


def test_a_long_story_keeps_its_end():
    exchanges = [exchange(correlation=f"c{n}", response_body="x" * 5000) for n in range(40)]
    text = terminal.failure_text(result("fail", finding=Finding(summary="s", exchanges=exchanges)))
    assert "28 earlier exchanges" in text
    assert "[correlation c39]" in text
    assert len(text) < 8000
