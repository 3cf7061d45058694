"""What a document says of one operation."""

import re
from functools import cached_property

from conformance.history.messages import FORM
from conformance.openapi.document import Json
from conformance.openapi.endpoints import Endpoint
from conformance.openapi.schemas import Schema, table


class Reading:
    """One operation's inputs and answers."""

    def __init__(self, endpoint: Endpoint, root: Json) -> None:
        self.endpoint, self._root = endpoint, root

    def parameters(self, location: str) -> dict[str, tuple[Schema, bool]]:
        """Each with whether it is required."""
        return {
            each.name: (Schema(each.schema), each.required) for each in self.endpoint.parameters(location)
        }

    def header(self, pattern: str) -> str | None:
        return next((name for name in self.parameters("header") if re.fullmatch(pattern, name, re.I)), None)

    @cached_property
    def body(self) -> tuple[str, Schema] | None:
        """The media type, JSON for choice, and its schema."""
        bodies = sorted(
            self.endpoint.described.bodies,
            key=lambda each: ("json" not in each.media_type, each.media_type != FORM),
        )
        return (bodies[0].media_type, Schema(bodies[0].schema)) if bodies else None

    def responses(self, *starts: str) -> list[Json]:
        described = table(self.endpoint.described.definition.get("responses"))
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
        return next(iter(self.bodies("201") or self.bodies("2")), Schema({}))

    @property
    def success_headers(self) -> set[str]:
        return {name.lower() for response in self.responses("2") for name in table(response.get("headers"))}
