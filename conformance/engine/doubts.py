"""What in an example's history may be the doing of the network or the moment, and not of the API."""

from collections import Counter
from dataclasses import dataclass, field

from conformance.authoring import proofs
from conformance.authoring.api import Api
from conformance.driver.responses import Response
from conformance.history.outcomes import is_outage
from conformance.history.records import OWNER, Purpose, Record, Symptom
from conformance.spec.effects import Effect
from conformance.transport.pacing import retry_after

_TURNED_AWAY = (400, 401, 403, 404)


@dataclass
class Doubts:
    unresolved: list[Record] = field(default_factory=list)
    """The requirement was given these in place of an answer."""
    shaky: list[Record] = field(default_factory=list)
    """These may have written unseen. A read-back settles that for a pass, but not for a violation."""
    symptoms: Counter[Symptom] = field(default_factory=Counter)
    """How often each came, also where the request was then sent again. A 401 to a caller is one too."""
    of_probes: set[Symptom] = field(default_factory=set)
    """Those of them whose request was not accepted in the end."""
    throttled_race: float | None = None
    """Seconds to wait, if a racing request was throttled."""

    @property
    def first(self) -> Record | None:
        return next(iter([*self.unresolved, *self.shaky]), None)


def doubts_in(api: Api) -> Doubts:
    doubts = Doubts()
    suspects = [
        each
        for each in api.scope.history
        if not each.accepted and (each.transient or not each.refused or each.symptom)
    ]
    if not suspects:
        return doubts
    counted = set(api.scope.history.in_play())
    for record in suspects:
        if record.purpose is Purpose.UPKEEP or record.purpose.foresees_failure or record not in counted:
            continue
        if record.in_doubt and not record.raced:
            doubts.unresolved.append(record)
        elif record.may_have_written_twice or (record.in_doubt and record.may_have_written):
            doubts.shaky.append(record)
        if isinstance(record, Response):
            _note_symptom(api, record, doubts)
    return doubts


def _note_symptom(api: Api, response: Response, doubts: Doubts) -> None:
    exchange, symptom = response.exchange, response.symptom
    if response.raced and response.throttled:
        wait = retry_after(exchange.headers.get("retry-after")) or 1
        doubts.throttled_race = min(wait, api.target.timeouts.throttle)
    elif symptom is None:
        return
    elif response.unauthorized:
        if not (response.superseded or response.raced):
            doubts.symptoms[symptom] += 1
    elif response.raced:
        # Only the copies of a create are promised an answer, and even they may be told to come back later.
        if response.effect is Effect.CREATES and not is_outage(exchange, api.contract):
            doubts.symptoms[symptom] = 1
    else:
        doubts.symptoms[symptom] += 1
        last = [
            each for each in api.scope.history if isinstance(each, Response) and each.call is response.call
        ][-1]
        if not last.accepted:
            doubts.of_probes.add(symptom)


def is_outdated(api: Api, renewals: int) -> bool:
    """Whether it read sooner than is now known to be safe, or a token was renewed after it began."""
    driver = api.run.driver
    hasty = any(age < driver.trails[name].lag for name, age in api.scope.history.hastiest.items())
    return hasty or len(driver.renewals) != renewals


def raced_with_lapsed_token(api: Api) -> bool:
    """A racing request is not sent again, so nothing tells an expired token's refusal from the API's."""
    return any(
        isinstance(each, Response)
        and each.raced
        and not each.actor.altered
        and api.caller(each.actor.name).credentials.may_have_lapsed(each.exchange)
        for each in api.scope.history
    )


def rejected_caller(api: Api, *, thorough: bool) -> str | None:
    """One who was turned away in this example, and whose credentials no longer work.

    Not every API says so with a 401, so with `thorough` any refusal that could mean it is looked into.
    """
    turned_away = {
        each.actor.name: each
        for each in api.scope.history
        if isinstance(each, Response)
        and not (each.ok or each.superseded or each.actor.altered or each.purpose is Purpose.STAGED)
        and (each.unauthorized or (thorough and each.status in _TURNED_AWAY))
    }
    mark = api.scope.history.mark()
    try:
        for name, last in sorted(turned_away.items(), key=lambda each: each[0] != OWNER.name):
            if proofs.is_rejected(api.sibling(last.resource), name):
                return name
        return None
    finally:
        api.scope.history.set_aside(mark)
