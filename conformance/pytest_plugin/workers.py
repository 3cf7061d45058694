"""pytest-xdist: what the controller hands to its workers, and what they hand back. No file is shared."""

import json
import signal
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import pytest

from conformance.authoring.context import Capabilities, Site
from conformance.engine import housekeeping, plan
from conformance.engine.run import open_ledger, problems_of
from conformance.engine.runner import Runner
from conformance.inventory.caps import Budget
from conformance.options import Options
from conformance.pytest_plugin.items import ALONE_PREFIX, PREFIX, Collecting, TaskItem, task_name
from conformance.pytest_plugin.scheduling import Scheduler, share_of
from conformance.spec.loading import Source

if TYPE_CHECKING:
    from conformance.pytest_plugin.session import Session

# A repeat needs room for the original and for the twin that a faulty server would make.
LEAST_ALIVE = 2


class Controller:
    def __init__(self, session: "Session") -> None:
        self._session, self._run = session, session.run
        self._started = 0
        self._shares = 1
        self._scheduler: Scheduler | None = None

    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        alive = self._run.target.limits.alive
        self._shares = min(len(specs), alive // LEAST_ALIVE) if alive else len(specs)

    def pytest_configure_node(self, node: Any) -> None:
        run, site, limits = self._run, self._run.site, self._run.target.limits
        index, shares = self._started, self._shares
        self._started += 1
        total = (
            None if limits.total is None else (limits.total - site.budget.made + shares - 1 - index) // shares
        )
        if index >= shares and site.budget.capped:
            total = 0  # A replacement cannot know what the dead worker left alive.
        brief = {
            "source": asdict(run.source),
            "options": asdict(replace(run.options, rate=run.options.rate and run.options.rate / shares)),
            "run": site.run,
            "ready": run.ready,
            "captured": site.captured,
            "document": site.document,
            "profiles": {name: asdict(profile) for name, profile in site.profiles.items()},
            "index": index,
            "shares": shares,
            "alive": limits.alive and limits.alive // shares,
            "total": total,
            "bare": self._session.bare,
        }
        node.conformance_share = index
        node.workerinput["conformance"] = json.dumps(brief, default=str)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Scheduler:
        self._scheduler = Scheduler(config, log, self._shares)
        return self._scheduler

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        # Workers may have collected requirements that the controller never imported.
        known = {task.name for task in self._run.tasks}
        for nodeid in ids:
            if nodeid.startswith(PREFIX) and task_name(nodeid) not in known:
                self._run.abandoned.setdefault(task_name(nodeid), "it did not run")

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        run, output = self._run, getattr(node, "workeroutput", {}).pop("conformance", None)
        if output:
            run.requests += output["requests"]
            run.objects += output["objects"]
            run.leftovers += output["leftovers"]
            run.site.problems += output["problems"]
            run.variables.update(output["variables"])
        if error:
            self._session.workers_lost = True
            held = self._scheduler.held_by(node) if self._scheduler else []
            if any(nodeid.startswith(ALONE_PREFIX) for nodeid in held):
                run.switch_controls_off()


class WorkerSession(Collecting):
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._brief = brief = json.loads(config.workerinput["conformance"])  # type: ignore[attr-defined]
        self.bare = brief["bare"]
        source, self._options = Source(**brief["source"]), Options(**brief["options"])
        site = self._site = Site(
            source, source.target(), brief["run"], rate=self._options.rate, worker=brief["index"] + 1
        )
        site.depth, site.budget = self._options.depth, Budget(brief["alive"], brief["total"])
        site.profiles.update({name: Capabilities(**profile) for name, profile in brief["profiles"].items()})
        site.document = brief["document"]
        housekeeping.learn(site, brief["captured"])
        self._tasks: list[plan.Task] = []
        self._runner: Runner | None = None

    def tasks(self) -> list[plan.Task]:
        self._tasks = plan.plan(self._site, self._options) if self._brief["ready"] else []
        return self._tasks

    def share(self, items: list[TaskItem]) -> list[TaskItem]:
        return [
            item
            for at, item in enumerate(items)
            if share_of(at, self._brief["shares"]) == self._brief["index"]
        ]

    def runner(self) -> Runner:
        if self._runner is None:
            open_ledger(self._site, self._options.ledger_dir)
            self._runner = Runner(self._site, self._options, self._tasks)
        return self._runner

    def pytest_sessionfinish(self) -> None:
        site = self._site
        with housekeeping.signals(signal.SIG_IGN):
            if self._runner:
                self._runner.close()
        leftovers = housekeeping.describe_leftovers(
            site, housekeeping.settle(site, site.unsettled, self._options.concurrency)
        )
        site.ledger.close(keep=bool(leftovers) or site.switchboard.stuck)
        site.sender.close()
        self._config.workeroutput["conformance"] = {  # type: ignore[attr-defined]
            "requests": site.sender.requests,
            "objects": site.budget.made,
            "leftovers": leftovers,
            "problems": problems_of(site),
            "variables": site.redactor.variables,
        }
