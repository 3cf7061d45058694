"""What a run may have made, in explicit states."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple, Self

from conformance.history.lazy import lazy


class Standing(Enum):
    """What is known of the object under an id. Only one that is OURS may be written to."""

    OURS = auto()
    """It has shown the run's marker, and nothing since can have removed it."""
    REPORTED = auto()
    """A response named it, without proving that the run made it."""
    LISTED = auto()
    """A list showed it with the marker, but lists can trail."""
    FORMER = auto()
    """It was ours before a delete whose outcome is unknown, or when a ledger was written."""
    DELETED = auto()
    GONE = auto()
    """Nothing of ours is under this id, although the run did not see itself delete it."""

    @property
    def may_remain(self) -> bool:
        return self not in (Standing.DELETED, Standing.GONE)


class Search(IntEnum):
    """Whether there may be objects whose ids are not known."""

    NEEDLESS = 0
    DUE = 1
    AT_END = 2
    """A create may still take effect, so a look before the end of the run settles nothing."""
    FUTILE = 3
    """A create without a clear response lacked the marker, so no search can rule its object out."""


@dataclass(eq=False)
class Held:
    id: str | int
    maker: str
    """The caller that made it."""
    standing: Standing
    marked: bool = True
    """It has come with the marker, so an object without one under its id is another."""
    edited: bool = False
    """The run has written to it since, which may have replaced the marker."""
    missed: bool = False
    """A read did not show it, although nothing had been sent that could remove it."""
    reserved: bool = False
    """Writes to it may overlap its delete, since its id is not given out again at once."""
    freed: bool = False
    """It is reserved, and a delete may have removed it."""

    def confirm(self) -> None:
        self.standing, self.marked = Standing.OURS, True


class Place(NamedTuple):
    """What tells one claim from another."""

    resource: str
    marker: str
    parents: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, resource: str, marker: str, parents: Mapping[str, Any]) -> Self:
        return cls(resource, marker, tuple(sorted((name, str(value)) for name, value in parents.items())))


Traits = dict[str, list[str]]
"""Digests of an object's values, by field."""


@dataclass
class Borrowed:
    """What else vouches for a claim whose marker is a name that a judged command chose."""

    nameless: bool = False
    """The request showed no name, so the marker is made up and no object bears it."""
    dated: float = 0
    """When the command last wrote under this name, in seconds since 1970."""
    open: list[Traits] = field(default_factory=list)
    """What each open create sent."""
    contested: str = ""
    """Why no object can be put down to an open create. It holds even after a rival has gone."""
    shown: dict[str, Traits] = field(default_factory=dict)
    """By id: what an object showed, in the fields that the command has set."""
    doubted: list[str] = field(default_factory=list)
    """Ids that an answer named, and that may have been there before."""
    doubt: str = ""
    """Why the last search settled nothing."""


@dataclass(eq=False)
class Claim:
    """Everything under one marker in one collection."""

    resource: str
    marker: str
    parents: Mapping[str, Any] = field(default_factory=dict)
    callers: list[str] = field(default_factory=list)
    """Those who sent a create."""
    objects: dict[str, Held] = field(default_factory=dict)
    """By id, as text."""
    open_creates: int = 0
    """Creates that may have made an object whose id is not known."""
    search: Search = Search.NEEDLESS
    fields: list[str] = field(default_factory=list)
    """Where a create that was not the declared one put the marker."""
    unfound: bool = False
    """A create was accepted, and what it made has not been found."""
    strangers: set[str] = field(default_factory=set)
    """Ids that were there before an open create of a judged command."""
    borrowed: Borrowed | None = None
    failure: str = ""
    """Why something could not be deleted."""

    @lazy
    def place(self) -> Place:
        return Place.of(self.resource, self.marker, self.parents)

    @property
    def remaining(self) -> list[Held]:
        return [held for held in self.objects.values() if held.standing.may_remain]

    @property
    def settled(self) -> bool:
        return not (self.remaining or self.search or self.unfound)

    def need_search(self, search: Search = Search.DUE) -> None:
        self.search = max(self.search, search)

    def as_entry(self) -> dict[str, Any]:
        """Its line in a ledger."""
        remaining = self.remaining
        return {
            "object": self.marker,
            "resource": self.resource,
            "parents": dict(self.parents),
            "callers": self.callers,
            "ids": [[held.id, held.maker] for held in remaining],
            "unmarked": [held.id for held in remaining if not held.marked],
            "search": int(max(self.search, Search.DUE if self.open_creates else Search.NEEDLESS)),
            "fields": self.fields,
            "unfound": self.unfound,
            "strangers": sorted(self.strangers),
            **({"borrowed": asdict(self.borrowed)} if self.borrowed else {}),
        }

    @classmethod
    def from_entry(cls, entry: Mapping[str, Any]) -> Self:
        unmarked = entry.get("unmarked", ())
        objects = {
            str(made): Held(made, maker, Standing.FORMER, marked=made not in unmarked)
            for made, maker in entry["ids"]
        }
        borrowed = Borrowed(**entry["borrowed"]) if "borrowed" in entry else None
        search = Search(entry.get("search", Search.DUE))
        if borrowed:
            search = Search.DUE if borrowed.open else Search.NEEDLESS
        return cls(
            *(entry["resource"], entry["object"], entry["parents"], entry["callers"], objects),
            search=search,
            borrowed=borrowed,
            fields=entry.get("fields", []),
            unfound=entry.get("unfound", False),
            strangers=set(entry.get("strangers", ())),
        )


class Count(NamedTuple):
    """The objects under a marker, when a requirement had counted them and found the number right."""

    task: str
    resource: str
    marker: str
    ids: list[str]
