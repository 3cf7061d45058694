"""Running the tasks of one process: many examples at once, and controls alone."""

import random
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from conformance.authoring.api import Api
from conformance.authoring.context import Site
from conformance.authoring.outcomes import NoEvidence
from conformance.driver.controls import ControlBarrier
from conformance.engine import evidence
from conformance.engine.accumulator import Accumulator, TaskResult
from conformance.engine.attempts import SLOW_EXAMPLE_SECONDS, Attempt, Attempts
from conformance.engine.drawing import Drawing, Example
from conformance.engine.plan import Task
from conformance.options import Options

INTERRUPTED = "the run was interrupted"
STOPPED = "the run was stopped"
QUICK_CASES = 3
SHRINK_REQUESTS = 200
SHRINK_SECONDS = 5
ONE_SHOT_CONTROLS = {"advance_clock", "restart"}
Job = tuple[Accumulator, int, int]
"""A task's tally, the index of a case, and the number of an example."""


def cases_of(site: Site, task: Task) -> list[Example]:
    if task.requirement.cases is None:
        return [{}]
    name, make = task.requirement.cases
    cases: list[Example] = [{name: case} for case in make(Api(site, task.resource))]
    if site.depth == "quick" and task.requirement.weight and len(cases) > QUICK_CASES:
        # Each requirement takes other cases, so that together they still meet most kinds of refusal.
        return random.Random(f"{site.seed} {task.name}").sample(cases, QUICK_CASES)
    return cases


