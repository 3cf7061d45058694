"""The project's session fixtures. pytest has no public way to ask about them, so only this module does."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pytest

APP = "conformance_app"
BASE_URL = "conformance_base_url"


def _definition(node: pytest.Collector | pytest.Item, name: str) -> pytest.FixtureDef[object] | None:
    definitions = node.session._fixturemanager.getfixturedefs(name, node)
    return definitions[-1] if definitions else None


def home(session: pytest.Session, collectors: Sequence[pytest.Collector]) -> pytest.Collector:
    """The node whose fixtures the requirements see: where the address is defined, or else where the tests
    are.
    """
    places = [each for each in collectors if isinstance(each, pytest.Directory | pytest.Module)]
    for place in (session, *places):
        if _definition(place, APP) or _definition(place, BASE_URL):
            return place
    leaves = [each.path.parent for each in places if isinstance(each, pytest.Module)] or _innermost(
        each.path for each in places if (each.path / "conftest.py").is_file()
    )
    around = [each for each in places if leaves and all(leaf.is_relative_to(each.path) for leaf in leaves)]
    return max(around, key=lambda each: len(each.path.parts), default=session)


def _innermost(folders: Iterable[Path]) -> list[Path]:
    every = set(folders)
    return list(every - {outer for folder in every for outer in folder.parents})


def for_whole_session(item: pytest.Function) -> list[str]:
    """Those that an item is to request.

    Examples of many items run at once, so a narrower one would cut in.
    """
    names = [
        name for name in item.fixturenames if (found := _definition(item, name)) and found.scope == "session"
    ]
    return list(dict.fromkeys([*names, *(name for name in (APP, BASE_URL) if _definition(item, name))]))


def rival_addresses(item: pytest.Function, collectors: Sequence[pytest.Collector]) -> list[str]:
    """Where the address is defined, if parts of the project disagree about it."""
    found: dict[object, str] = {}
    nodes: list[pytest.Collector | pytest.Item] = [item, *collectors]
    for node in nodes:
        for name in (APP, BASE_URL):
            if definition := _definition(node, name):
                found.setdefault(definition.func, f"{name} in {definition.baseid or '.'}")
    return sorted(found.values()) if len(found) > 1 else []


def wrongly_scoped(item: pytest.Function) -> list[str]:
    return [
        name for name in (APP, BASE_URL) if (found := _definition(item, name)) and found.scope != "session"
    ]


def of_project(item: pytest.Function) -> list[str]:
    """Those of an item's fixtures that no installed plugin brought, and that may therefore start a server."""
    plugins = (plugin for plugin, _ in item.config.pluginmanager.list_plugin_distinfo())
    installed = {getattr(plugin, "__name__", "").partition(".")[0] for plugin in plugins} | {"_pytest"}
    return [
        name
        for name in item.fixturenames
        if (found := _definition(item, name))
        and (name in (APP, BASE_URL) or found.func.__module__.partition(".")[0] not in installed)
    ]
