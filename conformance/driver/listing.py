"""Finding this run's objects in a list, through every page."""

import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from conformance.driver import paging
from conformance.driver.responses import usable_id
from conformance.history.messages import Exchange, Pairs, Request
from conformance.history.records import Actor
from conformance.spec.selectors import field_names, select
from conformance.spec.target import Resource

# From this size on, a reading takes long enough that it pays to let others join it.
LONG_LIST = 1000


@dataclass
class Scan:
    """One reading of a list."""

    first_page: Exchange
    items: dict[str, list[Any]] = field(default_factory=dict)
    """By marker."""
    unread: str | None = None
    """A field that announces items which the target file gives no way to fetch."""
    size: int = 0
    pages: int = 0

    @property
    def advice(self) -> str:
        return f"the list has a further page, in {self.unread}; set list.next, and list.cursor for a token"

    def excerpt(self, marker: str) -> Exchange:
        """Other people's objects have no place in a report."""
        items = self.items.get(marker, [])
        content = json.dumps(items, ensure_ascii=False).encode(errors="replace")
        note = f"only the items that hold the marker are shown, {len(items)} of {self.size}"
        return replace(self.first_page, content=content, note=note)


def scan(
    resource: Resource,
    request: Request,
    fetch: paging.Fetch,
    markers: re.Pattern[str],
    base_url: str,
    filtered_totals: Collection[str] = (),
) -> Scan:
    operation = resource.listing
    assert operation is not None
    result: Scan | None = None
    walk = paging.pages(operation, request, fetch, base_url)
    for page, items in walk:
        result = result or Scan(page)
        if not markers.search(page.text.lower()):
            continue
        # Others' writes can push an item onto the next page, where it shows again.
        earlier = {marker: len(found) for marker, found in result.items.items()}
        for item in items:
            for marker in set(markers.findall(json.dumps(item, ensure_ascii=False).lower())):
                found = result.items.setdefault(marker, [])
                if not any(_same(resource, item, other) for other in found[: earlier.get(marker, 0)]):
                    found.append(item)
    assert result is not None
    result.size, result.pages, result.unread = walk.size, walk.pages, walk.unread(filtered_totals)
    return result


def item_id(resource: Resource, item: Any, marker: str) -> str | int | None:
    if resource.listing and resource.listing.id:
        return usable_id(select(resource.listing.id, item))
    if resource.id is None:
        return marker
    names = [json.dumps(name) for name in (field_names(resource.id)[1:] if resource.id_selector else ())]
    selectors = [".".join(names[start:]) for start in range(len(names))] + ["id"]
    if not resource.id_selector:
        selectors[:0] = [json.dumps(slot.field) for slot in resource.create.slots if slot.name == "key"]
    return next((found for each in selectors if (found := usable_id(select(each, item))) is not None), None)


def _same(resource: Resource, one: Any, other: Any) -> bool:
    identity = item_id(resource, one, "")
    return bool(one == other or (identity and identity == item_id(resource, other, "")))


def unfiltered(request: Request, marker: str) -> Request | None:
    """A list's request without the parameters that hold the marker. None if it is elsewhere too."""

    def group(name: str) -> str:
        # Filter.1.Value goes together with Filter.1.Name.
        return re.sub(r"(\.\d+)\..*", r"\1", name)

    def kept(pairs: Pairs) -> Pairs:
        groups = {group(name) for name, value in pairs if marker in value}
        return tuple(pair for pair in pairs if group(pair[0]) not in groups)

    whole = replace(request, query=kept(request.query), form=request.form and kept(request.form))
    return None if marker in whole.path or marker.encode() in whole.body else whole


@dataclass
class _Reading:
    lock: threading.Lock = field(default_factory=threading.Lock)
    latest: Scan | None = None
    started: float = 0
    seconds: float = 0


class SharedScans:
    """What the examples of one resource share about its list: readings of it, and how far it trails."""

    def __init__(self) -> None:
        self.lag = 0.0
        """The longest that it has been seen to trail a create since the preflight."""
        self._readings: dict[Actor, _Reading] = defaultdict(_Reading)
        self._lock = threading.Lock()

    def saw_lag(self, seconds: float) -> None:
        with self._lock:
            self.lag = max(self.lag, seconds)

    def after_now(self, actor: Actor, read: Callable[[], Scan], pause: Callable[[float], None]) -> Scan:
        """A reading of the unfiltered list that began after this call did."""
        asked = time.monotonic()
        with self._lock:
            reading = self._readings[actor]
        with reading.lock:
            if reading.latest is None or reading.started <= asked:
                if reading.latest and reading.latest.size >= LONG_LIST:
                    pause(min(reading.seconds / 2, 2))
                started = time.monotonic()
                reading.latest = read()
                reading.started, reading.seconds = started, time.monotonic() - started
            return reading.latest
