"""The options of a run, declared once for the command line and for pytest."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

DEPTHS = ("quick", "standard", "deep")
DEFAULT_REPORT_DIR = "reports/runs/latest"
DEFAULT_CONCURRENCY = 24
MAX_CONCURRENCY = 256


class UsageError(Exception):
    """The command line or a file that it names is wrong. Nothing has been sent."""


@dataclass(frozen=True)
class Options:
    report_dir: str | None = DEFAULT_REPORT_DIR
    only: list[str] = field(default_factory=list)
    seed: int | None = None
    depth: str = "standard"
    concurrency: int | None = None
    rate: float | None = None
    baseline: str | None = None
    strict: bool = False
    no_controls: bool = False
    ledger_dir: str | None = None
    har: str | None = None
    command: str = "run"
    rerun: list[str] = field(default_factory=list)
    """The start of a command line that judges the same target again."""
    option_prefix: str = "--"

    def anchored(self) -> Self:
        """With absolute paths, since an app in this process may change the working directory."""
        paths = {name: getattr(self, name) for name in ("report_dir", "baseline", "ledger_dir", "har")}
        return replace(self, **{name: os.path.abspath(path) for name, path in paths.items() if path})

    def check(self) -> None:
        limits = {
            "depth": (self.depth in DEPTHS, f"one of {', '.join(DEPTHS)}"),
            "concurrency": (
                self.concurrency is None or 1 <= self.concurrency <= MAX_CONCURRENCY,
                f"from 1 to {MAX_CONCURRENCY}",
            ),
            "rate": (self.rate is None or 0.001 <= self.rate < float("inf"), "a number of at least 0.001"),
        }
        for name, (holds, wanted) in limits.items():
            if not holds:
                raise UsageError(f"{self.option_prefix}{name} must be {wanted}")


@dataclass(frozen=True)
class Flag:
    name: str
    help: str
    metavar: str | None = None
    """None: the option takes no value."""
    convert: Callable[[str], Any] = str
    repeatable: bool = False

    @property
    def attribute(self) -> str:
        return self.name.replace("-", "_")


FLAGS = (
    Flag("report-dir", f"Where to write the reports. Default: {DEFAULT_REPORT_DIR}.", "DIR"),
    Flag("only", "Judge only this area or requirement. Repeatable.", "AREA_OR_ID", repeatable=True),
    Flag("seed", "Draw the same values as an earlier run. Default: a new seed.", "N", int),
    Flag("depth", "How many examples to try. Default: standard.", "|".join(DEPTHS)),
    Flag("concurrency", f"The most examples in progress at once. Default: {DEFAULT_CONCURRENCY}.", "N", int),
    Flag("rate", "The most requests to send in a second, over all workers.", "PER_SECOND", float),
    Flag("baseline", "Fail if a status or key differs from this earlier report.", "REPORT.json"),
    Flag("strict", "Let a broken `should` block too."),
    Flag("no-controls", "Use no control, for a target that others are using."),
    Flag(
        "ledger-dir",
        "Where to record what a killed run would leave. Default: the user's state directory.",
        "DIR",
    ),
    Flag("har", "Write every exchange, redacted, to this HTTP Archive.", "FILE"),
)


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, by attribute."""
    chosen = {flag.attribute: values.get(flag.attribute) for flag in FLAGS}
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in chosen.items()
        if value is not None
    }
