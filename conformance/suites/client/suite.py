"""Putting together the run that judges a command."""

import shlex
from dataclasses import replace
from typing import Any

from pydantic import Field

from conformance.engine import evidence
from conformance.engine.run import Run
from conformance.options import Options
from conformance.report.model import Report
from conformance.spec import loading
from conformance.spec.target import ClientSettings, Exceptions
from conformance.suites.client.guard import allowances
from conformance.suites.client.harness import Harness, Invocation


class ClientFile(Exceptions):
    """What `--config` names."""

    client: ClientSettings = Field(default_factory=ClientSettings)


def client_run(
    source: loading.Source, invocation: Invocation, options: Options, config: str | None = None
) -> Run:
    """Checks all input and sends nothing; raises UsageError or TargetError."""
    _check_allowances(source, source.target().client)
    if config is not None:
        source = _with_config(source, loading.read(config))
    extras: dict[str, Any] = {"bench": None}

    def amend(report: Report) -> None:
        # Only by now is it known which of the command's arguments it sends as credentials.
        command = shlex.join(run.site.redactor.text(word) for word in invocation.command)
        for result in report.results:
            result.rerun = result.rerun and f"{result.rerun} -- {command}"
        report.leftovers += [evidence.clean(run.site, line) for line in dict.fromkeys(harness.guard.unproven)]

    run = Run(source, replace(options, command="client"), extras=extras, amend=amend)
    harness = extras["bench"] = Harness(run.site, invocation, controls=not options.no_controls)
    return run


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
