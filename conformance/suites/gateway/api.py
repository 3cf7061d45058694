"""What a requirement is given when the target is reached through a gateway."""

from conformance.authoring.api import Api
from conformance.authoring.context import Scope
from conformance.history.records import ControlState, Purpose, Record
from conformance.suites.gateway.batches import FaultBatches
from conformance.suites.gateway.tracing import Tracer, as_record


class GatewayApi(Api):
    def __init__(self, scope: Scope, name: str, tracer: Tracer, batches: FaultBatches) -> None:
        super().__init__(scope, name)
        self.tracer, self.batches = tracer, batches

    def sibling(self, name: str) -> "GatewayApi":
        return GatewayApi(self.scope, name, self.tracer, self.batches)

    def arrivals(self, record: Record) -> list[Record] | None:
        if record.purpose in (Purpose.STAGED, Purpose.ARRIVAL):
            return None
        return [as_record(self, arrived) for arrived in self.tracer.origin.behind(record)]

    def _switch_off(self, state: ControlState) -> None:
        """A gateway may eject an origin that answers 503, and so prolong the outage."""
        super()._switch_off(state)
        if state.kind.outage and not self.run.driver.halt:
            self.tracer.await_service(self)
