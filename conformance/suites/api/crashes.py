"""A server error that a request provokes again and again is a defect, whatever areas are promised."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from conformance.driver.violations import Violation
from conformance.history.records import Purpose, Record
from conformance.spec.effects import Effect

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.responses import Response

# HTTP itself gives this status to a method that a server does not know.
NOT_IMPLEMENTED = 501
REPEATS = 2


def is_crash(record: Record) -> bool:
    return record.exchange.status >= 500 and record.exchange.status != NOT_IMPLEMENTED


def charge_if_it_recurs(
    api: Api, crash: Response, again: Callable[[], Response], what: str, requirement: str
) -> None:
    """The request is the cause only if plain ones, sent in between, are served."""
    crashes = [crash]
    for _ in range(REPEATS):
        api.tidy()
        if not _is_served_plainly(api.sibling(crash.resource), crash) or not is_crash(response := again()):
            return
        crashes.append(response)
    summary = f"{what} got {crash} {len(crashes)} times, while plain requests were served"
    api.scope.charges[requirement, api.name] = Violation(summary, crashes, certain=True)


def _is_served_plainly(api: Api, crash: Response) -> bool:
    """An outage may stop one operation and spare the others, so it is the same one that must work."""
    fresh, name = api.parameters(), crash.operation
    if name == "list":
        return api.owner.send(api.calls.list(fresh)).ok
    created = api.owner.create(fresh)
    if not created.ok or name == "create" or name not in api.calls.operations:
        return created.ok
    thing = api.thing(created, fresh)
    edit = api.edit(thing) if api.calls.operations[name].effect is Effect.UPDATES else None
    # An update that lacks a version may be refused, which shows as well that the operation is in service.
    served = api.owner.send(api.calls.build(name, thing, edit=edit))
    return not (served.in_doubt or is_crash(served))


def charge_last(api: Api, requirement: Callable[[Response], str]) -> None:
    """For a requirement that only compares responses, and so would take two server errors for alike."""
    tried = (
        record for record in api.scope.history if record.purpose is Purpose.TRIAL and not record.superseded
    )
    if crashes := [cast("Response", record) for record in tried if is_crash(record)]:
        crash, sender = crashes[-1], api.sibling(crashes[-1].resource).caller(crashes[-1].actor.name)
        what = f"the {crash.actor}'s {crash.operation}"
        charge_if_it_recurs(api, crash, lambda: sender.send(crash.call), what, requirement(crash))
