"""Bad credentials, made from good ones. Nothing ever renews them."""

import base64
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from conformance.history.messages import Request
from conformance.history.redaction import Redactor
from conformance.transport.credentials import Credentials, Fixed, basic_token

MAX_PARTS = 4
_ALTERED = "with its middle character changed"


def damaged(credentials: Credentials, redactor: Redactor) -> dict[str, Credentials]:
    """Each way to be wrong, by name. A name is stable between runs."""
    if forgeries := credentials.forged(partial(_forged, redactor)):
        return {"absent": Credentials(), **forgeries}
    good = credentials.apply(Request("GET", "/"))
    values = [*good.headers.values(), *(value for _, value in good.query)]

    def changed(change: Callable[[str], str], how: str | None = None) -> Fixed:
        """Without `how`, nothing of the real credential is left in it."""

        def one(name: str, value: str) -> str:
            if name == "cookie":
                # Only one of them may be the session's, so each must be wrong.
                cookies = (each.strip().partition("=") for each in value.split(";"))
                return "; ".join(f"{cookie}={one('', own)}" for cookie, _, own in cookies)
            scheme, token = _split(value)
            basic = scheme.lower() == "basic "
            bad = _in_basic(token, change) if basic else change(token)
            if how is None:
                redactor.add_harmless_value(bad)
            elif redactor.is_secret_header(name) or redactor.text(value) != value:
                redactor.add_made_up(bad, token, f"user and password each {how}" if basic else how)
            return (scheme + bad).strip()

        return Fixed(_each(good.headers, one), _each(dict(good.query), one))

    ways: dict[str, Credentials] = {
        "absent": Credentials(),
        "empty": changed(lambda _: ""),
        "cut short": changed(lambda token: token[: len(token) // 2], "cut to its first half"),
        "not a token": changed(lambda _: "%%%..é"),
    }
    parts = min(MAX_PARTS, max((len(_split(value)[1].split(".")) for value in values), default=0))
    for part in range(parts):
        place = f"part {part + 1}"
        altered = f"with the middle character of {place} changed" if parts > 1 else _ALTERED
        ways[f"{place} altered"] = changed(_in_part(part, _altered), altered)
        if parts > 1:
            ways[f"{place} undecodable"] = changed(
                _in_part(part, lambda text: "!" + text[::-1][:5]),
                f"with {place} replaced by ! and its last five characters backwards",
            )
    if "authorization" in good.headers:
        ways["unknown scheme"] = Fixed({"authorization": "Token x"})
        redactor.add_harmless_value("Token x")
        if good.headers["authorization"].lower().startswith("basic "):
            ways["not base64"] = Fixed({"authorization": "Basic %%%"})
            redactor.add_harmless_value("Basic %%%")
    return ways


def _forged(redactor: Redactor, key: str) -> str:
    redactor.add_made_up(bad := _altered(key), key, _ALTERED)
    return bad


def _each(values: Mapping[str, str], change: Callable[[str, str], str]) -> dict[str, str]:
    return {name: change(name, value) for name, value in values.items()}


def _split(value: str) -> tuple[str, str]:
    scheme = re.match(r"[A-Za-z][\w-]* +", value)
    return (scheme[0], value[scheme.end() :]) if scheme else ("", value)


def _in_basic(token: str, change: Callable[[str], str]) -> str:
    with suppress(ValueError):
        user, _, password = base64.b64decode(token).decode().partition(":")
        # Some APIs put the key in the user name and take any password.
        if change(token):
            return basic_token(change(user), change(password) if password else "")
    return change(token)


def _in_part(index: int, change: Callable[[str], str]) -> Callable[[str], str]:
    def apply(token: str) -> str:
        parts = token.split(".")
        parts[index % len(parts)] = change(parts[index % len(parts)])
        return ".".join(parts)

    return apply


def _altered(text: str) -> str:
    # Not the last character, whose spare bits base64 ignores.
    at = len(text) // 2
    return text[:at] + ("b" if text[at : at + 1].lower() == "a" else "a") + text[at + 1 :]
