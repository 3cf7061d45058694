"""`conformance check`."""

from typing import Any

import click

from conformance.cli.common import run_options, wrong_input_exits
from conformance.options import Options, given


@click.command()
@click.argument("target")
@run_options("only", "no-controls", "rate", "concurrency", "ledger-dir")
def check(target: str, **values: Any) -> None:
    """Validate TARGET, try each operation once, and say what a run would leave untested and what it would
    cost.

    Exits 3 if an operation, a caller or a control does not work.
    """
    from conformance.engine.checking import check_target
    from conformance.engine.run import Run
    from conformance.spec import loading

    with wrong_input_exits():
        lines, works = check_target(Run(loading.read(target), Options(**given(values))))
    click.echo("\n".join(lines))
    raise click.exceptions.Exit(0 if works else 3)
