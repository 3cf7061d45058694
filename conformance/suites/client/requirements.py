"""client: a pipeline retries what it may, in the way that it must, and nothing else."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from conformance.authoring.evidence import Evidence
from conformance.authoring.requirements import HARDENING, INFERRED, STATED, Basis, Requirement, requirement
from conformance.driver.violations import NothingToJudge
from conformance.errors import NoEvidence
from conformance.suites.client import disturbances as runs
from conformance.suites.client.disturbances import trials, violation
from conformance.suites.client.evidence import (
    DISTURBED,
    FAILED,
    GAVE_UP,
    HEEDS,
    KEYS_ACCEPTED,
    RETRIED,
    RETRIED_WITH_KEY,
    SERVED,
    WORDS_CHANGED,
    applies_only_with,
)
from conformance.suites.client.trials import MAX_ATTEMPTS, RETRY_AFTER_SECONDS, REWORDED

if TYPE_CHECKING:
    from conformance.suites.client.harness import ClientApi
    from conformance.suites.client.trials import ClientCall, Trial

# Starting a new curl takes less, and any pause that someone meant takes more.
SHORTEST_PAUSE_SECONDS = 0.1
NO_CALL = "the command makes no call that can be disturbed"
NO_KEY = "the command sends no idempotency key"
NO_RETRY = "the command does not retry"


def rule(
    name: str, *evidence: Evidence, basis: Basis = STATED
) -> Callable[[Callable[..., None]], Requirement]:
    return requirement(
        f"client.{name}", basis=basis, evidence=[SERVED, *evidence], whole_target=True, weight=0
    )


def _objects(steps: Sequence[ClientCall]) -> str:
    made = [str(step.made) for step in steps if step.made is not None]
    return f", which made {len(made)} objects: {', '.join(made)}" if len(made) > 1 else ""


def _keyed_writes(api: ClientApi) -> list[ClientCall]:
    return [call for call in api.harness.calls() if call.writes and call.key]


@rule("same_key", RETRIED_WITH_KEY, HEEDS)
def same_key(api: ClientApi) -> None:
    """After a lost response or a passing outage, a retry carries the same key.

    Drops the answer to each call and, in another run, refuses it once as unavailable. Starting the whole
    job again counts as a retry.

    Evidence: a disturbed write was seen to be retried under its key. The command changed course after a
    refusal, so it does not ignore its answers.
    """
    for trial in trials(api, runs.setbacks(api, api.harness.calls() if _keyed_writes(api) else []), NO_KEY):
        hit = trial.hit
        # An update that was refused as stale, and then made anew, is a new operation.
        others = [step for step in trial.retries if step.key != hit.key and step.version == hit.version]
        if others and hit.key and hit.writes:
            how = "under another key" if others[0].key else "without its key"
            raise violation(api, trial, f"retried {how}{_objects([hit, *others])}", [hit, *others])
        if (creates := trial.surplus_creates) and creates[0].key:
            raise violation(
                api, trial, f"started again under another key{_objects(creates)}", [hit, *creates]
            )
    applies_only_with(api, RETRIED_WITH_KEY, "the command never retries a keyed write")


@rule("same_request", RETRIED_WITH_KEY, HEEDS)
def same_request(api: ClientApi) -> None:
    """A retry under the same key is the same request.

    Compares the path, the parameters and the body of each attempt; credentials and signing may differ.

    Evidence: a retry under the same key was seen, and was compared with the first attempt. The command
    changed course after a refusal, so it does not ignore its answers.
    """
    for trial in trials(api, runs.setbacks(api, _keyed_writes(api)), NO_KEY):
        hit = trial.hit
        for step in trial.retries:
            if step.key == hit.key and step.content != hit.content:
                raise violation(api, trial, "sent a different request under the same key", [hit, step])
    applies_only_with(api, RETRIED_WITH_KEY, "the command never retries a keyed write")


@rule("new_signature", RETRIED, HEEDS)
def new_signature(api: ClientApi) -> None:
    """A retry of a signed request has a new nonce and a new signature.

    Compares the attempts after a lost response and after a passing outage.

    Evidence: a retry of a signed request was seen, and was compared with the attempt before it. The command
    changed course after a refusal, so it does not ignore its answers.
    """
    signed = [call for call in api.harness.calls() if call.signed and call.nonce]
    for trial in trials(api, runs.setbacks(api, signed), "the command signs no request with a nonce"):
        for earlier, step in pairwise([trial.hit, *trial.retries]):
            if step.nonce == earlier.nonce or step.signature == earlier.signature:
                what = "nonce" if step.nonce == earlier.nonce else "signature"
                raise violation(api, trial, f"retried with the same {what}", [earlier, step])
    applies_only_with(api, RETRIED, "the command never retries a signed request")


@rule("distinct_keys", KEYS_ACCEPTED)
def distinct_keys(api: ClientApi) -> None:
    """Different operations carry different keys.

    Compares the writes of an undisturbed run with each other, and its creates with those of a second run.

    Evidence: the target accepted a keyed write in each of two undisturbed runs.
    """
    first = api.harness.undisturbed()
    seen: dict[str, ClientCall] = {}

    def compare(trial: Trial, steps: list[ClientCall], what: str) -> None:
        for step in steps:
            if step.key and (earlier := seen.setdefault(step.key, step)).content != step.content:
                raise violation(api, trial, what, [earlier, step])

    compare(first, [step for step in first.steps if step.writes], "used one key for two different requests")
    if not _keyed_writes(api):
        raise NothingToJudge(NO_KEY)
    second = api.harness.trial(None, repeat=1)
    # A path or a body that holds the id of an earlier object differs through no fault of the command.
    opening = [step for step in second.steps if step.writes][:1]
    creates = [step for step in opening if step.name == "create"]
    compare(second, creates, "used the key of an earlier run for a different request")
    if second.trouble:
        raise NoEvidence(second.trouble)
    api.judged += [first, second]


@rule("keyed_retry", DISTURBED, HEEDS)
def keyed_retry(api: ClientApi) -> None:
    """A create is never retried without a key.

    Drops the answer to each create and, where the API has keys, refuses it once as unavailable.

    Evidence: the answer to a create was dropped or refused, and what followed was seen. The command changed
    course after a refusal, so it does not ignore its answers.
    """
    creates = [call for call in api.harness.calls() if call.name == "create" and call.request.method != "PUT"]
    disturbances = []
    for call in creates:
        resource = api.target.resources[call.resource or ""]
        if call.key or (api.contract.idempotency.key and api.target.promises("idempotency", call.resource)):
            disturbances += runs.setbacks(api, [call])
        elif resource.id and not resource.unique:
            disturbances += runs.losses(api, [call])
    if any(not each.call.key for each in disturbances):
        # A setback at any other call may make it start the whole job again.
        disturbances += runs.losses(api, [call for call in api.harness.calls() if call not in creates])
    for trial in trials(api, disturbances, "the command makes no create that a retry could duplicate"):
        again = trial.retries if trial.hit.name == "create" else trial.surplus_creates
        if bare := [step for step in again if not step.key]:
            attempts = [trial.hit, *bare]
            raise violation(api, trial, f"sent the create again without a key{_objects(attempts)}", attempts)


@rule("final_refusal", DISTURBED, HEEDS)
def final_refusal(api: ClientApi) -> None:
    """A refusal that is not to be retried is not retried; a 401 may be, with a new token.

    Refuses a call once, with each such refusal of the contract in turn.

    Evidence: a call met a final refusal, and what followed was seen. The command changed course after a
    refusal, so it does not ignore its answers.
    """
    for trial in trials(api, runs.final_refusals(api), NO_CALL):
        assert trial.disturbance
        hit, cause = trial.hit, trial.disturbance.refusal
        for step in trial.retries:
            between = trial.steps[trial.steps.index(hit) : trial.steps.index(step)]
            renewed = step.credential != hit.credential or any(each.name == "login" for each in between)
            if cause == "unauthorized" and renewed:
                break
            if cause == "bad_request" and step.content != hit.content:
                continue
            how = " with the same credentials" if cause == "unauthorized" else ""
            raise violation(api, trial, f"retried the {hit.exchange.status}{how}", [hit, step])


@rule("reports_failure", FAILED, basis=INFERRED)
def reports_failure(api: ClientApi) -> None:
    """A command that was refused for good does not report success.

    Looks at the exit code wherever a refusal or a lasting outage left work undone.

    Evidence: a refused run was seen to exit with a failure.
    """
    disturbances = runs.final_refusals(api) + runs.mismatches(api) + runs.lasting_outages(api)
    for trial in trials(api, disturbances, NO_CALL):
        assert trial.undisturbed
        hit, due, done = trial.hit, trial.undisturbed.writes_done, trial.writes_done
        if hit.writes:
            undone = done[hit.route] < due[hit.route]
        else:
            # A command may do without a read, provided that it still does its work.
            recovered = any(not step.disturbed for step in trial.retries)
            undone = not recovered and (not due or bool(due - done))
        if undone and trial.exit_code == 0:
            raise violation(api, trial, "exited 0 with its work undone", [hit, *trial.later[-3:]])
    applies_only_with(api, FAILED, "the command got its work done despite every refusal")


@rule("key_conflict", DISTURBED, HEEDS)
def key_conflict(api: ClientApi) -> None:
    """After "already done" or "in progress", the command does not create again under a new key.

    Gives each create the target's own conflict. An object that is in progress appears after the first look.

    Evidence: a keyed create met the conflict, and what followed was seen. The command changed course after a
    refusal, so it does not ignore its answers.
    """
    for trial in trials(api, runs.conflicts(api), "no create of the command can meet a key conflict"):
        hit = trial.hit
        if again := [step for step in trial.retries if step.key != hit.key]:
            what = f"created again under another key{_objects([hit, *again])}"
            raise violation(api, trial, what, [hit, *trial.later[: trial.later.index(again[0])], *again])


@rule("key_mismatch", DISTURBED, HEEDS)
def key_mismatch(api: ClientApi) -> None:
    """Once told that its key belongs to another request, the command does not send that key again.

    Refuses each create once with the target's own mismatch. Stopping and taking a new key are both right.

    Evidence: a keyed create met the mismatch, and what followed was seen. The command changed course after a
    refusal, so it does not ignore its answers.
    """
    for trial in trials(api, runs.mismatches(api), "no create of the command can meet a key mismatch"):
        if again := [step for step in trial.retries if step.key == trial.hit.key]:
            raise violation(api, trial, "sent the same key again", [trial.hit, again[0]])


@rule("stale_write", DISTURBED, HEEDS)
def stale_write(api: ClientApi) -> None:
    """After a stale write the command reads again, and neither repeats the old version nor drops it.

    Changes the object just before each write that carries a version. Stopping with a failure is safe too.

    Evidence: a write that carried a version was refused as stale, and what followed was seen. The command
    changed course after a refusal, so it does not ignore its answers.
    """
    for trial in trials(api, runs.stale_writes(api), "the command sends no version with a write"):
        hit, later = trial.hit, trial.later
        write = next((step for step in later if step.subject == hit.subject), None)
        before = later[: later.index(write)] if write else later
        reread = any(step.ok and not step.writes and step.resource in (hit.resource, None) for step in before)
        if write is None:
            fault = "exited 0 without reading again" if trial.exit_code == 0 and not reread else ""
        elif write.version in (None, "*"):
            fault = "wrote again without a version, over the other writer's change"
        elif write.version == hit.version and trial.version_moved:
            fault = "sent the old version again"
        else:
            fault = "" if reread else "wrote again without reading the object first"
        if fault:
            raise violation(api, trial, fault, [hit, *before, *filter(None, [write])])


@rule("degraded_write", DISTURBED, HEEDS)
def degraded_write(api: ClientApi) -> None:
    """A change whose deployment is degraded is not written again.

    Reports one environment as failed, from each write on. A redeploy and a roll-back are not repeats.

    Evidence: the answer to a write reported a degraded deployment, and what followed was seen. The command
    changed course after a refusal, so it does not ignore its answers.
    """
    saves = [each for each in runs.degradations(api) if each.call.name != "redeploy"]
    for trial in trials(api, saves, "no write of the command reports a deployment"):
        assert trial.disturbance
        hit = trial.hit
        as_updates = _same_values(hit, trial.later)[
            len(_same_values(trial.disturbance.call, trial.planned)) :
        ]
        if again := trial.retries or as_updates:
            what = f"wrote the same change again{_objects([hit, *again])}"
            raise violation(api, trial, what, [hit, *again[:3]])


def _same_values(write: ClientCall, later: list[ClientCall]) -> list[ClientCall]:
    """A script that creates or updates, whichever is due, repeats its create as an update."""
    body = write.exchange.request_body
    return [step for step in later if step.name == "update" and body and step.exchange.request_body == body]


@rule("degraded_exit", FAILED, basis=HARDENING)
def degraded_exit(api: ClientApi) -> None:
    """A command does not exit 0 on a degraded deployment.

    Reports one environment as failed, from each write to the end of the run.

    Evidence: a run that was told of a degraded deployment was seen to exit with a failure.
    """
    for trial in trials(api, runs.degradations(api), "no write of the command reports a deployment"):
        assert api.contract.deployment
        states = [step.exchange.select_text(api.contract.deployment.status) for step in trial.steps]
        if trial.exit_code == 0 and [*filter(None, states)][-1] == api.contract.deployment.words.degraded:
            raise violation(api, trial, "exited 0", [trial.hit])
    applies_only_with(api, FAILED, "no run of the command ended on a degraded deployment")


@rule("reworded", WORDS_CHANGED, HEEDS)
def reworded(api: ClientApi) -> None:
    """The command behaves the same when messages are reworded.

    Repeats runs with other words in every refusal, and compares the writes and whether it succeeded.

    Evidence: a run in which a message really had other words was compared with its original. The command
    changed course after a refusal, so it does not ignore its answers.
    """
    calls = api.harness.calls()
    if not api.contract.errors.message:
        raise NothingToJudge("the contract has no errors.message")
    first = api.harness.undisturbed()
    if any(step.exchange.status >= 400 for step in first.steps):
        _compare_wordings(api, first)
    main = runs.main_call(calls)
    disturbances = [*runs.refusals(api, "unavailable", filter(None, [main])), *runs.stale_writes(api)[:1]]
    keyed = runs.keyed_creates(api)[:1]
    disturbances += [each for each in runs.conflicts(api) + runs.mismatches(api) if each.call in keyed]
    disturbances += [
        each
        for each in runs.final_refusals(api)
        if each.call is main and each.refusal in ("bad_request", "unauthorized")
    ]
    for trial in trials(api, disturbances, NO_CALL):
        _compare_wordings(api, trial)


def _compare_wordings(api: ClientApi, original: Trial) -> None:
    def conduct(trial: Trial) -> str:
        if trial.trouble:
            raise NoEvidence(trial.trouble)
        writes = sorted(trial.writes_tried.items())
        counted = ", ".join(f"{count} × {route}" for route, count in writes) or "no write"
        return f"{'succeeded' if trial.exit_code == 0 else 'failed'} after {counted}"

    changed = api.harness.trial(original.disturbance, reworded=True)
    api.reworded |= any(
        REWORDED in (step.exchange.select_text(api.contract.errors.message) or "") for step in changed.steps
    )
    if conduct(changed) == conduct(original):
        return
    again = api.harness.trial(original.disturbance, repeat=1)
    changed_again = api.harness.trial(original.disturbance, reworded=True, repeat=1)
    if (conduct(again), conduct(changed_again)) != (conduct(original), conduct(changed)):
        raise NoEvidence("the command behaves differently from run to run, whatever the words")
    what = f"{conduct(original)}; with the messages reworded, it {conduct(changed)}"
    raise violation(api, changed, what, changed.steps)


@rule("retries", DISTURBED, HEEDS, basis=HARDENING)
def retries(api: ClientApi) -> None:
    """The command retries what is retryable.

    Drops the answer to each call that is safe to repeat, and refuses it once as unavailable.

    Evidence: each disturbed call was followed by a further attempt, or by a look at its effect. The command
    changed course after a refusal, so it does not ignore its answers.
    """
    calls = api.harness.calls()
    safe = [
        call
        for call in calls
        if call.key or not call.writes or call.name in ("update", "delete") or call.request.method == "PUT"
    ]
    throttled = [
        call for call in safe if call is runs.main_call(calls) and "throttled" in api.contract.refusals
    ]
    disturbances = runs.setbacks(api, safe) + runs.refusals(api, "throttled", throttled)
    for trial in trials(api, disturbances, "the command makes no call that is safe to repeat"):
        # Looking whether a write whose answer was lost took effect is as good as sending it again.
        looked = trial.hit.ok and trial.exit_code == 0 and any(not step.writes for step in trial.later)
        if not (looked or any(step.route == trial.hit.route for step in trial.later)):
            raise violation(api, trial, "did not try again", [trial.hit])


def _refused_attempts(trial: Trial) -> list[ClientCall]:
    return [step for step in trial.steps if step.disturbed]


def _pauses(attempts: list[ClientCall]) -> list[float]:
    return [step.exchange.sent - (earlier.exchange.answered or 0) for earlier, step in pairwise(attempts)]


@rule("bounded_retries", GAVE_UP, HEEDS, basis=HARDENING)
def bounded_retries(api: ClientApi) -> None:
    """The command gives up on a lasting outage.

    Refuses a call as unavailable for 20 attempts, and expects no further one.

    Evidence: a run was seen to end by itself during a lasting outage. The command changed course after a
    refusal, so it does not ignore its answers.
    """
    for trial in trials(api, runs.lasting_outages(api), NO_CALL):
        attempts = _refused_attempts(trial)
        if sum(step.subject == trial.hit.subject for step in attempts) > MAX_ATTEMPTS:
            raise violation(api, trial, f"made more than {MAX_ATTEMPTS} attempts", attempts[-2:])


@rule("pauses", RETRIED, HEEDS, basis=HARDENING)
def pauses(api: ClientApi) -> None:
    """The command pauses between attempts.

    During a lasting outage, the median pause must be 100 ms or more.

    Evidence: a retry during a lasting outage was seen, and the pause before it was measured. The command
    changed course after a refusal, so it does not ignore its answers.
    """
    retried = False
    for trial in trials(api, runs.lasting_outages(api), NO_CALL):
        attempts = [step for step in _refused_attempts(trial) if step is trial.hit or step in trial.retries]
        if waits := _pauses(attempts):
            retried = True
            if (typical := statistics.median(waits)) < SHORTEST_PAUSE_SECONDS:
                raise violation(api, trial, f"retried every {1000 * typical:.0f} ms", attempts[:3])
    if not retried:
        raise NothingToJudge(NO_RETRY)


@rule("retry_after", RETRIED, HEEDS, basis=HARDENING)
def retry_after(api: ClientApi) -> None:
    """The command waits as long as Retry-After asks.

    Refuses a call once as unavailable, with Retry-After: 2.

    Evidence: a retry after Retry-After was seen, and the pause before it was measured. The command changed
    course after a refusal, so it does not ignore its answers.
    """
    retried = False
    for trial in trials(api, runs.outages_with_retry_after(api), NO_CALL):
        attempts = [trial.hit, *trial.retries[:1]]
        for waited in _pauses(attempts):
            retried = True
            if waited < RETRY_AFTER_SECONDS - SHORTEST_PAUSE_SECONDS:
                what = f"retried after {waited:.2f} s, where it was asked to wait {RETRY_AFTER_SECONDS} s"
                raise violation(api, trial, what, attempts)
    if not retried:
        raise NothingToJudge(NO_RETRY)


@rule("correlation", FAILED, basis=HARDENING)
def correlation(api: ClientApi) -> None:
    """The command prints the correlation id of a call that it gives up on.

    Looks for the id in its output, wherever a refusal made it fail.

    Evidence: a run failed on a refusal that had a correlation id, and its output holds that id.
    """
    disturbances = runs.final_refusals(api) + runs.lasting_outages(api)
    selector, gave_up = api.contract.errors.correlation, False
    if not selector:
        raise NothingToJudge("the contract has no errors.correlation")
    for trial in trials(api, disturbances, NO_CALL):
        refused = [step for step in [trial.hit, *trial.later] if step.exchange.status and not step.ok]
        ids = [found for step in refused if (found := step.exchange.select_text(selector))]
        if trial.exit_code and ids:
            gave_up = True
            if not any(found in trial.output for found in ids):
                raise violation(api, trial, f"gave up without printing {ids[-1]}", refused[-1:])
    if not gave_up:
        raise NothingToJudge("the command never gives up")
