"""Writing TOML in which text from a document stays text."""

import json
import re
from typing import Any

import tomlkit
from tomlkit.items import Item

from conformance.spec.consistency import TODO


def todo(what: str) -> str:
    """A value that the loader refuses by name until it is replaced."""
    return f"{TODO} {what}"


def literal(text: str) -> str:
    """So that the loader reads no environment variable in it."""
    return text.replace("${", "$${")


def value(given: Any) -> str:
    """On one line, so that a single # comments it out."""
    written = _inline(given).as_string().encode(errors="replace").decode()
    # tomlkit may write the escape character as TOML 1.1 does, which tomllib cannot read.
    written = re.sub(r"\\.", lambda found: "\x1b" if found[0] == r"\e" else found[0], written)
    # A draft is printed, so nothing in it may steer a terminal or hide from its reader.
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in written)


def _inline(given: Any) -> Item:
    if isinstance(given, dict):
        table = tomlkit.inline_table()
        table.update({name: _inline(member) for name, member in given.items()})
        return table
    if isinstance(given, list):
        array = tomlkit.array()
        array.extend(map(_inline, given))
        return array
    scalar: Item = tomlkit.item(given)
    return scalar


def comment(text: str) -> str:
    return "# " + "".join(each if each.isprintable() else " " for each in text)


def line(name: str, given: Any, remark: str = "") -> str:
    return f"{name} = {value(given)}" + (f" {comment(remark)}" if remark else "")


def selector(*names: str) -> str:
    return literal(
        ".".join(each if re.fullmatch(r"[A-Za-z_]\w*", each, re.A) else json.dumps(each) for each in names)
    )
