"""One process's part in a run: preparing the target, trying requirements, and cleaning up."""

import logging
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from conformance.authoring.context import RunContext
from conformance.driver.capabilities import Capabilities
from conformance.driver.driver import Driver
from conformance.engine import events, interruptions
from conformance.engine.accumulator import TaskResult
from conformance.engine.events import Exchanged, Listener, Started
from conformance.engine.interruptions import INTERRUPTED
from conformance.engine.plan import Plan, Task
from conformance.engine.presenting import Presenter
from conformance.engine.runner import Runner
from conformance.errors import NoEvidence
from conformance.history.records import Record
from conformance.inventory import ledger
from conformance.inventory.caps import Caps
from conformance.inventory.claims import Count
from conformance.inventory.inventory import Inventory, LateObject, Remains, places
from conformance.inventory.sweeping import ledger_address
from conformance.options import UsageError
from conformance.report.model import Conditions, Finding, Stored
from conformance.transport.authentication import check_auth

_log = logging.getLogger(__name__)


class Share(Stored):
    """What the leader of a run tells one worker."""

    index: int
    rate: float | None
    concurrency: int
    seconds: float | None
    alive: int | None
    total: int | None
    captured: dict[str, Any]
    capabilities: dict[str, dict[str, Any]]
    suites: list[Any]


class Summary(Stored):
    """What a process has to add to the report, once it has cleaned up."""

    names: dict[str, str] = {}
    """The target's name and address, as they may be shown."""
    requests: int = 0
    objects: int = 0
    problems: list[str] = []
    left: list[str] = []
    kept: list[str] = []
    variables: list[str] = []
    charges: dict[str, Finding] = {}
    counts: list[Count] = []
    conditions: Conditions | None = None


