"""Which operations of a document may be sent, and at what they are aimed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from conformance.openapi.document import Document, DocumentError
from conformance.openapi.endpoints import Description, Endpoint, describe
from conformance.openapi.paths import fits, is_parameter, segments, shape, shared_length
from conformance.spec.consistency import suggestion
from conformance.spec.operations import METHODS, SAFE_METHODS, Operation
from conformance.spec.target import Switch, Target

if TYPE_CHECKING:
    from conformance.authoring.context import Site

_WRITES = ("create", "update", "delete", "redeploy")
# Some APIs act on a GET.
_COMMAND = re.compile(
    r"(log|sign)[-_]?(out|off)|(delete|remove|purge|flush|clear|reset|revoke|rotate|restart|reboot|reload"
    r"|shutdown|start|stop|cancel|enable|disable|trigger|execute|run|send|sync|(un|re)?deploy)([-_A-Z].*)?"
)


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

    @property
    def writes(self) -> bool:
        return self.declared in _WRITES or (
            self.endpoint.method not in SAFE_METHODS if self.declared else _may_write(self.endpoint)
        )


def _may_write(endpoint: Endpoint) -> bool:
    return endpoint.method not in SAFE_METHODS or any(map(_COMMAND.fullmatch, segments(endpoint.path)))


def describe_for(target: Target, document: Document) -> Description:
    """Raises DocumentError also if [schema] names an operation that the document lacks."""
    as_written = describe(document)
    description = max(
        as_written.under(target.base_url), as_written, key=lambda each: len(_declared(target, each))
    )
    for setting, names in target.schema_settings:
        for name in names:
            if not any(_names(name, each, patterns=setting == "exclude") for each in description.endpoints):
                hint = suggestion(name, map(str, description.endpoints))
                raise DocumentError(f"it has no operation {name!r}, which schema.{setting} names{hint}")
    return description


def _names(name: str, endpoint: Endpoint, *, patterns: bool) -> bool:
    method, path = [*name.split(None, 1), "", ""][:2]
    if method.upper() != endpoint.method and not (patterns and method == "*"):
        return False
    return any(
        shape(own)[: len(shape(path)) - 1] == shape(path)[:-1]
        if patterns and path.endswith("/*")
        else shape(own) == shape(path)
        for own in (endpoint.path, endpoint.described.path)
    )


def _endpoint_of(operation: Operation, description: Description) -> Endpoint | None:
    """As a router would choose: a literal segment goes before a parameter."""
    fitting = [
        each
        for each in description.endpoints
        if each.method == operation.method and fits(each.path, operation.path)
    ]
    return min(fitting, key=lambda each: ["{" in part for part in segments(each.path)], default=None)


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
    def __init__(self, site: Site, description: Description, default_resource: str) -> None:
        self._site, self._target, self._default = site, site.target, default_resource
        self._declared = _declared(site.target, description)
        self._legacy = {_endpoint_of(each, description) for each in site.target.legacy.values()}
        self._reserved = list(reserved_paths(site.target))
        self._excluded = [
            endpoint
            for endpoint in description.endpoints
            if any(_names(name, endpoint, patterns=True) for name in site.target.schema_settings.exclude)
        ]
        self.routes: list[Route] = []
        self.unsent: dict[str, list[str]] = {}
        """Operations, by the reason."""
        for endpoint in description.endpoints:
            route = self._route(endpoint)
            if why := self._objection(route):
                self.unsent.setdefault(why, []).append(str(endpoint))
            else:
                self.routes.append(route)
        if description.unreadable:
            self.unsent["the document describes them wrongly"] = description.unreadable

    def forbids(self, method: str, path: str) -> bool:
        """Whether a generated path is that of an operation which is never sent."""
        excluded = [each.path for each in self._excluded if each.method == method]
        return any(fits(template, path) for template in (*self._reserved, *excluded))

    def _objection(self, route: Route) -> str | None:
        endpoint, site = route.endpoint, self._site
        listed = any(_names(name, endpoint, patterns=False) for name in self._target.schema_settings.write)
        if endpoint in self._excluded:
            return "schema.exclude names them"
        if any(fits(path, endpoint.path) or fits(endpoint.path, path) for path in self._reserved):
            return "controls, set-up steps or log-ins use their paths"
        if endpoint.method not in METHODS:
            return "their method is not supported"
        if {"create", route.declared} & set(site.profiles[route.resource].faults):
            return "their resource does not work"
        if route.writes and not listed:
            if not route.declared:
                return "they may write, and neither a resource nor schema.write names them"
            if site.budget.capped or not self._target.resources[route.resource].delete:
                return "objects are limited or cannot be deleted, and schema.write does not name them"
        return None

    def _route(self, endpoint: Endpoint) -> Route:
        target = self._target
        if endpoint in self._declared:
            resource, declared = self._declared[endpoint]
            path = target.resources[resource].operations()[declared].path
        else:
            (resource, path), declared = self._nearest(endpoint), None
        ours, theirs = segments(endpoint.path), segments(path)
        shared = shared_length(ours, theirs)
        bound = {at: theirs[at] for at in range(shared) if "{" in ours[at]}
        for at, segment in enumerate(ours):
            if is_parameter(segment) and segment[1:-1] in target.parents:
                bound.setdefault(at, segment)
        if not declared and _may_write(endpoint) and not is_own(bound.get(len(ours) - 1, "")):
            # A write never has a parent itself as its object.
            bound.pop(len(ours) - 1, None)
        belongs = declared or (theirs and shared == len(theirs))
        exempt = endpoint in self._legacy or (belongs and not target.promises("errors", resource))
        uses_resource = declared or any(map(is_own, bound.values()))
        return Route(endpoint, resource if uses_resource else self._default, declared, bound, not exempt)

    def _nearest(self, endpoint: Endpoint) -> tuple[str, str]:
        """The declared path that has most in common with it. A write prefers an object of the run."""
        ours = segments(endpoint.path)

        def closeness(candidate: tuple[str, str]) -> tuple[bool, int, bool, bool]:
            theirs = segments(candidate[1])
            shared = shared_length(ours, theirs)
            own = any(map(is_own, theirs[:shared]))
            return own and _may_write(endpoint), shared, own, shared == len(theirs)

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
