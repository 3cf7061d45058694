"""Finding the load that a target bears: how many examples may be in progress at once."""

import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

GENTLE = 2
# Two troubles with fewer clean responses between them than this are taken for overload, and not for a blip.
DENSE = 20
# A level is barred once it has had this many troubles, in a share that is clearly above a lone example's.
BARRING_TROUBLES = 3
BARRING_SHARE = 0.03
# So that a barred level is tried again, rarely.
FORGETTING = 0.1
SLOW_FACTOR = 3
SLOW_MARGIN_SECONDS = 0.2
SLOW_IN_A_ROW = 3
_Item = TypeVar("_Item")


class Governor:
    """The limit grows by one with each round of clean responses, and falls with trouble."""

    def __init__(self, ceiling: int) -> None:
        self.ceiling, self.limit = ceiling, min(GENTLE, ceiling)
        self.back_offs = 0
        self._busy = self._clean = self._slow = 0
        self._since_trouble = DENSE
        self._lowered_at = 0.0
        self._troubles: Counter[int] = Counter()
        self._responses = [0.0] * (ceiling + 2)
        """By the number of examples that were in progress."""
        self._at_limit: Counter[int] = Counter()
        self._gentle_seconds: dict[Hashable, float] = {}
        self._changed = threading.Condition(threading.Lock())

    @property
    def borne(self) -> int:
        """How many examples may start together, where they cannot wait for each other."""
        return self.limit if self.back_offs else self.ceiling

    @property
    def settled(self) -> int:
        """The limit under which most of the work was done."""
        with self._changed:
            if not (self.back_offs and self._at_limit):
                return self.limit
            return statistics.median_low(self._at_limit.elements())

    @contextmanager
    def slot(self) -> Iterator[None]:
        self._enter()
        try:
            yield
        finally:
            self._leave()

    def governed(self, work: Callable[[_Item], None]) -> Callable[[_Item], None]:
        """The same work, done in a slot."""

        def within_slot(item: _Item) -> None:
            with self.slot():
                work(item)

        return within_slot

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For the holder of a slot who waits for work that takes slots of its own."""
        self._leave()
        try:
            yield
        finally:
            self._enter()

    def _enter(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._busy < self.limit)
            self._busy += 1

    def _leave(self) -> None:
        with self._changed:
            self._busy -= 1
            self._changed.notify()

    def saw_response(self, kind: Hashable, sent: float, seconds: float) -> None:
        """Only responses of one `kind` are expected to take alike times."""
        with self._changed:
            self._responses[self._level] += 1
            self._since_trouble += 1
            usual = self._gentle_seconds.setdefault(kind, seconds)
            if self._busy <= GENTLE:
                self._gentle_seconds[kind] = max(seconds, 0.9 * usual)
            elif seconds > SLOW_FACTOR * usual + SLOW_MARGIN_SECONDS:
                self._slow += 1
                if self._slow >= SLOW_IN_A_ROW:
                    self._lower(sent, self.limit * 3 // 4)
                return
            self._slow = max(0, self._slow - 1)
            if self._busy == self.limit:
                self._at_limit[self.limit] += 1
                self._grow()

    def saw_trouble(self, sent: float) -> None:
        """Throttling, a time-out, or a server error that the request did not cause."""
        with self._changed:
            self._responses[self._level] += 1
            self._troubles[self._level] += 1
            dense, self._since_trouble = self._since_trouble < DENSE, 0
            self._lower(sent, self.limit // 2 if dense else self.limit - 1)

    @property
    def _level(self) -> int:
        return max(1, self._busy)

    def _lower(self, sent: float, limit: int) -> None:
        # What was sent before the last cut says nothing of the load since.
        if sent >= self._lowered_at:
            self.limit, self._lowered_at = max(1, limit), time.monotonic()
            self.back_offs += 1
            self._clean = self._slow = 0

    def _grow(self) -> None:
        self._clean += 1
        if self.limit == self.ceiling or self._clean < self.limit:
            return
        higher = self.limit + 1
        barred = self._troubles[higher] >= BARRING_TROUBLES
        if barred and self._share(higher) > BARRING_SHARE + 2 * self._share(1):
            self._responses[higher] += FORGETTING
            return
        self.limit, self._clean = higher, 0
        self._changed.notify()

    def _share(self, level: int) -> float:
        return self._troubles[level] / max(1, self._responses[level])
