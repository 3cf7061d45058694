"""deployment: a write says honestly how far it got."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations, dropwhile
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import CREATED, under
from conformance.authoring.needs import ENVIRONMENTS, READ, REDEPLOY, applies_if, control
from conformance.authoring.requirements import INFERRED, examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence
from conformance.spec.effects import Effect
from conformance.suites.api.deployment_reports import (
    Write,
    deploying_writes,
    failures_in,
    healthy,
    make_write,
    require_state,
    settled,
    state_of,
    while_down,
)
from conformance.suites.api.repeats import expect_repeat

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response

# A slow environment takes at least a second; the rest allows for coarse clocks.
SLOW_SECONDS = 0.95
ALL_SUBSETS_UP_TO = 3
DOWN = [control("environment_down"), ENVIRONMENTS, READ]
WRITTEN_WHILE_DOWN = under(
    "environment_down",
    "a write was accepted while an environment was down",
    lambda r: r.accepted and r.effect.writes,
)
AFTER_REPORTED: dict[str, Any] = {"builds_on": ["deployment.reported"], "weight": 0}


def _expect_consistent(api: Api, answer: Response, what: str) -> None:
    state, failures = state_of(api, answer), failures_in(api, answer)
    if state is None:
        rules = api.contract.deployment
        raise Violation(f"{what} reports neither synced, degraded nor pending at {rules and rules.status}")
    if state == "synced" and failures:
        raise Violation(f"{what} reports synced, yet names environments that failed")
    if state == "degraded" and not failures:
        raise Violation(f"{what} reports degraded, but names no environment")


@requirement("deployment.reported", evidence=[CREATED], weight=0.5)
@for_each(kind=deploying_writes)
@examples(first=parameters())
def reported(api: Api, kind: str, first: Parameters) -> None:
    """Each successful write reports synced, degraded or pending.

    Creates, updates and redeploys; an update is also sent twice, so that the second changes nothing.

    Evidence: each write was accepted.
    """
    write = make_write(api, kind, first, None if kind == "create" else api.make(first))
    _expect_consistent(api, write.answer, str(write))
    if kind == "update":
        _expect_consistent(
            api,
            api.owner.send(api.calls.anew(write.answer.call)).require_success(),
            "an update that changes nothing",
        )


@requirement(
    "deployment.settles",
    evidence=[CREATED],
    basis=INFERRED,
    needs=[READ],
    builds_on=["deployment.reported"],
    weight=0.5,
)
@for_each(kind=deploying_writes)
@examples(first=parameters())
def settles(api: Api, kind: str, first: Parameters) -> None:
    """Pending is not failure, and it settles.

    Follows each write with reads until timeouts.settle.

    Evidence: each write was accepted, and reported a state.
    """
    write = make_write(api, kind, first, None if kind == "create" else api.make(first))
    _require_reported(api, write.answer)
    _expect_settles(api, write)


def _require_reported(api: Api, answer: Response) -> None:
    if state_of(api, answer) is None:
        raise NoEvidence(f"the {answer.call.name} reports no deployment state")


def _expect_settles(api: Api, write: Write) -> Response:
    last = settled(api, write)
    if state_of(api, last) == "pending":
        raise Violation(f"{write} was still pending after {api.target.timeouts.settle:g} s")
    _expect_consistent(api, last, f"after {write}, the {last.call.name}")
    return last


def _subsets(api: Api) -> list[tuple[str, ...]]:
    names = api.target.deployment.environments
    small = len(names) <= ALL_SUBSETS_UP_TO + 3 * (api.run.options.depth == "deep")
    if small:
        return [subset for size in range(1, len(names) + 1) for subset in combinations(names, size)]
    chosen = [*combinations(names, 1), names[:2], names[::2], names[1:], names]
    return list(dict.fromkeys(map(tuple, chosen)))


def _some_subsets(api: Api) -> list[tuple[str, ...]]:
    subsets = _subsets(api)
    last_alone = (api.target.deployment.environments[-1],)
    return subsets if api.run.options.depth == "deep" else list(dict.fromkeys([last_alone, subsets[-1]]))


def _expect_degraded(api: Api, report: Response, down: Sequence[str], what: str) -> None:
    state, failures = state_of(api, report), failures_in(api, report)
    if state != "degraded":
        raise Violation(f"with {', '.join(down)} down, {what} reports {state or 'no state'}, not degraded")
    named = sorted({str(failure.get("environment")) for failure in failures})
    if named != sorted(down):
        raise Violation(f"with {', '.join(down)} down, {what} names {', '.join(named) or 'no environment'}")
    for failure in failures:
        reason = failure.get("reason")
        if not reason or not str(reason).strip():
            raise Violation(f"{what} gives no reason why {failure['environment']} did not confirm")


@requirement("deployment.degraded", evidence=[WRITTEN_WHILE_DOWN], needs=DOWN, **AFTER_REPORTED)
@for_each(down=_subsets)
@examples(first=parameters())
def degraded(api: Api, down: tuple[str, ...], first: Parameters) -> None:
    """Degraded is a success, the change is stored, and exactly the environments that did not confirm are
    named, with reasons.

    Creates, updates and redeploys with each subset of the environments down; of more than three, with a
    spread of subsets.

    Evidence: a write was accepted while an environment was down, and was reported degraded.
    """
    thing = healthy(api, first)
    with while_down(api, down):
        latest = thing
        for kind in deploying_writes(api):
            # An action is on what the environments lack: what they hold they need not confirm again.
            subject = latest if api.calls.operations[kind].effect is Effect.ACTS else thing
            write = make_write(api, kind, first, subject, must=f"with {', '.join(down)} down")
            latest = write.thing
            _expect_degraded(api, settled(api, write), down, str(write))
            if write.edit and api.capabilities.visible:
                read = api.expect_stored(write.thing, write.edit, "a degraded update")
            else:
                read = api.owner.read(write.thing).expect_success(f"the read after a degraded {kind}")
            if state_of(api, read) == "synced":
                raise Violation(f"with {', '.join(down)} down, a read after {write} reports synced")
        # A delete may have no body to report in; if it does report, it must be honest.
        deleted = api.owner.delete(thing) if api.has("delete") else None
        if deleted and deleted.ok and state_of(api, deleted) not in (None, "pending"):
            _expect_degraded(api, deleted, down, "the delete")


@requirement(
    "deployment.counts_as_done",
    evidence=[WRITTEN_WHILE_DOWN],
    basis=INFERRED,
    needs=DOWN,
    builds_on=["deployment.degraded", "idempotency.repeat", "versions.reported"],
    weight=0,
)
@examples(first=parameters())
def counts_as_done(api: Api, first: Parameters) -> None:
    """A degraded write is a completed write: its key is used up, and its object has a new version.

    With one environment down, repeats a create and makes an update.

    Evidence: a write was accepted while an environment was down, and was reported degraded.
    """
    keyed = api.promises_key()
    versioned = api.promises("versions") and api.has("update") and bool(api.capabilities.visible)
    if not (keyed or versioned):
        raise NothingToJudge("the resource has neither keys nor versions")
    with while_down(api, api.target.deployment.environments[:1]):
        write = make_write(api, "create", first, None)
        if require_state(api, settled(api, write)) != "degraded":
            raise NoEvidence("a write with an environment down was not degraded")
        if keyed:
            expect_repeat(
                api, api.owner.send(write.answer.call), write.answer, "the repeat of a degraded create"
            )
        if versioned:
            before = api.owner.read(write.thing).require_success().version
            update = make_write(api, "update", first, write.thing)
            assert update.edit is not None
            if before is not None and api.readback.require_stored(write.thing, update.edit).version == before:
                raise Violation(f"the version stayed {before} after a degraded update")


@requirement(
    "deployment.still_degraded",
    evidence=[WRITTEN_WHILE_DOWN],
    needs=DOWN,
    builds_on=["deployment.degraded"],
    weight=0,
)
@for_each(down=_some_subsets)
@examples(first=parameters())
def still_degraded(api: Api, down: tuple[str, ...], first: Parameters) -> None:
    """While the cause lasts, writing again is still degraded.

    After a degraded write, sends the very same update, then a new one, then two redeploys.

    Evidence: a write was accepted while an environment was down, and was reported degraded.
    """
    thing = healthy(api, first)
    with while_down(api, down):
        write = make_write(api, "update" if api.has("update") else "create", first, thing)
        if require_state(api, settled(api, write)) != "degraded":
            raise NoEvidence("the first write with an environment down was not degraded")
        if write.edit:
            answer = api.owner.send(api.calls.anew(write.answer.call))
            same = Write(answer.expect_success("the same update again"), thing)
            _expect_degraded(api, settled(api, same), down, "the same update, sent again,")
        for kind in [name for name in ("update", "redeploy", "redeploy") if api.has(name)] or ["create"]:
            again = make_write(api, kind, first, write.thing, must="after a degraded write")
            _expect_degraded(api, settled(api, again), down, f"after a degraded write, {again}")


@requirement(
    "deployment.redeploy",
    evidence=[WRITTEN_WHILE_DOWN],
    needs=[*DOWN, REDEPLOY],
    builds_on=["deployment.degraded"],
    weight=0,
)
@for_each(down=_some_subsets)
@examples(first=parameters())
def redeploy(api: Api, down: tuple[str, ...], first: Parameters) -> None:
    """Once the cause is gone, a redeploy gives synced and keeps the change.

    Makes a degraded write, brings the environments back, and redeploys.

    Evidence: a write was accepted while an environment was down, and was reported degraded.
    """
    thing = healthy(api, first)
    with while_down(api, down):
        write = make_write(api, "update" if api.has("update") else "create", first, thing)
        if require_state(api, settled(api, write)) != "degraded":
            raise NoEvidence("a write with an environment down was not degraded")
    again = make_write(api, "redeploy", first, write.thing, must="with every environment back")
    last = _expect_settles(api, again)
    if state_of(api, last) != "synced":
        raise Violation(f"with every environment back, a redeploy reports {state_of(api, last)}")
    read = api.owner.read(write.thing).require_success()
    if state_of(api, read) == "degraded":
        raise Violation("after a redeploy that reported synced, a read still reports degraded")
    if write.edit and api.capabilities.visible and not api.shows(read, write.edit):
        raise Violation("a redeploy undid the change that had been stored")


def _slow_environments(api: Api) -> list[str]:
    names = api.target.deployment.environments
    return names if api.run.options.depth != "quick" else names[-1:]


@requirement(
    "deployment.slow",
    evidence=[
        under(
            "environment_slow",
            "a write was accepted while an environment was slow",
            lambda r: r.accepted and r.effect.writes,
        )
    ],
    basis=INFERRED,
    needs=[control("environment_slow"), ENVIRONMENTS, READ],
    **AFTER_REPORTED,
)
@for_each(slow=_slow_environments)
@examples(first=parameters())
def slow_environment(api: Api, slow: str, first: Parameters) -> None:
    """Synced is reported only once every environment has confirmed, and a slow one's deployment still
    settles.

    Slows each environment in turn and examines the first reports. The last is followed until it settles,
    except at the quick setting.

    Evidence: writes were accepted while the control was on, and reported a state.
    """
    thing = healthy(api, first) if api.has("update") else None
    followed = slow == api.target.deployment.environments[-1] and api.run.options.depth != "quick"
    must = f"with {slow} slow"
    with api.control("environment_slow", {"environment": slow}):
        writes = [
            make_write(api, kind, first, thing, must) for kind in deploying_writes(api) if kind != "redeploy"
        ]
        for write in writes:
            _require_reported(api, write.answer)
            api.owner.read(write.thing)
        if api.has("redeploy"):
            # Of an object that the slow one lacks: what it holds already it need not confirm again.
            make_write(api, "redeploy", first, writes[0].thing, must)
        for write in writes:
            _expect_not_synced_early(api, write, slow)
        for write in writes if followed else ():
            settled(api, write)
            _expect_not_synced_early(api, write, slow)
    # Only now is it certain that nothing holds the environment back.
    for write in writes if followed else ():
        last = _expect_settles(api, write)
        if state_of(api, last) == "degraded":
            _expect_degraded(api, last, [slow], str(write))


def _expect_not_synced_early(api: Api, write: Write, slow: str) -> None:
    for answer in dropwhile(lambda record: record is not write.answer, api.scope.history):
        took = (answer.exchange.answered or 0) - write.answer.exchange.sent
        about_it = answer.marker == write.thing.marker and answer.effect is not Effect.LISTS
        # A read that trails the write reports on the deployment of an earlier one.
        if about_it and not answer.stale and state_of(api, answer) == "synced" and took < SLOW_SECONDS:
            summary = f"{write} was reported synced after {took * 1000:.0f} ms; {slow} takes a second"
            raise Violation(summary, list(dict.fromkeys([write.answer, answer])))


@requirement(
    "deployment.mixed",
    evidence=[WRITTEN_WHILE_DOWN],
    basis=INFERRED,
    needs=[
        applies_if(
            "two environments",
            lambda s: len(s.target.deployment.environments) != 1,
            "there is only one environment",
        ),
        control("environment_slow"),
        *DOWN,
    ],
    builds_on=["deployment.degraded", "deployment.slow"],
    weight=0,
)
@examples(first=parameters())
def mixed(api: Api, first: Parameters) -> None:
    """One environment's failure is not lost while another is still pending.

    Writes with the first environment down and the last one slow, and follows the write until it settles.

    Evidence: a write was accepted while an environment was down, and was reported degraded.
    """
    down, *_, slow = api.target.deployment.environments
    thing = healthy(api, first)
    with while_down(api, [down]):
        with api.control("environment_slow", {"environment": slow}):
            write = make_write(api, "update" if api.has("update") else "create", first, thing)
        last = _expect_settles(api, write)
    # The server may give up waiting for the slow one, and then names it too.
    gave_up = any(failure.get("environment") == slow for failure in failures_in(api, last))
    _expect_degraded(api, last, [down, slow] if gave_up else [down], f"{write}, made while {slow} was slow,")
