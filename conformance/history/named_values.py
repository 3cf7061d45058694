"""Finding the values of named fields in any text: JSON, XML, a form, an address, or a quotation of one.

The text may be cut short or malformed, so nothing here parses it. A value that never ends takes the rest.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

_NAMES = re.compile(
    r"""["'](?:name|key|Name|Key)\\{0,7}["']\s{0,8}:\s{0,8}\\{0,7}["'](?P<pair>[\w.-]{1,100}+)"""
    r"""\\{0,7}["'],\s{0,80}\\{0,7}["'][Vv]alue(?P<pair_escape>\\{0,7})["']\s{0,8}:\s*+"""
    r"""|["'](?P<json>[^"'\\\n=<]{1,100}+)(?P<json_escape>\\{0,7})["']\s{0,80}:\s*+"""
    r"""|<(?P<xml>[\w.:-]{1,100}+)(?=[\s>])"""
    r"""|; name="(?P<part>[^"\n]{1,100}+)"\r?\n(?:[^\r\n]{1,200}+\r?\n){0,3}\r?\n"""
    r"""|\n[ \t]{0,80}+(?P<line>[\w-]{1,100}+):[ \t]++"""
    r"""|://[^\s/:@"'<]{0,200}+:(?P<password>[^\s/"'<]{1,500})@"""
    r"""|=(?P<form>)"""
)
_BEFORE_EQUALS = re.compile(r"[\w.%\[\]-]{0,100}")
_PUNCTUATION = re.compile(r"""(?<!\\)(\\*+)(["'])|[\[\]{}]""")
_OPENING_QUOTE = re.compile(r"""(\\{0,7})(["'])""")
_BARE = re.compile(r"[^\s,\]}]*")
_FORM_VALUE = re.compile(r"""(?:‹[^›]{1,200}›|[^&\s"'<])*+""")
_LINE = re.compile(r"[^\r\n]*")
_TAG = re.compile(r"<(/?)([\w.:-]++)[^<>]*+>")
_NO_VALUE = ("true", "false", "null", "True", "False", "None", "[]", "{}")


class Span(NamedTuple):
    start: int
    stop: int
    quote: str = ""
    """What must surround a text that takes its place, for JSON to stay JSON."""


def named_values(text: str, wanted: Callable[[str], bool]) -> Iterator[Span]:
    """The values under the wanted names, and the password of every address."""
    at = 0
    while found := _NAMES.search(text, at):
        at, span = found.end(), None
        kind = (found.lastgroup or "").removesuffix("_escape")
        if kind == "password":
            span = Span(*found.span(kind))
        elif kind == "form":
            backwards = _BEFORE_EQUALS.match(text[max(0, at - 101) : at - 1][::-1])
            if backwards and wanted(unquote(backwards[0][::-1])):
                span = _quoted(text, at) or _matching(_FORM_VALUE, text, at)
        elif not wanted(found[kind]):
            # The name of a pair may itself be a secret, under a wanted "key".
            span = _of_pair_name(found) if kind == "pair" and wanted(_pair_label(found)) else None
        elif kind == "xml":
            span = _element(text, found.start(), found[kind])
        elif kind in ("part", "line"):
            span = _matching(_LINE, text, at)
        else:
            span = _quoted(text, at) or _unquoted(text, at, found[f"{kind}_escape"])
        if span and span.stop > span.start:
            yield span
            at = max(at, span.stop)


def _pair_label(found: re.Match[str]) -> str:
    return "key" if found[0][1] in "kK" else "name"


def _of_pair_name(found: re.Match[str]) -> Span:
    return Span(*found.span("pair"))


def _matching(pattern: re.Pattern[str], text: str, at: int) -> Span:
    found = pattern.match(text, at)
    return Span(at, found.end() if found else at)


def _quoted(text: str, at: int) -> Span | None:
    opening = _OPENING_QUOTE.match(text, at)
    if not opening:
        return None
    depth = len(opening[1])
    for mark in _PUNCTUATION.finditer(text, opening.end()):
        # Each level of quoting doubles the backslashes, and adds one before a quote.
        if mark[2] == opening[2] and len(mark[1]) % (2 * depth + 2) == depth:
            return Span(opening.end(), mark.end() - depth - 1)
    return Span(opening.end(), len(text))


def _unquoted(text: str, start: int, escape: str) -> Span | None:
    stop = (
        _closing_bracket(text, start)
        if text.startswith(("[", "{"), start)
        else _matching(_BARE, text, start).stop
    )
    return None if text[start:stop] in _NO_VALUE else Span(start, stop, f'{escape}"')


def _closing_bracket(text: str, at: int) -> int:
    depth = 0
    while mark := _PUNCTUATION.search(text, at):
        at = mark.end()
        if mark[2]:
            inner = _quoted(text, mark.start())
            at = inner.stop + len(mark[0]) if inner else at
        elif (depth := depth + (1 if mark[0] in "[{" else -1)) == 0:
            return at
    return len(text)


def _element(text: str, at: int, name: str) -> Span | None:
    """Its content and its attributes."""
    opening = _TAG.match(text, at)
    if not opening:
        return None
    start = opening.end(2) + 1
    if opening[0].endswith("/>"):
        return Span(start, opening.end() - 2)
    after = text[opening.end() : opening.end() + 200]
    if after[:1] in "\"'\\.,) " and "<" not in after:
        return None  # A placeholder in a sentence, as in "send Bearer <token>".
    depth = 1
    for tag in _TAG.finditer(text, opening.end()):
        if tag[2] == name and not tag[0].endswith("/>") and (depth := depth + (-1 if tag[1] else 1)) == 0:
            return Span(start, tag.start())
    return Span(start, len(text))
