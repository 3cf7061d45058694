"""Read-only operations beside the resources, new and old."""

from conformance.reference.core.errors import Errors
from conformance.reference.core.messages import Call, Refusal, Reply
from conformance.reference.core.objects import Objects
from conformance.reference.core.server import Part, uses
from conformance.reference.management.access import Access, Installation
from conformance.reference.management.inputs import ENVIRONMENTS_QUERY, SEARCH_QUERY, Inputs
from conformance.reference.management.model import ENVIRONMENTS, MEMBERS, PROXY
from conformance.reference.management.tokens import Tokens

LEGACY_PATH = "/legacy/proxies/{name}"
HITS = 50


class Directory(Part):
    access = uses(Access)
    inputs = uses(Inputs)
    objects = uses(Objects)

    async def search(self, call: Call) -> Reply:
        """Proxies by name, over every project."""
        name = self.inputs.query(call, SEARCH_QUERY).get("q")
        found = [
            each
            for project in self.searched(call)
            for each in self.objects.page(PROXY.name, project, name, HITS)
        ]
        return Reply(
            200, {"items": [{"id": each.id, "name": each.name} for each in found], "total": len(found)}
        )

    def searched(self, call: Call) -> list[str]:
        return [project for project in MEMBERS if self.access.permission_in(project, call.caller)]

    async def projects(self, call: Call) -> Reply:
        return Reply(200, {"items": [{"name": project} for project in _projects_of(call.caller)]})

    async def environments(self, call: Call) -> Reply:
        self.access.project(call)
        limit = self.inputs.query(call, ENVIRONMENTS_QUERY).get("limit")
        return Reply(200, {"items": [{"name": environment} for environment in ENVIRONMENTS[:limit]]})


class Legacy(Part):
    """An endpoint from before the envelope. Old pipelines parse its plain message, so its form stays."""

    errors = uses(Errors)
    installation = uses(Installation)
    objects = uses(Objects)
    tokens = uses(Tokens)

    async def find_proxy(self, call: Call) -> Reply:
        try:
            call.caller = self.tokens.authenticate(call)
            self.installation.admit(call)
        except Refusal as refusal:
            error = self.errors.describe(call, refusal)
            return self.failure(error.status, error.message, self.errors.headers(call, error))
        for project in _projects_of(call.caller):
            for stored in self.objects.page(PROXY.name, project, call.params["name"], 1):
                return Reply(
                    200, {"status": "SUCCESS", "resultList": [{"id": stored.id, "name": stored.name}]}
                )
        return self.failure(400, "No proxy has that name.", {})

    def failure(self, status: int, message: str, headers: dict[str, str]) -> Reply:
        return Reply(status, {"status": "FAILURE", "resultMessage": message}, headers)


def _projects_of(user: str) -> list[str]:
    return [project for project, members in MEMBERS.items() if user in members]
