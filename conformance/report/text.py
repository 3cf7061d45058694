"""Making text from a server safe to show, and short."""

import re
from collections.abc import Iterable

# Controls other than tab and line feed, invisible and direction-changing marks, and what XML forbids.
UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069"
    r"\ud800-\udfff\ufeff\ufffe\uffff]"
)


def visible(text: str) -> str:
    """The text with each character that could act on a terminal or a page written as its escape."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, limit: int = 2000) -> str:
    line = visible(re.sub(r"[ \t\r]*\n\s*", " ", text[:limit]))
    return line if len(text) <= limit else f"{line}… ({len(text) - limit} more characters)"


def some(names: Iterable[str], limit: int = 6) -> str:
    """The first few distinct names, and how many others there are."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= limit + 1:
        return ", ".join(distinct)
    return f"{', '.join(distinct[:limit])} and {len(distinct) - limit} more"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
