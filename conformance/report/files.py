"""The files that a run leaves."""

import json
import os
from pathlib import Path

from conformance.report import junit, markdown, page
from conformance.report.model import Report
from conformance.report.text import UNSAFE


def render_json(report: Report) -> str:
    # pydantic's own writer refuses lone surrogates, which a server's JSON can hold.
    text = json.dumps(report.model_dump(), indent=1, ensure_ascii=False, default=lambda day: day.isoformat())
    return UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


RENDERERS = {
    "report.json": render_json,
    "junit.xml": junit.render,
    "report.html": page.render,
    "summary.md": markdown.render,
}


def write_all(report: Report, directory: str | Path) -> list[Path]:
    """Write every format. A reader sees a file's old content or its new one, never a part."""
    folder = Path(directory)
    folder.mkdir(parents=True, exist_ok=True)
    for name, render in RENDERERS.items():
        draft = folder / f".{name}.{os.getpid()}"
        try:
            draft.write_bytes(render(report).encode())
            draft.replace(folder / name)
        finally:
            draft.unlink(missing_ok=True)
    return [folder / name for name in RENDERERS]
