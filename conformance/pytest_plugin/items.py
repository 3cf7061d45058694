"""Tasks as pytest items."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import pytest

from conformance.engine.plan import Task, in_running_order
from conformance.pytest_plugin import fixtures

PREFIX = "conformance::"
ALONE_PREFIX = f"{PREFIX}controls::"
PROPERTY = "conformance"


def task_name(nodeid: str) -> str:
    return nodeid.rpartition("::")[2]


def _judged_elsewhere() -> None:
    """pytest wants a function, for which it resolves fixtures."""


class _WithSubject(pytest.Item):
    """Gives the id as text, so that pytest reads its [subject] as a parameter, as it does in --lf's file."""

    def __init__(self, name: str, parent: pytest.Collector, **node: Any) -> None:
        node["nodeid"] = f"{parent.nodeid}::{name}"
        super().__init__(name, parent, **node)


class TaskItem(pytest.Function, _WithSubject):
    """It only fetches the result; the session that keeps the report decides how pytest shows it."""

    def __init__(self, *, task: Task, judge: Callable[["TaskItem"], str], **node: Any) -> None:
        super().__init__(callobj=_judged_elsewhere, **node)
        self.fixturenames = fixtures.for_whole_session(self)
        self.task, self._judge = task, judge
        self.judged = ""
        if self.config.pluginmanager.has_plugin("timeout"):
            # One item waits while many requirements run, under the target file's own time limits.
            self.add_marker(pytest.mark.timeout(0))

    def runtest(self) -> None:
        self.judged = self._judge(self)

    def reportinfo(self) -> tuple[str, int, str]:
        return "conformance", 0, self.name


class _Requirements(pytest.Collector):
    def __init__(self, *, tasks: Sequence[Task], judge: Callable[[TaskItem], str], **node: Any) -> None:
        super().__init__(**node)
        self._tasks, self._judge = tasks, judge

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        nested = isinstance(self.parent, _Requirements)
        for task in self._tasks:
            if task.exclusive == nested:
                yield TaskItem.from_parent(self, name=task.name, task=task, judge=self._judge)
        if not nested and any(task.exclusive for task in self._tasks):
            yield _Requirements.from_parent(self, name="controls", tasks=self._tasks, judge=self._judge)


class Collecting:
    """Adds the items after the user's own tests. Collecting sends nothing."""

    def __init__(self) -> None:
        self.collectors: list[pytest.Collector] = []

    def tasks(self) -> list[Task]:
        raise NotImplementedError

    def collected(self, every: list[TaskItem], selected: list[TaskItem]) -> None:
        raise NotImplementedError

    def judge(self, item: TaskItem) -> str:
        """A TaskResult as JSON, or nothing."""
        raise NotImplementedError

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self.collectors.append(collector)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        root = _Requirements.from_parent(
            fixtures.home(session, self.collectors),
            name="conformance",
            nodeid="conformance",
            tasks=in_running_order(self.tasks()),
            judge=self.judge,
        )
        every = [item for item in session.genitems(root) if isinstance(item, TaskItem)]
        items += every
        yield
        # Other plugins may deselect, but must not move a control in among the rest.
        kept = set(items)
        selected = [item for item in every if item in kept]
        items[:] = [item for item in items if not isinstance(item, TaskItem)] + selected
        self.collected(every, selected)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, TaskItem) and report.when == "call":
            # Not in user_properties, which pytest would copy into its own JUnit file.
            setattr(report, PROPERTY, item.judged)
            item.judged = ""
        return report
