"""Faults in how an invalid request, a bad token or an unknown project is met."""

from conformance.reference.core.errors import Error
from conformance.reference.core.messages import Call, Json, Refusal
from conformance.reference.faults.registry import fault
from conformance.reference.management.access import Access
from conformance.reference.management.errors import Envelope
from conformance.reference.management.inputs import Inputs
from conformance.reference.management.model import MEMBERS, USERS
from conformance.reference.management.tokens import Tokens


@fault("wrong_type_coerced", "errors.bad_request")
class WrongTypeCoerced(Inputs):
    """A number is accepted as a name."""

    def validate(self, body: Json) -> None:
        if isinstance(body, dict) and isinstance(body.get("name"), int):
            body["name"] = str(body["name"])
        super().validate(body)


@fault("nested_value_unchecked", "errors.bad_request")
class NestedValueUnchecked(Inputs):
    """Only the top level of a body is validated."""

    def validate(self, body: Json) -> None:
        super().validate(body | {"limits": {}} if isinstance(body, dict) else body)


@fault("malformed_json_500", "errors.bad_request")
class MalformedJson500(Envelope):
    """Malformed JSON is a server error."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        return super().describe(call, Refusal("internal") if "not valid JSON" in refusal.detail else refusal)


@fault("malformed_update_500", "errors.bad_request")
class MalformedUpdate500(Envelope):
    """Malformed JSON is a server error in an update, though not in a create."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        unhandled = call.action == "update" and "not valid JSON" in refusal.detail
        return super().describe(call, Refusal("internal") if unhandled else refusal)


@fault("bad_token_500", "errors.bad_token")
class BadToken500(Tokens):
    """A token with a sound first part and a damaged second or third is a server error."""

    def verify(self, token: str) -> None:
        try:
            super().verify(token)
        except Refusal:
            if token.count(".") == 2 and token.split(".")[0] == self.personal("owner").split(".")[0]:
                raise Refusal("internal") from None
            raise


@fault("empty_token_500", "errors.bad_token")
class EmptyToken500(Tokens):
    """An Authorization header with no token in it is a server error."""

    def authenticate(self, call: Call) -> str:
        if "authorization" in call.headers and not call.credentials("Bearer"):
            raise Refusal("internal")
        return super().authenticate(call)


@fault("token_signature_unchecked", "errors.bad_token")
class TokenSignatureUnchecked(Tokens):
    """A token whose last part is damaged is accepted."""

    def verify(self, token: str) -> None:
        signed = token.rpartition(".")[0]
        if not any(self.personal(user).startswith(f"{signed}.") and "." in signed for user in USERS):
            super().verify(token)


@fault("bad_token_redeploy_500", "errors.bad_token")
class BadTokenRedeploy500(Envelope):
    """The redeploy route still reports a token that cannot be verified as a server error."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        unhandled = (call.action, refusal.cause) == ("redeploy", "unauthorized")
        return super().describe(call, Refusal("internal") if unhandled else refusal)


@fault("unknown_project_500", "errors.unknown_parent")
class UnknownProject500(Access):
    """Creating in an unknown project is a server error."""

    def project(self, call: Call) -> str:
        if call.action == "create" and self.permission(call) is None:
            raise Refusal("internal")
        return super().project(call)


@fault("unknown_project_list_500", "errors.unknown_parent")
class UnknownProjectList500(Access):
    """Listing an unknown project is a server error."""

    def project(self, call: Call) -> str:
        if call.action == "search" and self.permission(call) is None:
            raise Refusal("internal")
        return super().project(call)


@fault("unknown_project_delete_500", "errors.unknown_parent")
class UnknownProjectDelete500(Access):
    """Deleting in an unknown project is a server error."""

    def project(self, call: Call) -> str:
        if call.action == "delete" and call.params["project"] not in MEMBERS:
            raise Refusal("internal")
        return super().project(call)
