"""Where a write reports its deployment, and in which words."""

import re
from functools import partial
from typing import Any

from conformance.authoring.api import Api
from conformance.discovery.bench import Bench
from conformance.discovery.notes import Notes
from conformance.driver import places
from conformance.driver.likeness import plain
from conformance.spec.contract import Words
from conformance.spec.placeholders import Location

Values = dict[Location, Any]
_STATE = re.compile(r".*(status|state|phase)")
_ABOUT_DEPLOYING = re.compile(r"deploy|sync|rollout|propagat|publish")
_REASONS = ("reason", "error", "message", "detail", "cause")
WATCH_SECONDS = 1


def learn(bench: Bench) -> None:
    notes, api = bench.notes, bench.api()
    controls, environments = api.target.controls, api.target.deployment.environments
    if not (environments and notes.may_promise("deployment") and api.has("read")):
        return

    def reports(control: str | None) -> list[Values]:
        switch = getattr(controls, control) if control else None
        usable = switch and not api.run.options.no_controls and api.name in (switch.resources or [api.name])
        return (bench.experiment(partial(_watch, control)) or []) if usable or not control else []

    healthy, down = reports(None), reports("environment_down")
    if not healthy:
        return
    status = _status_place(healthy[-1], down[-1] if down else {})
    if status is None:
        if down and not notes.given_at("deployment.status"):
            notes.remarks.append(
                f"No answer about {api.name} showed a deployment's state, so none is promised."
            )
        return
    notes.areas["deployment"] = "a write reports its deployment"
    notes.find("deployment.status", places.selector(status), "a write reports its deployment here")
    _note_words(notes, status, healthy, down, reports("environment_slow"))
    _note_failures(notes, status, down[-1] if down else {}, environments[-1])


def _watch(control: str | None, api: Api) -> list[Values]:
    """What a create's answer says, and then each read that says something else, until that has settled."""

    def observe() -> list[Values]:
        created = api.owner.create(first := api.parameters()).require_success()
        thing, seen = api.thing(created, first), [dict(places.body_values(created.exchange))]
        slow = control == "environment_slow"
        for _ in range(0 if slow else 10):
            api.driver.pause(min(WATCH_SECONDS, api.target.timeouts.settle) / 10)
            read = dict(places.body_values(api.owner.read(thing).require_success().exchange))
            seen.append(seen[0] | read if not any(_is_state(at) for at in read) else read)
        return seen

    if control is None:
        return observe()
    with api.control(control, {"environment": api.target.deployment.environments[-1]}):
        return observe()


def _is_state(at: Location) -> bool:
    return all(isinstance(part, str) for part in at) and bool(_STATE.fullmatch(plain(str(at[-1]))))


def _word(value: Any) -> str | None:
    text = str(value).lower() if isinstance(value, bool) else value
    return text if isinstance(text, str) and re.fullmatch(r"[A-Za-z][A-Za-z_ -]{0,40}", text) else None


def _status_place(healthy: Values, down: Values) -> Location | None:
    """Where an outage changes a word or, on a server that never owns up to one, where a name suggests it."""
    fixed = [at for at in healthy if _word(healthy[at]) and all(isinstance(part, str) for part in at)]
    changed = [at for at in fixed if _word(down.get(at)) not in (None, _word(healthy[at]))]
    named = [at for at in fixed if _is_state(at) and _ABOUT_DEPLOYING.search(places.selector(at).lower())]
    return next(iter([*filter(_is_state, changed), *named, *changed]), None)


def _note_words(
    notes: Notes, status: Location, healthy: list[Values], down: list[Values], slow: list[Values]
) -> None:
    """A word stands for one state, so a server that uses one for two is left to fail."""
    synced = _word(healthy[-1].get(status))
    degraded = _word(down[-1].get(status)) if down else None
    early = (_word(each[0].get(status)) for each in (slow, healthy, down) if each)
    pending = next((word for word in early if word not in (None, synced, degraded)), None)
    words = {"synced": synced, "degraded": degraded if degraded != synced else None, "pending": pending}
    seen = {state: word for state, word in words.items() if word}
    usual = dict(Words())
    if any(word in usual.values() and word != usual[state] for state, word in seen.items()):
        seen = {}
    notes.find(
        "deployment.words", seen, f"the words for {', '.join(seen) or 'no state'} were seen", usual=not seen
    )


def _note_failures(notes: Notes, status: Location, down: Values, environment: str) -> None:
    beside = places.selector(status[:-1])
    named = [
        at for at, value in down.items() if value == environment and any(isinstance(part, int) for part in at)
    ]
    for at in sorted(
        named, key=lambda at: (at[: len(status) - 1] != status[:-1], "fail" not in str(at).lower())
    ):
        inside = max(depth for depth, part in enumerate(at) if isinstance(part, int))
        items, siblings = (
            places.selector(at[:inside]),
            [each for each in down if each[: inside + 1] == at[: inside + 1] and each != at],
        )
        if len(at) == inside + 1:
            notes.find("deployment.failures", items, "it named the environment that was down")
            return
        reason = min(
            siblings, key=lambda each: plain(str(each[-1])) not in _REASONS, default=(*at[:-1], "reason")
        )
        # A list of all environments names the failed ones by their having a reason.
        everyone = (
            len({each[inside] for each in down if each[:inside] == at[:inside] and len(each) > inside}) > 1
        )
        own, why = (places.selector(each[inside + 1 :]) for each in (at, reason))
        selector = f"{items}[{f'?{why}' * everyone}].{{environment: {own}, reason: {why}}}"
        notes.find("deployment.failures", selector, "it named the environment that was down")
        return
    saw = "a guess, since no answer named an environment that was down"
    notes.find("deployment.failures", f"{beside}.failures", saw, assumed=True)
