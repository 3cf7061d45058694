"""idempotency: how keys are compared, and how long they are remembered."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import (
    COUNTED,
    CREATED,
    DELETED,
    EFFECTS_COUNTED,
    REFUSED,
    REPEATED,
    fired,
)
from conformance.authoring.needs import COUNTABLE, DELETE, KEYED, KEYED_WRITE, LIST, READ, applies_if, control
from conformance.authoring.requirements import HARDENING, INFERRED, across, examples, for_each, requirement
from conformance.driver import identifiers
from conformance.driver.violations import Violation
from conformance.errors import NoEvidence
from conformance.suites.api.repeats import expect_late_repeat, expect_repeat
from conformance.suites.api.restarting import restart_target
from conformance.suites.api.writes import KeyedWrite, keyed_writes, prepared

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response

AFTER_REPEAT: dict[str, Any] = {"builds_on": ["idempotency.repeat"], "weight": 0.3}
# Leaves room for the clocks of several servers to disagree.
RETENTION_MARGIN_SECONDS = 60
OTHER_KEYS = {"quick": 5, "standard": 40, "deep": 500}
UNIQUE_LENGTH = 12
# Pairs that decoding, trimming or a database's collation tends to merge.
CONFUSABLE = (("+", " "), ("-", "_"), ("%", "_"), (".", "/"), ("'", '"'), (":", ";"), ("\\", "/"), ("*", "~"))


def _not_uuid(setting: str, otherwise: str) -> Any:
    return applies_if(
        f"a contract with idempotency.{setting}",
        lambda s: getattr(s.contract.idempotency, setting) and s.contract.idempotency.key_format != "uuid",
        otherwise,
    )


def _key(api: Api, length: int) -> str:
    return identifiers.random_text(length, identifiers.plain_characters(api.contract.idempotency))


def _other_character(api: Api, key: str, at: int) -> str:
    unlike = next(c for c in identifiers.plain_characters(api.contract.idempotency) if c != key[at].lower())
    return key[:at] + unlike + key[at + 1 :]


def _expect_distinct(api: Api, first: Parameters, key: str, twin: str, how: str) -> None:
    """Both keys must work, each for its own operation."""
    call, second = api.calls.create(first, key), api.another(first)
    original = api.owner.send(call)
    if not original.ok:
        api.owner.create(first).require_success()
        original.expect_success(f"a create with the allowed key {key!r}")
    api.tidy()
    answer = api.owner.create(second, twin)
    if not answer.ok or (api.resource.id and answer.id == original.id and not api.target.limits.alive):
        raise Violation(
            f"a key that differs from a used one only {how} got {answer}, as if it were the same key"
        )
    api.expect_objects(second, 1, f"a key that differs from a used one only {how}")
    expect_repeat(api, api.owner.create(second, twin), answer, f"a repeat with the key {twin!r}")


@requirement(
    "idempotency.key_case",
    evidence=[CREATED, REPEATED, COUNTED],
    needs=[
        KEYED,
        _not_uuid("key_case_sensitive", "the contract does not say that keys are case-sensitive"),
        LIST,
    ],
    **AFTER_REPEAT,
)
@examples(first=parameters())
def key_case(api: Api, first: Parameters) -> None:
    """Keys that differ only in case are different keys.

    Makes two objects under such keys.

    Evidence: a key made an object, its reuse was answered, and the objects were counted.
    """
    key = "a" + api.new_key()[1:]
    _expect_distinct(api, first, key, key.upper(), "in case")


def _positions(api: Api) -> list[str]:
    rules = api.contract.idempotency
    longest = rules.key_max_length and rules.key_format != "uuid"
    return ["first", "last", *(["last allowed"] if longest else [])]


@requirement(
    "idempotency.key_length", evidence=[CREATED, REPEATED, COUNTED], needs=[KEYED, LIST], **AFTER_REPEAT
)
@for_each(position=_positions)
@examples(first=parameters())
def key_length(api: Api, position: str, first: Parameters) -> None:
    """Every character of a key counts, up to the last that is allowed.

    Makes two objects under keys that differ in their first or last character, also at the greatest length.

    Evidence: a key made an object, its reuse was answered, and the objects were counted.
    """
    key = (
        _key(api, api.contract.idempotency.key_max_length or 0)
        if position == "last allowed"
        else api.new_key()
    )
    twin = _other_character(api, key, 0 if position == "first" else len(key) - 1)
    _expect_distinct(api, first, key, twin, f"in its {position} character")


def _characters(api: Api) -> list[tuple[str, str]]:
    rules = api.contract.idempotency
    allowed = rules.characters or ""
    size = min(rules.key_max_length or 64, 64) - UNIQUE_LENGTH - 1
    chunks = [allowed[at : at + size] for at in range(0, len(allowed), size)]
    unusual = [(chunk, chunk[::-1]) for chunk in chunks if chunk != chunk[::-1]]
    return unusual + [pair for pair in (*CONFUSABLE, ("%41", "A")) if set("".join(pair)) <= set(allowed)]


@requirement(
    "idempotency.key_alphabet",
    evidence=[CREATED, REPEATED, COUNTED],
    needs=[
        KEYED,
        _not_uuid("key_alphabet", "the contract does not say which characters a key may hold"),
        LIST,
    ],
    **AFTER_REPEAT,
)
@for_each(pair=_characters)
@examples(first=parameters())
def key_alphabet(api: Api, pair: tuple[str, str], first: Parameters) -> None:
    """Every allowed character works in a key, and none is taken for another.

    Covers the whole alphabet in a few keys, and tries pairs such as + and space.

    Evidence: a key made an object, its reuse was answered, and the objects were counted.
    """
    start = _key(api, UNIQUE_LENGTH)
    key, twin = (start + part + start[0] for part in pair)
    _expect_distinct(api, first, key, twin, f"by {pair[1]!r} for {pair[0]!r}")


@requirement(
    "idempotency.long_key",
    evidence=[REFUSED],
    basis=HARDENING,
    needs=[KEYED, _not_uuid("key_max_length", "the contract does not limit a key's length")],
    weight=0.3,
)
@examples(first=parameters())
def long_key(api: Api, first: Parameters) -> None:
    """A key that is too long is refused, not cut.

    Sends one that is a character over the limit.

    Evidence: the create was refused by the API itself.
    """
    key = _key(api, (api.contract.idempotency.key_max_length or 0) + 1)
    api.owner.create(first, key).expect_refusal("key_invalid", f"a key of {len(key)} characters")


def _expect_remembered(write: KeyedWrite, original: Response, when: str) -> None:
    what = f"a repeat of the {write} {when}"
    expect_repeat(write.api, write.send(), original, what)
    write.expect_once(what)


@requirement(
    "idempotency.many_keys",
    evidence=[CREATED, REPEATED, COUNTED],
    basis=INFERRED,
    needs=[KEYED, LIST],
    builds_on=["idempotency.repeat"],
    weight=0,
    long=True,
)
@examples(first=parameters())
def many_keys(api: Api, first: Parameters) -> None:
    """A key is not forgotten because others have been used since.

    Repeats a create after 40 others, or 500 at the deep setting; under a cap on objects, after one.

    Evidence: a key made an object, its reuse was answered, and the objects were counted.
    """
    write = prepared(api, "create", first)
    original = write.perform()
    others = 1 if api.run.inventory.caps.capped else OTHER_KEYS[api.run.options.depth]
    mark = api.scope.history.mark()
    used = missed = 0
    while used < others:
        other = api.another(first)
        made = api.owner.attempt(api.calls.create(other))
        # So long a chain would never get through a bad network if each link had to.
        if not made.ok and (missed := missed + 1) <= others // 4:
            continue
        api.thing(made.require_success(), other)
        api.scope.holdings.discard(api.name, other.marker, api.scope.history)
        used += 1
    api.scope.history.set_aside(mark)
    api.scope.notes.append(f"repeated after {others} other keys")
    _expect_remembered(write, original, f"after {others} other creates")


@requirement(
    "idempotency.after_delete",
    evidence=[DELETED, REPEATED, COUNTED],
    basis=INFERRED,
    needs=[
        KEYED,
        applies_if(
            "a contract whose keys outlive their objects",
            lambda s: s.contract.idempotency.lifetime == "retention",
            "a key lives only as long as its object",
        ),
        DELETE,
        READ,
        LIST,
    ],
    **AFTER_REPEAT,
)
@examples(first=parameters())
def after_delete(api: Api, first: Parameters) -> None:
    """A key is remembered after its object is deleted: a late repeat does not bring the object back.

    Creates, deletes, and repeats the create. That may be answered as any repeat is, or be refused, but not
    with a 404.

    Evidence: the object was deleted and seen gone, the repeat was answered, and the objects were counted.
    """
    write = prepared(api, "create", first)
    original = write.perform()
    api.remove(api.thing(original, first))
    expect_late_repeat(api, write.send(), original, "a repeat after the object was deleted")
    api.expect_objects(first, 0, "a repeat after the object was deleted")


@requirement(
    "idempotency.restart",
    evidence=[fired("restart"), REPEATED, EFFECTS_COUNTED],
    basis=INFERRED,
    needs=[KEYED_WRITE, control("restart"), COUNTABLE],
    **AFTER_REPEAT,
)
@across(kind=keyed_writes)
@examples(first=parameters())
def restart(api: Api, kind: str, first: Parameters) -> None:
    """A key is remembered across a restart.

    Makes each keyed write, restarts the target, waits until it serves again, and repeats the write.

    Evidence: the control succeeded or, after a 202, the target was seen to go down; it served again, and the
    effects were counted.
    """
    write = prepared(api, kind, first)
    original = write.perform()
    if not write.notice():
        raise NoEvidence("a set-up step failed: a new object is not in the owner's list")
    restart_target(api)
    if not write.has_taken_effect():
        raise NoEvidence(f"a set-up step failed: the restart lost what the {write} had done")
    _expect_remembered(write, original, "after a restart")


@requirement(
    "idempotency.retention",
    evidence=[fired("advance_clock"), REPEATED, EFFECTS_COUNTED],
    needs=[
        KEYED_WRITE,
        applies_if(
            "a contract with idempotency.retention_hours",
            lambda s: s.contract.idempotency.retention_hours,
            "the contract does not say how long keys are kept",
        ),
        control("advance_clock"),
        COUNTABLE,
    ],
    **AFTER_REPEAT,
)
@across(kind=keyed_writes)
@examples(first=parameters())
def retention(api: Api, kind: str, first: Parameters) -> None:
    """A key is remembered to the end of its retention.

    Makes each keyed write, moves the target's clock to two minutes before the end, uses another key, and
    repeats the write.

    Evidence: the control succeeded, the repeat was answered, and the effects were counted.
    """
    write = prepared(api, kind, first)
    began, original = time.monotonic(), write.perform()
    kept_for = 3600 * (api.contract.idempotency.retention_hours or 0)
    seconds = int(max(kept_for - 2 * RETENTION_MARGIN_SECONDS, kept_for / 2))
    api.trigger("advance_clock", seconds=seconds)
    # Many stores drop old keys only when they take a new one.
    if not api.run.inventory.caps.capped:
        write.twin().send().require_success()
    if time.monotonic() - began > (kept_for - seconds) / 2:
        raise NoEvidence("moving the clock took so long that the key may rightly have expired")
    _expect_remembered(write, original, f"after {seconds / 3600:.2f} hours")
