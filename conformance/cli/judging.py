"""Carrying out a run for a command: progress, the report and the exit code."""

import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console

from conformance.engine.conductor import Conductor
from conformance.engine.events import Event, Judged, Started
from conformance.engine.plan import Plan
from conformance.report import files, terminal
from conformance.report.model import EXIT_CODES

_MARKS = {"pass": ".", "fail": "F", "warn": "w", "untested": "?", "inconclusive": "?"}


class _Progress:
    def __init__(self, *, marks: bool) -> None:
        self._marks, self.ending = marks, ""

    def __call__(self, event: Event) -> None:
        if isinstance(event, Started):
            write(f"{event}\n")
        elif isinstance(event, Judged) and self._marks and (mark := _MARKS.get(event.result.outcome)):
            write(mark)
            self.ending = "\n"


def write(text: str) -> None:
    """A reader that has left, a closed terminal or a full disk must not change the verdict."""
    try:
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def judge(
    report_dir: str | None,
    plan: Callable[[ExitStack], Plan],
    *,
    verbose: bool = False,
    workers: Sequence[str] = (),
) -> int:
    """Returns the exit code. `plan` reads the input, and leaves on the stack what the run needs alive.

    Raises UsageError or TargetError before anything is sent.
    """
    # Hypothesis would otherwise leave a folder in the working directory.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "conformance"
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache))
    progress = _Progress(marks=not verbose)
    with ExitStack() as stack:
        with files.superseding(report_dir):
            planned = plan(stack)
            planned.check_names()
            conductor = stack.enter_context(Conductor(planned, [progress]))
        if workers:
            from conformance.pytest_plugin.launch import carry_out_on_workers  # Only this needs pytest.

            report = carry_out_on_workers(conductor, workers)
        else:
            report = conductor.carry_out()
    real, shown = Console(), io.StringIO()
    terminal.render(
        report, Console(file=shown, force_terminal=real.is_terminal, width=real.width), report_dir
    )
    write(progress.ending + shown.getvalue())
    return EXIT_CODES[report.verdict]
