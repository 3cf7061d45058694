"""A run whose target is the reference server, seen through the user's gateway."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from conformance.authoring.context import RunContext, Scope
from conformance.authoring.requirements import Catalogue, Requirement
from conformance.driver.driver import Driver
from conformance.engine import events
from conformance.engine.plan import Plan
from conformance.engine.run import Run
from conformance.errors import NoEvidence
from conformance.history.outcomes import GATEWAY_STATUSES
from conformance.options import Options, UsageError
from conformance.report.model import Report
from conformance.spec.loading import Source
from conformance.suites.api.suite import ApiSuite
from conformance.suites.gateway import blame
from conformance.suites.gateway.api import GatewayApi
from conformance.suites.gateway.batches import FaultBatches
from conformance.suites.gateway.origin import HEALTH_PATH, Origin
from conformance.suites.gateway.settings import Settings, through_gateway
from conformance.suites.gateway.tracing import TracedRequest, Tracer
from conformance.suites.openapi.suite import OpenApiSuite

# Until now the origin was down, and a gateway's health checks take a while to notice that it is up.
FIRST_CONTACT_SECONDS = 15
FIRST_ANSWER_SECONDS = 10
_PUBLIC_HEADERS = ("host", "accept", "content-type", "user-agent")


@contextmanager
def gateway_plan(
    reference: Source, settings: Settings, options: Options, catalogue: Catalogue
) -> Iterator[Plan]:
    """The origin listens for as long as this lasts.

    Raises UsageError or TargetError before anything is sent.
    """
    source = through_gateway(reference, settings)
    try:
        origin = Origin(reference.document["base_url"], settings.origin_host, settings.origin_port)
    except (OSError, TypeError) as error:
        raise UsageError(
            f"the origin cannot listen on {settings.origin_host} port {settings.origin_port}: {error}"
        ) from None
    with origin.proxy:
        suites = [GatewaySuite(reference, origin, settings, catalogue), OpenApiSuite()]
        yield Plan(source, replace(options, command="gateway"), suites, catalogue)


class GatewaySuite(ApiSuite):
    def __init__(self, reference: Source, origin: Origin, settings: Settings, catalogue: Catalogue) -> None:
        super().__init__()
        self._catalogue = catalogue
        self._reference, self._origin, self._settings = reference, origin, settings
        self._tracer = Tracer(origin, recovery_seconds=settings.recovery)
        self._batches = FaultBatches(self._tracer, stall_seconds=settings.stall)
        self._reached = False

    def judges(self, requirement: Requirement) -> bool:
        return requirement.area == "gateway" or super().judges(requirement)

    def load(self, driver: Driver) -> None:
        driver.judges_outages = driver.throwaway = True
        for name, value in driver.sender.common_headers.items():
            if name not in _PUBLIC_HEADERS:
                driver.redactor.add_credential(value, f"GATEWAY-{name}")
                driver.redactor.add_field(name)

    def api(self, scope: Scope, resource: str) -> GatewayApi:
        return GatewayApi(scope, resource, self._tracer, self._batches)

    def prepare(self, run: RunContext, due: list[Requirement]) -> list[str]:
        """The preflight goes straight to the origin, since what the gateway breaks is to be a finding."""
        with run.scope() as scope:
            self._make_contact(self.api(scope, next(iter(run.driver.target.resources))))
        direct = Run(self._direct_plan(run.options, []), events.log)
        try:
            problems = super().prepare(direct.context, due)
        finally:
            direct.clean_up()
        # The gateway has one address, however many the origin has.
        for resource, found in direct.driver.capabilities.items():
            run.driver.capabilities[resource] = replace(found, replicas=[])
        self._reached = True
        return problems

    def _direct_plan(self, options: Options, only: list[str]) -> Plan:
        direct = replace(
            options, command="run", only=only, baseline=None, rate=None, report_dir=None, har=None
        )
        return Plan(self._reference, direct, [ApiSuite()], self._catalogue)

    def _make_contact(self, api: GatewayApi) -> None:
        def decided(traced: TracedRequest) -> bool:
            return bool(traced.arrivals) or traced.answer.status not in GATEWAY_STATUSES

        started, patience = time.monotonic(), min(FIRST_CONTACT_SECONDS, self._settings.recovery)
        traced = api.driver.poll(lambda: self._tracer.probe(api, FIRST_ANSWER_SECONDS), decided, patience)
        if not traced.arrivals:
            raise NoEvidence(self._why_no_contact(api.target.base_url, traced, time.monotonic() - started))
        path = traced.arrivals[0].target.partition("?")[0]
        if path.endswith(traced.answer.call.request.path):
            self._origin.prefix = path.removesuffix(traced.answer.call.request.path)
        self._tracer.await_service(api)

    def _why_no_contact(self, via: str, traced: TracedRequest, waited: float) -> str:
        if not (status := traced.answer.status):
            return f"{via} cannot be reached: {traced.exchange.error}"
        advice = f"make it forward to {self._settings.origin_host} port {self._origin.proxy.port}"
        if status in (401, 403):
            advice = "if it demands credentials of its own, give them with --header"
        elif status >= 500:
            advice += f", and point any health check at {HEALTH_PATH} (tried for {waited:.0f} s)"
        return f"a request to {via} got {status} and never reached the origin; {advice}"

    def leftovers(self, found: list[str]) -> list[str]:
        """The origin ends with the run, and its objects with it."""
        return []

    def explain(self, report: Report, options: Options) -> None:
        super().explain(report, options)
        if self._reached:
            blame.lay(report, lambda only: self._direct_plan(options, only))
