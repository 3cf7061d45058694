"""The origin: the reference server behind a proxy, which answers marked requests as it is told."""

import asyncio
import re
import secrets
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from conformance.history.messages import Exchange
from conformance.history.records import Record
from conformance.transport.proxy import FORWARD, Arrival, Handling, Proxy, Reply

HEALTH_PATH = "/healthz"
# A token is in the address too, so that a gateway which drops one of the two is still seen.
TOKEN_HEADER = "x-conformance-probe"
# A gateway that forwards few requests at a time must not wait for ever on those that are held.
MAX_HOLD_SECONDS = 3
REMEMBERED_ARRIVALS = 5000
_TOKEN = re.compile(r"cue[0-9a-f]{16}")
_Likeness = tuple[str, str, int]


def new_token() -> str:
    return f"cue{secrets.token_hex(8)}"


@dataclass(eq=False)
class Script:
    """What the origin does with the request that bears a token, and with any further copy of it."""

    first: Handling
    again: Handling
    release: Future[None] | None = None
    """The first copy waits for this."""
    arrivals: list[Arrival] = field(default_factory=list)
    under_way: threading.Event = field(default_factory=threading.Event)
    """Set once it has arrived, or its caller has been answered."""


class Origin:
    def __init__(self, reference_url: str, host: str, port: int) -> None:
        self.proxy = Proxy(reference_url, self._decide, host=host, port=port)
        self.scripts: dict[str, Script] = {}
        self.prefix = ""
        """What the gateway leaves in front of the reference server's paths."""
        self.reuses_connections = False
        self.own_refusals: dict[int, Record] = {}
        """By status: what the gateway refused by itself during the ordinary requirements."""
        self._newer: dict[_Likeness, list[Exchange]] = {}
        self._older: dict[_Likeness, list[Exchange]] = {}
        self._count = 0

    def behind(self, record: Record) -> list[Exchange]:
        """The arrivals of an ordinary request. It bears no token, so they are told by content and time."""
        sent = record.exchange
        likeness, query = _likeness(sent), _query(sent)
        found = [
            arrived
            for arrived in (*self._older.get(likeness, ()), *self._newer.get(likeness, ()))
            if sent.sent <= arrived.sent <= (sent.answered or sent.sent + 1)
        ]
        found = [arrived for arrived in found if query <= _query(arrived)] or found
        if not found and sent.status >= 400 and TOKEN_HEADER not in sent.request_headers:
            self.own_refusals.setdefault(sent.status, record)
        return found

    async def _decide(self, arrival: Arrival) -> Handling:
        self.reuses_connections |= arrival.reused
        token = _TOKEN.search(f"{arrival.exchange.request_headers.get(TOKEN_HEADER)} {arrival.target}")
        if token and (script := self.scripts.get(token[0])):
            return await _follow(script, arrival)
        if arrival.target == HEALTH_PATH:
            return Handling(answer=Reply(200))
        self._remember(arrival.exchange)
        if self.prefix and arrival.target.startswith(f"{self.prefix}/"):
            return Handling(target=arrival.target.removeprefix(self.prefix))
        return FORWARD

    def _remember(self, arrived: Exchange) -> None:
        self._count += 1
        if self._count % REMEMBERED_ARRIVALS == 0:
            self._older, self._newer = self._newer, {}
        self._newer.setdefault(_likeness(arrived), []).append(arrived)


async def _follow(script: Script, arrival: Arrival) -> Handling:
    script.arrivals.append(arrival)
    script.under_way.set()
    if len(script.arrivals) > 1:
        return script.again
    if script.release:
        await asyncio.wait([asyncio.wrap_future(script.release)], timeout=MAX_HOLD_SECONDS)
    return script.first


def _likeness(exchange: Exchange) -> _Likeness:
    """What no prefix or normalising of the path changes."""
    last_segment = unquote(exchange.url.partition("?")[0]).rpartition("/")[2]
    return exchange.method, last_segment, hash(exchange.request_body)


def _query(exchange: Exchange) -> set[tuple[str, str]]:
    return set(parse_qsl(exchange.url.partition("?")[2], keep_blank_values=True))
