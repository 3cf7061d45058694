"""`conformance check`."""

from typing import Any

import click

from conformance.cli.common import app_option, opened_target, run_options, verbose_option, wrong_input_exits
from conformance.options import Options, given


@click.command()
@click.argument("target")
@run_options("only", "no-controls", "rate", "concurrency", "ledger-dir")
@verbose_option
@app_option
def check(target: str, app: str | None, **values: Any) -> None:
    """Validate TARGET, try each operation once, and say what a run would leave untested and what it would
    cost.

    Exits 3 if an operation, a caller or a control does not work.
    """
    from conformance.cli.judging import write
    from conformance.suites.api.checking import check_target
    from conformance.suites.standard import standard_plan

    with wrong_input_exits():
        options = Options(**given(values)).anchored()
        with opened_target(target, app) as source:
            plan = standard_plan(source, options)
            plan.check_names()
            lines, works = check_target(plan)
    write("\n".join(lines) + "\n")
    raise click.exceptions.Exit(0 if works else 3)
