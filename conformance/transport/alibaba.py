"""Alibaba Cloud's two request signatures."""

import base64
import hashlib
import hmac
import time
from dataclasses import replace
from urllib.parse import quote

from conformance.history.messages import Request, encode_pairs

V3_ALGORITHM = "ACS3-HMAC-SHA256"


def timestamp(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))


def sign_v1(request: Request, *, key_id: str, secret: str, nonce: str, at: float) -> Request:
    request = request.with_query(
        {
            "AccessKeyId": key_id,
            "SignatureMethod": "HMAC-SHA1",
            "SignatureVersion": "1.0",
            "SignatureNonce": nonce,
            "Timestamp": timestamp(at),
        }
    )
    canonical = encode_pairs(tuple(sorted((*request.query, *(request.form or ())))))
    text = f"{request.method}&%2F&{quote(canonical, safe='')}"
    signature = hmac.digest(f"{secret}&".encode(), text.encode(), "sha1")
    return request.with_query({"Signature": base64.b64encode(signature).decode()})


def sign_v3(
    request: Request, *, key_id: str, secret: str, nonce: str, at: float, host: str, path: str
) -> Request:
    in_headers = {"Action": "x-acs-action", "Version": "x-acs-version"}
    moved = {
        in_headers[name]: value
        for name, value in (*request.query, *(request.form or ()))
        if name in in_headers
    }
    request = replace(
        request,
        query=tuple(pair for pair in request.query if pair[0] not in in_headers),
        form=request.form and tuple(pair for pair in request.form if pair[0] not in in_headers),
    )
    body_hash = hashlib.sha256(request.body).hexdigest()
    request = request.with_headers(
        ({"content-type": request.media_type} if request.media_type else {})
        | dict(request.headers)
        | moved
        | {
            "host": host,
            "x-acs-date": timestamp(at),
            "x-acs-signature-nonce": nonce,
            "x-acs-content-sha256": body_hash,
        }
    )
    names = sorted(
        name for name in request.headers if name in ("host", "content-type") or name.startswith("x-acs-")
    )
    canonical = "\n".join(
        (
            request.method,
            path,
            encode_pairs(tuple(sorted(request.query))),
            "".join(f"{name}:{request.headers[name].strip()}\n" for name in names),
            ";".join(names),
            body_hash,
        )
    )
    text = f"{V3_ALGORITHM}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    signature = hmac.digest(secret.encode(), text.encode(), "sha256").hex()
    authorization = (
        f"{V3_ALGORITHM} Credential={key_id},SignedHeaders={';'.join(names)},Signature={signature}"
    )
    return request.with_headers({"authorization": authorization})
