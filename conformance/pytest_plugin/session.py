"""The pytest session that keeps the report: the only process, or the controller of workers."""

import pytest

from conformance.engine.accumulator import TaskResult
from conformance.engine.conductor import Conductor
from conformance.engine.interruptions import INTERRUPTED
from conformance.pytest_plugin.items import PREFIX, PROPERTY, task_name
from conformance.report import terminal
from conformance.report.model import EXIT_CODES, Report, Result

USAGE_EXIT = 2


class Reporting:
    """Turns the items' reports into results, and the verdict into the exit status."""

    def __init__(self, conductor: Conductor) -> None:
        self.conductor, self._scoreboard = conductor, conductor.scoreboard
        self.report: Report | None = None
        self.usage_error = ""
        self.wanted = True
        """False if the session ends before any test can run."""
        self.workers_lost = False
        self._abandoned = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.nodeid.startswith(PREFIX):
            return
        if judged := vars(report).pop(PROPERTY, None):
            self._mirror(self.conductor.record(TaskResult.model_validate_json(judged)), report)
        elif report.when == "call" and report.passed:
            _skip(report, "inconclusive: the run could not be started")
        elif report.when == "setup" and report.failed:
            self._scoreboard.problems.append("a fixture failed, so nothing was sent")
            if self._abandoned:
                _skip(report, "inconclusive: a fixture failed")
            self._abandoned = True
        elif report.when == "setup" and report.skipped:
            self._scoreboard.abandon(task_name(report.nodeid), "a fixture skipped it")
        elif report.failed and report.when != "teardown":
            why = (
                "the suite crashed while running it"
                if report.when == "call"
                else "the worker that was running it died"
            )
            self._scoreboard.abandon(task_name(report.nodeid), why)
            self._abandoned = True

    def _mirror(self, result: Result, report: pytest.TestReport) -> None:
        """Only a pass is shown as passed."""
        shown = self._scoreboard.after_waivers(result)
        if shown.outcome == "fail" or (shown.outcome == "warn" and self._scoreboard.plan.options.strict):
            report.outcome, report.longrepr = "failed", terminal.failure_text(result)
        elif shown.outcome != "pass":
            _skip(
                report,
                f"{shown.outcome}: {shown.reason or (result.finding.summary if result.finding else '')}",
            )

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:
            self._scoreboard.problems.append(INTERRUPTED)

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._scoreboard.problems.append(f"the suite crashed: {excinfo.typename}")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.conductor.clean_up(workers_lost=self.workers_lost)
        if self.usage_error or not self.wanted:
            self.conductor.abort()
            session.exitstatus = USAGE_EXIT if self.usage_error else session.exitstatus
            return
        report = self.report = self.conductor.finish()
        own_tests_failed = session.exitstatus == pytest.ExitCode.TESTS_FAILED and not self._abandoned
        broken = session.exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if not (own_tests_failed or (broken and report.verdict == "pass")):
            session.exitstatus = EXIT_CODES[report.verdict]

    def pytest_unconfigure(self) -> None:
        """pytest finishes no session that failed to start."""
        self.conductor.abort()


def _skip(report: pytest.TestReport, why: str) -> None:
    report.outcome, report.longrepr = "skipped", ("conformance", 0, why)
