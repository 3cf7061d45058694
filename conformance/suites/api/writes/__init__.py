"""A keyed write of any kind, so that each promise about keys is written once."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.spec.effects import Effect
from conformance.suites.api.writes.action import Action
from conformance.suites.api.writes.base import KeyedWrite
from conformance.suites.api.writes.create import Create
from conformance.suites.api.writes.delete import Delete
from conformance.suites.api.writes.update import Update

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.callers import Caller
    from conformance.driver.parameters import Parameters

__all__ = ["KeyedWrite", "keyed_writes", "prepared", "unobservable"]

_KINDS: dict[Effect, type[KeyedWrite]] = {
    Effect.CREATES: Create,
    Effect.UPDATES: Update,
    Effect.DELETES: Delete,
    Effect.ACTS: Action,
}


def unobservable(name: str) -> str:
    """Under this name the preflight records why the effect of a write cannot be counted."""
    return f"effect of {name}"


def keyed_writes(api: Api) -> list[str]:
    """The operations that take a key, and whose effects the preflight could see."""
    return [
        name
        for name in api.target.keyed_writes(api.name)
        if api.has(name) and unobservable(name) not in api.capabilities.unusable
    ]


def prepared(
    api: Api, name: str, first: Parameters, *, key: str | None = None, caller: Caller | None = None
) -> KeyedWrite:
    """Ready to be sent. Any but a create has an object of its own, made by the same caller."""
    kind = _KINDS[api.calls.operations[name].effect]
    return kind(api, name, first, key or api.new_key(), caller or api.owner)
