"""A list is read to its end, or is known not to have been."""

import json
import re
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.driver import listing, paging
from conformance.errors import NoEvidence
from conformance.history.messages import Exchange, Request
from conformance.spec.target import Resource

pytestmark = pytest.mark.unit
BASE = "http://127.0.0.1:9/v1"
WAYS = {
    "token": {"next": "body.after", "cursor": {"query": "after"}},
    "address": {"next": "body.onward"},
    "undeclared address": {},
    "link": {},
    "page": {"page": {"query": "page"}},
    "page from 0": {"page": {"query": "page"}, "first_page": 0},
    "page, repeating the last": {"page": {"query": "page"}},
    "offset": {"offset": {"query": "offset"}},
}
UNRELATED = [
    '</docs>; rel="describedby"',
    '</next>; rel="next-archive"; title="a, <b>; rel=next"',
    "</v1/notes?after=0>; rel=prev, </v1/notes>; rel=first",
]


def scan(fetch, filtered_totals=(), **way):
    operation = {"request": "GET /notes", "items": "body.items"} | way
    resource = Resource.model_validate({"create": "POST /notes", "id": "body.id", "list": operation})
    return listing.scan(resource, Request("GET", "/notes"), fetch, re.compile("ours"), BASE, filtered_totals)


def page(body, headers=None):
    return Exchange(
        "GET", f"{BASE}/notes", status=200, headers=headers or {}, content=json.dumps(body).encode()
    )


class Shelf:
    """Items in the order of their ids, with a colleague who writes after each page."""

    def __init__(self, way, owners, size, writes=(), link=None):
        self.way, self.size, self.writes, self.link = way, size, list(writes), link
        self.items = [{"id": at, "name": "ours" if own else "theirs"} for at, own in enumerate(owners, 1000)]
        self._later, self._earlier = count(2000), count(999, -1)

    def fetch(self, request):
        query, size = dict(request.query), self.size
        if "after" in query:
            start = sum(item["id"] <= int(query["after"]) for item in self.items)
        else:
            number = int(query.get("page", 0)) - ("page" in query and self.way != "page from 0")
            if self.way == "page, repeating the last":
                number = min(number, max(0, len(self.items) - 1) // size)
            start = int(query.get("offset", number * size))
        body, links = {"items": self.items[start : start + size]}, [self.link] if self.link else []
        if start + size < len(self.items):
            after = body["items"][-1]["id"]
            body |= {
                "token": {"after": after},
                "address": {"onward": f"{BASE}/notes?after={after}"},
                "undeclared address": {"links": {"next": f"?after={after}"}},
            }.get(self.way, {})
            links += [f'</v1/notes?after={after}>; title="a=b"; REL="last next"'] * (self.way == "link")
        answer = page(body, {"link": ", ".join(links)} if links else {})
        for write in self.writes.pop(0) if self.writes else ():
            self._write(write)
        return answer

    def _write(self, write):
        theirs = [item for item in self.items if item["name"] == "theirs"]
        if write == "append":
            self.items.append({"id": next(self._later), "name": "theirs"})
        elif write == "prepend":
            self.items.insert(0, {"id": next(self._earlier), "name": "theirs"})
        elif theirs:
            self.items.remove(theirs[0])


def bursts(*kinds):
    return st.lists(st.lists(st.sampled_from(kinds), max_size=3), max_size=8)


@pytest.mark.parametrize("way", WAYS)
@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(
    owners=st.lists(st.booleans(), min_size=5, max_size=14),
    size=st.integers(2, 4),
    writes=bursts("delete", "append") | bursts("append") | st.lists(st.just(["prepend"]), max_size=8),
    link=st.sampled_from([None, *UNRELATED]),
)
def test_every_way_of_paging_finds_each_item_once_while_others_write(way, owners, size, writes, link):
    shelf = Shelf(way, owners, size, writes, link)
    ours = [item["id"] for item in shelf.items if item["name"] == "ours"]
    found = scan(shelf.fetch, **WAYS[way])
    assert (sorted(item["id"] for item in found.items.get("ours", ())), found.unread) == (ours, None)


@pytest.mark.parametrize("way", ["page", "offset"])
@pytest.mark.parametrize("write", ["delete", "prepend"])
def test_a_shift_by_a_whole_page_hides_nothing(way, write):
    shelf = Shelf(way, [False, False, True, True, False, True], 2, [[write, write]])
    assert len(scan(shelf.fetch, **WAYS[way]).items["ours"]) == 3


ITEMS = {"items": [{"id": 1, "name": "ours"}]}
MORE = {
    "body.nextPageToken": ({"nextPageToken": "abc"}, {}),
    "body._links.next": ({"_links": {"next": {"href": "/v1/notes?p=2"}}}, {}),
    "body.has_more": ({"has_more": True}, {}),
    "body.IsTruncated": ({"IsTruncated": "True"}, {}),
    "body.total": ({"total": 2}, {}),
    "body.meta.pagination.total": ({"meta": {"pagination": {"total": 2}}}, {}),
    'headers."x-total-count"': ({}, {"x-total-count": "2"}),
    "headers.link": ({}, {"link": "</v1/notes?p=2>; rel=next"}),
}


@pytest.mark.parametrize("way", ["token", "page", "offset"])
@pytest.mark.parametrize("place", MORE)
def test_a_list_that_says_there_is_more_is_not_taken_as_read(place, way):
    """The server ignores the way of paging that the file declares."""
    body, headers = MORE[place]
    assert scan(lambda _: page(ITEMS | body, headers), **WAYS[way]).unread == place


@pytest.mark.parametrize("way", WAYS)
def test_a_list_that_ends_short_of_its_total_is_not_taken_as_read(way):
    shelf = Shelf(way, [True] * 5, 2)

    def with_total(total):
        def fetch(request):
            answer = shelf.fetch(request)
            return page(answer.body | {"total": total}, answer.headers)

        return scan(fetch, **WAYS[way]).unread

    assert (with_total(5), with_total(6)) == (None, "body.total")


@pytest.mark.parametrize(
    "body",
    [
        ITEMS | {"has_more": False, "next": None, "cursor": "", "total": 1},
        {"items": {"id": 1, "name": "ours", "count": 5, "next": "/v1/notes/2"}},
    ],
)
def test_a_last_page_and_the_fields_of_a_lone_item_announce_nothing(body):
    found = scan(lambda _: page(body))
    assert (found.unread, found.size) == (None, 1)


def test_beside_a_filter_a_total_counts_only_if_it_follows_the_filter():
    def unread(filtered_totals):
        return scan(lambda _: page(ITEMS | {"total": 9}), filtered_totals, query={"q": "{marker}"}).unread

    assert (unread([]), unread(["body.total"])) == (None, "body.total")


@pytest.mark.parametrize("link", UNRELATED)
def test_an_unrelated_link_is_no_next_page(link):
    assert paging.next_link(page({}, {"link": link})) is None


@pytest.mark.parametrize(
    "address", ["http://127.0.0.1:10/v1/notes", "/v2/notes", "https://127.0.0.1:9/v1/notes"]
)
def test_a_next_page_outside_the_target_is_not_fetched(address):
    with pytest.raises(NoEvidence, match="not under base_url"):
        scan(lambda _: page(ITEMS | {"next": address}))


def test_a_token_that_leads_back_is_an_error():
    with pytest.raises(NoEvidence, match="same page again"):
        scan(lambda _: page(ITEMS | {"after": "x"}), **WAYS["token"])
