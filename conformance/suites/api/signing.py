"""signing: a signature covers one attempt, and nothing else."""

from __future__ import annotations

import uuid
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import COUNTED, REPEATED, seen
from conformance.authoring.needs import KEYED, LIST, SIGNER, applies_if
from conformance.authoring.requirements import INFERRED, examples, for_each, requirement
from conformance.suites.api import probes
from conformance.suites.api.repeats import expect_repeat

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.callers import Caller
    from conformance.driver.parameters import Parameters
    from conformance.history.messages import Request
    from conformance.spec.contract import RefusalName

MARGIN_MINUTES = 5
DAY_MINUTES = 24 * 60


def _signing(api: Api, how: str, **changes: Any) -> Caller:
    signer: Any = api.owner.credentials
    return api.owner.using(replace(signer, **changes), how)


@requirement("signing.retry", evidence=[REPEATED, COUNTED], needs=[SIGNER, KEYED, LIST], weight=0.5)
@examples(first=parameters())
def retry(api: Api, first: Parameters) -> None:
    """A retry with a new nonce, timestamp and signature is a repeat, not a mismatch.

    Signs the first attempt as of ten seconds ago, and the retry as of now.

    Evidence: the retry was answered, and the objects were counted.
    """
    call = api.calls.create(first)
    original = _signing(api, "signed 10 s ago", age=10).send(call).require_success()
    expect_repeat(api, api.owner.send(call), original, "a retry that was signed afresh")
    api.expect_objects(first, 1, "a retry that was signed afresh")


def _operations(api: Api) -> list[str]:
    return ["create", "list", *probes.object_operations(api)]


def _expect_refused(
    api: Api, caller: Caller, operation: str, first: Parameters, refusal: RefusalName, how: str
) -> None:
    staged, what = probes.staged_operation(operation, api, caller, first), f"a {operation} {how}"
    caller.send(staged.call).expect_refusal(refusal, what, cause=f"{refusal}/{operation} {how}")
    probes.expect_no_effect(api, first, staged, what)


def _nonce_uses(api: Api) -> list[str]:
    return [*_operations(api), "the same create"]


@requirement(
    "signing.nonce",
    evidence=[
        seen("the faulty signature was refused", lambda record: record.refused and record.actor.altered)
    ],
    needs=[
        applies_if(
            "a signature with a nonce",
            lambda s: not s.target.callers["owner"].aws,
            "Signature Version 4 has no nonce",
        ),
        SIGNER,
        LIST,
    ],
    weight=0.5,
)
@for_each(operation=_nonce_uses)
@examples(first=parameters())
def nonce(api: Api, operation: str, first: Parameters) -> None:
    """A nonce that has been used is refused, and changes nothing.

    Signs each operation properly with the nonce of an earlier list, and a create with its own.

    Evidence: the request with the faulty signature was refused by the API itself.
    """
    caller = _signing(api, "one nonce", nonce=uuid.uuid4().hex)
    if operation != "the same create":
        caller.send(api.calls.list(api.another(first))).require_success()
        _expect_refused(api, caller, operation, first, "nonce_reused", "with a used nonce")
        return
    call, what = api.calls.create(first), "a create sent again with its nonce"
    caller.send(call).require_success()
    caller.send(call).expect_refusal("nonce_reused", what)
    api.expect_objects(first, 1, what)


class StaleRequest(NamedTuple):
    operation: str
    minutes: int
    """By which its timestamp lies in the past."""

    @property
    def age(self) -> str:
        if self.minutes == DAY_MINUTES:
            return "a day old"
        return f"{abs(self.minutes)} minutes {'old' if self.minutes > 0 else 'ahead'}"

    def __str__(self) -> str:
        return f"{self.operation}, {self.age}"


def _stale_requests(api: Api) -> list[StaleRequest]:
    signer: Any = api.owner.credentials
    late = signer.scheme.window + MARGIN_MINUTES
    others = [StaleRequest(name, late) for name in _operations(api)[1:]]
    return [StaleRequest("create", minutes) for minutes in (late, DAY_MINUTES, -late)] + others


@requirement(
    "signing.timestamp",
    evidence=[
        seen("the faulty signature was refused", lambda record: record.refused and record.actor.altered)
    ],
    basis=INFERRED,
    needs=[SIGNER, LIST],
    weight=0.5,
)
@for_each(request=_stale_requests)
@examples(first=parameters())
def timestamp(api: Api, request: StaleRequest, first: Parameters) -> None:
    """A request whose timestamp is far from now is refused, and changes nothing.

    Signs each operation properly, but five minutes longer ago than the vendor allows: that is 31 minutes for
    Alibaba's first signature, and otherwise 15. A create is also signed a day ago, and as far ahead.

    Evidence: the request with the faulty signature was refused by the API itself.
    """
    caller, how = _signing(api, request.age, age=60 * request.minutes), f"whose timestamp is {request.age}"
    _expect_refused(api, caller, request.operation, first, "stale_timestamp", how)


def _alterable(api: Api) -> list[str]:
    """The parameters that can be given another valid value, so that only the signature is wrong."""
    one, other = _variants(api, api.parameters())
    before = dict((*one.query, *(one.form or ())))
    return [name for name, value in (*other.query, *(other.form or ())) if before.get(name) != value]


def _variants(api: Api, first: Parameters, marker: str | None = None) -> tuple[Request, Request]:
    other = replace(first, marker=marker) if marker else api.another(first)
    for slot in api.resource.create.drawn:
        other = other.with_value(slot, first.neighbours(api.resource.create, slot)[0])
    return api.calls.create(first).request, api.calls.create(other).request


def _altered(name: str, source: Request, signed: Request) -> Request:
    value = dict((*source.query, *(source.form or ())))[name]

    def swapped(pairs: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        return tuple((each, value if each == name else old) for each, old in pairs)

    return replace(signed, query=swapped(signed.query), form=signed.form and swapped(signed.form))


@requirement(
    "signing.tampering",
    evidence=[
        seen("the faulty signature was refused", lambda record: record.refused and record.actor.altered)
    ],
    basis=INFERRED,
    needs=[SIGNER, LIST],
    weight=0.5,
)
@for_each(name=lambda api: [*_alterable(api), *_operations(api)[1:]])
@examples(first=parameters())
def tampering(api: Api, name: str, first: Parameters) -> None:
    """A request with a parameter altered after signing is refused, and makes nothing.

    Gives each drawn parameter, the marker and the key of a create another valid value in turn, and adds a
    parameter to each other operation.

    Evidence: the request with the faulty signature was refused by the API itself.
    """
    if name not in _alterable(api):
        caller = _signing(api, "parameter added", alter=lambda signed: signed.with_query({"Added": "1"}))
        _expect_refused(api, caller, name, first, "bad_signature", "with a parameter added after signing")
        return
    other = api.another(first)
    # What is sent keeps the values of `first`, so that cleanup finds it if the server takes it.
    restore, change = (partial(_altered, name, each) for each in _variants(api, first, other.marker))
    caller = _signing(api, f"{name} altered", prepare=change, alter=restore)
    what = f"a create with {name} altered after signing"
    answer = caller.create(first)
    answer.expect_refusal("bad_signature", what, cause=f"bad_signature/{name}")
    api.expect_objects(first, 0, what)
    api.expect_objects(other, 0, what)
