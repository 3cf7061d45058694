"""Stopping a run: by request, or because the target no longer answers."""

import threading
import time

from conformance.errors import Halted
from conformance.history.delivery import Mishap
from conformance.history.messages import Exchange

MAX_FAILURES_IN_A_ROW = 40
MAX_OVERRUNS = 10
# Waiting for a response in vain costs far more than a refused connection.
OVERRUN_WEIGHT = 4


class Halt:
    """Every wait of a run goes through this, so that one call ends them all."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        """Why the run stopped early, if it did. Only ever appended to."""
        self._event = threading.Event()

    def __bool__(self) -> bool:
        return self._event.is_set()

    def stop(self, problem: str | None = None) -> None:
        if problem and not self:
            self.problems.append(problem)
        self._event.set()

    def pause(self, seconds: float = 0, *, essential: bool = False) -> None:
        """Raises Halted once the run has stopped, unless what waits is `essential`, as cleaning up is."""
        if essential:
            if seconds:
                time.sleep(seconds)
        elif self._event.wait(seconds) if seconds else self._event.is_set():
            raise Halted(self.problems[0] if self.problems else "the run was stopped")


class CircuitBreaker:
    def __init__(self, halt: Halt) -> None:
        self._halt = halt
        self._failures_in_a_row = self._overruns = 0
        self._lock = threading.Lock()

    @property
    def unreachable(self) -> bool:
        return self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW

    def observe(self, exchange: Exchange) -> None:
        overran = exchange.mishap is Mishap.OVERRUN
        with self._lock:
            weight = OVERRUN_WEIGHT if overran else 1
            self._failures_in_a_row = self._failures_in_a_row + weight if exchange.mishap else 0
        if overran:
            self.count_overrun(exchange.error)
        if self.unreachable:
            self._halt.stop(f"the target stopped answering: {exchange.error}")

    def count_overrun(self, why: str) -> None:
        with self._lock:
            self._overruns += 1
        if self._overruns >= MAX_OVERRUNS:
            self._halt.stop(
                f"the run stopped after {MAX_OVERRUNS} requests without a usable answer; of the last, {why}"
            )

    def forgive(self) -> None:
        """For a target that is expected to be down for a while."""
        with self._lock:
            self._failures_in_a_row = 0
