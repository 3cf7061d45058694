"""Pairing the operations of a document into collections."""

import re
from dataclasses import dataclass

from conformance.drafting.reading import Reading
from conformance.openapi.endpoints import Description
from conformance.openapi.paths import is_parameter, segments, shape
from conformance.openapi.schemas import plain

MAX_CHILDREN = 2


@dataclass
class Collection:
    path: list[str]
    id_parameter: str
    create: Reading
    listing: Reading | None
    read: Reading | None
    update: Reading | None
    delete: Reading | None
    children: list[Reading]

    @property
    def named_in_path(self) -> bool:
        """The caller chooses the id, by creating at the object's own address."""
        return len(segments(self.create.endpoint.path)) > len(self.path) and not self.made_beside

    @property
    def made_beside(self) -> bool:
        """Its create has a fixed address below the collection's, as in /things/from-url."""
        return any("{" not in each for each in segments(self.create.endpoint.path)[len(self.path) :])


def singular(word: str) -> str:
    return re.sub(
        r"(?<![su])s$", "", re.sub(r"(?<=ss)es$|(?<=[cs]h)es$|(?<=x)es$", "", re.sub("ies$", "y", word))
    )


def identifier(text: str) -> str:
    words = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", text).lower()).strip("_")
    return words if words[:1].isalpha() else f"the_{words}".strip("_")


def find_collections(description: Description) -> list[Collection]:
    by_path: dict[tuple[str, ...], dict[str, Reading]] = {}
    below: dict[tuple[str, ...], list[Reading]] = {}
    for endpoint in description.endpoints:
        reading, path = Reading(endpoint, description.content), shape(endpoint.path)
        by_path.setdefault(path, {}).setdefault(endpoint.method, reading)
        is_view = endpoint.method == "GET" and path and "{" not in path[-1] and reading.bodies("2")
        if is_view and not any(required for _, required in reading.parameters("query").values()):
            below.setdefault(path[:-1], []).append(reading)
    beside: dict[tuple[str, ...], list[dict[str, Reading]]] = {}
    for path, item in by_path.items():
        if path and "{" not in path[-1] and "POST" in item:
            beside.setdefault(path[:-1], []).append(item)
    found = []
    for path, item in by_path.items():
        if len(path) < 2 or path[-1] != "{}" or "{" in path[-2]:
            continue
        whole, put = by_path.get(path[:-1], {}), item.get("PUT")
        create = whole.get("POST") or item.get("POST") or (put if put and put.responses("201") else None)
        if not create and "DELETE" in item and (maker := _maker_among(beside.get(path[:-1], []), item)):
            create, put = maker["POST"], put or item.get("PATCH") or maker.get("PUT")
        written = segments(next(iter(item.values())).endpoint.path)
        if create and is_parameter(written[-1]):
            found.append(
                Collection(
                    segments(create.endpoint.path)[: len(path) - 1],
                    written[-1][1:-1],
                    create,
                    whole.get("GET"),
                    item.get("GET"),
                    put
                    or item.get("PATCH")
                    or (item.get("POST") if whole.get("POST") and _edits(item) else None),
                    item.get("DELETE"),
                    below.get(path, [])[:MAX_CHILDREN],
                )
            )
    return found


def _edits(item: dict[str, Reading]) -> bool:
    return "POST" in item and item["POST"].body is not None


def _maker_among(siblings: list[dict[str, Reading]], item: dict[str, Reading]) -> dict[str, Reading] | None:
    """The first whose POST takes the object's name, and answers 201 or has a PUT beside it."""
    name = plain(segments(item["DELETE"].endpoint.path)[-1])
    for sibling in siblings:
        body = sibling["POST"].body
        takes_name = body and {name, "name"} & set(map(plain, body[1].properties))
        if takes_name and (sibling["POST"].responses("201") or "PUT" in sibling):
            return sibling
    return None
