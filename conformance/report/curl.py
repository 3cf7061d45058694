"""Exchanges as POSIX shell lines. A credential becomes a variable; all else stays quoted text."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

from conformance.history.delivery import COMMAND
from conformance.report.model import ShownExchange
from conformance.report.text import UNSAFE

_STAND_IN = r"‹([A-Za-z_][A-Za-z0-9_]*)›"
_SPECIAL = re.compile(f"{_STAND_IN}|(?:{UNSAFE.pattern})+")
# Anything else cannot have been sent, and a leading @ would make curl read a file.
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+")


def script(exchanges: Iterable[ShownExchange], variables: Collection[str]) -> str:
    """What the callers sent, in order; the requests of a race start together."""
    lines: list[str] = []
    sent = (exchange for exchange in exchanges if exchange.side == "caller" and exchange.method != COMMAND)
    for raced, neighbours in groupby(sent, lambda exchange: exchange.raced):
        commands = [command(exchange, variables) for exchange in neighbours]
        lines += [*(f"{line} &" for line in commands), "wait"] if raced else commands
    return "\n".join(lines)


def command(exchange: ShownExchange, variables: Collection[str]) -> str:
    words = ["curl", "-isSg", "--path-as-is"]
    words += ["--head"] if exchange.method == "HEAD" else ["-X", _quoted(exchange.method, ())]
    words += ["--url", _quoted(exchange.url, variables)]
    for header in _headers(exchange):
        words += ["-H", _quoted(header, variables)]
    if any(
        name.lower() == "accept-encoding" and v != "identity" for name, v in exchange.request_headers.items()
    ):
        words.append("--compressed")
    if "\0" in exchange.request_body:
        # No argument can hold a NUL.
        parts = [_quoted(part, variables) for part in exchange.request_body.split("\0")]
        layout = r"\000".join(["%s"] * len(parts))
        words = ["printf", f"'{layout}'", *parts, "|", *words, "--data-binary", "@-"]
    elif exchange.request_body:
        words += ["--data-raw", _quoted(exchange.request_body, variables)]
    return " ".join(words)


def variables_in(exchanges: Iterable[ShownExchange], variables: Collection[str]) -> dict[str, bool]:
    """The variables that the script reads, and whether each is a Basic credential."""
    texts = [
        text for sent in exchanges for text in (sent.url, sent.request_body, *sent.request_headers.values())
    ]
    names = (name for text in texts for name in re.findall(_STAND_IN, text) if name in variables)
    return {name: f"Basic ‹{name}›" in texts for name in dict.fromkeys(names)}


def _headers(exchange: ShownExchange) -> Iterator[str]:
    for name, value in exchange.request_headers.items():
        left_to_curl = (
            name.lower() in ("connection", "transfer-encoding")
            or (name.lower() == "host" and f"://{value}/" in exchange.url)
            or (name.lower() == "content-length" and value != "0")
        )
        if _HEADER_NAME.fullmatch(name) and not left_to_curl:
            yield f"{name}: {value}" if value.strip() else f"{name};"
    if exchange.request_body and "content-type" not in map(str.lower, exchange.request_headers):
        yield "Content-Type:"  # or curl would call it a form


def _quoted(text: str, variables: Collection[str]) -> str:
    """One shell word. Invisible characters are spelt out, so that copying from a page keeps them."""
    word, done = [], 0
    for found in _SPECIAL.finditer(text):
        if found[1] and found[1] not in variables:
            continue
        octal = "".join(f"\\{byte:03o}" for byte in found[0].encode(errors="surrogatepass"))
        word += [
            _literal(text[done : found.start()]),
            f'"${found[1]}"' if found[1] else f"\"$(printf '{octal}')\"",
        ]
        done = found.end()
    return "".join([*word, _literal(text[done:])]) or "''"


def _literal(text: str) -> str:
    return shlex.quote(text) if text else ""
