"""Ways to make a resource refuse, shared by the requirements about refusals."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from conformance.driver.violations import NothingToJudge
from conformance.errors import NotOurs, OperationFailed
from conformance.spec.effects import Effect
from conformance.suites.api import crashes

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.callers import Caller
    from conformance.driver.calls import Call, ObjectHandle
    from conformance.driver.parameters import Edit, Parameters
    from conformance.driver.responses import Response
    from conformance.spec.contract import RefusalName
    from conformance.spec.repertoire import ResourceOperation
    from conformance.transport.credentials import Credentials

JSON = "application/json"
# The other kinds of damage are tried by errors.bad_token alone.
COMMON_DAMAGE = ("absent", "part 1 altered", "not a token", "unknown key", "wrong secret")


@dataclass(frozen=True)
class Staged:
    """A request that is ready to be refused, any number of times."""

    caller: Caller
    call: Call
    thing: ObjectHandle | None = None
    """An object that it must leave as it is."""
    edit: Edit | None = None
    objects: int = 0
    """For a create: how many objects its marker already has."""


Preparation = Callable[["Api", "Caller", "Parameters"], Staged]


@dataclass(frozen=True)
class Probe:
    cause: str
    refusal: RefusalName | None
    """None: any client error will do."""
    stage: Preparation
    optional: bool = False
    """A server may accept this request."""
    any_creator: bool = False
    """The cause is the same for the peer as for the owner."""
    judged_by: str = "errors.bad_request"
    """The requirement that says how this request must be answered."""

    def __str__(self) -> str:
        return self.cause

    def send(self, staged: Staged, headers: dict[str, str] | None = None) -> Response:
        try:
            answer = staged.caller.send(staged.call.with_headers(headers or {}))
        except OperationFailed:
            raise NothingToJudge(
                "the request is turned down by its operation, and not by its answer"
            ) from None
        if self.refusal:
            answer.attribute(self.refusal, self.cause)
        elif 400 <= answer.status < 500 and not answer.transient:
            answer.cause = self.cause
        return answer

    def provoke(self, api: Api, first: Parameters) -> tuple[Staged, Response]:
        """If the request is accepted, that is for the requirement on its cause to judge."""
        staged = self.stage(api, api.owner, first)
        try:
            answer = self.send(staged)
        except NotOurs as error:
            if not (staged.call.thing and staged.call.thing.absent):
                raise
            api.scope.omissions.append(f"{api.name}, {self}: {error}")
            raise NothingToJudge(str(error)) from None
        if crashes.is_crash(answer):
            crashes.charge(api, answer, f"the request for {self}", self.judged_by)
        if not answer.refused:
            raise NothingToJudge(f"the request for {self.cause} was not refused")
        return staged, answer


def all_probes(api: Api) -> list[Probe]:
    common = [probe for probe in bad_tokens(api) if probe.cause.partition("/")[2] in COMMON_DAMAGE]
    common += [probe for probe in unknown_parents(api) if probe.cause.endswith(("/list", "/create"))]
    groups = (bad_requests, framework_refusals, absent_objects, denied_writes, conflicts)
    return [*common, *(probe for group in groups for probe in group(api))]


def bad_requests(api: Api) -> list[Probe]:
    probes = [
        Probe(f"bad_request/invalid {index + 1}", "bad_request", partial(_invalid, index), any_creator=True)
        for index in range(len(api.resource.invalid))
    ]
    if isinstance(api.resource.create.json_body, dict):
        probes += [
            Probe(f"bad_request/{name}", "bad_request", partial(_mangled, mangle), any_creator=True)
            for name, mangle in _MALFORMED.items()
        ]
    if api.has("update") and api.resource.update and api.resource.update.json_body is not None:
        probes.append(Probe("bad_request/malformed update", "bad_request", _malformed_update))
    return probes + [
        Probe(f"{declared.refusal}/probe {index + 1}", declared.refusal, partial(_declared, index))
        for index, declared in enumerate(api.resource.probes)
    ]


_MALFORMED: dict[str, Callable[[bytes], bytes]] = {
    "malformed JSON": lambda body: body[:-1],
    "not UTF-8": lambda body: body[:1] + b"\xff\xfe" + body[1:],
    "not an object": lambda _: b"[1]",
}


def _invalid(index: int, api: Api, caller: Caller, first: Parameters) -> Staged:
    return Staged(caller, api.calls.create(first, replacing=api.resource.invalid[index]))


def _mangled(mangle: Callable[[bytes], bytes], api: Api, caller: Caller, first: Parameters) -> Staged:
    call = api.calls.create(first)
    return Staged(
        caller, call.with_content(mangle(call.request.body), call.request.headers.get("content-type", JSON))
    )


def malformed(call: Call) -> Call:
    return call.with_content(call.request.body[:-1], call.request.headers.get("content-type", JSON))


def _malformed_update(api: Api, caller: Caller, first: Parameters) -> Staged:
    thing = api.make(first)
    edit = api.edit(thing)
    return Staged(caller, malformed(api.calls.update(thing, edit)), thing, edit)


def _declared(index: int, api: Api, _: Caller, first: Parameters) -> Staged:
    declared = api.resource.probes[index]
    thing = api.make(first) if declared.uses("id") else None
    aim = thing or replace(api.absent(first), absent=False)
    call = replace(api.calls.build(f"probes.{index}", aim), name="probe")
    if thing is None and call.effect.writes:
        call = replace(call, marker=aim.marker, thing=None, mangled=True)
    return Staged(api.caller(declared.caller), call, thing)


def framework_refusals(api: Api) -> Iterator[Probe]:
    if api.resource.create.json_body is not None:
        yield Probe("wrong media type", None, _wrong_media_type, optional=True, any_creator=True)
    if methods := undeclared_methods(api):
        yield Probe("wrong method", None, partial(_wrong_method, methods[0]), optional=True)
        yield Probe("unknown route", None, _unknown_route, optional=True, any_creator=True)


def undeclared_methods(api: Api) -> list[str]:
    """Methods that can safely be sent to an object's own address."""
    read = api.resource.read
    if not (
        read
        and api.has("read")
        and any(slot.location == ("path",) and slot.name == "id" for slot in read.slots)
    ):
        return []
    if "{id}" not in read.path.partition("?")[0]:
        return []
    taken = {each.method for each in api.resource.operations().values() if each.path == read.path}
    return [method for method in ("POST", "PATCH", "PUT") if method not in taken]


