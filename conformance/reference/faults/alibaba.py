"""Faults of the signed RPC service. Those that fit any key store are shared with the management API."""

import time
from dataclasses import replace
from functools import partial

from conformance.reference.alibaba.errors import CODES, Codes
from conformance.reference.alibaba.instances import Instances
from conformance.reference.alibaba.rpc import Rpc
from conformance.reference.alibaba.signatures import Claim, Signatures
from conformance.reference.core.keys import Attempt, Keys, Record
from conformance.reference.core.messages import Call, Refusal, Reply
from conformance.reference.faults import errors, idempotency, key_retention, key_spelling
from conformance.reference.faults.registry import fault

rpc_fault = partial(fault, contract="alibaba")

rpc_fault("alibaba_request_id_constant", "errors.correlation")(errors.CorrelationConstant)
rpc_fault("alibaba_deduplicated_by_content", "idempotency.new_key")(idempotency.DeduplicatedByContent)
rpc_fault("alibaba_ghost_on_repeat", "idempotency.repeat")(idempotency.RepeatAnsweredButStored)
rpc_fault("alibaba_second_repeat_creates", "idempotency.repeat")(idempotency.SecondRepeatCreates)
rpc_fault("alibaba_check_then_act", "idempotency.race")(idempotency.KeyCheckThenAct)
rpc_fault("alibaba_ghost_duplicates", "idempotency.race")(idempotency.GhostDuplicates)
rpc_fault("alibaba_in_flight_unguarded", "idempotency.in_flight")(idempotency.InFlightUnguarded)
rpc_fault("alibaba_mismatch_replayed", "idempotency.mismatch")(idempotency.MismatchReportedAsCompleted)
rpc_fault("alibaba_token_case_folded", "idempotency.key_case")(key_spelling.KeyCaseFolded)
rpc_fault("alibaba_token_last_character_ignored", "idempotency.key_length")(
    key_spelling.KeyLastCharacterIgnored
)
rpc_fault("alibaba_token_rejects_punctuation", "idempotency.key_alphabet")(key_spelling.KeyRejectsPunctuation)
rpc_fault("alibaba_long_token_truncated", "idempotency.long_key")(key_spelling.LongKeyTruncated)
rpc_fault("alibaba_tokens_in_memory", "idempotency.restart")(key_retention.KeysInMemory)
rpc_fault("alibaba_token_deleted_with_instance", "idempotency.after_delete")(
    key_retention.KeyDeletedWithObject
)
rpc_fault("alibaba_token_shared_by_accounts", "idempotency.other_caller")(idempotency.KeySharedByUsers)


@rpc_fault("alibaba_token_ignored", "idempotency.repeat")
class TokenIgnored(Instances):
    """ClientToken is accepted and has no effect."""

    def attempt(self, call: Call) -> Attempt:
        return replace(super().attempt(call), key="")


@rpc_fault("alibaba_tags_not_compared", "idempotency.mismatch")
class TagsNotCompared(Keys):
    """A request that differs only in a tag passes for a repeat."""

    def fingerprint(self, attempt: Attempt) -> str:
        compared = {name: value for name, value in attempt.query.items() if not name.startswith("Tag.")}
        return super().fingerprint(replace(attempt, query=compared))


@rpc_fault("alibaba_mismatch_has_other_code", "idempotency.mismatch")
class MismatchHasOtherCode(Codes):
    """A mismatch is InvalidParameter instead of the published code."""

    table = CODES | {"key_mismatch": CODES["bad_request"]}


@rpc_fault("alibaba_added_parameter_unnoticed", "idempotency.mismatch")
class AddedParameterUnnoticed(Keys):
    """Only the first request's parameters are compared, so a request that adds one passes for a repeat."""

    def start(self) -> None:
        super().start()
        self.first_names: dict[str, set[str]] = {}

    def remember(self, attempt: Attempt, reply: Reply) -> None:
        self.first_names[self.identity(attempt)] = set(attempt.query)
        super().remember(attempt, reply)

    def fingerprint(self, attempt: Attempt) -> str:
        names = self.first_names.get(self.identity(attempt), set(attempt.query))
        compared = {name: value for name, value in attempt.query.items() if name in names}
        return super().fingerprint(replace(attempt, query=compared))


@rpc_fault("alibaba_repeat_has_new_order", "idempotency.repeat")
class RepeatHasNewOrder(Keys):
    """A repeat names the same instance and another order."""

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        reply = super().repeated(attempt, record)
        if "OrderId" in reply.body:
            reply.body["OrderId"] = str(int(reply.body["OrderId"]) + 1)
        return reply


@rpc_fault("alibaba_token_scoped_by_zone", "idempotency.mismatch")
class TokenScopedByZone(Keys):
    """Each zone has its own tokens, so a used token with another ZoneId makes a second instance."""

    def identity(self, attempt: Attempt) -> str:
        return f"{super().identity(attempt)}\n{attempt.query.get('ZoneId', '')}"


@rpc_fault("alibaba_error_without_code", "errors.envelope")
class ErrorWithoutCode(Codes):
    """The refusal of an invalid parameter has no Code."""

    def render(self, call: Call, refusal: Refusal) -> Reply:
        reply = super().render(call, refusal)
        if refusal.cause == "bad_request":
            del reply.body["Code"]
        return reply


@rpc_fault("alibaba_outage_cached", "retry.outage")
class OutageCached(Rpc):
    """A 503 is stored as the token's final result."""

    def start(self) -> None:
        super().start()
        self.failed: set[str] = set()

    def admit(self, call: Call) -> None:
        if (token := call.params.get("ClientToken")) and self.server.is_on("unavailable"):
            self.failed.add(token)
        super().admit(call)
        if token in self.failed:
            raise Refusal("unavailable")


@rpc_fault("alibaba_nonce_in_fingerprint", "signing.retry")
class NonceInFingerprint(Instances):
    """The nonce counts as a parameter, so a properly signed retry is a mismatch."""

    def attempt(self, call: Call) -> Attempt:
        nonce = call.headers.get("x-acs-signature-nonce") or call.params.get("SignatureNonce")
        return replace(super().attempt(call), body={"nonce": nonce})


@rpc_fault("alibaba_nonce_unchecked", "signing.nonce")
class NonceUnchecked(Signatures):
    """A nonce can be used again."""

    def spend_nonce(self, call: Call, claim: Claim, signed_at: float) -> None:
        pass


@rpc_fault("alibaba_timestamp_unchecked", "signing.timestamp")
class TimestampUnchecked(Signatures):
    """A request signed long ago is accepted; only one from the future is refused."""

    def check_time(self, signed_at: float) -> None:
        super().check_time(max(signed_at, time.time()))


@rpc_fault("alibaba_signature_unchecked_on_create", "signing.tampering")
class SignatureUncheckedOnCreate(Signatures):
    """A create's signature is never compared, so its parameters can be altered on the way."""

    def check_signature(self, call: Call, claim: Claim, secret: str) -> None:
        if "CreateDBInstance" not in (call.headers.get("x-acs-action"), call.params.get("Action")):
            super().check_signature(call, claim, secret)
