"""retry: what may be retried works out, and what may not stays refused."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import COUNTED, CREATED, EFFECTS_COUNTED, LOSS_TOOK_EFFECT, seen, under
from conformance.authoring.needs import COUNTABLE, KEYED, KEYED_WRITE, LIST, applies_if, control, refusal
from conformance.authoring.requirements import INFERRED, across, examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence
from conformance.history.delivery import Delivery
from conformance.suites.api import probes
from conformance.suites.api.repeats import expect_repeat, expect_settled, retry_until_settled
from conformance.suites.api.writes import keyed_writes, prepared

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import ObjectHandle
    from conformance.driver.parameters import Parameters

REPEATS = 3


@requirement(
    "retry.same_refusal",
    evidence=[seen("a request was refused each time", lambda record: record.refused, times=REPEATS + 1)],
)
@for_each(probe=probes.all_probes)
@examples(first=parameters())
def same_refusal(api: Api, probe: probes.Probe, first: Parameters) -> None:
    """A refusal that is not to be retried comes back the same each time, and changes nothing.

    Sends each refused request four times, byte for byte, then reads back.

    Evidence: all four attempts were refused by the API itself.
    """
    staged, refused = probe.provoke(api, first)
    if refused.status >= 500:
        raise NothingToJudge("the answer is a server error")
    for attempt in range(2, REPEATS + 2):
        again = probe.send(staged)
        if (again.status, again.error_key) != (refused.status, refused.error_key):
            raise Violation(
                f"the request for {probe} got {refused} at first, and {again} on attempt {attempt}"
            )
    probes.expect_no_effect(api, first, staged, f"the request for {probe}")
    if staged.thing and staged.call.effect.writes and api.promises("versions") and api.has("read"):
        _expect_version_kept(api, probe, staged, staged.thing)


def _expect_version_kept(api: Api, probe: probes.Probe, staged: probes.Staged, thing: ObjectHandle) -> None:
    """The server may move a version by itself, as a deployment ends, but not only and always on a refusal."""
    for _ in range(REPEATS):
        before = api.owner.read(thing).version
        probe.send(staged)
        after = api.owner.read(thing).version
        if before == after or after != api.owner.read(thing).version:
            return
    raise Violation(f"the request for {probe} is refused, yet each time the object's version changes")


@requirement(
    "retry.outage",
    evidence=[under("unavailable", "there was an outage", lambda record: record.refused), COUNTED],
    needs=[refusal("unavailable"), control("unavailable"), KEYED, LIST],
    weight=0.3,
    builds_on=["idempotency.repeat"],
)
@examples(first=parameters())
def outage(api: Api, first: Parameters) -> None:
    """A passing outage gets the retryable refusal, and the same request with the same key then succeeds,
    once.

    Sends a create twice, and every other operation once, with the control on and again after it. Where the
    contract stores failures, the first answer may stand.

    Evidence: a create was refused while the control was on, and the objects were counted afterwards.
    """
    earlier = api.another(first)
    earlier_call = api.calls.create(earlier)
    done = api.owner.send(earlier_call).require_success()
    thing = api.thing(done, earlier)
    others = [probes.aimed(name, api, api.owner, thing).call for name in probes.object_operations(api)]
    call = api.calls.create(first)
    with api.control("unavailable"):
        during = [api.owner.send(call)]
        if during[0].ok:
            raise NoEvidence("with unavailable on, a create was served, so there was no outage to judge")
        during.append(api.owner.send(call))
        # An outage must not make the server forget what it had already done.
        api.owner.send(earlier_call)
        # It need not affect every operation.
        rest = [api.owner.send(other) for other in (api.calls.list(first), *others)]
    for answer in (*during, *(answer for answer in rest if not answer.ok)):
        answer.expect_refusal("unavailable", f"during an outage, the {answer.call.name}")

    retried = retry_until_settled(api, call)
    if api.contract.idempotency.stores_failures and retried.status == during[0].status:
        # A stored server error does not say whether the work was done.
        if api.readback.count(api.owner, first, expected=0) > (retried.status != 503):
            api.expect_objects(first, int(retried.status != 503), "a create whose stored result is a failure")
        return
    retried.expect_success("after the outage, the same request")
    expect_repeat(api, api.owner.send(call), retried)
    expect_repeat(api, api.owner.send(earlier_call), done, "the repeat of a create from before the outage")
    api.expect_objects(first, 1, "an outage and a retry")
    for answer in rest if rest[-1].refused else ():
        # Its key may stand for what it got then.
        settled = answer.ok or api.contract.idempotency.stores_failures or answer.call.follows_read
        again = api.owner.send(api.calls.anew(answer.call) if settled else answer.call)
        probes.expect_served(api, again, "unavailable", f"after the outage, the same {answer.call.name}")


@dataclass(frozen=True)
class Loss:
    at_answer: bool
    retried_later: bool

    def __str__(self) -> str:
        closed = "the answer" if self.at_answer else "once"
        return f"closed at {closed}, retried {'later' if self.retried_later else 'at once'}"


def _losses(_: Api, kind: str) -> list[Loss]:
    return [Loss(False, False), Loss(True, False), Loss(False, True)]


@requirement(
    "retry.lost_response",
    evidence=[LOSS_TOOK_EFFECT, EFFECTS_COUNTED],
    needs=[KEYED_WRITE, COUNTABLE],
    builds_on=["idempotency.repeat", "idempotency.race"],
)
@across(kind=keyed_writes)
@for_each(loss=_losses)
@examples(first=parameters())
def lost_response(api: Api, kind: str, loss: Loss, first: Parameters) -> None:
    """After a lost response, retried at once or later, a write has taken effect exactly once.

    Closes the connection once a keyed write is sent, or as its answer begins, then retries with the same key.
    A later retry goes to a replica.

    Evidence: the target had begun to send a success for a request that was lost, and the effects were
    counted.
    """
    write = prepared(api, kind, first)
    lost_at = time.monotonic()
    lost = api.owner.lose(write.call, at_answer=loss.at_answer)
    working = 2 * api.capabilities.seconds + 0.05
    if loss.retried_later:
        api.driver.pause(working)
    if not write.creates and (loss.at_answer or loss.retried_later):
        write.notice(patiently=200 <= lost.exchange.unread_status < 300)
    retried = retry_until_settled(api, write.call.at(api.replica(loss.retried_later)))
    expect_settled(api, retried, f"the retry of {write.one} after a lost response")
    # The first attempt may still be on its way to the store.
    api.driver.pause(max(0, lost_at + working - time.monotonic()))
    write.expect_once(f"a lost response to {write.one} and its retry")


@requirement(
    "retry.cut_request",
    evidence=[
        seen("a request was cut", lambda record: record.exchange.delivery is Delivery.CUT),
        CREATED,
        COUNTED,
    ],
    basis=INFERRED,
    needs=[
        applies_if(
            "a create with a body", lambda s: s.resource.create.has_body, "the create has no body to cut"
        ),
        KEYED,
        LIST,
    ],
    weight=0.5,
)
@examples(first=parameters())
def cut_request(api: Api, first: Parameters) -> None:
    """After a request that was cut in mid-body, the key does not stick: the whole request succeeds, once.

    Sends the headers and half of the body, closes the connection, then retries with the same key.

    Evidence: a request was cut, the whole one succeeded, and the objects were counted.
    """
    call = api.calls.create(first)
    api.owner.cut(call)
    retried = retry_until_settled(api, call)
    if not retried.ok:
        # Where a status alone tells them, "in progress" cannot be told from "done".
        retried = api.driver.poll(
            lambda: api.owner.send(call), lambda answer: answer.ok, min(1, api.target.timeouts.settle)
        )
    if not retried.ok:
        raise Violation(
            f"after a request cut in mid-body, the whole request gets {retried}: the key is stuck"
        )
    api.expect_objects(first, 1, "a cut request and its retry")
