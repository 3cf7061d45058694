"""`conformance client`."""

import os
import shutil
from contextlib import ExitStack
from typing import Any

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

DEFAULT_SECONDS = 120
MAX_SECONDS = 86_400


class _EndsInCommand(JudgingCommand):
    """Click drops the `--`, after which TARGET could not be told from the first word of COMMAND."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        end = arguments.index("--") if "--" in arguments else len(arguments)
        context.meta["command"] = arguments[end + 1 :]
        if not context.meta["command"] and not set(context.help_option_names) & set(arguments):
            raise click.UsageError(
                "Give the command after --, as in: conformance client -- ./deploy.sh", context
            )
        return super().parse_args(context, arguments[:end])

    def collect_usage_pieces(self, context: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(context), "-- COMMAND..."]


@click.command(cls=_EndsInCommand)
@click.argument("target", required=False)
@run_options("report-dir", "only", "seed", "depth", "rate", "strict", "no-controls", "ledger-dir", "har")
@verbose_option
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help=f"How long one run of COMMAND may take. Default: {DEFAULT_SECONDS}.",
)
@click.option("--config", metavar="FILE", help="A TOML file with further skips, waivers and allowed writes.")
@click.option(
    "--contract",
    type=click.Choice(REFERENCE_CONTRACTS),
    help="Without TARGET: the reference server's contract.",
)
@click.pass_context
def client(context: click.Context, /, target: str | None, **values: Any) -> None:
    """Judge how COMMAND retries, by running it many times behind a proxy that disturbs its calls.

    COMMAND must call the address in CONFORMANCE_URL. With TARGET it brings its own credentials. Without,
    it calls the reference server, where the project is "demo" and any credentials will do.
    """
    command, timeout = context.meta["command"], values["timeout"]
    if target is not None and values["contract"]:
        raise click.UsageError("--contract is for the reference server, so it cannot go with TARGET.")
    if timeout is not None and not 0 < timeout <= MAX_SECONDS:
        raise click.UsageError(f"--timeout must be above 0, and at most {MAX_SECONDS}.")
    if not shutil.which(command[0]):
        # The word is not quoted back: it may be a whole command line, with its token.
        raise click.UsageError(
            "The first word of COMMAND is no program that can be run. For shell, write sh -c '...'."
        )
    rerun = ["conformance", "client", *([] if target is None else [target])]
    rerun += [f"--{name}={values[name]}" for name in ("contract", "config", "timeout") if values[name]]
    chosen: dict[str, Any] = given(values) | {"rerun": rerun}

    with ExitStack() as stack:
        serving = [f"--contract={values['contract']}"] if values["contract"] else []
        reference = stack.enter_context(reference_server(serving)) if target is None else None
        from conformance.cli.judging import judge
        from conformance.spec import loading
        from conformance.suites.catalogue import catalogue
        from conformance.suites.client.harness import Invocation
        from conformance.suites.client.suite import client_plan

        invocation = Invocation(
            command, dict(os.environ), timeout or DEFAULT_SECONDS, stand_in=target is None
        )
        if reference:
            written = reference()
            target = str(written)
            chosen.setdefault("ledger_dir", str(written.parent))
        options = Options(**chosen)
        with wrong_input_exits():
            code = judge(
                options.report_dir,
                lambda _: client_plan(
                    loading.read(target or ""), invocation, options, catalogue(), values["config"]
                ),
                verbose=values["verbose"],
            )
    raise click.exceptions.Exit(code)
