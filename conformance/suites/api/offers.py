"""What each optional setting would add to a run, for `conformance check`."""

from collections.abc import Iterator

from conformance.engine.plan import Plan
from conformance.spec.target import Target


def lines(plan: Plan) -> Iterator[str]:
    gains: dict[str, dict[str, None]] = {}
    for setting, gain in _wider(plan.target):
        gains.setdefault(setting, {})[gain] = None
    for task in plan.tasks:
        if task.offers:
            gains.setdefault(" with ".join(task.offers), {})[task.requirement.id] = None
    if gains:
        yield from ("", "Further settings would add to what is judged:")
    for setting, gained in gains.items():
        yield f"  {setting}: {', '.join(gained)}"


def _wider(target: Target) -> Iterator[tuple[str, str]]:
    """The settings that widen a requirement which is judged without them too."""
    if not target.replicas and (target.promises("idempotency") or target.promises("versions")):
        yield "replicas", "repeats, races and conditional writes that cross addresses"
    for name, resource in target.resources.items():
        if target.promises("idempotency", name):
            if any(
                each in resource.operations() and each not in resource.keyed for each in ("update", "delete")
            ):
                yield "a resource's keyed", "the promises about keys, on updates and deletes"
            if not resource.actions:
                yield "a resource's actions", "the same promises on an action such as a debit"
            if not resource.effects:
                yield "a resource's effects", "repeated side effects, such as a second notification"
        if resource.update and not resource.update.merges:
            yield "merges in an update", "partial updates that undo each other, in versions.concurrent"
