"""Joining a document and the files that it refers to into one value.

schemathesis would fetch any address that a document names, so none is left in what it is given.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from referencing import Registry, Resource
from referencing.exceptions import NoSuchResource, Unresolvable, Unretrievable

from conformance.openapi.errors import DocumentError

if TYPE_CHECKING:
    from referencing._core import Resolver  # Documented, but exported under no other name.

MAX_VALUES = 3_000_000
MAX_FILES = 50_000
_PARTS = "x-referenced"
# Each of these can hold an address, or change what a reference is relative to.
_ADDRESSES = ("externalValue", "operationRef", "$id", "$schema", "$dynamicRef", "$recursiveRef", "$self")
# Tables whose keys are the document's own names, and no keywords.
_NAMING = ("properties", "schemas", "definitions", "$defs", "responses", "parameters", "headers", "examples")
_LITERAL = ("example", "default", "const", "enum", "value")


def join(
    content: dict[str, Any], address: str, read: Callable[[str], Any]
) -> tuple[dict[str, Any], list[str]]:
    """The document with local references only, and the addresses on other hosts that it named.

    `read` is asked only for addresses with the scheme, host and port of the document's, and once for each.
    """
    joiner = _Joiner(content, address, read)
    return joiner.whole(), list(joiner.unfollowed)


class _Joiner:
    def __init__(self, content: dict[str, Any], address: str, read: Callable[[str], Any]) -> None:
        self._content, self._address, self._read = content, address, read
        self._files = {address: Resource.opaque(content)}
        registry: Registry[Any] = Registry(retrieve=self._retrieve)  # type: ignore[call-arg]
        self._root = registry.resolver(address)
        self._places: dict[int, str] = {}
        self._waiting: list[tuple[str, Any, Resolver[Any]]] = []
        self._values = 0
        self._identified: dict[str, str] | None = None
        self.unfollowed: dict[str, None] = {}

    def whole(self) -> dict[str, Any]:
        whole: dict[str, Any] = self._copy(self._content, self._root)
        # Copying a part may add more of them to the list.
        parts = {
            f"part{number}": {name: self._copy(part, resolver)}
            for number, (name, part, resolver) in enumerate(self._waiting)
        }
        return whole | {_PARTS: parts} if parts else whole

    def _retrieve(self, address: str) -> Resource[Any]:
        if urlsplit(address)[:2] != urlsplit(self._address)[:2]:
            self.unfollowed[address] = None
            raise NoSuchResource(ref=address)  # type: ignore[call-arg]
        if address not in self._files:
            if len(self._files) > MAX_FILES:
                raise DocumentError(f"a document may refer to {MAX_FILES:,} files at most")
            try:
                self._files[address] = Resource.opaque(self._read(address))
            except DocumentError as error:
                raise DocumentError(f"it refers to {address}: {error}") from None
        return self._files[address]

    def _copy(self, node: Any, resolver: Resolver[Any] | None, *, of_names: bool = False) -> Any:
        """Without a resolver it is literal data, in which a $ref refers to nothing."""
        self._values += 1
        if self._values > MAX_VALUES:
            raise DocumentError(f"a document may hold {MAX_VALUES:,} values at most, with aliases expanded")
        if isinstance(node, list):
            return [self._copy(item, resolver) for item in node]
        if not isinstance(node, dict):
            return node if isinstance(node, str | int | float | None) else str(node)
        copy = {
            str(name): self._copy(
                value,
                None if name in _LITERAL and not of_names else resolver,
                of_names=name in _NAMING and not of_names,
            )
            for name, value in node.items()
            if not (name in _ADDRESSES and isinstance(value, str))
        }
        reference = copy.pop("$ref") if isinstance(copy.get("$ref"), str) else None
        if reference and resolver and (local := self._local(reference, resolver)):
            copy["$ref"] = local
        if resolver and "propertyName" in copy and isinstance(mapping := copy.get("mapping"), dict):
            targets = {
                name: target if self._is_schema_name(target) else self._local(target, resolver)
                for name, target in mapping.items()
                if isinstance(target, str)
            }
            copy["mapping"] = {name: target for name, target in targets.items() if target}
        return copy

    def _is_schema_name(self, target: str) -> bool:
        return bool(re.fullmatch(r"[\w-]+", target)) or target in self._schemas()

    def _schemas(self) -> dict[str, Any]:
        components = self._content.get("components")
        schemas = components.get("schemas") if isinstance(components, dict) else None
        return schemas if isinstance(schemas, dict) else {}

    def _by_identifier(self, reference: str) -> str | None:
        """Where one of the document's schemas is that has this as its $id or its $anchor."""
        if self._identified is None:
            self._identified = {
                "#" * (keyword == "$anchor") + schema[keyword]: f"#/components/schemas/{name}"
                for name, schema in self._schemas().items()
                for keyword in ("$id", "$anchor")
                if isinstance(schema, dict) and isinstance(schema.get(keyword), str)
            }
        identifier, _, pointer = reference.partition("#/")
        found = self._identified.get(identifier)
        return found and found + f"/{pointer}" * bool(pointer)

    def _local(self, reference: str, resolver: Resolver[Any]) -> str | None:
        """Where the joined document has what is referred to. None if that is on another host."""
        if resolver is self._root and (identified := self._by_identifier(reference)):
            return identified
        if resolver is self._root and reference.startswith("#"):
            return reference
        try:
            resolved = resolver.lookup(reference)
        except (Unresolvable, TypeError, ValueError) as error:
            if isinstance(error.__cause__, Unretrievable):
                raise error.__cause__.__cause__ or error from None
            # A broken reference stays broken, and the rest of the document can still be used.
            return None if type(error) is Unresolvable else f"#/{_PARTS}/missing"
        if id(resolved.contents) not in self._places:
            # A discriminator takes its values from the last segment of a reference.
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2]) or "_"
            self._places[id(resolved.contents)] = f"#/{_PARTS}/part{len(self._waiting)}/{name}"
            self._waiting.append((name, resolved.contents, resolved.resolver))
        return self._places[id(resolved.contents)]
