"""Following a list from page to page, and noticing when it says that there is more."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, urljoin, urlsplit

from conformance.errors import NoEvidence
from conformance.history.messages import Exchange, Request
from conformance.spec.contract import Carrier, as_list
from conformance.spec.operations import ListOperation

MAX_PAGES = 20_000
# These names can only withhold a pass: a list that says there is more is never taken as read.
_TOKEN = re.compile(
    r"next[-_]?(?:page)?[-_]?(?:cursor|token|link|url|marker)?|cursor|continuation[-_]?token", re.I
)
_FLAG = re.compile(r"(?:has[-_]?|is[-_]?)?(?:more|next(?:[-_]?page)?|truncated)(?:[-_]?results)?", re.I)
_TOTAL = re.compile(
    r"(?:x-)?total(?:[-_]?(?:record[-_]?)?(?:count|items|results|elements|size))?|count", re.I
)
_LINK = re.compile(r'<([^>]*)>((?:[^,"]|"(?:[^"\\]|\\.)*")*)')
_LINK_PARAMETER = re.compile(r';\s*([^\s;=]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^;]*)')
# As in body.meta.pagination.total.
_MAX_DEPTH = 2
Fetch = Callable[[Request], Exchange]
Page = tuple[Exchange, list[Any]]


class Walk:
    """One reading of a list, page by page."""

    def __init__(self, operation: ListOperation, first: Request, fetch: Fetch, base_url: str) -> None:
        self.size = self.pages = 0
        self._operation, self._first, self._fetch, self._base_url = operation, first, fetch, base_url
        self._last = Exchange()
        self._totals: dict[str, int] = {}

    def __iter__(self) -> Iterator[Page]:
        counter = self._operation.page or self._operation.offset
        for page, items in self._by_position(counter) if counter else self._by_token():
            self.size += len(items)
            yield page, items

    def unread(self, filtered_totals: Collection[str]) -> str | None:
        """Once it has ended: where the list says that there is more than was read."""
        operation, last = self._operation, self._last
        items = items_of(operation, last)
        hints = [place for place, value in _fields(last, _FLAG, items) if str(value).lower() in ("true", "1")]
        counted = operation.page or operation.offset
        # Some servers give the next number's address without looking whether anything is there.
        if (items or not counted) and next_link(last):
            hints.append("headers.link")
        # A later page may repeat the token by which it was fetched.
        if self.pages == 1 and (items or not counted):
            hints += [place for place, value in _fields(last, _TOKEN, items) if value and value != "false"]
        # Beside a filter, a total may count the whole collection.
        filtered = operation.uses("marker")
        hints += [
            place
            for place, total in self._totals.items()
            if total > self.size > 0 and (place in filtered_totals or not filtered)
        ]
        return hints[0] if hints else None

    def _advance(self, request: Request) -> Page:
        if self.pages >= MAX_PAGES:
            raise NoEvidence(f"the list has more than {MAX_PAGES:,} pages; filter it by {{marker}}")
        page = self._last = self._fetch(request)
        items = items_of(self._operation, page)
        for place, total in totals(page, items).items():
            # Others' writes move a total, and the least is what was there throughout.
            self._totals[place] = min(total, self._totals.get(place, total))
        return page, items

    def _by_token(self) -> Iterator[Page]:
        request: Request | None = self._first
        previous = None
        while request:
            page, items = self._advance(request)
            if items and items == previous:
                raise NoEvidence(
                    "the list's next page is the same page again; check list.next and list.cursor"
                )
            self.pages += 1
            yield page, items
            previous, request = items, _following(self._operation, self._first, page, self._base_url)

    def _by_position(self, counter: Carrier) -> Iterator[Page]:
        operation, request = self._operation, self._first
        sent: list[Request] = []
        seen: set[int] = set()
        previous, repeats, passed = None, 0, 0
        # Some servers repeat the last page for any later number. New items can push a page along, too.
        while repeats < 2:
            page, items = self._advance(request)
            repeats = repeats + 1 if items == previous else 0
            if not repeats:
                self.pages += 1
                yield page, items
            if not items:
                break
            sent.append(request)
            seen.update(map(_fingerprint, items))
            previous, passed = items, passed + len(items)
            position = operation.first_page + len(sent) if operation.page else passed
            request = self._first.carrying(counter, position)
        # A delete moves the later items towards pages that have been read, so only going back meets them all.
        for request in () if operation.uses("marker") and self.pages <= 2 else reversed(sent):
            page = self._fetch(request)
            yield page, [item for item in items_of(operation, page) if _fingerprint(item) not in seen]


def pages(operation: ListOperation, first: Request, fetch: Fetch, base_url: str) -> Walk:
    """Iterating gives each page with its items. Others' writes can make an item come twice."""
    return Walk(operation, first, fetch, base_url)


def _fingerprint(item: Any) -> int:
    return hash(repr(item))


def items_of(operation: ListOperation, page: Exchange) -> list[Any]:
    selected = page.select(operation.items)
    return as_list(selected) if isinstance(selected, list | dict) else []


def next_link(page: Exchange) -> str | None:
    for address, parameters in _LINK.findall(page.headers.get("link", "")):
        for name, value in _LINK_PARAMETER.findall(parameters):
            if name.lower() == "rel" and "next" in value.strip("\"' ").lower().split():
                return str(address)
    return None


def _following(operation: ListOperation, first: Request, page: Exchange, base_url: str) -> Request | None:
    if operation.next:
        token = page.select_text(operation.next)
    else:
        # Unlike a token, an address says by itself how to go on.
        fields = _fields(page, _TOKEN, items_of(operation, page))
        announced = (value for _, value in fields if isinstance(value, str))
        addresses = (value for value in announced if value.startswith(("/", "?", "http://", "https://")))
        token = next_link(page) or next(addresses, None)
    if not token:
        return None
    if operation.cursor:
        return first.carrying(operation.cursor, token)
    if following := under(base_url, page, token, first):
        return following
    raise NoEvidence("the list's next page is not under base_url, so it gets no credentials; set list.cursor")


def under(base_url: str, answer: Exchange, given: str, like: Request) -> Request | None:
    """A request to an address that an answer gave. None unless that is under the base URL."""
    try:
        address, base = urlsplit(urljoin(answer.url, given)), urlsplit(base_url)
    except ValueError:
        return None
    if address[:2] != base[:2] or not address.path.startswith(base.path + "/"):
        return None
    query = tuple(parse_qsl(address.query, keep_blank_values=True))
    return replace(like, path=quote(address.path.removeprefix(base.path), safe="/%:@"), query=query)


def totals(page: Exchange, items: Sequence[Any] = ()) -> dict[str, int]:
    return {
        place: int(value)
        for place, value in _fields(page, _TOTAL, items)
        if re.fullmatch(r"[0-9]{1,15}", str(value))
    }


def _fields(page: Exchange, names: re.Pattern[str], items: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """The headers, and the members of the body outside its items, that have such a name, with selectors."""
    tables = [("body", page.body, 0), ("headers", page.headers, 0)]
    inside = set(map(id, items))
    for place, table, depth in tables:
        for name, value in table.items() if isinstance(table, dict) and id(table) not in inside else ():
            selector = f"{place}.{name if name.isidentifier() and name.isascii() else json.dumps(name)}"
            if names.fullmatch(name) and not isinstance(value, list):
                yield selector, value
            if isinstance(value, dict) and depth < _MAX_DEPTH:
                tables.append((selector, value, depth + 1))
