"""Faults in which an environment does not serve what the status says."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.objects import Stored
from conformance.reference.faults.registry import fault
from conformance.reference.management.deployment import Deployer
from conformance.reference.management.edge import Edge
from conformance.reference.management.model import ENVIRONMENTS, Kind
from conformance.reference.management.resources import Resources

LAST = ENVIRONMENTS[-1]


@fault("edge_keeps_old_settings", "deployment.served")
class EdgeKeepsOldSettings(Deployer):
    """Every environment confirms an update, and goes on serving what the create set."""

    def deliver(self, stored: Stored, environment: str, configuration: str) -> str:
        row = self.db.execute("SELECT sent FROM deliveries WHERE object = ?", (stored.id,)).fetchone()
        return str(row[0]) if row else configuration


@fault("edge_never_reached", "deployment.served")
class EdgeNeverReached(Edge):
    """The last environment confirms everything, and serves nothing."""

    def configuration(self, call: Call) -> Json | None:
        return None if call.params["environment"] == LAST else super().configuration(call)


@fault("edge_serves_deleted", "deployment.served")
class EdgeServesDeleted(Edge):
    """The last environment goes on serving what has been deleted."""

    def start(self) -> None:
        super().start()
        self.cached: dict[str, Json | None] = {}

    def configuration(self, call: Call) -> Json | None:
        if call.params["environment"] != LAST:
            return super().configuration(call)
        with suppress(Refusal):
            self.cached[call.params["id"]] = super().configuration(call)
        return self.cached.get(call.params["id"])


@fault("edge_drops_overlapping_push", "deployment.served")
class EdgeDropsOverlappingPush(Deployer):
    """An update within 50 ms of the one before is confirmed, and not taken over."""

    def start(self) -> None:
        super().start()
        self.pushed: dict[tuple[str, str], tuple[float, str]] = {}

    def deliver(self, stored: Stored, environment: str, configuration: str) -> str:
        at, earlier = self.pushed.get((stored.id, environment), (0, ""))
        if time.monotonic() - at < 0.05:
            return earlier
        if stored.revision > 1:
            self.pushed[stored.id, environment] = time.monotonic(), configuration
        return configuration


@fault("redeploy_drops_note", "deployment.served")
class RedeployDropsNote(Resources):
    """A redeploy sends the object without its note."""

    async def redeploy(self, call: Call, kind: Kind) -> Reply:
        reply, stored = await super().redeploy(call, kind), self.access.find(call, kind)
        self.deployer.deploy(replace(stored, fields=stored.fields | {"note": ""}))
        return reply


@fault("recovery_assumed", "deployment.served_recovery")
class RecoveryAssumed(Deployer):
    """Once an environment is reachable again the status is synced, although nothing was sent to it."""

    def status(self, stored: Stored) -> Json:
        down = self.server.conditions.environments_down
        return self.report(
            [each for each in self.deliveries(stored) if not each.failure or each.environment in down]
        )


@fault("slow_push_lands_last", "deployment.served_in_order")
class SlowPushLandsLast(Deployer):
    """What was sent to a slow environment arrives half a second later, whatever has been sent since."""

    def deliver(self, stored: Stored, environment: str, configuration: str) -> str:
        if self.delay(environment):
            statement = "UPDATE deliveries SET sent = ? WHERE object = ? AND environment = ?"
            row = (configuration, stored.id, environment)
            asyncio.get_running_loop().call_later(0.5, self.db.execute, statement, row)
        return configuration
