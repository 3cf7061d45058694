"""From the command line and its small file to the target that is reached through the gateway."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conformance.options import UsageError
from conformance.spec import loading
from conformance.spec.contract import HEADER_NAME
from conformance.spec.operations import Headers, header_text
from conformance.spec.placeholders import escape, map_strings
from conformance.spec.target import Exceptions, check_address

_RESERVED_HEADERS = {
    "authorization": "it carries the callers' own credentials to the origin",
    "content-length": "it belongs to each request",
    "transfer-encoding": "it belongs to each request",
}


class GatewayFile(Exceptions):
    """What `--config` names."""

    headers: Headers = {}


@dataclass(frozen=True)
class Settings:
    via: str
    origin_host: str
    origin_port: int
    stall: float
    recovery: float
    headers: Sequence[str] = ()
    config: str | None = None
    ca: str | None = None
    cert: str | None = None
    key: str | None = None


def through_gateway(reference: loading.Source, settings: Settings) -> loading.Source:
    """Raises UsageError or TargetError."""
    try:
        via = check_address(settings.via)
    except ValueError as error:
        raise UsageError(f"--via: {str(error).replace('under [callers]', 'in --header')}") from None
    own = loading.read(settings.config) if settings.config is not None else loading.Source("gateway", {})
    written = own.validate(GatewayFile).headers
    headers = {name.lower(): value for name, value in (*written.items(), *map(_header, settings.headers))}
    for name in headers.keys() & _RESERVED_HEADERS.keys():
        raise UsageError(f"the header {name.title()} cannot be set, because {_RESERVED_HEADERS[name]}")
    if settings.key and not settings.cert:
        raise UsageError("--key needs --cert")
    files = {"ca": settings.ca, "cert": settings.cert, "key": settings.key}
    document = reference.document | own.document
    document |= {
        "name": f"Gateway at {via}",
        "version": None,
        "base_url": via,
        "replicas": [],
        "headers": headers,
        "tls": {name: str(Path(path).absolute()) for name, path in files.items() if path},
        "controls": _straight_to(reference.document["base_url"], reference.document["controls"]),
        "timeouts": reference.document["timeouts"] | {"request": 30 + settings.stall},
    }
    return loading.Source(own.path, document, own.variables)


def _header(line: str) -> tuple[str, str]:
    """The line is never quoted, since it holds a secret."""
    name, colon, value = (part.strip() for part in line.partition(":"))
    if not (colon and value and HEADER_NAME.fullmatch(name)):
        raise UsageError("--header: write a name, a colon and a value, as in 'X-Api-Key: value'")
    try:
        return name, escape(header_text(value))
    except ValueError as error:
        raise UsageError(f"--header: {error}") from None


def _straight_to(url: str, controls: dict[str, Any]) -> Any:
    return map_strings(
        controls,
        lambda text, location: text.replace(" ", f" {url}", 1) if location[-1] == "request" else text,
    )
