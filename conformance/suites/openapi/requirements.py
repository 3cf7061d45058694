"""schema: the contract, over those operations of an OpenAPI document that the target file opens."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from conformance.authoring.evidence import Evidence
from conformance.authoring.needs import CORRELATED, applies_if
from conformance.authoring.requirements import INFERRED, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import NoEvidence
from conformance.history.outcomes import is_server_error
from conformance.suites.api.every_refusal import expect_envelope

if TYPE_CHECKING:
    from conformance.driver.responses import Response
    from conformance.suites.openapi.fuzzing import Visit
    from conformance.suites.openapi.suite import SchemaApi

DOCUMENT = applies_if("an OpenAPI document", lambda s: s.target.openapi, "the target file has no openapi")
ENVELOPE = applies_if(
    "a contract that promises errors",
    lambda s: s.target.promises("errors") and s.contract.errors.has_envelope,
    "the contract does not promise errors, or says nothing of their bodies",
)
MAX_NAMED = 8
REACHED = Evidence(
    "this is the API's own document: none of its operations accepted a request",
    lambda api: any(visit.accepted for visit in api.fuzz_run().visits),
)
_over_document = partial(requirement, evidence=[REACHED], whole_target=True, weight=0, long=True)


def _judge(
    api: SchemaApi, breaches: Callable[[Visit], Iterator[Violation]], *, of_refusals: bool = True
) -> None:
    """Report the first breach, and name the other operations that have one."""
    fuzz_run = api.fuzz_run()
    api.scope.notes.extend(fuzz_run.notes())
    api.scope.omissions.extend(fuzz_run.omissions())
    found = [(visit, breach) for visit in fuzz_run.visits if (breach := next(breaches(visit), None))]
    if found:
        (visit, first), others = found[0], [str(visit) for visit, _ in found[1:]]
        more = f" and {len(others) - MAX_NAMED} more" if len(others) > MAX_NAMED else ""
        also = f"; so too {', '.join(others[:MAX_NAMED])}{more}" if others else ""
        raise Violation(f"{visit}: {first}{also}", first.shown, certain=True)
    if troubled := next((visit for visit in fuzz_run.visits if visit.trouble), None):
        raise NoEvidence(f"{troubled}: {troubled.trouble}; schema.exclude can leave it out")
    if of_refusals and REACHED.found(api) and not any(visit.refusals for visit in fuzz_run.visits):
        raise NothingToJudge("no generated request was refused")


def _enveloped(visit: Visit) -> list[Response]:
    """Its refusals, unless it is legacy or its resource does not promise errors."""
    answers = [
        answer
        for trial in visit.refusals
        for answer in trial.answers
        if not answer.ok and answer.exchange.method != "HEAD"
    ]
    return answers if visit.route.has_envelope else []


@_over_document("schema.envelope", needs=[DOCUMENT, ENVELOPE], builds_on=["errors.envelope"])
def envelope(api: SchemaApi) -> None:
    """Every operation that is sent refuses with the contract's envelope, unless it is declared legacy.

    Examines each refusal of the valid and invalid requests that schemathesis generates.

    Evidence: some operation of the document accepted a request, and none was left unfinished.
    """

    def breaches(visit: Visit) -> Iterator[Violation]:
        for answer in _enveloped(visit):
            try:
                expect_envelope(api, answer)
            except Violation as violation:
                yield violation

    _judge(api, breaches)


@_over_document("schema.server_error", basis=INFERRED, needs=[DOCUMENT], builds_on=["errors.bad_request"])
def server_error(api: SchemaApi) -> None:
    """No input, valid or invalid, makes an operation that is sent answer with a server error.

    Sends the requests that schemathesis generates. An error counts only if it keeps coming, while plain
    requests are served in between. A 501 that the document itself gives for the operation is none.

    Evidence: some operation of the document accepted a request, and none was left unfinished.
    """

    def breaches(visit: Visit) -> Iterator[Violation]:
        for trial in visit.refusals:
            for answer in trial.answers:
                documented = str(answer.status) in visit.route.endpoint.described.definition.get(
                    "responses", ()
                )
                if is_server_error(answer.status) or (answer.status >= 500 and not documented):
                    yield Violation(f"a generated request got {answer}", [answer])

    _judge(api, breaches, of_refusals=False)


@_over_document("schema.same_refusal", needs=[DOCUMENT])
def same_refusal(api: SchemaApi) -> None:
    """On every operation that is sent, a final refusal comes back with the same status and key, and a refused
    create makes nothing.

    Sends each refused request a second time, and looks for a refused create's object in the list.
    Conflicts, locks and throttling may pass, and are left out.

    Evidence: some operation of the document accepted a request, and none was left unfinished.
    """

    def breaches(visit: Visit) -> Iterator[Violation]:
        for trial in visit.refusals:
            first, second = trial.answer, trial.repeat
            if trial.made:
                yield Violation(f"a create was refused with {first}, yet it made its object", trial.answers)
            keyed = visit.route.has_envelope and api.target.promises("errors")
            if second and (first.status != second.status or (keyed and first.error_key != second.error_key)):
                yield Violation(f"a request got {first}, and then {second}", trial.answers)

    _judge(api, breaches)


@_over_document("schema.key_status", basis=INFERRED, needs=[DOCUMENT, ENVELOPE])
def key_status(api: SchemaApi) -> None:
    """One error key has one status, on every operation that is sent.

    Compares the refusals of all generated requests. A key may have each status that the contract gives it.

    Evidence: some operation of the document accepted a request, and none was left unfinished.
    """
    first_with: dict[str, tuple[Visit, Response]] = {}

    def breaches(visit: Visit) -> Iterator[Violation]:
        for answer in _enveloped(visit):
            if not answer.error_key:
                continue
            place, earlier = first_with.setdefault(answer.error_key, (visit, answer))
            allowed = [entry for entry in api.contract.refusals.values() if answer.error_key in entry.key]
            if earlier.status != answer.status and not all(
                any(entry.allows_status(each.status) for entry in allowed) for each in (earlier, answer)
            ):
                yield Violation(
                    f"the key {answer.error_key} came with {answer.status}, "
                    f"but with {earlier.status} on {place}",
                    [earlier, answer],
                )

    _judge(api, breaches)


@_over_document(
    "schema.correlation", needs=[DOCUMENT, ENVELOPE, CORRELATED], builds_on=["errors.correlation"]
)
def correlation(api: SchemaApi) -> None:
    """On every operation that is sent, each refusal has a correlation id of its own.

    Compares the ids of all refusals of generated requests, repeats included.

    Evidence: some operation of the document accepted a request, and none was left unfinished.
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
