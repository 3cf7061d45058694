"""Faults in how refusals are reported."""

import itertools

from starlette.responses import HTMLResponse, PlainTextResponse, Response

from conformance.reference.core.errors import Error, Errors
from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.faults.registry import fault
from conformance.reference.management.api import Api
from conformance.reference.management.directory import Legacy
from conformance.reference.management.errors import ERRORS, Envelope
from conformance.reference.management.inputs import Inputs


@fault("bare_malformed_json", "errors.envelope")
class BareMalformedJson(Envelope):
    """The JSON parser's own error skips the envelope."""

    def render(self, call: Call, refusal: Refusal) -> Reply:
        if "not valid JSON" in refusal.detail:
            return Reply(400, {"detail": "Expecting value"})
        return super().render(call, refusal)


@fault("bare_wrong_method", "errors.envelope")
class BareWrongMethod(Api):
    """The router answers a wrong method in plain text."""

    def encode(self, call: Call, reply: Reply) -> Response:
        if reply.status == 405:
            return PlainTextResponse("Method Not Allowed", 405, reply.headers)
        return super().encode(call, reply)


@fault("html_wrong_media_type", "errors.envelope")
class HtmlWrongMediaType(Api):
    """A wrong media type gets the container's HTML page."""

    def encode(self, call: Call, reply: Reply) -> Response:
        if reply.status == 415:
            return HTMLResponse("<h1>415 Unsupported Media Type</h1>", 415)
        return super().encode(call, reply)


@fault("stale_version_without_message", "errors.envelope")
class StaleVersionWithoutMessage(Envelope):
    """The refusal of a stale write has no message."""

    def render(self, call: Call, refusal: Refusal) -> Reply:
        reply = super().render(call, refusal)
        if refusal.cause == "stale_version":
            del reply.body["message"]
        return reply


@fault("error_key_translated", "errors.stable_key")
class ErrorKeyTranslated(Envelope):
    """The key of a bad request is translated along with its message."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        error = super().describe(call, refusal)
        in_english = call.headers.get("accept-language", "en").startswith(("en", "*"))
        return error if in_english or refusal.cause != "bad_request" else error._replace(key="gecersizIstek")


@fault("error_key_holds_request_data", "errors.stable_key")
class ErrorKeyHoldsRequestData(Envelope):
    """The key of a mismatch ends in the idempotency key that was sent."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        error = super().describe(call, refusal)
        if refusal.cause == "key_mismatch":
            return error._replace(key=f"{error.key}.{call.headers['idempotency-key']}")
        return error


@fault("error_key_differs_by_replica", "errors.stable_key")
class ErrorKeyDiffersByReplica(Envelope):
    """Every third refusal of a completed operation spells its key another way."""

    def start(self) -> None:
        super().start()
        self.spellings = itertools.cycle([ERRORS["key_completed"].key] * 2 + ["alreadyDone"])

    def describe(self, call: Call, refusal: Refusal) -> Error:
        error = super().describe(call, refusal)
        return error._replace(key=next(self.spellings)) if refusal.cause == "key_completed" else error


@fault("stale_and_completed_share_key", "errors.distinct_keys")
class StaleAndCompletedShareKey(Envelope):
    """A stale write has the key of a completed operation."""

    table = ERRORS | {"stale_version": ERRORS["stale_version"]._replace(key=ERRORS["key_completed"].key)}


@fault("bad_token_shares_permission_key", "errors.distinct_keys")
class BadTokenSharesPermissionKey(Envelope):
    """A bad token has the key of a missing permission."""

    table = ERRORS | {"unauthorized": ERRORS["unauthorized"]._replace(key="permissionDenied")}


@fault("correlation_constant", "errors.correlation")
class CorrelationConstant(Errors):
    """Every refusal has the same correlation id."""

    def render(self, call: Call, refusal: Refusal) -> Reply:
        call.correlation = "52f1b3a0-7c1e-4d55-9b0e-3f6a1c2d4e5f"
        return super().render(call, refusal)


