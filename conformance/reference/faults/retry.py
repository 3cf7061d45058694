"""Faults that make retrying unsafe or useless."""

import asyncio

from starlette.requests import Request

from conformance.reference.core.errors import Error
from conformance.reference.core.keys import Attempt, Keys, Record, Work
from conformance.reference.core.messages import Call, Refusal, Reply
from conformance.reference.faults.registry import fault
from conformance.reference.faults.tools import NoticesLoss, forget_key_of
from conformance.reference.management.access import Installation
from conformance.reference.management.api import Api
from conformance.reference.management.errors import ERRORS, Envelope
from conformance.reference.management.model import CREDENTIAL, PROXY, Kind
from conformance.reference.management.resources import Resources
from conformance.reference.variants.management import FreshReadsPromised, TrailingReplica


def _operation(call: Call) -> tuple[str, str]:
    return call.headers.get("authorization", ""), call.headers.get("idempotency-key", "")


@fault("refusal_consumes_key", "retry.same_refusal")
class RefusalConsumesKey(Resources):
    """An invalid create is 400 at first, and "already done" when it is sent again."""

    def start(self) -> None:
        super().start()
        self.refused: set[tuple[str, str]] = set()

    def attempt(self, call: Call) -> Attempt:
        if self.inputs.key(call) and _operation(call) in self.refused:
            raise Refusal("key_completed")
        try:
            return super().attempt(call)
        except Refusal:
            self.refused.add(_operation(call))
            raise


@fault("mismatch_passes_when_repeated", "retry.same_refusal")
class MismatchPassesWhenRepeated(Keys):
    """A mismatch is refused once; sent again, it is carried out."""

    def start(self) -> None:
        super().start()
        self.warned: set[tuple[str, str]] = set()

    def recall(self, attempt: Attempt) -> Record | None:
        warned = (self.identity(attempt), self.fingerprint(attempt)) in self.warned
        return None if warned else super().recall(attempt)

    def mismatched(self, attempt: Attempt, record: Record) -> Reply:
        self.warned.add((self.identity(attempt), self.fingerprint(attempt)))
        return super().mismatched(attempt, record)


class _OutageMarksKey(Installation):
    """A create that met the outage leaves its key refused with `leaves` from then on."""

    leaves: str

    def start(self) -> None:
        super().start()
        self.marked: set[tuple[str, str]] = set()

    def admit(self, call: Call) -> None:
        if call.action == "create":
            if self.blocks(call, "unavailable"):
                self.marked.add(_operation(call))
            elif _operation(call) in self.marked:
                raise Refusal(self.leaves)
        super().admit(call)


@fault("transient_error_cached", "retry.outage")
class TransientErrorCached(_OutageMarksKey):
    """A 503 is stored as the key's final result."""

    leaves = "unavailable"


@fault("key_stuck", "retry.outage")
class KeyStuck(_OutageMarksKey):
    """A key that met an outage stays in progress."""

    leaves = "key_in_flight"


@fault("outage_completes_key", "retry.outage")
class OutageCompletesKey(_OutageMarksKey):
    """A key that met an outage is "already done", though nothing was made."""

    leaves = "key_completed"


@fault("outage_is_500", "retry.outage")
class OutageIs500(Envelope):
    """An outage is reported as an error that callers may not retry."""

    table = ERRORS | {"unavailable": ERRORS["internal"]}


@fault("outage_after_write", "retry.outage")
class OutageAfterWrite(Api):
    """A create that is answered 503 has stored its object, without its key."""

    def admit(self, call: Call) -> None:
        call.caller = self.tokens.authenticate(call)
        if call.action == "create" and self.server.is_on("unavailable"):
            kind = PROXY if call.path.endswith(PROXY.collection) else CREDENTIAL
            self.resources.insert(call, kind, self.resources.attempt(call))
        super().admit(call)


@fault("outage_frees_completed_key", "retry.outage")
class OutageFreesCompletedKey(Installation):
    """A 503 releases the request's key even if an earlier attempt completed, so the next retry creates."""

    def admit(self, call: Call) -> None:
        if call.action == "create" and self.blocks(call, "unavailable"):
            attempt = Attempt(call.caller, call.headers.get("idempotency-key", ""), "", {}, {})
            identity = self.server.part(Keys).identity(attempt)
            self.db.execute("DELETE FROM keys WHERE identity = ?", (identity,))
        super().admit(call)


@fault("key_dropped_on_disconnect", "retry.lost_response")
class KeyDroppedOnDisconnect(NoticesLoss):
    """When the answer cannot be delivered the key is released, but the object stays."""

    def lost(self, id: str) -> None:
        forget_key_of(self, id)


@fault("object_dropped_on_disconnect", "retry.lost_response")
class ObjectDroppedOnDisconnect(NoticesLoss):
    """When the answer cannot be delivered the object is rolled back, but the key stays used."""

    def lost(self, id: str) -> None:
        self.db.execute("DELETE FROM objects WHERE id = ?", (id,))


@fault("cut_request_sticks", "retry.cut_request")
class CutRequestSticks(Api):
    """The key of a request that was cut in mid-body stays in progress."""

    def start(self) -> None:
        super().start()
        self.stuck: set[tuple[str, str]] = set()

    async def read_body(self, call: Call, request: Request) -> bytes:
        try:
            body = await super().read_body(call, request)
        except Refusal:
            self.stuck.add(_operation(call))
            raise
        if "idempotency-key" in call.headers and _operation(call) in self.stuck:
            raise Refusal("key_in_flight")
        return body


@fault("retry_after_on_conflict", "retry.final_refusal")
class RetryAfterOnConflict(Envelope):
    """An "already done" conflict invites a retry with Retry-After."""

    def render(self, call: Call, refusal: Refusal) -> Reply:
        reply = super().render(call, refusal)
        if refusal.cause == "key_completed":
            reply.headers["Retry-After"] = "1"
        return reply


@fault("retry_after_on_denial", "retry.final_refusal")
class RetryAfterOnDenial(Envelope):
    """A 403 invites a retry with Retry-After."""

    def headers(self, call: Call, error: Error) -> dict[str, str]:
        return super().headers(call, error) | ({"Retry-After": "1"} if error.status == 403 else {})


@fault("stale_write_moves_version", "retry.same_refusal")
class StaleWriteMovesVersion(Resources):
    """A stale write keeps the values but counts as a revision, so it makes every other writer stale."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        try:
            return await super().update(call, kind)
        except Refusal as refusal:
            if refusal.cause == "stale_version":
                current = self.access.find(call, kind)
                self.replace(call, kind, current, {"name": current.name} | current.fields)
            raise


@fault("overlapping_creates_crash", "retry.contention")
class OverlappingCreatesCrash(Keys):
    """A create holds one lock for 20 ms, and another that arrives meanwhile is a server error."""

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        if self.running:
            raise Refusal("internal")
        self.running[self.identity(attempt)] = self.fingerprint(attempt)
        await asyncio.sleep(0.02)
        return await super().perform(attempt, work)


fault("fresh_reads_trail", "retry.fresh_reads", FreshReadsPromised)(TrailingReplica)


@fault("bad_token_delete_applied", "errors.bad_token")
class BadTokenDeleteApplied(Api):
    """A delete with a bad token gets its 401, and deletes the object."""

    def admit(self, call: Call) -> None:
        try:
            super().admit(call)
        except Refusal:
            if call.action == "delete" and (found := self.resources.objects.get(call.params["id"])):
                self.resources.objects.delete(found)
            raise
