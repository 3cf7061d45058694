"""Headers as pairs of a lower-case name and a value."""

from collections.abc import Iterable

_HOP_BY_HOP = frozenset(
    {
        "connection",
        "expect",
        "http2-settings",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)


def end_to_end(pairs: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """Without those that concern only one connection."""
    return tuple(pair for pair in pairs if pair[0] not in _HOP_BY_HOP)


def joined(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """One value for each name: those of a repeated header, with commas between them."""
    table: dict[str, str] = {}
    for name, value in pairs:
        table[name] = f"{table[name]}, {value}" if name in table else value
    return table