def _wrong_media_type(api: Api, caller: Caller, first: Parameters) -> Staged:
    call = api.calls.create(first)
    return Staged(caller, call.with_content(call.request.body, "text/plain"))


def _wrong_method(method: str, api: Api, caller: Caller, first: Parameters) -> Staged:
    thing = api.make(first)
    return Staged(caller, api.calls.read(thing).with_method(method), thing)


def _unknown_route(api: Api, caller: Caller, first: Parameters) -> Staged:
    call = api.calls.read(api.absent(first))
    path = f"{call.request.path.rstrip('/')}/{first.marker}/{first.marker}"
    return Staged(caller, replace(call, request=replace(call.request, path=path)))


def bad_tokens(api: Api, operation: str | None = None) -> list[Probe]:
    # Always a request that would succeed: an absent object's 404 would hide an accepted token.
    operation = operation or next(name for name in ("list", "read", "create") if api.has(name))
    return [
        Probe(
            f"unauthorized/{how}",
            "unauthorized",
            partial(_bad_token, operation, how, credentials),
            judged_by="errors.bad_token",
        )
        for how, credentials in api.owner.damaged_credentials().items()
    ]


def _bad_token(
    operation: str, how: str, credentials: Credentials, api: Api, caller: Caller, first: Parameters
) -> Staged:
    return staged_operation(operation, api, caller.using(credentials, f"token: {how}"), first)


def staged_operation(name: str, api: Api, caller: Caller, first: Parameters) -> Staged:
    """A declared operation that would succeed for the owner."""
    if api.calls.operations[name].addresses_object:
        return aimed(name, api, caller, api.make(first))
    return Staged(caller, api.calls.on_collection(name, first))


def aimed(name: str, api: Api, caller: Caller, thing: ObjectHandle) -> Staged:
    edit = api.edit(thing) if api.calls.operations[name].effect is Effect.UPDATES else None
    if name in api.capabilities.effects and not thing.absent:
        # What `expect_untouched` compares with.
        api.owner.read(thing)
    return Staged(caller, api.calls.build(name, thing, edit=edit), None if thing.absent else thing, edit)


def _usable(api: Api) -> list[ResourceOperation]:
    """With the delete last, after which there is no object."""
    usable = (each for each in api.calls.operations.values() if each.succeeds and api.has(each.name))
    return sorted(usable, key=lambda each: each.effect is Effect.DELETES)


def object_operations(api: Api) -> list[str]:
    return [each.name for each in _usable(api) if each.addresses_object]


