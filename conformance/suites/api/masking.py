"""masking: what a caller may not see looks as if it were not there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import READ_BACK, answered, working
from conformance.authoring.needs import OUTSIDER, READ, applies_if
from conformance.authoring.requirements import INFERRED, examples, for_each, requirement
from conformance.driver.violations import NothingToJudge
from conformance.errors import NotOurs
from conformance.spec.effects import Effect
from conformance.suites.api import crashes, probes
from conformance.suites.api.indistinguishability import Ask, expect_alike

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import Call, ObjectHandle
    from conformance.driver.parameters import Edit, Parameters
    from conformance.driver.responses import Response

BESIDE_READ: dict[str, Any] = {"basis": INFERRED, "builds_on": ["masking.read"], "weight": 0.3}


@dataclass(frozen=True)
class RequestVariant:
    """One way to ask about an object. It is given the object's current version, if there is one."""

    name: str
    call: Callable[[Api, ObjectHandle, Edit | None, Any], Call]

    def __str__(self) -> str:
        return self.name


def _operation(name: str) -> RequestVariant:
    def call(api: Api, thing: ObjectHandle, edit: Edit | None, _: Any) -> Call:
        updates = api.calls.operations[name].effect is Effect.UPDATES
        return api.calls.build(name, thing, edit=edit if updates else None)

    return RequestVariant(name, call)


def _varied(variant: RequestVariant, how: str, vary: Callable[[Api, Call, Any], Call]) -> RequestVariant:
    return RequestVariant(
        f"{variant} {how}",
        lambda api, thing, edit, version: vary(api, variant.call(api, thing, edit, version), version),
    )


def _with_headers(variant: RequestVariant, headers: dict[str, str]) -> RequestVariant:
    return _varied(variant, f"with {', '.join(headers)}", lambda _, call, __: call.with_headers(headers))


def _method(method: str) -> RequestVariant:
    return RequestVariant(method, lambda api, thing, *_: api.calls.read(thing).with_method(method))


PLAIN_READ = _operation("read")


def expect_masked(api: Api, hidden: Ask, absent: Ask, what: str) -> None:
    expect_alike(api.driver, hidden, absent, what)
    crashes.charge_last(api, "outsider", _requirement_about)


def _requirement_about(response: Response) -> str:
    ill_formed = response.call.mangled or response.effect is Effect.UNDECLARED
    return "errors.bad_request" if ill_formed else "access.not_found"


def compare(api: Api, variant: RequestVariant, thing: ObjectHandle, *, confirmed: bool = False) -> None:
    """The outsider tries one door on a hidden object and on absent ones."""
    version = None if confirmed else api.owner.read(thing).require_success().version
    edit = api.edit(thing) if api.resource.update else None
    at_hidden = variant.call(api, thing, edit, version)
    if at_hidden.thing and at_hidden.parents:
        # Where each parent counts its own ids, the outsider may have an object of its own under this one.
        try:
            api.scope.gate.writes.require_vacant(api.driver, at_hidden.thing, api.outsider.actor)
        except NotOurs as error:
            raise NothingToJudge(str(error)) from None

    def ask(about: ObjectHandle) -> tuple[Response, list[object]]:
        return api.outsider.send(variant.call(api, about, edit, version)), [about.id, about.marker]

    expect_masked(
        api, partial(ask, thing), lambda: ask(api.absent(thing.parameters)), f"the outsider's {variant}"
    )
    if at_hidden.effect.writes:
        api.expect_untouched(thing, edit, f"the outsider's {variant}")


def _through_own_parent(api: Api, names: list[str]) -> list[RequestVariant]:
    own = {
        name: parent.outsider for name, parent in api.target.parents.items() if parent.outsider is not None
    }

    def call(name: str, api: Api, thing: ObjectHandle, edit: Edit | None, version: Any) -> Call:
        return _operation(name).call(api, replace(thing, parents=own), edit, version)

    return [RequestVariant(f"{name} under its own parent", partial(call, name)) for name in names if own]


def _reads(api: Api) -> list[RequestVariant]:
    negotiated = _with_headers(PLAIN_READ, {"Accept-Language": "tr", "Accept-Encoding": "gzip"})
    return [PLAIN_READ, negotiated, *_through_own_parent(api, ["read"])]


@requirement(
    "masking.read",
    evidence=[READ_BACK, answered("outsider", 3), working("outsider")],
    needs=[OUTSIDER, READ],
    weight=0.5,
)
@for_each(variant=_reads)
@examples(first=parameters())
def read(api: Api, variant: RequestVariant, first: Parameters) -> None:
    """To the same caller, a hidden object and an absent one look the same: status, key, message, body and
    headers.

    The owner confirms that the object is there. Only what also varies between absent objects is set aside.

    Evidence: the owner read the object, the outsider was answered about both, and its credentials worked
    before and after.
    """
    compare(api, variant, api.make(first))


def _methods(api: Api) -> list[RequestVariant]:
    variants = [_operation(name) for name in probes.object_writes(api)]
    variants += _through_own_parent(api, probes.object_writes(api))
    if undeclared := probes.undeclared_methods(api):
        variants += map(_method, undeclared)
    if api.resource.read and api.resource.read.method == "GET":
        variants += map(_method, ("HEAD", "OPTIONS"))
    return variants


