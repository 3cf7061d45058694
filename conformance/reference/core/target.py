"""Writing the target file through which the suite reaches this server."""

from importlib.metadata import version
from typing import Any

import tomlkit
from tomlkit.items import Table

from conformance.reference.core.controls import Controls
from conformance.reference.core.front import CONTROLS_PATH
from conformance.reference.core.messages import Json
from conformance.reference.core.server import Part, uses


class TargetFile(Part):
    controls = uses(Controls)
    name: str
    openapi_path: str | None = None

    def render(self, base_url: str, replicas: list[str], *, signature: str, openapi: bool) -> str:
        top: Json = {"name": self.name, "version": version("pytest-api-conformance"), "base_url": base_url}
        if replicas:
            top["replicas"] = replicas
        if openapi and self.openapi_path:
            top["openapi"] = self.openapi_path
        tables = self.tables(signature)
        tables["timeouts"] = {"settle": 3, "list": 2}
        tables["controls"] = self.control_lines()
        document = tomlkit.document()
        document.add(tomlkit.comment("This file holds the server's credentials."))
        document.update(top | self.settings())
        for dotted, lines in tables.items():
            group, _, name = dotted.rpartition(".")
            parent = document.setdefault(group, tomlkit.table(is_super_table=True)) if group else document
            parent[name] = _filled(tomlkit.table(is_super_table=False), lines)
        return tomlkit.dumps(document)

    def settings(self) -> Json:
        """More top-level lines."""
        return {}

    def tables(self, signature: str) -> dict[str, Json]:
        """Each table's lines, by its dotted name."""
        raise NotImplementedError

    def control_lines(self) -> Json:
        lines: Json = {}
        for name in self.controls.switches:
            lines |= self.switch(name, name)
        return lines | {"restart": self.control("POST", "restart")}

    def switch(self, name: str, path: str) -> Json:
        return {
            f"{name}.on": self.control("PUT", path, json={"on": True}),
            f"{name}.off": self.control("PUT", path, json={"on": False}),
        }

    def control(self, method: str, path: str, **parts: Json) -> Json:
        headers = {"Authorization": f"Bearer {self.controls.token}"}
        return {"request": f"{method} {CONTROLS_PATH}/{path}", **parts, "headers": headers}


def _filled(table: Table, lines: Json) -> Table:
    for name, value in lines.items():
        table.append(tomlkit.key(name.split(".") if "." in name else name), _inline(value))
    return table


def _inline(value: Any) -> Any:
    """One setting to a line: left to itself, tomlkit gives each nested table a heading."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(member) for key, member in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return value
