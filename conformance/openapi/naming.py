"""How the entries of a target file's [schema] table name operations."""

from collections.abc import Sequence

from conformance.openapi.endpoints import Endpoint
from conformance.openapi.paths import shape
from conformance.spec.operations import SAFE_METHODS


def named_by(setting: str, entry: str, endpoints: Sequence[Endpoint]) -> list[Endpoint]:
    """The operations that one entry of `read`, `write` or `exclude` names."""
    method, path = [*entry.split(None, 1), "", ""][:2]
    having_method = [each for each in endpoints if _admits(setting, method.upper(), each.method)]
    wanted = shape(path)
    exact = [each for each in having_method if wanted in _shapes(each)]
    # In doubt, an exclusion takes more and a permission less.
    excludes = setting == "exclude"
    if not path.endswith("/*") or (exact and not excludes):
        return exact
    stem = wanted[:-1]
    return [
        each
        for each in having_method
        if any(own[: len(stem)] == stem and (excludes or own != stem) for own in _shapes(each))
    ]


def _admits(setting: str, written: str, method: str) -> bool:
    if setting == "write":
        return written == method
    return written in ("*", method) and (setting == "exclude" or method in SAFE_METHODS)


def _shapes(endpoint: Endpoint) -> set[tuple[str, ...]]:
    """An entry may give the path with or without the document's base path."""
    return {shape(endpoint.path), shape(endpoint.described.path)}
