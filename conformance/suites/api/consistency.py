"""retry: what a caller meets when it does not wait, for other callers or for its own writes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import CREATED, RACED, READ_BACK
from conformance.authoring.needs import READ, applies_if
from conformance.authoring.requirements import HARDENING, examples, requirement
from conformance.driver.violations import Violation
from conformance.history.records import OWNER
from conformance.suites.api.versions import write_current

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response

WRITERS = 4


@requirement("retry.contention", evidence=[RACED, CREATED], basis=HARDENING, whole_target=True, weight=0)
@examples(first=parameters())
def contention(api: Api, first: Parameters) -> None:
    """Requests that overlap get no server error which they would not get alone.

    Releases four different creates together, and examines every server error in the run that passed by
    itself. A 502, 503 or 504 counts only if such errors gather among the requests that overlapped.

    Evidence: creates that overlapped were answered, and one made an object.
    """
    writers = [api.another(first) for _ in range(api.room(WRITERS, least=2))]
    served = api.owner.race([api.calls.create(each) for each in writers], read_back=True)
    for each in writers if api.has("list") else ():
        if all(response.marker != each.marker for response in served):
            api.readback.count(api.owner, each, expected=0)


class _ReadsAreFresh:
    def check(self, api: Api, response: Response) -> bool:
        if response.stale:
            writes = [
                each
                for each in api.scope.history
                if each.marker == response.marker
                and each.effect.writes
                and each.accepted
                and each.exchange.sent < response.exchange.sent
            ]
            raise Violation(
                "a read did not show a write that had been accepted", [*writes[-1:], response], certain=True
            )
        return response.operation == "read"


@requirement(
    "retry.fresh_reads",
    evidence=[CREATED, READ_BACK],
    needs=[
        applies_if(
            "a contract with fresh_reads",
            lambda s: s.contract.fresh_reads,
            "the contract lets reads trail a write",
        ),
        READ,
    ],
    invariant=_ReadsAreFresh,
)
@examples(first=parameters())
def fresh_reads(api: Api, first: Parameters) -> None:
    """Reads and lists show a write as soon as it has been accepted.

    Reads and lists at once after a create, reads after an update, and examines every other read in the run.

    Evidence: an object was made and read back.
    """
    thing = api.make(first)
    if api.has("list"):
        scan = api.driver.read_list(OWNER, first, {})
        if first.marker not in scan.items:
            # Unless it comes, the list may only be paged.
            api.scope.history.cite(api.driver.reading_of(scan, first.marker, OWNER))
            api.readback.require_listed(first)
            raise Violation("a list did not show an object whose create had been accepted")
    api.owner.read(thing)
    if api.has("update") and api.capabilities.visible:
        edit = api.edit(thing)
        written = (
            write_current(api, thing, edit)[0] if api.promises("versions") else api.owner.update(thing, edit)
        )
        written.require_success()
        api.owner.read(thing)
