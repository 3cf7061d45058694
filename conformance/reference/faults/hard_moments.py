"""Faults that show only in a crash, a long write, a late error or the loss of access."""

import time

from conformance.reference.core.keys import Attempt, Keys, Work
from conformance.reference.core.messages import Call, Refusal, Reply
from conformance.reference.core.server import SLOW_WRITE_SECONDS
from conformance.reference.faults.registry import fault
from conformance.reference.management.model import Kind
from conformance.reference.management.resources import Resources
from conformance.reference.variants.writes import LockOutlivesCrash


@fault("crash_before_key_is_kept", "idempotency.crash")
class CrashBeforeKeyIsKept(Keys):
    """A write is committed first and its key afterwards, so after a crash in between the retry runs again."""

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        self.running[self.identity(attempt)] = self.fingerprint(attempt)
        try:
            with self.db.transaction():
                reply = work()
            await self.server.hold_write()
            self.remember(attempt, reply)
            self.committed(attempt)
            return reply
        finally:
            self.running.pop(self.identity(attempt), None)


@fault("crash_after_key_is_kept", "idempotency.crash")
class CrashAfterKeyIsKept(Keys):
    """A key counts as done before its work is, so after a crash the retry is told so and nothing is there."""

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        try:
            return await super().perform(attempt, work)
        except Refusal as refusal:
            if refusal.cause == "unavailable":
                self.remember(attempt, Reply(201))
            raise


@fault("crash_leaves_key_stuck", "idempotency.crash")
class CrashLeavesKeyStuck(LockOutlivesCrash):
    """The lock of a write that a crash cut short is never released."""

    lease_seconds = 10**9


@fault("lock_lapses", "idempotency.in_flight")
class LockLapses(Keys):
    """A key's lock lapses after three fifths of a slow write, and a repeat then runs too."""

    def start(self) -> None:
        super().start()
        self.locked_at: dict[str, float] = {}

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        self.locked_at[self.identity(attempt)] = time.monotonic()
        return await super().perform(attempt, work)

    async def overlapped(self, attempt: Attempt, work: Work) -> Reply:
        held_for = time.monotonic() - self.locked_at.get(self.identity(attempt), time.monotonic())
        if held_for > 0.6 * SLOW_WRITE_SECONDS:
            return await self.perform(attempt, work)
        return await super().overlapped(attempt, work)


@fault("late_error_frees_key", "idempotency.late_error")
class LateErrorFreesKey(Keys):
    """A server error releases the key, even if the work was committed."""

    def committed(self, attempt: Attempt) -> None:
        try:
            super().committed(attempt)
        except Refusal:
            self.db.execute("DELETE FROM keys WHERE identity = ?", (self.identity(attempt),))
            raise


@fault("replay_after_revocation", "idempotency.revoked", contract="ietf")
class ReplayAfterRevocation(Resources):
    """A stored answer is given before access is checked, so also to an owner who has lost it."""

    async def create(self, call: Call, kind: Kind) -> Reply:
        if self.server.is_on("access_revoked") and (record := self.keys.recall(self.attempt(call))):
            return record.reply
        return await super().create(call, kind)
