"""From what each resource showed to the lines of one contract, with overrides where a resource differs."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from conformance.discovery.notes import Finding, Notes, Path
from conformance.spec.areas import AREAS
from conformance.spec.partial import Settings

_SECTIONS = ("areas", "errors", "idempotency", "versions", "deployment", "refusals")
_AREAS: Path = ("areas",)


class Line(NamedTuple):
    table: Path
    """The contract that it belongs to."""
    setting: Path
    value: Any
    remark: str
    offered: bool = False
    """It is written as a comment, for the user to choose."""


def lines_for(everyone: Mapping[str, Notes], written: Settings, inherited: list[str]) -> list[Line]:
    """`written` is the file's own contract table, and `inherited` the areas of one that it extends."""
    lines = list(_area_lines(everyone, written, inherited))
    for setting in dict.fromkeys(
        path for notes in everyone.values() for path in (*notes.findings, *notes.offers)
    ):
        lines += _setting_lines(everyone, setting)
    return sorted(lines, key=lambda line: (len(line.table), _SECTIONS.index(line.setting[0])))


def _own(resource: str) -> Path:
    return ("resources", resource, "contract")


def _setting_lines(everyone: Mapping[str, Notes], setting: Path) -> Iterator[Line]:
    found = {name: notes.findings[setting] for name, notes in everyone.items() if setting in notes.findings}
    seen = {name: each for name, each in found.items() if not each.assumed} or dict(list(found.items())[:1])
    if seen:
        values = [each.value for each in seen.values()]
        shared = max(seen.values(), key=lambda each: (values.count(each.value), each.usual))
        if not shared.usual:
            yield Line(("contract",), setting, shared.value, shared.saw)
        for name, each in seen.items():
            if each.value != shared.value:
                yield Line(_own(name), setting, each.value, each.saw)
    offers = {name: notes.offers[setting] for name, notes in everyone.items() if setting in notes.offers}
    concerned = {
        name for name, notes in everyone.items() if setting[0] in (*notes.areas, "refusals", "errors")
    }
    agreed = (
        len({repr(each.value) for each in offers.values()}) == 1
        and len({repr(each.value) for each in seen.values()}) <= 1
    )
    placed: dict[Path, Finding] = {_own(name): each for name, each in offers.items()}
    if agreed and concerned <= set(offers):
        placed = {("contract",): next(iter(offers.values()))}
    yield from (Line(table, setting, each.value, each.saw, offered=True) for table, each in placed.items())


def _in_order(areas: Any) -> list[str]:
    return [area for area in AREAS if area in areas]


def _area_lines(everyone: Mapping[str, Notes], written: Settings, inherited: list[str]) -> Iterator[Line]:
    if "areas" in written:
        return
    shared = _in_order({*inherited, *(area for notes in everyone.values() for area in notes.areas)})
    if set(shared) != set(inherited):
        yield Line(("contract",), _AREAS, shared, "what the server and the file give the means to judge")
    for name, notes in everyone.items():
        if notes.scope is not None:
            continue
        own = _in_order({*inherited, *notes.areas})
        table = _own(name) if len(everyone) > 1 else ("contract",)
        if own != shared:
            lacking = " or ".join(area for area in shared if area not in own)
            yield Line(table, _AREAS, own, f"it showed no sign of {lacking}")
        if doubted := {area: why for area, why in notes.doubted.items() if area not in inherited}:
            above = ", in place of the line above," * (own != shared or len(everyone) == 1)
            seen, unpromised = "; ".join(doubted.values()), " or ".join(doubted)
            why = f"{seen}; choose this{above} if the API does not promise {unpromised}"
            yield Line(table, _AREAS, [area for area in own if area not in doubted], why, offered=True)
