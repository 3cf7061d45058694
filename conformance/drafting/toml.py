"""Writing TOML in which text from a document stays text."""

import json
import re
from typing import Any

import tomlkit

from conformance.spec.consistency import TODO


def todo(what: str) -> str:
    """A value that the loader refuses by name until it is replaced."""
    return f"{TODO} {what}"


def literal(text: str) -> str:
    """So that the loader reads no environment variable in it."""
    return text.replace("${", "$${")


def value(given: Any) -> str:
    """On one line, so that a single # comments it out."""
    if isinstance(given, dict):
        members = ", ".join(f"{key(name)} = {value(member)}" for name, member in given.items())
        return f"{{ {members} }}" if members else "{}"
    if isinstance(given, list):
        return f"[{', '.join(map(value, given))}]"
    plain = isinstance(given, str) and '"' in given and "'" not in given and given.isprintable()
    return _printable((tomlkit.string(given, literal=True) if plain else tomlkit.item(given)).as_string())


def key(*names: str) -> str:
    return ".".join(name if re.fullmatch(r"[\w-]+", name, re.ASCII) else value(name) for name in names)


def _printable(written: str) -> str:
    written = written.encode(errors="replace").decode()
    if written.startswith('"'):
        # tomlkit may write the escape character as TOML 1.1 does, which tomllib cannot read.
        written = re.sub(r"\\.", lambda found: "\x1b" if found[0] == r"\e" else found[0], written)
    # A draft is printed, so nothing in it may steer a terminal or hide from its reader.
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in written)


def comment(text: str) -> str:
    return "# " + "".join(each if each.isprintable() else " " for each in text)


def line(name: str, given: Any, remark: str = "") -> str:
    return f"{name} = {value(given)}" + (f" {comment(remark)}" if remark else "")


def selector(*names: str) -> str:
    return literal(
        ".".join(each if re.fullmatch(r"[A-Za-z_]\w*", each, re.A) else json.dumps(each) for each in names)
    )
