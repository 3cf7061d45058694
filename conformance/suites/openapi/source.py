"""The document that a target file names."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from conformance.authoring.outcomes import NoEvidence
from conformance.history.messages import Request
from conformance.openapi import document
from conformance.openapi.document import Document, DocumentError
from conformance.spec.loading import TargetError
from conformance.transport.sender import ANONYMOUS

if TYPE_CHECKING:
    from conformance.authoring.context import Site


def read_if_file(site: Site) -> None:
    """Before anything is sent. Raises TargetError."""
    location, source = site.target.openapi, site.source
    if location and document.is_file(location, source.directory):
        try:
            _keep(site, document.from_file(source.directory / location))
        except DocumentError as error:
            raise TargetError(source.path, [("openapi", f"{location}: {error}")]) from None


def fetch_if_remote(site: Site) -> None:
    location = site.target.openapi
    if location and site.document is None:
        address = location if document.is_url(location) else site.target.base_url + location
        try:
            _keep(site, document.load(address, partial(_get, site)))
        except (DocumentError, NoEvidence, ValueError) as error:
            site.problems.append(f"openapi: {location}: {error}")


def _keep(site: Site, read: Document) -> None:
    from conformance.suites.openapi.routes import describe_for

    describe_for(site.target, read)
    site.document = asdict(read)


def _get(site: Site, address: str) -> bytes:
    base = site.target.base_url
    if address.startswith(base + "/"):
        request, credentials = Request("GET", address.removeprefix(base)), site.credentials("owner")
    else:
        request, credentials = Request("GET", address), ANONYMOUS
    exchange = site.sender.send(request, credentials)
    if exchange.status != 200:
        raise DocumentError(f"GET {address} got {exchange.error or exchange.status}")
    return exchange.content
