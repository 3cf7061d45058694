"""Starting pytest for a command, cut off from whatever project it is started in."""

import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest
from rich.console import Console

from conformance.engine.run import Run
from conformance.pytest_plugin.session import USAGE_EXIT, Session
from conformance.report.model import EXIT_CODES, Result

_BARE = (
    "--disable-plugin-autoload",
    "--noconftest",
    "--assert=plain",
    "--capture=no",
    f"--config-file={os.devnull}",
)
_UNWANTED = (
    "cacheprovider",
    "terminal",
    "logging",
    "warnings",
    "faulthandler",
    "junitxml",
    "doctest",
    "unraisableexception",
    "threadexception",
)
_MARKS = {"pass": ".", "fail": "F", "warn": "w", "untested": "?", "inconclusive": "?"}


class CommandSession(Session):
    bare = True

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        self._progressed = False

    def announce(self, line: str) -> None:
        _write(f"{line}\n")

    def check(self) -> None:
        """Done before pytest starts, so that a mistake is a plain message."""

    def show(self, result: Result) -> None:
        if mark := _MARKS.get(result.outcome):
            _write(mark)
            self._progressed = True

    def finish(self) -> None:
        console = Console()
        with console.capture() as shown:
            self.render(console)
        _write("\n" * self._progressed + shown.get())


def _write(text: str) -> None:
    """A reader that has left, as `head` does, must not change the verdict."""
    try:
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def launch(run: Run, workers: Sequence[str] = ()) -> int:
    """Carry out a run, print it, write its reports and return the exit code.

    `workers` are arguments for pytest-xdist. Raises UsageError or TargetError before anything is sent.
    """
    session = CommandSession(run)
    session.verify()
    arguments = [*_BARE, *(f"-pno:{name}" for name in _UNWANTED), "-pconformance.pytest_plugin"]
    arguments += ["-pxdist.plugin", *workers] if workers else []
    os.environ.pop("PYTEST_ADDOPTS", None)
    os.environ.pop("PYTEST_PLUGINS", None)
    # Hypothesis would otherwise leave a folder in the working directory.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "conformance"
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache))
    status = pytest.main(arguments, plugins=[session])
    session.finish()
    gc.freeze()  # The process is about to end, and need not search its memory for cycles first.
    if session.report:
        return EXIT_CODES[session.report.verdict]
    print("The run could not be started.", file=sys.stderr)
    return USAGE_EXIT if status == pytest.ExitCode.USAGE_ERROR else EXIT_CODES["incomplete"]
