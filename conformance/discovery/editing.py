"""Adding settings to a target file, and leaving every line of the user's as it is.

TOML lets a table be written in several ways, so each edit is tried and kept only if it reads back as meant.
"""

import copy
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from conformance.discovery.lines import Line
from conformance.discovery.notes import Path
from conformance.drafting import toml
from conformance.spec.partial import is_open
from conformance.spec.placeholders import leaves, map_strings

_HEADING = re.compile(r"\s*\[")


class Editor:
    def __init__(self, text: str) -> None:
        self._lines = text.replace("\r\n", "\n").rstrip("\n").split("\n")
        self._ending = "\r\n" if "\r\n" in text else "\n"
        self._document = tomllib.loads(text)
        self._added: set[str] = set()
        """The offers, which are comments but stay with the settings before them."""

    @property
    def text(self) -> str:
        return self._ending.join([*self._lines, ""])

    def remark(self, remarks: Sequence[str]) -> None:
        self._lines += ["", *map(toml.comment, remarks)] if remarks else []

    def drop_open(self, table: Path) -> None:
        """Comment out what a draft has left to be filled in."""
        for at, value in list(leaves(_at(self._document, table), table)):
            if is_open(value):
                wanted = copy.deepcopy(self._document)
                del _at(wanted, at[:-1])[at[-1]]
                edits = (
                    _with(self._lines, n, 1, f"# {line}")
                    for n, line in enumerate(self._lines)
                    if "TODO:" in line
                )
                self._apply(edits, wanted)

    def add(self, line: Line) -> None:
        path, value = (
            (*line.table, *line.setting),
            map_strings(line.value, lambda text, _: toml.literal(text)),
        )
        if isinstance(name := _at(self._document, line.table), str):
            self._spell_out(line.table, name)
        wanted = copy.deepcopy(self._document)
        # An offer stands beside the line that it would replace, so it is placed as a setting of another name.
        placed = (*path[:-1], f"{path[-1]}-offered") if line.offered else path
        _table(wanted, placed[:-1])[placed[-1]] = value
        edits = self._insertions(line, placed, value)
        if not self._apply(edits, wanted):
            self._lines.append(
                toml.comment(toml.line(toml.key(*path), value, f"add this by hand: {line.remark}"))
            )
        elif line.offered:
            at = next(n for n, each in enumerate(self._lines) if placed[-1] in each)
            self._lines[at] = "# " + self._lines[at].replace(placed[-1], path[-1], 1)
            self._added.add(self._lines[at])
            self._document = tomllib.loads("\n".join(self._lines))

    def _spell_out(self, table: Path, name: str) -> None:
        """`contract = "name"` leaves no room for another setting."""
        wanted = copy.deepcopy(self._document)
        _at(wanted, table[:-1])[table[-1]] = {"extends": name}
        short = re.compile(r"""(contract["']?)(\s*=)""")
        edits = (
            _with(self._lines, n, 1, short.sub(r"\1.extends\2", line, 1))
            for n, line in enumerate(self._lines)
            if short.search(line)
        )
        self._apply(edits, wanted)

    def _insertions(self, line: Line, path: Path, value: Any) -> Iterator[list[str]]:
        lines, headings = self._lines, dict(self._headings())
        for depth in range(len(path) - 1, -1, -1):
            written = toml.line(toml.key(*path[depth:]), value, line.remark)
            if path[:depth] in headings and (
                depth >= len(line.table) or _at(self._document, line.table) is not None
            ):
                yield _with(lines, self._end_of(headings[path[:depth]]), 0, written)
            if depth == len(line.table) and path[:depth] not in headings:
                yield [*lines, "", f"[{toml.key(*line.table)}]", written]
        # All that is left is a table in braces, which has no room for a comment of its own.
        for depth in range(len(path) - 1, 0, -1) if not line.offered else ():
            opening = re.compile(rf"""{re.escape(path[depth - 1])}["']?\s*=\s*\{{(\s*\}})?""")
            for n, found in ((n, found) for n, each in enumerate(lines) for found in opening.finditer(each)):
                member = toml.line(toml.key(*path[depth:]), value)
                start = found.start(1) if found[1] else found.end()
                edited = f"{lines[n][:start]} {member}{' ' if found[1] else ','}{lines[n][start:]}"
                yield _with(lines, n, 1, toml.comment(f"{toml.key(*line.setting)}: {line.remark}"), edited)

    def _headings(self) -> Iterator[tuple[Path, int]]:
        yield (), -1
        for n, line in enumerate(self._lines):
            with suppress(tomllib.TOMLDecodeError):
                if _HEADING.match(line) and not line.lstrip().startswith("[["):
                    (at, _), *_ = leaves(tomllib.loads(f"{line}\nmark = 0"))
                    yield tuple(map(str, at[:-1])), n

    def _end_of(self, heading: int) -> int:
        """After the last setting under a heading. Comments that follow it belong to the next."""
        end = next(
            (n for n in range(heading + 1, len(self._lines)) if _HEADING.match(self._lines[n])),
            len(self._lines),
        )
        while (
            end > heading + 1
            and self._lines[end - 1] not in self._added
            and self._lines[end - 1].strip()[:1] in ("", "#")
        ):
            end -= 1
        return end

    def _apply(self, edits: Iterator[list[str]], wanted: dict[str, Any]) -> bool:
        for lines in edits:
            with suppress(tomllib.TOMLDecodeError):
                if dict(leaves(document := tomllib.loads("\n".join(lines)))) == dict(leaves(wanted)):
                    self._lines, self._document = lines, document
                    return True
        return False


def _with(lines: list[str], at: int, replaced: int, *new: str) -> list[str]:
    return [*lines[:at], *new, *lines[at + replaced :]]


def _at(document: Any, path: Sequence[Any]) -> Any:
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _table(document: dict[str, Any], path: Path) -> dict[str, Any]:
    for name in path:
        document = document.setdefault(name, {})
    return document
