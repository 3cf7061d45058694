"""A server error that a request provokes again and again is a defect, whatever areas are promised."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from conformance.driver.violations import Violation
from conformance.history.outcomes import is_server_error
from conformance.history.records import Purpose, Record

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.responses import Response


def is_crash(record: Record) -> bool:
    """An inquest has shown that its request provokes it."""
    return is_server_error(record.exchange.status) and record.symptom is not None and not record.in_doubt


def charge(api: Api, crash: Response, what: str, requirement: str) -> None:
    summary = f"{what} got {crash} again and again, while plain requests were served"
    api.scope.charges[requirement, api.name] = Violation(summary, [crash])


def charge_last(api: Api, caller: str, requirement: Callable[[Response], str]) -> None:
    """For a requirement that only compares responses, and so would take two server errors for alike."""
    tried = (
        record for record in api.scope.history if record.purpose is Purpose.TRIAL and not record.superseded
    )
    if crashes := [
        cast("Response", record) for record in tried if is_crash(record) and record.actor.name == caller
    ]:
        crash = crashes[-1]
        charge(api, crash, f"the {crash.actor}'s {crash.operation}", requirement(crash))
