"""A run whose target is the reference server, seen through the user's gateway."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from conformance.authoring.api import Api
from conformance.authoring.context import Site
from conformance.authoring.outcomes import NoEvidence
from conformance.driver.controls import ControlPanel, State
from conformance.engine.preflight import rehearse
from conformance.engine.run import Run
from conformance.options import Options, UsageError
from conformance.report.model import Report
from conformance.spec.loading import Source
from conformance.suites.gateway import blame
from conformance.suites.gateway.batches import FaultBatches
from conformance.suites.gateway.origin import HEALTH_PATH, Origin
from conformance.suites.gateway.settings import Settings, through_gateway
from conformance.suites.gateway.tracing import TracedRequest, Tracer

# Until now the origin was down, and a gateway's health checks take a while to notice that it is up.
FIRST_CONTACT_SECONDS = 15
FIRST_ANSWER_SECONDS = 10
_PUBLIC_HEADERS = ("host", "accept", "content-type", "user-agent")


@contextmanager
def gateway_run(reference: Source, settings: Settings, options: Options) -> Iterator["GatewayRun"]:
    """Raises UsageError or TargetError before anything is sent."""
    source = through_gateway(reference, settings)
    try:
        origin = Origin(reference.document["base_url"], settings.origin_host, settings.origin_port)
    except (OSError, TypeError) as error:
        raise UsageError(
            f"the origin cannot listen on {settings.origin_host} port {settings.origin_port}: {error}"
        ) from None
    with origin.proxy:
        yield GatewayRun(source, reference, origin, settings, replace(options, command="gateway"))


class GatewayRun(Run):
    def __init__(
        self, source: Source, reference: Source, origin: Origin, settings: Settings, options: Options
    ) -> None:
        self._reference, self._origin, self._settings = reference, origin, settings
        self._tracer = Tracer(origin, recovery_seconds=settings.recovery)
        extras = {
            "gateway": self._tracer,
            "volleys": FaultBatches(self._tracer, stall_seconds=settings.stall),
        }
        super().__init__(source, options, extras=extras, amend=self._explain)
        self.site.behind = origin.behind
        self.site.switchboard = _PatientSwitchboard(self.site, self._tracer)
        for name, value in self.site.sender.common_headers.items():
            if name not in _PUBLIC_HEADERS:
                self.site.redactor.add_credential(value, f"GATEWAY-{name}")
                self.site.redactor.add_field(name)

    def rehearse(self) -> None:
        """Straight against the origin, since what the gateway breaks is to be a finding."""
        self._make_contact(_first_resource(self.site))
        direct = Site(self._reference, self._reference.target(), self.site.run, worker=1)
        try:
            rehearse(direct, self.options.concurrency)
        finally:
            direct.sender.close()
        self.site.profiles = direct.profiles

    def _make_contact(self, api: Api) -> None:
        def decided(traced: TracedRequest) -> bool:
            return bool(traced.arrivals) or traced.answer.status not in (502, 503, 504)

        sender, started = self.site.sender, time.monotonic()
        usual, sender.answer_seconds = sender.answer_seconds, FIRST_ANSWER_SECONDS
        patience = min(FIRST_CONTACT_SECONDS, self._settings.recovery)
        traced = api.poll(lambda: self._tracer.probe(api), decided, patience)
        sender.answer_seconds = usual
        if not traced.arrivals:
            raise NoEvidence(self._why_no_contact(traced, time.monotonic() - started))
        path = traced.arrivals[0].target.partition("?")[0]
        if path.endswith(traced.answer.call.request.path):
            self._origin.prefix = path.removesuffix(traced.answer.call.request.path)
        self._tracer.await_service(api)

    def _why_no_contact(self, traced: TracedRequest, waited: float) -> str:
        via, status = self.target.base_url, traced.answer.status
        if not status:
            return f"{via} cannot be reached: {traced.exchange.error}"
        advice = f"make it forward to {self._settings.origin_host} port {self._origin.proxy.port}"
        if status in (401, 403):
            advice = "if it demands credentials of its own, give them with --header"
        elif status >= 500:
            advice += f", and point any health check at {HEALTH_PATH} (tried for {waited:.0f} s)"
        return f"a request to {via} got {status} and never reached the origin; {advice}"

    def _explain(self, report: Report) -> None:
        # The origin ends with the run, and its objects with it.
        report.leftovers = []
        if self.ready:
            blame.lay(report, self._reference, self.options)


class _PatientSwitchboard(ControlPanel):
    """A gateway may eject an origin that answers 503, and so prolong the outage."""

    def __init__(self, site: Site, tracer: Tracer) -> None:
        super().__init__(site)
        self._tracer = tracer

    def switch_off(self, state: State) -> None:
        super().switch_off(state)
        if state["name"] == "unavailable" and not self._site.sender.halt_reason:
            self._tracer.await_service(_first_resource(self._site))


def _first_resource(site: Site) -> Api:
    return Api(site, next(iter(site.target.resources)))
