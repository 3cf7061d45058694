"""A small management API that keeps the `apinizer` contract. Start reading at `resources`."""

from conformance.reference.core.keys import Keys
from conformance.reference.core.objects import Objects
from conformance.reference.core.server import Part
from conformance.reference.management.access import Access, Installation
from conformance.reference.management.api import Api
from conformance.reference.management.controls import ManagementControls
from conformance.reference.management.deployment import Deployer
from conformance.reference.management.directory import Directory, Legacy
from conformance.reference.management.edge import Edge
from conformance.reference.management.errors import Envelope
from conformance.reference.management.inputs import Inputs
from conformance.reference.management.notifications import Notifier
from conformance.reference.management.openapi import Description
from conformance.reference.management.resources import Resources
from conformance.reference.management.target import ManagementTarget
from conformance.reference.management.tokens import Tokens
from conformance.reference.management.versions import Versions

PARTS: tuple[type[Part], ...] = (
    Access,
    Api,
    Deployer,
    Description,
    Directory,
    Edge,
    Envelope,
    Inputs,
    Installation,
    Keys,
    Legacy,
    ManagementControls,
    ManagementTarget,
    Notifier,
    Objects,
    Resources,
    Tokens,
    Versions,
)
