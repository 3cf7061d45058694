"""Showing that a further address is the same deployment, before anything is written there."""

from __future__ import annotations

from bisect import insort
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from conformance.errors import NoEvidence
from conformance.inventory import ownership
from conformance.suites.api.preflight import told

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import ObjectHandle
    from conformance.driver.responses import Response


def try_replica(replica: int, api: Api) -> None:
    """It must show what base_url made, and the other way round. Raises NoEvidence."""
    if not (api.has("read") or api.has("list")):
        raise NoEvidence(f"{api.name} has no read or list that works, to show that it is the same deployment")
    first, known = api.parameters(), api.capabilities.replicas
    _require_shown(api, api.make(first), replica)
    # An earlier try may have been disturbed.
    if replica not in known:
        insort(known, replica)
    try:
        api.tidy()
        # Its id is then taken on trust no more than that of a probe.
        call = replace(api.calls.create(other := api.another(first)).at(replica), mangled=True)
        if not (created := api.owner.send(call)).ok:
            raise NoEvidence(f"as owner, {told(api, created)}")
        api.thing(created, other)
    except NoEvidence:
        known.remove(replica)
        raise


def _require_shown(api: Api, thing: ObjectHandle, replica: int) -> None:
    reads = api.has("read")
    call = (api.calls.read(thing) if reads else api.calls.list(thing.parameters)).at(replica)

    def shows(answer: Response) -> bool:
        return answer.ok and ownership.bears_marker(api.driver, answer.exchange.body, thing.marker)

    look = partial(api.owner.glance, call)
    answer = api.driver.poll(look, lambda each: shows(each) or not each.status, api.target.timeouts.list)
    if not answer.status:
        raise NoEvidence(f"it cannot be reached: {answer.exchange.error}")
    if not shows(answer):
        raise NoEvidence(
            f"it does not show a new {api.name} of base_url (its {call.name} got {answer}"
            f"{', without the marker' * answer.ok}), so it may be another deployment,"
            " and nothing is written to it"
        )
