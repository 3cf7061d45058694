"""The report: everything that a run found, as it is stored in report.json.

All text in it is already redacted. A credential stands as ‹NAME›, where NAME is in
`Report.variables`; any other hidden value stands as ‹redacted›.
"""

import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Outcome = Literal["pass", "fail", "warn", "waived", "skipped", "inapplicable", "untested", "inconclusive"]
Verdict = Literal["pass", "fail", "incomplete"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "incomplete": 3}
WHOLE_TARGET = "target"


class Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)


class ShownExchange(Stored):
    """One request and what came of it."""

    caller: str
    method: str
    url: str
    request_headers: dict[str, str] = {}
    request_body: str = ""
    status: int | None = None
    """None: no answer was read; see `note`."""
    response_headers: dict[str, str] = {}
    response_body: str = ""
    key: str | None = None
    """The error key of a refusal."""
    correlation: str | None = None
    note: str = ""
    """What was unusual, such as a connection closed on purpose or a control switched on."""
    controls: list[str] = []
    """The controls that were on."""
    sent_ms: float = 0
    """Since the first request of the finding."""
    answered_ms: float | None = None
    raced: bool = False
    """Released together with its neighbours that are marked so."""
    step: str = ""
    """In a concurrent sequence: what it was, in words."""
    side: Literal["caller", "origin"] = "caller"
    """"origin": as it arrived behind a gateway."""


class LoggedExchange(ShownExchange):
    """An exchange for the log or a HAR file. Its times count from `started`."""

    started: datetime.datetime
    resource: str = ""
    operation: str = ""
    outcome: Literal["accepted", "refused", "unknown"] = "unknown"


class Finding(Stored):
    """One observed violation."""

    summary: str
    example: dict[str, str] = {}
    """The generated values."""
    story: list[str] = []
    """The steps of a sequence, in words."""
    exchanges: list[ShownExchange] = []
    seen_during: str | None = None
    """The requirement whose traffic showed this, if not the one that it breaks."""


class Result(Stored):
    """One requirement on one subject."""

    id: str
    subject: str
    """A resource, or "target" for a requirement on the whole API."""
    level: Literal["must", "should"]
    outcome: Outcome
    promise: str = ""
    basis: Literal["stated", "inferred", "hardening"] = "stated"
    reason: str = ""
    """Why the outcome is waived, skipped, inapplicable, untested or inconclusive."""
    needs: list[str] = []
    """For an untested result: TOML to add to the target file, one entry for each missing thing."""
    examples: int = 0
    requests: int = 0
    notes: list[str] = []
    """How hard it was tried, such as the rounds and overlap of a race."""
    omissions: list[str] = []
    """What it did not try although it could have, and how to add that."""
    finding: Finding | None = None
    """The smallest example that shows the violation, or the exchange that left it inconclusive."""
    first_finding: Finding | None = None
    """The violation as first seen, if shrinking found a smaller one."""
    follows: str | None = None
    """A failed requirement that probably causes this outcome."""
    rerun: str = ""

    @property
    def name(self) -> str:
        return f"{self.id}[{self.subject}]"

    @property
    def area(self) -> str:
        return self.id.partition(".")[0]

    @property
    def violated(self) -> bool:
        return self.outcome in ("fail", "warn")


class Cause(Stored):
    """How the target reported one cause of refusal."""

    cause: str
    """A refusal of the contract, with the particular probe after a slash where causes differ."""
    subject: str
    status: int
    key: str | None = None


class LegacyForm(Stored):
    """How a legacy endpoint refuses, wording aside."""

    name: str
    status: int
    media_type: str
    fields: list[str] = []


class WaiverNote(Stored):
    """A waiver of the target file, and whether it did anything."""

    id: str
    resource: str | None = None
    reason: str
    expires: datetime.date
    state: Literal["used", "expired", "unmatched", "passing", "unused"]
    """"unused": its requirement was not selected or not judged in this run."""


class RunInfo(Stored):
    """What was judged, by what, and when."""

    id: str = ""
    command: Literal["run", "gateway", "client"] = "run"
    suite_version: str = ""
    target: str = ""
    target_version: str | None = None
    base_url: str = ""
    contract: str = ""
    depth: str = "standard"
    selection: list[str] = []
    strict: bool = False
    controls: bool = True
    started: datetime.datetime | None = None
    seconds: float = 0


class Conditions(Stored):
    """What the run met on its way to the target. The figures of workers are added up."""

    disturbances: dict[str, int] = {}
    """By status or mishap: the responses that may have been the network's doing, or the load's."""
    resent: int = 0
    """Requests that were sent again because of one."""
    redrawn: int = 0
    """Examples that were tried again because of one, or because reads trailed."""
    concurrency: int = 0
    """The number of examples at once at which the run settled."""
    ceiling: int = 0
    """The most that it was allowed."""
    lag: float = 0
    """The most seconds by which a read or a list was seen to trail a write."""
    contention: Finding | None = None
    """Set if overlapping requests got server errors that passed by themselves."""


class Report(Stored):
    """Everything that one run found."""

    format: Literal[1] = 1
    verdict: Verdict
    seed: int
    requests: int
    objects: int = 0
    """How many objects the run made."""
    run: RunInfo = Field(default_factory=RunInfo)
    conditions: Conditions | None = None
    problems: list[str] = []
    """What kept the run from finishing, such as an unreachable target. Any makes a pass incomplete."""
    leftovers: list[str] = []
    """What stays on the target, or may stay."""
    results: list[Result]
    causes: list[Cause] = []
    legacy: list[LegacyForm] = []
    waivers: list[WaiverNote] = []
    variables: list[str] = []
    """The names that stand for credentials."""
