"""Sequences: each area's promises hold after any history, not only on a new object."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import (
    COUNTED,
    CREATED,
    LOSS_TOOK_EFFECT,
    REPEATED,
    When,
    answered,
    seen,
    working,
)
from conformance.authoring.needs import KEYED, LIST, OUTSIDER, READ, READER, refusal
from conformance.authoring.requirements import INFERRED, examples, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.spec.effects import Effect
from conformance.suites.api import masking, probes, versions
from conformance.suites.api.repeats import expect_late_repeat, expect_repeat, says_deleted, says_done
from conformance.suites.api.sequence_model import (
    UPDATE,
    Executor,
    ObjectModel,
    OperationSequence,
    has_key,
    sequences,
)

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters

SEQUENCE: dict[str, Any] = {"basis": INFERRED, "weight": 0.5, "long": True}


@requirement(
    "access.sequence",
    evidence=[CREATED, answered("reader"), working("reader")],
    needs=[refusal("permission_denied"), READER, READ],
    builds_on=["access.permission"],
    **SEQUENCE,
)
@examples(sequence=sequences(), first=parameters())
def access(api: Api, sequence: OperationSequence, first: Parameters) -> None:
    """Whatever has happened to an object, the reader cannot change it.

    After each step of a generated history, the reader tries every write.

    Evidence: the reader was refused on an object that was there, and its credentials worked before and after.
    """

    if not probes.object_writes(api):
        raise NothingToJudge("the resource has no write to an object")

    def check(model: ObjectModel) -> None:
        for name in probes.object_writes(api) if model.exists else ():
            call = probes.aimed(name, api, api.reader, model.thing).call
            what = f"the reader's {name} of {model.name}"
            api.reader.send(call).expect_refusal("permission_denied", what, cause=f"permission_denied/{name}")

    Executor(api, first).play(sequence, check)


@requirement(
    "masking.sequence",
    evidence=[CREATED, answered("outsider", 3), working("outsider")],
    needs=[OUTSIDER, READ],
    builds_on=["masking.read"],
    **SEQUENCE,
)
@examples(sequence=sequences(), first=parameters())
def hidden(api: Api, sequence: OperationSequence, first: Parameters) -> None:
    """Whatever has happened to an object, deletion included, to the outsider it looks absent.

    After each step of a generated history, the outsider's read is compared with reads of absent objects.

    Evidence: the owner made the object, the outsider was answered about both, and its credentials worked
    before and after.
    """
    Executor(api, first).play(
        sequence, lambda model: masking.compare(api, masking.PLAIN_READ, model.thing, confirmed=True)
    )


@requirement(
    "retry.sequence",
    evidence=[LOSS_TOOK_EFFECT, REPEATED, COUNTED],
    needs=[KEYED, READ, LIST],
    builds_on=["retry.lost_response", "idempotency.repeat"],
    **SEQUENCE,
)
@examples(sequence=sequences(), first=parameters())
def retried(api: Api, sequence: OperationSequence, first: Parameters) -> None:
    """Whatever happens between a lost response and a late retry, no second object is made.

    Every create of a generated history loses its response, and is retried again after each later step.

    Evidence: the target had begun to send a success for a create that was lost, its retries were answered,
    and the objects were counted.
    """

    def check(model: ObjectModel) -> None:
        if not has_key(api, model):
            return
        answer = api.owner.create(model.thing.parameters, model.key)
        if not (says_done(api, answer) or (says_deleted(answer) and not model.exists)):
            raise Violation(
                f"a late retry of the create of {model.name} got {answer}, not the answer to a repeat"
            )

    executor = Executor(api, first, losing=True)
    executor.play(sequence, check)
    executor.expect_counts()


@requirement(
    "idempotency.sequence",
    evidence=[CREATED, REPEATED, COUNTED],
    needs=[KEYED, READ, LIST],
    builds_on=[
        "idempotency.repeat",
        "idempotency.mismatch",
        "idempotency.after_delete",
        "idempotency.other_caller",
    ],
    **SEQUENCE,
)
@examples(sequence=sequences(), first=parameters())
def keyed(api: Api, sequence: OperationSequence, first: Parameters) -> None:
    """Whatever has happened to an object, its key still stands for the one request that made it.

    After each step of a generated history, the create is repeated; at the end its key is reused, and the
    objects are counted.

    Evidence: a key made an object, its reuse was answered, and the objects were counted.
    """

    def check(model: ObjectModel) -> None:
        if has_key(api, model):
            answer = api.owner.create(model.thing.parameters, model.key)
            expect = expect_repeat if model.exists else expect_late_repeat
            expect(api, answer, model.original, f"the repeat of the create of {model.name}")

    executor = Executor(api, first)
    executor.play(sequence, check)
    for model in executor.models if not api.resource.named_in_path else ():
        if has_key(api, model):
            _expect_reuse_makes_nothing(api, model, api.another(first))
    executor.expect_counts()


def _expect_reuse_makes_nothing(api: Api, model: ObjectModel, other: Parameters) -> None:
    reused, what = api.owner.create(other, model.key), f"another request with the key of {model.name}"
    if api.contract.idempotency.mismatch == "replay":
        api.expect_objects(other, 0, what)
    elif model.exists or not says_deleted(reused):
        reused.expect_refusal("key_mismatch", what)


@requirement(
    "versions.sequence",
    evidence=[
        seen("a stale write was refused", lambda r: r.refused and r.effect is Effect.UPDATES, when=When.ANY),
        CREATED,
    ],
    needs=versions.NEEDS,
    builds_on=["versions.stale", "versions.current"],
    **SEQUENCE,
)
@examples(sequence=sequences(), first=parameters())
def versioned(api: Api, sequence: OperationSequence, first: Parameters) -> None:
    """Whatever has happened to an object, its earlier versions stay stale and its last accepted write stays
    stored.

    After each step of a generated history, the oldest and the two newest stale versions are tried.

    Evidence: in some sequence, a write with an earlier version was refused.
    """

    def check(model: ObjectModel) -> None:
        if not (model.exists and model.holding):
            return
        read = api.expect_stored(model.thing, model.holding, f"the last update of {model.name}")
        # With few possible values, the content and so its hash can come round again.
        for version in (model.stale_versions[0], *model.stale_versions[-2:]):
            if version != read.version or api.readback.edits_never_recur():
                versions.expect_stale_refused(
                    api, model.thing, version, model.holding, f"a stale write to {model.name}"
                )

    executor = Executor(api, first)
    executor.play(sequence, check)
    if not any(model.holding for model in executor.models):
        executor.take(UPDATE, check)
