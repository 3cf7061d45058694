"""Stopping a run: by request, at its deadline, or because the target no longer answers."""

import math
import threading
import time

from conformance.errors import Halted
from conformance.history.delivery import Mishap
from conformance.history.messages import Exchange

MAX_FAILURES_IN_A_ROW = 40
MAX_OVERRUNS = 10
# Waiting for a response in vain costs far more than a refused connection.
OVERRUN_WEIGHT = 4
# So many responses make up for one overrun, or a long run over a bad network would always stop.
RESPONSES_PER_OVERRUN = 30
# What keeps failing for the whole wait is no passing outage, and is not waited for again and again.
MAX_LONG_OUTAGES = 2
# With the time that the program takes to start and to report, this is within ten seconds.
FIRST_CONTACT_SECONDS = 8


class Halt:
    """Every wait of a run goes through this, so that one call ends them all."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        """Why the run stopped early, if it did. Only ever appended to."""
        self._event = threading.Event()
        self._deadline, self._overdue = math.inf, ""

    def __bool__(self) -> bool:
        if self.remaining <= 0:
            self.stop(self._overdue)
        return self._event.is_set()

    @property
    def remaining(self) -> float:
        """Seconds until the deadline."""
        return self._deadline - time.monotonic()

    def stop_after(self, seconds: float, problem: str) -> None:
        self._deadline, self._overdue = time.monotonic() + seconds, problem

    def stop(self, problem: str | None = None) -> None:
        if problem and not self._event.is_set():
            self.problems.append(problem)
        self._event.set()

    def pause(self, seconds: float = 0, *, essential: bool = False) -> None:
        """Raises Halted once the run has stopped, unless what waits is `essential`, as cleaning up is."""
        if essential:
            if seconds:
                time.sleep(seconds)
            return
        if seconds:
            self._event.wait(min(seconds, self.remaining))
        if self:
            raise Halted(self.problems[0] if self.problems else "the run was stopped")


class CircuitBreaker:
    def __init__(self, halt: Halt, patience: float) -> None:
        """An outage of less than `patience` seconds is sat out."""
        self._halt, self._patience = halt, patience
        self._failures_in_a_row = 0
        self._overruns = 0.0
        self._out_since: float | None = None
        self._long_outages: set[float] = set()
        """When each began."""
        self._contact_by: float | None = None
        self._lock = threading.Lock()

    @property
    def unreachable(self) -> bool:
        return self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW and not self.may_recover

    @property
    def may_recover(self) -> bool:
        """Whether the target has served, and has then served nothing for a short while only."""
        since, served = self._out_since, self._contact_by == math.inf
        patient = len(self._long_outages) < MAX_LONG_OUTAGES
        return served and patient and since is not None and time.monotonic() - since < self._patience

    def time_for_contact(self) -> float:
        """Seconds in which a target that has never served must do so."""
        self._contact_by = self._contact_by or time.monotonic() + FIRST_CONTACT_SECONDS
        return self._contact_by - time.monotonic()

    def observe(self, exchange: Exchange, *, disturbed: bool) -> None:
        overran = exchange.mishap is Mishap.OVERRUN
        with self._lock:
            self._out_since = (self._out_since or exchange.sent) if disturbed else None
            if self._out_since and time.monotonic() - self._out_since >= self._patience:
                self._long_outages.add(self._out_since)
            if not exchange.mishap:
                self._failures_in_a_row = 0
                self._contact_by = self._contact_by if disturbed else math.inf
                self._overruns = max(0, self._overruns - 1 / RESPONSES_PER_OVERRUN)
                return
            self._failures_in_a_row += OVERRUN_WEIGHT if overran else 1
        if overran:
            self.count_overrun(exchange.error)
        if self.unreachable:
            self._halt.stop(f"the target stopped answering: {exchange.error}")

    def count_overrun(self, why: str) -> None:
        with self._lock:
            self._overruns += 1
        if self._overruns >= MAX_OVERRUNS:
            self._halt.stop(
                f"the run stopped after many requests without a usable answer; of the last, {why}"
            )

    def forgive(self) -> None:
        """For a target that is expected to be down for a while."""
        with self._lock:
            self._failures_in_a_row, self._out_since = 0, None
