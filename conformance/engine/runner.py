"""Running the tasks of one process: many examples at once, and controls alone."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from conformance.authoring.barrier import ControlBarrier
from conformance.authoring.context import RunContext
from conformance.authoring.evidence import When
from conformance.engine import endings, workloads
from conformance.engine.accumulator import Accumulator, TaskResult
from conformance.engine.attempts import SLOW_EXAMPLE_SECONDS, Attempt, Attempts, Ending, Workload
from conformance.engine.contention import Contention
from conformance.engine.drawing import Drawing, Example
from conformance.engine.invariants import Invariants
from conformance.engine.plan import Plan, Task
from conformance.engine.presenting import Presenter
from conformance.engine.pursuit import Job, Next, Pursuit
from conformance.errors import Halted, OutOfBudget
from conformance.spec.control_kinds import CONTROL_KINDS

SHRINK_REQUESTS = 200
SHRINK_SECONDS = 5
_log = logging.getLogger(__name__)


class Runner:
    """One thread calls it. The examples' threads touch only the accumulators."""

    def __init__(self, plan: Plan, run: RunContext, presenter: Presenter) -> None:
        self._run, self._presenter, self._depth, self._caps = (
            run,
            presenter,
            run.options.depth,
            run.inventory.caps,
        )
        self._tasks = [
            task for task in plan.tasks if task.settled is None and not workloads.obstacle(task, run)
        ]
        self.contention, self._governor = Contention(), run.driver.sender.governor
        self.attempts = Attempts(run, presenter, Invariants(self._tasks), self.contention)
        self.pursuit = Pursuit(run, self.attempts, self.contention)
        self._drawing = Drawing(plan.seed, self._depth, plan.target.values)
        self._width = min(self._governor.ceiling, self._caps.lanes or self._governor.ceiling)
        self._pool = ThreadPoolExecutor(self._width, thread_name_prefix="example")
        self._aside = ThreadPoolExecutor(1, thread_name_prefix="alone")
        self._accumulators: dict[Task, Accumulator] = {}
        self._futures: dict[Accumulator, list[Future[Job | None]]] = {}
        self._failed: set[str] = set()

    def start(self, tasks: Iterable[Task]) -> None:
        """Queue examples ahead of the call for their results, so that tasks overlap too."""
        due = [task for task in tasks if not (task.exclusive or task in self._accumulators)]
        opened = [self._open(workload) for workload in workloads.workloads(due, self._run)]
        if self._run.driver.target.limits.total:
            # Cheapest first, or one costly requirement would use up the cap and leave none judged.
            opened.sort(key=lambda each: (each.workload.lead.requirement.long, each.examples))
        else:
            opened.sort(key=lambda each: not each.workload.lead.requirement.long)
        for accumulator in opened:
            self._futures[accumulator] = [
                self._pool.submit(self._run_beside_others, job) for job in _jobs(accumulator)
            ]

    def judge(self, task: Task) -> TaskResult:
        if task.settled:
            return TaskResult(result=task.settled)
        if why := workloads.obstacle(task, self._run):
            return TaskResult(result=task.result("inconclusive", reason=self._presenter.text(why)))
        if task.exclusive and task not in self._accumulators:
            self._run_alone(self._same_requirement(task))
        self.start([task])
        accumulator = self._accumulators[task]
        if put_off := [job for future in self._futures.pop(accumulator, ()) if (job := future.result())]:
            self._wait_for_quiet()
            self._finish_alone(put_off)
            self._close(accumulator)
        if _is_unaffected(accumulator) and not all(
            _is_unaffected(self._accumulators[each]) for each in self._same_requirement(task)
        ):
            judged = TaskResult(
                result=task.result("inapplicable", reason="the control affects other resources only")
            )
        else:
            self._shrink(accumulator)
            judged = accumulator.result_of(task)
        judged.charges = self.attempts.take_charges()
        return judged

    def close(self) -> None:
        """Controls go off before anything is waited for."""
        self._run.driver.halt.stop()
        self._run.inventory.controls.release()
        for futures in self._futures.values():
            for future in futures:
                future.cancel()
        self._pool.shutdown()
        self._aside.shutdown()
        self._run.inventory.controls.release()

    def _same_requirement(self, task: Task) -> list[Task]:
        return [other for other in self._tasks if other.requirement is task.requirement]

    def _open(self, workload: Workload) -> Accumulator:
        try:
            accumulator = Accumulator(workload, *workloads.schedule(workload, self._run))
        except Exception as error:
            accumulator = Accumulator(workload, [], [], self._presenter.text(endings.why_unfinished(error)))
        self._accumulators |= dict.fromkeys(workload.tasks, accumulator)
        return accumulator

    def _advance(self, job: Job, barrier: ControlBarrier | None = None) -> Next:
        accumulator, task = job.accumulator, job.accumulator.workload.lead
        try:
            if accumulator.decided and (self._caps.capped or not accumulator.may_show_more(job.case)):
                return Next.DONE
            if job.example is None:
                if job.number == 0:
                    _log.info("trying %s, %d examples", task.name, accumulator.examples)
                job.example = self._drawing.example(task.requirement, task.subject, job.number)
            return self.pursuit.advance(job, barrier)
        except (Halted, OutOfBudget) as stop:
            accumulator.stop(self._presenter.text(str(stop)))
        except Exception as error:
            accumulator.stop(self._presenter.text(f"the suite crashed: {error!r}"))
        finally:
            if barrier:
                barrier.leave()
        return Next.DONE

    def _pursue(self, job: Job) -> Next:
        while True:
            with self._governor.slot():
                if (step := self._advance(job)) is not Next.AGAIN:
                    return step

    def _run_beside_others(self, job: Job) -> Job | None:
        """Returns the job if it is to be tried again alone."""
        if self._pursue(job) is Next.ALONE:
            with self._governor.slot():
                self.pursuit.check_service(job)
            return job
        if job.accumulator.finish_example():
            with self._governor.slot():
                self._close(job.accumulator)
        return None

    def _wait_for_quiet(self) -> None:
        wait([future for futures in self._futures.values() for future in futures])

    def _finish_alone(self, jobs: list[Job]) -> None:
        for job in jobs:
            _log.info("trying an example of %s again, alone", job.accumulator.workload.lead.name)
            job.alone = True
            # Not on this thread, so that a signal never lands between a request and its record.
            self._aside.submit(self._pursue, job).result()

    def _close(self, accumulator: Accumulator) -> None:
        wanted = any(each.when is When.AFTER for each in accumulator.workload.lead.requirement.evidence)
        if wanted and not accumulator.decided and (lack := self.attempts.closing_lack(accumulator.workload)):
            accumulator.stop(lack)

    def _run_alone(self, tasks: list[Task]) -> None:
        """All resources share each switch of a control, and nothing else runs beside them."""
        self._wait_for_quiet()
        opened = [self._open(workload) for workload in workloads.workloads(tasks, self._run)]
        by_case: dict[str, list[Job]] = {}
        for job in (job for accumulator in opened for job in _jobs(accumulator)):
            by_case.setdefault(_switching(job), []).append(job)
        for jobs in by_case.values():
            self._in_step(jobs)
        for accumulator in opened:
            self._close(accumulator)

    def _in_step(self, jobs: list[Job]) -> None:
        put_off: list[Job] = []
        while jobs:
            width = min(self._width, self._governor.borne)
            batch, jobs = jobs[:width], jobs[width:]
            steps = self._pool.map(partial(self._advance, barrier=ControlBarrier(len(batch))), batch)
            for job, step in zip(batch, list(steps), strict=True):
                if step is not Next.DONE:
                    (jobs if step is Next.AGAIN else put_off).append(job)
        for job in put_off[:1]:
            self._aside.submit(self.pursuit.check_service, job).result()
        self._finish_alone(put_off)

    def _shrink(self, accumulator: Accumulator) -> None:
        failure, workload = accumulator.failure, accumulator.workload
        if failure is None:
            return
        requirement = workload.lead.requirement
        # One minimal example explains a fault; its echoes on other subjects and requirements need none.
        is_echo = not self._failed.isdisjoint([requirement.id, *requirement.builds_on])
        self._failed.add(requirement.id)
        costly = self._caps.capped or any(CONTROL_KINDS[name].one_shot for name in requirement.controls)
        slow = SLOW_EXAMPLE_SECONDS + 20 * self._run.driver.capabilities[workload.resource].seconds
        if is_echo or costly or failure.attempt.seconds > slow or not requirement.draws:
            return
        _log.info("shrinking the example that breaks %s", workload.lead.name)
        requests, deadline = 0, time.monotonic() + SHRINK_SECONDS

        def run(example: Example, barrier: ControlBarrier | None) -> Attempt:
            with self._governor.slot():
                return self.attempts.run(
                    workload, failure.case, example, barrier, proven=failure.attempt.proven
                )

        def fails(example: Example) -> bool | None:
            nonlocal requests
            if requests >= SHRINK_REQUESTS or time.monotonic() > deadline or self._run.driver.halt:
                return None
            barrier = ControlBarrier(1) if workload.lead.exclusive else None
            # Not on this thread, so that a signal never lands between a request and its record.
            attempt = self._aside.submit(run, example, barrier).result()
            accumulator.observe(attempt)
            requests += max(1, attempt.requests)
            if attempt.ending is Ending.VIOLATED:
                accumulator.shrink_to(attempt.finding)
            return attempt.ending is Ending.VIOLATED

        self._drawing.shrink(requirement, failure.example, fails)


def _jobs(accumulator: Accumulator) -> list[Job]:
    return [Job(accumulator, case, number) for number, case in enumerate(accumulator.turns)]


def _switching(job: Job) -> str:
    """Examples that agree in this take the same controls."""
    case, operations = job.accumulator.cases[job.case], job.accumulator.workload.lead.requirement.operations
    return str({name: each for name, each in case.items() if not operations or name != operations[0]})


def _is_unaffected(accumulator: Accumulator) -> bool:
    return accumulator.failure is not None and accumulator.failure.attempt.ending is Ending.UNAFFECTED
