"""What a requirement needs of a target, and what to tell the user when it is missing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from conformance.spec.contract import Contract, RefusalName
    from conformance.spec.target import Resource, Target


@dataclass(frozen=True)
class Subject:
    target: Target
    name: str
    area: str
    has_baseline: bool = False
    may_use_controls: bool = True

    @property
    def resource(self) -> Resource:
        return self.target.resources[self.name]

    @property
    def contract(self) -> Contract:
        return self.target.contract


@dataclass(frozen=True)
class Lack:
    outcome: Literal["untested", "inapplicable"]
    reason: str
    lines: str = ""
    """TOML that is valid at the end of the target file."""


@dataclass(frozen=True)
class Need:
    description: str
    lack: Callable[[Subject], Lack | None]
    rehearsed: str | None = None
    """The operation or caller that must have worked in the rehearsal."""
    control: str | None = None


def applies_if(description: str, holds: Callable[[Subject], object], otherwise: str) -> Need:
    """Without it, the promise is not made or has nothing to apply to."""
    return Need(description, lambda subject: None if holds(subject) else Lack("inapplicable", otherwise))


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

    return Need(f"the {name} operation", lack, rehearsed=name)


def caller(name: str) -> Need:
    role = {
        "peer": "another account that may create",
        "reader": "sees the owner's objects, may not write",
        "outsider": "valid, but sees none of the owner's objects",
    }[name]
    lines = f'[callers.{name}] # {role}\nbearer = "${{{name.upper()}_TOKEN}}"'
    missing = Lack("untested", f"there is no {name} among the callers", lines)
    return Need(
        f"the caller {name}",
        lambda subject: None if name in subject.target.callers else missing,
        rehearsed=name,
    )


def control(name: str) -> Need:
    def lack(subject: Subject) -> Lack | None:
        declared = getattr(subject.target.controls, name)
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
    if name in ("advance_clock", "restart"):
        return f"command = [{script}" + (', "{seconds}"]' if name == "advance_clock" else "]")
    argument = ', "{environment}"' if name.startswith("environment") else ""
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
    if subject.target.callers["owner"].alibaba:
        return None
    lines = '# Under [callers]: owner = { alibaba = { id = "${KEY_ID}", secret = "${KEY_SECRET}" } }'
    return Lack("untested", "the owner does not sign its requests", lines)


READ, LIST, UPDATE, DELETE, REDEPLOY = map(operation, ("read", "list", "update", "delete", "redeploy"))
PEER, READER, OUTSIDER = map(caller, ("peer", "reader", "outsider"))
VERSIONED = Need("a resource that has versions", _lacks_versions)
EDITS = Need("a drawn value in the update that a read shows", _lacks_edits, rehearsed="edits")
ENVIRONMENTS = Need("the names of the environments", _lacks_environments)
SIGNER = Need("an owner that signs", _lacks_signer)
KEYED = applies_if(
    "a contract with idempotency keys",
    lambda s: (
        (s.contract.idempotency.key or s.resource.create.uses("key"))
        and "idempotency" in (s.resource.areas or ["idempotency"])
    ),
    "this resource has no idempotency key",
)
PARENT = applies_if(
    "a parent in the create",
    lambda subject: any(subject.resource.create.uses(name) for name in subject.target.parents),
    "this resource has no parent",
)
