"""Faults that forget an idempotency key too soon."""

from conformance.reference.core.keys import Attempt, Keys, Record
from conformance.reference.core.messages import Refusal, Reply
from conformance.reference.core.objects import Objects, Stored
from conformance.reference.core.server import uses
from conformance.reference.faults.registry import fault
from conformance.reference.faults.tools import (
    forget_key_of,
)
from conformance.reference.management.model import CREDENTIAL

DAY_SECONDS = 24 * 3600


@fault("key_expires_early", "idempotency.retention")
class KeyExpiresEarly(Keys):
    """Keys are kept for 23 hours."""

    retention_seconds = 23 * 3600


class _ExpiresAt(Keys):
    """Gives each key the expiry that `expiry` picks."""

    def expiry(self, attempt: Attempt, now: float) -> float:
        raise NotImplementedError

    def remember(self, attempt: Attempt, reply: Reply) -> None:
        super().remember(attempt, reply)
        row = (self.expiry(attempt, self.server.now()), self.identity(attempt))
        self.db.execute("UPDATE keys SET expires = ? WHERE identity = ?", row)


@fault("credential_keys_expire_early", "idempotency.retention")
class CredentialKeysExpireEarly(_ExpiresAt):
    """The keys of credentials are kept for one hour."""

    def expiry(self, attempt: Attempt, now: float) -> float:
        return now + (3600 if attempt.route.endswith(CREDENTIAL.collection) else self.retention_seconds)


@fault("keys_purged_at_midnight", "idempotency.retention")
class KeysPurgedAtMidnight(_ExpiresAt):
    """Every key is dropped at midnight UTC, however young it is."""

    def expiry(self, attempt: Attempt, now: float) -> float:
        return now - now % DAY_SECONDS + DAY_SECONDS


@fault("keys_evicted", "idempotency.many_keys")
class KeysEvicted(Keys):
    """Only the latest 25 keys are kept."""

    def remember(self, attempt: Attempt, reply: Reply) -> None:
        super().remember(attempt, reply)
        self.db.execute("DELETE FROM keys WHERE rowid <= (SELECT max(rowid) FROM keys) - 25")


@fault("keys_in_memory", "idempotency.restart")
class KeysInMemory(Keys):
    """A restart forgets every key."""

    def start(self) -> None:
        super().start()
        self.db.execute("DELETE FROM keys")


@fault("replay_depends_on_object", "idempotency.after_delete")
class ReplayDependsOnObject(Keys):
    """A repeat is 404 once its object is deleted."""

    objects = uses(Objects)

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        id = record.reply.body.get("id") or record.reply.body.get("DBInstanceId")
        if id and not self.objects.get(id):
            raise Refusal("not_found")
        return super().repeated(attempt, record)


@fault("key_deleted_with_object", "idempotency.after_delete")
class KeyDeletedWithObject(Objects):
    """Deleting an object deletes its key, so a late retry creates it again."""

    def delete(self, current: Stored) -> None:
        super().delete(current)
        forget_key_of(self, current.id)
