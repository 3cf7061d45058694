"""The management API's own controls: the licence, and its environments."""

from functools import partial

from conformance.reference.core.controls import Controls
from conformance.reference.core.front import CONTROLS_PATH, Routes
from conformance.reference.core.messages import Call, Json, Refusal
from conformance.reference.core.server import uses
from conformance.reference.management.deployment import Deployer
from conformance.reference.management.model import ENVIRONMENTS


class ManagementControls(Controls):
    deployer = uses(Deployer)
    switches = ("license_expired", "module_disabled", "api_disabled", "access_revoked", *Controls.switches)

    def environment_switches(self) -> dict[str, set[str]]:
        conditions = self.server.conditions
        return {
            "environment_down": conditions.environments_down,
            "environment_slow": conditions.environments_slow,
        }

    def routes(self) -> Routes:
        routes = super().routes()
        for name, affected in self.environment_switches().items():
            operation = self.guarded(partial(self.switch_environment, affected))
            routes[f"{CONTROLS_PATH}/{name}/{{environment}}"] = {"PUT": operation}
        return routes

    def switch_environment(self, affected: set[str], call: Call) -> None:
        environment = call.params["environment"]
        if environment not in ENVIRONMENTS:
            raise Refusal("not_found", f"The environments are {', '.join(ENVIRONMENTS)}.")
        self.switch(affected, environment, call)
        if environment not in self.server.conditions.environments_slow:
            self.deployer.hurry(environment)

    def state(self) -> Json:
        state = super().state()
        for name, affected in self.environment_switches().items():
            state["on"] += [f"{name}/{environment}" for environment in sorted(affected)]
        return state
