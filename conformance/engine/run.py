"""One run, from a target file to a report. With workers, this is the controller's part."""

import datetime
import secrets
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from conformance import __version__
from conformance.authoring.catalogue import catalogue
from conformance.authoring.context import Site
from conformance.authoring.outcomes import NoEvidence
from conformance.driver.identifiers import new_run_id
from conformance.engine import conclusion, evidence, housekeeping, plan
from conformance.engine.accumulator import TaskResult
from conformance.engine.preflight import rehearse
from conformance.engine.runner import STOPPED, Runner
from conformance.inventory import ledger, sweeping
from conformance.options import Options, UsageError
from conformance.report import baseline, model, verdict
from conformance.spec.loading import Source
from conformance.suites.openapi import source as openapi
from conformance.transport.authentication import check_auth


def ledger_directory(chosen: str | None) -> Path:
    return Path(chosen) if chosen else ledger.default_directory()


def open_ledger(site: Site, directory: str | None) -> None:
    place = ledger_directory(directory)
    try:
        site.ledger = ledger.Ledger(place, site.run, site.target.base_url, sweeping.places(site.target))
    except OSError as error:
        raise UsageError(
            f"no ledger can be written in {place}: {error.strerror}; choose another --ledger-dir"
        ) from None


def problems_of(site: Site) -> list[str]:
    texts = [*site.problems, site.sender.halt_reason]
    return list(dict.fromkeys(evidence.clean(site, text) for text in texts if text and text != STOPPED))


