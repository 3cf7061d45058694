"""Cutting a parsed answer down to the run's own objects and the words around them.

A value stays only if there is a reason to show it. The lists of names here decide no verdict.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import Enum, auto
from typing import Any

from conformance.driver.likeness import MARKER, Likeness, plain
from conformance.spec.contract import as_list

LEFT_OUT = "‹not shown›"
_DROPPED: Any = object()
_IDENTIFYING = frozenset({"name", "title", "email", "slug", "login", "username", "displayname", "arn"})
_EXPLAINING = frozenset({"message", "msg", "code", "detail", "reason", "error", "errorcode", "errormessage"})
_ENVELOPE = _EXPLAINING | {
    *("errors", "details", "messages", "errordescription", "status", "statuscode", "type", "success", "ok"),
    *("requestid", "correlationid", "traceid", "field", "param", "loc", "source", "invalidparams"),
    *("violations", "fielderrors", "nonfielderrors", "causes", "stack", "trace", "stacktrace", "traceback"),
}
_COUNTING = re.compile(r"total|count|page|size|limit|offset|more|truncated")
_PAGING = re.compile(r"next|prev|cursor")
_LABEL = frozenset({"key", "value", "tagkey", "tagvalue"})
FIELD_NAME = re.compile(r"[A-Za-z_@#$:.-]+")


class Part(Enum):
    """What a table in an answer is taken to be."""

    OURS = auto()
    REFUSAL = auto()
    RECEIPT = auto()
    """The answer to one of our writes, which does not show whose object it is about."""
    FRAME = auto()
    """What surrounds objects, such as a page of a list, or something unknown."""
    EMBEDDED = auto()
    """Another object, inside one of ours."""
    OTHER = auto()


# Even an empty table or list in these is shown.
_OPEN = (Part.OURS, Part.REFUSAL, Part.RECEIPT)


class Pruning:
    """Of one answer."""

    def __init__(
        self,
        kinds: Sequence[Likeness],
        learnt_fields: Collection[str],
        error_fields: frozenset[str],
        marked: Callable[[str], str],
        request: str,
        *,
        listing: bool,
    ) -> None:
        """`marked` puts MARKER in place of the run's names in a text."""
        self._kinds, self._learnt, self._errors = kinds, {plain(name) for name in learnt_fields}, error_fields
        self._marked, self._request, self._listing = marked, request, listing
        self._ids = frozenset().union(*(kind.ids for kind in kinds))
        self._naming = frozenset().union(*(kind.naming for kind in kinds)) | self._learnt
        self._fields = frozenset().union(*(kind.fields for kind in kinds))
        self._selected = frozenset().union(*(kind.selected for kind in kinds))
        self._found: dict[int, list[dict[str, Any]]] = {}
        self.objects = self.values = 0
        """How many were left out."""

    def of(self, document: Any, part: Part) -> Any:
        """What may be shown of a document, or None."""
        kept = self._value(document, "", part, top=True, in_array=False)
        return None if kept is _DROPPED else kept

    # Whose it is

    def _texts(self, table: dict[str, Any]) -> Iterator[tuple[str, str]]:
        for name, value in table.items():
            for each in as_list(value.get("#text") if isinstance(value, dict) else value):
                if isinstance(each, str):
                    yield name, each

    def _is_named_ours(self, table: dict[str, Any]) -> bool:
        """It shows a marker where and as we send it."""
        for key, text in self._texts(table):
            if MARKER in (value := self._marked(text)):
                name = plain(key)
                forms = [form for kind in self._kinds for field, form in kind.forms if field == name]
                sent_so = forms and (text in self._request or any(form.fullmatch(value) for form in forms))
                # A copy that someone made of our object may have an id that is derived from its name.
                by_id = name in self._ids and not self._is_named_otherwise(table)
                if sent_so or by_id or name in self._learnt:
                    return True
        return False

    def _is_named_otherwise(self, table: dict[str, Any]) -> bool:
        return any(plain(name) in self._naming and isinstance(value, str) for name, value in table.items())

    def _is_ours(self, table: dict[str, Any]) -> bool:
        if self._is_named_ours(table):
            return True
        # A server may keep the marker under a name of its own.
        return not self._is_named_otherwise(table) and any(
            MARKER in (value := self._marked(text))
            and FIELD_NAME.fullmatch(name)
            and isinstance(table[name], str | dict)
            and any(form.fullmatch(value) for kind in self._kinds for _, form in kind.forms)
            for name, text in self._texts(table)
        )

    def _ours_in(self, value: Any) -> list[dict[str, Any]]:
        """The outermost tables that are ours."""
        if not isinstance(value, dict | list):
            return []
        if id(value) not in self._found:
            inner = value.values() if isinstance(value, dict) else value
            own = isinstance(value, dict) and self._is_ours(value)
            self._found[id(value)] = [value] if own else [t for each in inner for t in self._ours_in(each)]  # type: ignore[list-item]
        return self._found[id(value)]

    def _has_id(self, table: dict[str, Any]) -> bool:
        return any(plain(name) in self._ids for name in table)

    def _is_object(self, table: dict[str, Any]) -> bool:
        names = {plain(name) for name in table}
        return bool(names & self._ids or names & self._naming or names & _IDENTIFYING)

    def _is_name(self, value: Any) -> bool:
        return isinstance(value, str) and self._marked(value).rpartition("/")[2] == MARKER

    def _part(self, table: dict[str, Any], name: str, outer: Part, *, top: bool, in_array: bool) -> Part:
        inside = self._ours_in(table)
        if inside and inside[0] is table:
            # Within a stranger's object, a table may merely refer to ours.
            apart = self._has_id(table) and self._is_named_ours(table)
            return Part.OURS if outer is not Part.OTHER or apart else Part.OTHER
        if outer is Part.OTHER or outer is Part.EMBEDDED:
            # Further in, a field that we too have sent is the embedded object's own.
            return (
                Part.EMBEDDED if outer is Part.EMBEDDED and name in self._selected | _ENVELOPE else Part.OTHER
            )
        if outer is Part.REFUSAL:
            return self._part_of_refusal(table, name, top=top)
        if outer is Part.OURS and not (top or inside):
            separate = (in_array or self._is_object(table)) and not set(map(plain, table)) <= _LABEL
            return Part.EMBEDDED if separate else Part.OURS
        if self._is_named_otherwise(table):
            return Part.OTHER
        if inside:
            if self._has_id(table):
                return Part.OTHER if any(map(self._has_id, inside)) else Part.OURS
            holds_list = any(isinstance(each, list) and self._ours_in(each) for each in table.values())
            return Part.FRAME if holds_list or (self._listing and not in_array) else Part.OURS
        if outer is Part.FRAME:
            expected = top or name in self._selected or name in _ENVELOPE
            return Part.FRAME if expected and not (in_array or self._is_object(table)) else Part.OTHER
        return Part.EMBEDDED if in_array else outer

    def _part_of_refusal(self, table: dict[str, Any], name: str, *, top: bool) -> Part:
        names = {plain(key) for key, value in table.items() if not isinstance(value, dict | list)}
        if len(names & (self._ids | self._naming | self._fields) - self._errors - _ENVELOPE) > 1:
            return Part.EMBEDDED if top or names & _EXPLAINING else Part.OTHER
        explains = names & _EXPLAINING and not self._is_object(table)
        return Part.REFUSAL if top or explains or name in _ENVELOPE or name in self._errors else Part.OTHER

    # What stays

    def _value(self, value: Any, name: str, outer: Part, *, top: bool, in_array: bool) -> Any:
        if isinstance(value, dict):
            if "#text" in value and not self._is_object(value) and not top:
                return value if self._shows(name, value["#text"], outer, in_array) else self._drop()
            return self._table(value, name, self._part(value, name, outer, top=top, in_array=in_array), top)
        if isinstance(value, list):
            # Beside one of our names, the others are other people's.
            of_names = name not in self._fields and any(map(self._is_name, value))
            part = Part.OTHER if of_names else outer
            items = [
                each
                if of_names and outer is not Part.OTHER and self._is_name(each)
                else self._value(each, name, part, top=top and outer is Part.REFUSAL, in_array=True)
                for each in value
            ]
            kept = [each for each in items if each is not _DROPPED]
            expected = outer is not Part.OTHER and (top or name in self._selected)
            return kept if kept or expected or (not value and outer in _OPEN) else _DROPPED
        if self._shows(name, value, outer, in_array):
            return value
        self._drop()
        return LEFT_OUT if outer is Part.RECEIPT and not in_array else _DROPPED

    def _drop(self) -> Any:
        self.values += 1
        return _DROPPED

    def _table(self, table: dict[str, Any], name: str, part: Part, top: bool) -> Any:
        keyed = {key for key in table if self._is_name(key)}
        keyed |= {key for key in table if self._is_name(table[key]) and not FIELD_NAME.fullmatch(key)}
        values_before, kept = self.values, {}
        for key, value in table.items():
            if key.startswith("@xmlns") or (part is Part.EMBEDDED and self._belongs(name, key, value)):
                inner = Part.OURS
            elif keyed and part is not Part.OTHER:
                inner = Part.OURS if key in keyed else Part.OTHER
            else:
                inner = part
            shown = self._value(value, plain(key), inner, top=key in keyed, in_array=False)
            if shown is not _DROPPED:
                kept[key] = shown
        if part in (Part.OTHER, Part.EMBEDDED) and self.values > values_before:
            self.objects, self.values = self.objects + 1, values_before
        expected = part is Part.FRAME and (top or name in self._selected)
        return kept if kept or expected or part in _OPEN else _DROPPED

    def _belongs(self, holder: str, key: str, value: Any) -> bool:
        """Whether a field of an embedded table is one that we sent, or one that the contract speaks of."""
        name = plain(key)
        if holder and any((holder, name) in kind.sent for kind in self._kinds):
            return True
        if isinstance(value, dict | list):
            return name in self._errors or name in ("error", "errors")
        if holder in self._selected:
            return name in self._selected or name in _ENVELOPE
        return (not holder or holder in _ENVELOPE) and (
            name in self._errors or name in _EXPLAINING - self._fields
        )

    def _shows(self, name: str, value: Any, part: Part, in_array: bool) -> bool:
        if part is Part.OURS:
            return True
        if part is Part.OTHER or part is Part.EMBEDDED:
            return False
        explains = name in self._errors or (name in _ENVELOPE and name not in self._fields)
        if part is Part.REFUSAL:
            return not in_array or not name or explains or name in self._fields
        if part is Part.RECEIPT:
            return explains or name in self._selected or value is None or isinstance(value, bool)
        if value is None or value == "":
            return name in self._selected or bool(_PAGING.search(name))
        counts = str(value).lower() in ("true", "false") or str(value).isdigit()
        return explains or (counts and bool(_COUNTING.search(name)))
