"""`conformance discover`."""

from typing import Any

import click

from conformance.cli.common import app_option, opened_target, run_options, verbose_option, wrong_input_exits
from conformance.options import Options, given


@click.command()
@click.argument("target")
@run_options("no-controls", "rate", "concurrency", "ledger-dir")
@verbose_option
@app_option
def discover(target: str, app: str | None, **values: Any) -> None:
    """Probe the server, and print TARGET with its contract filled in.

    It makes and deletes objects as a run does. Exits 3 if an operation or a caller does not work.
    """
    from conformance.discovery import discovering
    from conformance.report.text import visible

    with wrong_input_exits():
        options = Options(**given(values)).anchored()
        with opened_target(target, app) as source:
            found = discovering.discover(source, options)
    if found.text:
        # TOML is UTF-8, whatever the terminal's encoding.
        click.echo(found.text.encode(), nl=False)
    if found.offers:
        click.echo(
            f"Commented lines that are yours to choose, from the API's documents: {found.offers}.", err=True
        )
    for line in ["To fix:", *(f"  {problem}" for problem in found.problems)] if found.problems else ():
        click.echo(visible(line), err=True)
    raise click.exceptions.Exit(3 if found.problems else 0)
