"""Reads that trail a write, as those from a replica do."""

import threading
import time
from dataclasses import dataclass, field

from conformance.driver.calls import Call
from conformance.driver.parameters import Edit
from conformance.driver.responses import Response
from conformance.spec.effects import Effect

# The longest lag seen is only a lower bound.
LAG_MARGIN = 1.5
LEAST_WAIT_SECONDS = 0.05


@dataclass
class _Written:
    """The writes under one marker."""

    last: float = 0
    """When the latest ended, whatever came of it."""
    proven: float = 0
    """When the latest ended that a read can be held to."""
    id: str | None = None
    maker: str = ""
    """Empty unless the object is certain to be there."""
    edits: list[tuple[Edit, float]] = field(default_factory=list)
    """The last accepted update and any that may have come after it, with when each ended."""


class Trail:
    """What was lately written to one resource, and by how much its reads have been seen to trail that."""

    def __init__(self, allowed: float) -> None:
        self.lag = 0.0
        self._allowed = allowed
        self._waiting_helps = True
        self._written: dict[str, _Written] = {}
        """The oldest first."""
        self._lock = threading.Lock()

    def saw_write(self, write: Response) -> None:
        call, now = write.call, time.monotonic()
        if not write.marker or call.parents:
            return
        with self._lock:
            written = self._written.pop(write.marker, _Written())
            self._written[write.marker] = written
            written.last = now
            while now - self._written[oldest := next(iter(self._written))].last > 2 * self._allowed:
                del self._written[oldest]
            if call.effect is Effect.CREATES:
                # A later create may be a replay, whose object is gone.
                if write.ok and written.id is None and write.id is not None and not call.mangled:
                    written.id, written.maker, written.proven = str(write.id), write.actor.name, now
            elif call.thing and written.id in (None, str(call.thing.id)) and not call.thing.absent:
                written.id = str(call.thing.id)
                _note_change(written, write, now)

    def wait(self, marker: str) -> float:
        """Seconds until any read will show the writes under a marker."""
        if not (self.lag and self._waiting_helps) or (written := self._written.get(marker)) is None:
            return 0
        lasts = min(LAG_MARGIN * self.lag + LEAST_WAIT_SECONDS, self._allowed)
        return max(0, written.last + lasts - time.monotonic())

    def trailed_by(self, read: Response, visible: list[str], *, gone: bool) -> float | None:
        """If a read fails to show an accepted write, how long after that it was sent."""
        thing = read.call.thing
        if not thing or thing.parents or read.actor.altered:
            return None
        written = self._written.get(thing.marker)
        if written is None or written.id != str(thing.id):
            return None
        if gone:
            stale = bool(written.maker) and read.actor.name in (written.maker, "reader")
        else:
            edits, body = written.edits if read.ok and visible else [], read.exchange.body
            stale = bool(edits) and not any(edit.shown_in(body).issuperset(visible) for edit, _ in edits)
        age = read.exchange.sent - written.proven
        return age if stale and age > 0 else None

    def saw_lag(self, seconds: float) -> None:
        with self._lock:
            if seconds < self._allowed:
                self.lag = max(self.lag, seconds)
            else:
                # It trailed after the longest wait and not just afterwards, so time is not what it goes by.
                self._waiting_helps = False


def _note_change(written: _Written, write: Response, now: float) -> None:
    call: Call = write.call
    if call.effect is Effect.UPDATES and call.edit and not call.mangled:
        if write.ok:
            overlapping = [each for each in written.edits if each[1] > write.exchange.sent]
            written.edits, written.proven = [(call.edit, now), *overlapping], now
        elif written.edits:
            written.edits = [*written.edits, (call.edit, now)]
    elif write.may_have_written and call.effect is not Effect.ACTS:
        written.edits = []
        written.maker = written.maker if call.effect is Effect.UPDATES else ""
