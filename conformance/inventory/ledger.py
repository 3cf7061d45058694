"""The ledger: what a run is about to change, written down first, so that a killed run can be swept."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

FORMAT = 1


def default_directory() -> Path:
    return (
        Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "conformance" / "ledgers"
    )


class Ledger:
    """One process's JSON lines. A lock beside the file shows that its run is alive."""

    def __init__(self, directory: Path, run: str, base_url: str, resources: dict[str, str]) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.path = directory / f"{run}.{secrets.token_hex(4)}.jsonl"
        self._lock = _lock_of(self.path)
        self._lock.acquire()
        self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.write(format=FORMAT, run=run, base_url=base_url, resources=resources)

    def write(self, **entry: Any) -> None:
        # One unbuffered write: whole lines from any thread, and nothing lost to kill -9.
        os.write(self._file, json.dumps(entry).encode() + b"\n")

    def close(self, *, keep: bool) -> None:
        os.close(self._file)
        self._lock.release()
        if not keep:
            remove(self.path)


class NoLedger:
    """For a sweep, which makes nothing."""

    def write(self, **entry: Any) -> None:
        pass

    def close(self, *, keep: bool) -> None:
        pass


@dataclass
class Pending:
    """What one ledger says may still be on the target."""

    path: Path
    run: str = ""
    base_url: str = ""
    resources: dict[str, str] = field(default_factory=dict)
    """A digest of where each resource's objects were made."""
    objects: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By marker: its resource, callers, parents and known ids."""
    controls: list[dict[str, Any]] = field(default_factory=list)
    steps: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By index: the captured values of a set-up step that is still to be undone."""


def read(path: Path) -> Pending:
    """Raises ValueError for a ledger of a later release."""
    debts = Pending(path)
    with path.open("rb") as lines:
        for entry in _entries(lines):
            if "format" in entry:
                if entry["format"] != FORMAT:
                    raise ValueError(f"{path} was written by a later release; upgrade to sweep it")
                debts.run, debts.base_url, debts.resources = (
                    entry["run"],
                    entry["base_url"],
                    entry["resources"],
                )
            elif "object" in entry:
                debts.objects[entry["object"]] = entry
            elif "gone" in entry:
                debts.objects.pop(entry["gone"], None)
            elif "on" in entry:
                debts.controls.append(entry["on"])
            elif "off" in entry:
                debts.controls = [control for control in debts.controls if control != entry["off"]]
            elif "step" in entry:
                debts.steps[entry["step"]] = entry["captured"]
            elif "undone" in entry:
                debts.steps.pop(entry["undone"], None)
    return debts


def _entries(lines: Iterator[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        # A full disk or a lost machine can leave half a line.
        with suppress(ValueError):
            if isinstance(entry := json.loads(line), dict):
                yield entry


@contextmanager
def claimed(path: Path) -> Iterator[bool]:
    """Whether the ledger's run has ended; if so, it is ours for the duration."""
    lock = _lock_of(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".lock").unlink(missing_ok=True)


def _lock_of(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), thread_local=False)
