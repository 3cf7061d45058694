"""`pytest --conformance-target`: a run among a project's own tests."""

import sys
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any, NoReturn

import pytest
from rich.console import Console

from conformance.authoring.requirements import declared
from conformance.engine.conductor import Conductor
from conformance.engine.events import Event, Started
from conformance.engine.plan import Plan, Task
from conformance.engine.run import Run
from conformance.engine.scoreboard import planned_results
from conformance.options import FLAGS, Options, UsageError, given
from conformance.pytest_plugin.items import Collecting, TaskItem
from conformance.pytest_plugin.session import USAGE_EXIT, Reporting
from conformance.pytest_plugin.target_file import TargetFile
from conformance.report import files, terminal
from conformance.spec.loading import TargetError
from conformance.suites.standard import standard_plan


class ProjectSession:
    def __init__(self, config: pytest.Config) -> None:
        self._config, path = config, config.option.conformance_target
        chosen = given({flag.attribute: config.getoption(f"conformance_{flag.attribute}") for flag in FLAGS})
        option = config.option
        self._only_planning = bool(
            option.collectonly or option.setuponly or option.setupplan or option.showfixtures
        )
        if self._only_planning:
            chosen |= {"report_dir": None, "har": None}
        # The paths decide which fixtures are found, and so what is judged.
        paths = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
        rerun = ["pytest", *paths, f"--conformance-target={path}"]
        options = Options(**chosen, rerun=rerun, option_prefix="--conformance-")
        try:
            with files.superseding(options.report_dir):
                self._file = TargetFile.read(path)
                self._reporting = Reporting(
                    Conductor(standard_plan(self._file.source, options), [self._announce])
                )
        except (UsageError, TargetError) as error:
            pytest.exit(str(error), USAGE_EXIT)
        self._reporting.wanted = not self._only_planning
        config.pluginmanager.register(self._reporting)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        plugins = self._config.pluginmanager
        if plugins.has_plugin("dsession") and not self._only_planning:
            from conformance.pytest_plugin.controller import Controller  # It loads pytest-xdist.

            plugins.register(Controller(self._reporting, self._file))
        else:
            plugins.register(_InThisProcess(self._reporting, self._file, self._config))

    def _announce(self, event: Event) -> None:
        if isinstance(event, Started) and (
            reporter := self._config.pluginmanager.get_plugin("terminalreporter")
        ):
            capture = self._config.pluginmanager.get_plugin("capturemanager")
            with ExitStack() as stack:
                # The first item starts the run, and pytest is then capturing what it prints.
                if capture:
                    stack.enter_context(capture.global_and_fixture_disabled())
                reporter.write_line(str(event))
                reporter.flush()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        if report := self._reporting.report:
            terminalreporter.section("API conformance")
            terminalreporter.flush()
            terminal.render(
                report, Console(file=sys.stdout), self._reporting.conductor.scoreboard.plan.options.report_dir
            )


class _InThisProcess(Collecting):
    def __init__(self, reporting: Reporting, file: TargetFile, config: pytest.Config) -> None:
        super().__init__()
        self._reporting, self._conductor, self._file, self._config = (
            reporting,
            reporting.conductor,
            file,
            config,
        )
        self._plan: Plan = reporting.conductor.scoreboard.plan
        self._selected: list[TaskItem] = []
        self._run: Run | None = None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and not self._config.option.continue_on_collection_errors:
            self._reporting.wanted = False

    def tasks(self) -> list[Task]:
        scoreboard = self._conductor.scoreboard
        try:
            self._plan = scoreboard.plan = self._plan.with_requirements(declared())
            if self._reporting.wanted:
                self._plan.check_names()
        except (UsageError, TargetError) as error:
            self._exit(error)
        scoreboard.expect(planned_results(self._plan))
        return self._plan.tasks

    def collected(self, every: list[TaskItem], selected: list[TaskItem]) -> None:
        self._selected = selected
        try:
            # Their session fixtures are still there when the requirements run.
            own_tests = bool(selected) and len(selected[0].session.items) > len(selected)
            self._file.check(every, self.collectors, after_own_tests=own_tests)
        except UsageError as error:
            self._exit(error)

    def judge(self, item: TaskItem) -> str:
        if self._run is None:
            # The fixtures have run by now, so this is undone before they are.
            undoing = ExitStack()
            item.session.addfinalizer(undoing.close)
            try:
                source = undoing.enter_context(self._file.resolved(item))
                undoing.callback(self._conductor.clean_up)
                self._run = self._conductor.lead(self._plan.with_source(source))
            except (UsageError, TargetError) as error:
                self._exit(error)
            self._run.start_named(each.name for each in self._selected)
        return self._run.judge_named(item.name).model_dump_json(exclude_defaults=True)

    def _exit(self, error: Exception) -> NoReturn:
        self._reporting.usage_error = str(error)
        pytest.exit(str(error), USAGE_EXIT)
