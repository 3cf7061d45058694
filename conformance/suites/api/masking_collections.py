"""masking: neither a parent nor a list gives away what is hidden in it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import COUNTED, CREATED, answered, working
from conformance.authoring.needs import LIST, OUTSIDER, PARENT
from conformance.authoring.requirements import examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence
from conformance.suites.api import probes
from conformance.suites.api.masking import BESIDE_READ, expect_masked

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import Call
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response


def _require_hidden_parent(api: Api, first: Parameters) -> None:
    """The outsider may be a member of the parent, and then there is nothing to hide about it."""
    if api.has("list") and not api.outsider.send(api.calls.list(first)).ok:
        return
    create = api.outsider.create(api.another(first))
    elsewhere = api.outsider.send(
        api.calls.create(api.another(first), parents=api.absent_parent(api.parents[-1]))
    )
    treated_as_absent = (create.status, create.error_key) == (elsewhere.status, elsewhere.error_key)
    if create.ok or (api.has("list") and not treated_as_absent):
        raise NothingToJudge("the outsider can see the parent")


def _parent_variants(api: Api) -> list[str]:
    inside = [
        name
        for name in ("list", "read", "create")
        if api.has(name) and api.resource.operations()[name].uses(api.parents[-1])
    ]
    json = isinstance(api.resource.create.json_body, dict)
    extras = {
        "invalid create": api.resource.invalid,
        "malformed create": json,
        "create without a key": not api.resource.create.uses("key"),
    }
    return inside + [name for name, possible in extras.items() if possible]


def _in_parent(api: Api, variant: str, first: Parameters, parents: dict[str, Any]) -> Call:
    if variant == "list":
        return api.calls.list(first, parents)
    if variant == "read":
        return api.calls.read(replace(api.absent(first), parameters=first, parents=parents))
    if variant == "create without a key":
        return api.calls.create(first, None, parents=parents)
    call = api.calls.create(
        first, parents=parents, replacing=api.resource.invalid[0] if variant == "invalid create" else None
    )
    return probes.malformed(call) if variant == "malformed create" else call


@requirement(
    "masking.parent",
    evidence=[answered("outsider", 3), working("outsider")],
    needs=[PARENT, OUTSIDER],
    **BESIDE_READ,
)
@for_each(variant=_parent_variants)
@examples(first=parameters())
def parent(api: Api, variant: str, first: Parameters) -> None:
    """A hidden parent looks like an absent one.

    The outsider lists, reads and creates under the innermost parent, and under one that does not exist.

    Evidence: the outsider was answered about both, and its credentials worked before and after.
    """
    _require_hidden_parent(api, first)
    name = api.parents[-1]

    def ask(parents: dict[str, Any]) -> tuple[Response, list[object]]:
        fresh = api.another(first) if parents else first
        call = _in_parent(api, variant, fresh, parents)
        echoed = [
            parents.get(name, api.run.driver.named[name]),
            fresh.marker,
            *([call.thing.id] if call.thing else []),
        ]
        return api.outsider.send(call), echoed

    expect_masked(
        api, partial(ask, {}), lambda: ask(api.absent_parent(name)), f"the outsider's {variant} in a parent"
    )
    if variant == "create" and api.has("list"):
        api.expect_objects(first, 0, "the outsider's create in a hidden parent")


@requirement(
    "masking.taken_name",
    evidence=[CREATED, answered("outsider", 3), working("outsider")],
    needs=[PARENT, OUTSIDER],
    **BESIDE_READ,
)
@examples(first=parameters())
def taken_name(api: Api, first: Parameters) -> None:
    """Creating in a hidden parent does not tell whether a name is taken there.

    The outsider sends the create that the owner has just made, with the owner's key too, and creates with
    free names.

    Evidence: the owner took the name, the outsider was answered about both, and its credentials worked before
    and after.
    """
    _require_hidden_parent(api, first)
    key = api.new_key()
    api.make(first, key)

    def ask(parameters: Parameters, key: str) -> tuple[Response, list[object]]:
        return api.outsider.create(parameters, key), [parameters.marker, key]

    def free() -> tuple[Response, list[object]]:
        return ask(api.another(first), api.new_key())

    expect_masked(api, lambda: ask(first, api.new_key()), free, "the outsider's create of a taken name")
    expect_masked(api, lambda: ask(first, key), free, "the outsider's repeat of the owner's create")


@requirement(
    "masking.list",
    evidence=[COUNTED, answered("outsider"), working("outsider")],
    needs=[OUTSIDER, LIST],
    **BESIDE_READ,
)
@examples(first=parameters())
def listing(api: Api, first: Parameters) -> None:
    """A list neither shows a hidden object nor counts it.

    Once the owner's list has the object, the outsider looks for it, and for names that do not exist.

    Evidence: the owner's list had the object, the outsider's was answered, and its credentials worked before
    and after.
    """
    api.make(first)
    api.readback.require_listed(first)

    def ask(parameters: Parameters) -> tuple[Response, list[object]]:
        return api.outsider.send(api.calls.list(parameters)), [parameters.marker]

    def compare_lists() -> None:
        if api.resource.listing and api.resource.listing.uses("marker"):
            expect_masked(api, partial(ask, first), lambda: ask(api.another(first)), "the outsider's list")

    try:
        if ask(first)[0].ok and api.readback.count(api.outsider, first, expected=0):
            raise Violation("the outsider's list shows a hidden object", certain=True)
    except NoEvidence:
        compare_lists()
        raise
    compare_lists()
