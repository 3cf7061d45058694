"""Building a resource's requests from its operations."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from conformance.driver.identifiers import new_key, spelled_key
from conformance.driver.parameters import Edit, Parameters
from conformance.errors import NoEvidence
from conformance.history.messages import Request, in_base64
from conformance.history.records import Purpose
from conformance.spec.contract import Carrier, Contract
from conformance.spec.effects import Effect
from conformance.spec.operations import READING_METHODS, Operation, Parts
from conformance.spec.repertoire import ResourceOperation, describe, repertoire
from conformance.spec.target import Resource

NEW_KEY: Any = object()
_NO_VERSION: Any = object()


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
    maker: str = "owner"

    @property
    def marker(self) -> str:
        return self.parameters.marker


@dataclass(frozen=True)
class Call:
    """A request that any caller can send, with what the suite needs to judge it and clean up after it."""

    name: str
    request: Request
    effect: Effect = Effect.READS
    marker: str | None = None
    """Set if it may make an object."""
    parents: Mapping[str, Any] = field(default_factory=dict)
    thing: ObjectHandle | None = None
    idempotency_key: str | None = None
    mangled: bool = False
    """The body is not the declared one, so what it makes may lack the marker."""
    purpose: Purpose = Purpose.TRIAL
    edit: Edit | None = None
    version: Any = None
    follows_read: bool = False
    """Its version or its body is from a read made as it was built, since the API takes no write without."""

    def with_headers(self, headers: Mapping[str, str]) -> Call:
        return replace(self, request=self.request.with_headers(headers))

    def with_content(self, content: bytes, media_type: str) -> Call:
        return replace(self, request=self.request.with_content(content, media_type), mangled=True)

    def at(self, replica: int) -> Call:
        return replace(self, request=replace(self.request, replica=replica))

    def with_body_of(self, other: Call) -> Call:
        same = {name: getattr(other.request, name) for name in ("json", "form", "multipart", "query")}
        return replace(self, request=replace(self.request, **same), mangled=True)

    def with_method(self, method: str) -> Call:
        effect = Effect.READS if method in READING_METHODS else Effect.UNDECLARED
        return replace(self, name=method, effect=effect, request=replace(self.request, method=method))


class Basis(NamedTuple):
    """What a write takes from a read of its object."""

    version: Any = None
    document: Any = None


class Bases(Protocol):
    def needs_version(self, effect: Effect) -> bool: ...

    def of(self, thing: ObjectHandle) -> Basis: ...


class Calls:
    """The operations of one resource, unsent."""

    def __init__(self, resource: Resource, contract: Contract, named: Mapping[str, Any]) -> None:
        self.operations = repertoire(resource, contract)
        self._resource, self._contract, self._named = resource, contract, named
        self._bases: Bases | None = None

    def based_on(self, bases: Bases) -> Calls:
        """The same, for one who can read what a write must carry."""
        bound = copy.copy(self)
        bound._bases = bases
        return bound

    def build(
        self,
        operation: ResourceOperation | str,
        thing: ObjectHandle,
        *,
        edit: Edit | None = None,
        key: str | None = NEW_KEY,
        version: Any = None,
        replacing: Parts | None = None,
    ) -> Call:
        """Any operation. It takes a new key unless one is given; None sends no key."""
        if isinstance(operation, str):
            if operation not in self.operations:
                raise NoEvidence(f"the resource has no {operation} operation")
            operation = self.operations[operation]
        rules, creates = self._contract.idempotency, operation.effect is Effect.CREATES
        template = operation.template.replacing(replacing) if replacing else operation.template
        if key is NEW_KEY:
            key = new_key(rules) if operation.key_carrier or template.uses("key") else None
        named = {**self._named, **thing.parents, "marker": thing.marker, "id": thing.id}
        named["key"] = key if creates else key or thing.marker
        drawn = edit.drawn if edit and not replacing else thing.parameters.drawn(template)
        request, bases = Request.of(template, named, drawn, self._resource.base64), self._bases
        wants_version = bool(bases and version is None and bases.needs_version(operation.effect))
        sends_back = bool(bases and operation.sends_back and not replacing)
        if bases and (wants_version or sends_back):
            basis = bases.of(thing)
            version = basis.version if wants_version else version
            if sends_back:
                read = in_base64(basis.document, request.encoded)
                request = replace(
                    request, json=_laid_over(without_version(read, operation.version_carrier), request.json)
                )
        version = None if version is _NO_VERSION else version
        if key is not None and operation.key_carrier:
            request = request.carrying(operation.key_carrier, spelled_key(key, rules))
        if version is not None and operation.version_carrier:
            request = request.carrying(operation.version_carrier, version)
        return Call(
            operation.name,
            request,
            operation.effect,
            thing.marker if creates else None,
            thing.parents,
            thing if operation.addresses_object else None,
            key,
            mangled=replacing is not None,
            edit=edit,
            version=version,
            follows_read=wants_version or (sends_back and version is None),
        )

    def create(
        self,
        parameters: Parameters,
        key: str | None = NEW_KEY,
        *,
        parents: Mapping[str, Any] | None = None,
        replacing: Parts | None = None,
    ) -> Call:
        return self.build("create", ObjectHandle("", parameters, parents or {}), key=key, replacing=replacing)

    def read(self, thing: ObjectHandle) -> Call:
        return self.build("read", thing)

    def update(
        self,
        thing: ObjectHandle,
        edit: Edit | None = None,
        version: Any = None,
        *,
        replacing: Parts | None = None,
    ) -> Call:
        return self.build("update", thing, edit=edit, version=version, replacing=replacing)

    def delete(self, thing: ObjectHandle, version: Any = None) -> Call:
        return self.build("delete", thing, version=version)

    def unversioned(self, name: str, thing: ObjectHandle, edit: Edit | None = None) -> Call:
        """An update or a delete without a version, even where one is required."""
        return self.build(name, thing, edit=edit, version=_NO_VERSION)

    def redeploy(self, thing: ObjectHandle) -> Call:
        return self.build("redeploy", thing)

    def anew(self, call: Call) -> Call:
        """The same write to an object as a new operation, under a new key if it takes one."""
        if call.thing and call.follows_read:
            return self.build(call.name, call.thing, edit=call.edit).at(call.request.replica)
        if call.thing is None or call.idempotency_key is None:
            return call
        if carrier := self.operations[call.name].key_carrier:
            key = new_key(self._contract.idempotency)
            request = call.request.carrying(carrier, spelled_key(key, self._contract.idempotency))
            return replace(call, request=request, idempotency_key=key)
        again = self.build(call.name, call.thing, edit=call.edit)
        return self.conditional(again, call.version).at(call.request.replica)

    def list(self, parameters: Parameters, parents: Mapping[str, Any] | None = None) -> Call:
        """The first page."""
        return self.on_collection("list", parameters, parents)

    def on_collection(
        self, name: str, parameters: Parameters, parents: Mapping[str, Any] | None = None
    ) -> Call:
        return self.build(name, ObjectHandle("", parameters, parents or {}))

    def outside_contract(self, name: str, template: Operation, parameters: Parameters) -> Call:
        """A request that is no operation of the resource, such as one to a legacy endpoint."""
        operation = describe(name, template, self._resource, self._contract)
        return replace(
            self.build(operation, ObjectHandle("", parameters)), thing=None, purpose=Purpose.EXEMPT
        )

    def conditional(self, call: Call, version: Any) -> Call:
        if version is None or self._contract.versions is None:
            return call
        request = call.request.carrying(self._contract.versions.send, version)
        return replace(call, request=request, version=version, follows_read=False)


def _laid_over(read: Any, changes: Any) -> Any:
    if not (isinstance(read, dict) and isinstance(changes, dict)):
        return changes
    return read | {name: _laid_over(read.get(name), value) for name, value in changes.items()}


def without_version(document: Any, version: Carrier | None) -> Any:
    """Whether a write carries a version, and which, is for its sender to say."""
    if not (version and version.json_path and isinstance(document, dict)):
        return document
    name, _, rest = version.json_path.partition(".")
    if not rest:
        return {each: value for each, value in document.items() if each != name}
    return (
        document | {name: without_version(document[name], Carrier(json=rest))}
        if name in document
        else document
    )
