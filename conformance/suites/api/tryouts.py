"""The second part of the preflight: whether each optional setting shows what it stands for.

One that does not is a problem of the run, so the verdict is neither a pass nor a failure on its account.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from conformance.authoring.api import Api
from conformance.driver import identifiers
from conformance.driver.parameters import Edit
from conformance.driver.resource import ListRefused
from conformance.driver.side_lists import SideList, side_lists
from conformance.driver.trailing import LAG_MARGIN
from conformance.engine.doubts import doubts_in
from conformance.errors import Disturbed, Halted, NoEvidence
from conformance.history.records import OWNER
from conformance.inventory import ownership
from conformance.suites.api import data_plane, replicas
from conformance.suites.api.preflight import PAUSES, told
from conformance.suites.api.references import Reference
from conformance.suites.api.side_doors import require_found
from conformance.suites.api.writes import keyed_writes, prepared, unobservable
from conformance.suites.api.writes.action import Action

if TYPE_CHECKING:
    from conformance.authoring.context import RunContext
    from conformance.driver.calls import ObjectHandle

KEYS = ("idempotency", "retry")
WRITES = (*KEYS, "versions")


@dataclass(frozen=True)
class Tryout:
    resource: str
    name: str
    """What cannot be relied on if it fails."""
    setting: str
    step: Callable[[Api], object]


def try_settings(run: RunContext, areas: Collection[str]) -> list[str]:
    """Those that bear on the areas. Returns a line for each that cannot be used."""
    governor, problems = run.driver.sender.governor, list[str]()
    with ThreadPoolExecutor(min(governor.ceiling, run.inventory.caps.lanes or governor.ceiling)) as pool:
        # Each wave goes by what the earlier ones learnt.
        for wave in (_deletes, _writes, _side_effects):
            with run.scope() as scope:
                apis = [Api(scope, name) for name in run.driver.target.resources]
                due = [each for api in apis if api.has("create") for each in wave(api, areas)]
            problems += filter(None, pool.map(partial(_try, run), due))
            if wave is _deletes:
                _distrust_counters(run)
    return problems


def _try(run: RunContext, tryout: Tryout) -> str | None:
    for pause in PAUSES:
        run.driver.halt.pause(min(pause, run.driver.target.timeouts.settle / 2))
        with run.driver.sender.governor.slot(), run.scope() as scope:
            api, failure = Api(scope, tryout.resource), None
            try:
                tryout.step(api)
            except Halted:
                raise
            except ListRefused as refusal:
                failure = NoEvidence(told(api, refusal.response))
            except NoEvidence as error:
                failure = error
            doubts = doubts_in(api)
        if not (doubts.shaky or isinstance(failure, Disturbed) or (failure and doubts.first)):
            break
    if failure is None or not tryout.setting:
        return None
    why = api.capabilities.unusable[tryout.name] = run.driver.redactor.text(f"{tryout.setting}: {failure}")
    return why


def _is_due(api: Api, areas: Collection[str], *wanted: str) -> bool:
    return any(area in areas and api.promises(area) for area in wanted)


def _deletes(api: Api, areas: Collection[str]) -> Iterator[Tryout]:
    """Alone, since what other examples make would hide that an id comes round again."""
    merges = api.resource.update and api.resource.update.merges and "versions" in areas
    wanted = api.promises_key("delete") or not api.run.inventory.caps.capped
    if wanted and api.has("delete") and api.has("read") and (merges or _is_due(api, areas, *WRITES)):
        yield Tryout(api.name, "", "", _delete)


def _delete(api: Api) -> None:
    limits, first, capabilities = api.target.timeouts, api.parameters(), api.capabilities
    thing = api.make(first)
    api.owner.delete(thing).require_success()
    patience = limits.ready if api.resource.ready else limits.settle
    seconds = patience if api.promises_key("delete") else min(patience, 1)
    goes = api.driver.is_gone(api.driver.poll(lambda: api.owner.read(thing), api.driver.is_gone, seconds))
    if not ownership.names_itself(api.driver, thing):
        successor, read = api.make(api.another(first)), api.owner.read(thing)
        taken = read.ok and not api.driver.is_gone(read) and thing.marker not in read.exchange.text.lower()
        capabilities.reuses_ids = taken or identifiers.goes_back(thing.id, successor.id)
    capabilities.deletes_freely = goes and not capabilities.reuses_ids


def _distrust_counters(run: RunContext) -> None:
    """Resources may share one counter, and then only one of them may have seen it go back."""
    counted = [
        each
        for name, each in run.driver.capabilities.items()
        if identifiers.is_counter(each.sample_id or "") and run.driver.target.resources[name].delete
    ]
    if any(each.reuses_ids for each in counted):
        for each in counted:
            each.reuses_ids, each.deletes_freely = True, False


def _writes(api: Api, areas: Collection[str]) -> Iterator[Tryout]:
    resource, at = api.resource, f"resources.{api.name}"
    tryout = partial(Tryout, api.name)
    for name in resource.actions:
        yield tryout(f"actions.{name}", f"{at}.actions.{name}", partial(_action, f"actions.{name}"))
    merges = resource.update and resource.update.merges and "versions" in areas
    if merges and api.has("update"):
        yield tryout("merges", f"{at}.update.merges", _merges)
    for index in range(len(api.target.replicas)) if merges or _is_due(api, areas, *WRITES) else ():
        yield tryout(f"replicas.{index}", f"replicas.{index}", partial(replicas.verify, index + 1))
    for name in ("update", "delete") if _is_due(api, areas, *KEYS) else ():
        if api.promises_key(name) and api.has(name):
            yield tryout(unobservable(name), f"{at}.keyed", partial(_keyed, name))
    if resource.served and _is_due(api, areas, "deployment") and api.has("read"):
        yield tryout(data_plane.SERVED, f"{at}.served", data_plane.verify)
    if _is_due(api, areas, "masking") and api.has("outsider"):
        for index in range(len(resource.searches)):
            yield tryout(f"searches.{index}", f"{at}.searches.{index}", partial(_search, index))
        for name in (f"references.{index}" for index in range(len(resource.references))):
            yield tryout(name, f"{at}.{name}", lambda api, name=name: Reference(api, name).verify())  # type: ignore[misc]


def _action(name: str, api: Api) -> None:
    if not api.has("read"):
        raise NoEvidence("its effect is seen in a read, and the resource has none that works")
    write = Action(api, name, api.parameters(), api.new_key(), api.owner)
    if not (answer := write.send()).ok:
        raise NoEvidence(f"as owner, {told(api, answer)}")
    if write.selector and not write.notice():
        found = (
            "finds nothing in a read" if write.value() is None else "does not change when the action is sent"
        )
        raise NoEvidence(f"its effect, {write.selector}, {found}")
    if not write.selector:
        return
    api.driver.pause(0.02 + write.delay * LAG_MARGIN)
    if write.shows_second_effect(patiently=False):
        raise NoEvidence(f"its effect, {write.selector}, changes between two reads without the action")
    # An object may allow an action only once, and then the refusal of a second tells.
    if api.owner.send(api.calls.anew(write.call)).ok and not write.shows_second_effect():
        raise NoEvidence(
            f"its effect, {write.selector}, stays as it is when the action is accepted again under a new key,"
            " so a repeat could not be seen; or the API takes the same request for a repeat whatever its key"
        )
    api.capabilities.effects[name] = write.delay


def _keyed(name: str, api: Api) -> None:
    if not api.has("read"):
        raise NoEvidence(f"a repeated {name} is seen in a read, and the resource has none that works")
    if name == "update" and not api.capabilities.visible:
        raise NoEvidence("no value that the update draws shows in a read, so a repeat could not be seen")
    if name == "delete" and api.capabilities.reuses_ids:
        raise NoEvidence("ids are given out again, so a repeated delete could reach someone else's object")
    if name == "delete" and not api.capabilities.deletes_freely:
        raise NoEvidence("a deleted object can still be read; if it is only marked, set the resource's gone")


def _learn_completed_key(api: Api) -> None:
    """Where the create takes no key, the first part of the preflight could not."""
    write = prepared(api, keyed_writes(api)[0], api.parameters())
    write.perform()
    if (repeat := write.send()).fits("key_completed"):
        api.capabilities.completed_key = repeat.error_key


def _merges(api: Api) -> None:
    update, visible = api.resource.update, set(api.capabilities.visible)
    assert update is not None
    alone = [update.with_only(member) for member in update.members]
    if sum(any(str(slot) in visible for slot in each.drawn) for each in alone) < 2:
        raise NoEvidence("it takes two members with drawn values that a read shows to see one undo the other")
    thing = api.make(api.parameters())
    api.owner.update(thing, held := api.edit(thing)).require_success()
    api.readback.require_stored(thing, held)
    for template in alone:
        edit, own = api.edit(thing), {(slot.location, slot.position) for slot in template.drawn}
        operation = replace(api.calls.operations["update"], template=template)
        call = replace(api.calls.build(operation, thing, edit=edit), edit=None)
        if not (answer := api.owner.send(call)).ok:
            raise NoEvidence(f"with one member alone, {told(api, answer)}")
        held = Edit(update, {at: (edit if at in own else held).drawn[at] for at in held.drawn})
        try:
            api.readback.require_stored(thing, held)
        except NoEvidence:
            raise NoEvidence(
                "after an update of one member, a read does not show it beside the others"
            ) from None
    api.capabilities.merges = True


def _search(index: int, api: Api) -> None:
    search, thing = side_lists(api.driver, "searches")[index], api.make(api.parameters())
    # Only for the owner's sake, whose hits need not repeat what was searched for.
    _learn_filter(api, search, thing)
    require_found(api, search, thing)


def _learn_filter(api: Api, side: SideList, thing: ObjectHandle) -> None:
    try:
        empty = side.has_filter and not side.read(OWNER, api.absent(thing.parameters)).size
    except ListRefused as refusal:
        empty = side.has_filter and api.driver.is_gone(refusal.response)
    if empty:
        api.capabilities.filtered.append(side.name)


def _side_effects(api: Api, areas: Collection[str]) -> Iterator[Tryout]:
    if not _is_due(api, areas, *KEYS) or not keyed_writes(api):
        return
    if api.resource.effects:
        yield Tryout(api.name, "effects", f"resources.{api.name}.effects", _effects)
    else:
        for name in (name for name in keyed_writes(api) if _has_no_effect(api, name)):
            yield Tryout(api.name, unobservable(name), f"resources.{api.name}.{name}", _lacks_effect)
    conflicts = api.contract.idempotency.completed == "conflict" and api.promises("errors")
    if conflicts and not (api.promises_key() or api.contract.refusal("key_completed").key):
        yield Tryout(api.name, "", "", _learn_completed_key)


def _has_no_effect(api: Api, name: str) -> bool:
    action = api.calls.operations[name].action
    return action is not None and action.effect is None


def _lacks_effect(_: Api) -> None:
    raise NoEvidence("nothing would show a repeat; give its effect, or set keyed = false")


def _effects(api: Api) -> None:
    """Learn how many items each write leaves. More are held against the API only after a second look."""
    lists, thing = side_lists(api.driver, "effects"), api.make(api.parameters())
    made, traces = time.monotonic(), {"create": list[int]()}
    for effect in lists:
        _learn_filter(api, effect, thing)
        looks: list[float] = []

        def count(effect: SideList = effect, looks: list[float] = looks) -> int:
            looks.append(time.monotonic() - made)
            return effect.count(OWNER, thing)

        traces["create"].append(
            api.driver.poll(count, bool, max(api.target.timeouts.list, effect.operation.lag))
        )
        api.capabilities.trace_lag = max(api.capabilities.trace_lag, looks[-1] if looks[1:] else 0)
    for name in (name for name in keyed_writes(api) if name != "create"):
        api.tidy()
        write = prepared(api, name, api.parameters())
        write.send().require_success()
        traces[name] = [found - usual for found, usual in zip(write.traces(), traces["create"], strict=True)]
        if _has_no_effect(api, name) and max(traces[name]) <= 0:
            raise NoEvidence(f"{name} leaves no trace in them, and has no effect of its own to show a repeat")
    for at, effect in enumerate(lists):
        if all(each[at] <= 0 for each in traces.values()):
            raise NoEvidence(
                f"no write leaves a trace among the items at {effect.operation.items} of {effect}"
            )
    api.capabilities.traces = traces
