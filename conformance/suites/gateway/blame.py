"""Whose fault it is when an ordinary requirement does not hold through the gateway."""

from collections.abc import Callable

from conformance.engine.conductor import Conductor
from conformance.engine.interruptions import INTERRUPTED
from conformance.engine.plan import Plan
from conformance.report.model import Report, Result
from conformance.spec.control_kinds import CONTROL_KINDS
from conformance.suites.api.legacy import baseline

AT_FAULT = "it holds when the origin is called directly, so the gateway is the cause"
_CACHES = ("gateway.private", "gateway.fresh")
_REQUESTS = ("gateway.credentials", "gateway.query", "gateway.body", "gateway.key")
_ANSWERS = ("gateway.status", "gateway.envelope")
_VERSIONS = ("gateway.precondition", "gateway.version")
# The harms that reach ordinary traffic, in the order in which they would explain a failure.
_EXPLANATIONS = (*_REQUESTS, *_CACHES, *_ANSWERS, *_VERSIONS, "gateway.correlation")


def lay(report: Report, direct_plan: Callable[[list[str]], Plan]) -> None:
    """Try again, without the gateway, whatever did not hold through it."""
    ordinary = [result for result in report.results if result.area != "gateway"]
    for result in filter(_met_an_ejected_origin, ordinary):
        result.outcome, result.finding, result.first_finding, result.rerun = "inapplicable", None, None, ""
        result.reason = "during an outage the gateway answers for the origin; gateway.own_errors judges that"
    broken = [result for result in ordinary if result.violated or result.outcome == "inconclusive"]
    failed = {result.id for result in report.results if result.outcome == "fail"}
    cause = next((name for name in _EXPLANATIONS if name in failed), None)
    # A baseline is about the gateway's earlier answers, and a result without a finding was never tried.
    tried = [result for result in broken if result.finding and result.id != baseline.id]
    if not tried or INTERRUPTED in report.problems:
        return
    only = sorted({result.id for result in tried})
    direct = Conductor(direct_plan(only)).carry_out()
    outcomes = {(result.id, result.subject): result for result in direct.results}
    for result in tried:
        twin = outcomes[result.id, result.subject]
        if twin.outcome == "pass":
            result.notes.append(AT_FAULT)
            result.follows = cause or result.follows
        elif twin.violated:
            result.outcome = "inconclusive"
            result.reason = "it is broken without the gateway too, so it says nothing about the gateway"
        else:
            result.notes.append(f"it could not be tried without the gateway: {twin.reason}")


def _met_an_ejected_origin(result: Result) -> bool:
    """Its last request was answered by the gateway alone, while the origin was made to be out of service."""
    if not (result.violated and result.finding and result.finding.exchanges):
        return False
    last = result.finding.exchanges[-1]
    return (
        last.side == "caller"
        and (last.status or 0) >= 500
        and any(CONTROL_KINDS[name].outage for name in last.controls)
    )
