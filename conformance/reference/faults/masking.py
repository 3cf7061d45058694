"""Faults that tell a hidden object from an absent one."""

from contextlib import suppress

from conformance.reference.core.errors import Error, Errors
from conformance.reference.core.front import Methods, Operation
from conformance.reference.core.messages import Call, Refusal, Reply
from conformance.reference.core.objects import Stored
from conformance.reference.faults.registry import fault
from conformance.reference.faults.tools import addressed, hidden, in_hidden_project
from conformance.reference.management.access import Access
from conformance.reference.management.api import Api
from conformance.reference.management.errors import Envelope
from conformance.reference.management.model import CREDENTIAL, PROXY, Kind
from conformance.reference.management.resources import Resources
from conformance.reference.variants.management import NameTaken


class Reveals(Envelope):
    """Answers 403 for a hidden object, on the calls that `through` picks."""

    def through(self, call: Call) -> bool:
        raise NotImplementedError

    def describe(self, call: Call, refusal: Refusal) -> Error:
        if refusal.cause == "not_found" and self.through(call) and hidden(self, call):
            refusal = Refusal("permission_denied")
        return super().describe(call, refusal)


@fault("acl_branch_403", "masking.read")
class AclBranch403(Envelope):
    """One denial branch is not masked: reading a hidden credential is 403."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        found = hidden(self, call) if (call.action, refusal.cause) == ("read", "not_found") else None
        unmasked = found is not None and found.kind == CREDENTIAL.name
        return super().describe(call, Refusal("permission_denied") if unmasked else refusal)


@fault("mask_body_differs", "masking.read")
class MaskBodyDiffers(Envelope):
    """The message for a hidden object lacks its full stop."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        error = super().describe(call, refusal)
        return error._replace(message=error.message.rstrip(".")) if hidden(self, call) else error


@fault("mask_header_differs", "masking.read")
class MaskHeaderDiffers(Envelope):
    """Only the 404 for a hidden object has a Cache-Control header."""

    def headers(self, call: Call, error: Error) -> dict[str, str]:
        return super().headers(call, error) | ({"Cache-Control": "private"} if hidden(self, call) else {})


@fault("readable_through_own_project", "masking.read")
class ReadableThroughOwnProject(Access):
    """A read finds an object by id alone, so an outsider sees it under the path of their own project."""

    def find(self, call: Call, kind: Kind) -> Stored:
        self.project(call)
        found = addressed(self, call)
        if call.action == "read" and found and found.kind == kind.name:
            return found
        return super().find(call, kind)


@fault("head_reveals", "masking.methods")
class HeadReveals(Reveals):
    """HEAD on a hidden object is 403."""

    def through(self, call: Call) -> bool:
        return call.method == "HEAD"


@fault("update_reveals", "masking.methods")
class UpdateReveals(Reveals):
    """Updating a hidden object is 403."""

    def through(self, call: Call) -> bool:
        return call.action == "update"


@fault("delete_reveals", "masking.methods")
class DeleteReveals(Reveals):
    """Deleting a hidden object is 403."""

    def through(self, call: Call) -> bool:
        return call.action == "delete"


@fault("redeploy_reveals", "masking.methods")
class RedeployReveals(Reveals):
    """Redeploying a hidden object is 403."""

    def through(self, call: Call) -> bool:
        return call.action == "redeploy"


@fault("wrong_method_reveals", "masking.methods")
class WrongMethodReveals(Api):
    """An undeclared method is 405 for a hidden object and 404 for an absent one."""

    def choose(self, call: Call, methods: Methods) -> Operation:
        undeclared = call.method not in (*methods, "HEAD")
        if undeclared and "id" in call.params and not addressed(self, call):
            raise Refusal("not_found")
        return super().choose(call, methods)


@fault("masked_delete_applied", "masking.methods")
class MaskedDeleteApplied(Resources):
    """An outsider's delete gets the right 404, and deletes the object."""

    async def delete(self, call: Call, kind: Kind) -> Reply:
        if found := hidden(self, call):
            self.objects.delete(found)
        return await super().delete(call, kind)


