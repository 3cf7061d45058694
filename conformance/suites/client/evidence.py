"""What a pass of a judged command rests on."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from conformance.authoring.evidence import Evidence
from conformance.driver.violations import NothingToJudge
from conformance.errors import NoEvidence
from conformance.suites.client.disturbances import main_call, refusals

if TYPE_CHECKING:
    from conformance.suites.client.harness import ClientApi
    from conformance.suites.client.trials import Trial


def in_a_run(description: str, test: Callable[[Trial], object]) -> Evidence:
    return Evidence(description, lambda api: any(map(test, api.judged)))


def applies_only_with(api: ClientApi, evidence: Evidence, otherwise: str) -> None:
    """For conduct that a correct command need never show."""
    if not evidence.found(api):
        raise NothingToJudge(otherwise)


def _heeds_answers(api: ClientApi) -> bool:
    """A command that ignores every answer repeats nothing, and would pass each rule that forbids a repeat."""
    if any(trial.reacted for trial in api.judged):
        return True
    with suppress(NoEvidence):
        main = filter(None, [main_call(api.harness.calls())])
        return any(api.harness.trial(each).reacted for each in refusals(api, "bad_request", main))
    return False


def _had_a_key_accepted(trial: Trial) -> bool:
    return any(step.key and step.writes and step.ok for step in trial.steps)


SERVED = Evidence("the target served the command", lambda api: api.harness.undisturbed().served)
HEEDS = Evidence("the command takes notice of a refusal", _heeds_answers)
DISTURBED = in_a_run("a call of the command was disturbed", lambda trial: trial.reached)
RETRIED = in_a_run("the command retried a disturbed call", lambda trial: trial.retries)
RETRIED_WITH_KEY = in_a_run(
    "the command retried a write under its key",
    lambda trial: trial.hit.key and any(step.key == trial.hit.key for step in trial.retries),
)
FAILED = in_a_run("the command reported a failure", lambda trial: trial.exit_code)
GAVE_UP = in_a_run("the command ended by itself during an outage", lambda trial: trial.exit_code is not None)
KEYS_ACCEPTED = Evidence(
    "a keyed write was accepted in each of two runs",
    lambda api: sum(map(_had_a_key_accepted, api.judged)) > 1,
)
WORDS_CHANGED = Evidence("a message was reworded", lambda api: api.reworded)
