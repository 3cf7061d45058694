"""What a run tells its listeners."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from conformance.report.model import LoggedExchange, Report, Result
from conformance.report.text import one_line

_log = logging.getLogger("conformance")


@dataclass(frozen=True)
class Started:
    """Nothing has been sent yet."""

    run_id: str
    base_url: str
    seed: int
    depth: str

    def __str__(self) -> str:
        return one_line(f"Run {self.run_id}: {self.base_url}, seed {self.seed}, depth {self.depth}")


@dataclass(frozen=True)
class Judged:
    """A requirement's result as far as it is known. Later requests can still show a violation."""

    result: Result


@dataclass(frozen=True)
class Exchanged:
    """Requests that have ended, redacted.

    It comes from any thread, and only if `har` or debug logging is on.
    """

    exchanges: list[LoggedExchange]


@dataclass(frozen=True)
class Finished:
    """The run has cleaned up, and its report is final."""

    report: Report


Event = Started | Judged | Exchanged | Finished
Listener = Callable[[Event], None]


def log_to_stderr(level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d %(message)s", "%H:%M:%S"))
    # What a hosted app logs may hold its secrets, and nothing redacts that.
    handler.addFilter(lambda record: not record.exc_info)
    _log.addHandler(handler)
    _log.setLevel(level)


def wants_exchanges() -> bool:
    return _log.isEnabledFor(logging.DEBUG)


def log(event: Event) -> None:
    match event:
        case Started():
            _log.info("%s", event)
        case Judged(result):
            _log.info("%s[%s]: %s, %d requests", result.id, result.subject, result.outcome, result.requests)
        case Exchanged(exchanges):
            for each in exchanges:
                _log.debug(
                    "%s",
                    one_line(f"{each.caller} {each.method} {each.url}: {each.status or each.note}".strip()),
                )
        case Finished(report):
            _log.info("the verdict is %s, after %d requests", report.verdict, report.requests)
