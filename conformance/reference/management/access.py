"""What the installation allows, and what a caller may see and change."""

from conformance.reference.core.messages import Call, Refusal
from conformance.reference.core.objects import Objects, Stored
from conformance.reference.core.server import Part, uses
from conformance.reference.management.model import MEMBERS, Kind


class Installation(Part):
    """Refusals that do not depend on the object, and so cannot reveal it."""

    causes: tuple[str, ...] = ("unavailable", "api_disabled", "license_expired", "module_disabled")

    def admit(self, call: Call) -> None:
        for cause in self.causes:
            if self.blocks(call, cause):
                raise Refusal(cause)

    def blocks(self, call: Call, cause: str) -> bool:
        return self.server.is_on(cause)


class Access(Part):
    """Hidden and absent raise the same refusal, before the body, key or version is looked at."""

    objects = uses(Objects)

    def permission(self, call: Call) -> str | None:
        return self.permission_in(call.params["project"], call.caller)

    def permission_in(self, project: str, caller: str) -> str | None:
        revoked = caller == "owner" and self.server.is_on("access_revoked")
        return None if revoked else MEMBERS.get(project, {}).get(caller)

    def project(self, call: Call) -> str:
        if self.permission(call) is None:
            raise Refusal("not_found")
        return call.params["project"]

    def find(self, call: Call, kind: Kind) -> Stored:
        project = self.project(call)
        found = self.objects.get(call.params["id"])
        if found is None or (found.kind, found.parent) != (kind.name, project):
            raise Refusal("not_found")
        return found

    def require_upstream(self, call: Call, id: str) -> None:
        found = self.objects.get(id)
        if found is None or self.permission_in(found.parent, call.caller) is None:
            raise Refusal("bad_request", "upstream is not an object that you can see.")

    def find_to_change(self, call: Call, kind: Kind) -> Stored:
        found = self.find(call, kind)
        self.require_write(call)
        return found

    def require_write(self, call: Call) -> None:
        if self.permission(call) != "write":
            raise Refusal("permission_denied")
