"""Finding what a further list, such as a search or a log of notifications, holds about one object."""

import json
from typing import Any

from conformance.driver import paging
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.listing import Scan
from conformance.driver.parameters import STAMP_LENGTH
from conformance.driver.resource import ListRefused, ResourceDriver
from conformance.errors import NoEvidence
from conformance.history.messages import Request
from conformance.history.records import Actor
from conformance.spec.effects import Effect
from conformance.spec.operations import ListOperation


class SideList:
    def __init__(self, resource: ResourceDriver, name: str, operation: ListOperation) -> None:
        self._resource, self.name, self.operation = resource, name, operation

    def __str__(self) -> str:
        return f"{self.name} ({self.operation.request})"

    @property
    def has_filter(self) -> bool:
        return self.operation.uses("marker") or self.operation.uses("id")

    def first_page(self, thing: ObjectHandle) -> Call:
        named = {**self._resource.driver.named, "marker": thing.marker, "id": thing.id}
        request = Request.of(
            self.operation, named, thing.parameters.drawn(self.operation), self._resource.resource.base64
        )
        return Call(self.name, request, Effect.LISTS)

    def read(self, actor: Actor, thing: ObjectHandle, *, whole: bool = False) -> Scan:
        """The items that mention the object or, with `whole`, all of them. Raises ListRefused."""
        resource, names = self._resource, [thing.marker, str(thing.id).lower()]
        walk = paging.pages(
            self.operation,
            self.first_page(thing).request,
            lambda request: resource.fetch_page(actor, request, self.name),
            resource.driver.sender.base_url,
        )
        found: list[Any] = []
        scan = None
        for page, items in walk:
            scan = scan or Scan(page, {thing.marker: found})
            # Others' writes can push an item onto the next page, where it shows again.
            earlier = found.copy()
            found += [item for item in items if (whole or _mentions(item, names)) and item not in earlier]
        assert scan is not None
        scan.size, scan.pages, scan.unread = walk.size, walk.pages, walk.unread(())
        return scan

    def count(self, actor: Actor, thing: ObjectHandle) -> int:
        """How many items are about the object. The reading joins the evidence."""
        resource = self._resource
        try:
            scan = self.read(actor, thing, whole=self.name in resource.capabilities.filtered)
        except ListRefused as refusal:
            if actor.name == "outsider" and refusal.response.shut_out:
                return 0
            raise
        resource.history.cite(resource.reading_of(scan, thing.marker, actor, self.name))
        if scan.unread:
            raise NoEvidence(f"{self} has a further page, in {scan.unread}; set its next, or filter it")
        return len(scan.items[thing.marker])


def _mentions(item: Any, names: list[str]) -> bool:
    """A short id turns up by chance."""
    text = json.dumps(item, ensure_ascii=False).lower()
    return any(name in text for name in names if len(name) >= STAMP_LENGTH)
