"""What a requirement is given: one resource of the target, for the length of one example."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from conformance.authoring import serving
from conformance.authoring.barrier import ControlBarrier
from conformance.authoring.callers import Caller
from conformance.authoring.context import Scope
from conformance.authoring.readback import ReadBack
from conformance.authoring.references import Reference
from conformance.driver import identifiers
from conformance.driver.calls import NEW_KEY, ObjectHandle
from conformance.driver.parameters import Edit, Parameters, Shape, fresh_edit
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import Response
from conformance.driver.side_lists import SideList
from conformance.errors import Disturbed, NoEvidence
from conformance.history.delivery import Mishap
from conformance.history.records import Actor, ControlState, Record
from conformance.spec.control_kinds import CONTROL_KINDS
from conformance.spec.placeholders import leaves


class Api:
    """Callers send, `driver` waits and reads lists, `readback` judges effects, and `scope` keeps the
    history.
    """

    def __init__(self, scope: Scope, name: str) -> None:
        self.scope, self.run, self.name = scope, scope.run, name
        self.driver = ResourceDriver(scope.run.driver, name, scope.history, essential=scope.essential)
        self.readback = ReadBack(scope, self.driver)
        self.target, self.contract, self.resource = (
            self.driver.target,
            self.driver.contract,
            self.driver.resource,
        )
        self.calls, self.capabilities = self.driver.calls, self.driver.capabilities
        self.owner, self.peer, self.reader, self.outsider = map(
            self.caller, ("owner", "peer", "reader", "outsider")
        )

    def caller(self, name: str) -> Caller:
        """One of the target file's callers."""
        return Caller(self.scope, self.driver, Actor(name))

    def has(self, name: str) -> bool:
        """Whether an operation or a caller is declared, and worked in the preflight."""
        return self.driver.has(name)

    def promises(self, area: str) -> bool:
        """Whether the contract promises an area for this resource."""
        return self.target.promises(area, self.name)

    def promises_key(self, operation: str = "create") -> bool:
        """Whether an operation that is sent twice with one key is promised to take effect once."""
        return self.target.promises_key(self.name, operation)

    def replica(self, turn: int) -> int:
        """For `Call.at`: base_url on turn 0, and then each replica that the preflight saw working."""
        addresses = [0, *self.capabilities.replicas]
        return addresses[turn % len(addresses)]

    def sibling(self, name: str) -> Api:
        """Another resource, within the same example."""
        return Api(self.scope, name)

    def arrivals(self, record: Record) -> list[Record] | None:
        """How a request looked behind a gateway. None where no gateway stands in front of the target."""
        return None

    # Values

    def new_key(self) -> str:
        """An idempotency key that has never been used."""
        return identifiers.new_key(self.contract.idempotency)

    def parameters(self, shape: Shape | None = None) -> Parameters:
        """The values of a create under a new marker; the simplest ones unless a shape is given."""
        return self.driver.parameters(shape)

    def another(self, parameters: Parameters) -> Parameters:
        """The same values under a new marker."""
        return replace(parameters, marker=self.run.driver.markers.new())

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
            sample = self.capabilities.sample_id if self.resource.id else None
            absent_id = identifiers.absent_like(sample, parameters.marker) if sample else parameters.marker
        return ObjectHandle(absent_id, parameters, absent=True)

    @property
    def parents(self) -> list[str]:
        """The containers that a create names, outermost first."""
        return list(
            dict.fromkeys(s.name for s in self.resource.create.slots if s.name in self.target.parents)
        )

    def absent_parent(self, name: str) -> dict[str, Any]:
        """A value for one parent that names nothing."""
        driver, declared = self.run.driver, self.target.parents[name].absent
        return {
            name: identifiers.absent_like(driver.named[name], driver.markers.new())
            if declared is None
            else declared
        }

    # Objects

    def make(self, parameters: Parameters, key: str | None = NEW_KEY) -> ObjectHandle:
        """An object to work on, as a set-up step."""
        return self.thing(self.owner.create(parameters, key).require_success(), parameters)

    def thing(self, created: Response, parameters: Parameters) -> ObjectHandle:
        """The object that a create reported, once it is ready and known to be ours."""
        if created.id is None:
            raise NoEvidence("the answer to a create does not name an object; check the resource's id")
        return self._take_up(self.caller(created.actor.name), created.id, parameters)

    def find(self, parameters: Parameters) -> ObjectHandle:
        """The object of a create whose response was lost."""
        self.readback.require_listed(parameters)
        if not (found := self.scope.holdings.claim(self.name, parameters.marker).remaining):
            raise NoEvidence("the list's items have no id; set list.id")
        return self._take_up(self.owner, found[0].id, parameters)

    def known(self, parameters: Parameters) -> ObjectHandle | None:
        """An object that has been seen under the marker. Nothing is sent."""
        found = self.scope.holdings.claim(self.name, parameters.marker).remaining
        return ObjectHandle(found[0].id, parameters) if found else None

    def _take_up(self, caller: Caller, made: str | int, parameters: Parameters) -> ObjectHandle:
        used = list(parameters.drawn(self.resource.create).values())
        thing = ObjectHandle(made, parameters, used=used, maker=caller.name)
        self.wait_until_ready(caller, thing)
        if self.capabilities.visible and not self.readback.edits_never_recur():
            # A small number may be there already, as a default.
            thing.used += [leaf for _, leaf in leaves(self.owner.read(thing).shown)]
        self.scope.gate.writes.require_ours(self.driver, thing)
        return thing

    def await_replicas(self, thing: ObjectHandle) -> None:
        """Wait until every replica has an object, so that none refuses a write merely for trailing."""
        for replica in self.capabilities.replicas if self.has("read") else ():
            look = partial(self.owner.glance, self.calls.read(thing).at(replica))
            self.driver.poll(look, self.finds, self.target.timeouts.list).require_success()

    def finds(self, read: Response) -> bool:
        """Whether a read shows an object. One may succeed although there is none."""
        return read.ok and not self.driver.is_gone(read)

    def has_gone(self, read: Response) -> bool:
        """After a delete: whether a read shows nothing, or another object that has been given the id."""
        reused = (
            read.ok and self.resource.id is not None and str(read.marker) not in read.exchange.text.lower()
        )
        return self.driver.is_gone(read) or reused

    def reserve(self, thing: ObjectHandle) -> None:
        """Let writes to an object overlap its delete, or follow it. Raises NoEvidence unless that is safe."""
        self.scope.gate.writes.reserve(self.driver, thing)
        if (
            identifiers.is_counter(thing.id)
            and self.run.inventory.caps.room(self.scope.holdings.held, 3) == 3
        ):
            # Many stores give out the highest id again once it is free.
            self.make(self.another(thing.parameters))

    def wait_until_ready(self, caller: Caller, thing: ObjectHandle) -> None:
        """Raises NoEvidence if a new object does not become ready in time."""
        seconds, is_ready = self.target.timeouts.ready, self.driver.is_ready
        if self.resource.ready and not is_ready(
            self.driver.poll(lambda: caller.read(thing), is_ready, seconds)
        ):
            raise NoEvidence(f"an object was not ready within {seconds:g} s; check ready and timeouts.ready")

    def remove(self, thing: ObjectHandle) -> Response:
        """Delete an object as a set-up step, and return the read that shows it gone."""
        self.owner.delete(thing).require_success()

        def gone(read: Response) -> bool:
            return (read.refused and not read.transient) or self.has_gone(read)

        limits = self.target.timeouts
        seconds = limits.ready if self.resource.ready else limits.settle
        read = self.driver.poll(lambda: self.owner.read(thing), gone, seconds)
        if not gone(read):
            read.require_success()
            raise NoEvidence(
                "a deleted object can still be read; if it is only marked, set the resource's gone"
            )
        return read

    def tidy(self) -> None:
        """Under a cap on objects alive, delete now what the example has made so far."""
        if self.target.limits.alive:
            self.scope.holdings.make_room(self.scope.upkeep)

    def room(self, wanted: int, *, least: int) -> int:
        """How many creates to send at once: fewer than wanted if the rate or the caps say so."""
        return max(least, self.run.inventory.caps.room(self.scope.holdings.held, self.pace(wanted)))

    def pace(self, wanted: int) -> int:
        """How many requests the rate allows at once; a race needs two."""
        return max(2, min(wanted, int(self.run.driver.sender.rate or wanted)))

    # Judging by reading back

    def expect_objects(self, parameters: Parameters, count: int, after: str = "this") -> None:
        """The owner's list holds so many objects with the marker."""
        self.readback.expect_objects(parameters, count, after)

    def shows(self, read: Response, edit: Edit) -> bool:
        """Whether a read holds all of an update."""
        return self.readback.shows(read, edit)

    def expect_stored(self, thing: ObjectHandle, edit: Edit, what: str) -> Response:
        """A read comes to show the update."""
        return self.readback.expect_stored(thing, edit, what)

    def expect_untouched(
        self, thing: ObjectHandle, refused: Edit | None, what: str, *, holding: Edit | None = None
    ) -> Response:
        """The object is still there, without a refused update, and with the one that it held."""
        return self.readback.expect_untouched(thing, refused, what, holding)

    # Beside the resource's own operations

    def side_lists(self, setting: str) -> list[SideList]:
        """`setting` is "effects" or "searches"."""
        operations = enumerate(getattr(self.resource, setting))
        return [SideList(self.driver, f"{setting}.{index}", each) for index, each in operations]

    def reference(self, index: int) -> Reference:
        return Reference(self.scope, self.name, index)

    def served(self, thing: ObjectHandle, environment: str) -> Response:
        """What an environment really serves of an object."""
        return serving.fetch(self.owner, self.driver, thing, environment, self.absent(thing.parameters))

    # Controls

    @contextmanager
    def control(self, name: str, *arguments: Mapping[str, Any]) -> Iterator[None]:
        """Hold a control on, once for each set of arguments given."""
        states = tuple(ControlState(name, tuple(each.items())) for each in arguments or [{}])
        panel, barrier = self.run.inventory.controls, self._barrier(name)
        try:
            barrier.meet(("on", states), lambda: list(map(panel.switch_on, states)))
            yield
        finally:
            barrier.meet(("off", states), lambda: list(map(self._switch_off, states)), undoing=True)

    def _switch_off(self, state: ControlState) -> None:
        self.run.inventory.controls.switch_off(state)

    def trigger(self, name: str, **arguments: Any) -> Record:
        """Fire a one-shot control. One that takes the target down may end without a response."""

        def perform() -> Record:
            self.driver.pause()
            return self.run.driver.perform(getattr(self.target.controls, name), f"controls.{name}", arguments)

        def fire() -> Record:
            done = perform()
            went_down = CONTROL_KINDS[name].interrupts_service and done.exchange.mishap is Mishap.BROKEN
            if went_down and (again := perform()).accepted:
                # The network may have lost the first, and the target is evidently up.
                done = again
            if not (done.accepted or went_down):
                failure = Disturbed if done.in_doubt else NoEvidence
                raise failure(f"controls.{name} failed: {done.exchange.error or done.exchange.status}")
            return replace(done, operation=name)

        try:
            fired: Record = self._barrier(name).meet((name, repr(arguments)), fire)
        finally:
            if CONTROL_KINDS[name].interrupts_service:
                self.scope.holdings.saw_restart()
        self.scope.fired.append(fired)
        return fired

    def _barrier(self, name: str) -> ControlBarrier:
        if self.scope.barrier is None:
            raise NoEvidence(f"the requirement uses the control {name} without listing it in its needs")
        return self.scope.barrier
