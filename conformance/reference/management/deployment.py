"""Getting a stored change to the environments, and saying truthfully how far it got."""

import json
import time
from typing import NamedTuple

from conformance.reference.core.messages import Json
from conformance.reference.core.objects import Stored
from conformance.reference.core.server import Part
from conformance.reference.management.model import ENVIRONMENTS

SLOW_ENVIRONMENT_SECONDS = 1.05


class Delivery(NamedTuple):
    """The latest attempt to reach one environment. Its outcome is known once it is due."""

    environment: str
    due: float
    failure: str | None

    @property
    def pending(self) -> bool:
        return self.due > time.time()


class Deployer(Part):
    def deploy(self, stored: Stored) -> Json:
        configuration = json.dumps({"revision": stored.revision, "name": stored.name} | stored.fields)
        deliveries = [self.send(stored, environment) for environment in ENVIRONMENTS]
        for delivery in deliveries:
            # An environment keeps what it held until the new configuration is confirmed.
            self.db.execute(
                """INSERT INTO deliveries VALUES (?, ?, ?, ?, ?, NULL)
                ON CONFLICT (object, environment) DO UPDATE
                SET held = CASE WHEN failure IS NULL AND due <= ? THEN sent ELSE held END,
                    due = excluded.due, failure = excluded.failure, sent = excluded.sent""",
                (
                    stored.id,
                    *delivery,
                    self.deliver(stored, delivery.environment, configuration),
                    time.time(),
                ),
            )
        return self.report(deliveries)

    def deliver(self, stored: Stored, environment: str, configuration: str) -> str:
        """What an environment will run once it has confirmed."""
        return configuration

    def withdraw(self, stored: Stored) -> Json:
        return self.report([self.send(stored, environment) for environment in ENVIRONMENTS])

    def status(self, stored: Stored) -> Json:
        return self.report(self.deliveries(stored))

    def send(self, stored: Stored, environment: str) -> Delivery:
        delay = self.delay(environment)
        return Delivery(environment, time.time() + delay if delay else 0, self.failure(environment))

    def delay(self, environment: str) -> float:
        return SLOW_ENVIRONMENT_SECONDS if environment in self.server.conditions.environments_slow else 0

    def failure(self, environment: str) -> str | None:
        return (
            "The gateway is unreachable." if environment in self.server.conditions.environments_down else None
        )

    def hurry(self, environment: str) -> None:
        """The environment is no longer slow, and answers all that it was sent."""
        self.db.execute(
            "UPDATE deliveries SET due = 0 WHERE due > ? AND environment = ?", (time.time(), environment)
        )

    def deliveries(self, stored: Stored) -> list[Delivery]:
        rows = self.db.execute(
            "SELECT environment, due, failure FROM deliveries WHERE object = ?", (stored.id,)
        )
        return [Delivery(*row) for row in rows]

    def report(self, deliveries: list[Delivery]) -> Json:
        if any(delivery.pending for delivery in deliveries):
            return {"status": "PENDING", "failures": []}
        failures = self.failures(deliveries)
        return {"status": "DEGRADED" if failures else "SYNCED", "failures": failures}

    def failures(self, deliveries: list[Delivery]) -> list[Json]:
        return [
            {"environment": d.environment, "reason": d.failure} for d in deliveries if d.failure is not None
        ]

    def applied(self, stored: Stored) -> Json:
        """The configuration that each environment is running, or None."""
        rows = self.db.execute(
            """SELECT environment, CASE WHEN failure IS NULL AND due <= ? THEN sent ELSE held END
            FROM deliveries WHERE object = ?""",
            (time.time(), stored.id),
        )
        return {environment: json.loads(running or "null") for environment, running in rows}