def writes(api: Api) -> list[str]:
    return [each.name for each in _usable(api) if each.changes_state]


def object_writes(api: Api) -> list[str]:
    return [each.name for each in _usable(api) if each.changes_state and each.addresses_object]


def unknown_parents(api: Api) -> list[Probe]:
    return [
        Probe(
            f"unknown {parent}/{name}",
            None,
            partial(_unknown_parent, parent, name),
            judged_by="errors.unknown_parent",
        )
        for parent in api.parents
        for name in ("list", "create", *object_operations(api))
        if api.has(name) and api.calls.operations[name].template.uses(parent)
    ]


def _unknown_parent(parent: str, name: str, api: Api, caller: Caller, first: Parameters) -> Staged:
    parents = api.absent_parent(parent)
    if api.calls.operations[name].addresses_object:
        return aimed(name, api, caller, replace(api.absent(first), parents=parents))
    return Staged(caller, api.calls.on_collection(name, first, parents))


def absent_objects(api: Api) -> list[Probe]:
    # A write to an absent id may create it or do nothing, and a child list may be empty.
    names = object_operations(api) if api.has("read") else []
    return [
        Probe(
            f"not_found/{name}",
            "not_found",
            partial(_absent, name),
            optional=name != "read",
            judged_by="access.not_found",
        )
        for name in names
    ]


def _absent(name: str, api: Api, caller: Caller, first: Parameters) -> Staged:
    return aimed(name, api, caller, api.absent(first))


def denied_writes(api: Api) -> list[Probe]:
    return [
        Probe(
            f"permission_denied/{name}",
            "permission_denied",
            partial(_denied, name),
            judged_by="access.permission",
        )
        for name in (writes(api) if api.has("reader") else [])
    ]


def _denied(name: str, api: Api, _: Caller, first: Parameters) -> Staged:
    return staged_operation(name, api, api.reader, first)


def conflicts(api: Api) -> Iterator[Probe]:
    rules = api.contract.idempotency
    if api.promises_key():
        if rules.required and not api.resource.create.uses("key"):
            yield Probe(
                "key_missing",
                "key_missing",
                _without_key,
                any_creator=True,
                judged_by="idempotency.key_required",
            )
        if rules.completed == "conflict":
            yield Probe(
                "key_completed",
                "key_completed",
                partial(_reused_key, False),
                any_creator=True,
                judged_by="idempotency.repeat",
            )
        if rules.mismatch == "refuse" and not api.resource.named_in_path:
            yield Probe(
                "key_mismatch",
                "key_mismatch",
                partial(_reused_key, True),
                any_creator=True,
                judged_by="idempotency.mismatch",
            )
    if (
        api.promises("versions")
        and api.has("read")
        and api.has("update")
        and api.resource.update
        and api.resource.update.drawn
    ):
        yield Probe("stale_version", "stale_version", _stale, judged_by="versions.stale")


def _without_key(api: Api, caller: Caller, first: Parameters) -> Staged:
    return Staged(caller, api.calls.create(first, key=None))


def _reused_key(changed: bool, api: Api, caller: Caller, first: Parameters) -> Staged:
    key = api.new_key()
    caller.create(first, key).require_success()
    return Staged(
        caller, api.calls.create(api.another(first) if changed else first, key), objects=int(not changed)
    )


def _stale(api: Api, caller: Caller, first: Parameters) -> Staged:
    thing = api.make(first)
    version = caller.read(thing).require_success().version
    if version is None:
        raise NothingToJudge("a read reports no version")
    caller.update(thing, api.edit(thing), version).require_success()
    edit = api.edit(thing)
    return Staged(caller, api.calls.update(thing, edit, version), thing, edit)


def expect_no_effect(api: Api, first: Parameters, staged: Staged, what: str) -> None:
    call = staged.call
    if call.effect is Effect.CREATES and call.marker and not call.parents and api.has("list"):
        api.expect_objects(replace(first, marker=call.marker), staged.objects, f"{what}, though refused,")
    elif staged.thing and call.effect.writes and api.has("read"):
        api.expect_untouched(staged.thing, staged.edit, what)


def expect_served(api: Api, answer: Response, cause: RefusalName, what: str) -> None:
    """Once a cause of refusal has gone. After an action, an object's state may rule out another write."""
    acted = any(each.accepted and each.operation.startswith("actions.") for each in api.scope.history)
    if answer.fits(cause) or not acted:
        answer.expect_success(what)
