"""The `serve` command."""

from contextlib import ExitStack, closing
from pathlib import Path

import click

LOOPBACK = "127.0.0.1"
FILE = click.Path(dir_okay=False, path_type=Path)


class CannotServe(click.ClickException):
    exit_code = 2


@click.command()
@click.option(
    "--contract",
    type=click.Choice(["apinizer", "alibaba", "ietf"]),
    default="apinizer",
    show_default=True,
    help="The contract to keep.",
)
@click.option("--host", default=LOOPBACK, show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 takes any free port."
)
@click.option(
    "--replica-port",
    type=click.IntRange(0, 65535),
    help="Serve a second replica there. With --write-target on loopback and no --db, a free port is taken.",
)
@click.option("--db", type=FILE, help="Keep state in this SQLite file instead of in memory.")
@click.option("--fault", "faults", multiple=True, metavar="NAME", help="Plant a fault (repeatable).")
@click.option("--variant", "variants", multiple=True, metavar="NAME", help="Differ legally (repeatable).")
@click.option(
    "--latency", type=click.IntRange(0, 60_000), default=0, metavar="MS", help="Delay every API request."
)
@click.option(
    "--signature",
    type=click.Choice(["v1", "v3"]),
    default="v3",
    show_default=True,
    help="How the owner signs in the written alibaba target file.",
)
@click.option("--write-target", type=FILE, help="Write a target file for this server, with its tokens.")
@click.option("--openapi", is_flag=True, help="Name the OpenAPI document in the written target file.")
@click.option("--list-faults", is_flag=True, help="List the contract's faults and variants, then exit.")
@click.option("--exit-with-stdin", is_flag=True, hidden=True)
def serve(
    contract: str,
    host: str,
    port: int,
    replica_port: int | None,
    db: Path | None,
    faults: tuple[str, ...],
    variants: tuple[str, ...],
    latency: int,
    signature: str,
    write_target: Path | None,
    openapi: bool,
    list_faults: bool,
    exit_with_stdin: bool,
) -> None:
    """Run the reference server."""
    from conformance.reference import serving
    from conformance.reference.app import build_app, catalogue
    from conformance.reference.core.startup import SetupError

    if list_faults:
        click.echo(catalogue(contract))
        return
    try:
        if db and write_target and db.resolve() == write_target.resolve():
            raise SetupError("--db and --write-target name the same file.")
        app = build_app(contract, db=db, faults=faults, variants=variants, latency_ms=latency)
        # A target file for a database must stay true from one start to the next, as a free port does not.
        if replica_port is None and write_target and not db and host == LOOPBACK:
            replica_port = 0
        with closing(app), ExitStack() as stack:
            ports = [port] if replica_port is None else [port, replica_port]
            listeners = [stack.enter_context(serving.listen(host, each)) for each in ports]
            app.replica_port = listeners[1].getsockname()[1] if listeners[1:] else None
            if write_target:
                addresses = map(serving.reachable_url, listeners)
                target = app.render_target(*addresses, signature=signature, openapi=openapi)
                serving.write_private(write_target, target)
            if exit_with_stdin:
                serving.exit_with_stdin()
            serving.run(app, listeners, lambda: click.echo(f"Listening on {serving.url(listeners[0])}"))
    except SetupError as error:
        raise CannotServe(str(error)) from error
