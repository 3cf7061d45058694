"""No rule passes for a command, or against a target, that shows nothing."""

import pytest

from tests.suites.client.commands import result
from tests.suites.client.notebooks import Reusing, notebook

DEAF = "send('GET', '/notes'); send('POST', '/notes', {'name': 'orders', 'text': 'ours'}, '\"k\"')"


def passed(report):
    return {each.id for each in report.results if each.outcome == "pass"}


@pytest.mark.parametrize("answer", [(404, {}), (401, {}), (200, b""), (200, {})])
@pytest.mark.parametrize("code", [DEAF, "call('GET', '/notes')"], ids=["writes", "reads"])
def test_nothing_passes_against_a_target_with_one_answer_for_everything(tmp_path, answer, code):
    class Monotone(Reusing):
        def intercept(self):
            return self.reply(*answer)

    with notebook(tmp_path, Monotone) as book:
        report = book.judge(code)
    assert (report.verdict, passed(report)) == ("incomplete", set())


def test_a_command_that_ignores_every_answer_passes_only_on_its_keys(tmp_path):
    with notebook(tmp_path) as book:
        report = book.judge(DEAF)
    assert (report.verdict, passed(report)) == ("fail", {"client.distinct_keys"})
    assert "takes notice of a refusal" in result(report, "client.final_refusal").reason


def test_a_rule_about_retries_does_not_apply_to_a_command_that_makes_none(tmp_path):
    once = "sys.exit(send('POST', '/notes', {'name': 'orders', 'text': 'ours'}, '\"k\"')[0] != 201)"
    with notebook(tmp_path) as book:
        report = book.judge(once, "client.same_key", "client.same_request", "client.keyed_retry")
    assert [each.outcome for each in report.results] == ["inapplicable", "inapplicable", "pass"]
