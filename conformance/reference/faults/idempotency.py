"""Faults in idempotency keys."""

import asyncio
import secrets
from dataclasses import replace

from conformance.reference.core.keys import Attempt, Keys, Record, Work
from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.objects import Stored
from conformance.reference.faults.registry import fault
from conformance.reference.faults.tools import (
    RACE_WINDOW_SECONDS,
)
from conformance.reference.management.inputs import Inputs
from conformance.reference.management.model import CREDENTIAL
from conformance.reference.management.resources import Resources


@fault("key_optional", "idempotency.key_required")
class KeyOptional(Inputs):
    """A credential is issued without a key."""

    def key(self, call: Call) -> str:
        return super().key(call) or (secrets.token_hex() if call.path.endswith(CREDENTIAL.collection) else "")


@fault("missing_key_refused_after_write", "idempotency.key_required")
class MissingKeyRefusedAfterWrite(Keys):
    """A create without a key is refused, but only after it is stored."""

    async def once(self, attempt: Attempt, work: Work) -> Reply:
        if not attempt.key:
            work()
        return await super().once(attempt, work)


@fault("deduplicated_by_content", "idempotency.new_key")
class DeduplicatedByContent(Keys):
    """A request seen before is a repeat, even under a new key."""

    def recall(self, attempt: Attempt) -> Record | None:
        return super().recall(attempt) or super().recall(self.by_content(attempt))

    def remember(self, attempt: Attempt, reply: Reply) -> None:
        super().remember(attempt, reply)
        super().remember(self.by_content(attempt), reply)

    def by_content(self, attempt: Attempt) -> Attempt:
        return replace(attempt, key=self.fingerprint(attempt))


@fault("key_ignored_on_route", "idempotency.repeat")
class KeyIgnoredOnRoute(Keys):
    """The credentials route demands a key and never looks it up."""

    def recall(self, attempt: Attempt) -> Record | None:
        return None if attempt.route.endswith(CREDENTIAL.collection) else super().recall(attempt)


@fault("second_repeat_creates", "idempotency.repeat")
class SecondRepeatCreates(Keys):
    """Answering a repeat uses the key's record up, so the second repeat creates again."""

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        self.db.execute("DELETE FROM keys WHERE identity = ?", (self.identity(attempt),))
        return super().repeated(attempt, record)


@fault("repeat_replayed", "idempotency.repeat")
class RepeatReplayed(Keys):
    """A repeat gets the first answer again, which this contract rules out."""

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        return record.reply


@fault("repeat_answered_but_stored", "idempotency.repeat")
class RepeatAnsweredButStored(Keys):
    """A repeat gets the right answer and stores a second object."""

    async def once(self, attempt: Attempt, work: Work) -> Reply:
        if (record := self.recall(attempt)) and record.fingerprint == self.fingerprint(attempt):
            work()
        return await super().once(attempt, work)


@fault("key_check_then_act", "idempotency.race")
class KeyCheckThenAct(Keys):
    """2 ms pass between looking a key up and reserving it."""

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        await asyncio.sleep(RACE_WINDOW_SECONDS)
        return await super().perform(attempt, work)


@fault("ghost_duplicates", "idempotency.race")
class GhostDuplicates(Keys):
    """The object is stored 2 ms before the key is claimed. Losers answer correctly and leave their rows."""

    async def once(self, attempt: Attempt, work: Work) -> Reply:
        self.validate(attempt.key)
        if self.recall(attempt) or self.identity(attempt) in self.running:
            return await super().once(attempt, work)
        reply = work()
        await asyncio.sleep(RACE_WINDOW_SECONDS)
        return await super().once(attempt, lambda: reply)


@fault("in_flight_unguarded", "idempotency.in_flight")
class InFlightUnguarded(Keys):
    """A key is unknown until its work is done, so a repeat of a slow write runs too."""

    async def overlapped(self, attempt: Attempt, work: Work) -> Reply:
        return await self.perform(attempt, work)


@fault("in_flight_reported_as_mismatch", "idempotency.in_flight")
class InFlightReportedAsMismatch(Keys):
    """A repeat of a running operation is told that it differs, so the caller takes a new key."""

    async def overlapped(self, attempt: Attempt, work: Work) -> Reply:
        raise Refusal("key_mismatch")


@fault("in_flight_conflict_frees_key", "idempotency.in_flight")
class InFlightConflictFreesKey(Keys):
    """Refusing a repeat of a running operation releases the first attempt's lock, so the next one runs."""

    async def overlapped(self, attempt: Attempt, work: Work) -> Reply:
        try:
            return await super().overlapped(attempt, work)
        finally:
            self.running.pop(self.identity(attempt), None)


