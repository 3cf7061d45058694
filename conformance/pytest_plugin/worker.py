"""A pytest-xdist worker's part in a run."""

from contextlib import ExitStack, suppress

import pytest

from conformance.authoring.requirements import declared
from conformance.engine import events, interruptions
from conformance.engine.events import Event, Exchanged, Started
from conformance.engine.plan import Plan, Task
from conformance.engine.run import Run
from conformance.engine.scoreboard import planned_results
from conformance.options import UsageError
from conformance.pytest_plugin.items import Collecting, TaskItem
from conformance.pytest_plugin.messages import (
    Assignment,
    Collected,
    Ended,
    FromWorker,
    Opening,
    Refused,
    Told,
)
from conformance.spec.loading import TargetError
from conformance.suites.standard import standard_plan


class Worker(Collecting):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__()
        opening, self._channel = config.workerinput["conformance"]  # type: ignore[attr-defined]
        self._opening = Opening.model_validate_json(opening)
        if self._opening.log_level:
            events.log_to_stderr(self._opening.log_level)
        self._plan: Plan | None = None
        self._run: Run | None = None

    def _tell(self, message: FromWorker) -> None:
        # Without a controller there is no one to tell, but still cleaning up to do.
        with suppress(OSError):
            self._channel.send(message.model_dump_json())

    def _forward(self, event: Event) -> None:
        if isinstance(event, Started | Exchanged):
            self._tell(Told(event=event))

    def _refuse(self, error: Exception) -> None:
        self._plan = None
        self._tell(Refused(usage_error=str(error)))

    def pytest_collection(self, session: pytest.Session) -> bool | None:
        if not self._opening.bare:
            return None
        session.items = []
        session.config.hook.pytest_collection_modifyitems(
            session=session, config=session.config, items=session.items
        )
        session.testscollected = len(session.items)
        session.config.hook.pytest_collection_finish(session=session)
        return True

    def tasks(self) -> list[Task]:
        opening = self._opening
        try:
            self._plan = standard_plan(opening.file.source, opening.options, declared(), opening.run_id)
            self._plan.check_names()
        except (UsageError, TargetError) as error:
            self._refuse(error)
        return self._plan.tasks if self._plan else []

    def collected(self, every: list[TaskItem], selected: list[TaskItem]) -> None:
        try:
            if self._plan:
                self._tell(
                    Collected(
                        planned=planned_results(self._plan),
                        takes_fixtures=self._opening.file.check(every, self.collectors),
                    )
                )
        except UsageError as error:
            self._refuse(error)

    def judge(self, item: TaskItem) -> str:
        if self._run is None and self._plan:
            try:
                self._begin(self._plan, item)
            except (UsageError, TargetError) as error:
                self._refuse(error)
        return self._run.judge_named(item.name).model_dump_json(exclude_defaults=True) if self._run else ""

    def _begin(self, plan: Plan, item: TaskItem) -> None:
        assignment = Assignment.model_validate_json(self._channel.receive())
        # The fixtures have run by now, so this is undone before they are.
        undoing = ExitStack()
        item.session.addfinalizer(undoing.close)
        if assignment.share is None:
            plan = plan.with_source(undoing.enter_context(self._opening.file.resolved(item)))
        run = self._run = Run(plan, self._forward, assignment.share)
        undoing.enter_context(interruptions.interruptible())
        undoing.callback(lambda: self._tell(Ended(summary=run.clean_up())))
        if assignment.share is None:
            run.prepare()
        run.start_named(assignment.tasks)
