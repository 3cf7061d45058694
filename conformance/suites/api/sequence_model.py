"""Generated sequences of operations on a few objects, played against the target beside a small model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import Draw
from conformance.errors import NoEvidence
from conformance.suites.api import repeats
from conformance.suites.api.versions import write_current

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    from conformance.authoring.api import Api
    from conformance.driver.calls import ObjectHandle
    from conformance.driver.parameters import Edit, Parameters
    from conformance.driver.responses import Response
    from conformance.spec.target import Values

QUICK_STEPS = 5


@dataclass
class ObjectModel:
    """What must be true of one object, given what has been done to it."""

    name: str
    thing: ObjectHandle
    key: str
    original: Response
    exists: bool = True
    holding: Edit | None = None
    stale_versions: list[Any] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Step:
    name: str
    told: str
    """A sentence, with {} for the object."""
    possible: Callable[[Api], object]
    take: Callable[[Api, ObjectModel], object] | None = None
    """None for a create."""
    needs_object: bool = True
    """It cannot be taken on one that was deleted."""
    loses_response: bool = False

    def __repr__(self) -> str:
        return self.name


def _keyed(api: Api) -> bool:
    return api.promises_key() and api.has("list")


def has_key(api: Api, model: ObjectModel) -> bool:
    """Whether the key of its create must still be remembered."""
    return model.exists or api.contract.idempotency.lifetime == "retention"


def _versioned(api: Api) -> bool:
    return api.promises("versions") and api.has("update") and bool(api.capabilities.visible)


def _update(api: Api, model: ObjectModel, *, conditional: bool = False) -> None:
    edit = api.edit(model.thing)
    if conditional:
        answer, version = write_current(api, model.thing, edit)
    else:
        version = api.owner.read(model.thing).version if api.promises("versions") else None
        answer = api.owner.update(model.thing, edit)
    answer.require_success()
    model.holding = edit
    if version is not None:
        model.stale_versions.append(version)
    elif api.promises("versions"):
        raise NoEvidence("a read reports no version")


def _stale_update(api: Api, model: ObjectModel) -> None:
    if not model.stale_versions:
        _update(api, model)
    if api.owner.update(model.thing, api.edit(model.thing), model.stale_versions[-1]).ok:
        raise NoEvidence("a set-up step failed: a stale write was accepted")


def _delete(api: Api, model: ObjectModel) -> None:
    api.remove(model.thing)
    model.exists = False


CREATE = Step("create", "The owner creates {}.", lambda _: True)
LOST_CREATE = Step(
    "lost create",
    "The owner creates {}, loses the response and retries.",
    lambda api: _keyed(api) and api.promises("retry"),
    loses_response=True,
)
UPDATE = Step("update", "The owner updates {}.", lambda api: api.has("update"), _update)
STEPS = (
    UPDATE,
    Step(
        "repeat",
        "The owner repeats the create of {}.",
        _keyed,
        lambda api, model: api.owner.create(model.thing.parameters, model.key),
        needs_object=False,
    ),
    Step(
        "mismatch",
        "The owner reuses the key of {} for another request.",
        lambda api: _keyed(api) and not api.resource.named_in_path,
        lambda api, model: api.owner.create(api.another(model.thing.parameters), model.key),
        needs_object=False,
    ),
    Step("stale update", "The owner updates {} with a stale version.", _versioned, _stale_update),
    Step(
        "peer",
        "The peer creates an object with the key of {}.",
        lambda api: _keyed(api) and api.has("peer") and not api.run.inventory.caps.capped,
        lambda api, model: api.peer.create(api.another(model.thing.parameters), model.key),
    ),
    Step(
        "reader",
        "The reader reads {}.",
        lambda api: api.has("reader"),
        lambda api, model: api.reader.read(model.thing),
    ),
    Step(
        "outsider",
        "The outsider tries to read {}.",
        lambda api: api.has("outsider"),
        lambda api, model: api.outsider.read(model.thing),
    ),
    Step(
        "redeploy",
        "The owner redeploys {}.",
        lambda api: api.has("redeploy"),
        lambda api, model: api.owner.redeploy(model.thing).require_success(),
    ),
    Step(
        "conditional update",
        "The owner updates {} with its current version.",
        _versioned,
        partial(_update, conditional=True),
    ),
    Step("delete", "The owner deletes {}.", lambda api: api.has("delete"), _delete),
    LOST_CREATE,
)


@dataclass(frozen=True)
class OperationSequence:
    steps: tuple[Step, ...]

    def simpler(self) -> Iterator[OperationSequence]:
        """Shorter sequences, the boldest cuts first."""
        size = len(self.steps)
        for length in dict.fromkeys((size // 2, size // 4, 1)):
            for start in range(0, size, length) if length else ():
                yield OperationSequence(self.steps[:start] + self.steps[start + length :])

    def __str__(self) -> str:
        return ", ".join(step.name for step in (CREATE, *self.steps))


@dataclass(frozen=True)
class _Sequences(Draw):
    def strategy(self, bounds: Values) -> SearchStrategy[Any]:
        from hypothesis import strategies as st

        # Every sequence has every step, so that even a few of them cover many pairs of steps.
        extra = st.lists(st.sampled_from((*STEPS, CREATE)), max_size=3)
        return extra.flatmap(lambda more: st.permutations([*STEPS, *more])).map(
            lambda steps: OperationSequence(tuple(steps))
        )


def sequences() -> Draw:
    return _Sequences()


class Executor:
    """Plays the steps. Only the area under test judges them: here, a wrong answer is a failed set-up."""

    def __init__(self, api: Api, first: Parameters, *, losing: bool = False) -> None:
        self._api, self._first, self._create = api, first, LOST_CREATE if losing else CREATE
        self.models: list[ObjectModel] = []

    def play(self, sequence: OperationSequence, check: Callable[[ObjectModel], None]) -> None:
        """Call `check` after each step. A step that the resource cannot take is left out."""
        quick = self._api.run.options.depth == "quick"
        for step in (CREATE, *sequence.steps[: QUICK_STEPS if quick else None]):
            self.take(step, check)

    def take(self, step: Step, check: Callable[[ObjectModel], None]) -> None:
        if not step.possible(self._api):
            return
        last = self.models[-1] if step.take else None
        if last is None or not (last.exists if step.needs_object else has_key(self._api, last)):
            self._begin(step if step.loses_response else self._create)
        if step.take:
            self._api.scope.story.append(step.told.format(self.models[-1].name))
            step.take(self._api, self.models[-1])
        check(self.models[-1])

    def expect_counts(self) -> None:
        for model in self.models:
            self._api.expect_objects(
                model.thing.parameters, int(model.exists), f"the history of {model.name}"
            )

    def _begin(self, create: Step) -> None:
        api = self._api
        if api.target.limits.alive:
            for model in self.models:
                model.exists = False
            api.tidy()
        parameters, key, name = api.another(self._first), api.new_key(), chr(ord("A") + len(self.models))
        call = api.calls.create(parameters, key)
        api.scope.story.append(create.told.format(name))
        if create.loses_response:
            api.owner.lose(call, at_answer=True)
            original = repeats.retry_until_settled(api, call)
            thing = api.find(parameters)
        else:
            original = api.owner.send(call).require_success()
            thing = api.thing(original, parameters)
        self.models.append(ObjectModel(name, thing, key, original))