class Runner:
    def __init__(self, site: Site, options: Options, tasks: Sequence[Task]) -> None:
        assert options.seed is not None
        self._site, self._depth = site, options.depth
        site.seed, site.concurrency = options.seed, options.concurrency
        self._tasks = [task for task in tasks if task.settled is None]
        watchers: dict[str, list[Task]] = {}
        for task in self._tasks:
            if task.requirement.watch:
                watchers.setdefault(task.resource, []).append(task)
        self._attempts = Attempts(site, watchers)
        self._drawing = Drawing(options.seed, options.depth, site.target.values)
        self._width = min(options.concurrency, site.budget.lanes or options.concurrency)
        self._pool = ThreadPoolExecutor(self._width, thread_name_prefix="example")
        self._tallies: dict[str, Accumulator] = {}
        self._futures: dict[str, list[Future[None]]] = {}
        self._failed: set[str] = set()

    def start(self, tasks: Iterable[Task]) -> None:
        """Queue examples ahead of the call for their results, so that tasks overlap too."""
        ready = [task for task in tasks if not (task.settled or task.exclusive or task.name in self._tallies)]
        jobs = {task: self._jobs(self._open(task)) for task in ready}
        if self._site.target.limits.total:
            # Cheapest first, or one costly requirement would use up the cap and leave none judged.
            ready.sort(key=lambda task: (task.requirement.long, len(jobs[task])))
        else:
            ready.sort(key=lambda task: not task.requirement.long)
        for task in ready:
            self._futures[task.name] = [self._pool.submit(self._run, job) for job in jobs[task]]

    def judge(self, task: Task) -> TaskResult:
        if task.settled:
            return TaskResult(result=task.settled)
        if task.exclusive and task.name not in self._tallies:
            self._run_alone([other for other in self._tasks if other.requirement is task.requirement])
        self.start([task])
        for future in self._futures.pop(task.name, ()):
            future.result()
        tally = self._tallies[task.name]
        if tally.failure and tally.failure.attempt.outcome == "unaffected" and self._affected_elsewhere(task):
            return TaskResult(
                result=task.result("inapplicable", reason="the control affects other resources only")
            )
        if tally.failure:
            self._shrink(tally)
        return tally.judgement()

    def close(self) -> None:
        """Controls go off before anything is waited for."""
        self._site.sender.halt(STOPPED)
        self._site.switchboard.release()
        for futures in self._futures.values():
            for future in futures:
                future.cancel()
        self._pool.shutdown()
        self._site.switchboard.release()

    def _open(self, task: Task) -> Accumulator:
        try:
            tally = Accumulator(task, cases_of(self._site, task))
        except Exception as error:
            tally = Accumulator(task, [])
            why = str(error) if isinstance(error, NoEvidence) else f"the requirement crashed: {error!r}"
            tally.stopped = evidence.clean(self._site, why)
        self._tallies[task.name] = tally
        return tally

    def _jobs(self, tally: Accumulator) -> list[Job]:
        cases = len(tally.cases)
        return [
            (tally, number % cases, number)
            for number in range(tally.task.examples(cases, self._depth) if cases else 0)
        ]

    def _try(self, job: Job, barrier: ControlBarrier | None = None, *, again: bool = False) -> bool:
        """Whether the job is finished with, or else deserves one more try."""
        tally, case, number = job
        try:
            if tally.decided and (self._site.budget.capped or not tally.may_show_more(case)):
                return True
            example = self._drawing.example(tally.task.requirement, tally.task.subject, number)
            attempt = self._attempts.run(tally.task, tally.cases[case], example, barrier, again=again)
        except Exception as error:
            tally.stopped = evidence.clean(self._site, f"the suite crashed: {error!r}")
            return True
        finally:
            if barrier:
                barrier.leave()
        tally.observe(attempt)
        if attempt.outcome == "inconclusive" and not again and attempt.worth_retrying:
            return False
        tally.add(case, example, attempt)
        return True

    def _run(self, job: Job) -> None:
        if not self._try(job):
            self._try(job, again=True)

    def _run_alone(self, tasks: list[Task]) -> None:
        """All resources share each switch of a control, and nothing else runs beside them."""
        wait([future for futures in self._futures.values() for future in futures])
        by_case: dict[str, list[Job]] = {}
        for task in tasks:
            for job in self._jobs(self._open(task)):
                by_case.setdefault(str(job[0].cases[job[1]]), []).append(job)
        for jobs in by_case.values():
            self._in_cohorts(self._in_cohorts(jobs, again=False), again=True)

    def _in_cohorts(self, jobs: list[Job], *, again: bool) -> list[Job]:
        unfinished: list[Job] = []
        for start in range(0, len(jobs), self._width):
            batch = jobs[start : start + self._width]
            finished = list(
                self._pool.map(partial(self._try, barrier=ControlBarrier(len(batch)), again=again), batch)
            )
            unfinished += [job for job, done in zip(batch, finished, strict=True) if not done]
        return unfinished

    def _affected_elsewhere(self, task: Task) -> bool:
        others = (self._tallies[other.name] for other in self._tasks if other.requirement is task.requirement)
        return any(not tally.failure or tally.failure.attempt.outcome != "unaffected" for tally in others)

    def _shrink(self, tally: Accumulator) -> None:
        failure, requirement = tally.failure, tally.task.requirement
        assert failure is not None
        # One minimal example explains a fault; its echoes on other subjects and requirements need none.
        is_echo = not self._failed.isdisjoint([requirement.id, *requirement.builds_on])
        self._failed.add(requirement.id)
        costly = self._site.budget.capped or ONE_SHOT_CONTROLS & set(requirement.controls)
        if (
            is_echo
            or costly
            or failure.attempt.seconds
            > SLOW_EXAMPLE_SECONDS + 20 * self._site.profiles[tally.task.resource].seconds
        ):
            return
        requests, deadline = 0, time.monotonic() + SHRINK_SECONDS

        def fails(example: Example) -> bool | None:
            nonlocal requests
            if requests >= SHRINK_REQUESTS or time.monotonic() > deadline or self._site.sender.halt_reason:
                return None
            barrier = ControlBarrier(1) if tally.task.exclusive else None
            attempt: Attempt = self._attempts.run(tally.task, failure.case, example, barrier, again=True)
            tally.observe(attempt)
            requests += max(1, attempt.requests)
            if attempt.outcome == "violation":
                tally.shrunk = attempt.finding
            return attempt.outcome == "violation"

        self._drawing.shrink(requirement, failure.example, fails)
