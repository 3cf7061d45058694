"""Finding any of many known values in a text, in time that grows with the text alone."""

import base64
import html
import json
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

# Anything shorter would hide ordinary words and numbers.
MIN_LENGTH = 4
DISTINCTIVE_LENGTH = 8
# So long a piece of a credential is hidden even without the rest.
PIECE_LENGTH = 12
# Wherever a piece lies in a text, a sample taken at one of these steps falls wholly inside it.
_SAMPLE = 8
_STEP = PIECE_LENGTH - _SAMPLE + 1
_FEW = 100


class KnownValues:
    """One thread at a time may add. Any may search meanwhile, since entries are replaced and not changed."""

    def __init__(self) -> None:
        self._pieces: set[str] = set()
        self._samples: set[str] = set()
        self._by_start: dict[str, tuple[str, ...]] = {}
        self._first_short: tuple[str, ...] = ()

    def add(self, value: str) -> None:
        if len(value) < MIN_LENGTH:
            return
        short = len(value) < PIECE_LENGTH
        start = value[: MIN_LENGTH if short else PIECE_LENGTH]
        if value in (alike := self._by_start.get(start, ())):
            return
        self._by_start[start] = (*alike, value)
        if not short:
            self._samples.update([start[at : at + _SAMPLE] for at in range(_STEP)])
        elif len(self._first_short) < _FEW:
            self._first_short += (value,)

    def add_pieces(self, value: str) -> None:
        pieces = {value[at : at + PIECE_LENGTH] for at in range(len(value) - PIECE_LENGTH + 1)}
        # A damaged credential shares nearly all its pieces with the real one.
        for piece in pieces - self._pieces:
            self.add(piece)
        self._pieces |= pieces

    def find(self, text: str) -> list[tuple[int, int]]:
        samples, short = self._samples, self._first_short
        places = [
            (at, PIECE_LENGTH)
            for sampled in range(0, len(text) - _SAMPLE + 1, _STEP)
            if text[sampled : sampled + _SAMPLE] in samples
            for at in range(max(0, sampled - _STEP + 1), sampled + 1)
        ]
        if len(short) == _FEW or any(map(text.__contains__, short)):
            places += [(at, MIN_LENGTH) for at in range(len(text))]
        return [
            (at, at + len(value))
            for at, length in places
            for value in self._by_start.get(text[at : at + length], ())
            if text.startswith(value, at) and not _is_part_of_a_word(text, at, value)
        ]


def _is_part_of_a_word(text: str, at: int, value: str) -> bool:
    end = at + len(value)
    return len(value) < DISTINCTIVE_LENGTH and (text[at - 1 : at].isalnum() or text[end : end + 1].isalnum())


def encodings(value: str) -> Iterator[str]:
    """The forms in which a server may echo a value."""
    raw = value.encode(errors="replace")
    yield from (value, value.lower(), value.upper(), html.escape(value), raw.hex(), raw.hex().upper())
    yield from (quote(raw, safe=""), quote(raw), quote_plus(raw), quote(quote(raw, safe=""), safe=""))
    escaped = json.dumps(value)[1:-1]
    yield from (escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1], raw.decode("latin-1"))
    yield from (json.dumps(value, ensure_ascii=False)[1:-1], html.escape(value, quote=False))
    for shift in range(3):
        # Inside a longer base64 text, the characters at either end depend on the neighbours.
        encoded = base64.b64encode(b"\0" * shift + raw).decode()
        core = encoded[(shift * 4 + 2) // 3 : (shift + len(raw)) * 4 // 3]
        if len(core) >= DISTINCTIVE_LENGTH:
            yield from (core, core.replace("+", "-").replace("/", "_"))
