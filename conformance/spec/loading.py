"""Reading a target file: TOML, the environment, and errors that name the setting."""

import os
import re
import tomllib
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from conformance.spec import consistency
from conformance.spec.contract import RefusalName, Table
from conformance.spec.operations import CallerName
from conformance.spec.placeholders import Location, escape, map_strings
from conformance.spec.target import Target

MAX_BYTES = 2 * 1024 * 1024
MIN_HIDDEN_LENGTH = 6
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\})?")
_TEMPLATED = ("callers", "parents", "headers", "resources", "legacy", "controls", "setup")
# An app that the suite serves has an address of its own, and no other.
ADDRESSES = ("base_url", "replicas")
_Model = TypeVar("_Model", bound=BaseModel)


class TargetError(Exception):
    """The target file is wrong. The message names the file and each setting."""

    def __init__(self, path: str | Path, problems: Iterable[consistency.Problem]) -> None:
        lines = (": ".join(filter(None, (str(path), setting, why))) for setting, why in problems)
        super().__init__("\n".join(dict.fromkeys(lines)))


@dataclass(frozen=True)
class Source:
    """A target file with its variables read, in plain data that can be sent to a worker."""

    path: str
    document: dict[str, Any]
    variables: dict[str, str] = field(default_factory=dict)
    """The value of each variable that was read."""
    hosted: bool = False
    """It describes an app that the suite serves, on another port each time."""
    read_in: str = field(default_factory=os.getcwd)
    """An app may change the working directory later."""

    @property
    def location(self) -> Path:
        return Path(self.read_in if self.hosted else "", self.path).absolute()

    @property
    def directory(self) -> Path:
        return self.location.parent

    @property
    def stem(self) -> str:
        return Path(self.path).stem

    def validate(self, model: type[_Model]) -> _Model:
        try:
            return model.model_validate(self.document)
        except ValidationError as error:
            raise self._error(_explain(error, self.document)) from None

    def target(self) -> Target:
        if marked := list(consistency.unfinished(self.document)):
            raise self._error(marked)
        target = self.validate(Target)
        if problems := list(consistency.problems(target)):
            raise self._error(problems)
        return target

    def _error(self, problems: Iterable[consistency.Problem]) -> TargetError:
        """A wrong file cannot say which variables are secret, so each is quoted as the file spells it."""
        found = list(problems)
        for name, value in sorted(self.variables.items(), key=lambda pair: -len(pair[1])):
            for form in (value, repr(value)[1:-1]) if len(value) >= MIN_HIDDEN_LENGTH else ():
                found = [(setting, why.replace(form, f"${{{name}}}")) for setting, why in found]
        return TargetError(self.path, found)

    def at(self, base_url: str) -> "Source":
        return replace(self, document=self.document | {"base_url": base_url})

    def hosted_at(self, origin: str) -> "Source":
        """For an app on loopback: the path of any base_url is kept, and it has no proxy and no replicas."""
        given = self.document.get("base_url")
        path = re.sub(r"^\w+://[^/]*", "", given.strip()) if isinstance(given, str) and "://" in given else ""
        document = {name: value for name, value in self.document.items() if name not in ("proxy", "replicas")}
        return replace(self, document=document, hosted=True).at(origin + path)


def stand_in(variable: str) -> str:
    """For a variable that is not set yet. It passes for an address, a header and a token alike."""
    return f"http://{variable.lower().replace('_', '-')[:63]}.invalid"


def read(
    path: str | Path, environment: Mapping[str, str] = os.environ, *, optional: Container[str] = ()
) -> Source:
    """A variable that is not set is an error, except in the top-level settings named `optional`."""
    return from_document(_parse(path), str(path), environment, optional=optional)


def _parse(path: str | Path) -> dict[str, Any]:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise TargetError(path, [("", "a target file may hold 2 MiB at most")])
        document = tomllib.loads(content.decode("utf-8-sig"))
        # Dotted keys nest without the parser's own recursion.
        return map_strings(document, lambda text, _: text)  # type: ignore[no-any-return]
    except OSError as error:
        raise TargetError(path, [("", error.strerror or "cannot be read")]) from None
    except UnicodeDecodeError:
        raise TargetError(path, [("", "this is not UTF-8, which TOML requires; save it as UTF-8")]) from None
    except RecursionError:
        raise TargetError(path, [("", "the tables or lists are nested too deeply")]) from None
    except ValueError as error:
        raise TargetError(path, [("", f"not valid TOML: {error}{_syntax_hint(content, error)}")]) from None


