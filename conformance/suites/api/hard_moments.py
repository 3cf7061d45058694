"""idempotency: a key holds through a crash, a late error and the loss of access."""

from __future__ import annotations

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import CREATED, EFFECTS_COUNTED, RETRIED, fired, under
from conformance.authoring.needs import COUNTABLE, KEYED_WRITE, applies_if, control
from conformance.authoring.requirements import INFERRED, across, examples, requirement
from conformance.driver.parameters import STAMP_LENGTH
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import Disturbed, NoEvidence
from conformance.history.delivery import Mishap
from conformance.history.outcomes import GATEWAY_STATUSES
from conformance.suites.api.in_flight import SLOW_SECONDS, duration, not_slowed
from conformance.suites.api.repeats import expect_settled, retry_until_settled
from conformance.suites.api.restarting import restart_target
from conformance.suites.api.writes import KeyedWrite, keyed_writes, prepared
from conformance.suites.api.writes.delete import Delete

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response

ONCE_EACH: dict[str, Any] = {"basis": INFERRED, "weight": 0, "builds_on": ["idempotency.repeat"]}
# A restart meets three writes, at an early, a middle and a late stage. The rest cover a restart that is slow
# to begin.
STREAM = {"quick": 3, "standard": 5, "deep": 9}
STAGES = 3
RESTART_AT = 0.85
STORED_FAILURE_TRIES = 3


@requirement(
    "idempotency.crash",
    evidence=[fired("restart"), RETRIED, EFFECTS_COUNTED],
    needs=[
        KEYED_WRITE,
        applies_if(
            "idempotency.restart not skipped",
            lambda s: "idempotency.restart" not in s.target.skip,
            "the target file skips idempotency.restart",
        ),
        control("slow_writes", optional=True),
        control("restart", optional=True),
        COUNTABLE,
    ],
    basis=INFERRED,
    weight=0,
    builds_on=["idempotency.restart"],
)
@across(kind=keyed_writes)
@examples(first=parameters())
def crash(api: Api, kind: str, first: Parameters) -> None:
    """A write that a restart cuts short can be retried, and takes effect once.

    Slows writes down, starts one after another so that the restart meets them at different stages, and
    retries each that it cut.

    Evidence: the restart cut a write short, its retry was answered, and the effects were counted.
    """
    size = 1 if api.run.inventory.caps.capped else STREAM[api.run.options.depth]
    gauge, *stream = (prepared(api, kind, api.another(first)) for _ in range(1 + size))
    with ThreadPoolExecutor(1 + size) as pool:
        with api.control("slow_writes"):
            seconds = duration(gauge.send().require_success())
            started = _restart_during(api, stream if seconds >= SLOW_SECONDS else [], seconds, pool)
        if seconds < SLOW_SECONDS:
            raise not_slowed(gauge)
        wait([attempt for _, attempt in started], 2 * seconds)
        cut = [write for write, attempt in started if not attempt.done() or _was_cut(attempt.result())]
        for write in cut:
            if not write.creates:
                write.notice(patiently=False)
            _expect_retry_counts_once(write, None, f"a restart in the middle of {write.one}")
    if not cut:
        api.scope.omissions.append(
            f"{api.name}: the restart let every slow {gauge} finish; one that kills the process would cut it"
        )
        raise NothingToJudge("the restart let every write finish")


def _was_cut(attempt: Response) -> bool:
    return not (attempt.ok or attempt.exchange.mishap is Mishap.UNSENT)


def _restart_during(
    api: Api, stream: list[KeyedWrite], seconds: float, pool: ThreadPoolExecutor
) -> list[tuple[KeyedWrite, Future[Response]]]:
    started: list[tuple[KeyedWrite, Future[Response]]] = []
    restarted = threading.Event()

    def feed() -> None:
        for write in stream:
            started.append((write, pool.submit(api.owner.risk, write.call)))
            stopped = restarted.wait(seconds / STAGES)
            if stopped or any(attempt.done() and not attempt.result().ok for _, attempt in started):
                return

    feeding = pool.submit(feed)
    try:
        api.driver.pause(seconds * (RESTART_AT if len(stream) > 1 else 0.5))
        restart_target(api)
    finally:
        restarted.set()
        feeding.result()
    return started


def _expect_retry_counts_once(write: KeyedWrite, failed: Response | None, mishap: str) -> None:
    api, what = write.api, f"{mishap}, and its retry,"
    if _failure_is_stored(write, failed):
        write.expect_no_second_effect(what)
        return
    with write.counted(what):
        expect_settled(api, retry_until_settled(api, write.call), f"after {mishap}, the retry")


