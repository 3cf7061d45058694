"""Judging by reading back, since responses can lie."""

import time
from itertools import takewhile
from typing import Any

from conformance.authoring.callers import Caller
from conformance.authoring.context import Scope
from conformance.driver import envelopes, listing
from conformance.driver.calls import ObjectHandle
from conformance.driver.margins import LAG_MARGIN
from conformance.driver.parameters import STAMP_LENGTH, Edit, Parameters, fresh_edit
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.driver.violations import Violation
from conformance.errors import NoEvidence
from conformance.history.records import OWNER
from conformance.inventory.claims import Search, Standing
from conformance.spec.effects import Effect

# No API pages by fewer.
SMALLEST_PAGE = 10


class ReadBack:
    def __init__(self, scope: Scope, resource: ResourceDriver) -> None:
        self._scope, self._resource, self._owner = scope, resource, Caller(scope, resource, OWNER)

    @property
    def _visible(self) -> list[str]:
        return self._resource.capabilities.visible

    # Objects, through the list

    def count(self, caller: Caller, parameters: Parameters, *, expected: int) -> int:
        """How many objects with the marker a caller's list holds, given time to reach the expected number."""
        return self._count(caller, parameters, expected, verdict=False)[0]

    def require_listed(self, parameters: Parameters) -> None:
        if not self.count(self._owner, parameters, expected=1):
            raise NoEvidence("a set-up step failed: a new object is not in the owner's list")

    def expect_objects(self, parameters: Parameters, expected: int, after: str) -> None:
        found, scan = self._count(self._owner, parameters, expected, verdict=True)
        if found == expected:
            return
        operation = self._resource.resource.listing
        paged = operation and (operation.is_paged or scan.pages > 1)
        if found < expected and not paged and scan.size >= SMALLEST_PAGE:
            raise NoEvidence(
                "an object is missing from a list that may be paged; filter it by {marker}, or set list.next"
            )
        keys = {
            record.idempotency_key
            for record in self._scope.history
            if record.effect is Effect.CREATES and record.marker == parameters.marker
        }
        objects = "no object" if not found else "1 object" if found == 1 else f"{found} objects"
        raise Violation(
            f"{after} left {objects}, where there must be {expected or 'none'}",
            certain=(found > 1 and len(keys) == 1 and None not in keys)
            or (not found and self.was_kept(parameters)),
        )

    def was_kept(self, parameters: Parameters) -> bool:
        """Whether the owner's create was accepted, and nothing was sent that could remove its object."""
        history = [*self._scope.history, *self._scope.upkeep]
        own = [each for each in history if each.marker == parameters.marker and each.effect.writes]
        return any(each.accepted and each.actor == OWNER for each in own) and all(
            each.effect is Effect.CREATES for each in own
        )

    def _count(
        self, caller: Caller, parameters: Parameters, expected: int, *, verdict: bool
    ) -> tuple[int, listing.Scan]:
        resource, holdings, marker = self._resource, self._scope.holdings, parameters.marker
        claim, shared, start = (
            holdings.claim(resource.name, marker),
            resource.driver.scans[resource.name],
            time.monotonic(),
        )
        deleted = {made for made, held in claim.objects.items() if held.standing is Standing.DELETED}
        declared = resource.resource.listing.lag if resource.resource.listing else 0
        readings: list[float] = []

        def read() -> listing.Scan:
            readings.append(time.monotonic() - start)
            return resource.read_list(caller.actor, parameters, {})

        def found(scan: listing.Scan) -> int:
            listed = [listing.item_id(resource.resource, item, marker) for item in scan.items.get(marker, ())]
            return sum(made == marker or str(made) not in deleted for made in listed)

        def caught_up(scan: listing.Scan) -> bool:
            # A deleted object may linger in a list, but one that is merely surplus will not go away.
            return found(scan) == expected or (found(scan) > expected and marker not in deleted)

        resource.pause(max(declared, resource.list_lag * LAG_MARGIN))
        scan = resource.poll(read, caught_up, max(declared, resource.target.timeouts.list))
        came_late = len(readings) > 1 and found(scan) == expected
        if came_late and not deleted and claim.search is Search.NEEDLESS:
            shared.saw_lag(readings[-2] if resource.list_lag else readings[-1])
        if came_late and expected:
            # What came late may have a twin that comes later still.
            resource.pause(min(readings[-1], resource.list_lag or readings[-1]) / 2)
            # The next reading may come from a replica that is further behind.
            scan = max(read(), scan, key=found)

        holdings.saw_list(resource, scan, marker, caller.name)
        resource.history.cite(resource.reading_of(scan, marker, caller.actor))
        if not scan.unread and found(scan) == expected == scan.size == scan.pages == 1:
            scan.unread = self._further_page(caller, parameters, scan)
        if scan.unread and claim.callers:
            claim.need_search(Search.AT_END)
        if scan.unread and found(scan) <= expected:
            raise NoEvidence(scan.advice)
        if found(scan) == expected:
            holdings.counted(claim, caller.name, verdict=verdict)
        return found(scan), scan

    def _further_page(self, caller: Caller, parameters: Parameters, scan: listing.Scan) -> str | None:
        resource = self._resource
        operation, complete = resource.resource.listing, resource.capabilities.list_envelope
        # Another caller's envelope may differ in what it says of that caller.
        if operation is None or complete is None or caller.actor != self._owner.actor:
            return None

        def read(matching: Parameters) -> envelopes.Envelope:
            return envelopes.envelope_of(operation, resource.read_list(caller.actor, matching, {}).first_page)

        seen = envelopes.envelope_of(operation, scan.first_page)
        return envelopes.announcement(
            complete, seen, lambda: read(parameters), lambda: read(resource.parameters())
        )

    # Values, through a read

    def edits_never_recur(self) -> bool:
        """Whether each update holds a value that the object has never had, and that a read shows."""
        update = self._resource.resource.update
        return bool(update and self._stamps(fresh_edit(update, self._resource.parameters(), [])))

    def _stamps(self, edit: Edit) -> set[str]:
        texts = (slot for slot in edit.operation.drawn if slot.name == "text")
        return {str(slot) for slot in texts if len(edit.value(slot)) >= STAMP_LENGTH} & set(self._visible)

    def shows(self, read: Response, edit: Edit) -> bool:
        return bool(self._visible) and set(self._visible) <= edit.shown_in(read.shown)

    def visible_values(self, edit: Edit) -> tuple[Any, ...]:
        return tuple(edit.value(slot) for slot in edit.operation.drawn if str(slot) in self._visible)

    def expect_stored(self, thing: ObjectHandle, edit: Edit, what: str, by: Caller | None = None) -> Response:
        read = self._resource.poll(
            lambda: (by or self._owner).read(thing).require_success(),
            lambda read: self.shows(read, edit),
            self._resource.target.timeouts.list,
        )
        if not self.shows(read, edit):
            raise Violation(f"{what} succeeded, but a read does not show its values")
        return read

    def require_stored(self, thing: ObjectHandle, edit: Edit, by: Caller | None = None) -> Response:
        try:
            return self.expect_stored(thing, edit, "a set-up write", by)
        except Violation as violation:
            raise NoEvidence(str(violation)) from None

    def expect_untouched(
        self, thing: ObjectHandle, refused: Edit | None, what: str, holding: Edit | None
    ) -> Response:
        read = self._owner.read(thing)
        if self._resource.is_gone(read):
            raise Violation(f"{what} was refused, yet the object is gone")
        read.require_success()
        if refused and not self._visible:
            self._scope.notes.append(
                "no read shows an update's values, so a refused one was judged by its response"
            )
        elif refused:
            telling = self._stamps(refused) or set(self._visible)
            if refused.shown_in(read.shown) & telling or (holding and not self.shows(read, holding)):
                raise Violation(f"{what} was refused, yet the object changed")
        self._expect_no_action(thing, read, what)
        return read

    def _expect_no_action(self, thing: ObjectHandle, read: Response, what: str) -> None:
        """Compares with the owner's read before the refused writes, if nothing else was written since."""
        resource = self._resource
        own = [each for each in self._scope.history if each.marker == thing.marker and each is not read]
        since = list(
            takewhile(lambda each: not (each.may_have_written and each.actor.name != "outsider"), own[::-1])
        )
        reads = [each for each in since if (each.operation, each.actor) == ("read", OWNER) and each.accepted]
        for name in (
            {each.operation for each in since} & resource.capabilities.effects.keys() if reads else ()
        ):
            action = resource.calls.operations[name].action
            selector = action.effect if action else None
            if all(each.exchange.select(selector) != read.exchange.select(selector) for each in reads):
                raise Violation(f"{what} was refused, yet {selector} changed")
