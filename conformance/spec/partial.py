"""Contracts that are not whole yet: what is given of them, and what can be gone by meanwhile."""

from dataclasses import replace
from typing import Any

from conformance.spec.consistency import TODO
from conformance.spec.contract import BUILT_IN, built_in, overridden
from conformance.spec.loading import Source, TargetError

Settings = dict[str, Any]
_NEEDED = {"versions": {"read", "send"}, "deployment": {"status", "failures"}}


def is_open(value: Any) -> bool:
    """Whether a draft has left this to be filled in."""
    return isinstance(value, str) and value.startswith(TODO)


def as_table(contract: Any) -> Any:
    """Without what is left open. Anything that is no contract stays, for the loader to refuse."""
    table = {"extends": contract} if isinstance(contract, str) else {} if contract is None else contract
    return _filled(table)


def _filled(value: Any) -> Any:
    return (
        {name: _filled(each) for name, each in value.items() if not is_open(each)}
        if isinstance(value, dict)
        else value
    )


def inheriting(base: Settings, contract: Any) -> Any:
    """All the settings that hold, with those of the built-in contract that it extends."""
    table = as_table(contract)
    if not isinstance(table, dict):
        return table
    name = table.get("extends")
    return overridden(built_in(str(name)) if name in BUILT_IN else base, table)


def workable(settings: Any, areas: list[str]) -> Any:
    """As much of them as makes a valid contract."""
    if not isinstance(settings, dict):
        return settings
    whole = {
        section: each
        for section, each in settings.items()
        if not (isinstance(each, dict) and _NEEDED.get(section, set()) - set(each))
    }
    errors, refusals = whole.get("errors", {}), whole.get("refusals", {})
    if isinstance(errors, dict) and "key" not in errors and isinstance(refusals, dict):
        whole["refusals"] = {
            name: {part: each for part, each in entry.items() if part != "key"}
            if isinstance(entry, dict)
            else entry
            for name, entry in refusals.items()
        }
    return whole | {"areas": ["retry", *(area for area in areas if area in whole or area not in _NEEDED)]}


def provisional(source: Source) -> Source:
    """A target that promises next to nothing, with which objects can be made and cleaned up."""
    shared, resources = inheriting({}, source.document.get("contract")), source.document.get("resources")

    def loosened(resource: Any) -> Any:
        if not (isinstance(resource, dict) and isinstance(shared, dict)):
            return resource
        own = (
            {"contract": workable(inheriting(shared, resource["contract"]), [])}
            if "contract" in resource
            else {}
        )
        return {name: each for name, each in resource.items() if name != "areas"} | own

    document = source.document | {"contract": workable(shared, [])}
    if isinstance(resources, dict):
        document["resources"] = {name: loosened(each) for name, each in resources.items()}
    return replace(source, document=document)


def sweepable(source: Source) -> Source:
    """A discovery that was killed has left its objects under a file whose contract is not whole."""
    try:
        source.target()
    except TargetError:
        return provisional(source)
    return source