class Run:
    """Making one checks all input and sends nothing; it raises UsageError or TargetError."""

    def __init__(
        self,
        source: Source,
        options: Options,
        *,
        extras: Mapping[str, Any] | None = None,
        amend: Callable[[model.Report], None] | None = None,
    ) -> None:
        """`extras` reach requirements as `api.site.extras`; `amend` edits the report before its verdict."""
        options.check()
        self.options = (
            options if options.seed is not None else replace(options, seed=secrets.randbelow(10**6))
        )
        self.source, self.target = source, source.target()
        check_auth(source, self.target)
        try:
            self._baseline = (
                baseline.load_report(Path(options.baseline)) if options.baseline is not None else None
            )
        except baseline.ReportError as error:
            raise UsageError(str(error)) from None
        self.site = Site(source, self.target, new_run_id(), rate=options.rate)
        self.site.depth, self.site.extras = options.depth, extras or {}
        openapi.read_if_file(self.site)
        self.tasks: list[plan.Task] = []
        self.ready = False
        """Whether the target answered, so that requirements can be tried."""
        self.requests = self.objects = 0
        """Of workers."""
        self.leftovers: list[str] = []
        self.variables: set[str] = set()
        self.abandoned: dict[str, str] = {}
        """Why a task, by its name, will never report."""
        self._amend = amend
        self._judgements: dict[str, TaskResult] = {}
        self._watched: dict[str, model.Finding] = {}
        self._steps_to_undo: list[int] = []
        self._runner: Runner | None = None
        self._started, self._clock = datetime.datetime.now(datetime.UTC), time.monotonic()

    def check(self) -> None:
        """The checks that wait for the user's own requirements to be loaded."""
        plan.check_names(self.source, self.target, self.options)
        open_ledger(self.site, self.options.ledger_dir)

    def prepare(self) -> None:
        """Take the set-up steps and rehearse."""
        try:
            for index, step in enumerate(self.target.setup):
                housekeeping.take_step(self.site, index, step, self._steps_to_undo)
            if self.options.command != "client":
                self.rehearse()
            self.ready = True
        except NoEvidence as error:
            self.site.problems.append(evidence.clean(self.site, str(error)))
        self.tasks = plan.plan(self.site, self.options)
        if self.ready and any(task.requirement.area == "schema" and not task.settled for task in self.tasks):
            openapi.fetch_if_remote(self.site)

    def rehearse(self) -> None:
        rehearse(self.site, self.options.concurrency)

    @property
    def runner(self) -> Runner:
        self._runner = self._runner or Runner(self.site, self.options, self.tasks)
        return self._runner

    def record(self, judgement: TaskResult) -> model.Result:
        """Returns the task's result, as far as it is known by now."""
        result = judgement.result
        name = f"{result.id}[{result.subject}]"
        self._judgements[name] = judgement
        self._watched = judgement.watched | self._watched
        if name in self._watched:
            conclusion.mark_violated(result, self._watched[name])
        conclusion.add_rerun_commands([result], self.options)
        return result

    def after_waivers(self, result: model.Result) -> model.Result:
        copy = result.model_copy()
        verdict.apply_waivers([copy], self.target.waivers, datetime.date.today(), {result.id})
        return copy

    def clean_up(self, *, workers_lost: bool = False) -> None:
        """Switch controls off, delete the objects and undo the set-up."""
        site, concurrency = self.site, self.options.concurrency
        with housekeeping.signals(signal.SIG_IGN):
            if self._runner:
                self._runner.close()
            if workers_lost:
                self.switch_controls_off()
        inherited: list[ledger.Pending] = []
        if workers_lost:
            with sweeping.ledgers_of(ledger_directory(self.options.ledger_dir), site.run) as (inherited, _):
                site.unsettled += sweeping.entries_in(inherited)
        staying = housekeeping.settle(site, site.unsettled, concurrency)
        if site.budget.made or self.objects or workers_lost:
            names = [name for name in self.target.resources if not site.sender.unreachable]
            strays, unread, _ = housekeeping.sweep_lists(site, names, concurrency)
            staying += strays
            self.leftovers += unread if workers_lost else []
        self.leftovers += housekeeping.describe_leftovers(site, staying)
        self.leftovers += housekeeping.undo_steps(site, self._steps_to_undo)
        site.ledger.close(keep=bool(self.leftovers) or site.switchboard.stuck)
        for debts in inherited if not self.leftovers else ():
            ledger.remove(debts.path)
        site.sender.close()

    def switch_controls_off(self) -> None:
        """A worker that died may have left any of them on."""
        if any(task.exclusive for task in self.tasks) and not self.options.no_controls:
            for state in self.site.switchboard.every_state():
                self.site.switchboard.force_off(state)

    def report(self) -> model.Report:
        site, options = self.site, self.options
        assert options.seed is not None
        problems = problems_of(site)
        results = self._results(problems[0] if problems else "it did not run")
        judgements = self._judgements.values()
        causes = _distinct([cause for judgement in judgements for cause in judgement.causes])
        legacy = _distinct([form for judgement in judgements for form in judgement.legacy])
        if self._baseline:
            conclusion.compare_with_baseline(results, self._baseline, causes, legacy, self.target.contract)
        conclusion.trace_causes(results)
        conclusion.add_rerun_commands(results, options)
        report = model.Report(
            verdict="incomplete",
            seed=options.seed,
            requests=site.sender.requests + self.requests,
            objects=site.budget.made + self.objects,
            run=self._identity(),
            problems=problems,
            leftovers=list(dict.fromkeys(self.leftovers)),
            results=results,
            causes=causes,
            legacy=legacy,
            variables=sorted({*site.redactor.variables, *self.variables}),
        )
        if self._amend:
            self._amend(report)
        report.waivers = verdict.apply_waivers(
            report.results, self.target.waivers, datetime.date.today(), set(catalogue())
        )
        report.verdict = verdict.verdict(report.results, strict=options.strict, problems=report.problems)
        return report

    def _results(self, why_missing: str) -> list[model.Result]:
        """From the plan, and not from the tasks that happened to report."""
        results = {
            task.name: task.settled
            or task.result("inconclusive", reason=self.abandoned.get(task.name, why_missing))
            for task in self.tasks or plan.plan(self.site, self.options)
        }
        for name, reason in self.abandoned.items():
            requirement, _, subject = name.removesuffix("]").partition("[")
            results.setdefault(
                name,
                model.Result(
                    id=requirement, subject=subject, level="must", outcome="inconclusive", reason=reason
                ),
            )
        results |= {name: judgement.result for name, judgement in self._judgements.items()}
        for name, finding in self._watched.items():
            conclusion.mark_violated(results[name], finding)
        return list(results.values())

    def _identity(self) -> model.RunInfo:
        target, options = self.target, self.options
        return model.RunInfo(
            id=self.site.run,
            command=options.command,
            suite_version=__version__,
            target=evidence.clean(self.site, target.name or Path(self.source.path).stem),
            target_version=target.version,
            base_url=evidence.clean(self.site, target.base_url),
            contract=target.contract.name,
            depth=options.depth,
            selection=options.only,
            strict=options.strict,
            controls=not options.no_controls,
            started=self._started.replace(microsecond=0),
            seconds=round(time.monotonic() - self._clock, 2),
        )


def _distinct(records: list[Any]) -> list[Any]:
    return [record for _, record in sorted({record.model_dump_json(): record for record in records}.items())]


def judge(run: Run) -> model.Report:
    """Carry out a run in this process, without pytest's progress, workers or files."""
    run.check()
    try:
        run.prepare()
        if run.ready:
            run.runner.start(run.tasks)
            for task in plan.in_running_order(run.tasks):
                run.record(run.runner.judge(task))
    finally:
        run.clean_up()
    return run.report()
