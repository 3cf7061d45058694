"""Keeping credentials and issued secrets out of everything that is shown or stored."""

import re
import threading
from collections.abc import Mapping
from urllib.parse import quote

from conformance.history.known_values import DISTINCTIVE_LENGTH, MIN_LENGTH, KnownValues, encodings
from conformance.history.named_values import Span, named_values
from conformance.history.secret_names import is_secret_header, is_secret_name

HIDDEN = "‹redacted›"
_SCHEME = re.compile(r"[A-Za-z-]{1,16} +|(?:Bearer|Basic|Token)$")


class Redactor:
    """Hides by value and by a field's name. Redacting a text twice changes nothing more."""

    def __init__(self) -> None:
        self._known = KnownValues()
        self._credentials: set[str] = set()
        self._credential_forms: set[str] = set()
        self._secrets: set[str] = set()
        self._issued: set[str] = set()
        self._variables: set[str] = set()
        self._stand_ins: dict[str, str] = {}
        self._harmless_values = {"", HIDDEN}
        self._secret_fields: set[str] = set()
        self._harmless_fields: set[str] = set()
        self._lock = threading.Lock()

    @property
    def variables(self) -> list[str]:
        with self._lock:
            return sorted(self._variables)

    def add_credential(self, value: str, variable: str | None = None) -> None:
        """Hide a credential of the user's. Whole, it is shown as its variable."""
        if len(value) < MIN_LENGTH or value in self._credentials:
            return
        self.add_secret(value, variable)
        with self._lock:
            self._credentials.add(value)
            self._credential_forms.update(encodings(value))

    def add_secret(self, value: str, variable: str | None = None) -> None:
        """Hide this value, its encodings and its pieces."""
        if len(value) < MIN_LENGTH:
            return
        with self._lock:
            if value not in self._secrets:
                for form in set(encodings(value)):
                    self._known.add(form)
                    self._known.add_pieces(form)
                self._secrets.add(value)
            if variable and value not in self._stand_ins:
                self._variables.add(name := re.sub(r"\W", "_", variable, flags=re.ASCII))
                self._show_as(value, name)

    def add_issued(self, value: str, *, encoded: bool = False) -> None:
        """Hide this whole value. Cheap enough for every secret that a target makes."""
        if len(value) >= MIN_LENGTH and value not in self._issued:
            with self._lock:
                for form in set(encodings(value)) if encoded else (value,):
                    self._known.add(form)
                if encoded:
                    self._issued.add(value)

    def add_made_up(self, value: str, real: str, how: str) -> None:
        """Show what was made from a credential as a description, such as ‹TOKEN, cut to its first half›."""
        if value and value not in self._stand_ins:
            name = self._stand_ins.get(real, "‹a credential›")[1:-1]
            self.add_secret(value)
            with self._lock:
                self._show_as(value, f"{name}, {how}")

    def _show_as(self, value: str, words: str) -> None:
        self._harmless_values.add(stand_in := f"‹{words}›")
        self._stand_ins |= dict.fromkeys((value, quote(value, safe="", errors="replace")), stand_in)

    def add_harmless_value(self, value: str) -> None:
        """Show this value even under a secret's name."""
        self._harmless_values.update((value, quote(value, safe="")))

    def add_field(self, name: str) -> None:
        """Hide every value under this name, so also one that has not been seen before."""
        self._secret_fields.add(name.lower())

    def add_harmless_field(self, name: str) -> None:
        """This name only sounds like a secret's."""
        self._harmless_fields.add(name.lower())

    def is_harmless_field(self, name: str) -> bool:
        return name.lower() in self._harmless_fields

    def is_secret_field(self, name: str) -> bool:
        lower = name.lower()
        return lower in self._secret_fields or (is_secret_name(name) and lower not in self._harmless_fields)

    def is_secret_header(self, name: str) -> bool:
        return self.is_secret_field(name) or (
            is_secret_header(name) and name.lower() not in self._harmless_fields
        )

    def finds_credential(self, text: str) -> bool:
        with self._lock:
            return any(len(form) >= DISTINCTIVE_LENGTH and form in text for form in self._credential_forms)

    @staticmethod
    def shows(secret: str, text: str) -> bool:
        """Whether a text holds a secret, plainly or encoded."""
        return any(
            form in text for form in encodings(secret) if len(form) >= min(len(secret), DISTINCTIVE_LENGTH)
        )

    def text(self, text: str) -> str:
        spans = [Span(start, stop) for start, stop in self._known.find(text)]
        spans += [
            span
            for span in named_values(text, self.is_secret_field)
            if text[span.start : span.stop] not in self._harmless_values
        ]
        if not spans:
            return text
        parts, end = [], 0
        for start, stop, mark in _merged(spans):
            parts += [text[end:start], mark, self._stand_ins.get(text[start:stop], HIDDEN), mark]
            end = stop
        return "".join(parts) + text[end:]

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {self.text(name): self._header(name, value) for name, value in headers.items()}

    def _header(self, name: str, value: str) -> str:
        if not self.is_secret_header(name):
            return self.text(value)
        if value in self._stand_ins:
            return self._stand_ins[value]
        scheme = found[0] if (found := _SCHEME.match(value)) else ""
        token = value[len(scheme) :]
        if not self._harmless_values.isdisjoint((token, value)) and not self._known.find(token):
            return value
        return self.text(scheme) + self._stand_ins[token] if token in self._stand_ins else HIDDEN


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.stop, not span.quote)):
        if not merged or span.start >= merged[-1].stop:
            merged.append(span)
        elif span.stop > merged[-1].stop:
            merged[-1] = Span(merged[-1].start, span.stop, merged[-1].quote)
    return merged
