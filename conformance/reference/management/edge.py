"""The data plane: what each environment serves of a proxy."""

from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.server import Part, uses
from conformance.reference.management.access import Access
from conformance.reference.management.deployment import Deployer
from conformance.reference.management.model import PROXY

EDGE_PATH = "/edge/{environment}/{project}/{id}"


class Edge(Part):
    access = uses(Access)
    deployer = uses(Deployer)

    async def serve(self, call: Call) -> Reply:
        if (configuration := self.configuration(call)) is None:
            raise Refusal("not_found")
        return Reply(200, configuration)

    def configuration(self, call: Call) -> Json | None:
        return self.deployer.applied(self.access.find(call, PROXY)).get(call.params["environment"])
