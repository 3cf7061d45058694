"""Faults in what a write says of its deployment."""

from conformance.reference.core.keys import Attempt, Keys
from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.objects import Stored
from conformance.reference.faults.registry import fault
from conformance.reference.faults.versions import KeepsVersion
from conformance.reference.management.deployment import Delivery, Deployer
from conformance.reference.management.model import ENVIRONMENTS, Kind
from conformance.reference.management.resources import Resources

SYNCED: Json = {"status": "SYNCED", "failures": []}


@fault("update_omits_deployment", "deployment.reported")
class UpdateOmitsDeployment(Resources):
    """The answer to an update has no deployment status."""

    def replace(self, call: Call, kind: Kind, current: Stored, body: Json) -> Reply:
        reply = super().replace(call, kind, current, body)
        reply.body.pop("deployment", None)
        return reply


@fault("redeploy_status_unknown", "deployment.reported")
class RedeployStatusUnknown(Resources):
    """A redeploy reports a status that the contract does not have."""

    async def redeploy(self, call: Call, kind: Kind) -> Reply:
        reply = await super().redeploy(call, kind)
        reply.body["deployment"]["status"] = "TRIGGERED"
        return reply


@fault("nack_reported_synced", "deployment.degraded")
class NackReportedSynced(Deployer):
    """An environment's rejection counts as its confirmation."""

    def failures(self, deliveries: list[Delivery]) -> list[Json]:
        return []


@fault("only_first_failure_named", "deployment.degraded")
class OnlyFirstFailureNamed(Deployer):
    """Of several environments that did not confirm, one is named."""

    def failures(self, deliveries: list[Delivery]) -> list[Json]:
        return super().failures(deliveries)[:1]


@fault("last_environment_unchecked", "deployment.degraded")
class LastEnvironmentUnchecked(Deployer):
    """The last environment's answer is never looked at."""

    def failures(self, deliveries: list[Delivery]) -> list[Json]:
        return super().failures([d for d in deliveries if d.environment != ENVIRONMENTS[-1]])


@fault("all_down_reported_synced", "deployment.degraded")
class AllDownReportedSynced(Deployer):
    """With no environment reachable there is nothing to wait for, and the write is synced."""

    def failures(self, deliveries: list[Delivery]) -> list[Json]:
        failures = super().failures(deliveries)
        return [] if len(failures) == len(ENVIRONMENTS) else failures


@fault("healthy_environment_blamed", "deployment.degraded")
class HealthyEnvironmentBlamed(Deployer):
    """When one environment fails, all are named."""

    def failures(self, deliveries: list[Delivery]) -> list[Json]:
        if failures := super().failures(deliveries):
            return [failures[0] | {"environment": environment} for environment in ENVIRONMENTS]
        return []


@fault("failure_without_reason", "deployment.degraded")
class FailureWithoutReason(Deployer):
    """An environment that did not confirm has an empty reason."""

    def failures(self, deliveries: list[Delivery]) -> list[Json]:
        return [failure | {"reason": ""} for failure in super().failures(deliveries)]


@fault("degraded_is_an_error", "deployment.degraded")
class DegradedIsAnError(Resources):
    """A degraded update is stored and answered 503."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        reply = await super().update(call, kind)
        if reply.body.get("deployment", SYNCED)["failures"]:
            raise Refusal("unavailable")
        return reply


@fault("degraded_update_rolled_back", "deployment.degraded")
class DegradedUpdateRolledBack(Resources):
    """A degraded update succeeds and is not stored."""

    def replace(self, call: Call, kind: Kind, current: Stored, body: Json) -> Reply:
        reply = super().replace(call, kind, current, body)
        if reply.body.get("deployment", SYNCED)["failures"]:
            self.objects.update(current, current.name, current.fields)
        return reply


@fault("delete_always_synced", "deployment.degraded")
class DeleteAlwaysSynced(Deployer):
    """A delete is synced whatever the environments answer."""

    def withdraw(self, stored: Stored) -> Json:
        return self.report([])


@fault("failed_environment_skipped", "deployment.still_degraded")
class FailedEnvironmentSkipped(Deployer):
    """An environment that failed an object's last write is left out of its next, which is then synced."""

    def send(self, stored: Stored, environment: str) -> Delivery:
        failed = any(d.failure and d.environment == environment for d in self.deliveries(stored))
        return Delivery(environment, 0, None) if failed else super().send(stored, environment)


@fault("redeploy_always_synced", "deployment.still_degraded")
class RedeployAlwaysSynced(Resources):
    """A redeploy answers synced although an environment is still down."""

    async def redeploy(self, call: Call, kind: Kind) -> Reply:
        reply = await super().redeploy(call, kind)
        if reply.body["deployment"]["status"] == "DEGRADED":
            reply.body["deployment"] = self.deployer.report([])
        return reply


@fault("redeploy_does_nothing", "deployment.redeploy")
class RedeployDoesNothing(Resources):
    """A redeploy reports the last outcome and sends nothing."""

    async def redeploy(self, call: Call, kind: Kind) -> Reply:
        self.access.find_to_change(call, kind)
        return await self.read(call, kind)


@fault("pending_for_ever", "deployment.slow")
class PendingForEver(Deployer):
    """A slow environment's late confirmation is never recorded."""

    def delay(self, environment: str) -> float:
        return 10**9 if super().delay(environment) else 0

    def hurry(self, environment: str) -> None:
        pass


@fault("synced_before_ack", "deployment.slow")
class SyncedBeforeAck(Deployer):
    """A write is synced once it is sent, without waiting for a slow environment."""

    def delay(self, environment: str) -> float:
        return 0


@fault("read_synced_before_ack", "deployment.slow")
class ReadSyncedBeforeAck(Deployer):
    """The write says pending, but a read says synced before the slow environment confirms."""

    def status(self, stored: Stored) -> Json:
        return self.report([delivery._replace(due=0) for delivery in self.deliveries(stored)])


@fault("updates_stay_pending", "deployment.settles")
class UpdatesStayPending(Deployer):
    """The last environment's confirmation of an update is never recorded."""

    def send(self, stored: Stored, environment: str) -> Delivery:
        delivery = super().send(stored, environment)
        lost = stored.revision > 1 and environment == ENVIRONMENTS[-1]
        return delivery._replace(due=float("inf")) if lost else delivery


@fault("degraded_create_forgets_key", "deployment.counts_as_done")
class DegradedCreateForgetsKey(Keys):
    """A degraded create counts as failed and its key is released, so a retry makes a second object."""

    def remember(self, attempt: Attempt, reply: Reply) -> None:
        if reply.body.get("deployment", {}).get("status") != "DEGRADED":
            super().remember(attempt, reply)


@fault("degraded_write_keeps_version", "deployment.counts_as_done")
class DegradedWriteKeepsVersion(KeepsVersion):
    """A degraded update leaves the version, so a stale write then overwrites it."""

    def unnoticed(self, call: Call) -> bool:
        return bool(self.server.conditions.environments_down)


@fault("failure_lost_while_pending", "deployment.mixed")
class FailureLostWhilePending(Deployer):
    """While one environment is slow, another's failure is dropped, and the write settles as synced."""

    def send(self, stored: Stored, environment: str) -> Delivery:
        delivery = super().send(stored, environment)
        return delivery._replace(failure=None) if self.server.conditions.environments_slow else delivery
