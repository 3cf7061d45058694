"""Every request of an example passes through here, so that its holdings miss nothing."""

from conformance.driver.calls import Call
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.errors import NotOurs
from conformance.history.records import Actor
from conformance.inventory.create_gate import CreateGate
from conformance.inventory.holdings import Holdings
from conformance.inventory.inventory import Inventory
from conformance.inventory.write_gate import WriteGate
from conformance.transport.credentials import Credentials
from conformance.transport.sender import Sending


class Gate:
    def __init__(self, inventory: Inventory) -> None:
        self.holdings = Holdings(inventory)
        self.writes = WriteGate(inventory, self.holdings)
        self._creates = CreateGate(inventory, self.holdings)

    def send(
        self,
        resource: ResourceDriver,
        call: Call,
        actor: Actor,
        credentials: Credentials | None,
        how: Sending,
    ) -> Response:
        """Raises NotOurs, without sending, for a write that might reach anyone else's object."""
        resource.pause()
        replica = call.request.replica
        if call.effect.writes and replica and replica not in resource.capabilities.replicas:
            raise NotOurs(f"nothing shows that replicas.{replica - 1} is the same deployment")
        if call.marker:
            return self._creates.send(resource, call, actor, credentials, how)
        if call.thing is None:
            return resource.send(call, actor, credentials, how)
        if call.effect.writes:
            return self.writes.send(resource, call, call.thing, actor, credentials, how)
        response = resource.send(call, actor, credentials, how)
        if how.waits_out_lag:
            self.holdings.saw_read(resource, call.thing, response)
        return response
