"""Sending one of a resource's references as the outsider, and cleaning up what it makes."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from conformance.authoring.callers import Caller
from conformance.authoring.context import Scope
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.parameters import Parameters
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.history.records import Actor
from conformance.spec.placeholders import fill, template_pattern
from conformance.spec.repertoire import describe


class Reference:
    def __init__(self, scope: Scope, resource: str, index: int) -> None:
        self._scope, self._driver, self.name = scope, scope.run.driver, f"references.{index}"
        self._template = self._driver.target.resources[resource].references[index]
        creates = {each: self._parents_in(each) for each in (resource, *self._driver.target.resources)}
        maker = next((each for each in creates if creates[each] is not None), resource)
        self.parents = creates[maker]
        """Set if it is a resource's create, so that what it makes can be found and deleted as that."""
        self._maker = ResourceDriver(self._driver, maker, scope.history)

    def __str__(self) -> str:
        return f"{self.name} ({self._template.request})"

    def _parents_in(self, resource: str) -> dict[str, Any] | None:
        """Those in place of the target's own under which it is that resource's create, if it is."""
        template, target, named = self._template, self._driver.target, self._driver.named
        create = target.resources[resource].create
        request = fill(template.request, {slot.name: f"{{{slot.name}}}" for slot in template.slots} | named)
        found = re.fullmatch(template_pattern(create.request, lambda _: "([^/]+)"), request)
        # An RPC call is told from another by these.
        own, theirs = ({**(each.query or {}), **(each.form or {})} for each in (template, create))
        if not found or any(
            own.get(name) != value for name, value in theirs.items() if "{" not in str(value)
        ):
            return None
        names = (slot.name for slot in create.slots if slot.location == ("path",))
        given = zip(names, map(unquote, found.groups()), strict=True)
        parents = {
            name: value for name, value in given if name in target.parents and value != str(named[name])
        }
        return None if any("{" in value for value in parents.values()) else parents

    def call(self, mentioned: str | int, fresh: Parameters) -> Call:
        maker = self._maker
        if self.parents is None:
            operation = describe(self.name, self._template, maker.resource, maker.contract)
        else:
            operation = replace(maker.calls.operations["create"], name=self.name, template=self._template)
        call = maker.calls.build(operation, ObjectHandle(mentioned, fresh))
        call = replace(call, thing=None, parents=self.parents or {})
        # As for a probe: it may make an object, which need not have the marker where a create puts it.
        return replace(call, marker=fresh.marker, mangled=True) if call.effect.writes else call

    def send(self, call: Call) -> Response:
        scope = self._scope
        answer = Caller(scope, self._maker, Actor("outsider")).send(call)
        if call.marker and answer.ok:
            scope.holdings.discard(self._maker.name, call.marker, scope.upkeep, call.parents)
        return answer
