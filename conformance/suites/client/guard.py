"""Which objects are the command's own: only those may be written to, and only those are deleted."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext, Scope
from conformance.driver import listing, paging
from conformance.driver.calls import ObjectHandle
from conformance.driver.responses import usable_id
from conformance.errors import NoEvidence
from conformance.history.messages import Exchange
from conformance.history.records import OWNER
from conformance.inventory.claims import Claim, Standing
from conformance.inventory.holdings import Holdings
from conformance.inventory.ownership import bears_marker
from conformance.spec.operations import Operation
from conformance.suites.client.reading import ACTION, Pattern, values_like
from conformance.suites.client.trials import ClientCall

_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.?(?:[/\\;]|$)")


@dataclass(frozen=True)
class Own:
    resource: str
    thing: ObjectHandle


@dataclass(frozen=True)
class Census:
    """What there was just before a create."""

    ids: set[str] | None
    """None: the target file gives no way to look."""
    namesakes: set[str]
    """The ids of those with the name that the create gives."""


def allowances(lines: list[str]) -> list[Pattern]:
    """Raises ValueError for a line that is not "METHOD /path"."""
    patterns = [Pattern(Operation.model_validate(line.replace("*", "{any}"))) for line in lines]
    for pattern in patterns:
        pattern.telling = set(pattern.constants)
    return patterns


class WriteGuard:
    def __init__(self, run: RunContext) -> None:
        self.unproven: list[str] = []
        """Objects that were left alone, because they might be someone else's."""
        self._run, self._driver = run, run.driver
        self._allowed = allowances(run.driver.target.client.allow)
        self._scope = Scope(run, Holdings(run.inventory), essential=True)
        self._own: list[Own] = []
        self._deleted: list[Own] = []
        self._former: set[tuple[str, str]] = set()
        """Objects of earlier runs that would not go, or that a list may still show."""
        self._at_first: dict[str, set[str] | None] = {}
        self._seen_by_owner: set[str] = set()

    @property
    def _holdings(self) -> Holdings:
        return self._scope.holdings

    def allows(self, step: ClientCall) -> bool:
        parents = {name: str(self._driver.named[name]) for name in self._driver.target.parents}
        matches = (pattern.match(step.request, dict(step.fields)) for pattern in self._allowed)
        return not _DOT_SEGMENT.search(unquote(step.request.path)) and any(
            values is not None and all(values.get(name, value) == value for name, value in parents.items())
            for values in matches
        )

    def object_of(self, step: ClientCall) -> Own | None:
        if _DOT_SEGMENT.search(unquote(step.request.path)) or step.name == "create":
            return None
        # A delete may be retried, but nothing else may be done at a name that is free again.
        candidates = self._own + (self._deleted if step.name == "delete" else [])
        return next((own for own in candidates if self._is_aimed_at(step, own)), None)

    def _is_aimed_at(self, step: ClientCall, own: Own) -> bool:
        thing, resource = own.thing, self._driver.target.resources[own.resource]
        if step.resource:
            by_id = any(
                op.uses("id") for name, op in resource.operations().items() if name.startswith(step.name)
            )
            named = (
                step.values.get("id") == str(thing.id) if by_id else step.values.get("marker") == thing.marker
            )
            same_place = all(step.values.get(name, value) == value for name, value in thing.parents.items())
            return step.resource == own.resource and named and same_place
        for name, operation in resource.operations().items():
            for slot in (
                slot for slot in operation.slots if slot.name == "id" and name in ("read", "delete")
            ):
                if slot.location[0] == "path" and "{id}" in operation.path.partition("?")[0]:
                    path = self._api(own.resource).calls.build(name, thing).request.path.rstrip("/")
                    if re.match(rf"{re.escape(path)}(?:$|[/:])", step.request.path):
                        return True
                elif ACTION in step.fields and {*values_like(step.fields, slot.field)} == {str(thing.id)}:
                    return True
        return False

    # Creates

    def census(self, step: ClientCall) -> Census:
        assert step.resource
        api, name, parents = self._api(step.resource), step.values.get("marker"), self._parents(step)
        ours = {str(own.thing.id) for own in self._own + self._deleted if own.resource == api.name}
        ours |= {made for resource, made in self._former if resource == api.name}
        if api.resource.id is None and api.resource.read and name:
            read = api.owner.read(self._thing(api, name, step))
            if not (read.ok or api.driver.is_gone(read) or read.status == 403):
                raise NoEvidence(f"the owner's look for {api.name} {name} got {read}")
            taken = not api.driver.is_gone(read) and read.ok and name not in ours
            return Census({name} if taken else set(), {name} if taken else set())
        if not api.resource.listing:
            return Census(None, set())
        place = f"{api.name} {sorted(parents.items())}"
        if place not in self._at_first:
            self._at_first[place] = None
            # Some lists insist on a filter.
            with suppress(NoEvidence):
                self._at_first[place] = set(map(str, self._listed(api, "", parents))) - ours
        at_first = self._at_first[place]
        if not name:
            return Census(at_first, set())
        namesakes = set(map(str, self._listed(api, name, parents))) - ours
        return Census(namesakes | (at_first or set()), namesakes)

    def before_create(self, step: ClientCall, census: Census) -> Claim:
        """The claim is under the command's own name for the object, by which a sweep can find it."""
        assert step.resource
        name, parents = step.values.get("marker") or self._driver.markers.new(), self._parents(step)
        self._holdings.claim(step.resource, name, parents).strangers |= census.namesakes
        return self._holdings.open(step.resource, name, parents, "owner")

    def after_create(self, step: ClientCall, census: Census, claim: Claim, answer: Exchange) -> None:
        assert step.resource
        api, name = self._api(step.resource), step.values.get("marker")
        reported = usable_id(answer.select(api.resource.id) if api.resource.id else name) if step.ok else None
        made = [] if reported is None else [reported]
        if not made and name and (step.ok or not answer.status or answer.status >= 500):
            named = api.resource.id is None
            made = (
                [name]
                if named
                else self._listed(api, name, self._parents(step))
                if api.resource.listing
                else []
            )
        if step.ok and not made:
            self.unproven.append(f"{api.name}: the answer to a create did not name its object; check id")
        self._holdings.close_create(claim)
        for each in made:
            if any((own.resource, own.thing.id) == (api.name, each) for own in self._own):
                continue
            if census.ids is None and answer.status != 201:
                self.unproven.append(
                    f"{api.name} {each}: not deleted, since without a list it may not be new"
                )
            elif str(each) not in (census.ids or ()):
                self._adopt(api, claim, self._thing(api, each, step), confirm=step.ok)
                step.made = each
            elif not self.allows(step):
                raise NoEvidence(
                    f"a create was answered with {api.name} {each}, which was there before and may have "
                    "been changed; it is not deleted. Give the command values that no object has"
                )

    def _adopt(self, api: Api, claim: Claim, thing: ObjectHandle, *, confirm: bool) -> None:
        # Deleting as an owner who cannot see the object would get a 404, and pass for a success.
        if confirm and api.resource.read and api.name not in self._seen_by_owner:
            if not api.driver.poll(
                lambda: api.owner.read(thing), lambda read: read.ok, api.target.timeouts.list
            ).ok:
                self.unproven.append(f"{api.name} {thing.id}: not deleted, since the owner cannot read it")
                raise NoEvidence(
                    f"the owner cannot read the {api.name} that the command created: give both the same "
                    "account or, if the command signs a fixed key, put CONFORMANCE_RUN in that key"
                )
            self._seen_by_owner.add(api.name)
        self._holdings.admit(claim, thing.id, "owner", Standing.OURS)
        self._own.append(Own(api.name, thing))

    # Own objects

    def forget(self, own: Own) -> None:
        """The command has deleted it."""
        if own in self._own:
            self._own.remove(own)
            self._deleted.append(own)
        self._holdings.saw_deleted(own.resource, own.thing)

    def change(self, own: Own) -> bool:
        """Update an object behind the command's back, so that the version which it holds is stale."""
        api = self._api(own.resource)
        if not (api.resource.update and api.resource.read):
            return False
        before = api.owner.read(own.thing).version
        return api.owner.update(own.thing, api.edit(own.thing), before).ok and (
            api.owner.read(own.thing).version != before
        )

    def clear(self) -> None:
        """Delete the run's objects, the latest first, since one may lie inside another."""
        scope, owned = self._scope, self._own + self._deleted
        self._scope, self._own, self._deleted = (
            Scope(self._run, Holdings(self._run.inventory), essential=True),
            [],
            [],
        )
        scope.holdings.release(scope.upkeep, scope.holdings.claims[::-1])
        staying = {
            (claim.resource, str(held.id)) for claim in scope.holdings.claims for held in claim.remaining
        }
        self._former |= staying
        for own in owned:
            if (own.resource, str(own.thing.id)) not in staying:
                with suppress(NoEvidence):
                    self._await_absence(Api(scope, own.resource), own.thing)
        self._driver.file([*scope.history, *scope.upkeep])

    def _await_absence(self, api: Api, thing: ObjectHandle) -> None:
        """The next run may use the same name."""
        limits = api.target.timeouts
        if api.resource.read:
            seconds = limits.ready if api.resource.ready else limits.settle
            api.driver.poll(
                lambda: api.owner.read(thing), lambda read: not read.ok or api.driver.is_gone(read), seconds
            )
        if api.resource.listing and api.resource.listing.uses("marker"):
            api.driver.poll(
                lambda: self._listed(api, thing.marker, thing.parents),
                lambda ids: thing.id not in ids or bool(api.resource.gone),
                max(limits.list, api.resource.listing.lag),
            )
        if api.resource.id:
            self._former.add((api.name, str(thing.id)))

    def _api(self, resource: str) -> Api:
        return Api(self._scope, resource)

    def _parents(self, step: ClientCall) -> dict[str, str]:
        return {name: value for name, value in step.values.items() if name in self._driver.target.parents}

    def _thing(self, api: Api, made: str | int, create: ClientCall) -> ObjectHandle:
        parameters = api.parameters()
        named = replace(parameters, marker=create.values.get("marker", parameters.marker))
        return ObjectHandle(made, named, self._parents(create))

    def _listed(self, api: Api, name: str, parents: Mapping[str, Any]) -> list[str | int]:
        """The ids of the objects with this name or, without one, of all."""
        assert api.resource.listing
        parameters = api.driver.parameters(marker=name)
        request = api.calls.list(parameters, parents).request
        if not (first := request if name else listing.unfiltered(request, parameters.marker)):
            raise NoEvidence("the list cannot be read without its filter")
        fetch = partial(api.driver.fetch_page, OWNER)
        ids = (
            listing.item_id(api.resource, item, name)
            for _, items in paging.pages(api.resource.listing, first, fetch, self._driver.sender.base_url)
            for item in items
            if not name or bears_marker(api.driver, item, name)
        )
        return [each for each in ids if each is not None and each != ""]
