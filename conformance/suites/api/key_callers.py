"""idempotency: what one caller's key may do to another."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import CREATED, EFFECTS_COUNTED, REPEATED, answered, working
from conformance.authoring.needs import COUNTABLE, KEYED_WRITE, PEER, applies_if
from conformance.authoring.requirements import HARDENING, INFERRED, across, examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.suites.api import crashes
from conformance.suites.api.repeats import expect_repeat
from conformance.suites.api.writes import KeyedWrite, keyed_writes, prepared

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response


OWNERS_OBJECT, OWN_OBJECT = "the same request", "a request to its own object"


def _bodies(_: Api, kind: str) -> list[str]:
    return ["the same body", "another body"] if kind == "create" else [OWNERS_OBJECT, OWN_OBJECT]


def _peer_reuses_key(api: Api, body: str, first: Parameters) -> tuple[Response, Response, Parameters]:
    key = api.new_key()
    original = api.owner.create(first, key).require_success()
    theirs = first if body == "the same body" else api.another(first)
    return original, api.peer.create(theirs, key), theirs


@requirement(
    "idempotency.other_caller",
    evidence=[CREATED, answered("peer"), working("peer")],
    basis=INFERRED,
    needs=[KEYED_WRITE, PEER],
    weight=0.6,
)
@across(kind=keyed_writes)
@for_each(body=_bodies)
@examples(first=parameters())
def other_caller(api: Api, kind: str, body: str, first: Parameters) -> None:
    """Another caller's key never yields that caller's response.

    The peer sends the owner's key, with the owner's body and with another. Any other keyed write it
    sends to the owner's object, and to one of its own.

    Evidence: the peer was answered on the owner's used key, and its credentials worked before and after.
    """
    if kind != "create":
        write = prepared(api, kind, first)
        (_on_owners_object if body == OWNERS_OBJECT else _on_own_object)(write, write.perform())
        return
    original, answer, theirs = _peer_reuses_key(api, body, first)
    crashes.charge_last(api, "peer", lambda _: "idempotency.other_caller")
    what = f"the peer, sending the owner's key with {body},"
    _expect_no_secret(api, original, answer, what)
    if theirs is not first and first.marker in answer.exchange.text:
        raise Violation(f"{what} was shown the owner's object", certain=True)
    if api.resource.id is None:
        if answer.ok and api.has("list") and not api.readback.count(api.peer, theirs, expected=1):
            raise Violation(f"{what} got {answer}, but has no such object: it is the owner's response")
    elif answer.id == original.id and not _has_own_object(api, theirs, first, original):
        raise Violation(f"{what} got the owner's response, with the owner's object {original.id}")


def _peers_copy(write: KeyedWrite) -> KeyedWrite:
    api = write.api
    return prepared(api, write.name, api.another(write.first), key=write.key, caller=api.peer)


def _on_own_object(write: KeyedWrite, original: Response) -> None:
    theirs = _peers_copy(write)
    answer = theirs.send()
    what = f"the peer's {write} of its own object, under the owner's key,"
    _expect_no_secret(write.api, original, answer, what)
    if write.first.marker in answer.exchange.text:
        raise Violation(f"{what} was shown the owner's object", certain=True)
    if answer.ok:
        theirs.expect_own_effect(f"{what} got {answer}, but")


def _on_owners_object(write: KeyedWrite, original: Response) -> None:
    api, thing = write.api, write.subject()
    assert thing is not None
    if not (shared := "peer" in api.capabilities.sharers):
        if write.call.request.method == "PUT" and api.resource.id is None:
            raise NothingToJudge("the peer would make an object of its own under that name")
        if not (api.driver.is_gone(look := api.peer.read(thing)) or look.shut_out):
            raise NothingToJudge("the peer has something else under that id")
    answer = api.peer.send(write.call)
    what = f"the peer, sending the owner's {write} with the owner's key,"
    _expect_no_secret(api, original, answer, what)
    if not answer.ok or (shared and write.shows_second_effect()):
        return
    if not (fresh := api.peer.send(api.calls.anew(write.call))).ok:
        raise Violation(f"{what} got {answer}, but {fresh} with a new key: it is the owner's response")
    if shared and write.shows_second_effect():
        raise Violation(f"{what} got {answer}, and nothing happened: it is the owner's response")


def _expect_no_secret(api: Api, original: Response, answer: Response, what: str) -> None:
    for secret in filter(None, map(original.exchange.select_text, api.resource.secrets)):
        if api.run.driver.redactor.shows(secret, answer.exchange.text):
            raise Violation(f"{what} was shown the owner's secret", certain=True)


def _has_own_object(api: Api, theirs: Parameters, first: Parameters, original: Response) -> bool:
    """Two accounts can innocently get one id: from a create that finds by name, or separate counters."""
    if api.peer.create(theirs).id == original.id:
        return True
    if api.has("delete") and api.has("read"):
        thing = api.thing(original, first)
        api.remove(thing)
        read = api.peer.read(replace(thing, parameters=theirs))
        return read.ok and not api.driver.is_gone(read) and theirs.marker in read.exchange.text
    return False


@requirement(
    "idempotency.other_caller_blocked",
    evidence=[CREATED, answered("peer"), working("peer")],
    basis=HARDENING,
    needs=[KEYED_WRITE, PEER],
    weight=0.3,
    builds_on=["idempotency.other_caller"],
)
@across(kind=keyed_writes)
@for_each(body=lambda api, kind: [each for each in _bodies(api, kind) if each != OWNERS_OBJECT])
@examples(first=parameters())
def other_caller_blocked(api: Api, kind: str, body: str, first: Parameters) -> None:
    """One caller's key does not block another caller.

    The peer sends the owner's key. If refused, it must be refused under a new key too.

    Evidence: the peer was answered on the owner's used key, and its credentials worked before and after.
    """
    write = prepared(api, kind, first)
    if write.key in str(write.send().require_success().id) and "peer" in api.capabilities.sharers:
        raise NothingToJudge("the key is the id of an object that both callers see")
    theirs = write if body == "the same body" else _peers_copy(write)
    if (answer := api.peer.send(theirs.call)).ok:
        return
    fresh = api.peer.send(theirs.build(theirs.values, api.new_key()))
    if (fresh.status, fresh.error_key) == (answer.status, answer.error_key):
        raise NothingToJudge("the peer is refused whatever its key")
    raise Violation(
        f"the peer got {answer} for using the owner's key with {body}, and {fresh} with a new key"
    )


@requirement(
    "idempotency.new_login",
    evidence=[CREATED, REPEATED, EFFECTS_COUNTED],
    basis=HARDENING,
    needs=[
        KEYED_WRITE,
        applies_if(
            "an owner who logs in",
            lambda s: s.target.callers["owner"].logs_in,
            "the owner has no oauth2, command or login by which to log in again",
        ),
        COUNTABLE,
    ],
    weight=0,
    # A new login may end the account's other sessions.
    alone=True,
    builds_on=["idempotency.repeat"],
)
@examples(first=parameters())
def new_login(api: Api, first: Parameters) -> None:
    """A key belongs to the account, and not to one login: a pipeline that logs in again can still retry.

    Makes a keyed write, logs the owner in again, and repeats the write with the new credentials.

    Evidence: the second login gave other credentials, the repeat was answered, and the effects were counted.
    """
    if not (kinds := keyed_writes(api)):
        raise NothingToJudge("no keyed write can be observed")
    write, own = prepared(api, kinds[0], first), api.owner.credentials
    original, fresh = write.perform(), own.logged_in_anew()
    if fresh.apply(write.call.request) == own.apply(write.call.request):
        raise NothingToJudge("a new login gives the same credentials")
    repeat = api.owner.using(fresh, "").send(write.call)
    with write.counted(what := f"a repeat of the {write} after a new login"):
        expect_repeat(api, repeat, original, what)
