"""The record of one run of the command."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from conformance.errors import NoEvidence
from conformance.history.records import Actor

if TYPE_CHECKING:
    from conformance.history.messages import Exchange, Request
    from conformance.spec.contract import RefusalName

CALLER = Actor("the command")
Kind = Literal["lost", "refusal", "retry_after", "lasting", "degraded"]
MAX_ATTEMPTS = 20
RETRY_AFTER_SECONDS = 2
_EMPTY: tuple[object, ...] = (None, "", {})
_OCCASIONS = {
    "lost": "a lost response",
    "retry_after": "an outage with Retry-After",
    "lasting": "a lasting outage",
    "degraded": "a degraded deployment",
    "unavailable": "a passing outage",
    "key_completed": '"already done"',
    "key_in_flight": '"in progress"',
    "key_mismatch": "a key mismatch",
    "stale_version": "a stale write",
}

REWORDED = "These words differ from one release to the next."


class CannotStage(NoEvidence):
    """This disturbance cannot be made to look as the target would make it."""


@dataclass(eq=False)
class ClientCall:
    """One call that the command made."""

    exchange: Exchange
    """The request as the command sent it, and the answer as the command got it."""
    request: Request
    """Its path is the one under base_url, or the whole address if it lies outside."""
    fields: Mapping[str, list[str]]
    name: str = "other"
    """A declared operation, "login" or "other"."""
    resource: str | None = None
    route: str = ""
    """The same for this call in every run, whatever the ids."""
    values: Mapping[str, str] = field(default_factory=dict)
    """What stands where the operation has {id}, {marker} or a parent."""
    writes: bool = False
    needs_leave: bool = False
    """Neither its method nor its object says what it does, so only `[client] allow` lets it through."""
    telling: tuple[str, ...] = ()
    """The fields that say which action it is."""
    key: str | None = None
    version: str | None = None
    signed: bool = False
    nonce: str | None = None
    signature: str | None = None
    credential: str = ""
    content: Any = None
    """What it asks for: all but the key, the version, credentials and signing."""
    shape: frozenset[str] = frozenset()
    """The names of the fields in `content`."""
    ok: bool = False
    """Whether the target did it, whatever the command was told."""
    made: str | int | None = None
    own: bool = False
    """It is aimed at an object that the command made."""
    disturbed: bool = False

    @property
    def subject(self) -> tuple[str, str, str | None]:
        return self.route, self.request.path, self.values.get("id")

    def __str__(self) -> str:
        return f"the {self.name} of {self.resource}" if self.resource else self.route


@dataclass(frozen=True)
class Disturbance:
    kind: Kind
    call: ClientCall
    """In the undisturbed run."""
    refusal: RefusalName | None = None
    status: int | None = None
    """Where the contract allows several."""

    def __str__(self) -> str:
        cause = self.refusal if self.kind == "refusal" else self.kind
        return f"{_OCCASIONS.get(cause or '', f'the refusal {cause}')} on {self.call}"


@dataclass(eq=False)
class Trial:
    disturbance: Disturbance | None
    undisturbed: Trial | None
    steps: list[ClientCall] = field(default_factory=list)
    exit_code: int | None = None
    """None: it had to be stopped."""
    output: str = ""
    trouble: str = ""
    """Why the run is no evidence of good behaviour."""
    version_moved: bool = False
    """A stale write was stale in fact, so a new read gives a new version."""

    @property
    def hit(self) -> ClientCall:
        return next(step for step in self.steps if step.disturbed)

    @property
    def reached(self) -> bool:
        return any(step.disturbed for step in self.steps)

    @property
    def served(self) -> bool:
        """Whether the target showed that it works. An empty 200 can come from anything."""
        return any(
            step.ok
            and (step.made is not None or step.exchange.status != 200 or step.exchange.body not in _EMPTY)
            for step in self.steps
        )

    @property
    def reacted(self) -> bool:
        """Whether the command made other calls, or ended otherwise, than when it was left alone."""
        assert self.undisturbed
        calls, usual = ([step.route for step in each.steps] for each in (self, self.undisturbed))
        return self.reached and (calls, self.exit_code) != (usual, self.undisturbed.exit_code)

    @property
    def later(self) -> list[ClientCall]:
        return self.after(self.hit)

    def after(self, step: ClientCall) -> list[ClientCall]:
        return self.steps[self.steps.index(step) + 1 :]

    @property
    def planned(self) -> list[ClientCall]:
        """What the command goes on to do when this call is left alone."""
        assert self.undisturbed and self.disturbance
        return self.undisturbed.after(self.disturbance.call)

    @property
    def retries(self) -> list[ClientCall]:
        """Later attempts at the disturbed call, as against further operations that merely look like it."""
        hit = self.hit
        if not hit.writes:
            return _unbroken_copies(hit, self.later)
        assert self.disturbance
        call = self.disturbance.call
        planned = _operations(s for s in self.planned if s.route == call.route and not _same_key(s, call))
        later = [step for step in self.later if step.route == hit.route]
        others = [step for step in later if not _same_key(step, hit)]
        # Only what goes beyond the undisturbed run is a retry. Names may be drawn anew for each attempt.
        copies = _surplus(
            [step for step in others if step.content == hit.content],
            sum(step.content == call.content for step in planned),
        )
        if not copies and hit.name == "create":
            alike = [step for step in others if step.shape == hit.shape]
            copies = _surplus(alike, sum(step.shape == call.shape for step in planned))
        return [step for step in later if step in copies or _same_key(step, hit)]

    @property
    def surplus_creates(self) -> list[ClientCall]:
        """The creates of each resource of which more were made, and left, than in the undisturbed run."""
        assert self.undisturbed
        due = self.undisturbed.objects_left
        over = {resource for resource, count in self.objects_left.items() if count > due[resource] > 0}
        creates = [step for step in self.steps if step.made is not None and step.resource in over]
        planned = sum(step.made is not None and step.resource in over for step in self.undisturbed.steps)
        return creates if len(creates) > planned else []

    @property
    def objects_left(self) -> Counter[str | None]:
        made = Counter(step.resource for step in self.steps if step.made is not None)
        return made - Counter(step.resource for step in self.steps if step.name == "delete" and step.ok)

    @property
    def writes_done(self) -> Counter[str]:
        return Counter(step.route for step in self.steps if step.writes and step.ok)

    @property
    def writes_tried(self) -> Counter[str]:
        return Counter(step.route for step in self.steps if step.writes)


def _same_key(one: ClientCall, other: ClientCall) -> bool:
    return one.key is not None and one.key == other.key


def _operations(steps: Iterable[ClientCall]) -> list[ClientCall]:
    """The first attempt under each key, and every call that has none."""
    firsts: dict[object, ClientCall] = {}
    for step in steps:
        firsts.setdefault(step.key or step, step)
    return list(firsts.values())


def _surplus(steps: list[ClientCall], expected: int) -> list[ClientCall]:
    operations = _operations(steps)
    return operations[: max(0, len(operations) - expected)]


def _unbroken_copies(read: ClientCall, later: list[ClientCall]) -> list[ClientCall]:
    copies = []
    for step in later:
        if step.content == read.content:
            copies.append(step)
        elif step.name != "login":
            break
    return copies