def _failure_is_stored(write: KeyedWrite, failed: Response | None) -> bool:
    """A key may stand for a server error: the one that was given, or any where the contract says so."""
    if not (write.api.contract.idempotency.stores_failures or failed):
        return False
    statuses = {failed.status} if failed else set()
    for _ in range(STORED_FAILURE_TRIES):
        statuses.add(write.caller.risk(write.call).status)
        if len(statuses) > 1 or min(statuses) < 500:
            return False
    return True


@requirement(
    "idempotency.late_error",
    evidence=[under("fail_after_commit", "a write failed after its commit"), RETRIED, EFFECTS_COUNTED],
    needs=[KEYED_WRITE, control("fail_after_commit", optional=True), COUNTABLE],
    **ONCE_EACH,
)
@across(kind=keyed_writes)
@examples(first=parameters())
def late_error(api: Api, kind: str, first: Parameters) -> None:
    """A write that takes effect and is then answered with a server error does not take effect again.

    Sends each keyed write with the control on, and retries it with the control off. The retry may be given
    the same error.

    Evidence: a write got a server error and was seen to have taken effect, its retry was answered, and the
    effects were counted.
    """
    write = prepared(api, kind, first)
    failed = fail_after_commit(write)
    _expect_retry_counts_once(write, failed, f"{write.one} that got {failed} after its commit")


def fail_after_commit(write: KeyedWrite) -> Response:
    api = write.api
    with api.control("fail_after_commit"):
        failed = api.owner.risk(write.call)
    if failed.ok and not write.creates:
        api.scope.notes.append(f"fail_after_commit does not affect the {write}")
        raise NothingToJudge(api.scope.notes[-1])
    what = f"controls.fail_after_commit: with it on, the {write} got {failed}"
    if failed.throttled or failed.unauthorized:
        raise Disturbed(what)
    if 0 < failed.status < 500:
        raise NoEvidence(f"{what}, and no server error")
    if not write.notice():
        raise (Disturbed if _may_be_noise(failed) else NoEvidence)(f"{what}, but it had not taken effect")
    return failed


def _may_be_noise(response: Response) -> bool:
    return not response.status or response.status in GATEWAY_STATUSES or response.throttled


@requirement(
    "idempotency.revoked",
    evidence=[CREATED, RETRIED, under("access_revoked", "the owner was refused", lambda r: r.refused)],
    needs=[KEYED_WRITE, control("access_revoked", optional=True)],
    **ONCE_EACH,
)
@across(kind=keyed_writes)
@examples(first=parameters())
def revoked(api: Api, kind: str, first: Parameters) -> None:
    """A caller who has lost access is not given a stored answer.

    Makes each keyed write, takes the owner's access away, and repeats the write. Any 4xx will do, unless it
    shows what the first answer did.

    Evidence: with the control on a new write was refused, and the repeat was answered.
    """
    write = prepared(api, kind, first)
    if isinstance(write, Delete) and write.may_reach_another:
        raise NothingToJudge("the owner could not look whose object the freed id names")
    original, twin = write.perform(), write.twin()
    with api.control("access_revoked"):
        fresh, repeat = api.owner.risk(twin.call), api.owner.risk(write.call)
    require_shut_out(fresh)
    what = f"after the owner had lost access and a new {write} got {fresh}, the repeat of an earlier one"
    if repeat.ok:
        raise Violation(f"{what} got {repeat}", certain=True)
    if not 400 <= repeat.status < 500 or repeat.throttled:
        raise (Disturbed if _may_be_noise(repeat) else NoEvidence)(f"{what} got {repeat}")
    told = [original.exchange.select_text(each) for each in api.resource.secrets]
    told += [str(original.id)] if write.creates else []
    request = repeat.exchange.url + repeat.exchange.request_body.decode(errors="replace")
    text = "\n".join([repeat.exchange.text, *repeat.exchange.headers.values()])
    if any(each and len(each) >= STAMP_LENGTH and each in text and each not in request for each in told):
        raise Violation(f"{what} got {repeat}, which shows what the first answer did", certain=True)


def require_shut_out(fresh: Response) -> None:
    if not 400 <= fresh.status < 500 or fresh.throttled:
        raise (Disturbed if _may_be_noise(fresh) else NoEvidence)(
            f"controls.access_revoked: with it on, the owner's {fresh.operation} got {fresh}, and no refusal"
        )
