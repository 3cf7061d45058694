"""A run from start to report, for whoever keeps that report: the command, pytest or a Python program."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

from conformance.engine import events, interruptions
from conformance.engine.accumulator import TaskResult
from conformance.engine.events import Event, Exchanged, Finished, Judged, Listener
from conformance.engine.interruptions import INTERRUPTED
from conformance.engine.plan import Plan, in_running_order
from conformance.engine.run import Run
from conformance.engine.scoreboard import Scoreboard
from conformance.report import files
from conformance.report.har import HarWriter
from conformance.report.model import Report, Result


class Conductor:
    """Making one sends nothing; it raises UsageError. `finish` must follow, or leaving it as a context."""

    def __init__(self, plan: Plan, listeners: Iterable[Listener] = ()) -> None:
        self.scoreboard = Scoreboard(plan)
        self.run: Run | None = None
        self.interrupted = False
        self._options = plan.options
        if self._options.report_dir is not None:
            files.check_directory(self._options.report_dir)
        self._har = HarWriter(self._options.har) if self._options.har else None
        self._listeners = [events.log, *listeners]
        self._signals = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abort()

    def emit(self, event: Event) -> None:
        if self._har and isinstance(event, Exchanged):
            self._har.add(event.exchanges)
        for listener in self._listeners:
            listener(event)

    def lead(self, plan: Plan | None = None) -> Run:
        """Prepare the target in this process. Raises UsageError or TargetError before anything is sent."""
        self.scoreboard.plan = plan or self.scoreboard.plan
        self.run = Run(self.scoreboard.plan, self.emit)
        self._signals.enter_context(interruptions.interruptible())
        self.run.prepare()
        return self.run

    def record(self, judged: TaskResult) -> Result:
        result = self.scoreboard.record(judged)
        self.emit(Judged(result))
        return result

    def clean_up(self, *, workers_lost: bool = False) -> None:
        run, self.run = self.run, None
        with self._signals:
            if run:
                summaries = self.scoreboard.summaries
                summaries.insert(0, run.clean_up(summaries, workers_lost=workers_lost))

    def abort(self) -> None:
        """End without a report."""
        self.clean_up()
        if self._har:
            self._har.close()

    def finish(self) -> Report:
        self.abort()
        if self._har and self._har.problem:
            self.scoreboard.problems.append(self._har.problem)
        report = self.scoreboard.report()
        try:
            if self._options.report_dir is not None:
                files.write_all(report, self._options.report_dir)
        except OSError as error:
            report.problems.append(f"the reports could not be written: {error}")
            report.verdict = "fail" if report.verdict == "fail" else "incomplete"
        self.emit(Finished(report))
        return report

    def carry_out(self, plan: Plan | None = None) -> Report:
        """The whole run, in this process.

        A signal makes it incomplete.
        """
        with self:
            try:
                run = self.lead(plan)
                run.start(run.plan.tasks)
                for task in in_running_order(run.plan.tasks) if run.ready else ():
                    self.record(run.judge(task))
            except KeyboardInterrupt:
                self.interrupted = True
                self.scoreboard.problems.append(INTERRUPTED)
        return self.finish()
