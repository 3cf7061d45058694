"""Reading all of a resource's list, whatever filter the target file gives it."""

from collections.abc import Iterator
from contextlib import suppress

from conformance.driver import listing
from conformance.driver.resource import ListRefused, ResourceDriver
from conformance.errors import NoEvidence
from conformance.history.records import OWNER, Actor


def read(resource: ResourceDriver) -> Iterator[tuple[Actor, listing.Scan]]:
    """The list as each caller that may create sees it. Then raises NoEvidence if one was not read whole."""
    problems = []
    for actor in [OWNER, Actor("peer")] if "peer" in resource.target.callers else [OWNER]:
        try:
            scan = _scan_whole(resource, actor)
        except NoEvidence as error:
            # A peer need not be allowed to list.
            if actor == OWNER or not (isinstance(error, ListRefused) and error.response.shut_out):
                problems.append(str(error))
        else:
            yield actor, scan
            problems += [scan.advice] if scan.unread else []
    if problems:
        raise NoEvidence(problems[0])


def _scan_whole(resource: ResourceDriver, actor: Actor) -> listing.Scan:
    """The list without its filter or, where that shows nothing, filtered by the run's id."""
    sample = resource.parameters()
    filtered = resource.calls.list(sample).request
    whole: listing.Scan | NoEvidence = NoEvidence("it cannot be asked for without a marker")
    if request := listing.unfiltered(filtered, sample.marker):
        try:
            whole = resource.scan(actor, request)
        except NoEvidence as error:
            whole = error
    if isinstance(whole, listing.Scan) and whole.size:
        return whole
    for wildcard in ("", "*"):
        request = resource.calls.list(resource.parameters(marker=resource.driver.run_id + wildcard)).request
        # An exact filter finds nothing by a prefix, so an empty list here shows nothing.
        with suppress(NoEvidence):
            if request != filtered and (scan := resource.scan(actor, request)).size:
                return scan
    if isinstance(whole, NoEvidence):
        raise whole
    return whole
