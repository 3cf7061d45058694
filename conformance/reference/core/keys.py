"""Idempotency keys: doing a piece of work at most once."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from conformance.reference.core.messages import Json, Refusal, Reply
from conformance.reference.core.server import Part

Work = Callable[[], Reply]


@dataclass(frozen=True)
class Attempt:
    """One try at an operation. A retry of the operation is an equal attempt."""

    caller: str
    key: str
    route: str
    query: Json
    body: Json


@dataclass(frozen=True)
class Record:
    """What is remembered of a completed operation."""

    route: str
    fingerprint: str
    reply: Reply


class Keys(Part):
    retention_seconds = 24 * 3600
    max_length = 64

    def start(self) -> None:
        # Identity to fingerprint. Not in the database, on purpose: work that dies in a restart frees its key.
        self.running = self.server.cluster.locks

    async def once(self, attempt: Attempt, work: Work) -> Reply:
        """Do the work unless this key has been used. Nothing yields between looking and reserving."""
        self.validate(attempt.key)
        if record := self.recall(attempt):
            if record.fingerprint != self.fingerprint(attempt):
                return self.mismatched(attempt, record)
            return self.repeated(attempt, record)
        if self.identity(attempt) in self.running:
            return await self.overlapped(attempt, work)
        return await self.perform(attempt, work)

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        identity = self.identity(attempt)
        self.running[identity] = self.fingerprint(attempt)
        try:
            await self.server.hold_write()
            # One transaction: a crash leaves both the object and its key, or neither.
            with self.db.transaction():
                reply = work()
                self.remember(attempt, reply)
            self.committed(attempt)
            return reply
        finally:
            self.running.pop(identity, None)

    def committed(self, attempt: Attempt) -> None:
        if self.server.is_on("fail_after_commit"):
            raise Refusal("internal")

    def validate(self, key: str) -> None:
        if not key:
            raise Refusal("key_missing")
        if len(key) > self.max_length or not (key.isascii() and key.isprintable()):
            raise Refusal("key_invalid")

    def identity(self, attempt: Attempt) -> str:
        """Each caller has keys of their own."""
        return f"{attempt.caller}\n{attempt.key}"

    def fingerprint(self, attempt: Attempt) -> str:
        request = json.dumps([attempt.route, attempt.query, attempt.body], sort_keys=True)
        return hashlib.sha256(request.encode()).hexdigest()

    def recall(self, attempt: Attempt) -> Record | None:
        row = self.db.execute(
            "SELECT route, fingerprint, result FROM keys WHERE identity = ? AND expires > ?",
            (self.identity(attempt), self.server.now()),
        ).fetchone()
        return Record(row[0], row[1], Reply(*json.loads(row[2]))) if row else None

    def remember(self, attempt: Attempt, reply: Reply) -> None:
        now = self.server.now()
        result = json.dumps([reply.status, self.keepable(reply.body), reply.headers])
        self.db.execute("DELETE FROM keys WHERE expires <= ?", (now,))
        self.db.execute(
            "INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?, ?)",
            (
                self.identity(attempt),
                attempt.route,
                self.fingerprint(attempt),
                result,
                now + self.retention_seconds,
            ),
        )

    def keepable(self, body: Json) -> Json:
        """A secret is shown once, so it is never stored."""
        return {name: value for name, value in body.items() if name != "secret"}

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        raise Refusal("key_completed")

    def mismatched(self, attempt: Attempt, record: Record) -> Reply:
        raise Refusal("key_mismatch")

    async def overlapped(self, attempt: Attempt, work: Work) -> Reply:
        same = self.running[self.identity(attempt)] == self.fingerprint(attempt)
        raise Refusal("key_in_flight" if same else "key_mismatch")


class ReplayingKeys(Keys):
    """For contracts in which a repeat gets the first answer again."""

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        return record.reply
