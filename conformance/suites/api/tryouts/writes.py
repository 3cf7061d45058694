"""Whether the effect of each write can be seen, and whether a delete may be followed by more."""

from __future__ import annotations

from dataclasses import replace

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext
from conformance.driver import identifiers
from conformance.driver.margins import LAG_MARGIN
from conformance.driver.parameters import Edit
from conformance.errors import NoEvidence
from conformance.inventory import ownership
from conformance.suites.api.preflight import told
from conformance.suites.api.writes import keyed_writes, prepared
from conformance.suites.api.writes.action import Action


def try_delete(api: Api) -> None:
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


def distrust_counters(run: RunContext) -> None:
    """Resources may share one counter, and then only one of them may have seen it go back."""
    counted = [
        each
        for name, each in run.driver.capabilities.items()
        if identifiers.is_counter(each.sample_id or "") and run.driver.target.resources[name].delete
    ]
    if any(each.reuses_ids for each in counted):
        for each in counted:
            each.reuses_ids, each.deletes_freely = True, False


def try_action(name: str, api: Api) -> None:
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


def try_keyed(name: str, api: Api) -> None:
    if not api.has("read"):
        raise NoEvidence(f"a repeated {name} is seen in a read, and the resource has none that works")
    if name == "update" and not api.capabilities.visible:
        raise NoEvidence("no value that the update draws shows in a read, so a repeat could not be seen")
    if name == "delete" and api.capabilities.reuses_ids:
        raise NoEvidence("ids are given out again, so a repeated delete could reach someone else's object")
    if name == "delete" and not api.capabilities.deletes_freely:
        raise NoEvidence("a deleted object can still be read; if it is only marked, set the resource's gone")


def learn_completed_key(api: Api) -> None:
    """Where the create takes no key, the first part of the preflight could not."""
    write = prepared(api, keyed_writes(api)[0], api.parameters())
    write.perform()
    if (repeat := write.send()).fits("key_completed"):
        api.capabilities.completed_key = repeat.error_key


def try_merges(api: Api) -> None:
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


def has_no_effect(api: Api, name: str) -> bool:
    action = api.calls.operations[name].action
    return action is not None and action.effect is None


def lacks_effect(_: Api) -> None:
    raise NoEvidence("nothing would show a repeat; give its effect, or set keyed = false")
