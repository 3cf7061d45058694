"""Two objects from one key count at first sight, even in an example that is about to be drawn again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.driver.responses import Response
from conformance.driver.violations import Violation
from conformance.history.records import OWNER
from conformance.spec.effects import Effect

if TYPE_CHECKING:
    from conformance.authoring.api import Api


def find(api: Api) -> Violation | None:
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
    for creates in by_key.values() if api.promises("idempotency") and api.has("list") else ():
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
