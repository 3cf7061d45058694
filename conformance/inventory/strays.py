"""The last look: whatever a resource's whole list still shows under the run's markers."""

from collections.abc import Iterator
from contextlib import suppress

from conformance.driver import listing
from conformance.driver.resource import ResourceDriver
from conformance.errors import NoEvidence
from conformance.history.records import OWNER, Actor


def whole_lists(resource: ResourceDriver) -> Iterator[tuple[Actor, listing.Scan]]:
    """The list as each caller that may create sees it.

    Raises NoEvidence if the owner's cannot be read whole.
    """
    owners = _scan_whole(resource, OWNER)
    yield OWNER, owners
    if "peer" in resource.target.callers:
        peer = Actor("peer")
        with suppress(NoEvidence):
            yield peer, _scan_whole(resource, peer)
    if owners.unread:
        raise NoEvidence(owners.advice)


def _scan_whole(resource: ResourceDriver, actor: Actor) -> listing.Scan:
    """The list without its filter or, where that shows nothing, filtered by the run's id."""
    sample = resource.parameters()
    filtered = resource.calls.list(sample).request
    prefixed = [
        resource.calls.list(resource.parameters(marker=resource.driver.run_id + wildcard)).request
        for wildcard in ("", "*")
    ]
    scans, errors, trusted = [], [], False
    for request in filter(
        None, (listing.unfiltered(filtered, sample.marker), *(each for each in prefixed if each != filtered))
    ):
        try:
            scans.append(resource.scan(actor, request))
        except NoEvidence as error:
            errors.append(error)
        if scans and scans[-1].size:
            return scans[-1]
        # An exact filter finds nothing by a prefix, so only the first response can show that none is left.
        trusted = trusted or bool(scans and not errors)
    if not trusted:
        raise errors[0]
    return scans[0]
