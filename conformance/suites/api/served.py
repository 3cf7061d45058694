"""deployment: what a status says is what the environments really serve."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import CREATED, Evidence, under
from conformance.authoring.needs import ENVIRONMENTS, READ, control, optional
from conformance.authoring.requirements import INFERRED, examples, for_each, requirement
from conformance.driver.margins import LAG_MARGIN
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence
from conformance.suites.api import data_plane
from conformance.suites.api.data_plane import SERVED, creation, environments, stamped
from conformance.suites.api.deployment import SLOW_SECONDS, WRITTEN_WHILE_DOWN
from conformance.suites.api.deployment_reports import (
    Write,
    failures_in,
    healthy,
    make_write,
    require_state,
    settled,
    state_of,
    while_down,
)
from conformance.suites.api.in_flight import duration

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import ObjectHandle
    from conformance.driver.parameters import Edit, Parameters
    from conformance.driver.responses import Response

# For the way from an environment's confirmation to the node that answers.
GRACE_SECONDS = 0.3
WRITERS = 3
NEEDS = [optional("served", lambda s: s.resource.served, "a resource's served", relies_on=SERVED), READ]
ASKED = Evidence(
    "an environment was asked what it serves",
    lambda api: any(each.operation == SERVED for each in api.scope.history.evidence()),
)
AFTER_SERVED: dict[str, Any] = {"basis": INFERRED, "weight": 0}


def _grace(api: Api) -> float:
    return 0 if api.contract.fresh_reads else GRACE_SECONDS + LAG_MARGIN * api.driver.trail.lag


def _claimed(api: Api, report: Response) -> list[str]:
    """The environments that a report says are up to date."""
    state, named = state_of(api, report), {str(each.get("environment")) for each in failures_in(api, report)}
    if state == "synced" or (state == "degraded" and api.target.deployment.environments):
        return [each for each in environments(api) if state == "synced" or each not in named]
    return []


def _await(
    api: Api, thing: ObjectHandle, name: str, right: Callable[[Response], bool], seconds: float
) -> Response | None:
    """The wrong answer, if an environment still gives one when it is asked after so many seconds."""
    ends = time.monotonic() + seconds
    last = api.driver.poll(lambda: api.served(thing, name), right, seconds)
    if not right(last) and last.exchange.sent < ends:
        last = api.served(thing, name)
    return None if right(last) else last


def _expect_served(api: Api, thing: ObjectHandle, edit: Edit, report: Response, after: str) -> None:
    for name in _claimed(api, report):
        if wrong := _await(
            api, thing, name, lambda each: data_plane.shows(api, each, thing, edit), _grace(api)
        ):
            serves = "serves other values" if wrong.ok else f"does not serve the object ({wrong})"
            serves += "; if it has another name, correct deployment.environments" * (not wrong.ok)
            raise Violation(f"after {after} the status is {_told(api, report, name)}, but {name} {serves}")


def _told(api: Api, report: Response, name: str) -> str:
    return "synced" if state_of(api, report) == "synced" else f"degraded without naming {name}"


def _expect_write_served(api: Api, write: Write, edit: Edit, after: str) -> None:
    require_state(api, report := settled(api, write))
    _expect_served(api, write.thing, edit, report, after)


def _status(api: Api, thing: ObjectHandle) -> Response:
    return api.driver.poll(
        lambda: api.owner.read(thing).require_success(),
        lambda read: state_of(api, read) != "pending",
        api.target.timeouts.settle,
    )


def _can_update(api: Api) -> bool:
    return api.has("update") and bool(api.capabilities.served.get("update"))


def _moments(api: Api) -> list[str]:
    updates = ["an update", *["overlapping updates"] * bool(api.capabilities.visible)] * _can_update(api)
    return ["a create", *updates, *["a redeploy"] * api.has("redeploy"), *["a delete"] * api.has("delete")]


@requirement("deployment.served", evidence=[CREATED, ASKED], needs=NEEDS, builds_on=["deployment.reported"])
@for_each(after=_moments)
@examples(first=parameters())
def served(api: Api, after: str, first: Parameters) -> None:
    """Synced is true: each environment serves the latest accepted state, and nothing after a delete.

    Asks every environment that the status does not name, once a create, an update, overlapping updates, a
    redeploy or a delete has settled.

    Evidence: the write was accepted, and the environments were asked.
    """
    write = make_write(api, "create", stamped(api, first), None)
    thing, latest = write.thing, creation(api, write.thing)
    if after == "a delete":
        _expect_write_served(api, write, latest, "a create")
        _expect_withdrawn(api, thing, api.owner.delete(thing).require_success())
    elif after == "overlapping updates":
        _overlap(api, thing)
    else:
        if after != "a create" and _can_update(api):
            write = make_write(api, "update", first, thing)
            latest = write.edit or latest
        if after == "a redeploy":
            settled(api, write)
            write = make_write(api, "redeploy", first, thing)
        _expect_write_served(api, write, latest, after)


def _expect_withdrawn(api: Api, thing: ObjectHandle, deleted: Response) -> None:
    """A delete may have no body to report in, and nothing is left to ask while it is pending."""
    reported = state_of(api, deleted) in ("synced", "degraded")
    limits, made = api.target.timeouts, creation(api, thing)

    def is_gone(answer: Response) -> bool:
        there = thing.marker in answer.exchange.text.lower() or data_plane.shows(api, answer, thing, made)
        return not (answer.ok and there)

    waited = _grace(api) if reported else limits.ready if api.resource.ready else limits.settle
    for name in _claimed(api, deleted) if reported else environments(api):
        if _await(api, thing, name, is_gone, waited):
            told = f"that was reported {_told(api, deleted, name)}" if reported else f"and {waited:g} s"
            raise Violation(f"after a delete {told}, {name} still serves the object")


def _overlap(api: Api, thing: ObjectHandle) -> None:
    edits = [api.edit(thing) for _ in range(api.pace(WRITERS))]
    began = time.monotonic()
    answers = api.owner.race([api.calls.update(thing, edit) for edit in edits], read_back=True)
    if not any(answer.ok for answer in answers):
        raise NothingToJudge("the server refuses updates that overlap")
    # The push of an earlier update may still be on its way, and land last.
    for pause in (0, min(0.1 + 2 * (time.monotonic() - began), 1)):
        api.driver.pause(pause)
        _expect_stored_is_served(api, thing, edits, answers)


def _expect_stored_is_served(
    api: Api, thing: ObjectHandle, edits: list[Edit], answers: list[Response]
) -> None:
    """A read that trails may show an update that lost, so the read has its time to come round too."""
    ends = time.monotonic() + api.target.timeouts.list * (not api.contract.fresh_reads)
    while True:
        read = _status(api, thing)
        stored = [edit for edit in edits if api.shows(read, edit)]
        report = read if state_of(api, read) else next(each for each in reversed(answers) if each.ok)
        if len(stored) != 1:
            raise NothingToJudge("no read tells which of the overlapping updates was stored")
        require_state(api, report)
        try:
            return _expect_served(api, thing, stored[0], report, "overlapping updates")
        except Violation:
            if time.monotonic() > ends:
                raise


def _ends(api: Api) -> list[str]:
    names = api.target.deployment.environments
    depth = api.run.options.depth
    return names if depth == "deep" else list(dict.fromkeys([names[-1], *names[: depth != "quick"]]))


@requirement(
    "deployment.served_recovery",
    evidence=[WRITTEN_WHILE_DOWN, ASKED],
    needs=[*NEEDS, control("environment_down", optional=True), ENVIRONMENTS],
    builds_on=["deployment.served", "deployment.degraded", "deployment.redeploy"],
    **AFTER_SERVED,
)
@for_each(down=_ends)
@examples(first=parameters())
def recovery(api: Api, down: str, first: Parameters) -> None:
    """An environment that has missed a write is named by the status for as long as it is behind.

    Writes and deletes with one environment down, and compares the status with what is served: meanwhile, once
    it is back, and after a redeploy or another update.

    Evidence: a write was accepted while an environment was down, and the environments were asked.
    """
    thing = healthy(api, stamped(api, first)) if _can_update(api) else None
    doomed = healthy(api, stamped(api, first)) if api.has("delete") and api.room(2, least=0) > 1 else None
    with while_down(api, [down]):
        writes = [make_write(api, "update", first, thing)] if thing else []
        if api.room(1, least=0):
            writes.append(make_write(api, "create", stamped(api, first), None))
        for write in writes:
            _expect_write_served(api, write, _latest(api, write), f"{write} with {down} down")
            if state_of(api, settled(api, write)) == "synced":
                raise NoEvidence(f"with its control on, {down} went on serving what was written")
        deleted = api.owner.delete(doomed) if doomed else None
    if doomed and deleted and deleted.ok:
        _expect_withdrawn(api, doomed, deleted)
    for write in writes:
        latest, missed = _latest(api, write), f"{down} had missed {write} and come back,"
        _expect_served(api, write.thing, latest, _status(api, write.thing), missed)
        if mending := "redeploy" if api.has("redeploy") else "update" if _can_update(api) else None:
            again = make_write(api, mending, first, write.thing)
            _expect_write_served(api, again, again.edit or latest, f"{missed} and then {again},")


def _latest(api: Api, write: Write) -> Edit:
    return write.edit or creation(api, write.thing)


@requirement(
    "deployment.served_in_order",
    evidence=[under("environment_slow", "a write was made while an environment was slow"), ASKED],
    needs=[*NEEDS, control("environment_slow", optional=True), ENVIRONMENTS],
    builds_on=["deployment.served", "deployment.slow"],
    **AFTER_SERVED,
)
@examples(first=parameters())
def in_order(api: Api, first: Parameters) -> None:
    """An update that is slow to reach an environment does not replace a later one there.

    Updates with the last environment slow, then again with it fast, and asks it once the first would have
    arrived; at the quick setting, once the second has.

    Evidence: an update was accepted while the control was on, and the environments were asked.
    """
    if not _can_update(api):
        raise NothingToJudge("the resource has no update")
    slow, thing = api.target.deployment.environments[-1], healthy(api, stamped(api, first))
    with api.control("environment_slow", {"environment": slow}):
        earlier = make_write(api, "update", first, thing)
        _expect_served(api, thing, _latest(api, earlier), earlier.answer, f"an update with {slow} slow")
    if state_of(api, earlier.answer) == "synced" and duration(earlier.answer) < SLOW_SECONDS:
        raise NoEvidence(f"with its control on, {slow} served an update at once")
    later, after = make_write(api, "update", first, thing), f"an update with {slow} slow, and a later one,"
    _expect_write_served(api, later, _latest(api, later), after)
    if api.run.options.depth != "quick":
        api.driver.pause(max(0, earlier.answer.exchange.sent + LAG_MARGIN * SLOW_SECONDS - time.monotonic()))
        status = _status(api, thing)
        report = status if state_of(api, status) else later.answer
        _expect_served(api, thing, _latest(api, later), report, after)
