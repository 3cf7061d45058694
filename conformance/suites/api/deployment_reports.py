"""Making a write, and reading what it reports of its deployment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from conformance.errors import NoEvidence
from conformance.spec.effects import Effect
from conformance.suites.api import probes

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import ObjectHandle
    from conformance.driver.parameters import Edit, Parameters
    from conformance.driver.responses import Response
    from conformance.history.records import Record


@dataclass(frozen=True)
class Write:
    answer: Response
    thing: ObjectHandle
    edit: Edit | None = None

    def __str__(self) -> str:
        return f"the {self.answer.call.name}"


def deploying_writes(api: Api) -> list[str]:
    operations = (api.calls.operations[name] for name in probes.writes(api))
    return [each.name for each in operations if not (each.effect is Effect.DELETES or each.action)]


def make_write(
    api: Api, kind: str, first: Parameters, thing: ObjectHandle | None, must: str | None = None
) -> Write:
    """With `must`, the write's success is part of the promise, and not only of the set-up."""
    fresh = api.another(first)
    staged = probes.aimed(kind, api, api.owner, thing) if thing and kind != "create" else None
    answer = api.owner.send(staged.call) if staged else api.owner.create(fresh)
    _ = answer.expect_success(f"{must}, the {kind}") if must else answer.require_success()
    return Write(answer, thing, staged.edit) if staged and thing else Write(answer, api.thing(answer, fresh))


def state_of(api: Api, answer: Record) -> str | None:
    rules = api.contract.deployment
    assert rules is not None
    word = answer.exchange.select(rules.status)
    spelt = str(word).lower() if isinstance(word, bool) else str(word)
    return next((state for state, known in rules.words if known == spelt), None)


def failures_in(api: Api, answer: Response) -> list[dict[str, Any]]:
    listed = answer.exchange.select(api.contract.deployment.failures if api.contract.deployment else None)
    return (
        [item if isinstance(item, dict) else {"environment": item} for item in listed]
        if isinstance(listed, list)
        else []
    )


def settled(api: Api, write: Write) -> Response:
    """The write's own report or, while that is pending, a later read's."""
    if state_of(api, write.answer) != "pending":
        return write.answer
    return api.driver.poll(
        lambda: api.owner.read(write.thing).require_success(),
        lambda read: state_of(api, read) != "pending",
        api.target.timeouts.settle,
    )


def require_state(api: Api, answer: Response) -> str:
    state = state_of(api, answer)
    if state is None:
        raise NoEvidence(f"the {answer.call.name} reports no deployment state")
    if state == "pending":
        raise NoEvidence(f"a deployment was still pending after {api.target.timeouts.settle:g} s")
    return state


def healthy(api: Api, first: Parameters) -> ObjectHandle:
    """An object that is deployed everywhere, so that whatever fails later is the control's doing."""
    write = make_write(api, "create", first, None)
    if require_state(api, settled(api, write)) != "synced":
        raise NoEvidence("a deployment is degraded while no environment is switched off")
    return write.thing


def while_down(api: Api, names: Sequence[str]) -> Any:
    return api.control("environment_down", *({"environment": name} for name in names))
