"""versions: no update is lost."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import RACED, READ_BACK, REFUSED, UPDATED
from conformance.authoring.needs import DELETE, EDITS, READ, UPDATE, VERSIONED, applies_if, optional
from conformance.authoring.requirements import INFERRED, examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.callers import Caller
    from conformance.driver.calls import Call, ObjectHandle
    from conformance.driver.parameters import Edit, Parameters
    from conformance.driver.responses import Response
    from conformance.spec.placeholders import Slot

NEEDS = [VERSIONED, READ, UPDATE, EDITS]
RACERS = 8
ENCODINGS = ("identity", "gzip")
ATTEMPTS = 4


def at_replica(replica: int) -> str:
    return f" at replica {replica}" if replica else ""


def current_version(api: Api, thing: ObjectHandle, encoding: str = "identity") -> Any:
    read = api.owner.send(api.calls.read(thing).with_headers({"Accept-Encoding": encoding})).require_success()
    if read.version is None:
        raise NoEvidence("a read reports no version")
    return read.version


def write_patiently(api: Api, call: Call, caller: Caller | None = None) -> Response:
    """A write may collide with one to another object, as on a shared index. That says nothing of versions."""
    for attempt in range(ATTEMPTS):
        answer = (caller or api.owner).send(call)
        passing = "retry-after" in answer.exchange.headers or not answer.fits("stale_version")
        if not (answer.status == 409 and passing):
            break
        api.driver.pause(0.05 * attempt)
        call = api.calls.anew(call)
    return answer


def write_current(
    api: Api, thing: ObjectHandle, edit: Edit, encoding: str = "identity", replica: int = 0
) -> tuple[Response, Any]:
    """Read, then write with that version. The server itself may change the object, as a deployment ends."""
    version = current_version(api, thing, encoding)
    for attempt in range(ATTEMPTS):
        call = api.calls.update(thing, edit, version).with_headers({"Accept-Encoding": encoding})
        answer = write_patiently(api, call.at(replica))
        if (
            answer.ok
            or attempt == ATTEMPTS - 1
            or version == (moved := current_version(api, thing, encoding))
        ):
            break
        version = moved
    return answer, version


def _visible_slots(api: Api) -> list[Slot]:
    slots = api.resource.update.drawn if api.resource.update else []
    return [slot for slot in slots if str(slot) in api.capabilities.visible]


@requirement("versions.reported", evidence=[UPDATED, READ_BACK], needs=NEEDS, weight=0.6)
@for_each(slot=_visible_slots)
@examples(first=parameters())
def reported(api: Api, slot: Slot, first: Parameters) -> None:
    """A read reports a version, and a change alters it.

    Makes changes in quick succession, to all values and then to one at a time.

    Evidence: each change was accepted and shown by a read.
    """
    thing = api.make(first)
    edit = api.edit(thing)
    read = api.owner.read(thing).require_success()
    for change in ("every value", str(slot), str(slot)):
        if read.version is None:
            raise Violation(
                f"a read reports no version at {api.contract.versions and api.contract.versions.read};"
                " if it has one elsewhere, correct versions.read"
            )
        before = read.version
        answer = api.owner.update(thing, edit)
        if not answer.ok:
            write_current(api, thing, edit)[0].require_success()
        read = api.readback.require_stored(thing, edit)
        if read.version == before:
            raise Violation(f"the version stayed {before} after a change of {change}")
        edit = api.edit(thing).keeping(edit, except_for=slot)


@requirement(
    "versions.current",
    evidence=[UPDATED, READ_BACK],
    needs=NEEDS,
    weight=0.6,
    builds_on=["versions.reported"],
)
@for_each(encoding=lambda _: ENCODINGS)
@examples(first=parameters())
def current(api: Api, encoding: str, first: Parameters) -> None:
    """The version just read is accepted, with and without compression.

    Reads and writes three times in turn, sending the version back exactly as it came, also to the replicas.

    Evidence: each write was accepted and shown by a read.
    """
    thing = api.make(first)
    api.await_replicas(thing)
    for turn in range(max(3, 1 + len(api.capabilities.replicas))):
        edit, replica = api.edit(thing), api.replica(turn)
        answer, version = write_current(api, thing, edit, encoding, replica)
        what = f"a write{at_replica(replica)} with the version just read"
        what += f" ({version}, Accept-Encoding: {encoding})"
        answer.expect_success(what)
        api.expect_stored(thing, edit, what)


def expect_stale_refused(
    api: Api, thing: ObjectHandle, version: Any, holding: Edit, what: str, replica: int = 0
) -> Edit:
    edit = api.edit(thing)
    answer = api.owner.send(api.calls.update(thing, edit, version).at(replica))
    if answer.ok:
        raise Violation(f"{what} got {answer}: another writer's change is overwritten unnoticed")
    answer.expect_refusal("stale_version", what)
    api.expect_untouched(thing, edit, what, holding=holding)
    return edit


@dataclass(frozen=True)
class Overtaking:
    """What comes between a read and the write that depends on it."""

    description: str
    writes: int = 1
    conditional: bool = True
    encoding: str = "identity"
    by_peer: bool = False
    replica: int = 0
    """Where the object was last written and read before, and where the stale write goes."""

    def __str__(self) -> str:
        return self.description


def _overtakings(api: Api) -> list[Overtaking]:
    own = [
        Overtaking("one conditional write"),
        Overtaking("one plain write", conditional=False),
        Overtaking("two writes", writes=2),
        Overtaking("one write, read with gzip", encoding="gzip"),
    ]
    own += [
        Overtaking(f"a write at another address than replica {each}", replica=each)
        for each in api.capabilities.replicas
    ]
    return own + [Overtaking("a write of the peer", by_peer=True)] * api.has("peer")


@requirement(
    "versions.stale",
    evidence=[UPDATED, REFUSED, READ_BACK],
    needs=NEEDS,
    builds_on=["versions.reported", "versions.current", "versions.unconditional"],
)
@for_each(since=_overtakings)
@examples(first=parameters())
def stale(api: Api, since: Overtaking, first: Parameters) -> None:
    """A stale write is refused and not applied; after reading again, the same change succeeds.

    Lets one or two writes, with or without a version, by the peer or at another replica, come between the
    read and the write.

    Evidence: a write overtook the version, the stale one was refused, and the object was read back.
    """
    thing = api.make(first)
    if since.replica:
        api.await_replicas(thing)
    if since.conditional:
        # So that versions other than an object's very first one go stale too.
        write_current(api, thing, api.edit(thing), replica=since.replica)[0].require_success()
    if since.replica:
        api.await_replicas(thing)
    old = current_version(api, thing, since.encoding)
    if since.by_peer:
        _overtaken_by_peer(api, thing, old)
        return
    for _ in range(since.writes):
        held = api.edit(thing)
        answer = write_current(api, thing, held)[0] if since.conditional else api.owner.update(thing, held)
        answer.require_success()
    if api.readback.require_stored(thing, held).version == old and not api.readback.edits_never_recur():
        raise NothingToJudge("the object's values came round again")
    what = f"a write whose version is stale by {since}"
    edit = expect_stale_refused(api, thing, old, held, what, since.replica)
    what = "after a stale write and a new read, the same change"
    write_current(api, thing, edit)[0].expect_success(what)
    api.expect_stored(thing, edit, what)


def _overtaken_by_peer(api: Api, thing: ObjectHandle, old: Any) -> None:
    """The owner does not look in between, as it would not in a real lost update."""
    held = api.edit(thing)
    if not (api.peer.update(thing, held).ok and api.readback.edits_never_recur()):
        raise NothingToJudge("the peer may not change the owner's objects")
    expect_stale_refused(api, thing, old, held, "a write whose version is stale by a write of the peer")


@requirement(
    "versions.stale_delete",
    evidence=[UPDATED, REFUSED, READ_BACK],
    basis=INFERRED,
    needs=[
        applies_if(
            "a contract with versions.on_delete",
            lambda s: s.contract.versions and s.contract.versions.guards_deletes,
            "the contract does not say that a delete honours the version",
        ),
        *NEEDS,
        DELETE,
    ],
    weight=0.3,
    builds_on=["versions.stale"],
)
@examples(first=parameters())
def stale_delete(api: Api, first: Parameters) -> None:
    """A delete with a stale version is refused, and the object stays.

    Reads, updates, and deletes with the version that was read.

    Evidence: a write overtook the version, the delete was refused, and the object was read back.
    """
    thing = api.make(first)
    old, edit = current_version(api, thing), api.edit(thing)
    write_current(api, thing, edit)[0].require_success()
    api.readback.require_stored(thing, edit)
    what = "a delete with a stale version"
    api.owner.send(api.calls.delete(thing, old)).expect_refusal("stale_version", what)
    api.expect_untouched(thing, None, what)


def _demanding(api: Api) -> list[str]:
    rules = api.contract.versions
    demands = {"update": rules and rules.required, "delete": rules and rules.required_on_delete}
    return [name for name in demands if demands[name] and api.has(name)]


@requirement(
    "versions.required",
    evidence=[REFUSED, READ_BACK],
    needs=[
        optional(
            "a version that is required",
            lambda s: (rules := s.contract.versions) and (rules.required or rules.required_on_delete),
            "versions.required = true in the contract",
        ),
        VERSIONED,
        READ,
    ],
    weight=0.3,
)
@for_each(write=_demanding)
@examples(first=parameters())
def required(api: Api, write: str, first: Parameters) -> None:
    """Where a version is required, a write without one is refused, and changes nothing.

    Sends an update without one, and a delete if the contract says so: to a new object, and to one that has
    been updated.

    Evidence: each write was refused by the API itself, and the object was read back.
    """
    thing, what = api.make(first), f"{'an update' if write == 'update' else 'a delete'} without a version"
    for again in range(1 + api.has("update")):
        if again:
            write_current(api, thing, api.edit(thing))[0].require_success()
        edit = api.edit(thing) if write == "update" else None
        call = api.calls.unversioned(write, thing, edit)
        api.owner.send(call).expect_refusal("version_missing", what, cause=f"version_missing/{write}")
        api.expect_untouched(thing, edit, what)


@requirement(
    "versions.unconditional",
    evidence=[UPDATED, READ_BACK],
    needs=[
        applies_if(
            "a contract that lets an update go without a version",
            lambda s: not (s.contract.versions and s.contract.versions.required),
            "the contract requires a version",
        ),
        *NEEDS,
    ],
    weight=0.5,
)
@examples(first=parameters())
def unconditional(api: Api, first: Parameters) -> None:
    """Without a version, the last writer wins.

    Writes without one: twice on a new object, and again after a conditional write.

    Evidence: each write was accepted and shown by a read.
    """
    thing = api.make(first)
    for turn in range(3):
        if turn == 2 and (version := api.owner.read(thing).version) is not None:
            api.owner.update(thing, api.edit(thing), version)
        edit = api.edit(thing)
        if not (answer := write_patiently(api, api.calls.update(thing, edit))).ok:
            advice = "; if the API is meant to demand one, set versions.required = true" * answer.shut_out
            raise Violation(f"a write without a version got {answer}, where it must succeed{advice}")
        api.expect_stored(thing, edit, "a write without a version")


@requirement(
    "versions.race",
    evidence=[RACED, READ_BACK],
    basis=INFERRED,
    needs=NEEDS,
    weight=2,
    builds_on=["versions.stale"],
)
@examples(first=parameters())
def race(api: Api, first: Parameters) -> None:
    """Of racing writers with one version and different values, at most one wins, and its values are stored.

    Releases eight conditional writes together on open connections, spread over the replicas, then reads back.

    Evidence: writes that overlapped were answered, one won, and the object was read back.
    """
    thing = api.make(first)
    held = api.edit(thing)
    write_current(api, thing, held)[0].require_success()
    api.readback.require_stored(thing, held)
    # Two writers with the same values may both be told that they won.
    candidates = {
        api.readback.visible_values(edit): edit for edit in (api.edit(thing) for _ in range(api.pace(RACERS)))
    }
    candidates.pop(api.readback.visible_values(held), None)
    if len(candidates) < 2:
        raise NoEvidence("the update's values allow fewer than two different racing writes")
    api.await_replicas(thing)
    for _ in range(ATTEMPTS):
        version = current_version(api, thing)
        edits = {
            id(call := api.calls.update(thing, edit, version).at(api.replica(turn))): (call, edit)
            for turn, edit in enumerate(candidates.values())
        }
        answers = api.owner.race([call for call, _ in edits.values()], read_back=True)
        winners = [edits[id(answer.call)][1] for answer in answers if answer.ok]
        if len(winners) > 1:
            api.owner.read(thing)
            lost = f"{len(winners) - 1} update{'s were' if len(winners) > 2 else ' was'} lost"
            raise Violation(
                f"{len(winners)} of {len(answers)} racing writers with one version won: {lost}", certain=True
            )
        if winners:
            _expect_winner_stored(api, thing, winners[0])
            return
        api.expect_untouched(thing, next(iter(candidates.values())), "every racing write", holding=held)
    raise NoEvidence("no racing writer won")


def _expect_winner_stored(api: Api, thing: ObjectHandle, edit: Edit) -> None:
    try:
        api.expect_stored(thing, edit, "the winner of a race")
    except Violation as violation:
        # A copy without a clear answer had the same version, so it cannot rightly have come after the winner.
        violation.certain = True
        raise
