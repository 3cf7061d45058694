"""Which operations of a document may be sent, and at what they are aimed."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from conformance.openapi.document import Document, DocumentError
from conformance.openapi.endpoints import Description, Endpoint, describe
from conformance.openapi.naming import named_by
from conformance.openapi.paths import PARAMETER, fits, is_parameter, segments, shared_length
from conformance.openapi.variation import has_closed_inputs
from conformance.spec.consistency import suggestion
from conformance.spec.operations import METHODS, SAFE_METHODS, Operation
from conformance.spec.target import Switch, Target

if TYPE_CHECKING:
    from conformance.authoring.context import RunContext


@dataclass(frozen=True, eq=False)
class Route:
    endpoint: Endpoint
    resource: str
    """Through which it is sent."""
    declared: str | None = None
    """Which of that resource's operations it is."""
    bound: dict[int, str] = field(default_factory=dict)
    """Segments of the path that the target file supplies, as templates, by position."""
    has_envelope: bool = True
    writes: bool = False
    """By its method, by its role in a resource, or because schema.write names it."""
    any_input: bool = False
    """schema.read names it."""


@dataclass(frozen=True)
class _Omission:
    reason: str
    setting: str = ""
    """The setting of [schema] that would send them."""
    condition: str = ""


_UNNAMED_READS = _Omission(
    "the target file does not name them, and a GET can be a command", "read", "for those that only read"
)
_UNNAMED_WRITES = _Omission(
    "they may write, and the target file does not name them", "write", "for those that are safe to send"
)
_SOME_INPUTS = _Omission(
    "they can be commands: the query parameters that a resource leaves out of these reads",
    "read",
    "for those that only read, whatever they are given",
)


def describe_for(target: Target, document: Document) -> Description:
    """Raises DocumentError also if [schema] names an operation that the document lacks."""
    as_written = describe(document)
    description = max(
        as_written.under(target.base_url), as_written, key=lambda each: len(_declared(target, each))
    )
    for setting, entries in target.schema_settings:
        for entry in entries:
            if setting == "write" and entry.lstrip().startswith("*"):
                raise DocumentError(f"schema.write names {entry!r}; spell out the method of each write")
            if not named_by(setting, entry, description.endpoints):
                hint = suggestion(entry, map(str, description.endpoints))
                raise DocumentError(f"it has no operation {entry!r}, which schema.{setting} names{hint}")
    return description


def _precedence(path: str) -> list[tuple[bool, int]]:
    """A router chooses the least: a literal segment goes before a parameter."""
    return [("{" in part, -len(PARAMETER.sub("", part))) for part in segments(path)]


def _endpoint_of(operation: Operation, description: Description) -> Endpoint | None:
    fitting = [
        each
        for each in description.endpoints
        if each.method == operation.method and fits(each.path, operation.path)
    ]
    return min(fitting, key=lambda each: _precedence(each.path), default=None)


def _declared(target: Target, description: Description) -> dict[Endpoint, tuple[str, str]]:
    found: dict[Endpoint, tuple[str, str]] = {}
    for resource_name, resource in target.resources.items():
        for name, operation in resource.operations().items():
            if not name.startswith("probes") and (endpoint := _endpoint_of(operation, description)):
                found.setdefault(endpoint, (resource_name, name))
    return found


def reserved_paths(target: Target) -> Iterator[str]:
    """Of controls, set-up steps and token endpoints, under base_url."""
    actions = [each for step in target.setup for each in (step, step.undo)]
    for _, control in target.controls:
        actions += [control.on, control.off] if isinstance(control, Switch) else [control]
    addresses = [action.path for action in actions if action and action.request]
    addresses += [caller.oauth2.token_url for caller in target.callers.values() if caller.oauth2]
    for address in addresses:
        # A whole address may be the target under another name.
        own = urlsplit(target.base_url).path
        yield address if address.startswith("/") else urlsplit(address).path.removeprefix(own)


