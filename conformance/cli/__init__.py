"""The `conformance` command. Each subcommand imports what it needs only when it runs."""

import click

from conformance.cli.catalogue import explain, list_requirements
from conformance.cli.check import check
from conformance.cli.client import client
from conformance.cli.diff import diff
from conformance.cli.discover import discover
from conformance.cli.gateway import gateway
from conformance.cli.init import init
from conformance.cli.run import run
from conformance.cli.sweep import sweep
from conformance.reference.command import serve
from conformance.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def main() -> None:
    """Judge whether an HTTP API is safe to automate.

    Exits 0 for pass, 1 for fail, 2 for a wrong command line or file, and 3 for incomplete.
    """


for command in (run, check, init, discover, list_requirements, explain, diff, sweep, serve, gateway, client):
    main.add_command(command)
