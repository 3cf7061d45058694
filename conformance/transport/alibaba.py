"""Alibaba Cloud's two request signatures."""

import base64
import hashlib
import hmac
import time
from dataclasses import replace
from urllib.parse import quote

from conformance.history.messages import Request, encode_pairs
from conformance.transport.signing import Stamp, canonical_request

V3_ALGORITHM = "ACS3-HMAC-SHA256"
_IN_HEADERS = {"Action": "x-acs-action", "Version": "x-acs-version"}


def timestamp(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))


class SignatureV1:
    window = 31

    def sign(self, request: Request, stamp: Stamp) -> Request:
        request = request.with_query(
            {
                "AccessKeyId": stamp.key_id,
                "SignatureMethod": "HMAC-SHA1",
                "SignatureVersion": "1.0",
                "SignatureNonce": stamp.nonce,
                "Timestamp": timestamp(stamp.at),
            }
        )
        canonical = encode_pairs(tuple(sorted((*request.query, *(request.form or ())))))
        text = f"{request.method}&%2F&{quote(canonical, safe='')}"
        signature = hmac.digest(f"{stamp.secret}&".encode(), text.encode(), "sha1")
        return request.with_query({"Signature": base64.b64encode(signature).decode()})


class SignatureV3:
    window = 15

    def sign(self, request: Request, stamp: Stamp) -> Request:
        given = (*request.query, *(request.form or ()))
        moved = {_IN_HEADERS[name]: value for name, value in given if name in _IN_HEADERS}
        request = replace(
            request,
            query=tuple(pair for pair in request.query if pair[0] not in _IN_HEADERS),
            form=request.form and tuple(pair for pair in request.form if pair[0] not in _IN_HEADERS),
        )
        body_hash = hashlib.sha256(request.body).hexdigest()
        request = request.with_headers(
            ({"content-type": request.media_type} if request.media_type else {})
            | dict(request.headers)
            | moved
            | {
                "host": stamp.host,
                "x-acs-date": timestamp(stamp.at),
                "x-acs-signature-nonce": stamp.nonce,
                "x-acs-content-sha256": body_hash,
            }
        )
        names = sorted(
            name for name in request.headers if name in ("host", "content-type") or name.startswith("x-acs-")
        )
        query = encode_pairs(tuple(sorted(request.query)))
        canonical = canonical_request(request, stamp.path, query, names, body_hash)
        text = f"{V3_ALGORITHM}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        signature = hmac.digest(stamp.secret.encode(), text.encode(), "sha256").hex()
        authorization = (
            f"{V3_ALGORITHM} Credential={stamp.key_id},SignedHeaders={';'.join(names)},Signature={signature}"
        )
        return request.with_headers({"authorization": authorization})
