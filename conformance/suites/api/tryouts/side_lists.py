"""Whether the searches find an object, the effects show its traces, and the references can tell."""

from __future__ import annotations

import json
import time
from dataclasses import replace
from typing import Any

from conformance.authoring.api import Api
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.parameters import Parameters
from conformance.driver.resource import ListRefused
from conformance.driver.responses import Response
from conformance.driver.side_lists import SideList
from conformance.errors import NoEvidence
from conformance.history.records import OWNER
from conformance.spec.effects import Effect
from conformance.suites.api import probes
from conformance.suites.api.side_doors import require_found
from conformance.suites.api.tryouts.writes import has_no_effect
from conformance.suites.api.writes import keyed_writes, prepared


def try_search(index: int, api: Api) -> None:
    search, thing = api.side_lists("searches")[index], api.make(api.parameters())
    # Only for the owner's sake, whose hits need not repeat what was searched for.
    learn_filter(api, search, thing)
    require_found(api, search, thing)


def learn_filter(api: Api, side: SideList, thing: ObjectHandle) -> None:
    try:
        empty = side.has_filter and not side.read(OWNER, api.absent(thing.parameters)).size
    except ListRefused as refusal:
        empty = side.has_filter and api.driver.is_gone(refusal.response)
    if empty:
        api.capabilities.filtered.append(side.name)


def try_effects(api: Api) -> None:
    """Learn how many items each write leaves. More are held against the API only after a second look."""
    lists, thing = api.side_lists("effects"), api.make(api.parameters())
    made, traces = time.monotonic(), {"create": list[int]()}
    for effect in lists:
        learn_filter(api, effect, thing)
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
        traces[name] = _further_traces(api, name, traces["create"])
        if has_no_effect(api, name) and max(traces[name]) <= 0:
            raise NoEvidence(f"{name} leaves no trace in them, and has no effect of its own to show a repeat")
    for at, effect in enumerate(lists):
        if all(each[at] <= 0 for each in traces.values()):
            raise NoEvidence(
                f"no write leaves a trace among the items at {effect.operation.items} of {effect}"
            )
    api.capabilities.traces = traces


def _further_traces(api: Api, name: str, of_create: list[int]) -> list[int]:
    """They may come later than those of a create."""
    write = prepared(api, name, api.parameters())
    write.send().require_success()
    sent, looks = time.monotonic(), list[float]()

    def count() -> list[int]:
        looks.append(time.monotonic() - sent)
        return [found - usual for found, usual in zip(write.traces(), of_create, strict=True)]

    found = api.driver.poll(count, lambda each: max(each) > 0, api.target.timeouts.list)
    if max(found) > 0 and looks[1:]:
        api.capabilities.trace_lag += looks[-1]
    return found


def try_reference(index: int, api: Api) -> None:
    """A request that is refused whatever it mentions would find everything alike."""
    reference, fresh = api.reference(index), api.parameters()
    call = reference.call(absent := api.absent(fresh).id, api.another(fresh))
    if (nothing := reference.send(call)).ok:
        if call.effect.writes and str(absent) not in nothing.exchange.text:
            raise NoEvidence(f"it got {nothing} with the id of nothing, and its answer does not show that id")
        return
    harmless = reference.parents is not None or call.effect is Effect.READS
    if harmless and (own := _outsiders_own(api, fresh, reference.parents or {})) is not None:
        if not (answer := reference.send(reference.call(own, api.another(fresh)))).ok:
            raise NoEvidence(f"it got {answer} even with the id of an object of the outsider's own")
        return
    path = f"{call.request.path.rstrip('/')}/{fresh.marker}/{fresh.marker}"
    nowhere = api.outsider.send(Call(reference.name, replace(call.request, method="GET", path=path)))
    answers = [nothing, *([reference.send(probes.malformed(call))] if call.request.json is not None else [])]
    if all(each.status == 405 or str(each) == str(nowhere) for each in answers):
        raise NoEvidence(f"it got {nothing}, as an address at which there is nothing does")
    members = call.request.json if isinstance(call.request.json, dict) else {}
    naming = [name for name, value in members.items() if str(absent) in json.dumps(value)]
    if naming and nothing.status in (400, 422):
        # The member is left out only once a value of another type has changed nothing, as that may succeed.
        bodies = (
            members | {name: [0] for name in naming},
            {name: members[name] for name in members if name not in naming},
        )
        others = (reference.send(replace(call, request=replace(call.request, json=each))) for each in bodies)
        if all(_text(each) == _text(nothing) for each in others):
            raise NoEvidence(
                f"it got the same {nothing} with and without {naming[0]}, so nothing looks at the id"
            )


def _text(answer: Response) -> tuple[int, str]:
    return answer.status, answer.exchange.text.replace(answer.correlation or "\0", "")


def _outsiders_own(api: Api, fresh: Parameters, parents: dict[str, Any]) -> str | int | None:
    own = {name: each.outsider for name, each in api.target.parents.items() if each.outsider is not None}
    made = api.outsider.send(api.calls.create(fresh, parents=own | parents))
    if not made.ok or made.id is None:
        return None
    thing = ObjectHandle(made.id, fresh, made.call.parents)
    api.wait_until_ready(api.outsider, thing)
    if api.has("read"):
        api.driver.poll(lambda: api.outsider.read(thing).ok, bool, api.target.timeouts.list)
    return made.id
