"""All that can be done to one resource, as data, so that a promise is written once for all of it."""

from dataclasses import dataclass

from conformance.spec.contract import Carrier, Contract
from conformance.spec.effects import Effect
from conformance.spec.operations import READING_METHODS, NamedAction, Operation, UpdateOperation
from conformance.spec.target import Resource

_EFFECTS = {
    "create": Effect.CREATES,
    "read": Effect.READS,
    "version": Effect.READS,
    "list": Effect.LISTS,
    "update": Effect.UPDATES,
    "redeploy": Effect.ACTS,
    "actions": Effect.ACTS,
    "delete": Effect.DELETES,
}


@dataclass(frozen=True, eq=False)
class ResourceOperation:
    """An operation of the target file, with what the contract adds to it."""

    name: str
    template: Operation
    effect: Effect
    succeeds: bool = True
    """False for a probe, which is declared in order to be refused."""
    key_carrier: Carrier | None = None
    """Where it takes an idempotency key."""
    version_carrier: Carrier | None = None
    complete_when: str | None = None
    """A selector that is true of a read once the work is done. Without one, the response says so."""
    observed_by: str | None = None
    """The operation through which its effect is seen."""

    @property
    def addresses_object(self) -> bool:
        return self.effect not in (Effect.CREATES, Effect.LISTS)

    @property
    def action(self) -> NamedAction | None:
        """Set for one of the user's own actions, which an object may allow only once."""
        return self.template if isinstance(self.template, NamedAction) else None

    @property
    def sends_back(self) -> bool:
        return isinstance(self.template, UpdateOperation) and self.template.sends_back is not None

    @property
    def changes_state(self) -> bool:
        """Whether it is one of the resource's own writes."""
        return self.observed_by is not None


def repertoire(resource: Resource, contract: Contract) -> dict[str, ResourceOperation]:
    return {
        name: describe(name, template, resource, contract) for name, template in resource.operations().items()
    }


def describe(name: str, template: Operation, resource: Resource, contract: Contract) -> ResourceOperation:
    unnamed = Effect.READS if template.method in READING_METHODS else Effect.UNDECLARED
    effect, rules = _EFFECTS.get(name.partition(".")[0], unnamed), contract.idempotency
    if isinstance(template, NamedAction):
        keyed = template.keyed
    else:
        # Any other POST may count as a create, and must not be refused merely for lacking a key.
        demanded = effect.writes and rules.required and template.method == "POST" and name != "create"
        keyed = name in resource.keyed or demanded
    versioned = contract.versions if effect in (Effect.UPDATES, Effect.DELETES) else None
    own_write = effect.writes and effect is not Effect.UNDECLARED
    return ResourceOperation(
        name,
        template,
        effect,
        succeeds=not any(template is probe for probe in resource.probes),
        key_carrier=resource.key_carrier(template, contract) if keyed else None,
        version_carrier=versioned.send if versioned else None,
        complete_when={Effect.CREATES: resource.ready, Effect.DELETES: resource.gone}.get(effect),
        observed_by=("list" if effect is Effect.CREATES else "read") if own_write else None,
    )
