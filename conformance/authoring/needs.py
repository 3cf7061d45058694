"""What a requirement needs of a target, and what to tell the user when it is missing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from conformance.spec.control_kinds import CONTROL_KINDS

if TYPE_CHECKING:
    from conformance.options import Options
    from conformance.spec.contract import Contract, RefusalName
    from conformance.spec.target import Resource, Target


@dataclass(frozen=True)
class Subject:
    target: Target
    name: str
    area: str
    options: Options

    @property
    def resource(self) -> Resource:
        return self.target.resources[self.name]

    @property
    def contract(self) -> Contract:
        return self.target.contract_of(self.name)


@dataclass(frozen=True)
class Lack:
    outcome: Literal["untested", "inapplicable"]
    reason: str
    lines: str = ""
    """TOML that is valid at the end of the target file."""
    offer: str = ""
    """For a setting that is optional: how to declare it, for `conformance check` to suggest."""


@dataclass(frozen=True)
class Need:
    description: str
    lack: Callable[[Subject], Lack | None]
    relies_on: str | None = None
    """The operation or caller that must have worked in the preflight."""
    control: str | None = None


def applies_if(description: str, holds: Callable[[Subject], object], otherwise: str) -> Need:
    """Without it, the promise is not made or has nothing to apply to."""
    return Need(description, lambda subject: None if holds(subject) else Lack("inapplicable", otherwise))


def optional(
    description: str, declared: Callable[[Subject], object], offer: str, relies_on: str | None = None
) -> Need:
    """A setting whose absence is no gap in the target file."""
    lack = Lack("inapplicable", f"the target file does not declare {description}", offer=offer)
    return Need(description, lambda subject: None if declared(subject) else lack, relies_on)


def operation(name: str) -> Need:
    def lack(subject: Subject) -> Lack | None:
        if name in subject.resource.operations():
            return None
        path = subject.resource.create.path.partition("?")[0].rstrip("/")
        example = {
            "read": f'request = "GET {path}/{{id}}"',
            "list": f'request = "GET {path}"\nquery = {{ name = "{{marker}}" }}\nitems = "body.items"',
            "update": f'request = "PUT {path}/{{id}}"\njson = {{ name = "{{marker}}", note = "{{text}}" }}',
            "delete": f'request = "DELETE {path}/{{id}}"',
            "redeploy": f'request = "POST {path}/{{id}}/deploy"',
        }[name]
        table = f'"{subject.name}"' if "." in subject.name or not subject.name.isascii() else subject.name
        return Lack(
            "untested", f"{subject.name} has no {name} operation", f"[resources.{table}.{name}]\n{example}"
        )

    return Need(f"the {name} operation", lack, relies_on=name)


def caller(name: str) -> Need:
    role = {
        "peer": "another account that may create",
        "reader": "sees the owner's objects, may not write",
        "outsider": "valid, but sees none of the owner's objects",
    }[name]
    lines = f'[callers.{name}] # {role}\nbearer = "${{{name.upper()}_TOKEN}}"'
    missing = Lack("untested", f"there is no {name} among the callers", lines)
    elsewhere = Lack("inapplicable", f"the {name} plays no part on this resource")

    def lack(subject: Subject) -> Lack | None:
        if name not in subject.target.callers:
            return missing
        return None if subject.target.has_caller(name, subject.name) else elsewhere

    return Need(f"the caller {name}", lack, relies_on=name)


def control(name: str, *, optional: bool = False) -> Need:
    """Without an `optional` control the requirement is inapplicable, and not untested."""
    if name not in CONTROL_KINDS:
        raise ValueError(f"there is no control {name!r}; there are {', '.join(CONTROL_KINDS)}")

    def lack(subject: Subject) -> Lack | None:
        declared = getattr(subject.target.controls, name)
        if declared is None and optional:
            return Lack("inapplicable", f"there is no {name} control", offer=f"the control {name}")
        if declared is None:
            return Lack(
                "untested", f"there is no {name} control", f"[controls.{name}]\n{_control_lines(name)}"
            )
        affected = getattr(declared, "resources", None)
        if affected is not None and subject.name not in affected:
            return Lack("inapplicable", f"{name} does not affect this resource")
        return None

    return Need(f"the control {name}", lack, control=name)


def _control_lines(name: str) -> str:
    script = f'"./{name.replace("_", "-")}.sh"'
    kind = CONTROL_KINDS[name]
    argument = f', "{{{kind.placeholder}}}"' if kind.placeholder else ""
    if kind.one_shot:
        return f"command = [{script}{argument}]"
    return "\n".join(f'{way} = {{ command = [{script}, "{way}"{argument}] }}' for way in ("on", "off"))


def refusal(name: RefusalName) -> Need:
    return applies_if(
        f"a contract with the refusal {name}",
        lambda subject: name in subject.contract.refusals,
        f"the contract has no refusals.{name}",
    )


def _lacks_versions(subject: Subject) -> Lack | None:
    resources = subject.target.resources
    others = any(
        other.update and subject.target.promises("versions", name) for name, other in resources.items()
    )
    if subject.resource.update is None and subject.resource.areas is None and others:
        return Lack("inapplicable", "this resource has no update, and does not list versions among its areas")
    return None


def _lacks_edits(subject: Subject) -> Lack | None:
    update = subject.resource.update
    if update and not update.drawn:
        lines = f'# In resources.{subject.name}.update, let the suite draw a value: note = "{{text}}"'
        return Lack("untested", f"the update of {subject.name} has no {{text}} or {{integer}}", lines)
    return None


def _lacks_environments(subject: Subject) -> Lack | None:
    if subject.target.deployment.environments:
        return None
    return Lack("untested", "no environments are named", '[deployment]\nenvironments = ["test", "prod"]')


def _lacks_signer(subject: Subject) -> Lack | None:
    if subject.target.callers["owner"].access_key:
        return None
    lines = '# Under [callers]: owner = { alibaba = { id = "${KEY_ID}", secret = "${KEY_SECRET}" } }'
    if subject.contract.extends == "aws":
        lines = lines.replace("alibaba", "aws").replace(" } }", ', region = "…", service = "…" } }')
    return Lack("untested", "the owner does not sign its requests", lines)


READ, LIST, UPDATE, DELETE, REDEPLOY = map(operation, ("read", "list", "update", "delete", "redeploy"))
PEER, READER, OUTSIDER = map(caller, ("peer", "reader", "outsider"))
VERSIONED = Need("a resource that has versions", _lacks_versions)
EDITS = Need("a drawn value in the update that a read shows", _lacks_edits, relies_on="edits")
ENVIRONMENTS = Need("the names of the environments", _lacks_environments)
SIGNER = Need("an owner that signs", _lacks_signer)
KEYED = applies_if(
    "a contract with idempotency keys",
    lambda s: "create" in s.target.keyed_writes(s.name),
    "this resource's create has no idempotency key",
)
KEYED_WRITE = applies_if(
    "a write that takes a key",
    lambda s: s.target.keyed_writes(s.name),
    "this resource has no idempotency key",
)
COUNTABLE = Need(
    "the list operation, for a create", lambda s: None if KEYED.lack(s) else LIST.lack(s), relies_on="list"
)
PARENT = applies_if(
    "a parent in the create",
    lambda subject: any(subject.resource.create.uses(name) for name in subject.target.parents),
    "this resource has no parent",
)
CREDENTIALED = applies_if(
    "an owner with credentials",
    lambda s: not s.target.callers["owner"].anonymous,
    "the owner has no credentials",
)
CORRELATED = applies_if(
    "a contract with correlation ids",
    lambda s: s.contract.errors.correlation,
    "the contract has no errors.correlation",
)
ERROR_KEYS = applies_if(
    "a contract with errors.key", lambda s: s.contract.errors.key, "the contract has no errors.key"
)
ENVELOPED = applies_if(
    "a contract that gives refusals a key, a message or a correlation id",
    lambda s: s.contract.errors.has_envelope,
    "the contract says nothing of a refusal's body",
)
