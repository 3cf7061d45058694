"""Tasks as pytest items."""

from collections.abc import Callable, Generator
from typing import Any

import pytest

from conformance.engine.plan import Task, in_running_order
from conformance.engine.runner import Runner

PREFIX = "conformance::"
ALONE_PREFIX = f"{PREFIX}controls::"
PROPERTY = "conformance"


class TaskItem(pytest.Item):
    """It only fetches the judgement; the session that keeps the report decides how pytest shows it."""

    def __init__(self, *, task: Task, judge: Callable[[Task], str], **node: Any) -> None:
        super().__init__(**node)
        self.task, self._judge = task, judge
        self.judgement = ""

    def runtest(self) -> None:
        self.judgement = self._judge(self.task)

    def reportinfo(self) -> tuple[str, int, str]:
        return "conformance", 0, self.name


def task_name(nodeid: str) -> str:
    return nodeid.rpartition("::")[2]


class Collecting:
    """Adds the items after the user's own tests, and runs them."""

    bare = False
    """Started by a command, and not in a project whose tests are to be collected."""

    def tasks(self) -> list[Task]:
        raise NotImplementedError

    def runner(self) -> Runner:
        raise NotImplementedError

    def share(self, items: list[TaskItem]) -> list[TaskItem]:
        """The items that this process expects to be given."""
        return items

    def pytest_collection(self, session: pytest.Session) -> bool | None:
        if not self.bare or session.config.pluginmanager.has_plugin("dsession"):
            return None
        session.items = []
        session.config.hook.pytest_collection_modifyitems(
            session=session, config=session.config, items=session.items
        )
        session.testscollected = len(session.items)
        session.config.hook.pytest_collection_finish(session=session)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        self._unstarted: list[TaskItem] = []
        ours = [
            TaskItem.from_parent(
                session,
                name=task.name,
                nodeid=(ALONE_PREFIX if task.exclusive else PREFIX) + task.name,
                task=task,
                judge=self._judge,
            )
            for task in in_running_order(self.tasks())
        ]
        items += ours
        session.config.hook.pytest_collectreport(
            report=pytest.CollectReport("conformance", "passed", None, list(ours))
        )
        yield
        # Other plugins may deselect, but must not move a control in among the rest.
        kept = set(items)
        ours = [item for item in ours if item in kept]
        items[:] = [item for item in items if not isinstance(item, TaskItem)] + ours
        self._unstarted = self.share(ours)

    def _judge(self, task: Task) -> str:
        waiting, self._unstarted = self._unstarted, []
        self.runner().start(item.task for item in waiting)
        return self.runner().judge(task).model_dump_json(exclude_defaults=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, TaskItem) and report.when == "call":
            # Not in user_properties, which pytest would copy into its own JUnit file.
            setattr(report, PROPERTY, item.judgement)
            item.judgement = ""
        return report
