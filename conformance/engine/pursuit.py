"""Trying one example until the network has let it through, and ruling on the server errors that it meets."""

import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto

from conformance.authoring import inquest
from conformance.authoring.api import Api
from conformance.authoring.barrier import ControlBarrier
from conformance.authoring.context import RunContext
from conformance.authoring.inquest import Ruling
from conformance.driver.responses import Response
from conformance.engine.accumulator import Accumulator
from conformance.engine.attempts import Attempt, Attempts, Ending
from conformance.engine.contention import Contention
from conformance.engine.drawing import Example
from conformance.errors import Halted, NoEvidence
from conformance.history.records import Symptom, Turn

TRIES_BESIDE_OTHERS = 3
MAX_TRIES = 10
# Each of these has taken as long as timeouts.request.
MAX_OVERRUN_TRIES = 2
MAX_OUTDATED_TRIES = 30
MAX_INQUESTS = 5
SERVICE_TRIES = 3


class Next(Enum):
    DONE = auto()
    AGAIN = auto()
    ALONE = auto()
    """Once no other example is running."""


@dataclass(eq=False)
class Job:
    """One example, over all its tries. One thread at a time works on it."""

    accumulator: Accumulator
    case: int
    number: int
    example: Example | None = None
    disturbed: int = 0
    overruns: int = 0
    inquests: int = 0
    retried: bool = False
    alone: bool = False
    wait: float = 0
    symptoms: Counter[Symptom] = field(default_factory=Counter)
    accused: list[Symptom] = field(default_factory=list)
    cleared: set[Symptom] = field(default_factory=set)
    proven: set[Symptom] = field(default_factory=set)
    attempts: list[Attempt] = field(default_factory=list)


