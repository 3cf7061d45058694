"""Reads that trail a write, as those from a replica do."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.margins import LAG_MARGIN
from conformance.driver.parameters import Edit
from conformance.driver.responses import Response
from conformance.history.records import Actor
from conformance.spec.effects import Effect

LEAST_WAIT_SECONDS = 0.05
MEASUREMENTS = 3


@dataclass
class _Written:
    """The writes under one marker."""

    last: float = 0
    """When the latest ended, whatever came of it."""
    proven: float = 0
    """When the latest ended that a read can be held to."""
    created: float = 0
    id: str | None = None
    maker: str = ""
    """Empty unless the object is certain to be there."""
    edits: list[tuple[Edit, float]] = field(default_factory=list)
    """The last accepted update and any that may have come after it, with when each ended."""
    aimed_at: set[str] = field(default_factory=set)
    """The ids that any of them named."""
    keys: set[str] = field(default_factory=set)
    """The idempotency keys of its updates."""


class Trail:
    """What was lately written to one resource, and by how much its reads have been seen to trail that."""

    def __init__(self, allowed: float) -> None:
        self.lag = 0.0
        self._allowed = allowed
        self._waiting_helps = True
        self._measured = self._measuring = 0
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
            if call.thing:
                written.aimed_at.add(str(call.thing.id))
            while now - self._written[oldest := next(iter(self._written))].last > 2 * self._allowed:
                del self._written[oldest]
            if call.effect is Effect.CREATES:
                # A later create may be a replay, whose object is gone.
                if write.ok and written.id is None and write.id is not None and not call.mangled:
                    written.id, written.maker = str(write.id), write.actor.name
                    written.created = written.proven = now
            elif call.thing and written.id in (None, str(call.thing.id)) and not call.thing.absent:
                written.id = str(call.thing.id)
                _note_change(written, write, now)

    def age(self, marker: str) -> float:
        """Seconds since the last write under a marker."""
        written = self._written.get(marker)
        return time.monotonic() - written.last if written else math.inf

    def wait(self, marker: str) -> float:
        """Seconds until any read will show the writes under a marker, as far as is known by now."""
        if not self.lag:
            return 0
        lasts = self._allowed if self._measuring else LAG_MARGIN * self.lag + LEAST_WAIT_SECONDS
        return max(0, min(lasts, self._allowed) - self.age(marker))

    def may_yet_show(self, thing: ObjectHandle) -> float:
        """For how many more seconds reads may miss an object that only a list has shown."""
        written = self._written.get(thing.marker)
        if written is None or str(thing.id) in written.aimed_at:
            return 0
        return max(0, self._allowed - self.age(thing.marker))

    def would_tell(self, read: Call, actor: Actor, visible: list[str], *, of_create: bool) -> bool:
        """Whether a read will itself show if it trails, so that there is no need to wait before it."""
        written = self._written.get(read.thing.marker) if read.thing and read.name == "read" else None
        if not (written and read.thing and written.id == str(read.thing.id) and not read.parents):
            return False
        shows = bool(visible) if written.edits else of_create and written.created == written.proven
        return shows and written.last == written.proven and actor == Actor(written.maker)

    @contextmanager
    def measuring(self, age: float) -> Iterator[bool]:
        """Whether a read that trailed by so much is to be followed up. Other reads wait for the result."""
        with self._lock:
            due = self._waiting_helps and (age > self.lag or self._measured < MEASUREMENTS)
            self._measured, self._measuring = self._measured + due, self._measuring + due
        self.saw_lag(age)
        try:
            yield due
        finally:
            with self._lock:
                self._measuring -= due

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
            edits, body = written.edits if read.ok and visible else [], read.shown
            stale = bool(edits) and not any(edit.shown_in(body).issuperset(visible) for edit, _ in edits)
        age = read.exchange.sent - written.proven
        return age if stale and age > 0 else None

    def saw_lag(self, seconds: float) -> None:
        with self._lock:
            if seconds < self._allowed:
                self.lag = max(self.lag, seconds) * self._waiting_helps
            else:
                # It trailed after the longest wait and not just afterwards, so time is not what it goes by.
                self._waiting_helps, self.lag = False, 0


def _note_change(written: _Written, write: Response, now: float) -> None:
    call: Call = write.call
    if call.effect is Effect.UPDATES and call.edit and not call.mangled:
        # A repeat may be accepted and ignored. So may another caller's write, so as to give nothing away.
        repeat = call.idempotency_key in written.keys
        written.keys.update(filter(None, [call.idempotency_key]))
        if write.ok and write.actor.name in ("owner", "peer") and not (write.actor.altered or repeat):
            overlapping = [each for each in written.edits if each[1] > write.exchange.sent]
            written.edits, written.proven = [(call.edit, now), *overlapping], now
        elif written.edits:
            written.edits = [*written.edits, (call.edit, now)]
    elif write.may_have_written and call.effect is not Effect.ACTS:
        written.edits = []
        written.maker = written.maker if call.effect is Effect.UPDATES else ""
