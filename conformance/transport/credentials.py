"""Credentials: putting a caller's identity on a request."""

import base64
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from conformance.history.messages import Exchange, Request, encode_pairs

YOUNG_SECONDS = 0.5


class Transmit(Protocol):
    def __call__(self, request: Request, *, challenged: bool = False) -> Exchange:
        """With `challenged`, a 401 is due and a further request will follow: that one is to be raced or
        lost.
        """


class Credentials:
    """No credentials; the base of every other kind."""

    resendable = True
    renewable = False

    def apply(self, request: Request) -> Request:
        return request

    def exchange(self, request: Request, transmit: Transmit) -> Exchange:
        return transmit(self.apply(request))

    def forged(self, alter: Callable[[str], str]) -> dict[str, "Credentials"]:
        """For a signer: itself with each of its keys altered, by what is wrong. Others give nothing."""
        return {}

    def logged_in_anew(self) -> "Credentials":
        """Those of another login to the same account, where these come of one."""
        return self

    def renew(self, refused: Exchange) -> bool:
        """After a 401: whether sending again could help."""
        return False

    def lapses_with(self, status: int) -> None:
        """An expired token has been seen to get this status, which a working one can get too."""

    def may_have_lapsed(self, refused: Exchange) -> bool:
        return False


@dataclass(frozen=True)
class Fixed(Credentials):
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)

    def apply(self, request: Request) -> Request:
        request = request.with_headers(self.headers)
        return request.with_query(self.query) if self.query else request


class Renewed(Credentials):
    """Those that come of logging in, which is done again before, or when, they expire."""

    renewable = True

    def __init__(self, log_in: Callable[[], tuple[Fixed, float | None]]) -> None:
        """`log_in` gives also for how many seconds they last, if that is known."""
        self._log_in, self._current = log_in, Fixed()
        self._renew_at = float("-inf")
        self._lapse_status, self._fetched_at = 0, 0.0
        self._lock = threading.Lock()

    def logged_in_anew(self) -> Credentials:
        return Renewed(self._log_in)

    def lapses_with(self, status: int) -> None:
        self._lapse_status = status

    def may_have_lapsed(self, refused: Exchange) -> bool:
        # A token is not fetched for every such refusal.
        return refused.status == self._lapse_status != 0 and (
            not self._were_sent(refused) or refused.sent - self._fetched_at > YOUNG_SECONDS
        )

    def _were_sent(self, exchange: Exchange) -> bool:
        current = self._current
        return current.headers.items() <= exchange.request_headers.items() and all(
            encode_pairs((pair,)) in exchange.url for pair in current.query.items()
        )

    def apply(self, request: Request) -> Request:
        with self._lock:
            if time.monotonic() >= self._renew_at:
                asked = self._fetched_at = time.monotonic()
                self._current, lifetime = self._log_in()
                self._renew_at = asked + 0.8 * lifetime if lifetime else float("inf")
            return self._current.apply(request)

    def renew(self, refused: Exchange) -> bool:
        with self._lock:
            if self._were_sent(refused):
                self._renew_at = float("-inf")
        return True


def basic_token(user: str, password: str) -> str:
    return base64.b64encode(f"{user}:{password}".encode()).decode()