class Pursuit:
    def __init__(self, run: RunContext, attempts: Attempts, contention: Contention) -> None:
        self.redrawn = 0
        self._run, self._attempts, self._contention = run, attempts, contention
        self._rulings: dict[tuple[str, str, Symptom], Ruling] = {}
        """Only examples that run alone use it."""
        self._out_of_service: dict[str, str] = {}
        self._lock, self._checking = threading.Lock(), threading.Lock()

    def advance(self, job: Job, barrier: ControlBarrier | None = None) -> Next:
        """Try the example once more, or hold an inquest. When it is done, its accumulator has the result."""
        if why := self._out_of_service.get(job.accumulator.workload.resource):
            job.accumulator.stop(self._run.driver.redactor.text(why))
            return Next.DONE
        attempt = self._hold_inquest(job) if job.accused else self._try(job, job.proven, barrier)
        step = self._follow_up(job, attempt)
        if step is Next.DONE:
            self._finish(job, attempt)
        return step

    def _try(self, job: Job, proven: set[Symptom], barrier: ControlBarrier | None) -> Attempt:
        accumulator = job.accumulator
        if job.alone and accumulator.workload.lead.exclusive:
            barrier = ControlBarrier(1)
        with suppress(Halted):
            self._run.driver.halt.pause(job.wait)
        case, example = accumulator.cases[job.case], job.example or {}
        attempt = self._attempts.run(accumulator.workload, case, example, barrier, proven=frozenset(proven))
        accumulator.observe(attempt)
        job.attempts.append(attempt)
        return attempt

    def _follow_up(self, job: Job, attempt: Attempt) -> Next:
        doubts = attempt.doubts
        if attempt.ending in (Ending.STOPPED, Ending.VIOLATED, Ending.UNAFFECTED):
            return Next.DONE
        job.symptoms.update(doubts.symptoms)
        job.accused = self._accused(job, attempt)
        if attempt.outdated and not job.accused and len(job.attempts) < MAX_OUTDATED_TRIES:
            return self._again()
        if not (job.accused or attempt.disturbed or doubts.throttled_race):
            if attempt.conflicted and job.retried and not job.alone:
                return Next.ALONE
            retry = attempt.ending is Ending.INCONCLUSIVE and attempt.worth_retrying and not job.retried
            job.retried |= retry
            return Next.AGAIN if retry else Next.DONE
        job.disturbed += 1
        job.overruns += attempt.seconds >= self._run.driver.target.timeouts.request
        job.wait = doubts.throttled_race or 0
        raced_enough = job.alone and not attempt.disturbed
        if not job.accused and (
            raced_enough or job.disturbed >= MAX_TRIES or job.overruns >= MAX_OVERRUN_TRIES
        ):
            return Next.DONE
        self._again()
        if job.alone or not (job.accused or job.wait or job.disturbed >= TRIES_BESIDE_OTHERS):
            return Next.AGAIN
        return Next.ALONE

    def _again(self) -> Next:
        with self._lock:
            self.redrawn += 1
        return Next.AGAIN

    def _accused(self, job: Job, attempt: Attempt) -> list[Symptom]:
        """An error that has come twice is looked into. So is a probe's first, on a calm network."""
        if job.inquests >= MAX_INQUESTS:
            return []
        doubts = attempt.doubts
        calm = self._run.driver.sender.weather.passing == 0
        return [
            symptom
            for symptom in doubts.symptoms
            if symptom not in job.proven
            and symptom not in job.cleared
            and (
                job.symptoms[symptom] > 1
                or symptom.turn.number == 0
                or (calm and symptom in doubts.of_probes)
            )
        ]

    def _hold_inquest(self, job: Job) -> Attempt:
        accused, job.accused = job.accused, []
        job.inquests += 1
        lead, workload = accused[0], job.accumulator.workload
        # Requirements that share a case send the same request for it.
        place = (workload.resource, str(job.accumulator.cases[job.case] or workload.lead.name))
        rounds: list[Attempt] = []

        def recurs() -> bool:
            rounds.append(self._try(job, job.proven | set(accused), None))
            return lead in rounds[-1].doubts.symptoms

        if (*place, lead) not in self._rulings:
            noise = self._run.driver.sender.weather.noise(besides=job.symptoms.total())
            ruling = inquest.hold(recurs, lambda: self._is_served_plainly(job, lead.turn), noise)
            for symptom in accused:
                if all(symptom in each.doubts.symptoms for each in rounds if lead in each.doubts.symptoms):
                    self._rulings[*place, symptom] = ruling
        for symptom in accused:
            if known := self._rulings.get((*place, symptom)):
                (job.proven if known is Ruling.PROVOKED else job.cleared).add(symptom)
        if self._rulings[*place, lead] is Ruling.PASSING:
            self._rulings = {key: each for key, each in self._rulings.items() if each is not Ruling.PASSING}
        for each in rounds:
            if each.certain or (
                each.ending is Ending.VIOLATED and each.doubts.symptoms.keys().isdisjoint(accused)
            ):
                return each
        if rounds and all(each in job.proven for each in accused if each in rounds[-1].doubts.symptoms):
            return rounds[-1]
        return self._try(job, job.proven, None)

    def _is_served_plainly(self, job: Job, turn: Turn) -> bool:
        workload = job.accumulator.workload
        with self._run.scope() as scope:
            try:
                return inquest.is_served_plainly(workload.lead.suite.api(scope, workload.resource), turn)
            finally:
                job.accumulator.observe(Attempt(requests=scope.requests))

    def check_service(self, job: Job) -> None:
        """Before an example is put off: sit out an outage, or give up on a resource that stays out."""
        workload = job.accumulator.workload
        if not job.attempts[-1].doubts.unresolved:
            return
        with self._checking, self._run.scope() as scope, suppress(NoEvidence):
            if workload.resource not in self._out_of_service:
                api = workload.lead.suite.api(scope, workload.resource)
                if (last := _await_service(api)).in_doubt:
                    why = f"for {api.target.timeouts.settle:g} s, the owner's create got {last}"
                    self._out_of_service[workload.resource] = f"the target was out of service: {why}"

    def _finish(self, job: Job, attempt: Attempt) -> None:
        if attempt.ending is Ending.INCONCLUSIVE:
            # A race that was thinned by throttling is better than none.
            attempt = next(
                (each for each in job.attempts if each.ending is Ending.HELD and each.doubts.throttled_race),
                attempt,
            )
        self._attempts.commit(attempt)
        job.accumulator.add(job.case, job.example or {}, attempt)
        if not attempt.disturbed:
            for each in job.attempts:
                self._contention.add(
                    sighting for sighting in each.crowded if sighting.symptom not in job.proven
                )
        job.attempts = []


def _await_service(api: Api) -> Response:
    def create() -> Response:
        api.tidy()
        return api.owner.attempt(api.calls.create(api.parameters()))

    last = api.driver.poll(create, lambda each: not each.in_doubt, api.target.timeouts.settle)
    # One request that hung may have taken all of that time.
    for _ in range(SERVICE_TRIES):
        last = create() if last.in_doubt else last
    return last
