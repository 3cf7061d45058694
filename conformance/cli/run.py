"""`conformance run`."""

import atexit
import gc
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import click

from conformance.cli.common import (
    REFERENCE_CONTRACTS,
    JudgingCommand,
    app_option,
    reference_server,
    run_options,
    verbose_option,
    wrong_input_exits,
)
from conformance.options import Options, given

if TYPE_CHECKING:
    from conformance.engine.plan import Plan


# Most of what a request allocates is freed with its example, before a collection this rare has to look at it.
YOUNG_OBJECTS = 20_000


@contextmanager
def _uncollected() -> Iterator[None]:
    """Modules last as long as the process, so searching them for garbage only takes time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)


@click.command(cls=JudgingCommand)
@click.argument("target", required=False)
@run_options()
@verbose_option
@app_option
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
def run(target: str | None, app: str | None, workers: int | None, tx: tuple[str, ...], **values: Any) -> None:
    """Judge the API that TARGET describes or, without one, the reference server."""
    serving = [f"--{name}={values[name]}" for name in ("contract", "signature") if values[name]]
    serving += [f"--{name}={each}" for name in ("fault", "variant") for each in values[name]]
    serving += ["--openapi"] if values["openapi"] else []
    if target is not None and serving:
        raise click.UsageError(
            f"{serving[0].partition('=')[0]} is for the reference server, so it cannot go with TARGET."
        )
    if app is not None and target is None:
        raise click.UsageError("--app needs a TARGET, which describes the app's resources and callers.")
    if app is not None and any(not re.match(r"(\d+\*)?popen", spec) for spec in tx):
        raise click.UsageError("--app serves on this machine's loopback, which a remote worker cannot reach.")
    if workers and tx:
        raise click.UsageError("Give -n or --tx, not both; a local worker is --tx popen.")
    for spec in tx:
        if not re.match(r"(\d+\*)?(popen(//|$)|(ssh|socket|vagrant_ssh)=.)", spec):
            raise click.UsageError(f"--tx {spec} must start with popen, ssh=HOST or socket=HOST:PORT.")
    spread = [f"-n{workers}"] if workers else ["--dist=load", *(f"--tx={spec}" for spec in tx)] if tx else []
    chosen: dict[str, Any] = given(values) | {
        "rerun": [
            "conformance",
            "run",
            *([target] if target is not None else serving),
            *(["--app", app] if app else []),
        ]
    }

    with ExitStack() as outer, wrong_input_exits():
        # Started first, so that it gets ready while the rest is imported.
        reference = outer.enter_context(reference_server(serving)) if target is None else None
        with _uncollected():
            from conformance.addressing import UNKNOWN_ADDRESS, addressed
            from conformance.cli.judging import judge
            from conformance.spec import loading
            from conformance.suites.standard import standard_plan

        if reference:
            written = reference()
            target = str(written)
            # Its objects end with it, so its ledger should too.
            chosen.setdefault("ledger_dir", str(written.parent))
        options = Options(**chosen) if app is None else Options(**chosen).anchored()

        def plan(stack: ExitStack) -> "Plan":
            source = loading.read(target or "", optional=loading.ADDRESSES if app is not None else ())
            if app is None:
                return standard_plan(source, options)
            from conformance.transport.hosting import load_app

            # A mistake in the file is told before the app is started.
            checked = standard_plan(source.at(UNKNOWN_ADDRESS), options)
            return checked.with_source(stack.enter_context(addressed(source, load_app(app))))

        code = judge(options.report_dir, plan, verbose=values["verbose"], workers=spread)
    raise click.exceptions.Exit(code)
