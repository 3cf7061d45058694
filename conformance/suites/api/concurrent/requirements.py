"""The promises about keys and versions, when several callers write at once."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import CREATED, RACED, READ_BACK
from conformance.authoring.needs import COUNTABLE, EDITS, KEYED_WRITE, READ, UPDATE, VERSIONED
from conformance.authoring.requirements import INFERRED, examples, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.suites.api.concurrent.judging import Judge
from conformance.suites.api.concurrent.player import Player
from conformance.suites.api.concurrent.programs import Kind, Program, Programs

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters

CONCURRENT: dict[str, Any] = {"basis": INFERRED, "evidence": [CREATED, RACED, READ_BACK], "long": True}
WITH_KEYS = Programs(
    (
        (Kind.UPDATE, Kind.REPEAT, Kind.REPEAT),
        (Kind.UPDATE, Kind.RECREATE, Kind.RECREATE, Kind.READ),
        (Kind.DELETE, Kind.REPEAT, Kind.RECREATE, Kind.READ),
        (Kind.UPDATE, Kind.DELETE, Kind.RECREATE, Kind.RECREATE),
    )
)
WITH_VERSIONS = Programs(
    (
        (Kind.CONDITIONAL,) * 4,
        (Kind.PARTIAL, Kind.PARTIAL),
        (Kind.PARTIAL, Kind.PARTIAL, Kind.READ),
        (Kind.UPDATE, Kind.CONDITIONAL, Kind.REPEAT),
        (Kind.CONDITIONAL_PARTIAL, Kind.PARTIAL, Kind.CONDITIONAL),
        (Kind.CONDITIONAL, Kind.CONDITIONAL_DELETE, Kind.CONDITIONAL),
        (Kind.UPDATE, Kind.DELETE, Kind.CONDITIONAL, Kind.RECREATE),
        (Kind.DELETE, Kind.UPDATE, Kind.PARTIAL),
    )
)


def _possible(api: Api, *, versioned: bool) -> set[Kind]:
    """`versioned` takes in what only the promise against lost updates speaks of."""
    updates, deletes = api.has("update"), api.capabilities.deletes_freely
    conditions = api.contract.versions if versioned and api.promises("versions") else None
    merges = versioned and api.capabilities.merges
    possible = {
        Kind.READ: True,
        Kind.UPDATE: updates,
        Kind.CONDITIONAL: conditions,
        Kind.PARTIAL: merges,
        Kind.CONDITIONAL_PARTIAL: conditions and merges,
        Kind.REPEAT: True,
        Kind.RECREATE: api.promises_key() and api.has("list"),
        Kind.DELETE: deletes,
        Kind.CONDITIONAL_DELETE: deletes and conditions and conditions.guards_deletes,
    }
    if api.contract.idempotency.lifetime == "object":
        # A repeat of the create that meets a delete may rightly make the object anew.
        possible[Kind.RECREATE if versioned else Kind.DELETE] = False
    return {kind for kind in possible if possible[kind]}


def _play(api: Api, program: Program, player: Player, judge: Judge) -> None:
    if api.has("delete") and not api.capabilities.deletes_freely:
        api.scope.notes.append("without deletes, since nothing showed that a freed id stays free")
    for steps in program.rounds:
        if player.play(steps):
            judge.settle()
    if not any(each.response.raced for each in player.played[1:]):
        raise NothingToJudge("the resource can take no two of the program's steps together")
    if any(each.intent.kind is Kind.RECREATE for each in player.played):
        holdings, thing = api.scope.holdings, player.thing
        api.readback.count(api.owner, thing.parameters, expected=0)
        if holdings.claim(api.name, thing.marker).objects.keys() - {str(thing.id)}:
            raise Violation("a repeat of the create, among other writes, made a second object", certain=True)


@requirement(
    "idempotency.concurrent",
    needs=[KEYED_WRITE, READ, COUNTABLE],
    builds_on=["idempotency.repeat", "idempotency.race", "idempotency.after_delete"],
    weight=0.5,
    **CONCURRENT,
)
@examples(program=WITH_KEYS, first=parameters())
def keyed(api: Api, program: Program, first: Parameters) -> None:
    """Whatever overlaps a keyed write and its repeats, it takes effect once.

    Plays a generated program of repeats, updates, deletes, reads and lost answers, in rounds that are
    released together over the callers and replicas. Some order of the steps must explain every answer.

    Evidence: steps that overlapped were answered, and the object was read back after each round.
    """
    player = Player(api, first, _possible(api, versioned=False), follows_values=api.promises_key("update"))
    _play(api, program, player, Judge(api, player, revives=True))


@requirement(
    "versions.concurrent",
    needs=[VERSIONED, READ, UPDATE, EDITS],
    promised_by=lambda resource: resource.update and resource.update.merges,
    builds_on=["versions.stale", "versions.unconditional", "versions.race", "idempotency.concurrent"],
    **CONCURRENT,
)
@examples(program=WITH_VERSIONS, first=parameters())
def versioned(api: Api, program: Program, first: Parameters) -> None:
    """Whichever writes overlap, none that was accepted is lost.

    Plays a generated program of plain, conditional and partial updates, deletes, repeats, reads and lost
    answers, in rounds that are released together over the callers and replicas. Some order of the steps must
    explain every answer. An update with `merges` makes this promise even without versions.

    Evidence: steps that overlapped were answered, and the object was read back after each round.
    """
    player = Player(api, first, _possible(api, versioned=True), follows_values=True)
    _play(api, program, player, Judge(api, player, revives=None))