@fault("correlation_cached_with_conflict", "errors.correlation")
class CorrelationCachedWithConflict(Envelope):
    """Later repeats of an operation get the correlation id of its first repeat."""

    def start(self) -> None:
        super().start()
        self.first_ids: dict[str, str] = {}

    def render(self, call: Call, refusal: Refusal) -> Reply:
        if refusal.cause == "key_completed":
            call.correlation = self.first_ids.setdefault(call.headers["idempotency-key"], call.correlation)
        return super().render(call, refusal)


@fault("not_found_cached_with_correlation", "errors.correlation")
class NotFoundCachedWithCorrelation(Envelope):
    """A read's 404 is cached whole, so the caller's next read of that path has the same correlation id."""

    def start(self) -> None:
        super().start()
        self.cached: dict[tuple[str, str], str] = {}

    def render(self, call: Call, refusal: Refusal) -> Reply:
        if (call.action, refusal.cause) == ("read", "not_found"):
            call.correlation = self.cached.setdefault((call.caller, call.path), call.correlation)
        return super().render(call, refusal)


@fault("legacy_500", "errors.legacy")
class Legacy500(Legacy):
    """The old endpoint reports a missing object as a server error."""

    def failure(self, status: int, message: str, headers: dict[str, str]) -> Reply:
        return super().failure(500 if status == 400 else status, message, headers)


@fault("legacy_without_message", "errors.legacy")
class LegacyWithoutMessage(Api):
    """The old endpoint refuses with an empty body."""

    def encode(self, call: Call, reply: Reply) -> Response:
        if call.action == "legacy" and reply.status >= 400:
            return Response(None, reply.status)
        return super().encode(call, reply)


@fault("legacy_form_unstable", "errors.legacy")
class LegacyFormUnstable(Legacy):
    """The old endpoint's message moves between two fields."""

    def start(self) -> None:
        super().start()
        self.fields = itertools.cycle(["resultMessage", "error_description"])

    def failure(self, status: int, message: str, headers: dict[str, str]) -> Reply:
        return Reply(status, {"status": "FAILURE", next(self.fields): message}, headers)


@fault("error_key_renamed", "errors.baseline")
class ErrorKeyRenamed(Envelope):
    """An unpublished key has a new spelling. Only a comparison with a baseline can tell."""

    table = ERRORS | {"key_completed": ERRORS["key_completed"]._replace(key="operationCompleted")}


@fault("stack_trace_in_error", "errors.no_leak")
class StackTraceInError(Envelope):
    """The refusal of a bad request carries a stack trace."""

    def render(self, call: Call, refusal: Refusal) -> Reply:
        reply = super().render(call, refusal)
        if refusal.cause == "bad_request":
            reply.body["trace"] = 'Traceback (most recent call last):\n  File "/srv/api.py", line 31, in body'
        return reply


@fault("token_echoed_in_error", "errors.no_leak")
class TokenEchoedInError(Envelope):
    """The refusal of a missing permission quotes the caller's token."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        error = super().describe(call, refusal)
        if refusal.cause == "permission_denied":
            return error._replace(message=f"The token {call.credentials('Bearer')} may not write.")
        return error


@fault("no_challenge", "errors.challenge")
class NoChallenge(Envelope):
    """A 401 has no WWW-Authenticate header."""

    def headers(self, call: Call, error: Error) -> dict[str, str]:
        return {} if error.status == 401 else super().headers(call, error)


@fault("body_parsed_before_token", "errors.token_first")
class BodyParsedBeforeToken(Api):
    """A create's body is validated first, so a caller without a token is told what is wrong with it."""

    def admit(self, call: Call) -> None:
        if call.action == "create":
            self.server.part(Inputs).body(call)
        super().admit(call)


@fault("license_refusal_without_correlation", "errors.under_controls")
class LicenseRefusalWithoutCorrelation(Envelope):
    """The licence is checked before a correlation id is assigned, so a 402 has null for one."""

    def envelope(self, call: Call, error: Error) -> Json:
        return super().envelope(call, error) | ({"correlationId": None} if error.status == 402 else {})
