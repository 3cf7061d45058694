"""What all keyed writes share."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from conformance.driver.margins import LAG_MARGIN
from conformance.driver.parameters import Edit
from conformance.driver.violations import Violation
from conformance.errors import NoEvidence

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.callers import Caller
    from conformance.driver.calls import Call, ObjectHandle
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response
    from conformance.driver.side_lists import SideList
    from conformance.spec.placeholders import Slot


class KeyedWrite:
    """One write under one key, which may be sent any number of times and must take effect once."""

    creates = False
    created: Response | None = None
    """To the create of the object that it is aimed at."""

    def __init__(self, api: Api, name: str, first: Parameters, key: str, caller: Caller) -> None:
        self.api, self.name, self.first, self.key, self.caller = api, name, first, key, caller
        self.template = api.calls.operations[name].template
        self.values = first
        """What its placeholders are filled from."""
        self.armed = False
        self.writes = [name]
        """All that is meant to take effect under its marker."""
        self._began = time.monotonic()
        self.prepare()
        self.call = self.build(self.values, key)

    def __str__(self) -> str:
        return self.name.removeprefix("actions.")

    @property
    def one(self) -> str:
        """Its name after an indefinite article."""
        return f"{'an' if str(self)[0] in 'aeiou' else 'a'} {self}"

    # What each kind has its own way of doing

    def prepare(self) -> None:
        """Make what it needs."""

    def build(self, values: Parameters, key: str) -> Call:
        raise NotImplementedError

    def subject(self) -> ObjectHandle | None:
        """The object that it made or is aimed at, if known."""
        raise NotImplementedError

    def has_taken_effect(self, *, patiently: bool = True) -> bool:
        raise NotImplementedError

    def arm(self) -> None:
        """Once it has taken effect: see to it that a second time would show."""

    def expect_own_effect(self, what: str) -> None:
        raise NotImplementedError

    def expect_no_second_effect(self, what: str) -> None:
        """For when it is open whether any copy took effect."""
        if self.has_taken_effect(patiently=False):
            self.expect_own_effect(what)

    def shows_second_effect(self) -> bool:
        """Once it is armed: whether another such write comes to show."""
        return False

    # Sending

    def use_key(self, key: str) -> None:
        self.key, self.call = key, self.build(self.values, key)

    def send(self, turn: int = 0) -> Response:
        """On later turns it goes to the replicas too."""
        return self.caller.send(self.call.at(self.api.replica(turn)))

    def perform(self) -> Response:
        """Its first use, as a set-up step."""
        return self.require_done(self.send())

    def require_done(self, original: Response) -> Response:
        original.require_success()
        if not (self.creates or self.notice()):
            raise NoEvidence(f"a set-up step failed: the {self} got {original}, but no read shows its effect")
        return original

    def notice(self, *, patiently: bool = True) -> bool:
        """Whether it has taken effect. If so, a second time will show from now on."""
        if not self.armed and self.has_taken_effect(patiently=patiently):
            self.arm()
            self.armed = True
        return self.armed

    def twin(self) -> Self:
        """The same on an object of its own, to see what doing it once looks like."""
        api = self.api
        return type(self)(api, self.name, api.another(self.first), api.new_key(), self.caller)

    @property
    def changeable(self) -> list[Slot]:
        return changeable_slots(self.api, self.name)

    def changed(self, slot: Slot, way: int = 0) -> Call:
        """Under the same key, with one value slightly different."""
        return self.build(self.values.with_value(slot, self.differing(slot, way)[1]), self.key)

    def differing(self, slot: Slot, way: int) -> tuple[Any, Any]:
        """Its own value, and the one that `changed` sends."""
        neighbours = self.values.neighbours(self.template, slot)
        return self.values.drawn(self.template)[slot.location, slot.position], neighbours[
            way % len(neighbours)
        ]

    def other_request(self) -> Call | None:
        """Any different request to the same endpoint under the same key."""
        return self.changed(self.changeable[0]) if self.changeable else None

    def sent(self) -> list[Response]:
        """Every answer to its key so far."""
        records: Any = self.api.scope.history
        own = (self.key, self.name, self.first.marker, self.caller.actor)
        return [
            each for each in records if (each.idempotency_key, each.operation, each.marker, each.actor) == own
        ]

    # Counting

    def expect_once(self, what: str) -> None:
        self.expect_own_effect(what)
        self._expect_no_further_traces(what)

    @contextmanager
    def counted(self, what: str) -> Iterator[None]:
        """However its copies are answered, it must take effect once. The count is the more telling finding,
        so it replaces a wrong answer."""
        try:
            yield
        except NoEvidence:
            self.expect_no_second_effect(what)
            raise
        except Violation:
            (self.expect_own_effect if self.armed or self.creates else self.expect_no_second_effect)(what)
            raise
        self.expect_once(what)

    def _expect_no_further_traces(self, what: str) -> None:
        learnt = self.api.capabilities.traces
        for at, effect in enumerate(self.api.side_lists("effects") if learnt else ()):
            usual = sum(learnt[name][at] for name in self.writes if name in learnt)
            if (found := self._traces(effect, usual)) <= usual:
                continue
            # A single write may leave more as time goes by, or with other values.
            age, twin = time.monotonic() - self._began, self.twin()
            twin.perform() if self.armed else twin.send().require_success()
            self.api.driver.pause(min(age, self.api.target.timeouts.list))
            if (single := twin._traces(effect, found)) < found:
                raise Violation(f"{what} left {found} items in {effect}, where one {self} leaves {single}")
            self.api.scope.holdings.discard(self.api.name, twin.first.marker, self.api.scope.upkeep)

    def traces(self) -> list[int]:
        """How many items each of the resource's `effects` has about its object."""
        return [self._traces(effect, 0) for effect in self.api.side_lists("effects")]

    def _traces(self, effect: SideList, awaited: int) -> int:
        api, thing, lag = self.api, self.subject(), self.api.capabilities.trace_lag
        if thing is None or (effect.operation.uses("id") and self.writes[-1] == "delete"):
            return 0
        api.driver.pause(max(effect.operation.lag, lag * LAG_MARGIN))
        return api.driver.poll(
            lambda: effect.count(self.caller.actor, thing),
            lambda found: found >= awaited,
            max(effect.operation.lag, api.target.timeouts.list),
        )


class ObjectWrite(KeyedWrite):
    """One that is aimed at an object."""

    def prepare(self) -> None:
        api = self.api
        self.created = self.caller.create(self.first).require_success()
        self.thing = api.thing(self.created, self.first)
        self.writes.insert(0, "create")
        if self.caller is api.owner:
            api.await_replicas(self.thing)

    def build(self, values: Parameters, key: str) -> Call:
        edit = Edit(self.template, values.drawn(self.template))
        return self.api.calls.build(self.name, self.thing, edit=edit, key=key)

    def subject(self) -> ObjectHandle:
        return self.thing

    def use(self, edit: Edit) -> None:
        self.values = replace(self.first, changed=edit.drawn)

    def read(self) -> Response:
        return self.caller.read(self.thing)

    def patience(self, patiently: bool) -> float:
        return self.api.target.timeouts.list * patiently


def changeable_slots(api: Api, name: str) -> list[Slot]:
    """A value in the path makes another endpoint, where the key may start a new operation."""
    drawn = api.calls.operations[name].template.drawn
    return [slot for slot in drawn if slot.location != ("path",) or "?" in slot.template]
