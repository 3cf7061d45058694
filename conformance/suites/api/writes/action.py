"""A keyed action, whose effect is a value in the object's read."""

from __future__ import annotations

import time
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from conformance.driver.margins import LAG_MARGIN
from conformance.driver.violations import Violation
from conformance.errors import Disturbed
from conformance.suites.api.writes.base import ObjectWrite

# What one action adds is taken as known once so many others have agreed on it.
TWINS = 12


class Action(ObjectWrite):
    def prepare(self) -> None:
        super().prepare()
        action = self.api.calls.operations[self.name].action
        self.selector = action.effect if action else None
        self.delay = self.api.capabilities.effects.get(self.name, 0)
        """How long its effect was seen to take to show."""
        self._before = self._after = self.value()

    def follow(self, other: str) -> None:
        """Let another action on its object use its key first."""
        api = self.api
        self.caller.send(api.calls.build(other, self.thing, key=self.key)).require_success()
        api.driver.pause(api.capabilities.effects.get(other, 0) * LAG_MARGIN)
        self._before = self._after = self.value()

    def value(self) -> Any:
        return self.read().require_success().exchange.select(self.selector)

    def has_taken_effect(self, *, patiently: bool = True) -> bool:
        if self.selector is None:
            # Only its traces tell, and they are counted apart.
            return patiently or any(each.ok for each in self.sent())
        began, looks = time.monotonic(), list[float]()

        def look() -> Any:
            looks.append(time.monotonic() - began)
            return self.value()

        value = self.api.driver.poll(look, lambda value: value != self._before, self.patience(patiently))
        if value != self._before:
            self.delay = max(self.delay, looks[-1] if looks[1:] else 0)
            self._after = self._after if self.armed else value
        return bool(value != self._before)

    def shows_second_effect(self, *, patiently: bool = True) -> bool:
        patience = self.patience(patiently and self.selector is not None)
        value = self.api.driver.poll(
            self.value, lambda value: value not in (self._before, self._after), patience
        )
        # The value from before is one that trails, unless it lasts: then the action toggles.
        return bool(value != self._after and (patiently or value != self._before))

    def expect_own_effect(self, what: str) -> None:
        if self.selector is None:
            self.read()
            return
        if not (self.armed or self.has_taken_effect()):
            raise Violation(f"{what} left {self.selector} as it was")
        self.api.driver.pause(self.delay * LAG_MARGIN)
        # A read that trails shows the value from before.
        now = self.api.driver.poll(self.value, lambda value: value != self._before, self.patience(True))
        if now != self._after:
            numbers = all(type(each) in (int, float) for each in (self._after, now))
            change = f"went on from {self._after} to {now}" if numbers else "changed once more"
            raise Violation(f"{what} took effect again: {self.selector} {change}")
        if not self.armed:
            self._expect_single_step(what)

    def _expect_single_step(self, what: str) -> None:
        """Nobody looked between the copies, so their effect is compared with that of one."""
        step, single = self._step(), self._single_step()
        if single is not None and step != single:
            raise Violation(f"{what} moved {self.selector} by {step}, where one {self} moves it by {single}")
        told = (each.exchange.select(self.selector) for each in self.sent() if each.ok)
        if any(value not in (None, self._before, self._after) for value in told) and self._tells_its_effect():
            raise Violation(f"{what} were answered with different values at {self.selector}")
        if single is None:
            self.api.scope.notes.append(
                f"one {self} adds no fixed amount to {self.selector}, so copies that overlap are judged by"
                " their answers"
            )

    def _step(self) -> Decimal | None:
        before, after = _amount(self._before), _amount(self._after)
        return None if before is None or after is None else after - before

    def _single_step(self) -> Decimal | None:
        own, steps = self._step(), set[Decimal | None]()
        for _ in range(TWINS if own is not None else 0):
            steps.add(self._done_once()[0]._step())
            if own in steps or len(steps) > 1:
                break
        single = steps.pop() if len(steps) == 1 else None
        # Less than one action's worth is no second effect.
        return single if single and own and abs(own) >= abs(single) else None

    def _tells_its_effect(self) -> bool:
        """The selector is for a read, and may find something else in an action's answer."""
        twin, told = self._done_once()
        return bool(told == twin._after)

    def _done_once(self) -> tuple[Action, Any]:
        api, mark = self.api, self.api.scope.history.mark()
        twin = self.twin()
        answer = twin.perform()
        api.scope.holdings.discard(api.name, twin.first.marker, api.scope.upkeep)
        if any(each.may_have_written_twice for each in twin.sent()):
            raise Disturbed(f"{self.one} that was to be done once had to be sent again")
        api.scope.history.set_aside(mark)
        return twin, answer.exchange.select(self.selector)


def _amount(value: Any) -> Decimal | None:
    """A number, also as text, or the length of a list."""
    if isinstance(value, list):
        return Decimal(len(value))
    with suppress(InvalidOperation):
        amount = Decimal(str(value or 0))
        return amount if amount.is_finite() and abs(amount.adjusted()) < 30 else None
    return None
