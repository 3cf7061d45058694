"""A doubled or a lost write counts at first sight, even in an example that is about to be drawn again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.driver.responses import Response
from conformance.driver.violations import Violation
from conformance.history.records import OWNER
from conformance.inventory.claims import Standing
from conformance.spec.effects import Effect

if TYPE_CHECKING:
    from conformance.authoring.api import Api


def duplicate(api: Api) -> Violation | None:
    by_key: dict[str, list[Response]] = {}
    keys_of: dict[str | None, set[tuple[str, str | None]]] = {}
    for each in api.scope.history:
        if isinstance(each, Response) and each.effect is Effect.CREATES and each.resource == api.name:
            keys_of.setdefault(each.marker, set()).add((each.actor.name, each.idempotency_key))
            if (
                each.idempotency_key
                and each.actor == OWNER
                and each.may_have_written
                and not each.call.parents
            ):
                by_key.setdefault(each.idempotency_key, []).append(each)
    for creates in by_key.values() if api.promises_key() and api.has("list") else ():
        # Another key may rightly have made an object under the same marker.
        markers = {each.marker for each in creates if len(keys_of[each.marker]) == 1}
        if len(creates) > 1 and not all(each.accepted for each in creates):
            counts = [
                api.readback.count(api.owner, api.driver.parameters(marker=marker), expected=0)
                for marker in markers
            ]
            # With the marker in the path, each marker is an endpoint of its own.
            if (objects := max(counts, default=0) if api.resource.named_in_path else sum(counts)) > 1:
                return Violation(f"{len(creates)} creates with one key left {objects} objects", certain=True)
    return None


def lost_create(api: Api) -> Violation | None:
    """A restart may lose objects, which is no promise of ours."""
    counts = api.promises_key() and api.has("list") and not api.scope.fired
    for claim in api.scope.holdings.claims if counts else ():
        missed = claim.objects and all(
            held.marked and held.standing is not Standing.OURS for held in claim.objects.values()
        )
        # A key that is shared among collections may rightly replay another's create.
        resources = {each.resource for each in api.scope.history if each.marker == claim.marker}
        parameters = api.driver.parameters(marker=claim.marker)
        plain = resources | {claim.resource} == {api.name} and not claim.parents
        if missed and plain and api.readback.was_kept(parameters):
            try:
                api.expect_objects(parameters, 1, "a create that was accepted")
            except Violation as violation:
                return violation
    return None


def lost_update(api: Api) -> Violation | None:
    history = [each for each in api.scope.history if each.resource == api.name]
    for at, read in enumerate(history if api.promises("versions") else ()):
        if read.stale and read.accepted and not read.superseded:
            writes = [each for each in history[:at] if each.marker == read.marker and each.effect.writes]
            # Where another write came after it, that one may be at fault.
            last = writes[-1]
            plain = last.effect is Effect.UPDATES and last.actor == OWNER and not last.raced
            if plain and last.accepted and not any(each.in_doubt for each in writes):
                return Violation(
                    "an update succeeded, but no read shows its values", [last, read], certain=True
                )
    return None
