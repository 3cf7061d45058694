"""Faults in the keys of updates, deletes and actions, and in what a write leaves beside its object."""

import asyncio
from dataclasses import replace

from conformance.reference.core.keys import Attempt, Keys, Record, Work
from conformance.reference.core.messages import Call, Json, Reply
from conformance.reference.core.objects import Objects
from conformance.reference.core.server import uses
from conformance.reference.faults.registry import fault
from conformance.reference.faults.tools import RACE_WINDOW_SECONDS, hidden
from conformance.reference.management.model import Kind, write_of
from conformance.reference.management.notifications import Notifier
from conformance.reference.management.resources import Resources


class _ForgetsKeysOf(Keys):
    write: str

    def recall(self, attempt: Attempt) -> Record | None:
        return None if write_of(attempt.route) == self.write else super().recall(attempt)


@fault("debit_repeated", "idempotency.repeat", contract="ietf")
class DebitRepeated(_ForgetsKeysOf):
    """A charge that is sent again is booked again."""

    write = "charge"


@fault("update_repeated", "idempotency.repeat", contract="ietf")
class UpdateRepeated(_ForgetsKeysOf):
    """An update that is sent again is applied again, over whatever came in between."""

    write = "update"


@fault("delete_repeat_not_found", "idempotency.repeat")
class DeleteRepeatNotFound(_ForgetsKeysOf):
    """The repeat of a delete finds nothing to delete."""

    write = "delete"


@fault("debit_answered_but_booked", "idempotency.repeat")
class DebitAnsweredButBooked(Keys):
    """The repeat of a charge gets the right answer, and is booked all the same."""

    async def once(self, attempt: Attempt, work: Work) -> Reply:
        record = self.recall(attempt) if write_of(attempt.route) == "charge" else None
        if record and record.fingerprint == self.fingerprint(attempt):
            work()
        return await super().once(attempt, work)


@fault("version_before_key", "idempotency.repeat")
class VersionBeforeKey(Resources):
    """The version is compared before the key is looked up, so the repeat of a conditional update is stale."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        if kind.versioned:
            self.versions.require_current(call, self.access.find_to_change(call, kind))
        return await super().update(call, kind)


@fault("notification_resent", "idempotency.repeat")
class NotificationResent(Keys):
    """There is one credential, but each repeat of its create sends the notification again."""

    notifier = uses(Notifier)
    objects = uses(Objects)

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        if attempt.route.endswith("credentials") and (stored := self.objects.get(record.reply.body["id"])):
            self.notifier.send(stored, "issued")
        return super().repeated(attempt, record)


@fault("debit_check_then_act", "idempotency.race", contract="ietf")
class DebitCheckThenAct(Keys):
    """2 ms pass between looking the key of a charge up and reserving it."""

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        if write_of(attempt.route) == "charge":
            await asyncio.sleep(RACE_WINDOW_SECONDS)
        return await super().perform(attempt, work)


@fault("update_losers_applied", "idempotency.race")
class UpdateLosersApplied(Keys):
    """Racing copies of an update are answered correctly, and each makes a new version."""

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        if write_of(attempt.route) == "update":
            await asyncio.sleep(RACE_WINDOW_SECONDS)
            if record := self.recall(attempt):
                work()
                return self.repeated(attempt, record)
        return await super().perform(attempt, work)


@fault("debit_unguarded_in_flight", "idempotency.in_flight", contract="ietf")
class DebitUnguardedInFlight(Keys):
    """The repeat of a slow charge runs too."""

    async def overlapped(self, attempt: Attempt, work: Work) -> Reply:
        if write_of(attempt.route) == "charge":
            return await self.perform(attempt, work)
        return await super().overlapped(attempt, work)


@fault("debit_amount_not_compared", "idempotency.mismatch")
class DebitAmountNotCompared(Keys):
    """A charge of another amount passes for a repeat."""

    def fingerprint(self, attempt: Attempt) -> str:
        return super().fingerprint(
            replace(attempt, body={}) if write_of(attempt.route) == "charge" else attempt
        )


@fault("key_ignores_object", "idempotency.other_endpoint", contract="ietf")
class KeyIgnoresObject(Keys):
    """A charge of another credential under a used key gets the first one's answer."""

    def fingerprint(self, attempt: Attempt) -> str:
        return super().fingerprint(
            replace(attempt, route="") if write_of(attempt.route) == "charge" else attempt
        )


@fault("debit_key_shared_by_users", "idempotency.other_caller", contract="ietf")
class DebitKeySharedByUsers(Keys):
    """A second caller who sends the same charge with the same key gets the first one's answer."""

    def identity(self, attempt: Attempt) -> str:
        shared = write_of(attempt.route) == "charge"
        return f"{attempt.route}\n{attempt.key}" if shared else super().identity(attempt)


@fault("rotated_secret_replayed", "idempotency.secret_once", contract="ietf")
class RotatedSecretReplayed(Keys):
    """The repeat of a rotation shows its secret again."""

    def keepable(self, body: Json) -> Json:
        return body if body.get("rotations") else super().keepable(body)


@fault("debit_keys_expire_early", "idempotency.retention")
class DebitKeysExpireEarly(Keys):
    """The keys of charges are kept for one hour."""

    def remember(self, attempt: Attempt, reply: Reply) -> None:
        super().remember(attempt, reply)
        if write_of(attempt.route) == "charge":
            row = (self.server.now() + 3600, self.identity(attempt))
            self.db.execute("UPDATE keys SET expires = ? WHERE identity = ?", row)


@fault("update_keys_in_memory", "idempotency.restart", contract="ietf")
class UpdateKeysInMemory(Keys):
    """A restart forgets the keys of updates."""

    def start(self) -> None:
        super().start()
        self.db.execute("DELETE FROM keys WHERE route LIKE 'PUT %'")


@fault("compares_bytes_after_all", "idempotency.fingerprint")
class ComparesBytesAfterAll(Resources):
    """The order of a body's members counts, although the contract says that it does not."""

    def attempt(self, call: Call) -> Attempt:
        attempt = super().attempt(call)
        return replace(attempt, query=attempt.query | {"order": list(attempt.body)})


@fault("masked_debit_booked", "masking.methods")
class MaskedDebitBooked(Resources):
    """An outsider's charge gets the right 404, and is booked."""

    async def charge(self, call: Call, kind: Kind) -> Reply:
        if found := hidden(self, call):
            self.amend(call, kind, found, {"charged": found.fields.get("charged", 0) + 1})
        return await super().charge(call, kind)


@fault("actions_share_a_key", "idempotency.other_endpoint")
class ActionsShareAKey(Keys):
    """A key that one action has used stands for any other action on the same object."""

    def mismatched(self, attempt: Attempt, record: Record) -> Reply:
        one, other = (route.rpartition("/")[0] for route in (attempt.route, record.route))
        if one == other and {write_of(attempt.route), write_of(record.route)} == {"charge", "rotate"}:
            return self.repeated(attempt, record)
        return super().mismatched(attempt, record)
