"""Telling from a name, or from the look of a value, that it may be a secret. No verdict rests on this."""

import re
from functools import lru_cache

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET = re.compile(
    r"secret|passw|passphrase|passcode|pwd|credential|authorization|cookie|session|token(?!iz)|signature$"
    r"|(?:api|app|private|access|account|auth|admin|client|consumer|master|root|shared|signing|encryption"
    r"|license|licence|subscription|service|integration|routing|webhook|hmac|ssh)_?key"
    r"|connection_?string|(?:recovery|backup)_?code|(?:^|_)(?:auth|bearer|jwt|otp|totp|pass|pin|pw|psk|sig)$"
)
# What says something about a secret, or only has a name like one.
_NO_SECRET = re.compile(
    r"(?:^|_)(?:next|page|continuation|pagination)_?token$|idempoten\w*(?:token|key)$|^access_control_"
    r"|_(?:type|count|length|ttl|at|in|endpoint|expiry|enabled|required)$"
)
_DESCRIBES_THE_REQUEST = re.compile(
    r"^(?:accept\w*|content_type|content_language|host|user_agent|prefer|cache_control|x_requested_with)$"
    r"|(?:^|_)(?:version|tenant|org|organi[sz]ation|account|project|workspace|namespace|region|locale"
    r"|env|environment|format)(?:_id|_name)?$"
)
_DATE_OR_MEDIA_TYPE = re.compile(r"\d{4}-\d\d-\d\d|(?:application|text)/[a-z.+-]+|true|false")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def _spelled(name: str) -> str:
    return "_".join(_WORDS.findall(name)).lower()


@lru_cache(4096)
def is_secret_name(name: str) -> bool:
    spelled = _spelled(name)
    return bool(_SECRET.search(spelled)) and not _NO_SECRET.search(spelled)


def is_secret_variable(name: str) -> bool:
    return is_secret_name(name) or name.upper().endswith("KEY")


def names_a_place(name: str) -> bool:
    """Such as TOKEN_URL, whose value shares most of itself with ordinary addresses."""
    return _spelled(name).endswith(("url", "uri", "path", "file", "host"))


@lru_cache(4096)
def is_secret_header(name: str) -> bool:
    spelled = _spelled(name)
    likely = spelled.endswith(("key", "authentication")) or "auth" in spelled.split("_")
    return is_secret_name(name) or (likely and not _NO_SECRET.search(spelled))


def is_harmless(name: str, value: str) -> bool:
    """Whether a header or a query parameter is known to be no secret. When in doubt, it is one."""
    if is_secret_header(name):
        return False
    spelled = _spelled(name)
    if _DESCRIBES_THE_REQUEST.search(spelled):
        identifies = spelled.endswith("_id") and (value.isdigit() or _UUID.fullmatch(value))
        return bool(identifies) or not (looks_random(value) or is_secret_name(value))
    return bool(_DATE_OR_MEDIA_TYPE.fullmatch(value))


def looks_random(value: str) -> bool:
    """Whether it holds a run of characters that is unlike a word, a date or a version."""
    return bool(_UUID.search(value)) or any(
        len(run) >= 20
        or len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]", run)) >= 3
        or (len(run) >= 12 and not run.isalpha())
        for run in re.findall(r"[A-Za-z0-9]{6,}", value)
    )