def _syntax_hint(content: bytes, error: ValueError) -> str:
    place = re.search(r"at line (\d+)", str(error))
    line = content.decode("utf-8-sig").split("\n")[int(place[1]) - 1] if place else ""
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return "; that line has typographic quotes, where TOML needs straight ones"
    if re.search("[\u00a0\u200b\u202f\ufeff]", line):
        return "; that line has a no-break or invisible space"
    if line.count("{") > line.count("}"):
        return "; a { table } must stay on one line"
    return ""


def from_document(
    document: dict[str, Any],
    path: str,
    environment: Mapping[str, str] = os.environ,
    *,
    optional: Container[str] = (),
) -> Source:
    variables: dict[str, str] = {}
    problems: list[consistency.Problem] = []

    def expand(text: str, location: Location) -> str:
        def value_of(found: re.Match[str]) -> str:
            name, setting = found["name"], ".".join(map(str, location))
            if found[0] == "$${":
                return "${"
            if not name:
                problems.append((setting, "write a variable as ${NAME}, or a literal ${ as $${"))
            elif value := environment.get(name):
                variables[name] = value
                return escape(value) if location[0] in _TEMPLATED else value
            elif found["default"] is None and location[0] in optional:
                return stand_in(name)
            elif found["default"] is None:
                state = "is empty" if name in environment else "is not set"
                problems.append((setting, f"the environment variable {name} {state}"))
            return found["default"] or ""

        return _VARIABLE.sub(value_of, text)

    expanded = map_strings(document, expand)
    if problems:
        raise TargetError(path, problems)
    return Source(path, expanded, variables)


def _explain(error: ValidationError, document: dict[str, Any]) -> list[consistency.Problem]:
    """One line for each setting. Values are never quoted, since one may be a credential."""
    problems: dict[str, str] = {}
    for detail in error.errors(include_input=False):
        problems.setdefault(_setting(detail, document), _reason(detail))
    return list(problems.items())


def _setting(detail: ErrorDetails, document: Any) -> str:
    """The error's location, less the names that pydantic adds for the members of a union."""
    parts: list[str | int] = []
    for part in detail["loc"]:
        listed = isinstance(document, list) and isinstance(part, int) and part < len(document)
        if not (listed or (isinstance(document, dict) and part in document)):
            return ".".join(map(str, [*parts, detail["loc"][-1]] if detail["type"] == "missing" else parts))
        parts.append(part)
        document = document[part]
    return ".".join(map(str, parts))


def _reason(detail: ErrorDetails) -> str:
    kind, location = detail["type"], detail["loc"]
    if kind == "extra_forbidden":
        word, known = str(location[-1]), _setting_names(Table)
        if word in known:
            return "this setting does not belong in this table; check the [heading] above it"
        return f"unknown setting{consistency.suggestion(word, known)}"
    if kind == "literal_error" and location[-1] == "[key]":
        names = get_args(CallerName if location[0] == "callers" else RefusalName)
        return (
            f"unknown name{consistency.suggestion(str(location[-2]), names) or '; use ' + ', '.join(names)}"
        )
    if kind == "missing" and location == ("contract",):
        return "this setting is required; `conformance discover` prints this file with it filled in"
    plain = {
        "missing": "this setting is required",
        "model_type": "this must be a table",
        "dict_type": "this must be a table",
        "string_type": "this must be a string, in quotes",
        "string_pattern_mismatch": "this is empty or not in the documented form",
        "invalid-json-value": "JSON has no such value; put a date or time in quotes",
    }
    return plain.get(kind) or detail["msg"].removeprefix("Value error, ").replace("Input should", "this must")


def _setting_names(model: type[BaseModel]) -> set[str]:
    own = {info.alias or name for name, info in model.model_fields.items()}
    return own.union(*map(_setting_names, model.__subclasses__()))
