"""The management API's routes, and the checks that come before every operation."""

from collections.abc import Awaitable, Callable
from functools import partial

from conformance.reference.core.controls import Controls
from conformance.reference.core.front import Front, Operation, Routes
from conformance.reference.core.messages import Call, Reply
from conformance.reference.core.server import uses
from conformance.reference.management.access import Installation
from conformance.reference.management.directory import LEGACY_PATH, Directory, Legacy
from conformance.reference.management.edge import EDGE_PATH, Edge
from conformance.reference.management.model import KINDS, Kind
from conformance.reference.management.notifications import Notifier
from conformance.reference.management.openapi import OPENAPI_PATH, TOKEN_PATH, Description
from conformance.reference.management.resources import Resources
from conformance.reference.management.tokens import Tokens


class Api(Front):
    controls = uses(Controls)
    description = uses(Description)
    directory = uses(Directory)
    edge = uses(Edge)
    installation = uses(Installation)
    legacy = uses(Legacy)
    notifier = uses(Notifier)
    resources = uses(Resources)
    tokens = uses(Tokens)

    def routes(self) -> Routes:
        routes: Routes = {}
        for kind in KINDS:
            routes |= self.resource_routes(kind)
        return {
            **routes,
            "/projects": {"GET": self.guarded("projects", self.directory.projects)},
            "/projects/{project}/environments": {
                "GET": self.guarded("environments", self.directory.environments)
            },
            "/projects/{project}/notifications": {"GET": self.guarded("notifications", self.notifier.latest)},
            "/search": {"GET": self.guarded("find", self.directory.search)},
            EDGE_PATH: {"GET": self.guarded("edge", self.edge.serve)},
            LEGACY_PATH: {"GET": Operation("legacy", self.legacy.find_proxy)},
            TOKEN_PATH: {"POST": Operation("token", self.tokens.issue)},
            OPENAPI_PATH: {"GET": Operation("openapi", self.description.serve)},
            **self.controls.routes(),
        }

    def resource_routes(self, kind: Kind) -> Routes:
        def operation(action: str) -> Operation:
            return self.guarded(action, partial(getattr(self.resources, action), kind=kind))

        one = f"{kind.path}/{{id}}"
        routes: Routes = {
            kind.path: {"GET": operation("search"), "POST": operation("create")},
            one: {"GET": operation("read"), "PUT": operation("update"), "DELETE": operation("delete")},
            f"{one}/history": {"GET": operation("history")},
        }
        if kind.deployed:
            routes[f"{one}/deploy"] = {"POST": operation("redeploy")}
            routes[f"{one}/applied"] = {"GET": operation("applied")}
        if kind.has_secret:
            routes[one] = {**routes[one], "PATCH": operation("update")}
            routes |= {f"{one}/{action}": {"POST": operation(action)} for action in ("charge", "rotate")}
        return routes

    def guarded(self, action: str, handler: Callable[[Call], Awaitable[Reply]]) -> Operation:
        async def handle(call: Call) -> Reply:
            self.admit(call)
            return await handler(call)

        return Operation(action, handle)

    def admit(self, call: Call) -> None:
        call.caller = self.tokens.authenticate(call)
        self.installation.admit(call)
