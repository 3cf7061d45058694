"""Running one example of one requirement, and cleaning up after it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, Literal

from conformance.authoring.api import Api
from conformance.authoring.context import Site
from conformance.authoring.draws import Draw
from conformance.authoring.outcomes import NoEvidence, NothingToJudge, OutOfBudget, Unaffected, Violation
from conformance.driver.controls import ControlBarrier
from conformance.engine import evidence
from conformance.engine.drawing import Example
from conformance.engine.plan import Task
from conformance.errors import Halted
from conformance.inventory import cleanup
from conformance.report.model import Cause, Finding, LegacyForm

# An example that took this long ran into a time limit, and would again.
SLOW_EXAMPLE_SECONDS = 1.5
GATEWAY_STATUSES = (502, 503, 504)
Watchers = Mapping[str, list[Task]]
"""For each resource, the tasks that judge every answer about it."""


@dataclass
class Attempt:
    outcome: Literal["pass", "violation", "unaffected", "nothing", "inconclusive", "stopped"] = "pass"
    reason: str = ""
    finding: Finding | None = None
    worth_retrying: bool = False
    requests: int = 0
    seconds: float = 0
    notes: list[str] = field(default_factory=list)
    overlaps: list[int] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    legacy: list[LegacyForm] = field(default_factory=list)
    watched: dict[str, Finding] = field(default_factory=dict)
    """Violations of other tasks, by their names."""


class Attempts:
    def __init__(self, site: Site, watchers: Watchers) -> None:
        self._site, self._watchers = site, watchers
        # The same few keys and reasons recur, and redacting is the costliest step of a passing example.
        self._clean = lru_cache(1024)(partial(evidence.clean, site))
        self._already_found: set[str] = set()
        self._causes_seen: set[tuple[str, str, int, str | None]] = set()

    def run(
        self,
        task: Task,
        case: Example,
        example: Example,
        barrier: ControlBarrier | None = None,
        *,
        again: bool = False,
    ) -> Attempt:
        """`again`: an earlier try of this example was inconclusive."""
        api, attempt, started = Api(self._site, task.resource, barrier), Attempt(), time.monotonic()
        try:
            violation = self._play(api, task, case, example, attempt)
            attempt.seconds = time.monotonic() - started
            attempt.worth_retrying = attempt.seconds < SLOW_EXAMPLE_SECONDS or violation is not None
            violation = self._watch(api, task, attempt) or violation
            if violation:
                self._judge(api, violation, {**case, **example}, attempt, again=again)
        finally:
            cleanup.after_example(api)
        attempt.requests, attempt.notes, attempt.overlaps = api.requests, api.notes, api.overlaps
        self._collect_observations(api, attempt)
        return attempt

    def _play(
        self, api: Api, task: Task, case: Example, example: Example, attempt: Attempt
    ) -> AssertionError | None:
        draws = task.requirement.draws
        try:
            api.pause(0)
            bound = {
                name: draws[name].bind(api, value) if isinstance(draws[name], Draw) else value
                for name, value in example.items()
            }
            task.requirement.scenario(api, **case, **bound)
        except AssertionError as violation:
            return violation
        except NothingToJudge as nothing:
            attempt.outcome, attempt.reason = "nothing", self._clean(str(nothing))
        except (Halted, OutOfBudget) as stop:
            attempt.outcome, attempt.reason = "stopped", evidence.clean(self._site, str(stop))
        except Exception as error:
            # A count that could not be made must not hide the wrong answer that came before it.
            if isinstance(error.__context__, Violation) and not error.__suppress_context__:
                return error.__context__
            why = str(error) if isinstance(error, NoEvidence) else f"the requirement crashed: {error!r}"
            self._leave_open(api, why, attempt)
        return None

    def _leave_open(self, api: Api, why: str, attempt: Attempt) -> None:
        attempt.finding = _finding(api, why, api.trail[-1:])
        attempt.outcome, attempt.reason = "inconclusive", attempt.finding.summary

    def _judge(
        self, api: Api, violation: AssertionError, example: Example, attempt: Attempt, *, again: bool
    ) -> None:
        shown = getattr(violation, "shown", ())
        exchanges = [answer.exchange for answer in shown] or list(api.trail)
        summary = str(violation) or "an assertion failed"
        if _may_be_passing_trouble(exchanges) and not (again and _is_healthy(api)):
            self._leave_open(
                api, f"the target was out of service, or a token had expired: {summary}", attempt
            )
            return
        attempt.outcome = "unaffected" if isinstance(violation, Unaffected) else "violation"
        attempt.finding = _finding(api, summary, exchanges, example, api.story)

    def _watch(self, api: Api, task: Task, attempt: Attempt) -> Violation | None:
        """Show every answer to the watchers, and return this task's own violation if there is one."""
        own = None
        for answer in api.answers:
            # Throttling is never a violation, and a lone 502 or 504 is the network's.
            if not answer.status or answer.throttled or answer.status in (502, 504):
                continue
            # A gateway's own refusal is not the API's, and has a requirement of its own.
            if self._site.behind and answer.refused and not self._site.behind(answer.exchange):
                continue
            about = api if answer.subject == api.name else api.sibling(answer.subject)
            for watcher in self._watchers.get(answer.subject, ()):
                try:
                    watcher.requirement.watch(about, answer)  # type: ignore[misc]
                except Violation as violation:
                    if watcher.name == task.name:
                        own = own or violation
                    elif watcher.name not in self._already_found:
                        self._already_found.add(watcher.name)
                        found = _finding(api, str(violation), [each.exchange for each in violation.shown])
                        attempt.watched[watcher.name] = found.model_copy(
                            update={"seen_during": task.requirement.id}
                        )
        return own

    def _collect_observations(self, api: Api, attempt: Attempt) -> None:
        for answer in api.answers:
            seen = (answer.cause or "", answer.subject, answer.status, answer.key)
            if answer.cause and not answer.throttled and seen not in self._causes_seen:
                self._causes_seen.add(seen)
                key = answer.key and self._clean(answer.key, 200)
                attempt.causes.append(
                    Cause(cause=answer.cause, subject=answer.subject, status=answer.status, key=key)
                )
        for form in api.observed:
            fields = [self._clean(name, 200) for name in form["fields"][:100]]
            attempt.legacy.append(LegacyForm.model_validate(form | {"fields": fields}))


def _finding(api: Api, *details: Any) -> Finding:
    """Now that the example's exchanges will be shown, its secrets are looked for in every encoding."""
    for answer in api.answers:
        if answer.call.marker and (
            secret := answer.exchange.select_text(api.target.resources[answer.subject].secret)
        ):
            api.site.redactor.add_secret(secret)
    return evidence.finding(api.site, *details)


def _may_be_passing_trouble(exchanges: list[Any]) -> bool:
    return any(
        "unavailable was on" not in exchange.note
        and not (exchange.at_origin or exchange.relayed)
        and (exchange.status in GATEWAY_STATUSES or (exchange.status == 401 and "(" not in exchange.caller))
        for exchange in exchanges[-1:]
    )


def _is_healthy(api: Api) -> bool:
    try:
        api.tidy()
        return api.owner.create(api.parameters()).ok
    except NoEvidence:
        return False