class Routing:
    def __init__(self, run: RunContext, description: Description, default_resource: str) -> None:
        self._run, self._target, self._default = run, run.driver.target, default_resource
        self._declared = _declared(self._target, description)
        self._legacy = {_endpoint_of(each, description) for each in self._target.legacy.values()}
        self._reserved = list(reserved_paths(self._target))
        self._named = {
            setting: {each for entry in entries for each in named_by(setting, entry, description.endpoints)}
            for setting, entries in self._target.schema_settings
        }
        self.routes: list[Route] = []
        self._withheld: list[Endpoint] = []
        omissions: dict[_Omission, list[str]] = {}
        for endpoint in description.endpoints:
            route = self._route(endpoint)
            if omission := self._objection(route):
                self._withheld.append(endpoint)
            else:
                self.routes.append(route)
                omission = _SOME_INPUTS if self._has_closed_inputs(route) else None
            if omission:
                omissions.setdefault(omission, []).append(str(endpoint))
        self.unsent = {self._explained(omission, names): names for omission, names in omissions.items()}
        """Operations, by the reason and the line that would send them."""
        if description.unreadable:
            self.unsent["the document describes them wrongly"] = description.unreadable

    def forbids(self, method: str, path: str) -> bool:
        """Whether a generated path is that of an operation which is not sent."""
        excluded = [each.path for each in self._named["exclude"] if each.method == method]
        # Some routers ignore case.
        if any(fits(template.lower(), path.lower()) for template in (*self._reserved, *excluded)):
            return True
        # A generated id may spell a sibling of its route, as "purge" does beside /things/{id}.
        rivals = [
            _precedence(each.path)
            for each in self._withheld
            if each.method == method and fits(each.path.lower(), path.lower())
        ]
        return bool(rivals) and not any(
            route.endpoint.method == method
            and fits(route.endpoint.path.lower(), path.lower())
            and _precedence(route.endpoint.path) <= min(rivals)
            for route in self.routes
        )

    def _objection(self, route: Route) -> _Omission | None:
        endpoint, run = route.endpoint, self._run
        if endpoint in self._named["exclude"]:
            return _Omission("schema.exclude names them")
        if any(fits(path, endpoint.path) or fits(endpoint.path, path) for path in self._reserved):
            return _Omission("controls, set-up steps or log-ins use their paths")
        if endpoint.method not in METHODS:
            return _Omission("their method is not supported")
        if {"create", route.declared} & set(run.driver.capabilities[route.resource].unusable):
            return _Omission("their resource does not work")
        if endpoint in self._named["write"] or route.any_input:
            return None
        if not route.declared:
            return _UNNAMED_WRITES if route.writes else _UNNAMED_READS
        if route.writes and (run.inventory.caps.capped or not self._target.resources[route.resource].delete):
            return _Omission("objects are limited or cannot be deleted", "write", "to send them all the same")
        return None

    def _has_closed_inputs(self, route: Route) -> bool:
        if not route.declared or route.writes or route.any_input:
            return False
        operation = self._target.resources[route.resource].operations()[route.declared]
        return has_closed_inputs(operation, route.endpoint)

    def _explained(self, omission: _Omission, names: list[str]) -> str:
        if not omission.setting:
            return omission.reason
        # A table has each setting once, so the line repeats the entries that the file has.
        entries = [*getattr(self._target.schema_settings, omission.setting), *names]
        line = f"{omission.setting} = {json.dumps(entries, ensure_ascii=False)}".replace("${", "$${")
        return f"{omission.reason}; {omission.condition}, put under [schema] the line {line}"

    def _route(self, endpoint: Endpoint) -> Route:
        target = self._target
        writes = endpoint.method not in SAFE_METHODS or endpoint in self._named["write"]
        if endpoint in self._declared:
            resource, declared = self._declared[endpoint]
            path = target.resources[resource].operations()[declared].path
            writes = writes or self._run.driver.calls[resource].operations[declared].effect.writes
        else:
            (resource, path), declared = self._nearest(endpoint, writes), None
        ours, theirs = segments(endpoint.path), segments(path)
        shared = shared_length(ours, theirs)
        bound = {at: theirs[at] for at in range(shared) if "{" in ours[at]}
        for at, segment in enumerate(ours):
            if is_parameter(segment) and segment[1:-1] in target.parents:
                bound.setdefault(at, segment)
        if not declared and writes and not is_own(bound.get(len(ours) - 1, "")):
            # A write never has a parent itself as its object.
            bound.pop(len(ours) - 1, None)
        belongs = declared or (theirs and shared == len(theirs))
        exempt = endpoint in self._legacy or (belongs and not target.promises("errors", resource))
        uses_resource = declared or any(map(is_own, bound.values()))
        any_input = not writes and endpoint in self._named["read"]
        through = resource if uses_resource else self._default
        return Route(endpoint, through, declared, bound, not exempt, writes, any_input)

    def _nearest(self, endpoint: Endpoint, writes: bool) -> tuple[str, str]:
        """The declared path that has most in common with it. A write prefers an object of the run."""
        ours = segments(endpoint.path)

        def closeness(candidate: tuple[str, str]) -> tuple[bool, int, bool, bool]:
            theirs = segments(candidate[1])
            shared = shared_length(ours, theirs)
            own = any(map(is_own, theirs[:shared]))
            return own and writes, shared, own, shared == len(theirs)

        return max(
            (
                (name, operation.path)
                for name, resource in self._target.resources.items()
                for setting, operation in resource.operations().items()
                if not setting.startswith("probes")
            ),
            key=closeness,
        )


def is_own(segment: str) -> bool:
    """Whether a declared segment names an object of the run."""
    return "{id}" in segment or "{marker}" in segment