class Run:
    """Making one sends nothing; it raises UsageError or TargetError.

    `clean_up` must follow, whatever happens.

    Without a `share` it leads: it takes the set-up steps, prepares the suites and has the last look.
    """

    def __init__(self, plan: Plan, emit: Listener, share: Share | None = None) -> None:
        self.plan, self._emit, self._leads = plan, emit, share is None
        source, target, options = plan.source, plan.target, plan.options
        check_auth(source, target)
        pace, worker = share or options, share.index + 1 if share else 0
        driver = self.driver = Driver(
            source, target, plan.run_id, rate=pace.rate, concurrency=pace.concurrency, worker=worker
        )
        if (seconds := share.seconds if share else target.limits.seconds) is not None:
            driver.halt.stop_after(seconds, f"the run reached limits.seconds ({target.limits.seconds:g})")
        self.presenter = Presenter(driver)
        if options.har or events.wants_exchanges():
            driver.add_archive(self._archive)
        if share:
            self._take_over(share)
        else:
            for suite in plan.suites:
                suite.load(driver)
        limits = share or target.limits
        self._inventory = Inventory(driver, self._open_ledger(), Caps(limits.alive, limits.total))
        self.context = RunContext(options, driver, self._inventory)
        self.ready = share is not None
        """Whether the target answered, so that requirements can be tried."""
        self.problems: list[str] = []
        self._tasks = {task.name: task for task in plan.tasks}
        self._runner: Runner | None = None

    def _open_ledger(self) -> ledger.Ledger:
        directory = ledger.directory_for(self.plan.options.ledger_dir)
        try:
            return ledger.Ledger(
                directory, self.plan.run_id, ledger_address(self.driver), places(self.plan.target)
            )
        except OSError as error:
            option = f"{self.plan.options.option_prefix}ledger-dir"
            raise UsageError(
                f"no ledger can be written in {directory}: {error.strerror}; choose another {option}"
            ) from None

    def _archive(self, records: Iterable[Record]) -> None:
        self._emit(Exchanged(self.presenter.archived(list(records))))

    def prepare(self) -> None:
        """Take the set-up steps and let each suite prepare."""
        plan = self.plan
        self._emit(
            Started(plan.run_id, self.presenter.text(plan.target.base_url), plan.seed, plan.options.depth)
        )
        try:
            interruptions.to_the_end(self._prepare, self.interrupt)
            self.ready = True
        except NoEvidence as error:
            self.problems.append(str(error))
        except Exception as error:
            self.problems.append(f"the suite crashed: {error!r}")

    def _prepare(self) -> None:
        for index in range(len(self.plan.target.setup)):
            self.driver.halt.pause()
            _log.info("taking set-up step %d", index)
            self._inventory.steps.take(index)
        for suite in self.plan.suites:
            due = [task.requirement for task in self.plan.tasks if task.suite is suite and not task.settled]
            self.problems += suite.prepare(self.context, due)

    def interrupt(self) -> None:
        self.driver.halt.stop(INTERRUPTED)
        self._inventory.controls.release()

    def share(self, index: int, shares: int) -> Share:
        """The workers divide the rate and the limits. One beyond `shares` replaces a worker that died."""
        limits, rate, caps = self.plan.target.limits, self.driver.sender.rate, self._inventory.caps
        ceiling = self.driver.sender.governor.ceiling
        total = None if limits.total is None else (limits.total - caps.made + shares - 1 - index) // shares
        return Share(
            index=index,
            rate=rate and rate / shares,
            concurrency=min(ceiling, max(1, limits.concurrency // shares)) if limits.concurrency else ceiling,
            seconds=limits.seconds and self.driver.halt.remaining,
            alive=limits.alive and limits.alive // shares,
            # A replacement cannot know what the dead worker left alive.
            total=0 if index >= shares and caps.capped else total,
            captured=self.driver.captured,
            capabilities={name: asdict(each) for name, each in self.driver.capabilities.items()},
            suites=[suite.hand_over() for suite in self.plan.suites],
        )

    def _take_over(self, share: Share) -> None:
        self.driver.capture(share.captured)
        self.driver.capabilities |= {name: Capabilities(**each) for name, each in share.capabilities.items()}
        for suite, prepared in zip(self.plan.suites, share.suites, strict=True):
            suite.take_over(prepared)

    def start(self, tasks: Iterable[Task]) -> None:
        """Begin the examples of tasks that will be asked for."""
        if self.ready:
            self._runner = self._runner or Runner(self.plan, self.context, self.presenter)
            self._runner.start(tasks)

    def start_named(self, names: Iterable[str]) -> None:
        self.start([self._tasks[name] for name in names])

    def judge_named(self, name: str) -> TaskResult:
        return self.judge(self._tasks[name])

    def judge(self, task: Task) -> TaskResult:
        self.start(())
        if self._runner is None:
            why = self.presenter.text([*self.problems, INTERRUPTED][0])
            return TaskResult(result=task.settled or task.result("inconclusive", reason=why))
        try:
            return self._runner.judge(task)
        except Exception as error:
            # A traceback would show the arguments of every frame, credentials among them.
            why = self.presenter.text(f"the suite crashed while running it: {error!r}")
            return TaskResult(result=task.result("inconclusive", reason=why))

    def switch_controls_off(self) -> None:
        """A worker that died may have left any of them on."""
        if not self.plan.options.no_controls:
            for state in self._inventory.controls.every_state():
                self._inventory.controls.force_off(state)

    def clean_up(self, others: Iterable[Summary] = (), *, workers_lost: bool = False) -> Summary:
        """Switch controls off, delete the objects and undo the set-up.

        `others` are the workers' summaries.
        """
        remains = None
        with interruptions.shielded():
            try:
                if self._runner:
                    interruptions.to_the_end(self._runner.close)
                remains = self._clear(list(others), workers_lost)
            except KeyboardInterrupt:
                self.problems.append(
                    f"cleaning up was interrupted; run `conformance sweep` on {self.plan.source.path}"
                )
            finally:
                self._inventory.close(remains)
                self.driver.close()
        return self._summary(remains or Remains())

    def _clear(self, others: list[Summary], workers_lost: bool) -> Remains:
        inventory = self._inventory
        inventory.add_counts(count for other in others for count in other.counts)
        made = inventory.caps.made or any(other.objects for other in others)
        if not workers_lost:
            return inventory.clear(through_lists=self._leads and bool(made))
        with ledger.of_run(ledger.directory_for(self.plan.options.ledger_dir), self.plan.run_id) as (
            ended,
            _,
        ):
            inventory.inherit(claim for each in ended for claim in each.claims.values())
            remains = inventory.clear(through_lists=True)
        remains.left += remains.unread
        for each in ended if not (remains.left or inventory.controls.stuck) else ():
            ledger.remove(each.path)
        return remains

    def _summary(self, remains: Remains) -> Summary:
        driver, inventory, target = self.driver, self._inventory, self.plan.target
        for suite in self.plan.suites:
            remains.left = suite.leftovers(remains.left)

        def shown(lines: Iterable[str]) -> list[str]:
            return list(dict.fromkeys(map(self.presenter.text, lines)))

        charges = self._runner.attempts.take_charges() if self._runner else {}
        name = target.name or self.plan.source.stem
        return Summary(
            names={"target": self.presenter.text(name), "base_url": self.presenter.text(target.base_url)},
            requests=driver.sender.weather.requests,
            objects=inventory.caps.made,
            problems=shown(
                [
                    *self.problems,
                    *(self._runner.attempts.problems if self._runner else ()),
                    *inventory.controls.stuck,
                    *driver.halt.problems,
                ]
            ),
            left=shown(remains.left),
            kept=shown(remains.kept),
            variables=driver.redactor.variables,
            charges={late.count.task: self._late_finding(late) for late in remains.late} | charges,
            counts=[] if self._leads else inventory.counts,
            conditions=self._conditions(),
        )

    def _conditions(self) -> Conditions:
        driver, runner = self.driver, self._runner
        weather, governor = driver.sender.weather, driver.sender.governor
        lags = [
            max(driver.trails[name].lag, driver.scans[name].lag, each.lag)
            for name, each in driver.capabilities.items()
        ]
        return Conditions(
            disturbances=dict(weather.disturbances),
            resent=weather.resent,
            redrawn=runner.pursuit.redrawn if runner else 0,
            concurrency=governor.settled if runner else 0,
            ceiling=governor.ceiling if runner else 0,
            lag=round(max(lags), 2),
            contention=runner.contention.finding(weather) if runner else None,
        )

    def _late_finding(self, late: LateObject) -> Finding:
        count = late.count
        summary = (
            f"after the objects under {count.marker} had been counted, and the number was right,"
            f" a further {count.resource} turned up under it: {late.id}"
        )
        return self.presenter.finding(summary, [late.reading] if late.reading else [])
