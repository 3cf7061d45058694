"""idempotency: what a key, or an object, may give away to another endpoint or a later request."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import CREATED, REPEATED, answered
from conformance.authoring.needs import COUNTABLE, KEYED_WRITE, applies_if
from conformance.authoring.requirements import across, examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.suites.api import crashes, probes
from conformance.suites.api.repeats import says_done
from conformance.suites.api.writes import keyed_writes, prepared
from conformance.suites.api.writes.action import Action

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response


ANOTHER_OBJECT, THE_CREATE = "another object", "the create of its object"


def _other_endpoints(api: Api, kind: str) -> list[str]:
    if kind != "create":
        return [ANOTHER_OBJECT, *[THE_CREATE] * api.promises_key(), *_other_actions(api, kind)]
    names = [name for name in api.target.resources if api.target.promises_key(name)]
    at = names.index(api.name)
    # The next few in the file: every resource is still tried on both sides, at linear cost.
    return [name for name in (names[at + 1 :] + names[:at])[:2] if api.sibling(name).has("create")]


def _other_actions(api: Api, kind: str) -> list[str]:
    """A few, and first those with the same body, which a careless fingerprint cannot tell apart."""
    operations = api.calls.operations
    others = [name for name in keyed_writes(api) if name != kind and operations[name].action]
    others.sort(key=lambda name: operations[name].template.json_body != operations[kind].template.json_body)
    return others[:2] if kind in api.capabilities.effects else []


@requirement(
    "idempotency.other_endpoint",
    evidence=[CREATED, REPEATED],
    needs=[
        KEYED_WRITE,
        applies_if(
            "a second resource, or a keyed write to an object",
            lambda s: (
                sum(map(s.target.promises_key, s.target.resources)) > 1
                or s.target.keyed_writes(s.name) != ["create"]
            ),
            "there is no second resource with keys",
        ),
        COUNTABLE,
    ],
    weight=0.5,
    builds_on=["idempotency.repeat"],
)
@across(kind=keyed_writes)
@for_each(other=_other_endpoints)
@examples(first=parameters())
def other_endpoint(api: Api, kind: str, other: str, first: Parameters) -> None:
    """On another endpoint a used key is a mismatch or a new operation, never the first endpoint's answer.

    Sends another resource's create with the key: with its own body, and with the very same one. Sends any
    other keyed write with a key that was used on another object, on its own object's create, or on another
    action.

    Evidence: the key took effect, and the other endpoint answered it.
    """
    if kind == "create":
        _on_another_resource(api, other, first)
        return
    write = prepared(api, kind, first)
    if other == THE_CREATE:
        write.use_key((write.created and write.created.idempotency_key) or "")
    elif isinstance(write, Action) and other != ANOTHER_OBJECT:
        write.follow(other)
    else:
        earlier = write.twin()
        earlier.perform()
        write.use_key(earlier.key)
    what = f"a key that was used on {other} got {(answer := write.send())} on the {write}"
    if answer.ok:
        # Another action may have done all that this one does, such as closing what it would close.
        if other in api.calls.operations and not write.has_taken_effect():
            if not (api.owner.send(api.calls.anew(write.call)).ok and write.has_taken_effect()):
                raise NothingToJudge(f"after {other}, the {write} has no effect")
            raise Violation(f"{what}, and had no effect")
        write.expect_own_effect(f"{what}, which")
    elif api.capabilities.completed_key and says_done(api, answer):
        raise Violation(f"{what}, as if the work were done")
    elif not answer.fits("key_mismatch"):
        if (fresh := api.owner.send(api.calls.anew(write.call))).shut_out and other in api.calls.operations:
            raise NothingToJudge(f"{other} rules out the {write}")
        fresh.require_success()
        raise Violation(f"{what}: neither a mismatch nor a new operation")


def _on_another_resource(api: Api, other: str, first: Parameters) -> None:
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


def _secret_of(api: Api, kind: str) -> str | None:
    action = api.calls.operations[kind].action
    return action.secret if action else api.resource.secret if kind == "create" else None


def _with_secrets(api: Api) -> list[str]:
    return [name for name in api.calls.operations if _secret_of(api, name) and api.has(name)]


@requirement(
    "idempotency.secret_once",
    evidence=[CREATED, answered("owner", 2)],
    needs=[applies_if("a secret", lambda s: s.resource.secrets, "the resource has no secret")],
    promised_by=lambda resource: resource.secrets,
    weight=0.5,
)
@across(kind=_with_secrets)
@examples(first=parameters())
def secret_once(api: Api, kind: str, first: Parameters) -> None:
    """The secret of a create or an action is shown once: not in a repeat, a read or a list.

    Looks for it in the headers and body of every later answer about its object, to the owner and the reader.
    Declaring a secret makes this promise, with or without keys.

    Evidence: the first answer showed the secret, and a later request was answered.
    """
    write, selector = prepared(api, kind, first), _secret_of(api, kind)
    created = write.send().require_success()
    secret = created.result.select_text(selector)
    if secret is None:
        raise Violation(f"the first answer shows no secret at {selector}; if it is elsewhere, correct secret")
    thing = api.thing(write.created or created, first)
    other = api.calls.create(api.another(first), write.key) if write.creates else write.other_request()
    calls = [write.call, write.call, *filter(None, [other])] if api.promises_key(kind) else []
    if api.has("list"):
        api.readback.count(api.owner, first, expected=1)
        calls.insert(0, api.calls.list(first))
    aimed = (probes.aimed(name, api, api.owner, thing).call for name in probes.object_operations(api))
    for call in chain(calls, aimed):
        readers = [api.reader] if api.has("reader") and call.name in ("read", "list") else []
        for caller in (*readers, api.owner):
            caller.send(call)
    for record in api.scope.history.evidence():
        text = "\n".join([record.exchange.text, *record.exchange.headers.values()])
        if record is not created and api.run.driver.redactor.shows(secret, text):
            raise Violation(
                f"the secret was shown again, to {record.actor}'s {record.exchange.method}", certain=True
            )
