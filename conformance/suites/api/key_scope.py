"""idempotency: what a key, or an object, may give away to another endpoint or caller."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import CREATED, REPEATED, answered, working
from conformance.authoring.needs import KEYED, LIST, PEER, applies_if
from conformance.authoring.requirements import HARDENING, INFERRED, examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.suites.api import crashes, probes
from conformance.suites.api.repeats import (
    says_done,
)

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response


def _other_resources(api: Api) -> list[str]:
    names = [name for name in api.target.resources if api.target.promises("idempotency", name)]
    at = names.index(api.name)
    # The next few in the file: every resource is still tried on both sides, at linear cost.
    return [name for name in (names[at + 1 :] + names[:at])[:2] if api.sibling(name).has("create")]


@requirement(
    "idempotency.other_endpoint",
    evidence=[CREATED, REPEATED],
    needs=[
        KEYED,
        applies_if(
            "a second resource",
            lambda s: sum(s.target.promises("idempotency", name) for name in s.target.resources) > 1,
            "there is no second resource with keys",
        ),
        LIST,
    ],
    weight=0.5,
    builds_on=["idempotency.repeat"],
)
@for_each(other=_other_resources)
@examples(first=parameters())
def other_endpoint(api: Api, other: str, first: Parameters) -> None:
    """On another endpoint a used key is a mismatch or a new operation, never the first endpoint's answer.

    Sends another resource's create with the key: with its own body, and with the very same one.

    Evidence: the key made an object, and the other endpoint answered it.
    """
    key, there = api.new_key(), api.sibling(other)
    call = api.calls.create(first, key)
    original = api.owner.send(call).require_success()
    elsewhere = there.calls.create(first, key)
    if (
        call.request.media_type
        and call.request.media_type == elsewhere.request.media_type
        and call.request.path != elsewhere.request.path
    ):
        twin = there.owner.send(elsewhere.with_body_of(call))
        # Accepted as a new object, a foreign body may put the marker where that list does not look.
        if not twin.ok or twin.id == original.id or twin.exchange.content == original.exchange.content:
            _expect_not_replayed(api, there, first, twin, original)
        if twin.ok:
            return
    crashes.charge_last(api, "owner", lambda _: "errors.bad_request")
    answer = there.owner.send(elsewhere)
    _expect_not_replayed(api, there, first, answer, original)
    if not answer.ok and not answer.fits("key_mismatch"):
        there.owner.create(first).require_success()
        raise Violation(
            f"a key used on {api.name} got {answer} on {other}: neither a mismatch nor a new operation"
        )


def _expect_not_replayed(
    api: Api, there: Api, first: Parameters, answer: Response, original: Response
) -> None:
    what = f"a key used on {api.name} got {answer} on {there.name}"
    if not answer.ok and api.capabilities.completed_key and says_done(api, answer):
        raise Violation(f"{what}, as if the work were done there")
    if answer.ok and there.has("list"):
        there.expect_objects(first, 1, f"{what}, which")
    elif answer.ok and answer.exchange.content == original.exchange.content:
        raise Violation(f"{what}, with the first endpoint's answer")


@requirement(
    "idempotency.secret_once",
    evidence=[CREATED, REPEATED],
    needs=[applies_if("a secret", lambda s: s.resource.secret, "the resource has no secret")],
    weight=0.5,
)
@examples(first=parameters())
def secret_once(api: Api, first: Parameters) -> None:
    """A secret is shown once: not in a repeat, a read or a list.

    Looks for it in the headers and body of every later answer about its object, to the owner and the reader.

    Evidence: the first answer showed the secret, and the repeats were answered.
    """
    key = api.new_key()
    created = api.owner.create(first, key).require_success()
    secret = created.exchange.select_text(api.resource.secret)
    if secret is None:
        raise Violation(f"the first answer shows no secret at {api.resource.secret}")
    thing = api.thing(created, first)
    calls = [api.calls.create(first, key)] * 2 + [api.calls.create(api.another(first), key)]
    calls += [probes.aimed(name, api, api.owner, thing).call for name in probes.object_operations(api)]
    if api.has("list"):
        api.readback.count(api.owner, first, expected=1)
        calls.insert(0, api.calls.list(first))
    for call in calls:
        readers = [api.reader] if api.has("reader") and call.name in ("read", "list") else []
        for caller in (*readers, api.owner):
            caller.send(call)
    for record in api.scope.history.evidence():
        text = "\n".join([record.exchange.text, *record.exchange.headers.values()])
        if record is not created and api.run.driver.redactor.shows(secret, text):
            raise Violation(
                f"the secret was shown again, to {record.actor}'s {record.exchange.method}", certain=True
            )


def _bodies(_: Api) -> list[str]:
    return ["the same body", "another body"]


def _peer_reuses_key(api: Api, body: str, first: Parameters) -> tuple[Response, Response, Parameters]:
    key = api.new_key()
    original = api.owner.create(first, key).require_success()
    theirs = first if body == "the same body" else api.another(first)
    return original, api.peer.create(theirs, key), theirs


@requirement(
    "idempotency.other_caller",
    evidence=[CREATED, answered("peer"), working("peer")],
    basis=INFERRED,
    needs=[KEYED, PEER],
    weight=0.6,
)
@for_each(body=_bodies)
@examples(first=parameters())
def other_caller(api: Api, body: str, first: Parameters) -> None:
    """Another caller's key never yields that caller's response.

    The peer sends the owner's key, with the owner's body and with another.

    Evidence: the peer was answered on the owner's used key, and its credentials worked before and after.
    """
    original, answer, theirs = _peer_reuses_key(api, body, first)
    crashes.charge_last(api, "peer", lambda _: "idempotency.other_caller")
    text, secret = answer.exchange.text, original.exchange.select_text(api.resource.secret)
    what = f"the peer, sending the owner's key with {body},"
    if secret and api.run.driver.redactor.shows(secret, text):
        raise Violation(f"{what} was shown the owner's secret", certain=True)
    if theirs is not first and first.marker in text:
        raise Violation(f"{what} was shown the owner's object", certain=True)
    if api.resource.id is None:
        if answer.ok and api.has("list") and not api.readback.count(api.peer, theirs, expected=1):
            raise Violation(f"{what} got {answer}, but has no such object: it is the owner's response")
    elif answer.id == original.id and not _has_own_object(api, theirs, first, original):
        raise Violation(f"{what} got the owner's response, with the owner's object {original.id}")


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
    needs=[KEYED, PEER],
    weight=0.3,
    builds_on=["idempotency.other_caller"],
)
@for_each(body=_bodies)
@examples(first=parameters())
def other_caller_blocked(api: Api, body: str, first: Parameters) -> None:
    """One caller's key does not block another caller.

    The peer sends the owner's key. If refused, it must be refused under a new key too.

    Evidence: the peer was answered on the owner's used key, and its credentials worked before and after.
    """
    _, answer, theirs = _peer_reuses_key(api, body, first)
    if answer.ok:
        return
    fresh = api.peer.create(theirs)
    if (fresh.status, fresh.error_key) == (answer.status, answer.error_key):
        raise NothingToJudge("the peer is refused whatever its key")
    raise Violation(
        f"the peer got {answer} for using the owner's key with {body}, and {fresh} with a new key"
    )
