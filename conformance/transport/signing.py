"""Signing each attempt afresh, under any vendor's scheme."""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

from conformance.history.messages import Request
from conformance.transport.credentials import Credentials, Fixed


class Stamp(NamedTuple):
    """What a signature covers beside its request, and the keys that make it."""

    key_id: str
    secret: str
    nonce: str
    at: float
    host: str
    path: str
    """With that of the base URL in front."""


class Scheme(Protocol):
    @property
    def window(self) -> int:
        """For how many minutes the vendor lets a signature be valid."""

    def sign(self, request: Request, stamp: Stamp) -> Request: ...


@dataclass(frozen=True)
class Signer(Credentials):
    """Signs each attempt afresh, unless a nonce is fixed on purpose."""

    key_id: str
    secret: str
    scheme: Scheme
    addresses: Sequence[str]
    """The base URL, and then the replicas."""
    extra: Fixed = field(default_factory=Fixed)
    nonce: str | None = None
    age: float = 0
    """Seconds by which the timestamp lies in the past."""
    prepare: Callable[[Request], Request] | None = None
    """Applied before signing."""
    alter: Callable[[Request], Request] | None = None
    """Applied after signing."""

    @property
    def resendable(self) -> bool:  # type: ignore[override]
        return self.nonce is None

    def apply(self, request: Request) -> Request:
        address = urlsplit(self.addresses[request.replica] + request.path)
        nonce, at = self.nonce or uuid.uuid4().hex, time.time() - self.age
        stamp = Stamp(self.key_id, self.secret, nonce, at, address.netloc, address.path)
        request = self.prepare(request) if self.prepare else request
        signed = self.scheme.sign(self.extra.apply(request), stamp)
        return self.alter(signed) if self.alter else signed

    def forged(self, alter: Callable[[str], str]) -> dict[str, Credentials]:
        return {
            "unknown key": replace(self, key_id=alter(self.key_id)),
            "wrong secret": replace(self, secret=alter(self.secret)),
        }


def canonical_request(request: Request, path: str, query: str, names: Sequence[str], body_hash: str) -> str:
    """What AWS's signature and Alibaba's third both hash. `names` are those of the signed headers."""
    headers = "".join(f"{name}:{request.headers[name].strip()}\n" for name in names)
    return "\n".join((request.method, path, query, headers, ";".join(names), body_hash))
