"""Which calls of a judged command are disturbed, and how; shared by the requirements of the client area."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence
from conformance.suites.client.trials import CannotStage

if TYPE_CHECKING:
    from conformance.spec.contract import RefusalName
    from conformance.suites.client.harness import ClientApi
    from conformance.suites.client.trials import ClientCall, Disturbance, Trial

FINAL: tuple[RefusalName, ...] = (
    "bad_request",
    "permission_denied",
    "unauthorized",
    "license_expired",
    "module_disabled",
    "api_disabled",
    "not_found",
)
# These mean the same in every API, so no contract needs to list them.
_UNIVERSAL = ("bad_request", "unauthorized")


def trials(api: ClientApi, disturbances: Iterable[Disturbance], otherwise: str) -> Iterator[Trial]:
    """Each run in which the disturbance came about. Unless the caller finds a violation first, this raises
    at the end if a run gave no evidence, or if there was none."""
    doubts, left_out, judged = [], [], 0
    for disturbance in disturbances:
        try:
            trial = api.harness.trial(disturbance)
        except CannotStage as error:
            left_out.append(str(error))
            continue
        except NoEvidence as error:
            doubts.append(str(error))
            continue
        api.scope.borrowed.append(len(trial.steps))
        doubts += filter(None, [trial.trouble])
        if trial.reached:
            judged += 1
            api.judged.append(trial)
            yield trial
    if doubts or (left_out and not judged):
        raise NoEvidence([*doubts, *left_out][0])
    if not judged:
        raise NothingToJudge(otherwise)
    api.scope.notes.extend(
        [f"{judged} disturbed run{'s' * (judged != 1)}", *(f"left out: {why}" for why in left_out)]
    )


def violation(api: ClientApi, trial: Trial, what: str, shown: Iterable[ClientCall]) -> Violation:
    api.scope.story.append(f"At the end {api.harness.ending(trial)}")
    opening = f"after {trial.disturbance}, the command" if trial.disturbance else "the command"
    return Violation(f"{opening} {what}", [api.record(step) for step in dict.fromkeys(shown)], certain=True)


def main_call(calls: list[ClientCall]) -> ClientCall | None:
    return next((call for call in calls if call.writes), calls[0] if calls else None)


def losses(api: ClientApi, calls: Iterable[ClientCall]) -> list[Disturbance]:
    return [api.harness.disturbance("lost", call) for call in calls]


def refusals(api: ClientApi, name: RefusalName, calls: Iterable[ClientCall]) -> list[Disturbance]:
    return [api.harness.disturbance("refusal", call, name) for call in calls]


def outages(api: ClientApi, calls: list[ClientCall]) -> list[Disturbance]:
    """Every call meets the usual status, and the main one each other that the contract allows."""
    main = main_call(api.harness.calls())
    others = api.harness.statuses("unavailable")[1:] if main in calls else []
    rarer = [api.harness.disturbance("refusal", main, "unavailable", status) for status in others if main]
    return refusals(api, "unavailable", calls) + rarer


def setbacks(api: ClientApi, calls: list[ClientCall]) -> list[Disturbance]:
    """What a command may retry."""
    return losses(api, calls) + outages(api, calls)


def lasting_outages(api: ClientApi) -> list[Disturbance]:
    return [api.harness.disturbance("lasting", call, "unavailable") for call in _few(api)]


def outages_with_retry_after(api: ClientApi) -> list[Disturbance]:
    calls = api.harness.calls()
    chosen = calls if api.run.options.depth == "deep" else filter(None, [main_call(calls)])
    return [api.harness.disturbance("retry_after", call, "unavailable") for call in chosen]


def final_refusals(api: ClientApi) -> list[Disturbance]:
    """The main call meets every one, and the other calls two."""
    calls = api.harness.calls()
    named = [name for name in FINAL if name in api.contract.refusals or name in _UNIVERSAL]
    return [
        api.harness.disturbance("refusal", call, name)
        for call in calls
        for name in (named if api.run.options.depth == "deep" or call is main_call(calls) else named[:2])
        # Elsewhere "not found" can be the very answer that the command was asking for.
        if name != "not_found" or call.name == "create"
    ]


def mismatches(api: ClientApi) -> list[Disturbance]:
    contract = api.contract
    busy = api.harness.statuses("key_in_flight") if "key_in_flight" in contract.refusals else []
    told_apart = contract.errors.key or api.harness.statuses("key_mismatch")[0] not in busy
    declared = "key_mismatch" in contract.refusals
    return refusals(api, "key_mismatch", keyed_creates(api)) if declared and told_apart else []


def conflicts(api: ClientApi) -> list[Disturbance]:
    names: tuple[RefusalName, ...] = ("key_completed", "key_in_flight")
    creates = keyed_creates(api)
    return [each for name in names if name in api.contract.refusals for each in refusals(api, name, creates)]


def stale_writes(api: ClientApi) -> list[Disturbance]:
    conditional = [call for call in api.harness.calls() if call.writes and call.version not in (None, "*")]
    return refusals(api, "stale_version", conditional)


def degradations(api: ClientApi) -> list[Disturbance]:
    deployment = api.contract.deployment
    return [
        api.harness.disturbance("degraded", call)
        for call in api.harness.calls()
        if deployment and call.writes and call.ok and call.exchange.select_text(deployment.status)
    ]


def keyed_creates(api: ClientApi) -> list[ClientCall]:
    return [call for call in api.harness.calls() if call.name == "create" and call.key and call.ok]


def _few(api: ClientApi) -> list[ClientCall]:
    """The first call on each route, since these runs wait out every pause of the command."""
    calls = api.harness.calls()
    if api.run.options.depth == "quick":
        return list(filter(None, [main_call(calls)]))
    return list({call.route: call for call in calls[::-1]}.values())[::-1]
