"""What the requests of one process have met on their way."""

import threading
import time
from collections import Counter

from conformance.history.delivery import Delivery, Mishap
from conformance.history.messages import Exchange

RACED = 0
"""In place of a crowd's size."""
_MISHAPS = {
    Mishap.UNSENT: "no connection",
    Mishap.BROKEN: "connection lost",
    Mishap.OVERRUN: "no whole answer",
}


class Weather:
    def __init__(self) -> None:
        self.requests = self.successes = self.resent = 0
        self.passing = 0
        """Disturbances of requests that succeeded when they were sent again."""
        self.disturbances: Counter[str] = Counter()
        self.crowds: Counter[int] = Counter()
        """How many requests were sent in a crowd of each size."""
        self._under_way = 0
        self._latest = 0.0
        self._lock = threading.Lock()

    @property
    def mishaps(self) -> int:
        return sum(self.disturbances[name] for name in _MISHAPS.values())

    def noise(self, *, besides: int = 0) -> float:
        """The share of successful requests that first met a disturbance, `besides` those in question."""
        return max(0, self.passing - besides) / max(1, self.successes + self.passing)

    def begin(self, exchange: Exchange) -> None:
        with self._lock:
            self._under_way = exchange.crowd = self._under_way + 1
            self._latest = time.monotonic()

    def end(self, exchange: Exchange) -> None:
        with self._lock:
            joined = exchange.sent < self._latest and exchange.crowd == 1
            exchange.crowd = max(exchange.crowd + joined, self._under_way)
            self._under_way -= 1
            self.requests += 1
            self.successes += 200 <= exchange.status < 300
            self.crowds[crowd_of(exchange)] += 1

    def saw_disturbance(self, exchange: Exchange) -> None:
        with self._lock:
            self.disturbances[_MISHAPS[exchange.mishap] if exchange.mishap else str(exchange.status)] += 1

    def saw_resends(self, resends: int, passing: int) -> None:
        with self._lock:
            self.resent += resends
            self.passing += passing


def crowd_of(exchange: Exchange) -> int:
    return RACED if exchange.delivery is Delivery.RACED else exchange.crowd
