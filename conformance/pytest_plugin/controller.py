"""The controller of pytest-xdist workers: who leads the run, and who is given what."""

import logging
from typing import Any

import pytest

from conformance.engine.workloads import sharing_key
from conformance.inventory import sweeping
from conformance.options import UsageError
from conformance.pytest_plugin import xdist_internals
from conformance.pytest_plugin.items import ALONE_PREFIX, PREFIX, task_name
from conformance.pytest_plugin.messages import (
    FROM_WORKER,
    Assignment,
    Collected,
    Ended,
    Opening,
    Refused,
    Told,
)
from conformance.pytest_plugin.session import USAGE_EXIT, Reporting
from conformance.pytest_plugin.target_file import TargetFile
from conformance.spec.loading import TargetError

# A repeat needs room for the original and for the twin that a faulty server would make.
LEAST_ALIVE = 2


class Controller:
    """It leads the run, unless fixtures take part: what they start belongs to one worker, which then does
    it all.
    """

    def __init__(self, reporting: Reporting, file: TargetFile, *, bare: bool = False) -> None:
        self._reporting, self._conductor, self._scoreboard = (
            reporting,
            reporting.conductor,
            reporting.conductor.scoreboard,
        )
        self._file, self._bare = file, bare
        self._channels: dict[Any, Any] = {}
        self._collected: Collected | None = None
        self._shares = 0
        """Among how many workers the run is divided. Zero until it has begun."""
        self._briefed: list[Any] = []
        self._scheduler: xdist_internals.Scheduler | None = None

    def pytest_configure_node(self, node: Any) -> None:
        plan = self._scoreboard.plan
        level = logging.getLogger("conformance").level if self._bare else logging.NOTSET
        opening = Opening(
            file=self._file, options=plan.options, run_id=plan.run_id, bare=self._bare, log_level=level
        )
        self._channels[node] = channel = xdist_internals.open_channel(node, self._hear)
        node.workerinput["conformance"] = (opening.model_dump_json(), channel)

    def _hear(self, text: str) -> None:
        """On execnet's thread, and before the controller's own thread learns what the worker did next."""
        match FROM_WORKER.validate_json(text):
            case Collected() as collected:
                self._collected = collected
            case Refused(usage_error=error):
                self._reporting.usage_error = error
            case Told(event=event):
                self._conductor.emit(event)
            case Ended(summary=summary):
                self._scoreboard.summaries.append(summary)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> xdist_internals.Scheduler:
        self._scheduler = xdist_internals.Scheduler(config, log, self)
        return self._scheduler

    def pytest_runtest_logfinish(self) -> None:
        self._exit_if_refused()

    def _exit_if_refused(self) -> None:
        if self._reporting.usage_error:
            pytest.exit(self._reporting.usage_error, USAGE_EXIT)

    def deal(self, nodes: list[Any], nodeids: list[str]) -> dict[str, Any]:
        """Begin the run, and return the worker for each of our items. One that is left out is not run."""
        self._exit_if_refused()
        ours = [nodeid for nodeid in nodeids if nodeid.startswith(PREFIX)]
        if self._collected:
            self._scoreboard.expect(self._collected.planned)
        if not (ours and self._collected):
            return {}
        plan, limits = self._scoreboard.plan, self._scoreboard.plan.target.limits
        if not self._collected.takes_fixtures and not self._lead():
            return {}
        self._shares = (
            1
            if self._collected.takes_fixtures
            else min(filter(None, (len(nodes), (limits.alive or 0) // LEAST_ALIVE, limits.concurrency)))
        )
        keys: dict[str, object] = {task.name: sharing_key(task) for task in plan.tasks}
        turns: dict[object, int] = {}
        hands = {}
        for nodeid in ours:
            turn = turns.setdefault(keys.get(task_name(nodeid), nodeid), len(turns))
            # Shifted at each round, or one worker could get the largest resource throughout.
            hands[nodeid] = nodes[
                0 if nodeid.startswith(ALONE_PREFIX) else (turn + turn // self._shares) % self._shares
            ]
        for node in nodes:
            self.brief(node, [task_name(nodeid) for nodeid, hand in hands.items() if hand is node])
        return hands

    def _lead(self) -> bool:
        try:
            return self._conductor.lead().ready
        except (UsageError, TargetError) as error:
            self._reporting.usage_error = str(error)
            pytest.exit(str(error), USAGE_EXIT)

    def brief(self, node: Any, tasks: list[str]) -> None:
        if self._shares and node not in self._briefed:
            run = self._conductor.run
            share = run.share(len(self._briefed), self._shares) if run else None
            self._channels[node].send(Assignment(share=share, tasks=tasks).model_dump_json())
            self._briefed.append(node)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if not (error and self._shares):
            return
        held = self._scheduler.held_by(node) if self._scheduler else []
        if run := self._conductor.run:
            self._reporting.workers_lost = True
            if any(nodeid.startswith(ALONE_PREFIX) for nodeid in held):
                run.switch_controls_off()
        elif any(nodeid.startswith(PREFIX) for nodeid in held):
            self._sweep_after_leader()

    def _sweep_after_leader(self) -> None:
        plan, problems = self._scoreboard.plan, self._scoreboard.problems
        problems.append("the worker that led the run died; if its server lives on, run `conformance sweep`")
        if not self._file.unresolved:
            for swept in sweeping.sweep(plan.source, plan.options, plan.run_id, only_recorded=True):
                problems += swept.failures

    def pytest_keyboard_interrupt(self) -> None:
        self._lose_workers()

    def pytest_internalerror(self) -> None:
        self._lose_workers()

    def _lose_workers(self) -> None:
        self._reporting.workers_lost = self._conductor.run is not None
