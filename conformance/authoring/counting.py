"""Counting objects by reading them back, since answers can lie."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from conformance.authoring.outcomes import NoEvidence, Violation
from conformance.driver import listing
from conformance.driver.calls import Call

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.callers import Caller
    from conformance.driver.parameters import Parameters
    from conformance.history.messages import Exchange, Request

LAG_MARGIN = 1.5
# No API pages by fewer.
SMALLEST_PAGE = 10


def read_list(api: Api, caller: Caller, parameters: Parameters, parents: Mapping[str, Any]) -> listing.Scan:
    """A reading that began after this call did, and that holds the marker's objects if the list does."""
    first = api.calls.list(parameters, parents).request
    if parents or (api.resource.listing and api.resource.listing.uses("marker")):
        return scan_from(api, caller, first)
    shared = api.site.scans.setdefault((api.name, caller.name), listing.SharedScans())
    return shared.after_now(lambda: scan_from(api, caller, first), api.pause)


def scan_from(api: Api, caller: Caller, first: Request) -> listing.Scan:
    def fetch(request: Request) -> Exchange:
        answer = caller.send(Call("page", request))
        if not answer.ok:
            api.trail.append(answer.exchange)
            raise NoEvidence(f"a set-up step failed: {caller.label}'s list got {answer}")
        return answer.exchange

    return listing.scan(api.resource, first, fetch, api.site.markers.pattern, api.site.sender.base_url)


def count(api: Api, caller: Caller, parameters: Parameters, expected: int) -> tuple[int, listing.Scan]:
    """How many objects hold the marker, once the list has had time to catch up."""
    marker, start = parameters.marker, time.monotonic()
    entry = api.objects.entry(api.name, marker, {})
    declared = api.resource.listing.lag if api.resource.listing else 0
    readings: list[float] = []

    def read() -> listing.Scan:
        readings.append(time.monotonic() - start)
        return read_list(api, caller, parameters, {})

    def found(scan: listing.Scan) -> int:
        listed = [listing.item_id(api.resource, item, marker) for item in scan.items.get(marker, ())]
        return sum(made == marker or made not in entry.deleted for made in listed)

    def caught_up(scan: listing.Scan) -> bool:
        # A deleted object may linger in a list, but one that is merely surplus will not go away.
        return found(scan) == expected or (found(scan) > expected and marker not in entry.deleted)

    api.pause(max(declared, api.profile.lag * LAG_MARGIN))
    scan = api.poll(read, caught_up, max(declared, api.target.timeouts.list))
    if len(readings) > 1 and found(scan) == expected and not entry.deleted and not entry.doubtful:
        api.profile.lag = max(api.profile.lag, readings[-1] if not api.profile.lag else readings[-2])
    if len(readings) > 1 and found(scan) == expected and expected:
        # What came late may have a twin that comes later still.
        api.pause(min(readings[-1], api.profile.lag or readings[-1]) / 2)
        scan = read()

    ids = [listing.item_id(api.resource, item, marker) for item in scan.items.get(marker, ())]
    maker = caller.name if caller.name in entry.callers or not entry.callers else entry.callers[0]
    api.objects.adopt(entry, [made for made in ids if made is not None], maker)
    if found(scan) == expected and entry.callers == [caller.name] and len(ids) == expected:
        api.objects.settle(entry)
    api.trail.append(scan.evidence(marker))
    if scan.unread and found(scan) <= expected:
        raise NoEvidence(
            f"the list has a further page, in {scan.unread}; set list.next, and list.cursor for a token"
        )
    return found(scan), replace(scan, items={})


def expect_objects(api: Api, parameters: Parameters, expected: int, after: str) -> None:
    found, scan = count(api, api.owner, parameters, expected)
    if found == expected:
        return
    operation = api.resource.listing
    assert operation is not None
    pages = operation.next or operation.page or operation.offset or "link" in scan.first_page.headers
    if found < expected and not pages and scan.size >= SMALLEST_PAGE:
        raise NoEvidence(
            "an object is missing from a list that may be paged; filter it by {marker}, or set list.next"
        )
    objects = "no object" if not found else "1 object" if found == 1 else f"{found} objects"
    raise Violation(f"{after} left {objects}, where there must be {expected or 'none'}")
