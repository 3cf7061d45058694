"""The pytest session that keeps the report: the only process, or the controller of workers."""

import signal
import sys
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console

from conformance.engine import evidence, housekeeping
from conformance.engine.accumulator import TaskResult
from conformance.engine.plan import Task, plan
from conformance.engine.run import Run
from conformance.engine.runner import INTERRUPTED, Runner
from conformance.options import FLAGS, Options, UsageError, given
from conformance.pytest_plugin.items import PREFIX, PROPERTY, Collecting, task_name
from conformance.report import files, terminal
from conformance.report.model import EXIT_CODES, Report, Result
from conformance.spec import loading

USAGE_EXIT = 2


def check_report_dir(directory: str) -> None:
    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
        (Path(directory) / ".writable").touch()
        (Path(directory) / ".writable").unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"no report can be written in {directory}: {error.strerror}") from None


class Session(Collecting):
    run: Run

    def __init__(self) -> None:
        self.report: Report | None = None
        self.workers_lost = False
        self._begun = self._doomed = False
        self._exit = ExitStack()

    def announce(self, line: str) -> None:
        raise NotImplementedError

    def show(self, result: Result) -> None:
        """Called as each result comes in."""

    def begin(self) -> None:
        options = self.run.options
        self._exit.enter_context(housekeeping.signals(signal.default_int_handler))
        self.announce(
            f"Run {self.run.site.run}: {self.run.target.base_url}, seed {options.seed}, depth {options.depth}"
        )
        self._begun = True
        try:
            self.run.prepare()
        except KeyboardInterrupt:
            self.run.site.problems.append(INTERRUPTED)

    def verify(self) -> None:
        check_report_dir(self.run.options.report_dir)
        self.run.check()

    def check(self) -> None:
        try:
            self.verify()
        except (UsageError, loading.TargetError) as error:
            pytest.exit(str(error), USAGE_EXIT)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None, None, None]:
        self._config = session.config
        if session.config.pluginmanager.has_plugin("dsession") and not self._only_planning:
            from conformance.pytest_plugin.workers import Controller

            # Workers are told what the rehearsal found, so it cannot wait for their collection.
            self.check()
            self.begin()
            session.config.pluginmanager.register(Controller(self))
        try:
            return (yield)
        except (Exception, KeyboardInterrupt) as error:
            if not self._begun:
                raise
            # pytest finishes no session that failed to start.
            self.run.site.problems.append(f"the workers could not be started: {error!r}")
            self.pytest_sessionfinish(session)
            pytest.exit(self.run.report().problems[-1], EXIT_CODES["incomplete"])

    @property
    def _only_planning(self) -> bool:
        option = self._config.option
        return bool(option.collectonly or option.setuponly or option.setupplan)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._doomed |= report.failed and not self._config.option.continue_on_collection_errors

    def tasks(self) -> list[Task]:
        if self._only_planning or self._doomed:
            return plan(self.run.site, self.run.options)
        self.check()
        self.begin()
        return self.run.tasks if self.run.ready else []

    def runner(self) -> Runner:
        return self.run.runner

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.nodeid.startswith(PREFIX):
            return
        if not (judgement := getattr(report, PROPERTY, None)):
            if report.failed:
                died = (
                    "the worker that was running it died"
                    if report.when not in ("setup", "call", "teardown")
                    else "the suite crashed while running it"
                )
                self.run.abandoned[task_name(report.nodeid)] = died
                report.longrepr = evidence.clean(self.run.site, report.longreprtext, 10_000)
            return
        delattr(report, PROPERTY)
        result = self.run.record(TaskResult.model_validate_json(judgement))
        self.show(result)
        self._mirror(result, report)

    def _mirror(self, result: Result, report: pytest.TestReport) -> None:
        """Only a pass is shown as passed."""
        shown = self.run.after_waivers(result)
        if shown.outcome == "fail" or (shown.outcome == "warn" and self.run.options.strict):
            report.outcome, report.longrepr = "failed", terminal.failure_text(result)
        elif shown.outcome != "pass":
            why = shown.reason or (result.finding.summary if result.finding else "")
            report.outcome, report.longrepr = "skipped", ("conformance", 0, f"{shown.outcome}: {why}")

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:
            self.run.site.problems.append(INTERRUPTED)
        self.workers_lost = self._config.pluginmanager.has_plugin("dsession")

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.run.site.problems.append(f"the suite crashed: {excinfo.value!r}")
        self.workers_lost = self._config.pluginmanager.has_plugin("dsession")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._begun:
            return
        with self._exit:
            try:
                self.run.clean_up(workers_lost=self.workers_lost)
            except KeyboardInterrupt:
                self.run.site.problems.append(
                    f"cleaning up was interrupted; run `conformance sweep` on {self.run.source.path}"
                )
        report = self.report = self.run.report()
        try:
            files.write_all(report, Path(self.run.options.report_dir))
        except OSError as error:
            report.problems.append(f"the reports could not be written: {error}")
            report.verdict = "fail" if report.verdict == "fail" else "incomplete"
        own_tests_failed = session.exitstatus == pytest.ExitCode.TESTS_FAILED and not self.run.abandoned
        passed_but_broken = report.verdict == "pass" and session.exitstatus not in (
            0,
            pytest.ExitCode.NO_TESTS_COLLECTED,
        )
        if not (own_tests_failed or passed_but_broken):
            session.exitstatus = EXIT_CODES[report.verdict]

    def render(self, console: Console) -> None:
        if self.report:
            terminal.render(self.report, console)
            console.print(
                f"Reports: {self.run.options.report_dir}", markup=False, highlight=False, soft_wrap=True
            )


class ProjectSession(Session):
    """`pytest --conformance-target`."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__()
        self._config, path = config, config.option.conformance_target
        chosen = given({flag.attribute: config.getoption(f"conformance_{flag.attribute}") for flag in FLAGS})
        options = Options(
            **chosen, rerun=["pytest", f"--conformance-target={path}"], option_prefix="--conformance-"
        )
        try:
            self.run = Run(loading.read(path), options)
        except (UsageError, loading.TargetError) as error:
            pytest.exit(str(error), USAGE_EXIT)

    def announce(self, line: str) -> None:
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_line(line)
            reporter.flush()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        if self.report:
            terminalreporter.section("API conformance")
            terminalreporter.flush()
            self.render(Console(file=sys.stdout))
