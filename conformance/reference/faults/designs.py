"""Faults in servers whose contract declares a design of its own."""

from dataclasses import replace

from conformance.reference.core.keys import Attempt, Record
from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.objects import Objects, Stored
from conformance.reference.faults.registry import fault
from conformance.reference.management.model import MEMBERS, write_of
from conformance.reference.management.resources import Resources
from conformance.reference.variants.designs import (
    FurtherErrors,
    HiddenIs401,
    MismatchesReplay,
    MismatchIsRepeat,
    OwnerLogsIn,
    VersionRequired,
    VersionsDemanded,
    promising,
)


@fault("version_demanded_only_at_first", "versions.required", FurtherErrors, VersionsDemanded)
class VersionDemandedOnlyAtFirst(VersionRequired):
    """A version is required only until the object's first update."""

    def demands(self, call: Call, current: Stored) -> bool:
        return current.revision == 1


@fault("delete_needs_no_version", "versions.required", FurtherErrors, VersionsDemanded)
class DeleteNeedsNoVersion(VersionRequired):
    """The contract requires a version of a delete too, but only an update is refused without."""

    def demands(self, call: Call, current: Stored) -> bool:
        return call.method != "DELETE"


@fault("replayed_mismatch_overwrites", "idempotency.mismatch", MismatchesReplay)
class ReplayedMismatchOverwrites(MismatchIsRepeat):
    """A used key with another body is answered as a repeat, and its values are stored all the same."""

    def mismatched(self, attempt: Attempt, record: Record) -> Reply:
        objects = self.server.part(Objects)
        if write_of(attempt.route) == "create" and (stored := objects.get(record.reply.body["id"])):
            values: Json = {name: attempt.body[name] for name in ("note", "limits") if name in attempt.body}
            objects.update(stored, stored.name, stored.fields | values)
        return super().mismatched(attempt, record)


@fault(
    "absent_project_is_404", "masking.parent", FurtherErrors, promising({"refusals.hidden": {"status": 401}})
)
class AbsentProjectIs404(HiddenIs401):
    """The outsider gets 401 in a hidden project, but 404 in one that does not exist."""

    def project(self, call: Call) -> str:
        if call.params["project"] not in MEMBERS:
            raise Refusal("not_found")
        return super().project(call)


@fault("keys_per_token", "idempotency.new_login", OwnerLogsIn)
class KeysPerToken(Resources):
    """Keys are filed under the token, so a caller who logs in again has lost its own."""

    def attempt(self, call: Call) -> Attempt:
        return replace(super().attempt(call), caller=call.credentials("Bearer"))
