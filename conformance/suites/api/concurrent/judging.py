"""From what a program's steps got to the model's events, and from a contradiction to its telling."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from conformance.driver.violations import Violation
from conformance.errors import NoEvidence
from conformance.suites.api.concurrent import checker, model
from conformance.suites.api.concurrent.checker import Event, Fit
from conformance.suites.api.concurrent.model import Rules, State
from conformance.suites.api.concurrent.player import Played, Player
from conformance.suites.api.concurrent.programs import Kind
from conformance.suites.api.repeats import says_done
from conformance.suites.api.restarting import ACCEPTED_FOR_LATER

if TYPE_CHECKING:
    from conformance.authoring.api import Api

Timed = list[tuple[Played, Event[State]]]


class Judge:
    def __init__(self, api: Api, player: Player, *, revives: bool | None) -> None:
        """`revives` is whether an update may make a deleted object anew. None: find out if it matters."""
        self._api, self._player, self._revives = api, player, revives
        self._initial = State(tuple(sorted(player.initial.items())))

    def settle(self) -> None:
        """After a round: read until some order explains everything, or no lag is an excuse any more."""
        api, player, limits = self._api, self._player, self._api.target.timeouts
        self._expect_order(None)
        slow = any(
            each.intent.kind.deletes or each.response.status == ACCEPTED_FOR_LATER for each in player.played
        )
        seconds = (limits.ready if api.resource.ready else limits.settle) if slow else self._lag
        last = api.driver.poll(
            player.look, lambda read: self._fit(read) is not Fit.NO_ORDER, max(seconds, self._lag)
        )
        self._expect_order(last)
        player.played.append(last)

    @property
    def _lag(self) -> float:
        return 0 if self._api.contract.fresh_reads else self._api.target.timeouts.list

    def _fit(self, last: Played | None) -> Fit:
        def check(*, revives: bool) -> Fit:
            return checker.check([event for _, event in self._events(last, revives=revives)], self._initial)

        fit = check(revives=bool(self._revives))
        if fit is Fit.NO_ORDER and self._revives is None and check(revives=True) is not Fit.NO_ORDER:
            self._revives = self._updates_revive()
            return self._fit(last)
        return fit

    def _updates_revive(self) -> bool:
        api, mark = self._api, self._api.scope.history.mark()
        thing = api.make(api.another(self._player.thing.parameters))
        api.reserve(thing)
        api.remove(thing)
        answer = api.owner.update(thing, api.edit(thing))
        if answer.in_doubt:
            answer.require_success()
        api.scope.history.set_aside(mark)
        return answer.ok

    def _expect_order(self, last: Played | None) -> None:
        fit = self._fit(last)
        if fit is Fit.UNDECIDED:
            raise NoEvidence(f"no order was found, or ruled out, within {checker.MAX_STATES:,} states")
        if fit is Fit.NO_ORDER:
            timed = self._events(last, revives=bool(self._revives))
            raise self._violation([timed[at][0] for at in checker.core([e for _, e in timed], self._initial)])

    def _events(self, last: Played | None, *, revives: bool) -> Timed:
        rules = Rules(self._api.contract.idempotency.completed == "replay", revives)
        # What takes its time must have ended by the last read, which is repeated until it has.
        settled = math.nextafter(last.response.exchange.sent, -math.inf) if last else math.inf
        everything = [*self._player.played, *filter(None, [last])]
        events = ((each, self._event(each, rules, settled, current=each is last)) for each in everything)
        return [(each, event) for each, event in events if event]

    def _event(self, played: Played, rules: Rules, settled: float, *, current: bool) -> Event[State] | None:
        api, intent, response = self._api, played.intent, played.response
        start, end = response.exchange.sent, response.result.answered or math.inf
        if intent.kind is Kind.READ:
            gone = self._player.misses(response)
            # Another caller or address may not have the object yet.
            if not (played.settling or (response.ok and not gone)):
                return None
            seen = None if gone else self._player.seen_in(response)
            return Event(start if current else start - self._lag, end, model.Read(seen), observes=True)
        if intent.kind is Kind.RECREATE:
            same = str(response.id) == str(self._player.thing.id)
            return Event(start, end, model.Recreate(rules, same), observes=True) if response.ok else None
        key = response.idempotency_key if api.promises_key(response.operation) else None
        basis = self._player.seen_in(intent.basis) if intent.basis else None
        write = model.Write(rules, None if intent.kind.deletes else intent.values, basis, key)
        if response.ok:
            slow = intent.kind.deletes or response.status == ACCEPTED_FOR_LATER
            return Event(start, settled if slow else end, write)
        if response.may_have_written:
            return Event(start, math.inf, write, optional=True)
        told_apart = api.capabilities.completed_key or api.contract.refusal("key_completed").key
        if key and told_apart and says_done(api, response) and not api.contract.idempotency.stores_failures:
            return Event(start, settled, model.Done(key), observes=True)
        return None

    def _violation(self, steps: list[Played]) -> Violation:
        told = [f"{each} {self._outcome(each)}" for each in steps]
        self._api.scope.story.extend(f"{line[0].upper()}{line[1:]}." for line in told)
        summary = f"{_harm(steps)}: no order of events explains that {', and that '.join(told)}"
        return Violation(summary, [each.response for each in steps], certain=True, steps=told)

    def _outcome(self, played: Played) -> str:
        response, player = played.response, self._player
        if played.intent.kind is not Kind.READ or not response.ok:
            other = played.intent.kind is Kind.RECREATE and str(response.id) != str(player.thing.id)
            values = ", ".join(f"{_name(place)} = {value}" for place, value in played.intent.values.items())
            return f"({values}) " * bool(values) + f"got {response}" + " with another object" * other
        seen = player.seen_in(response)
        values = ", ".join(
            f"{_name(place)} = {' or '.join(sorted(seen[place])) or 'another value'}" for place in seen
        )
        return f"{'then ' * played.settling}showed {values or 'the object'}"


def _name(place: str) -> str:
    return place.partition(".")[2]


def _harm(steps: list[Played]) -> str:
    accepted = [each for each in steps if each.response.ok and each.intent.kind is not Kind.READ]
    if any(each.intent.repeats or each.intent.kind is Kind.RECREATE for each in accepted):
        return "a key did not take effect exactly once"
    return "a write was lost" if accepted else "an answer shows what never happened"
