"""Variants whose design differs so that their contract must say so."""

from conformance.reference.core.errors import Error
from conformance.reference.core.keys import Attempt, Keys, Record
from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.objects import Objects, Stored
from conformance.reference.management.access import Access
from conformance.reference.management.errors import ERRORS, Envelope
from conformance.reference.management.model import MEMBERS, write_of
from conformance.reference.management.openapi import TOKEN_PATH
from conformance.reference.management.target import ManagementTarget
from conformance.reference.management.versions import Versions
from conformance.reference.variants.registry import variant


def promising(settings: Json) -> type[ManagementTarget]:
    class Promising(ManagementTarget):
        def tables(self, signature: str) -> dict[str, Json]:
            tables = super().tables(signature)
            return tables | {"contract": tables["contract"] | settings}

    return Promising


class FurtherErrors(Envelope):
    table = ERRORS | {
        "version_missing": Error(428, "versionRequired", "Send the version in If-Match."),
        "not_a_member": Error(401, "notAMember", "You are no member of this project."),
        "deleted": Error(410, "objectDeleted", "What this key made has been deleted."),
    }


VersionsDemanded = promising(
    {
        "versions.required": True,
        "versions.required_on_delete": True,
        "refusals.version_missing": {"status": 428},
    }
)
MismatchesReplay = promising({"idempotency.mismatch": "replay"})


@variant("writes_need_a_version", FurtherErrors, VersionsDemanded)
class VersionRequired(Versions):
    """An update or a delete without If-Match gets 428."""

    def require_current(self, call: Call, current: Stored) -> None:
        if "if-match" not in call.headers and self.demands(call, current):
            raise Refusal("version_missing")
        super().require_current(call, current)

    def demands(self, call: Call, current: Stored) -> bool:
        return True


@variant("mismatch_is_repeat", MismatchesReplay)
class MismatchIsRepeat(Keys):
    """A used key gets the answer to a repeat at its endpoint, whatever the body."""

    def mismatched(self, attempt: Attempt, record: Record) -> Reply:
        return (
            self.repeated(attempt, record)
            if record.route == attempt.route
            else super().mismatched(attempt, record)
        )


@variant("key_lives_with_object", promising({"idempotency.lifetime": "object"}))
class KeyLivesWithObject(Keys):
    """The key of a create is forgotten once its object has been deleted."""

    def recall(self, attempt: Attempt) -> Record | None:
        record = super().recall(attempt)
        return None if record and _has_lost_its_object(self, record) else record


@variant("late_repeat_is_gone", FurtherErrors)
class LateRepeatIsGone(Keys):
    """The repeat of a create whose object has been deleted gets 410."""

    def repeated(self, attempt: Attempt, record: Record) -> Reply:
        if _has_lost_its_object(self, record):
            raise Refusal("deleted")
        return super().repeated(attempt, record)


def _has_lost_its_object(keys: Keys, record: Record) -> bool:
    return (
        write_of(record.route) == "create" and keys.server.part(Objects).get(record.reply.body["id"]) is None
    )


@variant("hidden_is_401", FurtherErrors, promising({"refusals.hidden": {"status": 401}}))
class HiddenIs401(Access):
    """The outsider gets 401 for all that is outside its own project, whether or not it exists."""

    def project(self, call: Call) -> str:
        if call.caller == "outsider" and call.caller not in MEMBERS.get(call.params["project"], {}):
            raise Refusal("not_a_member")
        return super().project(call)


@variant("owner_logs_in")
class OwnerLogsIn(ManagementTarget):
    """The owner gets its tokens by OAuth2, and a new one at each login."""

    def tables(self, signature: str) -> dict[str, Json]:
        tables = super().tables(signature)
        grant = {
            "token_url": TOKEN_PATH,
            "client_id": "owner",
            "client_secret": self.tokens.personal("owner"),
        }
        return tables | {"callers": tables["callers"] | {"owner": {"oauth2": grant}}}
