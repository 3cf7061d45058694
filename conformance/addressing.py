"""Pointing a target at an app, or at an address that is known only when the run starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from conformance.options import UsageError
from conformance.spec.loading import Source
from conformance.spec.target import check_address

# Lets a target be checked before its address is known. Nothing is ever sent to it.
UNKNOWN_ADDRESS = "http://address.invalid"


@contextmanager
def addressed(source: Source, app: object = None, base_url: object = None) -> Iterator[Source]:
    """An app is served on loopback for as long as this lasts. Raises UsageError."""
    if app is not None and base_url is not None:
        raise UsageError("give an app or a base URL, not both")
    if app is not None:
        from conformance.transport.hosting import serve  # The servers take long to load.

        with serve(app) as origin:
            yield source.hosted_at(origin)
        return
    try:
        chosen = source if base_url is None else source.at(check_address(str(base_url)))
    except ValueError as error:
        raise UsageError(f"the base URL: {error}") from None
    yield chosen
