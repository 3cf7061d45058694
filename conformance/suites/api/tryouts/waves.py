"""Which settings are tried, and in which order."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext
from conformance.authoring.requirements import Requirement
from conformance.driver.resource import ListRefused
from conformance.engine.doubts import doubts_in
from conformance.errors import Disturbed, Halted, NoEvidence
from conformance.suites.api.concurrent import requirements as concurrent
from conformance.suites.api.data_plane import SERVED
from conformance.suites.api.preflight import PAUSES, told
from conformance.suites.api.tryouts.data_plane import try_served
from conformance.suites.api.tryouts.replicas import try_replica
from conformance.suites.api.tryouts.side_lists import try_effects, try_reference, try_search
from conformance.suites.api.tryouts.writes import (
    distrust_counters,
    has_no_effect,
    lacks_effect,
    learn_completed_key,
    try_action,
    try_delete,
    try_keyed,
    try_merges,
)
from conformance.suites.api.writes import keyed_writes, unobservable

KEYS = ("idempotency", "retry")
WRITES = (*KEYS, "versions")


@dataclass(frozen=True)
class Tryout:
    resource: str
    name: str
    """What cannot be relied on if it fails."""
    setting: str
    step: Callable[[Api], object]


def try_settings(run: RunContext, due: Collection[Requirement]) -> list[str]:
    """Those that bear on the requirements that are due. Returns a line for each that cannot be used."""
    governor, problems = run.driver.sender.governor, list[str]()
    with ThreadPoolExecutor(min(governor.ceiling, run.inventory.caps.lanes or governor.ceiling)) as pool:
        # Each wave goes by what the earlier ones learnt.
        for wave in (_deletes, _writes, _side_effects):
            with run.scope() as scope:
                apis = [Api(scope, name) for name in run.driver.target.resources]
                tryouts = [each for api in apis if api.has("create") for each in wave(api, due)]
            problems += filter(None, pool.map(partial(_try, run), tryouts))
            if wave is _deletes:
                distrust_counters(run)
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


def _is_due(api: Api, due: Collection[Requirement], *wanted: str) -> bool:
    return any(each.area in wanted and api.promises(each.area) for each in due)


def _deletes(api: Api, due: Collection[Requirement]) -> Iterator[Tryout]:
    """Alone, since what other examples make would hide that an id comes round again."""
    keyed = api.promises_key("delete") and _is_due(api, due, *KEYS)
    played = (concurrent.keyed in due or concurrent.versioned in due) and not api.run.inventory.caps.capped
    if (keyed or played) and api.has("delete") and api.has("read"):
        yield Tryout(api.name, "", "", try_delete)


def _writes(api: Api, due: Collection[Requirement]) -> Iterator[Tryout]:
    resource, at = api.resource, f"resources.{api.name}"
    tryout = partial(Tryout, api.name)
    for name in resource.actions:
        yield tryout(f"actions.{name}", f"{at}.actions.{name}", partial(try_action, f"actions.{name}"))
    merges = resource.update and resource.update.merges and concurrent.versioned in due
    if merges and api.has("update"):
        yield tryout("merges", f"{at}.update.merges", try_merges)
    for index in range(len(api.target.replicas)) if merges or _is_due(api, due, *WRITES) else ():
        yield tryout(f"replicas.{index}", f"replicas.{index}", partial(try_replica, index + 1))
    for name in ("update", "delete") if _is_due(api, due, *KEYS) else ():
        if api.promises_key(name) and api.has(name):
            yield tryout(unobservable(name), f"{at}.keyed", partial(try_keyed, name))
    if resource.served and _is_due(api, due, "deployment") and api.has("read"):
        yield tryout(SERVED, f"{at}.served", try_served)
    if _is_due(api, due, "masking") and api.has("outsider"):
        for index in range(len(resource.searches)):
            yield tryout(f"searches.{index}", f"{at}.searches.{index}", partial(try_search, index))
        for index in range(len(resource.references)):
            yield tryout(f"references.{index}", f"{at}.references.{index}", partial(try_reference, index))


def _side_effects(api: Api, due: Collection[Requirement]) -> Iterator[Tryout]:
    if not _is_due(api, due, *KEYS) or not keyed_writes(api):
        return
    if api.resource.effects:
        yield Tryout(api.name, "effects", f"resources.{api.name}.effects", try_effects)
    else:
        for name in (name for name in keyed_writes(api) if has_no_effect(api, name)):
            yield Tryout(api.name, unobservable(name), f"resources.{api.name}.{name}", lacks_effect)
    conflicts = api.contract.idempotency.completed == "conflict" and api.promises("errors")
    if conflicts and not (api.promises_key() or api.contract.refusal("key_completed").key):
        yield Tryout(api.name, "", "", learn_completed_key)
