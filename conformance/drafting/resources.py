"""Drafting the table of one resource."""

import re
from typing import Any

from conformance.drafting import bodies, toml
from conformance.drafting.collections import Collection, identifier, singular
from conformance.drafting.contract import ContractDraft, is_versioned
from conformance.drafting.keys import key_of
from conformance.drafting.reading import Reading
from conformance.history.messages import FORM, JSON
from conformance.openapi.paths import PARAMETER, segments
from conformance.openapi.schemas import Place, Schema, plain
from conformance.spec.consistency import RESERVED

_SECRETS = ("secret", "client_secret", "secret_key", "api_key", "token", "password")
_CURSORS = ("cursor", "page_token", "next_token", "continuation_token", "continue", "token", "after")
_BODIES = ("json", "form", "multipart")
_MULTIPART = "multipart/form-data"
_WRAPPERS = ("data", "result", "item", "metadata", "object", "resource", "response")
_ITEMS = ("items", "data", "results", "value", "values", "records", "content")
_AREAS = ("errors", "access", "masking", "retry", "idempotency", "schema")
_NEXT = ("next_cursor", "next_page_token", "next_token", "continuation_token", "continue", "cursor")


class Parents:
    """One placeholder for each container, whatever the document calls it from path to path."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, int], str] = {}
        self.containers: dict[str, str] = {}

    def name(self, container: str, parameter: str, position: int = 0) -> str:
        if (container, position) not in self._names:
            name = identifier(parameter)
            if name in (*RESERVED, "name", "pk", "uuid", "slug") or name in self.containers:
                name = f"{identifier(singular(container))}_{name}"
            self._names[container, position] = name = unused(name, self.containers)
            self.containers[name] = singular(container)
        return self._names[container, position]


def unused(name: str, taken: Any) -> str:
    return next(
        each for n in range(len(taken) + 1) if (each := f"{name}_{n + 1}" if n else name) not in taken
    )


class ResourceDraft:
    def __init__(self, collection: Collection, parents: Parents) -> None:
        self.collection = collection
        self.name = identifier(singular(collection.path[-1]))
        self.parents: dict[str, str] = {}
        """The placeholder for each parameter of the path."""
        self._path = [self._with_parents(at, parents) for at in range(len(collection.path))]
        self._body = collection.create.body[1] if collection.create.body else Schema({})
        self._key = key_of(collection.create)
        spelt = collection.id_parameter
        stem = plain(spelt).removeprefix(plain(self.name))
        self._id_names = (spelt, stem, "name") if stem.endswith("name") else (spelt, stem)
        self._by_id = bool(re.search(r"(^|_)(id|uid|uuid|guid|pk|number)$", identifier(spelt)))
        self._marker = bodies.marker_place(self._body, *(() if self._by_id else self._id_names))
        names_id = self._marker and plain(self._marker[-1]) in map(plain, self._id_names)
        self._id_is_marker = collection.named_in_path or bool(names_id and not self._by_id)
        if collection.named_in_path and not names_id:
            self._marker = self._marker if self._marker and plain(self._marker[-1]) == "name" else None

    def _with_parents(self, at: int, parents: Parents) -> str:
        path = self.collection.path

        def placeholder(found: re.Match[str]) -> str:
            follows_name = at and "{" not in path[at - 1]
            name = parents.name(path[at - 1] if follows_name else found[1], found[1], found.start())
            self.parents[found[1]] = name
            return f"{{{name}}}"

        return PARAMETER.sub(placeholder, path[at])

    @property
    def drawback(self) -> str | None:
        """What the user should know before choosing it."""
        collection, body = self.collection, self.collection.create.body
        if not collection.delete:
            return "it has no delete, so every object would stay"
        if body and "json" not in body[0] and body[0] not in (FORM, _MULTIPART, "*/*"):
            return f"its create takes {body[0]}, which must be written by hand"
        if not (self._marker or collection.named_in_path):
            return "its create has no free text to hold {marker}"
        if collection.made_beside:
            return (
                "its create is not at the collection's own address, so make sure that it only makes an object"
            )
        if not (body or collection.read):
            return "it seems to link objects that exist, and not to make one"
        return None

    def lines(self, contract: ContractDraft) -> list[str]:
        collection = self.collection
        lines = [f"[resources.{self.name}]"]
        if "versions" in contract.areas and not is_versioned(collection):
            lines.append(toml.line("areas", list(_AREAS), "all but versions"))
        if "idempotency" in contract.areas and not self._key:
            lines.append(toml.line("keyed", [], "the document gives its create no key"))
        lines.append(toml.line("create", self._create(contract)))
        lines.append("unique = true # the id is the marker" if self._id_is_marker else self._id_line())
        if collection.read:
            lines.append(toml.line("read", self._operation(collection.read)))
        if collection.listing:
            lines.append(toml.line("list", self._list(collection.listing)))
        if collection.update:
            lines.append(toml.line("update", self._operation(collection.update, with_body=True)))
        if collection.delete:
            lines.append(toml.line("delete", self._operation(collection.delete)))
        if collection.children:
            children = toml.line("children", [self._operation(child) for child in collection.children])
            lines += [
                toml.comment("A GET can be a command: enable only children that just read."),
                f"# {children}",
            ]
        secret = collection.create.success.find(*_SECRETS)
        if (
            secret
            and collection.read
            and not collection.read.success.has(secret)
            and not self._body.has(secret)
        ):
            lines.append(toml.line("secret", toml.selector("body", *secret)))
        return lines

    def _create(self, contract: ContractDraft) -> Any:
        """It places the key itself, unless the contract sends that very header."""
        drafted, key = self._operation(self.collection.create, "{marker}", with_body=True), self._key
        if key is None or (key.part, key.name) == ("headers", contract.key_header):
            return drafted
        operation = drafted if isinstance(drafted, dict) else {"request": drafted}
        part = key.part if key.part != "body" else next(each for each in operation if each in _BODIES)
        return operation | {part: operation.get(part, {}) | {key.name: "{key}"}}

    def _operation(self, reading: Reading, own: str = "{id}", *, with_body: bool = False) -> Any:
        endpoint = reading.endpoint
        rest = [own if "{" in each else each for each in segments(endpoint.path)[len(self._path) :]]
        path = "/" + "/".join([*self._path, *rest]) + "/" * endpoint.path.endswith("/")
        # A quoted dollar cannot start a variable.
        operation: dict[str, Any] = {"request": f"{endpoint.method} {path.replace('${', '%24{')}"}
        for part, location in (("query", "query"), ("headers", "header")):
            required = {
                name: bodies.minimal(schema, name)
                if schema.type not in ("object", "array")
                else toml.todo("a value")
                for name, (schema, is_required) in reading.parameters(location).items()
                if is_required
                and not (self._key and name == self._key.name)
                and not re.fullmatch(
                    r"(x-)?idempoten.*|if-match|authorization|content-type|accept", name, re.I
                )
            }
            operation |= {part: required} if required else {}
        if with_body and reading.body:
            media_type, schema = reading.body
            marker = self._marker if reading is self.collection.create else self._marker_in(schema)
            part = {FORM: "form", _MULTIPART: "multipart"}.get(media_type, "json")
            operation[part] = bodies.minimal_body(schema, marker, self.parents)
            if (
                "json" in media_type
                and not media_type.startswith(JSON + ";")
                and media_type != JSON
                and "*" not in media_type
            ):
                operation.setdefault("headers", {})["Content-Type"] = toml.literal(media_type)
        return operation if len(operation) > 1 else operation["request"]

    def _marker_in(self, update: Schema) -> Place | None:
        """An update must keep the marker where the create put it."""
        marker = self._marker
        return marker if marker and (update.has(marker) or bodies.marker_place(update) == marker) else None

    def _id_line(self) -> str:
        create = self.collection.create
        if place := self._own_member(
            create.success, *self._id_names, "id", "uuid", *["name"] * (not self._by_id)
        ):
            return toml.line("id", toml.selector("body", *place))
        if "location" in create.success_headers:
            return toml.line("id", "last_segment(headers.location)")
        # Where the answer is described as the request is, the id is likely beside the marker.
        beside = self._marker[:-1] if self._marker and create.success.has(self._marker[:-1]) else None
        if beside or create.success.is_open:
            return toml.line("id", toml.selector("body", *beside or (), "id"), "a guess, which check tries")
        return toml.line("id", toml.todo("where the answer to a create has the id, such as body.id"))

    def _own_member(self, answer: Schema, *names: str) -> Place | None:
        """At the top, or in what merely wraps the object. One further in is of another object."""
        scalars = [at for at, each in answer.fields(3) if each.type not in ("object", "array", "boolean")]
        objects = [name for name, each in answer.properties.items() if each.type == "object"]
        wrappers = {*_WRAPPERS, plain(self.name), *map(plain, self._marker[:-1] if self._marker else ())}
        # An envelope has a status and such beside its object, but no name or id.
        if len(objects) == 1 and not any(len(at) == 1 and plain(at[0]) in ("id", "name") for at in scalars):
            wrappers.add(plain(objects[0]))
        own = [at for at in scalars if all(plain(name) in wrappers for name in at[:-1])]
        return next((at for name in names for at in own if plain(at[-1]) == plain(name)), None)

    def _list(self, listing: Reading) -> dict[str, Any]:
        drafted = self._operation(listing)
        operation: dict[str, Any] = drafted if isinstance(drafted, dict) else {"request": drafted}
        query, page = {plain(name): name for name in listing.parameters("query")}, listing.success
        if self._marker and plain(self._marker[-1]) in query:
            operation.setdefault("query", {})[query[plain(self._marker[-1])]] = "{marker}"
        arrays = [
            (at, each) for at, each in page.fields() if each.type == "array" and "error" not in at[-1].lower()
        ]
        own = set(self.collection.create.success.properties) | set(self._body.properties)
        arrays.sort(
            key=lambda found: (
                plain(found[0][-1]) != plain(self.collection.path[-1]),
                found[1].items.type != "object",
                plain(found[0][-1]) not in _ITEMS,
                -len(own & set(found[1].items.properties)),
            )
        )
        if page.type != "array":
            unknown = toml.todo("where the answer has its items, such as body.items")
            operation["items"] = toml.selector("body", *arrays[0][0]) if arrays else unknown
        cursor = next((query[plain(name)] for name in _CURSORS if plain(name) in query), None)
        if cursor and (token := page.find(*_NEXT)):
            operation |= {"next": toml.selector("body", *token), "cursor": {"query": toml.literal(cursor)}}
        elif address := page.find("next", "next_link", "next_url"):
            operation["next"] = toml.selector("body", *address)
        elif "next-page" in listing.success_headers:
            operation["next"] = toml.selector("headers", "next-page")
        elif way := next((name for name in ("offset", "page") if name in query), None):
            operation[way] = {"query": query[way]}
        return operation
