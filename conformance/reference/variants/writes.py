"""Variants in how writes, their traces and their side doors behave."""

import asyncio
import time

from conformance.reference.core.front import CONTROLS_PATH, Front, Operation
from conformance.reference.core.keys import Attempt, Keys, Record, Work
from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.objects import Stored
from conformance.reference.management.access import Access
from conformance.reference.management.edge import Edge
from conformance.reference.management.model import Kind, write_of
from conformance.reference.management.notifications import Notifier
from conformance.reference.management.resources import Resources
from conformance.reference.variants.registry import variant


@variant("lock_outlives_crash")
class LockOutlivesCrash(Keys):
    """After a crash, a key stays in progress until its lease of half a second has run out."""

    lease_seconds = 0.5

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        lease = (f"lease {self.identity(attempt)}", time.time() + self.lease_seconds)
        if self.db.execute(
            "SELECT 1 FROM nonces WHERE nonce = ? AND expires > ?", (lease[0], time.time())
        ).fetchone():
            raise Refusal("key_in_flight")
        self.db.execute("INSERT OR REPLACE INTO nonces VALUES (?, ?)", lease)
        try:
            return await super().perform(attempt, work)
        finally:
            if self.running is self.server.cluster.locks:  # Otherwise this process has died.
                self.db.execute("DELETE FROM nonces WHERE nonce = ?", lease[:1])


@variant("controls_affect_creates")
class ControlsAffectCreates(Keys):
    """slow_writes and fail_after_commit leave every other write alone."""

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        if write_of(attempt.route) == "create":
            return await super().perform(attempt, work)
        with self.db.transaction():
            self.remember(attempt, reply := work())
        return reply


@variant("graceful_restart")
class GracefulRestart(Front):
    """A restart waits for the writes that are under way."""

    async def answer(self, call: Call, operation: Operation) -> Reply:
        while call.path == f"{CONTROLS_PATH}/restart" and self.server.cluster.locks:
            await asyncio.sleep(0.005)
        return await super().answer(call, operation)


@variant("late_error_stored")
class LateErrorStored(Keys):
    """The repeat of a write that failed after its commit gets the same server error."""

    def committed(self, attempt: Attempt) -> None:
        if self.server.is_on("fail_after_commit"):
            self.remember(attempt, Reply(500))
        super().committed(attempt)

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        if record.reply.status == 500:
            raise Refusal("internal")
        return super().repeated(attempt, record)


@variant("notifications_trail")
class NotificationsTrail(Notifier):
    """Each event is sent to two recipients, 40 and 80 ms after it."""

    def send(self, stored: Stored, event: str) -> None:
        def deliver() -> None:
            if self.db.execute("SELECT 1 FROM objects WHERE id = ?", (stored.id,)).fetchone():
                Notifier.send(self, stored, event)

        for delay in (0.04, 0.08):
            asyncio.get_running_loop().call_later(delay, deliver)


@variant("rotates_once")
class RotatesOnce(Resources):
    """A credential can be rotated only once, and is not charged after that."""

    def amend(self, call: Call, kind: Kind, current: Stored, fields: Json) -> Reply:
        if current.fields.get("rotations"):
            raise Refusal("bad_request", "The credential has been rotated.")
        return super().amend(call, kind, current, fields)


class ShowsUpstream(Resources):
    def insert(self, call: Call, kind: Kind, attempt: Attempt) -> Reply:
        reply = super().insert(call, kind, attempt)
        reply.body.update({name: value for name, value in attempt.query.items() if name == "upstream"})
        return reply


@variant("references_unchecked", ShowsUpstream)
class ReferencesUnchecked(Access):
    """Any upstream is accepted, hidden or absent."""

    def require_upstream(self, call: Call, id: str) -> None:
        pass


@variant("edge_unavailable")
class EdgeUnavailable(Edge):
    """An environment answers 503 for what it does not serve."""

    async def serve(self, call: Call) -> Reply:
        try:
            return await super().serve(call)
        except Refusal:
            return Reply(503, {"error": "no route"})
