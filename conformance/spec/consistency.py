"""Checks that span several settings of a target file."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from conformance.spec.contract import Carrier
from conformance.spec.control_kinds import CONTROL_KINDS
from conformance.spec.operations import READING_METHODS, Action, NamedAction, Operation
from conformance.spec.placeholders import DRAWN, Slot, leaves, slots
from conformance.spec.target import KEY_AS_ID, Resource, Switch, Target

RESERVED = {"marker", "id", "key", "run", "environment", "seconds", *DRAWN}
TODO = "TODO:"
Problem = tuple[str, str]


def suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def unfinished(document: dict[str, Any]) -> Iterator[Problem]:
    """What a draft has left for the user to fill in."""
    for location, leaf in leaves(document):
        if isinstance(leaf, str) and leaf.startswith(TODO) and location[0] not in ("skip", "waivers"):
            yield ".".join(map(str, location)), f"replace this TODO with{leaf.removeprefix(TODO)}"


def problems(target: Target) -> Iterator[Problem]:
    """Each wrong setting, with what is wrong."""
    if not target.base_url:
        yield "base_url", "this setting is required, unless an app or an address is given for the run"
    for index, address in enumerate(target.replicas):
        if address in (target.base_url, *target.replicas[:index]):
            yield f"replicas.{index}", "this address is given twice; a replica is a further one"
    captured = {"run"}
    for index, step in enumerate(target.setup):
        yield from _action(target, f"setup.{index}", step, captured | set(target.parents))
        captured |= set(step.capture)
        if step.undo:
            yield from _action(target, f"setup.{index}.undo", step.undo, captured | set(target.parents))
        for name in RESERVED & set(step.capture):
            yield f"setup.{index}.capture.{name}", f"{{{name}}} is a built-in placeholder; use another name"
    for name in RESERVED & set(target.parents):
        yield f"parents.{name}", f"{{{name}}} is a built-in placeholder; use another name"
    shared = target.model_dump(include={"parents", "headers"}, mode="json")
    yield from _placeholders("", slots(shared), captured)
    yield from _same_credentials(target)

    known = captured | set(target.parents)
    for name, caller in target.callers.items():
        yield from _placeholders(f"callers.{name}.", slots(caller.credentials), captured | caller.captures)
        if name == "owner" and caller.resources:
            yield "callers.owner.resources", "the owner plays its part on every resource"
        for unknown in set(caller.resources or []) - set(target.resources):
            yield f"callers.{name}.resources", _no_resource(target, unknown)
        if caller.proof:
            yield from _placeholders(f"callers.{name}.proof.", caller.proof.slots, known)
    for name, resource in target.resources.items():
        yield from _resource(target, f"resources.{name}", resource, known)
        yield from _under_contract(target, name)
    for name, operation in target.legacy.items():
        yield from _placeholders(f"legacy.{name}.", operation.slots, known | {"marker", *DRAWN})
        if operation.method not in READING_METHODS and not operation.uses("marker"):
            yield f"legacy.{name}", "a write must name something absent: use {marker} in it"
    for name, control in target.controls:
        given = set(filter(None, [CONTROL_KINDS[name].placeholder]))
        if isinstance(control, Action):
            yield from _action(target, f"controls.{name}", control, known | given)
        elif isinstance(control, Switch):
            yield from _action(target, f"controls.{name}.on", control.on, known | given)
            yield from _action(target, f"controls.{name}.off", control.off, known | given)
            for unknown in set(control.resources or []) - set(target.resources):
                yield f"controls.{name}.resources", _no_resource(target, unknown)
    for index, waiver in enumerate(target.waivers):
        if waiver.resource and waiver.resource not in target.resources:
            yield f"waivers.{index}.resource", _no_resource(target, waiver.resource)
    if target.tls.key and not target.tls.cert:
        yield "tls.key", "a key needs its certificate, in tls.cert"


def _no_resource(target: Target, name: str) -> str:
    return f"there is no resource {name!r}{suggestion(name, target.resources)}"


def _same_credentials(target: Target) -> Iterator[Problem]:
    # One account under two names would be reported as a leak between accounts.
    names = list(target.callers)
    for index, name in enumerate(names):
        for earlier in names[:index]:
            if target.callers[name].credentials == target.callers[earlier].credentials and "owner" in (
                name,
                earlier,
            ):
                yield f"callers.{name}", f"these are the credentials of {earlier}; it must be another account"


def _placeholders(prefix: str, found: list[Slot], known: set[str]) -> Iterator[Problem]:
    for slot in found:
        setting = prefix + ("request" if slot.location == ("path",) else str(slot))
        if slot.name not in known:
            hint = suggestion(slot.name, known) or f"; known here: {', '.join(sorted(known))}"
            yield setting, f"unknown placeholder {{{slot.name}}}{hint}"
        elif problem := slot.problem():
            yield setting, problem


def _action(target: Target, setting: str, action: Action, known: set[str]) -> Iterator[Problem]:
    yield from _placeholders(f"{setting}.", action.slots, known)
    if action.caller and action.caller not in target.callers:
        yield f"{setting}.caller", f"{action.caller} is not under [callers]"


def _resource(target: Target, setting: str, resource: Resource, known: set[str]) -> Iterator[Problem]:
    known = known | {"marker", *DRAWN}
    for name, operation in resource.operations().items():
        extra = {"create": {"key"}, "list": set()}.get(name, {"id"})
        keyed = name in resource.keyed or (isinstance(operation, NamedAction) and operation.keyed)
        if keyed:
            extra.add("key")
        yield from _placeholders(f"{setting}.{name}.", operation.slots, known | extra)
        addressed = operation.uses("id") or operation.uses("marker")
        harmless = name == "list" or (name.startswith("probes") and operation.method in READING_METHODS)
        if name != "create" and not harmless and not addressed:
            yield f"{setting}.{name}", "this must name its object with {id}, or it could touch any other"
        changes = name in ("update", "delete", "redeploy") or isinstance(operation, NamedAction)
        if changes and resource.id and not operation.uses("id"):
            in_address = any(s.name == "marker" and s.location[0] != "json" for s in operation.slots)
            if addressed and not in_address:
                yield f"{setting}.{name}", "this must name its object with {id}, or it could touch any other"
    yield from _side_doors(target, setting, resource, known)
    for name, others in (("invalid", resource.invalid), ("variations", resource.variations)):
        for index, parts in enumerate(others):
            yield from _placeholders(f"{setting}.{name}.{index}.", parts.slots, known | {"key"})
            if not parts.templates:
                yield f"{setting}.{name}.{index}", "give the body, query or headers that differs"
            elif name == "variations" and not resource.create.replacing(parts).uses("marker"):
                yield f"{setting}.{name}.{index}", "a valid create must still hold {marker}"
    if not resource.create.uses("marker"):
        yield f"{setting}.create", "this must hold {marker}, by which the suite knows its own objects"
    if (resource.ready or resource.gone) and not resource.read:
        yield f"{setting}.read", "ready and gone are judged on a read, so read is required"
    if (resource.version or (resource.update and resource.update.sends_back)) and not resource.read:
        yield f"{setting}.read", "version and sends_back go with a read, so read is required"
    if resource.poll:
        yield from _placeholders(f"{setting}.poll.", resource.poll.slots, known - set(DRAWN) | {"operation"})


def _under_contract(target: Target, name: str) -> Iterator[Problem]:
    resource, contract, setting = target.resources[name], target.contract_of(name), f"resources.{name}"
    rules, versions = contract.idempotency, contract.versions
    for area in set(resource.areas or []) - set(contract.areas) - {"schema"}:
        if area in ("versions", "deployment") and not getattr(contract, area):
            yield f"{setting}.areas", f"the contract does not describe {area}"
    for each, operation in resource.operations().items():
        if each in resource.keyed or (isinstance(operation, NamedAction) and operation.keyed):
            yield from _carried(f"{setting}.{each}", operation, resource.key_carrier(operation, contract))
    if resource.update and versions:
        yield from _carried(f"{setting}.update", resource.update, versions.send)
    needed = versions and (versions.required_on_delete or (versions.required and resource.update))
    if needed and not resource.read:
        yield f"{setting}.read", "a version that is required must be read first, so read is required"
    placed = rules.key or any(each.uses("key") for each in resource.operations().values())
    if target.promises("idempotency", name) and not placed:
        yield "contract.idempotency.key", 'say where the key travels, as in { header = "Idempotency-Key" }'
    if resource.id == KEY_AS_ID and not resource.create.uses("key"):
        yield f"{setting}.id", "the id is the key, so the create must place {key}"
    for index, probe in enumerate(resource.probes):
        if not target.has_caller(probe.caller, name):
            yield (
                f"{setting}.probes.{index}.caller",
                f"{probe.caller} is not under [callers] for this resource",
            )


def _side_doors(target: Target, setting: str, resource: Resource, known: set[str]) -> Iterator[Problem]:
    known = known | {"id"}
    for name in ("effects", "searches", "references"):
        for index, operation in enumerate(getattr(resource, name)):
            yield from _placeholders(f"{setting}.{name}.{index}.", operation.slots, known)
            if name == "references" and not operation.uses("id"):
                yield f"{setting}.{name}.{index}", "this must mention the hidden object with {id}"
    if served := resource.served:
        environments = target.deployment.environments
        yield from _placeholders(f"{setting}.served.", served.slots, known - set(DRAWN) | {"environment"})
        if served.uses("environment") and not environments:
            yield "deployment.environments", f"name the environments, which {setting}.served needs"
        elif len(environments) > 1 and not served.uses("environment"):
            yield f"{setting}.served", "there are several environments, so this must hold {environment}"


def _carried(setting: str, operation: Operation, carrier: Carrier | None) -> Iterator[Problem]:
    if carrier and operation.has_body and not operation.has_room_for(carrier):
        place = f"{carrier.form} in a form" if carrier.form else f"{carrier.json_path} in a JSON object"
        yield setting, f"the contract puts {place}, and this body is not one"
