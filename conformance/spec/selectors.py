"""Selectors: JMESPath over the status, headers and body of a response.

jmespath has no public way to change how it evaluates, or to list an expression's fields. So this module, and
no other, uses its interpreter and its syntax tree, and pyproject.toml admits only versions that were tested.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter
from pydantic import AfterValidator

ROOTS = ("status", "headers", "body", "cookies", "text")


class _Functions(functions.Functions):
    @functions.signature({"types": ["string"]})
    def _func_last_segment(self, address: str) -> str:
        return unquote(urlsplit(address).path.rstrip("/").rpartition("/")[2])

    @functions.signature({"types": ["string"]}, {"types": ["string"]})
    def _func_match(self, text: str, pattern: str) -> str | None:
        found = re.search(pattern, text)
        return found[bool(found.re.groups)] if found else None


class _Interpreter(TreeInterpreter):
    """Takes a lone table for a list of one, since XML cannot tell the two apart."""

    def visit_index(self, node: Any, value: Any) -> Any:
        return super().visit_index(node, [value] if isinstance(value, dict) else value)

    def visit_flatten(self, node: Any, value: Any) -> Any:
        return super().visit_flatten(*self._on_list(node, value))

    def visit_projection(self, node: Any, value: Any) -> Any:
        return super().visit_projection(*self._on_list(node, value))

    def visit_filter_projection(self, node: Any, value: Any) -> Any:
        return super().visit_filter_projection(*self._on_list(node, value))

    def _on_list(self, node: Any, value: Any) -> tuple[Any, Any]:
        first, *rest = node["children"]
        base = self.visit(first, value)
        rebased = node | {"children": [{"type": "identity", "children": []}, *rest]}
        return rebased, [base] if isinstance(base, dict) else base


_INTERPRETER = _Interpreter(jmespath.Options(custom_functions=_Functions()))


@cache
def _tree(expression: str) -> Any:
    return jmespath.compile(expression).parsed


def select(expression: str, document: object) -> Any:
    """The selected value, or None where the document has another shape."""
    try:
        return _INTERPRETER.visit(_tree(expression), document)
    except (JMESPathError, TypeError, ValueError, re.error):
        return None


def plain_path(expression: str) -> list[str] | None:
    """The field names of a selector such as `body.data.id`; None if it does more than descend."""
    tree = _tree(expression)
    steps = tree["children"] if tree["type"] == "subexpression" else [tree]
    return [step["value"] for step in steps] if all(step["type"] == "field" for step in steps) else None


def field_names(expression: str) -> list[str]:
    """Every field that a selector mentions, from left to right."""
    return [node["value"] for node in _nodes(_tree(expression)) if node["type"] == "field"]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        for child in tree["children"]:
            yield from _nodes(child)


def _check_syntax(expression: str) -> str:
    try:
        tree = _tree(expression)
    except JMESPathError as error:
        hint = """; quote a name that has a hyphen: 'headers."x-request-id"'""" if "-" in expression else ""
        raise ValueError(f"{expression!r} is not a JMESPath expression{hint}") from error
    for node in _nodes(tree):
        if node["type"] == "subexpression" and node["children"][0]["type"] == "not_expression":
            raise ValueError(
                f"in {expression!r} the ! applies to the first name alone; write it as in !(body.items)"
            )
        if node["type"] == "function_expression" and not hasattr(_Functions, f"_func_{node['value']}"):
            raise ValueError(f"{expression!r} calls the unknown function {node['value']}()")
        if node["type"] == "function_expression" and node["value"] == "match" and node["children"]:
            try:
                re.compile(str(node["children"][-1].get("value")))
            except re.error as error:
                raise ValueError(f"the pattern of match() is no regular expression: {error}") from None
    return expression


def _check_root(expression: str) -> str:
    names = field_names(expression)
    if not names or names[0] not in ROOTS:
        raise ValueError(f"{expression!r} must start from body, headers or status, as in body.id")
    if names[0] == "headers" and names[1:] and names[1] != names[1].lower():
        raise ValueError(f"header names are lower case in a selector: write {names[1].lower()}")
    return expression


ItemSelector = Annotated[str, AfterValidator(_check_syntax)]
Selector = Annotated[ItemSelector, AfterValidator(_check_root)]
