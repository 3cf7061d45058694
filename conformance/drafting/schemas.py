"""Looking into the schemas of a document."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from conformance.history.messages import FORM
from conformance.openapi.document import Json
from conformance.openapi.endpoints import Endpoint

Place = tuple[str, ...]


def table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


class Schema:
    """With references followed, allOf merged, and the first of any alternatives taken."""

    def __init__(self, node: Any, root: Json) -> None:
        # schemathesis keeps what a schema refers to beside it.
        self._root = root | node if "x-bundled" in table(node) else root
        self._node = node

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
        node: Any = self._root
        for step in reference.split("/")[1:]:
            name = unquote(step).replace("~1", "/").replace("~0", "~")
            node = ({str(at): item for at, item in enumerate(listed(node))} or table(node)).get(name)
        return node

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


class Reading:
    """One operation's inputs and answers."""

    def __init__(self, endpoint: Endpoint, root: Json) -> None:
        self.endpoint, self._root = endpoint, root

    def parameters(self, location: str) -> dict[str, tuple[Schema, bool]]:
        """Each with whether it is required."""
        return {
            str(each.name): (Schema(each.raw_schema, self._root), bool(each.is_required))
            for each in self.endpoint.parameters(location)
        }

    def header(self, pattern: str) -> str | None:
        return next((name for name in self.parameters("header") if re.fullmatch(pattern, name, re.I)), None)

    @cached_property
    def body(self) -> tuple[str, Schema] | None:
        """The media type, JSON for choice, and its schema."""
        bodies = sorted(
            self.endpoint.operation.body,
            key=lambda each: ("json" not in each.media_type, each.media_type != FORM),
        )
        return (bodies[0].media_type, Schema(bodies[0].raw_schema, self._root)) if bodies else None

    def responses(self, *starts: str) -> list[Json]:
        described = table(self.endpoint.operation.definition.raw.get("responses"))
        return [
            Schema(response, self._root).keywords
            for status, response in sorted(described.items())
            if status.startswith(starts)
        ]

    def bodies(self, *starts: str) -> list[Schema]:
        nodes = []
        for response in self.responses(*starts):
            content = table(response.get("content"))
            media_type = next((name for name in content if "json" in name or name == "*/*"), "")
            nodes.append(table(content.get(media_type)).get("schema") or response.get("schema"))
        return [Schema(node, self._root) for node in nodes if node]

    @property
    def success(self) -> Schema:
        return next(iter(self.bodies("201") or self.bodies("2")), Schema({}, {}))

    @property
    def success_headers(self) -> set[str]:
        return {name.lower() for response in self.responses("2") for name in table(response.get("headers"))}
