"""`conformance sweep`."""

from typing import Any

import click

from conformance.cli.common import app_option, opened_target, run_options, verbose_option, wrong_input_exits
from conformance.options import Options, given


@click.command()
@click.argument("target")
@click.option("--run", "run_id", metavar="ID", help="Sweep this run, even if its ledger is lost.")
@run_options("ledger-dir", "no-controls", "rate", "concurrency")
@verbose_option
@app_option
def sweep(target: str, run_id: str | None, app: str | None, **values: Any) -> None:
    """After a killed run: switch controls off and delete what it left.

    Runs that are still going, and objects that the suite did not make, are left alone. Exits 3 if something
    stays.
    """
    from conformance.cli.judging import write
    from conformance.engine import interruptions
    from conformance.inventory import ledger, sweeping
    from conformance.report.text import visible
    from conformance.spec.partial import sweepable

    options = Options(**given(values)).anchored()
    with wrong_input_exits(), interruptions.interruptible(), interruptions.shielded():
        options.check()
        try:
            with opened_target(target, app) as source:
                runs = sweeping.sweep(sweepable(source), options, run_id)
        except KeyboardInterrupt:
            write("The sweep was interrupted; run it again.\n")
            raise click.exceptions.Exit(3) from None
    lines = []
    if not runs:
        directory = ledger.directory_for(options.ledger_dir)
        lines.append(
            f"Nothing to sweep: {directory} has no ledger for this target. If one was lost, give --run ID."
        )
    for swept in runs:
        done = f"{swept.deleted} objects deleted, {swept.controls} controls switched off"
        lines.append(f"Run {swept.run}: {'still going, so left alone' if swept.alive else done}.")
        lines += [f"  Not swept: {failure}" for failure in swept.failures]
        lines += [f"  Stays: {kept}" for kept in swept.kept]
    write("".join(f"{visible(line)}\n" for line in lines))
    raise click.exceptions.Exit(3 if any(swept.failures for swept in runs) else 0)
