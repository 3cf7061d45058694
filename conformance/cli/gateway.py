"""`conformance gateway`."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import click

from conformance.cli.common import (
    REFERENCE_CONTRACTS,
    JudgingCommand,
    reference_server,
    run_options,
    verbose_option,
    wrong_input_exits,
)
from conformance.options import Options, given

_Command = TypeVar("_Command", bound=Callable[..., Any])
_FILE = click.Path(exists=True, dir_okay=False)
# A header is a secret, and so is left out of the commands that a report shows.
_REPEATED = (
    *("via", "origin_port", "origin_host", "contract", "signature"),
    *("stall", "recovery", "config", "ca", "cert", "key"),
)


def _seconds(name: str, default: float, help: str) -> Callable[[_Command], _Command]:
    def check(_: click.Context, __: click.Parameter, seconds: float) -> float:
        if math.isnan(seconds):
            raise click.BadParameter("give a number of seconds")
        return seconds

    kind = click.FloatRange(0.1, 900)
    return click.option(
        name, type=kind, default=default, callback=check, show_default=True, metavar="SECONDS", help=help
    )


@click.command(cls=JudgingCommand)
@click.option("--via", required=True, metavar="URL", help="The gateway's address, with any path prefix.")
@click.option(
    "--origin-port",
    required=True,
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="The port to which the gateway forwards.",
)
@click.option(
    "--origin-host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="The address on which the origin listens, such as 0.0.0.0 for a gateway in a container.",
)
@click.option(
    "--contract",
    type=click.Choice(REFERENCE_CONTRACTS),
    default="apinizer",
    show_default=True,
    help="The origin's contract.",
)
@click.option(
    "--signature",
    type=click.Choice(["v1", "v3"]),
    default="v1",
    show_default=True,
    help="How alibaba requests are signed; v3 also covers Host and the path.",
)
@click.option(
    "--header", multiple=True, metavar="'NAME: VALUE'", help="A header that the gateway demands. Repeatable."
)
@_seconds("--stall", 2, "How long the origin holds an answer back. Raise it above the gateway's timeout.")
@_seconds("--recovery", 60, "How long to wait for the gateway to take an ejected origin back.")
@click.option("--config", metavar="FILE", help="A TOML file with skips, waivers and headers.")
@click.option("--ca", type=_FILE, help="Trust this PEM file for an https gateway.")
@click.option("--cert", type=_FILE, help="A client certificate for the gateway, as PEM.")
@click.option("--key", type=_FILE, help="The certificate's key, if it is in a file of its own.")
@run_options("report-dir", "only", "seed", "depth", "concurrency", "rate", "baseline", "strict", "har")
@verbose_option
@click.pass_context
def gateway(context: click.Context, /, **values: Any) -> None:
    """Judge a gateway that forwards to the reference server, which this command starts on PORT."""
    rerun = ["conformance", "gateway"]
    for name in _REPEATED:
        if context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT:
            rerun += [f"--{name.replace('_', '-')}", str(values[name])]

    with reference_server([f"--{name}={values[name]}" for name in ("contract", "signature")]) as ready:
        from conformance.cli.judging import judge
        from conformance.spec import loading
        from conformance.suites.catalogue import catalogue
        from conformance.suites.gateway.settings import Settings
        from conformance.suites.gateway.suite import gateway_plan

        own = {name: values[name] for name in _REPEATED if name not in ("contract", "signature")}
        written = ready()
        options = Options(**given(values), rerun=rerun, ledger_dir=str(written.parent))
        settings = Settings(**own, headers=values["header"])
        with wrong_input_exits():
            code = judge(
                options.report_dir,
                lambda stack: stack.enter_context(
                    gateway_plan(loading.read(written), settings, options, catalogue())
                ),
                verbose=values["verbose"],
            )
    raise click.exceptions.Exit(code)