@fault("fingerprint_omits_query", "idempotency.mismatch")
class FingerprintOmitsQuery(Keys):
    """A request that differs only in its query passes for a repeat."""

    def fingerprint(self, attempt: Attempt) -> str:
        return super().fingerprint(replace(attempt, query={}))


@fault("fingerprint_omits_nested", "idempotency.mismatch")
class FingerprintOmitsNested(Keys):
    """A request that differs only in a nested value passes for a repeat."""

    def fingerprint(self, attempt: Attempt) -> str:
        return super().fingerprint(replace(attempt, body=attempt.body | {"limits": None}))


@fault("mismatch_creates", "idempotency.mismatch")
class MismatchCreates(Keys):
    """A used key with another request is a new operation."""

    def identity(self, attempt: Attempt) -> str:
        return f"{super().identity(attempt)}\n{self.fingerprint(attempt)}"


@fault("mismatch_overwrites_record", "idempotency.mismatch")
class MismatchOverwritesRecord(Keys):
    """A mismatch is refused but replaces the record, so the first request no longer repeats."""

    def mismatched(self, attempt: Attempt, record: Record) -> Reply:
        self.remember(attempt, record.reply)
        return super().mismatched(attempt, record)


@fault("mismatch_reported_as_completed", "idempotency.mismatch")
class MismatchReportedAsCompleted(Keys):
    """A mismatch is answered as a repeat."""

    def mismatched(self, attempt: Attempt, record: Record) -> Reply:
        return self.repeated(attempt, record)


@fault("key_ignores_route", "idempotency.other_endpoint")
class KeyIgnoresRoute(Keys):
    """The route is never compared, and a key used on another one gets that route's answer."""

    def mismatched(self, attempt: Attempt, record: Record) -> Reply:
        return record.reply if record.route != attempt.route else super().mismatched(attempt, record)


@fault("key_completed_on_other_route", "idempotency.other_endpoint")
class KeyCompletedOnOtherRoute(Keys):
    """A key used on another route is "already done", though nothing was made on this one."""

    def mismatched(self, attempt: Attempt, record: Record) -> Reply:
        if record.route != attempt.route:
            return self.repeated(attempt, record)
        return super().mismatched(attempt, record)


class _ShowsSecretOn(Resources):
    """Keeps the secret, and shows it in answers to the action `shown_on`."""

    shown_on: str

    def secret_fields(self, secret: str) -> Json:
        return {"value": secret}

    def view(self, call: Call, stored: Stored) -> Json:
        shown = call.action == self.shown_on and "value" in stored.fields
        return super().view(call, stored) | ({"value": stored.fields["value"]} if shown else {})


@fault("secret_in_read", "idempotency.secret_once")
class SecretInRead(_ShowsSecretOn):
    """A read shows the secret, under another name."""

    shown_on = "read"


@fault("secret_in_list", "idempotency.secret_once")
class SecretInList(_ShowsSecretOn):
    """A list shows the secret, under another name."""

    shown_on = "search"


@fault("secret_in_conflict", "idempotency.secret_once")
class SecretInConflict(Keys):
    """The message of "already done" quotes the secret."""

    def keepable(self, body: Json) -> Json:
        return body

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        raise Refusal("key_completed", f"Already issued {record.reply.body.get('secret', 'this')}.")


@fault("secret_in_update", "idempotency.secret_once")
class SecretInUpdate(SecretInRead):
    """The answer to an update shows the secret again, under another name."""

    shown_on = "update"


@fault("key_shared_by_users", "idempotency.other_caller")
class KeySharedByUsers(Keys):
    """All callers share one set of keys, and a second caller gets the first one's answer."""

    def identity(self, attempt: Attempt) -> str:
        return attempt.key

    def remember(self, attempt: Attempt, reply: Reply) -> None:
        super().remember(attempt, replace(reply, headers=reply.headers | {"X-Author": attempt.caller}))

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        if record.reply.headers["X-Author"] != attempt.caller:
            return record.reply
        return super().repeated(attempt, record)


@fault("key_blocks_other_users", "idempotency.other_caller_blocked")
class KeyBlocksOtherUsers(Keys):
    """A key that one caller used is a mismatch for every other."""

    def identity(self, attempt: Attempt) -> str:
        return attempt.key

    def fingerprint(self, attempt: Attempt) -> str:
        return attempt.caller + super().fingerprint(attempt)
