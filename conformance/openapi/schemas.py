"""Looking into the schemas of a document."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from conformance.openapi.document import Json

Place = tuple[str, ...]


def table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


class Schema:
    """With references followed, allOf merged, and the first of any alternatives taken."""

    def __init__(self, node: Any, root: Any = None) -> None:
        """References lead into `root` or, without one, into the schema itself."""
        self._node, self._root = node, node if root is None else root

    @cached_property
    def keywords(self) -> Json:
        merged: Json = {"properties": {}, "required": []}
        waiting, seen = [self._node], set()
        while waiting:
            node = table(waiting.pop(0))
            if id(node) in seen or not node:
                continue
            seen.add(id(node))
            alternatives = listed(node.get("oneOf") or node.get("anyOf"))
            waiting += [each for each in alternatives if table(each).get("type") != "null"][:1]
            waiting += [*listed(node.get("allOf")), self._target(node.get("$ref"))]
            merged = node | merged
            merged["properties"] = table(node.get("properties")) | merged["properties"]
            merged["required"] = [*merged["required"], *map(str, listed(node.get("required")))]
        return merged

    def _target(self, reference: Any) -> Any:
        if not isinstance(reference, str):
            return None
        try:
            return Registry().resolver_with_root(Resource.opaque(self._root)).lookup(reference).contents
        except (Unresolvable, TypeError, ValueError):
            return None

    @property
    def type(self) -> str | None:
        given = self.keywords.get("type")
        named = next(
            (each for each in listed(given) or [given] if isinstance(each, str) and each != "null"), None
        )
        return named or ("object" if self.properties else None)

    @cached_property
    def properties(self) -> dict[str, Schema]:
        return {name: Schema(node, self._root) for name, node in self.keywords["properties"].items()}

    @property
    def required(self) -> list[str]:
        return list(dict.fromkeys(self.keywords["required"]))

    @property
    def items(self) -> Schema:
        return Schema(self.keywords.get("items"), self._root)

    @property
    def is_open(self) -> bool:
        """An object that says that it takes members of any name."""
        more = self.keywords.get("additionalProperties", None if self.properties else True)
        return self.type == "object" and (more is True or more == {})

    def number(self, keyword: str) -> float | None:
        given = self.keywords.get(keyword)
        return given if type(given) in (int, float) and abs(given) < 1e30 else None  # type: ignore[arg-type]

    def fields(self, depth: int = 2) -> Iterator[tuple[Place, Schema]]:
        """Its members, and then theirs."""
        level: list[tuple[Place, Schema]] = [((), self)]
        for _ in range(depth):
            level = [((*at, name), each) for at, outer in level for name, each in outer.properties.items()]
            yield from level

    def find(self, *names: str) -> Place | None:
        """The first of these names that is a text or a number, however it is spelt."""
        scalars = [at for at, each in self.fields() if each.type not in ("object", "array", "boolean")]
        return next((at for name in names for at in scalars if plain(at[-1]) == plain(name)), None)

    def has(self, place: Place) -> bool:
        return any(at == place for at, _ in self.fields(len(place)))
