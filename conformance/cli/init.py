"""`conformance init`."""

from pathlib import Path

import click

from conformance.cli.common import wrong_input_exits
from conformance.options import UsageError


@click.command()
@click.option(
    "--openapi", metavar="SOURCE", help="A file, a URL, or a path under the base URL. JSON or YAML."
)
@click.option("--base-url", metavar="URL", help="The API's address. The document's own is never used.")
@click.option("--contract", metavar="NAME", help="A built-in contract, in place of what the document shows.")
@click.option(
    "--resource",
    "resources",
    metavar="NAME",
    multiple=True,
    help="Enable this resource, whose objects a run then makes and deletes. Repeatable.",
)
def init(openapi: str | None, base_url: str | None, contract: str | None, resources: tuple[str, ...]) -> None:
    """Print a draft of a target file: from an OpenAPI document or, without one, a template."""
    from conformance.drafting.draft import Draft, draft, template
    from conformance.drafting.fetching import read_document
    from conformance.openapi.document import DocumentError
    from conformance.spec.contract import BUILT_IN
    from conformance.spec.target import check_address

    with wrong_input_exits():
        if contract is not None and contract not in BUILT_IN:
            raise UsageError(f"--contract must be one of {', '.join(BUILT_IN)}")
        try:
            base_url = None if base_url is None else check_address(base_url)
        except ValueError as error:
            raise UsageError(f"--base-url: {error}") from None
        if openapi is None and resources:
            raise UsageError("--resource chooses among the resources of a document, so it needs --openapi")
        if openapi is None:
            drafted = Draft(template(base_url, contract))
        elif base_url is None:
            raise UsageError("--openapi needs --base-url, since the address in a document is never used")
        else:
            try:
                drafted = draft(*read_document(openapi, base_url, Path()), base_url, contract, resources)
            except DocumentError as error:
                raise UsageError(f"{openapi}: {error}") from None
    # TOML is UTF-8, whatever the terminal's encoding.
    click.echo(drafted.text.encode(), nl=False)
    if drafted.advice:
        click.echo(drafted.advice, err=True)
