"""schema: the contract, over every operation of an OpenAPI document."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from conformance.authoring.catalogue import INFERRED, requirement
from conformance.authoring.needs import applies_if
from conformance.authoring.outcomes import NoEvidence, NothingToJudge, Violation
from conformance.suites.api import errors

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.responses import Response
    from conformance.suites.openapi.fuzzing import Visit

DOCUMENT = applies_if("an OpenAPI document", lambda s: s.target.openapi, "the target file has no openapi")
ENVELOPE = applies_if(
    "a contract that promises errors",
    lambda s: s.target.promises("errors"),
    "the contract does not promise errors",
)
CORRELATED = applies_if(
    "a contract with correlation ids",
    lambda s: s.contract.errors.correlation,
    "the contract has no errors.correlation",
)
MAX_NAMED = 8
_over_document = partial(requirement, whole_target=True, weight=0, long=True)


def _judge(api: Api, breaches: Callable[[Visit], Iterator[Violation]], *, of_refusals: bool = True) -> None:
    """Report the first breach, and name the other operations that have one."""
    from conformance.suites.openapi.fuzzing import shared_fuzz_run

    fuzz_run = shared_fuzz_run(api)
    api.notes += [api.site.redactor.text(note) for note in fuzz_run.notes()]
    found = [(visit, breach) for visit in fuzz_run.visits if (breach := next(breaches(visit), None))]
    if found:
        (visit, first), others = found[0], [str(visit) for visit, _ in found[1:]]
        more = f" and {len(others) - MAX_NAMED} more" if len(others) > MAX_NAMED else ""
        also = f"; so too {', '.join(others[:MAX_NAMED])}{more}" if others else ""
        raise Violation(f"{visit}: {first}{also}", [*first.shown, *_proof_of_service(api, first.shown[-1])])
    if troubled := next((visit for visit in fuzz_run.visits if visit.trouble), None):
        raise NoEvidence(f"{troubled}: {troubled.trouble}; schema.exclude can leave it out")
    if not any(visit.accepted for visit in fuzz_run.visits):
        raise NoEvidence("no operation of the document accepted a request; is it this API's document?")
    if of_refusals and not any(visit.refusals for visit in fuzz_run.visits):
        raise NothingToJudge("no generated request was refused")


def _proof_of_service(api: Api, last: Response) -> list[Response]:
    """For an answer that could be put down to an outage or an expired token."""
    doubtful = last.status in (401, 502, 503, 504)
    return [api.owner.create(api.parameters()).require_success()] if doubtful else []


def _enveloped(visit: Visit) -> list[Response]:
    """Its refusals, unless it is legacy or its resource does not promise errors."""
    answers = [answer for trial in visit.refusals for answer in trial.answers if answer.refused]
    return answers if visit.route.has_envelope else []


@_over_document("schema.envelope", needs=[DOCUMENT, ENVELOPE], builds_on=["errors.envelope"])
def envelope(api: Api) -> None:
    """Every operation of the document refuses with the contract's envelope, unless it is declared legacy.

    Examines each refusal of the valid and invalid requests that schemathesis generates.
    """

    def breaches(visit: Visit) -> Iterator[Violation]:
        assert errors.envelope.watch is not None
        for answer in _enveloped(visit):
            try:
                errors.envelope.watch(api, answer)
            except Violation as violation:
                yield violation

    _judge(api, breaches)


@_over_document("schema.server_error", basis=INFERRED, needs=[DOCUMENT], builds_on=["errors.bad_request"])
def server_error(api: Api) -> None:
    """No input, valid or invalid, makes an operation of the document answer with a server error.

    Sends the requests that schemathesis generates. A 502, 503 or 504 counts only if it comes twice, with a
    plain request served in between.
    """

    def breaches(visit: Visit) -> Iterator[Violation]:
        for trial in visit.refusals:
            for answer in trial.answers:
                if answer.status >= 500:
                    yield Violation(f"a generated request got {answer}", [answer])

    _judge(api, breaches, of_refusals=False)


@_over_document("schema.same_refusal", needs=[DOCUMENT])
def same_refusal(api: Api) -> None:
    """On every operation of the document, a final refusal comes back with the same status and key.

    Sends each refused request a second time. Conflicts, locks and throttling may pass, and are left out.
    """

    def breaches(visit: Visit) -> Iterator[Violation]:
        for trial in visit.refusals:
            first, second = trial.answer, trial.repeat
            keyed = visit.route.has_envelope and api.target.promises("errors")
            if second and (first.status != second.status or (keyed and first.key != second.key)):
                yield Violation(f"a request got {first}, and then {second}", trial.answers)

    _judge(api, breaches)


@_over_document("schema.key_status", basis=INFERRED, needs=[DOCUMENT, ENVELOPE])
def key_status(api: Api) -> None:
    """One error key has one status, on every operation of the document.

    Compares the refusals of all generated requests. A key may have each status that the contract gives it.
    """
    first_with: dict[str, tuple[Visit, Response]] = {}

    def breaches(visit: Visit) -> Iterator[Violation]:
        for answer in _enveloped(visit):
            if not answer.key:
                continue
            place, earlier = first_with.setdefault(answer.key, (visit, answer))
            allowed = [entry for entry in api.contract.refusals.values() if answer.key in entry.key]
            if earlier.status != answer.status and not all(
                any(entry.allows_status(each.status) for entry in allowed) for each in (earlier, answer)
            ):
                yield Violation(
                    f"the key {answer.key} came with {answer.status}, but with {earlier.status} on {place}",
                    [earlier, answer],
                )

    _judge(api, breaches)


@_over_document(
    "schema.correlation", needs=[DOCUMENT, ENVELOPE, CORRELATED], builds_on=["errors.correlation"]
)
def correlation(api: Api) -> None:
    """On every operation of the document, each refusal has a correlation id of its own.

    Compares the ids of all refusals of generated requests, repeats included.
    """
    first_with: dict[str, Response] = {}

    def breaches(visit: Visit) -> Iterator[Violation]:
        for answer in _enveloped(visit):
            if answer.correlation and first_with.setdefault(answer.correlation, answer) is not answer:
                yield Violation(
                    f"the correlation id {answer.correlation} was given to more than one request",
                    [first_with[answer.correlation], answer],
                )

    _judge(api, breaches)
    if not first_with:
        raise NothingToJudge("refusals carry no correlation id")
