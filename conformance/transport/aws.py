"""AWS Signature Version 4."""

import hashlib
import hmac
import posixpath
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from urllib.parse import quote

from conformance.history.messages import Request
from conformance.transport.signing import Stamp, canonical_request

ALGORITHM = "AWS4-HMAC-SHA256"


@dataclass(frozen=True)
class SignatureV4:
    region: str
    service: str
    token: str | None = None
    common_headers: Callable[[], Mapping[str, str]] = dict
    """Those that go with every request. AWS refuses one of its own headers that is not signed."""
    window = 15

    def sign(self, request: Request, stamp: Stamp) -> Request:
        moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(stamp.at))
        body_hash, scope = _hash(request.body), (moment[:8], self.region, self.service, "aws4_request")
        headers = {"content-type": request.media_type} if request.media_type else {}
        headers |= {**self.common_headers(), **request.headers, "host": stamp.host, "x-amz-date": moment}
        headers |= {"x-amz-security-token": self.token} if self.token else {}
        headers |= {"x-amz-content-sha256": body_hash} if self.service == "s3" else {}
        names = sorted(
            name for name in headers if name in ("host", "content-type") or name.startswith("x-amz")
        )
        request = request.with_headers(headers | {name: " ".join(headers[name].split()) for name in names})
        pairs = sorted((_encoded(name), _encoded(value)) for name, value in request.query)
        query = "&".join(map("=".join, pairs))
        canonical = canonical_request(request, self._path(stamp.path), query, names, body_hash)
        text = "\n".join((ALGORITHM, moment, "/".join(scope), _hash(canonical.encode())))
        signature = reduce(
            lambda key, part: hmac.digest(key, part.encode(), "sha256"),
            (*scope, text),
            f"AWS4{stamp.secret}".encode(),
        )
        credential = f"Credential={stamp.key_id}/{'/'.join(scope)}"
        authorization = (
            f"{ALGORITHM} {credential}, SignedHeaders={';'.join(names)}, Signature={signature.hex()}"
        )
        return request.with_headers({"authorization": authorization})

    def _path(self, path: str) -> str:
        if self.service == "s3":
            return path
        normal = posixpath.normpath("/" + path.lstrip("/"))
        return quote(normal + "/" * (path.endswith("/") and normal != "/"))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _encoded(text: str) -> str:
    return quote(text, safe="", errors="replace")
