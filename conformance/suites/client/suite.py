"""The suite that judges a command, and the plan of its run."""

import shlex
from dataclasses import replace

from pydantic import Field

from conformance.authoring.context import RunContext, Scope
from conformance.authoring.requirements import Catalogue, Requirement
from conformance.driver.driver import Driver
from conformance.engine.plan import Plan
from conformance.engine.suite import Suite
from conformance.options import Options
from conformance.report.model import Report
from conformance.spec import loading
from conformance.spec.loading import TargetError
from conformance.spec.target import KEY_AS_ID, ClientSettings, Exceptions
from conformance.suites.client import privacy
from conformance.suites.client.guard import allowances
from conformance.suites.client.harness import ClientApi, Harness, Invocation


class ClientFile(Exceptions):
    """What `--config` names."""

    client: ClientSettings = Field(default_factory=ClientSettings)


class ClientSuite(Suite):
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._harness: Harness | None = None

    def judges(self, requirement: Requirement) -> bool:
        return requirement.area == "client"

    def load(self, driver: Driver) -> None:
        # A call is read and answered before it is known to which resource it belongs.
        beyond = [
            (f"resources.{name}.{setting}", "`conformance client` cannot go by this; give it a file without")
            for name, each in driver.target.resources.items()
            for setting, given in vars(each).items()
            if (given and setting in ("contract", "poll", "base64")) or (setting, given) == ("id", KEY_AS_ID)
        ]
        if beyond:
            raise TargetError(driver.source.path, beyond)
        self._redactor = driver.redactor
        privacy.learn_invocation(driver, self._invocation.command, self._invocation.environment)

    def prepare(self, run: RunContext, due: list[Requirement]) -> list[str]:
        """There is no preflight: the command's undisturbed run takes its place."""
        self._harness = Harness(run, self._invocation)
        return []

    def api(self, scope: Scope, resource: str) -> ClientApi:
        assert self._harness
        return ClientApi(scope, resource, self._harness)

    def explain(self, report: Report, options: Options) -> None:
        # Only by now is it known which of the command's arguments it sends as credentials.
        command = shlex.join(map(self._redactor.text, self._invocation.command))
        for result in report.results:
            result.rerun = result.rerun and f"{result.rerun} -- {command}"
        stopped = self._harness.problems if self._harness else []
        report.problems[:0] = dict.fromkeys(map(self._redactor.text, stopped))


def client_plan(
    source: loading.Source,
    invocation: Invocation,
    options: Options,
    catalogue: Catalogue,
    config: str | None = None,
) -> Plan:
    """Raises UsageError or TargetError."""
    _check_allowances(source, source.target().client)
    if config is not None:
        source = _with_config(source, loading.read(config))
    return Plan(source, replace(options, command="client"), [ClientSuite(invocation)], catalogue)


def _with_config(source: loading.Source, config: loading.Source) -> loading.Source:
    own, extra = source.target(), config.validate(ClientFile)
    _check_allowances(config, extra.client)
    merged = {
        "skip": own.skip | extra.skip,
        "waivers": [waiver.model_dump() for waiver in (*own.waivers, *extra.waivers)],
        "client": {"allow": own.client.allow + extra.client.allow},
    }
    return replace(source, document=source.document | merged, variables=source.variables | config.variables)


def _check_allowances(source: loading.Source, settings: ClientSettings) -> None:
    for index, line in enumerate(settings.allow):
        try:
            allowances([line])
        except ValueError:
            problem = 'write a method and a path, as in "PUT /things/*"'
            raise loading.TargetError(source.path, [(f"client.allow.{index}", problem)]) from None
