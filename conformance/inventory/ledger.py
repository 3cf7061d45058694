"""The ledger: what a run is about to change, written down first, so that a killed run can be swept."""

import json
import os
import secrets
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from conformance.history.records import ControlState
from conformance.inventory.claims import Claim, Place

FORMAT = 2


def directory_for(chosen: str | None) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return Path(chosen) if chosen else state / "conformance" / "ledgers"


class Ledger:
    """One process's JSON lines. A lock beside the file shows that its run is alive.

    A line that adds a debt raises OSError if it cannot be written. One that settles a debt does not, since
    its loss costs only a second look.
    """

    def __init__(
        self, directory: Path | None, run: str = "", base_url: str = "", places: dict[str, str] | None = None
    ):
        """Without a directory nothing is kept, which suits a sweep, since it makes nothing."""
        self._file: int | None = None
        self._writing = threading.Lock()
        self._torn = False
        if directory is None:
            return
        directory.mkdir(parents=True, exist_ok=True)
        self.path = directory / f"{run}.{secrets.token_hex(4)}.jsonl"
        self._alive = _lock_of(self.path)
        self._alive.acquire()
        self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            self._write(format=FORMAT, run=run, base_url=base_url, resources=places or {})
        except OSError:
            self.close(keep=False)
            raise

    def claim(self, claim: Claim) -> None:
        self._write(**claim.as_entry())

    def release(self, claim: Claim) -> None:
        self._try(gone=claim.marker, resource=claim.resource, parents=dict(claim.parents))

    def marker_fields(self, resource: str, fields: list[str]) -> None:
        self._try(shows=resource, fields=fields)

    def wrong_ids(self, resource: str, selectors: list[str | None]) -> None:
        self._try(misleads=resource, selectors=selectors)

    def control_on(self, state: ControlState) -> None:
        self._write(on={"name": state.name, "arguments": dict(state.arguments)})

    def control_off(self, state: ControlState) -> None:
        self._try(off={"name": state.name, "arguments": dict(state.arguments)})

    def step(self, index: int, captured: dict[str, Any] | None) -> None:
        """Without `captured`, the step is about to be sent."""
        self._write(step=index, captured=captured)

    def step_undone(self, index: int) -> None:
        self._try(undone=index)

    def _try(self, **entry: Any) -> None:
        with suppress(OSError):
            self._write(**entry)

    def _write(self, **entry: Any) -> None:
        line = json.dumps(entry).encode() + b"\n"
        with self._writing:
            if self._file is None:
                return
            # Unbuffered, so that kill -9 loses nothing. Half a line must not swallow the next one.
            unwritten, self._torn = b"\n" * self._torn + line, True
            while unwritten:
                unwritten = unwritten[os.write(self._file, unwritten) :]
            self._torn = False

    def close(self, *, keep: bool) -> None:
        with self._writing:
            file, self._file = self._file, None
        if file is not None:
            os.close(file)
            self._alive.release()
            if not keep:
                remove(self.path)


@dataclass
class Pending:
    """What one ledger says may still be on the target."""

    path: Path
    run: str = ""
    base_url: str = ""
    places: dict[str, str] = field(default_factory=dict)
    """A digest of where each resource's objects were made."""
    claims: dict[Place, Claim] = field(default_factory=dict)
    marker_fields: dict[str, list[str]] = field(default_factory=dict)
    wrong_ids: dict[str, list[str | None]] = field(default_factory=dict)
    """By resource: the id selectors that were seen to find something other than its objects."""
    controls: list[ControlState] = field(default_factory=list)
    steps: dict[int, dict[str, Any] | None] = field(default_factory=dict)
    """By index: what a set-up step that is still to be undone captured, or None if its outcome is unknown."""


def read(path: Path) -> Pending:
    """Raises ValueError for a ledger of a later release."""
    pending = Pending(path)
    with path.open("rb") as lines:
        for entry in _with_places(_entries(lines)):
            if "format" in entry:
                if entry["format"] not in range(1, FORMAT + 1):
                    raise ValueError(f"{path} was written by a later release; upgrade to sweep it")
                pending.run, pending.base_url, pending.places = (
                    entry["run"],
                    entry["base_url"],
                    entry["resources"],
                )
            elif "object" in entry:
                claim = Claim.from_entry(entry)
                pending.claims[claim.place] = claim
            elif "gone" in entry:
                pending.claims.pop(Place.of(entry["resource"], entry["gone"], entry["parents"]), None)
            elif "shows" in entry:
                pending.marker_fields[entry["shows"]] = entry["fields"]
            elif "misleads" in entry:
                pending.wrong_ids[entry["misleads"]] = entry["selectors"]
            elif "on" in entry:
                pending.controls.append(_state(entry["on"]))
            elif "off" in entry:
                pending.controls = [state for state in pending.controls if state != _state(entry["off"])]
            elif "step" in entry:
                pending.steps[entry["step"]] = entry["captured"]
            elif "undone" in entry:
                pending.steps.pop(entry["undone"], None)
    return pending


def _state(entry: dict[str, Any]) -> ControlState:
    return ControlState(entry["name"], tuple(entry["arguments"].items()))


def _entries(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        # A full disk or a lost machine can leave half a line.
        with suppress(ValueError):
            if isinstance(entry := json.loads(line), dict):
                yield entry


def _with_places(entries: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Format 1 does not say which of a marker's claims has gone, so none has until all of them have."""
    places: dict[str, set[Place]] = {}
    gone = Counter[str]()
    for entry in entries:
        if "object" in entry:
            places.setdefault(entry["object"], set()).add(
                Place.of(entry["resource"], entry["object"], entry["parents"])
            )
        if "gone" not in entry or "resource" in entry:
            yield entry
            continue
        marker = entry["gone"]
        gone[marker] += 1
        if gone[marker] >= len(places.get(marker, ())):
            del gone[marker]
            for place in places.pop(marker, ()):
                yield entry | {"resource": place.resource, "parents": dict(place.parents)}


@contextmanager
def of_run(directory: Path, run: str) -> Iterator[tuple[list[Pending], bool]]:
    """The ledgers of a run's ended processes, which are ours for the duration, and whether any other is
    alive.
    """
    with ExitStack() as locks:
        ended, alive = [], False
        for path in sorted(directory.glob(f"{run}.*.jsonl")):
            try:
                locks.enter_context(_lock_of(path).acquire(blocking=False))
                ended.append(read(path))
            except Timeout:
                alive = True
            except FileNotFoundError:
                remove(path)  # Its run has just ended, and owes nothing.
        yield ended, alive


def read_all(directory: Path) -> Iterator[Pending]:
    for path in directory.glob("cf*.jsonl"):
        # A run that ends well removes its ledger.
        with suppress(FileNotFoundError):
            yield read(path)


def amend(path: Path, claims: Iterable[Claim]) -> None:
    """Add to an ended run's ledger what a sweep has learnt."""
    if lines := "".join(f"\n{json.dumps(claim.as_entry())}\n" for claim in claims):
        with suppress(OSError), path.open("a") as file:
            file.write(lines)


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".lock").unlink(missing_ok=True)


def _lock_of(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), thread_local=False)
