"""Generated histories of a few objects, played against the target beside a small model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import Draw
from conformance.authoring.outcomes import NoEvidence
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
STEPS = (
    "update",
    "repeat",
    "mismatch",
    "stale update",
    "peer",
    "reader",
    "outsider",
    "redeploy",
    "conditional update",
    "delete",
    "lost create",
)


@dataclass(frozen=True)
class OperationSequence:
    steps: tuple[str, ...]

    def simpler(self) -> Iterator[OperationSequence]:
        """Shorter stories, the boldest cuts first."""
        size = len(self.steps)
        for length in dict.fromkeys((size // 2, size // 4, 1)):
            for start in range(0, size, length) if length else ():
                yield OperationSequence(self.steps[:start] + self.steps[start + length :])

    def __str__(self) -> str:
        return ", ".join(("create", *self.steps))


@dataclass(frozen=True)
class _Sequences(Draw):
    def strategy(self, bounds: Values) -> SearchStrategy[Any]:
        from hypothesis import strategies as st

        # Every story has every step, so that even a few stories cover many pairs of them.
        extra = st.lists(st.sampled_from((*STEPS, "create")), max_size=3)
        return extra.flatmap(lambda more: st.permutations([*STEPS, *more])).map(
            lambda steps: OperationSequence(tuple(steps))
        )


def sequences() -> Draw:
    return _Sequences()


@dataclass
class ObjectModel:
    """The model: what must be true of one object, given its history."""

    name: str
    thing: ObjectHandle
    key: str
    original: Response
    exists: bool = True
    holding: Edit | None = None
    stale_versions: list[Any] = field(default_factory=list)


class Executor:
    """Plays the steps. Only the area under test judges them: here, a wrong answer is a failed set-up."""

    def __init__(self, api: Api, first: Parameters, *, losing: bool = False) -> None:
        self.api, self._first, self._losing = api, first, losing
        self.models: list[ObjectModel] = []

    def play(self, sequence: OperationSequence, check: Callable[[ObjectModel], None]) -> None:
        """Call `check` after each step. A step that the resource cannot take is left out."""
        for step in ("create", *sequence.steps[: QUICK_STEPS if self.api.site.depth == "quick" else None]):
            if not self._can(step):
                continue
            if step.endswith("create") or (not self.models[-1].exists and step not in ("repeat", "mismatch")):
                self._begin(lost=self._losing or step == "lost create")
            if not step.endswith("create"):
                self._take(step, self.models[-1])
            check(self.models[-1])

    def expect_counts(self) -> None:
        for model in self.models:
            self.api.expect_objects(model.thing.parameters, int(model.exists), f"the history of {model.name}")

    def _can(self, step: str) -> bool:
        api = self.api
        versioned = api.promises("versions") and api.has("update") and bool(api.profile.visible)
        keyed = api.promises("idempotency") and api.has("list")
        possible = {
            "create": True,
            "lost create": keyed and api.promises("retry"),
            "repeat": keyed,
            "mismatch": keyed and not api.resource.named_in_path,
            "peer": keyed and api.has("peer") and not api.site.budget.capped,
            "stale update": versioned,
            "conditional update": versioned,
        }
        return possible.get(step, api.has(step))

    def _begin(self, *, lost: bool) -> None:
        api = self.api
        if api.target.limits.alive:
            for model in self.models:
                model.exists = False
            api.tidy()
        parameters, key, name = api.another(self._first), api.new_key(), chr(ord("A") + len(self.models))
        call = api.calls.create(parameters, key)
        api.story.append(f"The owner creates {name}" + (", loses the response and retries." if lost else "."))
        if lost:
            api.owner.lose(call, at_answer=True)
            original = repeats.retry_until_settled(api, call)
            thing = api.find(parameters)
        else:
            original = api.owner.send(call).require_success()
            thing = api.thing(original, parameters)
        self.models.append(ObjectModel(name, thing, key, original))

    def _take(self, step: str, model: ObjectModel) -> None:
        api, thing = self.api, model.thing
        api.story.append(_TOLD[step].format(model.name))
        if step in ("update", "conditional update"):
            self._update(model, conditional=step != "update")
        elif step == "stale update":
            if not model.stale_versions:
                self._update(model, conditional=False)
            self._require_refused(api.owner.update(thing, api.edit(thing), model.stale_versions[-1]))
        elif step == "repeat":
            api.owner.create(thing.parameters, model.key)
        elif step == "mismatch":
            api.owner.create(api.another(thing.parameters), model.key)
        elif step == "peer":
            api.peer.create(api.another(thing.parameters), model.key)
        elif step in ("reader", "outsider"):
            api.caller(step).read(thing)
        elif step == "redeploy":
            api.owner.redeploy(thing).require_success()
        else:
            api.remove(thing)
            model.exists = False

    def _update(self, model: ObjectModel, *, conditional: bool) -> None:
        api, edit = self.api, self.api.edit(model.thing)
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

    @staticmethod
    def _require_refused(answer: Response) -> None:
        if answer.ok:
            raise NoEvidence("a set-up step failed: a stale write was accepted")


_TOLD = {
    "update": "The owner updates {}.",
    "conditional update": "The owner updates {} with its current version.",
    "stale update": "The owner updates {} with a stale version.",
    "repeat": "The owner repeats the create of {}.",
    "mismatch": "The owner reuses the key of {} for another request.",
    "peer": "The peer creates an object with the key of {}.",
    "reader": "The reader reads {}.",
    "outsider": "The outsider tries to read {}.",
    "redeploy": "The owner redeploys {}.",
    "delete": "The owner deletes {}.",
}
