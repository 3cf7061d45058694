"""`conformance diff`."""

import click


@click.command()
@click.argument("old", metavar="OLD.json")
@click.argument("new", metavar="NEW.json")
def diff(old: str, new: str) -> None:
    """Show what changed between two reports.

    Exits 1 on a regression: a newly broken requirement, a changed key or lost coverage.
    Exits 2 if a file is not a report.
    """
    from rich.console import Console

    from conformance.report import baseline, difference, terminal

    try:
        found = difference.compare(baseline.load_report(old), baseline.load_report(new))
    except baseline.ReportError as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(2) from None
    terminal.show(difference.lines(found), Console())
    raise SystemExit(int(found.regressed))
