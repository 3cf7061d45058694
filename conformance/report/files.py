"""The files that a run leaves."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from conformance.options import UsageError
from conformance.report import junit, markdown, page
from conformance.report.model import Report
from conformance.report.text import UNSAFE


def render_json(report: Report) -> str:
    # pydantic's own writer refuses lone surrogates, which a server's JSON can hold.
    text = json.dumps(report.model_dump(), indent=1, ensure_ascii=False, default=lambda day: day.isoformat())
    return UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


# The one that programs read is written last, so that it is never there without the others.
RENDERERS = {
    "junit.xml": junit.render,
    "report.html": page.render,
    "summary.md": markdown.render,
    "report.json": render_json,
}
PREVIOUS_PASS = "previous-pass.json"


def check_directory(directory: str) -> None:
    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise UsageError(f"no report can be written in {directory}: {error.strerror}") from None


def write_all(report: Report, directory: str | Path) -> list[Path]:
    """Write every format or, if that fails, none. A reader never sees a part of a file."""
    folder = Path(directory)
    folder.mkdir(parents=True, exist_ok=True)
    drafts = {folder / name: folder / f".{name}.{os.getpid()}" for name in RENDERERS}
    try:
        for path, draft in drafts.items():
            draft.write_bytes(RENDERERS[path.name](report).encode())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    return list(drafts)


@contextmanager
def superseding(directory: str | None) -> Iterator[None]:
    """Around the reading of a run's input, which may name the old report as its baseline.

    However that ends, an earlier pass is then moved aside, so that it cannot be taken for this run's.
    """
    try:
        yield
    finally:
        if directory is not None:
            set_pass_aside(Path(directory))


def set_pass_aside(folder: Path) -> None:
    with suppress(OSError, ValueError, RecursionError):
        earlier = json.loads((folder / "report.json").read_bytes())
        if isinstance(earlier, dict) and earlier.get("verdict") == "pass":
            (folder / "report.json").replace(folder / PREVIOUS_PASS)
            for name in RENDERERS:
                (folder / name).unlink(missing_ok=True)
