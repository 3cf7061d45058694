"""Writing TOML in which text from a document stays text."""

import json
import re
from typing import Any

from conformance.spec.consistency import TODO


def todo(what: str) -> str:
    """A value that the loader refuses by name until it is replaced."""
    return f"{TODO} {what}"


def literal(text: str) -> str:
    """So that the loader reads no environment variable in it."""
    return text.replace("${", "$${")


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else value(name)


def value(given: Any) -> str:
    if isinstance(given, dict):
        members = ", ".join(f"{key(name)} = {value(member)}" for name, member in given.items())
        return f"{{ {members} }}" if members else "{}"
    if isinstance(given, list):
        return f"[{', '.join(map(value, given))}]"
    text = json.dumps(given, ensure_ascii=False).encode(errors="replace").decode()
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def comment(text: str) -> str:
    return "# " + "".join(each if each.isprintable() else " " for each in text)


def line(name: str, given: Any, remark: str = "") -> str:
    return f"{name} = {value(given)}" + (f" {comment(remark)}" if remark else "")


def selector(*names: str) -> str:
    return literal(
        ".".join(each if re.fullmatch(r"[A-Za-z_]\w*", each, re.A) else json.dumps(each) for each in names)
    )
