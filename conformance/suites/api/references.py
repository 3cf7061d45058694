"""Sending one of a resource's references as the outsider, and cleaning up what it makes."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from conformance.driver.calls import Call, ObjectHandle
from conformance.errors import NoEvidence
from conformance.spec.effects import Effect
from conformance.spec.placeholders import fill, template_pattern
from conformance.spec.repertoire import describe
from conformance.suites.api import probes

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response


class Reference:
    def __init__(self, api: Api, name: str) -> None:
        self._api, self._name = api, name
        self._template = api.resource.references[int(name.partition(".")[2])]
        self._parents: dict[str, Any] | None
        # If it is the create of a resource, what it makes can be found and deleted as that.
        creates = ((api.sibling(each), self._parents_in(each)) for each in (api.name, *api.target.resources))
        self._maker, self._parents = next(((at, own) for at, own in creates if own is not None), (api, None))

    def __str__(self) -> str:
        return f"{self._name} ({self._template.request})"

    def _parents_in(self, resource: str) -> dict[str, Any] | None:
        """Those in place of the target's own under which it is that resource's create, if it is."""
        api, create = self._api, self._api.target.resources[resource].create
        named, order = (
            api.run.driver.named,
            [slot.name for slot in create.slots if slot.location == ("path",)],
        )
        stand_ins = {slot.name: f"{{{slot.name}}}" for slot in self._template.slots}
        found = re.fullmatch(
            template_pattern(create.request, lambda _: "([^/]+)"),
            fill(self._template.request, stand_ins | named),
        )
        fixed = {
            name: value
            for name, value in {**(create.query or {}), **(create.form or {})}.items()
            if "{" not in str(value)
        }
        own = {**(self._template.query or {}), **(self._template.form or {})}
        if not found or any(own.get(name) != value for name, value in fixed.items()):
            return None
        given = dict(zip(order, map(unquote, found.groups()), strict=True))
        parents = {name: value for name, value in given.items() if name in api.target.parents}
        if any("{" in value for value in parents.values()):
            return None
        return {name: value for name, value in parents.items() if value != str(named[name])}

    def call(self, mentioned: str | int, fresh: Parameters) -> Call:
        maker, thing = self._maker, ObjectHandle(mentioned, fresh, self._parents or {})
        operation = describe(self._name, self._template, maker.resource, maker.contract)
        if self._parents is not None:
            operation = replace(maker.calls.operations["create"], name=self._name, template=self._template)
        call = replace(
            maker.calls.build(operation, replace(thing, parents={})), thing=None, parents=thing.parents
        )
        # As for a probe: it may make an object, which need not have the marker where a create puts it.
        return replace(call, marker=fresh.marker, mangled=True) if call.effect.writes else call

    def send(self, mentioned: str | int, fresh: Parameters) -> Response:
        return self._send(self.call(mentioned, fresh))

    def _send(self, call: Call) -> Response:
        scope = self._api.scope
        answer = self._maker.outsider.send(call)
        if call.marker and answer.ok:
            scope.holdings.discard(self._maker.name, call.marker, scope.upkeep, call.parents)
        return answer

    def verify(self) -> None:
        """A request that is refused whatever it mentions would find everything alike. Raises NoEvidence."""
        api, fresh = self._api, self._api.parameters()
        absent = api.absent(fresh).id
        nothing = self.send(absent, api.another(fresh))
        if nothing.ok:
            return
        harmless = self._parents is not None or self.call(absent, fresh).effect is Effect.READS
        if harmless and (own := self._own_object(fresh)) is not None:
            if not (answer := self.send(own, api.another(fresh))).ok:
                raise NoEvidence(f"it got {answer} even with the id of an object of the outsider's own")
            return
        call = self.call(absent, api.another(fresh))
        elsewhere = replace(
            call.request, path=f"{call.request.path.rstrip('/')}/{fresh.marker}/{fresh.marker}"
        )
        nowhere = api.outsider.send(Call(self._name, replace(elsewhere, method="GET")))
        answers = [nothing, *([self._send(probes.malformed(call))] if call.request.json is not None else [])]
        if all(each.status == 405 or str(each) == str(nowhere) for each in answers):
            raise NoEvidence(f"it got {nothing}, as an address at which there is nothing does")

    def _own_object(self, fresh: Parameters) -> str | int | None:
        api = self._api
        own = {name: each.outsider for name, each in api.target.parents.items() if each.outsider is not None}
        made = api.outsider.send(api.calls.create(fresh, parents=own | (self._parents or {})))
        if made.ok and made.id is not None:
            thing = ObjectHandle(made.id, fresh, made.call.parents)
            api.wait_until_ready(api.outsider, thing)
            if api.has("read"):
                api.driver.poll(lambda: api.outsider.read(thing).ok, bool, api.target.timeouts.list)
            return made.id
        return None
