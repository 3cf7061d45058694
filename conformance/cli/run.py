"""`conformance run`."""

import gc
import re
from contextlib import ExitStack
from typing import Any

import click

from conformance.cli.common import REFERENCE_CONTRACTS, reference_server, run_options, wrong_input_exits
from conformance.options import Options, given


@click.command()
@click.argument("target", required=False)
@run_options()
@click.option(
    "-n", "workers", type=click.IntRange(0, 256), metavar="N", help="Spread the run over N processes."
)
@click.option(
    "--tx", multiple=True, metavar="SPEC", help="A pytest-xdist worker, such as socket=HOST:PORT. Repeatable."
)
@click.option(
    "--contract",
    type=click.Choice(REFERENCE_CONTRACTS),
    help="Without TARGET: the reference server's contract.",
)
@click.option(
    "--signature", type=click.Choice(["v1", "v3"]), help="Without TARGET: how alibaba requests are signed."
)
@click.option(
    "--fault", multiple=True, metavar="NAME", help="Without TARGET: plant a fault; see serve --list-faults."
)
@click.option("--variant", multiple=True, metavar="NAME", help="Without TARGET: differ in a legal way.")
@click.option("--openapi", is_flag=True, help="Without TARGET: judge the schema area too.")
def run(target: str | None, workers: int | None, tx: tuple[str, ...], **values: Any) -> None:
    """Judge the API that TARGET describes or, without one, the reference server."""
    serving = [f"--{name}={values[name]}" for name in ("contract", "signature") if values[name]]
    serving += [f"--{name}={each}" for name in ("fault", "variant") for each in values[name]]
    serving += ["--openapi"] if values["openapi"] else []
    if target is not None and serving:
        raise click.UsageError(
            f"{serving[0].partition('=')[0]} is for the reference server, so it cannot go with TARGET."
        )
    if workers and tx:
        raise click.UsageError("Give -n or --tx, not both; a local worker is --tx popen.")
    for spec in tx:
        if not re.match(r"(\d+\*)?(popen(//|$)|(ssh|socket|vagrant_ssh)=.)", spec):
            raise click.UsageError(f"--tx {spec} must start with popen, ssh=HOST or socket=HOST:PORT.")
    spread = [f"-n{workers}"] if workers else ["--dist=load", *(f"--tx={spec}" for spec in tx)] if tx else []
    chosen: dict[str, Any] = given(values) | {
        "rerun": ["conformance", "run", *([target] if target is not None else serving)]
    }

    with ExitStack() as stack:
        reference = stack.enter_context(reference_server(serving)) if target is None else None
        # Importing makes many objects and no garbage; collecting among them only costs time.
        gc.disable()
        from conformance.engine.run import Run
        from conformance.pytest_plugin.launch import launch
        from conformance.spec import loading

        gc.freeze()
        gc.enable()
        if reference:
            written = reference()
            target = str(written)
            # Its objects end with it, so its ledger should too.
            chosen.setdefault("ledger_dir", str(written.parent))
        with wrong_input_exits():
            code = launch(Run(loading.read(target or ""), Options(**chosen)), spread)
    raise click.exceptions.Exit(code)
