"""The plan of an ordinary run: the promises of an API, whether the command, pytest or Python asks."""

from collections.abc import Iterable

from conformance.authoring.requirements import Requirement
from conformance.engine.plan import Plan
from conformance.options import Options
from conformance.spec.loading import Source
from conformance.suites.api.suite import ApiSuite
from conformance.suites.catalogue import catalogue
from conformance.suites.openapi.suite import OpenApiSuite


def standard_plan(
    source: Source, options: Options, own: Iterable[Requirement] = (), run_id: str | None = None
) -> Plan:
    """Raises UsageError or TargetError."""
    return Plan(source, options, [ApiSuite(), OpenApiSuite()], catalogue(own), run_id)
