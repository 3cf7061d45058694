"""Following a list from page to page, and noticing when it says that there is more."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, urljoin, urlsplit

from conformance.errors import NoEvidence
from conformance.history.messages import Exchange, Request
from conformance.spec.contract import as_list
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
Fetch = Callable[[Request], Exchange]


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
        items = items_of(operation, page)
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


def items_of(operation: ListOperation, page: Exchange) -> list[Any]:
    selected = page.select(operation.items)
    return as_list(selected) if isinstance(selected, list | dict) else []


def next_link(page: Exchange) -> str | None:
    if "link" not in page.headers:
        return None
    import httpx  # It takes long to load, and few lists have links.

    links = httpx.Response(200, headers=[(b"link", page.headers["link"].encode())]).links.values()
    return next((link["url"] for link in links if "next" in link.get("rel", "").lower().split()), None)


def _following(operation: ListOperation, first: Request, page: Exchange, base_url: str) -> Request | None:
    if operation.next:
        token = page.select_text(operation.next)
    else:
        # Unlike a token, an address says by itself how to go on.
        announced = (value for _, value in _fields(page, _TOKEN) if isinstance(value, str))
        addresses = (value for value in announced if value.startswith(("/", "?", "http://", "https://")))
        token = next_link(page) or next(addresses, None)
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


def announces_more(
    operation: ListOperation, last: Exchange, size: int, *, only_page: bool, filtered_totals: Collection[str]
) -> str | None:
    """Where the last page that could be fetched says that there is more than the `size` items read."""
    if operation.page or operation.offset:
        return None
    hints = [place for place, value in _fields(last, _FLAG) if value in (True, "true")]
    if next_link(last):
        hints.append("headers.link")
    if only_page:
        hints += [place for place, value in _fields(last, _TOKEN) if value and value != "false"]
        # Beside a filter, a total may count the whole collection.
        counts = totals(last).items()
        filtered = operation.uses("marker")
        hints += [
            place
            for place, total in counts
            if total > size > 0 and (place in filtered_totals or not filtered)
        ]
    return hints[0] if hints else None


def totals(page: Exchange) -> dict[str, int]:
    return {
        place: int(value)
        for place, value in _fields(page, _TOTAL)
        if re.fullmatch(r"[0-9]{1,15}", str(value))
    }


def _fields(page: Exchange, names: re.Pattern[str]) -> Iterator[tuple[str, Any]]:
    """The headers and the outer members of the body that have such a name, each with its selector."""
    body = page.body if isinstance(page.body, dict) else {}
    tables = {"body": body, "headers": page.headers} | {
        f"body.{name}": value
        for name, value in body.items()
        if isinstance(value, dict) and name.isidentifier() and name.isascii()
    }
    for place, table in tables.items():
        for name, value in table.items():
            if names.fullmatch(name) and not isinstance(value, list):
                yield f"{place}.{name if name.isidentifier() else json.dumps(name)}", value
