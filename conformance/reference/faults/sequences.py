"""Faults that show only after several steps on one object."""

from conformance.reference.core.front import Operation
from conformance.reference.core.keys import Attempt, Keys, Record
from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.objects import Objects, Stored
from conformance.reference.core.server import uses
from conformance.reference.faults.registry import fault
from conformance.reference.faults.tools import NoticesLoss, forget_key_of, was_updated
from conformance.reference.management.access import Access
from conformance.reference.management.versions import Versions


@fault("update_forgets_key", "idempotency.sequence")
class UpdateForgetsKey(Objects):
    """Updating an object forgets the key that created it."""

    def update(self, current: Stored, name: str, fields: Json) -> Stored:
        forget_key_of(self, current.id)
        return super().update(current, name, fields)


@fault("mismatch_unnoticed_after_delete", "idempotency.sequence")
class MismatchUnnoticedAfterDelete(Keys):
    """Once its object is deleted, a key still repeats properly but accepts another request."""

    objects = uses(Objects)

    def recall(self, attempt: Attempt) -> Record | None:
        record = super().recall(attempt)
        differs = record is not None and record.fingerprint != self.fingerprint(attempt)
        return (
            None if record and differs and not self.objects.get(record.reply.body.get("id", "")) else record
        )


@fault("second_stale_write_succeeds", "versions.sequence")
class SecondStaleWriteSucceeds(Versions):
    """After a stale write is refused, the next stale write to that version succeeds."""

    def start(self) -> None:
        super().start()
        self.refused: set[tuple[str, int]] = set()

    def require_current(self, call: Call, current: Stored) -> None:
        try:
            super().require_current(call, current)
        except Refusal:
            if (current.id, current.revision) not in self.refused:
                self.refused.add((current.id, current.revision))
                raise


@fault("version_wraps_around", "versions.sequence")
class VersionWrapsAround(Versions):
    """Versions alternate between two values, so one that is two changes old is accepted."""

    def tag(self, stored: Stored) -> str:
        return f'"r{stored.revision % 2}"'


@fault("update_after_loss_forgets_key", "retry.sequence")
class UpdateAfterLossForgetsKey(NoticesLoss):
    """If a create's answer was lost, updating the object releases its key, and a retry creates again."""

    def start(self) -> None:
        super().start()
        self.undelivered: set[str] = set()

    def lost(self, id: str) -> None:
        self.undelivered.add(id)

    async def answer(self, call: Call, operation: Operation) -> Reply:
        reply = await super().answer(call, operation)
        if call.action == "update" and call.params["id"] in self.undelivered:
            forget_key_of(self, call.params["id"])
        return reply


@fault("visible_once_updated", "masking.sequence")
class VisibleOnceUpdated(Access):
    """An outsider can read an object once it has been updated."""

    def permission(self, call: Call) -> str | None:
        return "read" if call.action == "read" and was_updated(self, call) else super().permission(call)


@fault("reader_may_delete_once_updated", "access.sequence")
class ReaderMayDeleteOnceUpdated(Access):
    """A reader can delete an object once it has been updated."""

    def require_write(self, call: Call) -> None:
        if not (call.action == "delete" and was_updated(self, call)):
            super().require_write(call)
