"""`conformance sweep`."""

from typing import Any

import click

from conformance.cli.common import run_options, wrong_input_exits
from conformance.options import Options, given


@click.command()
@click.argument("target")
@click.option("--run", "run_id", metavar="ID", help="Sweep this run, even if its ledger is lost.")
@run_options("ledger-dir", "no-controls", "rate", "concurrency")
def sweep(target: str, run_id: str | None, **values: Any) -> None:
    """After a killed run: switch controls off and delete what it left.

    Runs that are still going, and objects that the suite did not make, are left alone. Exits 3 if something
    stays.
    """
    from conformance.engine.run import ledger_directory
    from conformance.inventory import sweeping
    from conformance.report.text import visible
    from conformance.spec import loading

    options = Options(**given(values))
    directory = ledger_directory(options.ledger_dir)
    with wrong_input_exits():
        options.check()
        runs = sweeping.sweep(
            loading.read(target),
            run=run_id,
            directory=directory,
            controls=not options.no_controls,
            rate=options.rate,
            concurrency=options.concurrency,
        )
    if not runs:
        click.echo(
            f"Nothing to sweep: {directory} has no ledger for this target. If one was lost, give --run ID."
        )
    for swept in runs:
        done = f"{swept.deleted} objects deleted, {swept.controls} controls switched off"
        if swept.alive or swept.foreign:
            done = f"{'still going' if swept.alive else 'made with another target file'}, so left alone"
        click.echo(f"Run {swept.run}: {done}.")
        for failure in swept.failures:
            click.echo(f"  Not swept: {visible(failure)}")
    raise click.exceptions.Exit(3 if any(swept.failures for swept in runs) else 0)
