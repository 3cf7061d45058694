"""What the proxy saw, and what it can be told to do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from conformance.history.messages import Exchange, Pairs


@dataclass(frozen=True, slots=True)
class Reply:
    """Header names are lower case. The proxy sets the length itself; `body` is still content-encoded."""

    status: int
    headers: Pairs = ()
    body: bytes = b""

    def with_headers(self, changes: Mapping[str, str | None]) -> "Reply":
        """Set headers; None removes one."""
        return replace(self, headers=changed(self.headers, changes))


@dataclass(frozen=True, slots=True)
class Handling:
    answer: Reply | None = None
    rewrite: Callable[[Reply], Reply] | None = None
    stall: float = 0
    drop: bool = False
    headers: Mapping[str, str | None] = field(default_factory=dict)
    target: str | None = None


FORWARD = Handling()


@dataclass(eq=False, slots=True)
class Arrival:
    exchange: Exchange
    """The request as it came, and the answer as it left: status 0, with a note, if none did."""
    target: str
    """The path and query, exactly as in the request line."""
    connection: int
    reused: bool
    """An earlier request came over the same connection."""
    upstream: Reply | None = None
    """What the upstream answered, even if that was then rewritten or dropped."""
    abandoned_after: float | None = None
    """The seconds of a stall after which the peer left."""


def changed(headers: Pairs, changes: Mapping[str, str | None]) -> Pairs:
    changes = {name.lower(): value for name, value in changes.items()}
    kept = (pair for pair in headers if pair[0] not in changes)
    return (*kept, *((name, value) for name, value in changes.items() if value is not None))
