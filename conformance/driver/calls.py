"""Building a resource's requests from its operations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from conformance.authoring.outcomes import NoEvidence
from conformance.driver.identifiers import new_key, spelled_key
from conformance.history.messages import Request

if TYPE_CHECKING:
    from conformance.driver.parameters import Edit, Parameters
    from conformance.spec.contract import Contract
    from conformance.spec.operations import Operation, Parts
    from conformance.spec.target import Resource

NEW_KEY: Any = object()


@dataclass(eq=False)
class ObjectHandle:
    """An object of this run, or an address at which there is none."""

    id: str | int
    parameters: Parameters
    parents: Mapping[str, Any] = field(default_factory=dict)
    """Values in place of the target's own parents."""
    absent: bool = False
    used: list[Any] = field(default_factory=list)
    """The values that it has been given."""

    @property
    def marker(self) -> str:
        return self.parameters.marker


@dataclass(frozen=True)
class Call:
    """A request that any caller can send, with what the suite needs to clean up after it."""

    name: str
    request: Request
    marker: str | None = None
    """Set if it may make an object."""
    parents: Mapping[str, Any] = field(default_factory=dict)
    thing: ObjectHandle | None = None
    mangled: bool = False
    """The body is not the declared one, so what it makes may lack the marker."""

    def with_headers(self, headers: Mapping[str, str]) -> Call:
        return replace(self, request=self.request.with_headers(headers))

    def with_content(self, content: bytes, media_type: str) -> Call:
        return replace(self, request=self.request.with_content(content, media_type), mangled=True)

    def with_body_of(self, other: Call) -> Call:
        same = {"json": other.request.json, "form": other.request.form, "query": other.request.query}
        return replace(self, request=replace(self.request, **same))

    def with_method(self, method: str) -> Call:
        return replace(self, name=method, request=replace(self.request, method=method))


class Calls:
    def __init__(self, resource: Resource, contract: Contract, named: Mapping[str, Any]) -> None:
        self._resource, self._contract, self._named = resource, contract, named

    def create(
        self,
        parameters: Parameters,
        key: str | None = NEW_KEY,
        *,
        parents: Mapping[str, Any] | None = None,
        replacing: Parts | None = None,
    ) -> Call:
        """With a new key unless one is given; None sends no key."""
        rules, parents = self._contract.idempotency, parents or {}
        operation = self._resource.create.replacing(replacing) if replacing else self._resource.create
        key = new_key(rules) if key is NEW_KEY else key
        named = {**self._named, **parents, "marker": parameters.marker, "key": key}
        request = Request.of(operation, named, parameters.drawn(operation))
        if key is not None and rules.key:
            request = request.carrying(rules.key, spelled_key(key, rules))
        return Call("create", request, parameters.marker, parents, mangled=replacing is not None)

    def read(self, thing: ObjectHandle) -> Call:
        return self.on("read", self._resource.read, thing)

    def update(
        self,
        thing: ObjectHandle,
        edit: Edit | None = None,
        version: Any = None,
        *,
        replacing: Parts | None = None,
    ) -> Call:
        operation = self._resource.update
        if operation and replacing:
            operation, edit = operation.replacing(replacing), None
        return self.conditional(self.on("update", operation, thing, edit), version)

    def delete(self, thing: ObjectHandle) -> Call:
        return self.on("delete", self._resource.delete, thing)

    def redeploy(self, thing: ObjectHandle) -> Call:
        return self.on("redeploy", self._resource.redeploy, thing)

    def list(self, parameters: Parameters, parents: Mapping[str, Any] | None = None) -> Call:
        """The first page."""
        return replace(
            self.on("list", self._resource.listing, ObjectHandle("", parameters, parents or {})), thing=None
        )

    def legacy(self, operation: Operation, parameters: Parameters) -> Call:
        return replace(self.on("legacy", operation, ObjectHandle("", parameters)), thing=None)

    def conditional(self, call: Call, version: Any) -> Call:
        if version is None or self._contract.versions is None:
            return call
        return replace(call, request=call.request.carrying(self._contract.versions.send, version))

    def on(
        self, name: str, operation: Operation | None, thing: ObjectHandle, edit: Edit | None = None
    ) -> Call:
        """Any operation, aimed at one object."""
        if operation is None:
            raise NoEvidence(f"the resource has no {name} operation")
        named = {**self._named, **thing.parents, "marker": thing.marker, "id": thing.id, "key": thing.marker}
        request = Request.of(operation, named, edit.drawn if edit else thing.parameters.drawn(operation))
        rules = self._contract.idempotency
        # Such a POST may count as a create, and must not be refused merely for lacking a key.
        if rules.key and rules.required and operation.method == "POST" and name not in ("read", "list"):
            request = request.carrying(rules.key, spelled_key(new_key(rules), rules))
        return Call(name, request, parents=thing.parents, thing=thing)
