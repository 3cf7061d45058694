"""Credentials: putting a caller's identity on a request."""

import base64
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol
from urllib.parse import urlsplit

from conformance.history.messages import Exchange, Request
from conformance.transport import alibaba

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
    """A bearer token that is fetched again before, or when, it expires."""

    renewable = True

    def __init__(self, fetch: Callable[[], tuple[str, float | None]], extra: Fixed) -> None:
        self._fetch, self._extra = fetch, extra
        self._token = ""
        self._renew_at = float("-inf")
        self._lapse_status, self._fetched_at = 0, 0.0
        self._lock = threading.Lock()

    def lapses_with(self, status: int) -> None:
        self._lapse_status = status

    def may_have_lapsed(self, refused: Exchange) -> bool:
        # A token is not fetched for every such refusal.
        stale = refused.request_headers.get("authorization") != f"Bearer {self._token}"
        return refused.status == self._lapse_status != 0 and (
            stale or refused.sent - self._fetched_at > YOUNG_SECONDS
        )

    def apply(self, request: Request) -> Request:
        with self._lock:
            if time.monotonic() >= self._renew_at:
                asked = self._fetched_at = time.monotonic()
                self._token, lifetime = self._fetch()
                self._renew_at = asked + 0.8 * lifetime if lifetime else float("inf")
            return self._extra.apply(request).with_headers({"authorization": f"Bearer {self._token}"})

    def renew(self, refused: Exchange) -> bool:
        with self._lock:
            if refused.request_headers.get("authorization") == f"Bearer {self._token}":
                self._renew_at = float("-inf")
        return True


@dataclass(frozen=True)
class Signer(Credentials):
    """Signs each attempt afresh, unless a nonce is fixed on purpose."""

    key_id: str
    secret: str
    version: str
    addresses: Sequence[str]
    """The base URL, and then the replicas."""
    extra: Fixed = Fixed()
    nonce: str | None = None
    age: float = 0
    """Seconds by which the timestamp lies in the past."""
    alter: Callable[[Request], Request] | None = None
    """Applied after signing."""

    @property
    def resendable(self) -> bool:  # type: ignore[override]
        return self.nonce is None

    def apply(self, request: Request) -> Request:
        request = self.extra.apply(request)
        nonce, at = self.nonce or uuid.uuid4().hex, time.time() - self.age
        if self.version == "v1":
            signed = alibaba.sign_v1(request, key_id=self.key_id, secret=self.secret, nonce=nonce, at=at)
        else:
            address = urlsplit(self.addresses[request.replica] + request.path)
            signed = alibaba.sign_v3(
                request,
                key_id=self.key_id,
                secret=self.secret,
                nonce=nonce,
                at=at,
                host=address.netloc,
                path=address.path,
            )
        return self.alter(signed) if self.alter else signed

    def forged(self, alter: Callable[[str], str]) -> dict[str, Credentials]:
        return {
            "unknown key": replace(self, key_id=alter(self.key_id)),
            "wrong secret": replace(self, secret=alter(self.secret)),
        }


def basic_token(user: str, password: str) -> str:
    return base64.b64encode(f"{user}:{password}".encode()).decode()
