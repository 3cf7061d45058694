"""Keeping credentials and issued secrets out of everything that is shown or stored."""

import base64
import html
import json
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

HIDDEN = "‹redacted›"
# Anything shorter would hide ordinary words and numbers.
MIN_LENGTH = 4
DISTINCTIVE_LENGTH = 8
# So long a piece of a credential is hidden even without the rest.
PIECE_LENGTH = 12
SECRET_NAME = re.compile(
    r"secret|passw|pwd|credential(?!s)|authorization|cookie|signature$|session|(?:api|private|access)[-_]?key$"
    r"|^(?!.*(?:client|idempoten|next|page)).*token$",
    re.IGNORECASE,
)
_FIELDS = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,64})(?:\\?["']\s{0,8}:\s{0,8}\\?["'](?P<quoted>(?:[^"\\]|\\[^"])*+(?:\\"[^",}]*+)*+)"""
    r"""|=(?P<form>[^&\s"'<]++)|>(?P<xml>[^<]++)</)"""
)


class Redactor:
    def __init__(self) -> None:
        self._variables: dict[str, str] = {}
        self._forms: set[str] = set()
        self._pieces: set[str] = set()
        self._credentials: set[str] = set()
        self._secrets: set[str] = set()
        self._by_start: dict[str, set[str]] = {}
        self._field_names: set[str] = set()
        self._lock = threading.Lock()

    @property
    def variables(self) -> list[str]:
        with self._lock:
            return sorted(set(self._variables.values()))

    def add_credential(self, value: str, variable: str | None = None) -> None:
        """Hide a credential of the user's. Whole, it is shown as its variable."""
        if len(value) < MIN_LENGTH or value in self._credentials:
            return
        self.add_secret(value, variable)
        with self._lock:
            self._credentials.add(value)
            self._forms.update(_forms(value))

    def add_secret(self, value: str, variable: str | None = None) -> None:
        """Hide this value, its encodings and its pieces."""
        if len(value) >= MIN_LENGTH and value not in self._secrets:
            forms = set(_forms(value))
            with self._lock:
                self._pieces.update(_pieces(forms))
                self._index(forms)
                self._secrets.add(value)
                if variable:
                    self._variables[value] = re.sub(r"\W", "_", variable, flags=re.ASCII)

    def add_issued(self, value: str) -> None:
        """Hide this exact value. Cheap enough for every secret that a target makes."""
        if len(value) >= MIN_LENGTH:
            with self._lock:
                self._index([value])

    def _index(self, forms: Iterable[str]) -> None:
        for form in forms:
            self._by_start.setdefault(form[:MIN_LENGTH], set()).add(form)

    def add_field(self, name: str) -> None:
        """Hide every value under this name, so also the secrets of objects made by others."""
        self._field_names.add(name.lower())

    def finds_credential(self, text: str) -> bool:
        with self._lock:
            return any(len(form) >= DISTINCTIVE_LENGTH and form in text for form in self._forms)

    @staticmethod
    def shows(secret: str, text: str) -> bool:
        """Whether a text holds a secret, plainly or encoded."""
        return any(
            form in text for form in _forms(secret) if len(form) >= min(len(secret), DISTINCTIVE_LENGTH)
        )

    def text(self, text: str) -> str:
        with self._lock:
            spans = [
                (at, at + len(form))
                for at in range(len(text))
                for form in self._by_start.get(text[at : at + MIN_LENGTH], ())
                if text.startswith(form, at) and not _is_part_of_a_word(text, at, form)
            ]
            spans += [
                (at, at + PIECE_LENGTH)
                for at in range(len(text) - PIECE_LENGTH + 1)
                if text[at : at + PIECE_LENGTH] in self._pieces
            ]
        spans += self._secret_fields(text)
        parts, end = [], 0
        for start, stop in _merged(spans):
            variable = self._variables.get(text[start:stop])
            parts += [text[end:start], f"‹{variable}›" if variable else HIDDEN]
            end = stop
        return "".join(parts) + text[end:]

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {self.text(name): self._header(name, value) for name, value in headers.items()}

    def _header(self, name: str, value: str) -> str:
        shown = self.text(value)
        only_known = re.fullmatch(r"(?:Bearer|Basic|Token)? ?(?:‹\w+›)?", shown)
        return HIDDEN if self._is_secret(name) and not only_known else shown

    def _is_secret(self, name: str) -> bool:
        return name.lower() in self._field_names or SECRET_NAME.search(name) is not None

    def _secret_fields(self, text: str) -> Iterator[tuple[int, int]]:
        at = 0
        while found := _FIELDS.search(text, at):
            start, stop = found.span(found.lastgroup or 0)
            secret = self._is_secret(found["name"]) and stop > start
            if secret:
                yield start, stop
            # An ordinary value may itself hold fields, as an echoed request does.
            at = stop if secret else start


def _forms(value: str) -> Iterator[str]:
    raw = value.encode(errors="replace")
    yield from (value, value.lower(), value.upper(), html.escape(value), raw.hex(), raw.hex().upper())
    yield from (quote(raw, safe=""), quote(raw), quote_plus(raw), quote(quote(raw, safe=""), safe=""))
    escaped = json.dumps(value)[1:-1]
    yield from (escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1], raw.decode("latin-1"))
    for shift in range(3):
        # Inside a longer base64 text, the characters at either end depend on the neighbours.
        encoded = base64.b64encode(b"\0" * shift + raw).decode()
        core = encoded[(shift * 4 + 2) // 3 : (shift + len(raw)) * 4 // 3]
        if len(core) >= DISTINCTIVE_LENGTH:
            yield from (core, core.replace("+", "-").replace("/", "_"))


def _pieces(forms: Iterable[str]) -> Iterator[str]:
    return (form[at : at + PIECE_LENGTH] for form in forms for at in range(len(form) - PIECE_LENGTH + 1))


def _is_part_of_a_word(text: str, at: int, form: str) -> bool:
    end = at + len(form)
    return len(form) < DISTINCTIVE_LENGTH and (text[at - 1 : at].isalnum() or text[end : end + 1].isalnum())


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged
