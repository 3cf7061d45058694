"""What a create, and its response, say about the objects under a claim."""

import json
from collections.abc import Iterable
from enum import Enum, auto

from conformance.driver.calls import Call
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.history import bodies
from conformance.inventory import ownership
from conformance.inventory.claims import Claim, Held, Standing


class Novelty(Enum):
    """Whether the id that a create reported is news."""

    NEW = auto()
    HELD = auto()
    """It names an object that the example holds, so the create made nothing."""
    UNCLEAR = auto()
    """The example has met it, but here it may name a further object, or a stranger's."""


def is_keyed(resource: ResourceDriver, call: Call) -> bool:
    """Whether the contract promises that sending it twice makes one object."""
    return bool(call.idempotency_key) and resource.target.promises_key(resource.name)


def marker_placing(resource: ResourceDriver, call: Call, marker: str) -> tuple[bool, set[str]]:
    """Whether a create carries the marker as the declared one does, and the other fields that hold it."""
    if not call.mangled:
        return True, set()
    request = call.request
    sent = [request.json, dict(request.form or ()), request.multipart, dict(request.query)]
    if request.encoded:
        sent = json.loads(bodies.from_base64(json.dumps(sent).encode(), request.encoded))
    fields = set(ownership.fields_mentioning(sent, marker))
    declared = {slot.field.lower() for slot in resource.resource.create.slots if slot.name == "marker"}
    if fields & declared and ownership.bears_marker(resource, sent, marker):
        return True, fields - declared
    return marker in request.path or marker.encode() in (request.content or b""), fields


def novelty(claim: Claim, claims: Iterable[Claim], reported: Held, *, repeat: bool, shown: bool) -> Novelty:
    """`claims` are all of the example's.

    A `repeat` has a key that was used before, so it may get an old response. With `shown`, the response bears
    this claim's marker.
    """
    made, named = str(reported.id), reported.id == claim.marker
    if known := claim.objects.get(made):
        if known.standing.may_remain:
            # Two accounts can each hold an object under one id.
            return Novelty.HELD if known.maker == reported.maker else Novelty.UNCLEAR
        return Novelty.UNCLEAR if repeat and not named else Novelty.NEW
    others = [(other, other.objects[made]) for other in claims if made in other.objects and not named]
    for other, held in others:
        alike = (other.resource, other.place.parents, held.maker) == (
            claim.resource,
            claim.place.parents,
            reported.maker,
        )
        # After a delete that may have worked, the id can have been given out again.
        if alike and held.standing in (Standing.OURS, Standing.REPORTED, Standing.LISTED):
            return Novelty.HELD
    return Novelty.UNCLEAR if others and repeat and not shown else Novelty.NEW


def copies_another_collection(resource: ResourceDriver, response: Response) -> bool:
    return any(
        (each.idempotency_key, each.exchange.content) == (response.idempotency_key, response.exchange.content)
        for each in resource.history
        if each.resource != response.resource
    )


def proves_ownership(resource: ResourceDriver, response: Response, *, repeat: bool, shown: bool) -> bool:
    """Whether the reported id may be written to without a look at its object."""
    capabilities, seeable = resource.capabilities, resource.has("read") or resource.has("list")
    plain = not (repeat or response.call.mangled)
    if plain and capabilities.ids_verified and (shown or not (seeable or capabilities.echoes_marker)):
        return True
    return str(response.marker) in str(response.id) and not (response.call.mangled and seeable)
