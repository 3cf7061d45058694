"""masking: neither a search nor a reference from another object gives a hidden one away."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import CREATED, answered, working
from conformance.authoring.needs import OUTSIDER, optional
from conformance.authoring.requirements import examples, for_each, requirement
from conformance.driver.violations import Violation
from conformance.errors import NoEvidence
from conformance.history.records import OWNER
from conformance.suites.api.masking import BESIDE_READ, expect_masked

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import ObjectHandle
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response
    from conformance.driver.side_lists import SideList

EVIDENCE = [CREATED, answered("outsider"), working("outsider")]


def require_found(api: Api, search: SideList, thing: ObjectHandle) -> None:
    """An index may take its time."""
    seconds = max(api.target.timeouts.list, search.operation.lag)
    if not api.driver.poll(lambda: search.count(OWNER, thing), bool, seconds):
        raise NoEvidence(f"the owner does not find a new object among the items at {search.operation.items}")


@requirement(
    "masking.search",
    evidence=EVIDENCE,
    needs=[optional("searches", lambda s: s.resource.searches, "a resource's searches"), OUTSIDER],
    **BESIDE_READ,
)
@for_each(search=lambda api: _usable(api, [each.name for each in api.side_lists("searches")]))
@examples(first=parameters())
def search(api: Api, search: str, first: Parameters) -> None:
    """A search neither shows a hidden object nor counts it.

    Once the owner finds the object, the outsider searches for it, and for names that do not exist.

    Evidence: the owner found the object, the outsider was answered, and its credentials worked before and
    after.
    """
    (door,) = (each for each in api.side_lists("searches") if each.name == search)
    require_found(api, door, thing := api.make(first))
    if door.count(api.outsider.actor, thing):
        raise Violation(f"the outsider finds a hidden object through {door}", certain=True)

    def ask(about: ObjectHandle) -> tuple[Response, list[object]]:
        call = door.first_page(replace(about, parameters=replace(first, marker=about.marker)))
        return api.outsider.send(call), [about.marker, about.id]

    if door.has_filter:
        expect_masked(api, partial(ask, thing), lambda: ask(api.absent(first)), f"the outsider's {door}")


@requirement(
    "masking.reference",
    evidence=EVIDENCE,
    needs=[optional("references", lambda s: s.resource.references, "a resource's references"), OUTSIDER],
    **BESIDE_READ,
)
@for_each(
    reference=lambda api: _usable(api, [f"references.{at}" for at in range(len(api.resource.references))])
)
@examples(first=parameters())
def reference(api: Api, reference: str, first: Parameters) -> None:
    """A reference to a hidden object is answered as one to an absent object is.

    The outsider sends each of the resource's references with the id of a hidden object, and with ids of
    nothing. What is accepted is deleted, or named as a leftover.

    Evidence: the owner made the object, the outsider was answered about both, and its credentials worked
    before and after.
    """
    door, thing = api.reference(int(reference.partition(".")[2])), api.make(first)

    def ask(about: ObjectHandle) -> tuple[Response, list[object]]:
        fresh = api.another(first)
        answer = door.send(door.call(about.id, fresh))
        return answer, [about.id, fresh.marker]

    expect_masked(api, partial(ask, thing), lambda: ask(api.absent(first)), f"the outsider's {door}")


def _usable(api: Api, settings: list[str]) -> list[str]:
    return [each for each in settings if each not in api.capabilities.unusable]
