"""Faults in licences and permissions."""

from conformance.reference.core.errors import Error
from conformance.reference.core.messages import Call, Refusal, Reply
from conformance.reference.faults.registry import fault
from conformance.reference.management.access import Access, Installation
from conformance.reference.management.errors import ERRORS, Envelope
from conformance.reference.management.model import CREDENTIAL, Kind
from conformance.reference.management.resources import Resources


def _issues_credential(call: Call) -> bool:
    return call.action == "create" and call.path.endswith(CREDENTIAL.collection)


@fault("license_expired_is_403", "access.license")
class LicenseExpiredIs403(Envelope):
    """An expired licence is 403 instead of 402."""

    table = ERRORS | {"license_expired": ERRORS["license_expired"]._replace(status=403)}


class _LicenseUncheckedOnCreate(Installation):
    def blocks(self, call: Call, cause: str) -> bool:
        return (call.action, cause) != ("create", "license_expired") and super().blocks(call, cause)


@fault("license_checked_after_write", "access.license", _LicenseUncheckedOnCreate)
class LicenseCheckedAfterWrite(Resources):
    """A create under an expired licence is refused, but only after it is stored."""

    async def create(self, call: Call, kind: Kind) -> Reply:
        reply = await super().create(call, kind)
        if self.server.is_on("license_expired"):
            raise Refusal("license_expired")
        return reply


@fault("license_refusal_cached", "access.license")
class LicenseRefusalCached(Installation):
    """Once a create was refused for the licence, creates stay refused until a restart."""

    refused = False

    def blocks(self, call: Call, cause: str) -> bool:
        if (call.action, cause) == ("create", "license_expired"):
            self.refused = self.refused or super().blocks(call, cause)
            return self.refused
        return super().blocks(call, cause)


@fault("license_unchecked_on_redeploy", "access.license")
class LicenseUncheckedOnRedeploy(Installation):
    """Redeploys go through under an expired licence."""

    def blocks(self, call: Call, cause: str) -> bool:
        return (call.action, cause) != ("redeploy", "license_expired") and super().blocks(call, cause)


@fault("module_reported_as_permission", "access.module")
class ModuleReportedAsPermission(Envelope):
    """A module that is not licensed is reported as a missing permission."""

    table = ERRORS | {"module_disabled": ERRORS["permission_denied"]}


@fault("module_unchecked_on_update", "access.module")
class ModuleUncheckedOnUpdate(Installation):
    """Updates go through although the module is not licensed."""

    def blocks(self, call: Call, cause: str) -> bool:
        return (call.action, cause) != ("update", "module_disabled") and super().blocks(call, cause)


@fault("module_list_is_permission", "access.module")
class ModuleListIsPermission(Envelope):
    """A list reports a module that is not licensed as a missing permission."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        confused = (call.action, refusal.cause) == ("search", "module_disabled")
        return super().describe(call, Refusal("permission_denied") if confused else refusal)


@fault("api_disabled_is_503", "access.api_disabled")
class ApiDisabledIs503(Envelope):
    """A switched-off API is reported as a passing outage."""

    table = ERRORS | {"api_disabled": ERRORS["unavailable"]}


@fault("api_disabled_allows_delete", "access.api_disabled")
class ApiDisabledAllowsDelete(Installation):
    """Deletes go through although the API is switched off."""

    def blocks(self, call: Call, cause: str) -> bool:
        return (call.action, cause) != ("delete", "api_disabled") and super().blocks(call, cause)


@fault("api_disabled_issues_credentials", "access.api_disabled")
class ApiDisabledIssuesCredentials(Installation):
    """Credentials are issued although the API is switched off."""

    def blocks(self, call: Call, cause: str) -> bool:
        return not (cause == "api_disabled" and _issues_credential(call)) and super().blocks(call, cause)


@fault("reader_may_delete", "access.permission")
class ReaderMayDelete(Access):
    """Deleting needs no write permission."""

    def require_write(self, call: Call) -> None:
        if call.action != "delete":
            super().require_write(call)


@fault("reader_may_redeploy", "access.permission")
class ReaderMayRedeploy(Access):
    """Redeploying needs no write permission."""

    def require_write(self, call: Call) -> None:
        if call.action != "redeploy":
            super().require_write(call)


@fault("denied_update_applied", "access.permission")
class DeniedUpdateApplied(Resources):
    """A reader's update is refused, but only after it is stored."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        if self.access.permission(call) == "read":
            self.replace(call, kind, self.access.find(call, kind), self.inputs.body(call))
        return await super().update(call, kind)


@fault("permission_denied_is_401", "access.permission")
class PermissionDeniedIs401(Envelope):
    """A missing permission is 401 instead of 403."""

    table = ERRORS | {"permission_denied": ERRORS["permission_denied"]._replace(status=401)}


@fault("reader_may_issue_credential", "access.permission")
class ReaderMayIssueCredential(Access):
    """Issuing a credential needs no write permission."""

    def require_write(self, call: Call) -> None:
        if not _issues_credential(call):
            super().require_write(call)


@fault("reader_may_update_with_version", "access.permission")
class ReaderMayUpdateWithVersion(Access):
    """The code path for an update with If-Match never checks the write permission."""

    def require_write(self, call: Call) -> None:
        if not (call.action == "update" and "if-match" in call.headers):
            super().require_write(call)


@fault("not_found_is_400", "access.not_found")
class NotFoundIs400(Envelope):
    """An absent object is 400 instead of 404."""

    table = ERRORS | {"not_found": ERRORS["not_found"]._replace(status=400)}


@fault("absent_update_has_other_key", "access.not_found")
class AbsentUpdateHasOtherKey(Envelope):
    """Updating an absent object gives 404 with a key that is not the published one."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        error = super().describe(call, refusal)
        return (
            error._replace(key="entityNotFound") if (call.action, error.status) == ("update", 404) else error
        )
