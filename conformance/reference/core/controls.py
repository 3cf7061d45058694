"""Controls put the server in states that no caller can cause. They need a token of their own."""

from collections.abc import Callable
from functools import partial
from typing import Any

from conformance.reference.core import schema
from conformance.reference.core.front import CONTROLS_PATH, Operation, Routes
from conformance.reference.core.messages import Call, Json, Refusal, Reply, same_secret
from conformance.reference.core.objects import Objects
from conformance.reference.core.server import Part, uses

ON = {"type": "boolean"}
SECONDS = {"type": "integer", "minimum": 0, "maximum": 10**9}


class Controls(Part):
    objects = uses(Objects)
    switches: tuple[str, ...] = ("unavailable", "slow_writes", "fail_after_commit")

    @property
    def token(self) -> str:
        return self.db.secret_for("controls")

    def routes(self) -> Routes:
        routes: Routes = {
            CONTROLS_PATH: {"GET": self.guarded(lambda call: None)},
            f"{CONTROLS_PATH}/advance_clock": {"POST": self.guarded(self.advance_clock)},
            f"{CONTROLS_PATH}/restart": {"POST": self.guarded(lambda call: self.server.cluster.restart())},
        }
        for name in self.switches:
            switch = partial(self.switch, self.server.conditions.switches, name)
            routes[f"{CONTROLS_PATH}/{name}"] = {"PUT": self.guarded(switch)}
        return routes

    def guarded(self, change: Callable[[Call], None]) -> Operation:
        async def handle(call: Call) -> Reply:
            if not same_secret(call.credentials("Bearer"), self.token):
                raise Refusal("unauthorized", "Controls need the control token.")
            change(call)
            return Reply(200, self.state())

        return Operation("control", handle)

    def state(self) -> Json:
        return {"on": sorted(self.server.conditions.switches), "objects": self.objects.total()}

    def switch(self, switched_on: set[str], name: str, call: Call) -> None:
        if _only_field(call, "on", ON):
            switched_on.add(name)
        else:
            switched_on.discard(name)

    def advance_clock(self, call: Call) -> None:
        self.server.cluster.advance_clock(_only_field(call, "seconds", SECONDS))


def _only_field(call: Call, name: str, field: Json) -> Any:
    body = schema.parse_json(call)
    schema.check(body, schema.object_schema({name: field}), "body")
    return body[name]