@fault("child_skips_visibility", "masking.children")
class ChildSkipsVisibility(Access):
    """Anyone with a token can read an object's history."""

    def permission(self, call: Call) -> str | None:
        return "read" if call.action == "history" else super().permission(call)


@fault("second_child_reveals", "masking.children")
class SecondChildReveals(Reveals):
    """The applied configuration of a hidden proxy is 403."""

    def through(self, call: Call) -> bool:
        return call.action == "applied"


@fault("validate_before_auth", "masking.invalid_body")
class ValidateBeforeAuth(Resources):
    """An update looks the object up, validates the body, and only then checks who may see it."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        if addressed(self, call):
            self.inputs.body(call)
        return await super().update(call, kind)


@fault("precondition_before_visibility", "masking.preconditions")
class PreconditionBeforeVisibility(Resources):
    """A stale If-Match on a hidden object is 412."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        if kind.versioned and (found := addressed(self, call)):
            self.versions.require_current(call, found)
        return await super().update(call, kind)


@fault("star_precondition_reveals", "masking.preconditions")
class StarPreconditionReveals(Resources):
    """`If-Match: *` is 412 for an absent object and 404 for a hidden one."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        if kind.versioned and call.headers.get("if-match") == "*" and not addressed(self, call):
            raise Refusal("stale_version")
        return await super().update(call, kind)


@fault("stale_delete_reveals", "masking.preconditions")
class StaleDeleteReveals(Resources):
    """A delete with a stale If-Match is 412 for a hidden object."""

    async def delete(self, call: Call, kind: Kind) -> Reply:
        if kind.versioned and (found := hidden(self, call)):
            self.versions.require_current(call, found)
        return await super().delete(call, kind)


@fault("hidden_project_403", "masking.parent")
class HiddenProject403(Access):
    """Creating in a hidden project is 403, and in an absent one 404."""

    def project(self, call: Call) -> str:
        if call.action == "create" and in_hidden_project(call):
            raise Refusal("permission_denied")
        return super().project(call)


@fault("hidden_project_lists_empty", "masking.parent")
class HiddenProjectListsEmpty(Resources):
    """A hidden project lists as empty, and an absent one is 404."""

    async def search(self, call: Call, kind: Kind) -> Reply:
        if in_hidden_project(call):
            return Reply(200, {"items": [], "nextCursor": None})
        return await super().search(call, kind)


@fault("invalid_create_reveals_project", "masking.parent")
class InvalidCreateRevealsProject(Resources):
    """An invalid create is 400 in a hidden project, and 404 in an absent one."""

    async def create(self, call: Call, kind: Kind) -> Reply:
        if in_hidden_project(call):
            self.inputs.body(call)
        return await super().create(call, kind)


@fault("conflict_before_visibility", "masking.taken_name", NameTaken)
class ConflictBeforeVisibility(Resources):
    """Creating a taken name in a hidden project is 409."""

    async def create(self, call: Call, kind: Kind) -> Reply:
        if in_hidden_project(call):
            with suppress(Refusal):
                name = self.inputs.body(call)["name"]
                if self.objects.count(kind.name, call.params["project"], name):
                    return self.server.part(Errors).render(call, Refusal("name_taken"))
        return await super().create(call, kind)


@fault("list_skips_visibility", "masking.list")
class ListSkipsVisibility(Access):
    """Anyone with a token can list a project."""

    def permission(self, call: Call) -> str | None:
        return "read" if call.action == "search" else super().permission(call)


@fault("search_by_name_skips_visibility", "masking.list")
class SearchByNameSkipsVisibility(Access):
    """A list of a hidden project is 404, unless its name filter matches something."""

    def permission(self, call: Call) -> str | None:
        name = call.query.get("name") if call.action == "search" else None
        if name and self.objects.count(PROXY.name, call.params["project"], name):
            return "read"
        return super().permission(call)
