"""What a requirement is given: one resource of the target, for the length of one example."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from conformance.authoring import counting
from conformance.authoring.callers import Caller
from conformance.authoring.outcomes import NoEvidence, Violation
from conformance.driver import identifiers
from conformance.driver.calls import NEW_KEY, Calls, ObjectHandle
from conformance.driver.parameters import STAMP_LENGTH, Edit, Parameters, Shape, fresh_edit
from conformance.inventory import cleanup
from conformance.inventory.holdings import Objects
from conformance.spec.placeholders import leaves

if TYPE_CHECKING:
    from conformance.authoring.context import Site
    from conformance.driver.controls import ControlBarrier
    from conformance.driver.responses import Response
    from conformance.history.messages import Exchange

_Value = TypeVar("_Value")


class Api:
    def __init__(self, site: Site, name: str, barrier: ControlBarrier | None = None) -> None:
        self.site, self.name, self.target, self.contract = site, name, site.target, site.target.contract
        self.resource, self.profile = site.target.resources[name], site.profiles[name]
        self.calls = Calls(self.resource, self.contract, site.named)
        self.objects = Objects(site)
        self.answers: list[Response] = []
        self.trail: list[Exchange] = []
        """The evidence, should the example fail."""
        self.story: list[str] = []
        self.notes: list[str] = []
        """For the report: how hard the promise was tried."""
        self.overlaps: list[int] = []
        self.observed: list[dict[str, Any]] = []
        """Forms of legacy endpoints, for the report."""
        self.cleaning = False
        self.requests = 0
        self._barrier = barrier
        self._controls_on: list[str] = []

    @property
    def owner(self) -> Caller:
        return Caller(self, "owner")

    @property
    def peer(self) -> Caller:
        return Caller(self, "peer")

    @property
    def reader(self) -> Caller:
        return Caller(self, "reader")

    @property
    def outsider(self) -> Caller:
        return Caller(self, "outsider")

    def caller(self, name: str) -> Caller:
        return Caller(self, name)

    def has(self, name: str) -> bool:
        """Whether an operation or a caller is declared, and worked in the rehearsal."""
        declared = name in self.target.callers or name in self.resource.operations()
        return declared and name not in self.profile.faults

    def promises(self, area: str) -> bool:
        return self.target.promises(area, self.name)

    @classmethod
    def for_cleaning(cls, site: Site, name: str) -> Api:
        """Its requests go out even after the run has halted, and are no evidence."""
        api = cls(site, name)
        api.cleaning = True
        return api

    def sibling(self, name: str) -> Api:
        """Another resource, within the same example."""
        other = Api(self.site, name, self._barrier)
        other.objects, other.answers, other.trail = self.objects, self.answers, self.trail
        return other

    def record(self, answer: Response) -> Response:
        self.requests += 1
        if self._controls_on:
            answer.exchange.note = "; ".join(filter(None, [answer.exchange.note, *self._controls_on]))
        if answer.call.name != "page":
            self.trail.append(answer.exchange)
        if answer.call.name != "legacy" and (answer.call.name != "page" or not answer.ok):
            self.answers.append(answer)
        return answer

    # Values

    def new_key(self) -> str:
        return identifiers.new_key(self.contract.idempotency)

    def parameters(self, shape: Shape | None = None) -> Parameters:
        bounds = self.target.values
        shape = shape or Shape((bounds.text.alphabet[0] * bounds.text.min_length,), (bounds.integer.min,))
        return Parameters(self.site.markers.new(), shape, bounds)

    def another(self, parameters: Parameters) -> Parameters:
        """The same values under a new marker."""
        return replace(parameters, marker=self.site.markers.new())

    def edit(self, thing: ObjectHandle) -> Edit:
        """Values for an update that can be told from all that the object has held."""
        if self.resource.update is None:
            raise NoEvidence("the resource has no update operation")
        edit = fresh_edit(self.resource.update, thing.parameters, thing.used)
        thing.used += edit.drawn.values()
        return edit

    def absent(self, like: Parameters) -> ObjectHandle:
        """An address of this resource at which there is nothing."""
        parameters = self.another(like)
        absent_id = self.resource.absent_id
        if absent_id is None:
            sample = self.profile.sample_id if self.resource.id else None
            absent_id = identifiers.absent_like(sample, parameters.marker) if sample else parameters.marker
        return ObjectHandle(absent_id, parameters, absent=True)

    def confirm_absent(self, thing: ObjectHandle) -> None:
        """Before a write to a made-up id: it must not be someone's object."""
        if self.owner.read(thing).ok:
            raise NoEvidence("an id that should name nothing can be read; set the resource's absent_id")

    @property
    def parents(self) -> list[str]:
        """The containers that a create names, outermost first."""
        return list(
            dict.fromkeys(s.name for s in self.resource.create.slots if s.name in self.target.parents)
        )

    def absent_parent(self, name: str) -> dict[str, Any]:
        declared = self.target.parents[name].absent
        made_up = identifiers.absent_like(self.site.named[name], self.site.markers.new())
        return {name: made_up if declared is None else declared}

    # Objects

    def make(self, parameters: Parameters, key: str | None = NEW_KEY) -> ObjectHandle:
        """An object to work on, as a set-up step."""
        return self.thing(self.owner.create(parameters, key).require_success(), parameters)

    def thing(self, created: Response, parameters: Parameters) -> ObjectHandle:
        """The object that a create reported, once it is ready."""
        if created.id is None or not any(created.id in entry.ids for entry in self.objects.entries.values()):
            raise NoEvidence(
                "the answer to a create does not name an object of this run; check the resource's id"
            )
        return self._ready(self.caller(created.exchange.caller.partition(" ")[0]), created.id, parameters)

    def _ready(self, caller: Caller, made: str | int, parameters: Parameters) -> ObjectHandle:
        thing = ObjectHandle(made, parameters, used=list(parameters.drawn(self.resource.create).values()))
        self.wait_until_ready(caller, thing)
        if self.resource.update and self.profile.visible and not self.edits_never_recur():
            # A small number may be there already, as a default.
            thing.used += [leaf for _, leaf in leaves(self.owner.read(thing).exchange.body)]
        return thing

    def find(self, parameters: Parameters) -> ObjectHandle:
        """The object of a create whose response was lost."""
        self.require_listed(parameters)
        ids = list(self.objects.entry(self.name, parameters.marker, {}).ids)
        if not ids:
            raise NoEvidence("the list's items have no id; set list.id")
        return self._ready(self.owner, ids[0], parameters)

    def wait_until_ready(self, caller: Caller, thing: ObjectHandle) -> None:
        if ready := self.resource.ready:
            seconds = self.target.timeouts.ready
            read = self.poll(
                lambda: caller.read(thing), lambda read: bool(read.exchange.select(ready)), seconds
            )
            if not read.exchange.select(ready):
                raise NoEvidence(
                    f"an object was not ready within {seconds:g} s; check ready and timeouts.ready"
                )

    def remove(self, thing: ObjectHandle) -> Response:
        """Delete an object as a set-up step, and return the read that shows it gone."""
        self.owner.delete(thing).require_success()

        def gone(read: Response) -> bool:
            # A server may hand a freed id to the next object.
            reused = self.profile.echoes_marker and thing.marker not in read.exchange.text.lower()
            return not read.ok or self.is_gone(read) or reused

        limits = self.target.timeouts
        read = self.poll(
            lambda: self.owner.read(thing), gone, limits.ready if self.resource.ready else limits.settle
        )
        if not gone(read):
            raise NoEvidence(
                "a deleted object can still be read; if it is only marked, set the resource's gone"
            )
        return read

    def is_gone(self, read: Response) -> bool:
        if read.ok:
            return bool(read.exchange.select(self.resource.gone))
        return read.status in (404, 410) or read.is_declared("not_found")

    def tidy(self) -> None:
        """Under a cap on objects alive, delete now what the example has made so far."""
        if self.target.limits.alive:
            cleanup.make_room(self)

    def room(self, wanted: int, *, least: int) -> int:
        """How many creates to send at once: fewer than wanted if the rate or the caps say so."""
        return max(least, self.site.budget.room(self.objects.held, self.pace(wanted)))

    def pace(self, wanted: int) -> int:
        """How many requests the rate allows at once; a race needs two."""
        return max(2, min(wanted, int(self.site.sender.rate or wanted)))

    def expect_objects(self, parameters: Parameters, count: int, after: str = "this") -> None:
        counting.expect_objects(self, parameters, count, after)

    def count(self, caller: Caller, parameters: Parameters, *, expected: int) -> int:
        """How many objects with the marker a caller's list holds, given time to reach the expected number."""
        return counting.count(self, caller, parameters, expected)[0]

    def require_listed(self, parameters: Parameters) -> None:
        if not self.count(self.owner, parameters, expected=1):
            raise NoEvidence("a set-up step failed: a new object is not in the owner's list")

    def _stamps(self, edit: Edit) -> set[str]:
        slots = edit.operation.drawn
        return {str(s) for s in slots if s.name == "text" and len(edit.value(s)) >= STAMP_LENGTH}

    def edits_never_recur(self) -> bool:
        """Whether each update holds a value that the object has never had, and that a read shows."""
        assert self.resource.update is not None
        sample = fresh_edit(self.resource.update, self.parameters(), [])
        return bool(self._stamps(sample) & set(self.profile.visible))

    def shows(self, read: Response, edit: Edit) -> bool:
        """Whether a read holds all of an update."""
        return bool(self.profile.visible) and set(self.profile.visible) <= edit.shown_in(read.exchange.body)

    def expect_stored(self, thing: ObjectHandle, edit: Edit, what: str) -> Response:
        read = self.poll(
            lambda: self.owner.read(thing).require_success(),
            lambda read: self.shows(read, edit),
            self.target.timeouts.list,
        )
        if not self.shows(read, edit):
            raise Violation(f"{what} succeeded, but a read does not show its values")
        return read

    def require_stored(self, thing: ObjectHandle, edit: Edit) -> Response:
        try:
            return self.expect_stored(thing, edit, "a set-up write")
        except Violation as violation:
            raise NoEvidence(str(violation)) from None

    def visible_values(self, edit: Edit) -> tuple[Any, ...]:
        return tuple(edit.value(slot) for slot in edit.operation.drawn if str(slot) in self.profile.visible)

    def expect_untouched(
        self, thing: ObjectHandle, refused: Edit | None, what: str, *, holding: Edit | None = None
    ) -> Response:
        """The object is still there, without a refused update, and with the one that it held."""
        read = self.owner.read(thing)
        if self.is_gone(read):
            raise Violation(f"{what} was refused, yet the object is gone")
        read.require_success()
        if refused:
            telling = self._stamps(refused) & set(self.profile.visible) or set(self.profile.visible)
            if refused.shown_in(read.exchange.body) & telling or (holding and not self.shows(read, holding)):
                raise Violation(f"{what} was refused, yet the object changed")
        return read

    # Time

    def pause(self, seconds: float) -> None:
        self.site.sender.pause(seconds, essential=self.cleaning)

    def poll(self, attempt: Callable[[], _Value], done: Callable[[_Value], bool], seconds: float) -> _Value:
        """Repeat until done or out of time. Only the first and the last try stay in the evidence."""
        start = time.monotonic()
        value = attempt()
        kept = len(self.trail)
        while not done(value) and (waited := time.monotonic() - start) < seconds:
            self.pause(min(max(0.02, waited / 4), 5, seconds - waited))
            del self.trail[kept:]
            value = attempt()
        return value

    # Controls

    @property
    def outage_expected(self) -> bool:
        """With a control on, a 503 is an answer to judge, and not one to wait out."""
        return bool(self._controls_on)

    @contextmanager
    def control(self, name: str, *arguments: Mapping[str, Any]) -> Iterator[None]:
        """Hold a control on, once for each set of arguments given."""
        states = [{"name": name, "arguments": dict(each)} for each in arguments or [{}]]
        switchboard, step = self.site.switchboard, repr(states)
        subjects = ", ".join(str(value) for each in arguments for value in each.values())

        def switch(how: Callable[[dict[str, Any]], None]) -> None:
            for state in states:
                how(state)

        barrier = self._require_cohort(name)
        self._controls_on.append(f"{name} was on" + (f" for {subjects}" if subjects else ""))
        try:
            barrier.meet(("on", step), lambda: switch(switchboard.switch_on))
            yield
        finally:
            self._controls_on.pop()
            barrier.meet(("off", step), lambda: switch(switchboard.switch_off), undoing=True)

    def trigger(self, name: str, **arguments: Any) -> None:
        """Fire a one-shot control."""
        action = getattr(self.target.controls, name)

        def fire() -> None:
            self.pause(0)
            done = self.site.perform(action, f"controls.{name}", arguments)
            # A server that restarts may go down before it answers.
            if not 200 <= done.status < 300 and not (name == "restart" and done.error):
                raise NoEvidence(f"controls.{name} failed: {done.error or done.status}")

        self._require_cohort(name).meet((name, repr(arguments)), fire)

    def _require_cohort(self, name: str) -> ControlBarrier:
        if self._barrier is None:
            raise NoEvidence(f"the requirement uses the control {name} without listing it in its needs")
        return self._barrier
