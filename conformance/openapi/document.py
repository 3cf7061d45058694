"""Reading a document into plain data that refers to nothing outside itself."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from conformance.openapi.errors import DocumentError as DocumentError

MAX_BYTES = 32 * 1024 * 1024
Json = dict[str, Any]
Fetch = Callable[[str], bytes]


@dataclass
class Document:
    content: Json
    unfollowed: list[str] = field(default_factory=list)
    """References to other hosts. Each now stands for any value."""


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def is_file(location: str, directory: Path) -> bool:
    """A leading slash means a path on the target, unless there is such a file."""
    return not is_url(location) and (not location.startswith("/") or (directory / location).is_file())


def from_file(path: Path) -> Document:
    return load(path.absolute().as_uri(), _read_file)


def _read_file(address: str) -> bytes:
    try:
        with Path(url2pathname(urlsplit(address).path)).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise DocumentError(getattr(error, "strerror", None) or "cannot be read") from None


def load(address: str, fetch: Fetch) -> Document:
    """`fetch` is asked only for addresses with the scheme, host and port of the first."""
    # Imported late, as in _parse: a run without a document should not wait for these libraries.
    from conformance.openapi.references import join

    try:
        content = _parse(fetch(address))
        if not isinstance(content, dict) or not {"openapi", "swagger"} & set(content):
            raise DocumentError("this is not an OpenAPI document: it has no openapi or swagger field")
        return Document(*join(content, address, lambda other: _parse(fetch(other))))
    except RecursionError:
        raise DocumentError("the document is nested too deeply") from None


def _parse(content: bytes) -> Any:
    import yaml

    from conformance.openapi.schemathesis_adapter import parse_yaml

    if len(content) > MAX_BYTES:
        raise DocumentError(f"a document may hold {MAX_BYTES // 2**20} MiB at most")
    try:
        return json.loads(content)
    except ValueError as error:
        not_json = error
    try:
        # The YAML library's C parser has no limit of its own on nesting, and would crash.
        depth = 0
        for event in yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > 200:
                raise RecursionError
        return parse_yaml(content)
    except yaml.reader.ReaderError:
        raise DocumentError("this is not UTF-8 text; save it as UTF-8") from None
    except (yaml.YAMLError, ValueError, TypeError) as error:
        if content.lstrip().startswith(b"{"):
            raise DocumentError(f"not valid JSON: {not_json}") from None
        raise DocumentError(f"not valid YAML or JSON: {_yaml_problem(error, content)}") from None


def _yaml_problem(error: Any, content: bytes) -> str:
    """Quotes the lines with escapes, which show a tab or a no-break space."""
    if not getattr(error, "problem_mark", None):
        return str(error)[:300]
    number = error.problem_mark.line
    lines = content.decode(errors="replace").split("\n")
    shown = [f"line {at + 1} is {lines[at][:60]!r}" for at in (number - 1, number) if 0 <= at < len(lines)]
    return f"{error.problem} at line {number + 1}; {' and '.join(shown)}"
