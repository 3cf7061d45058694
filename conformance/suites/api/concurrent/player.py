"""Playing a program against one object, and keeping what came of each step."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from conformance.driver.parameters import Edit
from conformance.errors import Disturbed
from conformance.suites.api.concurrent.programs import Kind, Round, Step
from conformance.suites.api.versions import at_replica, write_patiently

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.callers import Caller
    from conformance.driver.calls import Call
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response


@dataclass(frozen=True)
class Intent:
    """A step as this target can take it."""

    kind: Kind
    caller: Caller
    call: Call
    values: Mapping[str, str] = field(default_factory=dict)
    """By place: what an update sets."""
    basis: Response | None = None
    """The read whose version it carries."""
    repeats: bool = False
    lost: bool = False


@dataclass(frozen=True)
class Played:
    intent: Intent
    response: Response
    settling: bool = False
    """It is the owner's read after a round, with nothing under way."""

    def __str__(self) -> str:
        intent, call = self.intent, self.intent.call
        what = "repeat of the " * intent.repeats + (
            call.name if intent.kind is not Kind.RECREATE else intent.kind
        )
        if intent.kind.is_partial:
            what += f" of {', '.join(place.partition('.')[2] for place in intent.values)} alone"
        condition = f" on version {call.version}" if intent.basis else ""
        return f"the {intent.caller.name}'s {what}{condition}{at_replica(call.request.replica)}"


class Player:
    def __init__(self, api: Api, first: Parameters, kinds: Collection[Kind], *, follows_values: bool) -> None:
        """Makes the object. With `follows_values`, what its updates set is looked for in its reads."""
        self._api, self._kinds = api, kinds
        self._create = api.calls.create(first)
        self.thing = api.thing(api.owner.send(self._create).require_success(), first)
        self.places = list(api.capabilities.visible) if follows_values else []
        self.initial: Mapping[str, str] = {}
        self.played: list[Played] = []
        self._edits: list[Edit] = []
        self._keyed: list[Intent] = []
        self._partials = 0
        if self.places:
            edit = api.edit(self.thing)
            write_patiently(api, api.calls.update(self.thing, edit)).require_success()
            self.initial, self.latest = self._values(edit), api.readback.require_stored(self.thing, edit)
        else:
            self.latest = api.owner.read(self.thing).require_success()
        api.await_replicas(self.thing)
        if api.capabilities.deletes_freely:
            api.reserve(self.thing)

    def seen_in(self, read: Response) -> dict[str, set[str]]:
        seen: dict[str, set[str]] = {place: set() for place in self.places}
        for edit in self._edits:
            shown = edit.shown_in(read.shown)
            for slot in edit.operation.drawn:
                if str(slot) in shown and str(slot) in seen:
                    seen[str(slot)].add(str(edit.value(slot)))
        return seen

    def misses(self, read: Response) -> bool:
        """Whether a read shows that the object is not there, as opposed to its having lost the marker."""
        deleted = any(each.intent.kind.deletes and each.response.may_have_written for each in self.played)
        another = deleted and self._api.has_gone(read) and not any(self.seen_in(read).values())
        return another or self._api.driver.is_gone(read)

    def _values(self, edit: Edit) -> dict[str, str]:
        self._edits.append(edit)
        return {str(slot): str(edit.value(slot)) for slot in edit.operation.drawn if str(slot) in self.places}

    def play(self, steps: Round) -> bool:
        """Whether the target can take enough of the steps for any to overlap."""
        api, known = self._api, len(self._keyed)
        intents = [intent for step in steps if (intent := self._intent(step))][: api.pace(len(steps))]
        self._keyed[known:] = [each for each in self._keyed[known:] if any(each is sent for sent in intents)]
        if len(intents) < 2 and not any(each.repeats or each.kind is Kind.RECREATE for each in intents):
            del self._keyed[known:]
            return False
        responses = api.owner.release([(each.caller, each.call, each.lost) for each in intents])
        self.played += map(Played, intents, responses)
        return True

    def look(self) -> Played:
        api = self._api
        intent = Intent(Kind.READ, api.owner, api.calls.read(self.thing))
        read = api.owner.glance(intent.call)
        if read.in_doubt:
            raise Disturbed(f"the owner's read got {read}")
        if not self.misses(read):
            self.latest = read.require_success()
        return Played(intent, read, settling=True)

    def _intent(self, step: Step) -> Intent | None:
        api, kind, sharers = self._api, step.kind, self._api.capabilities.sharers
        names = ["owner", *(name for name in sharers if kind is Kind.READ or name == "peer")]
        caller, replica = api.caller(names[step.way // 2 % len(names)]), api.replica(step.way)
        if kind not in self._kinds or (kind.deletes and not api.capabilities.deletes_freely):
            return None
        if kind is Kind.READ:
            return Intent(kind, caller, api.calls.read(self.thing).at(replica))
        if kind is Kind.RECREATE:
            return Intent(kind, api.owner, self._create.at(replica)) if api.room(1, least=0) else None
        if kind is Kind.REPEAT:
            earlier = self._keyed[-1 - step.way // 4 % len(self._keyed)] if self._keyed else None
            return earlier and replace(earlier, call=earlier.call.at(replica), repeats=True, lost=step.lost)
        basis = self.latest if kind.is_conditional else None
        if basis and basis.version is None:
            return None
        call, values = self._write(kind, basis.version if basis else None)
        intent = Intent(kind, caller, call.at(replica), values, basis, lost=step.lost)
        if api.promises_key(call.name):
            self._keyed.append(intent)
        return intent

    def _write(self, kind: Kind, version: Any) -> tuple[Call, dict[str, str]]:
        api, update = self._api, self._api.resource.update
        if kind.deletes or update is None:
            return api.calls.delete(self.thing, version), {}
        operation, edit = api.calls.operations["update"], api.edit(self.thing)
        if kind.is_partial:
            self._partials += 1
            operation = replace(
                operation, template=update.with_only(update.members[self._partials % len(update.members)])
            )
            edit = Edit(operation.template, edit.drawn)
        # Without its edit, since which of these a read is to show is for the model to say.
        call = replace(api.calls.build(operation, self.thing, edit=edit, version=version), edit=None)
        return call, self._values(edit)
