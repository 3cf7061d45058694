"""Whether the answer about a hidden thing can be told from the answer about an absent one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import TYPE_CHECKING
from urllib.parse import quote

from conformance.driver.violations import Violation
from conformance.errors import NoEvidence
from conformance.spec.placeholders import leaves

if TYPE_CHECKING:
    from conformance.driver.resource import ResourceDriver
    from conformance.driver.responses import Response

# A value that is random, however unevenly, passes this by chance about twice in a million comparisons.
ROUNDS = 11
CONVICTING_ROUNDS = 8
_UNMISTAKABLE_LENGTH = 8
# These describe the connection or, with a body to compare, repeat what it says.
_IGNORED_HEADERS = ("connection", "keep-alive", "transfer-encoding", "content-length")
_LENGTH = "the header content-length"
_LAYOUT = "the body's layout"
_KEYS_AND_VALUES = re.compile(r'"(?:[^"\\]|\\.)*+"(?P<key>\s*:)?|\d+|(?<=>)[^<]+')
_WORDS = re.compile(r"[A-Za-z0-9]+|[^A-Za-z0-9]")

Ask = Callable[[], tuple["Response", Iterable[object]]]
"""Sends a request, and gives the names in it that the answer may echo."""


class _Sample:
    """An answer as named texts, such as one header or one field."""

    def __init__(self, ask: Ask) -> None:
        self.answer, given = ask()
        exchange, names = self.answer.exchange, [str(name) for name in given]
        if self.answer.unauthorized and self.answer.in_doubt:
            raise NoEvidence(f"the credentials of {self.answer.actor} are refused")
        echoes = {form for name in names for form in (name, quote(name, safe=""))} | {
            self.answer.correlation or ""
        }
        self._echoes = sorted(echoes - {""}, key=len, reverse=True)
        self.names_length = sum(map(len, names))
        self.texts = {"the status": str(exchange.status)}
        places = {
            f"the body's {'.'.join(map(str, at)) or 'text'}": (at, leaf) for at, leaf in leaves(exchange.body)
        }
        self.texts |= {name: str(leaf)[:10_000] for name, (_, leaf) in places.items()}
        self._keys = {name: [key for key in at if isinstance(key, str)] for name, (at, _) in places.items()}
        self.texts |= {
            f"the header {name}": value
            for name, value in exchange.headers.items()
            if name not in _IGNORED_HEADERS
        }
        if exchange.method == "HEAD":
            self.texts[_LENGTH] = exchange.headers.get("content-length", "")
        if not isinstance(exchange.body, str):
            layout = _KEYS_AND_VALUES.sub(
                lambda found: found[0] if found["key"] else "*", exchange.text[:10_000]
            )
            self.texts[_LAYOUT] = layout

    def may_name(self, name: str, driver: ResourceDriver) -> bool:
        """The keys of a body can be the names of other people's objects."""
        return driver.may_show(self._keys.get(name, []), self.answer)

    def quoted(self, name: str, driver: ResourceDriver) -> str:
        shown = list(self._keys.values()) if name == _LAYOUT else self.texts.get(name)
        return driver.quote(shown, self.answer, (self.without_echoes(name) or "(nothing)")[:200])

    def echoes_in(self, name: str) -> bool:
        return self.without_echoes(name) != self.texts.get(name)

    def without_echoes(self, name: str) -> str | None:
        text = self.texts.get(name)
        for echo in self._echoes if text else ():
            assert text is not None
            # A short name, such as 7, is an echo only where it stands alone.
            if len(echo) >= _UNMISTAKABLE_LENGTH:
                text = text.replace(echo, "*")
            elif echo in text:
                text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(echo)}(?![A-Za-z0-9])", "*", text)
        return text


def expect_alike(driver: ResourceDriver, hidden: Ask, absent: Ask, what: str) -> None:
    """Set aside only what also varies between absent things."""
    absents: list[_Sample] = []
    hiddens: list[_Sample] = []
    for rounds in range(1, ROUNDS + 1):
        # The hidden one is asked in the middle, so that a clock's tick falls between the other two as well.
        absents.append(_Sample(absent))
        hiddens.append(_Sample(hidden))
        absents.append(_Sample(absent))
        differences = [(sample, _telling(sample, absents)) for sample in hiddens]
        counts = Counter(name for _, names in differences for name in names)
        if not counts or counts.most_common(1)[0][1] + ROUNDS - rounds < CONVICTING_ROUNDS:
            return
        name, count = counts.most_common(1)[0]
        # A status or a key is never noise, so it needs no confirming.
        outcomes = {(sample.answer.status, sample.answer.error_key) for sample in absents}
        plain = len(outcomes) == 1 and (hiddens[0].answer.status, hiddens[0].answer.error_key) not in outcomes
        if plain or count >= CONVICTING_ROUNDS:
            sample = next(sample for sample, names in differences if name in names)
            one, other = (each.quoted(name, driver) for each in (sample, absents[0]))
            place = name if all(each.may_name(name, driver) for each in (sample, absents[0])) else "the body"
            raise Violation(
                f"{what} gives it away in {place}: {one} if hidden, {other} if absent",
                [sample.answer, absents[0].answer],
            )


def _telling(hidden: _Sample, absents: list[_Sample]) -> list[str]:
    """A short id also turns up by chance, as in a date, so a text must stand out with and without echoes."""
    return [
        name
        for name in dict.fromkeys([*hidden.texts, *absents[0].texts])
        if (name != _LENGTH or hidden.names_length == absents[0].names_length)
        and (
            _stands_out(hidden.texts.get(name), [each.texts.get(name) for each in absents])
            or _lacks_echo(name, hidden, absents)
        )
        and _stands_out(hidden.without_echoes(name), [each.without_echoes(name) for each in absents])
    ]


def _lacks_echo(name: str, hidden: _Sample, absents: list[_Sample]) -> bool:
    """Where absent answers echo what was asked for, the hidden one shows something else."""
    return not hidden.echoes_in(name) and all(each.echoes_in(name) for each in absents)


def _stands_out(hidden: str | None, absents: list[str | None]) -> bool:
    if hidden in absents:
        return False
    present = [_WORDS.findall(text) for text in absents if text is not None]
    if hidden is None or not present:
        return True
    words = _WORDS.findall(hidden)
    if len({len(each) for each in present}) == 1:
        columns = zip(words, *present, strict=False)
        return len(words) != len(present[0]) or any(
            len(set(column)) == 1 and word != column[0] for word, *column in columns
        )
    # A random token splits into a varying number of words, but what surrounds it must still agree.
    return _starts_otherwise(words, present) or _starts_otherwise(
        words[::-1], [each[::-1] for each in present]
    )


def _starts_otherwise(words: list[str], others: list[list[str]]) -> bool:
    shared = [
        column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*others, strict=False))
    ]
    return words[: len(shared)] != shared
