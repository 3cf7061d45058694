"""Telling the contract's answers to a repeated write apart."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.driver.violations import Violation
from conformance.spec.effects import Effect

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import Call
    from conformance.driver.responses import Response


def says_done(api: Api, answer: Response) -> bool:
    """The answer that the contract gives to a repeat after success."""
    if api.contract.idempotency.completed == "replay":
        names_result = answer.effect is not Effect.CREATES or answer.id is not None
        return answer.ok or (answer.is_declared("key_completed") and names_result)
    return answer.fits("key_completed") and api.capabilities.completed_key in (None, answer.error_key)


def says_busy(api: Api, answer: Response) -> bool:
    """An answer that tells the caller to wait, and come back with the same key."""
    if says_done(api, answer):
        return False
    if "key_in_flight" in api.contract.refusals:
        return answer.fits("key_in_flight") or answer.is_declared("unavailable")
    return answer.refused and not (api.contract.refusal("key_mismatch").key and answer.fits("key_mismatch"))


def says_deleted(answer: Response) -> bool:
    """A refusal that the repeat of a create may get once its object has gone. A 404 denies the collection."""
    return answer.shut_out and answer.status != 404


def with_result(answer: Response, original: Response) -> str:
    """A success that was not due, in words."""
    if answer.effect is not Effect.CREATES:
        return str(answer)
    return f"{answer} with {'the first response again' if answer.id == original.id else 'a second object'}"


def expect_repeat(api: Api, answer: Response, original: Response, what: str = "a repeat") -> None:
    """Replays are compared by the object that they name, not by their bytes."""
    if api.contract.idempotency.completed == "conflict":
        if answer.ok:
            raise Violation(
                f"{what} got {with_result(answer, original)}, where it must be told that the work is done"
            )
        answer.expect_refusal("key_completed", what, cause="key_completed" if says_done(api, answer) else "")
        if not says_done(api, answer):
            raise Violation(f"{what} got {answer}, where other repeats get {api.capabilities.completed_key}")
    elif not says_done(api, answer):
        raise Violation(f"{what} got {answer}, where it must get the first result")
    elif answer.effect is not Effect.CREATES:
        return
    elif answer.id != original.id:
        now, then = (api.driver.quote(each.id, each) for each in (answer, original))
        raise Violation(f"{what} got the object {now}, where the first request got {then}")
    elif original.ok:
        for selector in api.resource.replayed:
            if answer.result.select(selector) != original.result.select(selector):
                now, then = (
                    api.driver.quote(each.result.select(selector), each) for each in (answer, original)
                )
                raise Violation(f"{what} got {now} at {selector}, where the first request got {then}")


def expect_late_repeat(api: Api, answer: Response, original: Response, what: str) -> None:
    """Once the object has been deleted, the repeat of its create may be refused for that."""
    if says_deleted(answer) and not says_done(api, answer):
        return
    if answer.ok and answer.id != original.id:
        raise Violation(
            f"{what} got {answer} with a new object; if a key is meant to live only as long as its object,"
            ' set idempotency.lifetime = "object"'
        )
    expect_repeat(api, answer, original, what)


def retry_until_settled(api: Api, call: Call) -> Response:
    """What a careful pipeline does after a lost response."""
    return api.driver.poll(
        lambda: api.owner.send(call), lambda answer: not says_busy(api, answer), api.target.timeouts.settle
    )


def expect_one_winner(api: Api, answers: list[Response], what: str) -> Response | None:
    """Of copies of one write, all but one must be told to wait or that it is done."""
    winners = [answer for answer in answers if answer.ok]
    if (objects := len({answer.id for answer in winners if answer.effect is Effect.CREATES})) > 1:
        raise Violation(f"{what} were given {objects} different objects", certain=True)
    if len(winners) > 1 and api.contract.idempotency.completed == "conflict":
        raise Violation(
            f"{len(winners)} of {what} got the first response, which must be sent only once", certain=True
        )
    for answer in answers:
        if not (answer.ok or says_done(api, answer) or says_busy(api, answer)):
            raise Violation(f"one of {what} got {answer}, which says neither in progress nor done")
    return winners[0] if winners else None


def expect_settled(api: Api, retried: Response, what: str) -> None:
    if says_busy(api, retried):
        seconds = api.target.timeouts.settle
        raise Violation(f"{what} still got {retried} after {seconds:g} s (timeouts.settle): the key is stuck")
    if not (retried.ok or says_done(api, retried)):
        raise Violation(f"{what} got {retried}, which is neither a success nor the answer to a repeat")