@requirement(
    "masking.methods",
    evidence=[READ_BACK, answered("outsider", 3), working("outsider")],
    needs=[OUTSIDER, READ],
    **BESIDE_READ,
)
@for_each(variant=_methods)
@examples(first=parameters())
def methods(api: Api, variant: RequestVariant, first: Parameters) -> None:
    """No method tells a hidden object from an absent one, or changes it.

    Compares update, delete, redeploy, HEAD, OPTIONS and the methods that the resource does not declare.

    Evidence: the owner read the object, the outsider was answered about both, and its credentials worked
    before and after.
    """
    compare(api, variant, api.make(first))


@requirement(
    "masking.children",
    evidence=[READ_BACK, answered("outsider", 3), working("outsider")],
    needs=[
        applies_if("child routes", lambda s: s.resource.children, "the resource has no children"),
        OUTSIDER,
        READ,
    ],
    **BESIDE_READ,
)
@for_each(
    variant=lambda api: [
        _operation(name) for name in probes.object_operations(api) if name.startswith("children")
    ]
)
@examples(first=parameters())
def children(api: Api, variant: RequestVariant, first: Parameters) -> None:
    """No child route tells a hidden object from an absent one.

    Compares each of the resource's children.

    Evidence: the owner read the object, the outsider was answered about both, and its credentials worked
    before and after.
    """
    compare(api, variant, api.make(first))


def _invalid_updates(api: Api) -> list[RequestVariant]:
    update = api.resource.update
    if not (update and update.has_body and api.has("update")):
        return []
    variants = [
        RequestVariant(f"update with invalid body {index + 1}", partial(_invalid_update, index))
        for index, parts in enumerate(api.resource.invalid)
        if parts.has_body and not parts.query
    ]
    if update.json_body is not None:
        variants.append(
            _varied(_operation("update"), "with malformed JSON", lambda _, call, __: probes.malformed(call))
        )
        variants.append(
            _varied(
                _operation("update"), "with [1]", lambda _, call, __: call.with_content(b"[1]", probes.JSON)
            )
        )
    return [
        *variants,
        _varied(
            _operation("update"),
            "as plain text",
            lambda _, call, __: call.with_content(call.request.body, "text/plain"),
        ),
    ]


def _invalid_update(index: int, api: Api, thing: ObjectHandle, *_: object) -> Call:
    return api.calls.update(thing, replacing=api.resource.invalid[index])


def _addressed_outside_body(subject: Any) -> bool:
    # With the id in the body, replacing the body would aim the request at the whole collection.
    update = subject.resource.update
    return bool(
        update
        and update.has_body
        and any(s.name in ("id", "marker") and s.location[0] in ("path", "query") for s in update.slots)
    )


@requirement(
    "masking.invalid_body",
    evidence=[READ_BACK, answered("outsider", 3), working("outsider")],
    needs=[
        applies_if(
            "an update with a body", _addressed_outside_body, "the resource has no update with a body"
        ),
        OUTSIDER,
        READ,
    ],
    **BESIDE_READ,
)
@for_each(variant=_invalid_updates)
@examples(first=parameters())
def invalid_body(api: Api, variant: RequestVariant, first: Parameters) -> None:
    """An invalid body does not tell a hidden object from an absent one.

    Compares updates whose body is invalid, malformed or of the wrong type.

    Evidence: the owner read the object, the outsider was answered about both, and its credentials worked
    before and after.
    """
    compare(api, variant, api.make(first))


def _stale(version: Any) -> Any:
    """Of the same form, but not the current one."""
    if isinstance(version, int):
        return version + 1000
    text = str(version or '"1"')
    at = max((index for index, character in enumerate(text) if character.isalnum()), default=0)
    return text[:at] + ("8" if text[at] == "7" else "7") + text[at + 1 :]


def _preconditions(api: Api) -> list[RequestVariant]:
    versions: dict[str, Callable[[Any], Any]] = {
        "the current version": lambda v: v,
        "a stale version": _stale,
        "*": lambda _: "*",
    }
    variants = [
        _varied(_operation(name), f"with {label}", partial(_conditional, version_of))
        for name in ("update", "delete")
        for label, version_of in versions.items()
        if api.has(name)
    ]
    variants.append(_with_headers(PLAIN_READ, {"If-None-Match": "*"}))
    variants.append(
        _varied(
            PLAIN_READ,
            "with its version in If-None-Match",
            lambda _, call, v: call.with_headers({"If-None-Match": str(v)}),
        )
    )
    if api.has("update"):
        variants.append(_with_headers(_operation("update"), {"If-None-Match": "*"}))
    return variants


def _conditional(version_of: Callable[[Any], Any], api: Api, call: Call, version: Any) -> Call:
    if api.contract.versions:
        return api.calls.conditional(call, version_of(version))
    return call.with_headers({"If-Match": str(version_of(version or '"1"'))})


@requirement(
    "masking.preconditions",
    evidence=[READ_BACK, answered("outsider", 3), working("outsider")],
    needs=[OUTSIDER, READ],
    **BESIDE_READ,
)
@for_each(variant=_preconditions)
@examples(first=parameters())
def preconditions(api: Api, variant: RequestVariant, first: Parameters) -> None:
    """A precondition does not tell a hidden object from an absent one.

    Compares writes with the current version, a stale one and *, and reads with If-None-Match.

    Evidence: the owner read the object, the outsider was answered about both, and its credentials worked
    before and after.
    """
    compare(api, variant, api.make(first))
