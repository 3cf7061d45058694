"""Keeping track of what an example may have made."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conformance.authoring.context import Site
    from conformance.driver.calls import Call
    from conformance.driver.responses import Response


@dataclass
class Entry:
    """Everything under one marker."""

    marker: str
    resource: str
    parents: Mapping[str, Any]
    callers: list[str] = field(default_factory=list)
    ids: dict[str | int, str] = field(default_factory=dict)
    """Objects known to exist, each with the caller that made it."""
    deleted: set[str | int] = field(default_factory=set)
    unanswered: int = 0
    """Creates that may have made an object whose id is not known."""
    doubtful: bool = False
    """Only the list can tell what there is."""
    abandoned: bool = False
    """A create got no answer, so it may take effect after the example has counted."""
    listed: set[str | int] = field(default_factory=set)
    """Ids that were taken from a list, and not from the answer to a create."""
    recalled: bool = False
    """Read from a ledger, perhaps long after."""
    failure: str = ""
    """Why it could not be deleted."""

    def record(self) -> dict[str, Any]:
        known = {"callers": self.callers, "parents": dict(self.parents), "ids": list(self.ids.items())}
        return {"object": self.marker, "resource": self.resource, **known}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Entry:
        ids = dict(record["ids"])
        return cls(
            record["object"],
            record["resource"],
            record["parents"],
            record["callers"],
            ids,
            doubtful=True,
            recalled=True,
        )


class Objects:
    """One example's objects. Each is in the ledger before the request that may make it is sent."""

    def __init__(self, site: Site) -> None:
        self.entries: dict[tuple[str, str], Entry] = {}
        self._site = site
        self._lock = threading.Lock()

    @property
    def held(self) -> int:
        return sum(len(entry.ids) + entry.unanswered for entry in self.entries.values())

    def entry(self, resource: str, marker: str, parents: Mapping[str, Any]) -> Entry:
        place = (marker, f"{resource} {sorted(parents.items())}")
        return self.entries.setdefault(place, Entry(marker, resource, parents))

    def before_create(self, resource: str, call: Call, caller: str) -> Entry:
        with self._lock:
            self._site.budget.take(self.held)
            entry = self.entry(resource, call.marker or "", call.parents)
            entry.unanswered += 1
            if caller not in entry.callers:
                entry.callers.append(caller)
                self._site.ledger.write(**entry.record())
            return entry

    def after_create(self, entry: Entry, answer: Response | None, caller: str) -> None:
        with self._lock:
            made = answer.id if answer and answer.ok and self._is_ours(entry, answer) else None
            if made != entry.marker and any(
                made in other.ids and (other.resource, other.ids[made]) != (entry.resource, caller)
                for other in self.entries.values()
            ):
                # A replay of another's answer: here, a counted id may be a stranger's object.
                made = None
            if made is None and not (answer and answer.refused and answer.status < 500):
                entry.doubtful = True
                entry.abandoned |= not (answer and answer.status)
                return
            entry.doubtful |= bool(answer and answer.exchange.raced)
            entry.unanswered -= 1
            if made is None or not self._add(entry, made, caller):
                self._site.budget.adjust(-1)

    def _is_ours(self, entry: Entry, answer: Response) -> bool:
        """A faulty create can answer with someone else's object, which must not be deleted."""
        if answer.call.mangled or not self._site.profiles[entry.resource].echoes_marker:
            return True
        return self._site.run in answer.exchange.text.lower()

    def adopt(self, entry: Entry, ids: list[str | int], caller: str) -> None:
        """Take on objects that a list, or a write to an absent id, has shown to exist."""
        with self._lock:
            for made in ids:
                if self._add(entry, made, caller):
                    if entry.unanswered:
                        entry.unanswered -= 1
                    else:
                        self._site.budget.adjust(1)

    def settle(self, entry: Entry) -> None:
        """The list has been read, and nothing is under way."""
        with self._lock:
            self._site.budget.adjust(-entry.unanswered)
            entry.unanswered, entry.doubtful = 0, False

    def forget(self, resource: str, made: str | int) -> None:
        with self._lock:
            for entry in self.entries.values():
                if entry.resource == resource and made in entry.ids:
                    del entry.ids[made]
                    entry.deleted.add(made)

    def _add(self, entry: Entry, made: str | int, caller: str) -> bool:
        if made in entry.deleted and made != entry.marker:
            # A replay names the deleted object, whose id may be another's by now.
            entry.doubtful = True
            return False
        # Where the id is the name, two accounts can each hold an object under it.
        shared_name = made == entry.marker and entry.ids.get(made, caller) != caller
        entry.doubtful |= shared_name
        if any(made in other.ids and other.resource == entry.resource for other in self.entries.values()):
            return False
        entry.ids[made] = caller
        self._site.ledger.write(**entry.record())
        return True
