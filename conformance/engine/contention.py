"""Whether the server errors that passed by themselves came of requests getting in each other's way."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from conformance.authoring.inquest import chance_of
from conformance.history.records import Symptom
from conformance.report.model import Finding
from conformance.report.text import counted
from conformance.transport.weather import RACED, Weather

CHANCE = 1e-5
# A request that seems alone may overlap with another worker's, or with one that was abandoned.
ALONE_FACTOR = 4


class Sighting(NamedTuple):
    symptom: Symptom
    crowd: int
    own: bool
    """No gateway gives this response."""
    finding: Finding | None
    """It shows the exchange. Only the first few sightings have one."""


class Contention:
    def __init__(self) -> None:
        self._crowds: Counter[int] = Counter()
        self._own: Counter[bool] = Counter()
        """By whether the request was alone."""
        self._statuses: Counter[int] = Counter()
        self._examples: dict[tuple[bool, bool], Finding] = {}
        self._lock = threading.Lock()

    def lacks_example(self, crowd: int, *, own: bool) -> bool:
        return crowd != 1 and (own, crowd == RACED) not in self._examples

    def add(self, sightings: Iterable[Sighting]) -> None:
        with self._lock:
            for symptom, crowd, own, finding in sightings:
                self._crowds[crowd] += 1
                self._own[crowd == 1] += own
                self._statuses[symptom.status] += crowd != 1
                if finding:
                    self._examples.setdefault((own, crowd == RACED), finding)

    def finding(self, weather: Weather) -> Finding | None:
        with self._lock:
            requests, noise = weather.crowds, self._crowds.total() - self._own.total() + weather.mishaps
            groups: list[Callable[[int], bool]] = [lambda crowd: crowd == RACED]
            groups += [partial(_is_among, least) for least in self._crowds if least > 1]
            mostly_together = self._own[False] > max(ALONE_FACTOR * self._own[True], noise)
            if not (
                self._examples and (mostly_together or any(self._gathers(each, requests) for each in groups))
            ):
                return None
            statuses = " or ".join(str(status) for status in sorted(+self._statuses))
            summary = (
                f"contention: {counted(self._statuses.total(), 'request')} that overlapped with others"
                f" got {statuses}, which did not come back for the request by itself"
            )
            return self._examples[max(self._examples)].model_copy(update={"summary": summary})

    def _gathers(self, group: Callable[[int], bool], requests: Counter[int]) -> bool:
        """Noise falls on all requests alike, so it gathers in no group of them."""
        share = sum(count for crowd, count in requests.items() if group(crowd)) / requests.total()
        hits = sum(count for crowd, count in self._crowds.items() if group(crowd))
        return chance_of(hits, self._crowds.total(), share) <= CHANCE


def _is_among(least: int, crowd: int) -> bool:
    return crowd == RACED or crowd >= least
