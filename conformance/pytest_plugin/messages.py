"""What a controller and its workers tell each other. No file is shared."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from conformance.engine.events import Exchanged, Started
from conformance.engine.run import Share, Summary
from conformance.options import Options
from conformance.pytest_plugin.target_file import TargetFile
from conformance.report.model import Result, Stored


class Opening(Stored):
    """To a worker, as it starts."""

    file: TargetFile
    options: Options
    run_id: str
    bare: bool
    """A command started it, and not a project whose tests are to be collected."""
    log_level: int


class Assignment(Stored):
    """To a worker, once all have collected."""

    share: Share | None
    """None: the worker leads the run itself."""
    tasks: list[str]
    """Those that it will be given, and can start on at once."""


class Collected(Stored):
    kind: Literal["collected"] = "collected"
    planned: list[Result]
    takes_fixtures: bool


class Refused(Stored):
    kind: Literal["refused"] = "refused"
    usage_error: str


class Told(Stored):
    kind: Literal["told"] = "told"
    event: Started | Exchanged


class Ended(Stored):
    kind: Literal["ended"] = "ended"
    summary: Summary


FromWorker = Collected | Refused | Told | Ended
FROM_WORKER: TypeAdapter[FromWorker] = TypeAdapter(Annotated[FromWorker, Field(discriminator="kind")])
