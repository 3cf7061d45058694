"""Finding this run's objects in a list, through every page."""

from __future__ import annotations

import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, urljoin, urlsplit

from conformance.authoring.outcomes import NoEvidence
from conformance.driver.responses import usable_id
from conformance.history.messages import Exchange, Request
from conformance.spec.contract import as_list
from conformance.spec.selectors import field_names, select

if TYPE_CHECKING:
    from conformance.spec.operations import ListOperation
    from conformance.spec.target import Resource

MAX_PAGES = 20_000
_NEXT_LINK = re.compile(r"<([^>]*)>[^,<]*;\s*rel=\"?next\b")
_MORE = re.compile(r"next[-_]?(?:page)?[-_]?(?:cursor|token|link|url)?|has[-_]?more|cursor", re.IGNORECASE)
Fetch = Callable[[Request], Exchange]


@dataclass
class Scan:
    """One reading of a list."""

    first_page: Exchange
    items: dict[str, list[Any]] = field(default_factory=dict)
    """By marker."""
    unread: str | None = None
    """A field that announces a page which the target file gives no way to fetch."""
    size: int = 0

    def evidence(self, marker: str) -> Exchange:
        """Other people's objects have no place in a report."""
        content = json.dumps(self.items.get(marker, []), ensure_ascii=False).encode(errors="replace")
        return replace(self.first_page, content=content, note="only the items that hold the marker are shown")


def scan(resource: Resource, request: Request, fetch: Fetch, markers: re.Pattern[str], base_url: str) -> Scan:
    operation = resource.listing
    assert operation is not None
    result: Scan | None = None
    for page, items in pages(operation, request, fetch, base_url):
        result = result or Scan(page)
        result.size += len(items)
        result.unread = _announced_page(operation, page)
        if not markers.search(page.text.lower()):
            continue
        # Others' writes can push an item onto the next page, where it shows again.
        earlier = (
            {marker: list(found) for marker, found in result.items.items()}
            if page is not result.first_page
            else {}
        )
        for item in items:
            for marker in set(markers.findall(json.dumps(item).lower())):
                if not any(_same(resource, item, other) for other in earlier.get(marker, ())):
                    result.items.setdefault(marker, []).append(item)
    assert result is not None
    return result


def item_id(resource: Resource, item: Any, marker: str) -> str | int | None:
    if resource.listing and resource.listing.id:
        return usable_id(select(resource.listing.id, item))
    if resource.id is None:
        return marker
    names = [json.dumps(name) for name in field_names(resource.id)[1:]]
    selectors = [".".join(names[start:]) for start in range(len(names))] + ["id"]
    return next((found for each in selectors if (found := usable_id(select(each, item))) is not None), None)


def _same(resource: Resource, one: Any, other: Any) -> bool:
    identity = item_id(resource, one, "")
    return bool(one == other or (identity and identity == item_id(resource, other, "")))


def pages(
    operation: ListOperation, first: Request, fetch: Fetch, base_url: str
) -> Iterator[tuple[Exchange, list[Any]]]:
    request: Request | None = first
    previous: list[Any] | None = None
    read = 0
    for number in range(MAX_PAGES):
        if request is None:
            return
        page = fetch(request)
        selected = page.select(operation.items)
        items = as_list(selected) if isinstance(selected, list | dict) else []
        if items and items == previous:
            if operation.page or operation.offset:
                return  # Some servers repeat the last page for any later number.
            raise NoEvidence("the list's next page is the same page again; check list.next and list.cursor")
        yield page, items
        previous, read = items, read + len(items)
        if counter := operation.page or operation.offset:
            position = operation.first_page + number + 1 if operation.page else read
            request = first.carrying(counter, position) if items else None
        else:
            request = _following(operation, first, page, base_url)
    raise NoEvidence(f"the list has more than {MAX_PAGES:,} pages; filter it by {{marker}}")


def _following(operation: ListOperation, first: Request, page: Exchange, base_url: str) -> Request | None:
    link = _NEXT_LINK.search(page.headers.get("link", ""))
    token = page.select_text(operation.next or _announced_address(operation, page)) or (
        None if operation.next else link and link[1]
    )
    if not token:
        return None
    if operation.cursor:
        return first.carrying(operation.cursor, token)
    try:
        address, base = urlsplit(urljoin(page.url, token)), urlsplit(base_url)
    except ValueError:
        raise NoEvidence("the list's next page is not an address; set list.cursor") from None
    path = address.path if address.path.startswith(base.path + "/") else None
    if (address.scheme, address.netloc) != (base.scheme, base.netloc) or path is None:
        raise NoEvidence(
            "the list's next page is not under base_url, so it gets no credentials; set list.cursor"
        )
    query = tuple(parse_qsl(address.query, keep_blank_values=True))
    return replace(first, path=quote(path.removeprefix(base.path), safe="/%:@"), query=query)


def _announced_address(operation: ListOperation, page: Exchange) -> str | None:
    """Unlike a token, an address says by itself how to go on."""
    selector = _announced_page(operation, page)
    return (
        selector if (page.select_text(selector) or "").startswith(("/", "?", "http://", "https://")) else None
    )


def _announced_page(operation: ListOperation, page: Exchange) -> str | None:
    if operation.next or operation.page or operation.offset or "link" in page.headers:
        return None
    body = page.body if isinstance(page.body, dict) else {}
    tables = {"body": body} | {
        f"body.{name}": value
        for name, value in body.items()
        if isinstance(value, dict) and name.isidentifier() and name.isascii()
    }
    hints = (
        f"{place}.{name if name.isidentifier() else json.dumps(name)}"
        for place, table in tables.items()
        for name, value in table.items()
        if value and value != "false" and _MORE.fullmatch(name)
    )
    return next(hints, 'headers."next-page"' if "next-page" in page.headers else None)


class SharedScans:
    """Lets the examples that wait on one unfiltered list share each reading of it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: Scan | None = None
        self._started = 0.0
        self._duration = 0.0

    def after_now(self, read: Callable[[], Scan], pause: Callable[[float], None]) -> Scan:
        """A reading that began after this call did."""
        asked = time.monotonic()
        with self._lock:
            if self._latest is None or self._started <= asked:
                # The longer a reading takes, the more it pays to let others join it.
                if self._latest and self._latest.size >= 1000:
                    pause(min(self._duration / 2, 2))
                started = time.monotonic()
                self._latest = read()
                self._started, self._duration = started, time.monotonic() - started
            return self._latest
