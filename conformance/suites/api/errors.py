"""errors: refusals that a program can read."""

from __future__ import annotations

from contextlib import suppress
from itertools import combinations
from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import REFUSED, seen
from conformance.authoring.needs import CREDENTIALED, ENVELOPED, ERROR_KEYS, PARENT, Lack, Need, applies_if
from conformance.authoring.proofs import WELL_FORMED
from conformance.authoring.requirements import HARDENING, examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.spec.effects import Effect
from conformance.suites.api import probes
from conformance.suites.api.every_refusal import expect_envelope
from conformance.suites.api.probes import Probe, all_probes

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.needs import Subject
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response
    from conformance.spec.target import Target

ORDINARY_CLIENT_ERRORS = (400, 401, 403, 404)
LANGUAGES = ("tr-TR,tr;q=0.9", "de-DE,de;q=0.9,fr;q=0.8,id;q=0.7,zh-CN;q=0.6")
# These are all "the request itself is wrong", and may share a key.
_REQUEST_FAULTS = {"bad_request", "key_missing", "key_invalid"}
_ABSENCES = {"not_found", "hidden"}
_MAY_MASK = {"permission_denied", "unauthorized"}
_CALL_FOR_THE_SAME = (
    _REQUEST_FAULTS,
    _ABSENCES,
    {"hidden", "permission_denied"},
    {"stale_version", "version_missing"},
    {"bad_request", "version_missing"},
    {"unauthorized", "hidden", "nonce_reused", "stale_timestamp", "bad_signature"},
)
_CALL_FOR_ACTION = ("license_expired", "module_disabled", "api_disabled", "permission_denied", "unavailable")


class _KeepsItsKey:
    def __init__(self) -> None:
        self._first: dict[tuple[str, str], Response] = {}

    def check(self, api: Api, response: Response) -> bool:
        cause, key = response.cause, response.error_key
        if not (cause and key):
            return False
        if api.run.driver.run_id in key.lower() or any(part in key for part in _request_data(response)):
            raise Violation(f"the key {key} holds data from the request", [response])
        earlier = self._first.setdefault((api.name, cause), response)
        entry = api.contract.refusals.get(cause.partition("/")[0])  # type: ignore[call-overload]
        if earlier.error_key != key and not (entry and {earlier.error_key, key} <= set(entry.key)):
            raise Violation(
                f"one cause, {cause}, got two keys: {earlier.error_key} and {key}", [earlier, response]
            )
        return True


def _request_data(response: Response) -> list[str]:
    thing = response.call.thing
    return [
        part
        for part in ((response.idempotency_key or "")[:13], str(thing.id) if thing else "")
        if len(part) >= 8
    ]


@requirement("errors.stable_key", evidence=[REFUSED], needs=[ERROR_KEYS], invariant=_KeepsItsKey)
@for_each(probe=all_probes)
@examples(first=parameters(), second=parameters())
def stable_key(api: Api, probe: Probe, first: Parameters, second: Parameters) -> None:
    """One cause has one key, whatever the input, the caller or the language, and no request data is in it.

    Provokes each cause with different values, callers and Accept-Language. Messages are never compared.

    Evidence: each probe was refused by the API itself.
    """
    staged, _ = probe.provoke(api, first)
    for language in LANGUAGES:
        probe.send(staged, {"Accept-Language": language})
    caller = api.peer if probe.any_creator and api.has("peer") else api.owner
    api.tidy()
    probe.send(probe.stage(api, caller, second))


def _may_share(api: Api, answer: Response, name: str, other: str) -> bool:
    """Whether a caller has no need to tell an answer for one cause from the other cause."""
    if any({name, other} <= alike for alike in _CALL_FOR_THE_SAME):
        return True
    return name in _MAY_MASK and other in _ABSENCES and answer.fits(other)  # type: ignore[arg-type]


class _BorrowsNoKey:
    """A cause whose key is unpublished must not borrow one that is published for another."""

    def check(self, api: Api, response: Response) -> bool:
        name, key = (response.cause or "").partition("/")[0], response.error_key
        if not (key and api.contract.is_refusal(name)) or api.contract.refusal(name).key:  # type: ignore[arg-type]
            return False
        owners = [other for other, entry in api.contract.refusals.items() if key in entry.key]
        # A key that is published for a cause on which nobody acts in particular is a general one.
        if name in ("unauthorized", *_REQUEST_FAULTS) and set(owners) - set(_CALL_FOR_ACTION):
            return True
        for other in owners:
            # A bad token may be answered exactly as an anonymous caller would be.
            anonymous = name == "unauthorized" and response.fits(other)
            if not (anonymous or _may_share(api, response, name, other)):
                raise Violation(f"{name} is reported with {key}, the key of {other}", [response])
        return True


@requirement(
    "errors.distinct_keys",
    evidence=[REFUSED],
    needs=[ERROR_KEYS],
    invariant=_BorrowsNoKey,
    weight=0,
    builds_on=["errors.stable_key"],
)
@examples(first=parameters())
def distinct_keys(api: Api, first: Parameters) -> None:
    """Causes that call for different action have different keys.

    Provokes one refusal of each kind, whether or not the contract describes it, and compares their keys. Two
    causes may share a key that the contract names for both, and a denial may be answered as an absence is.

    Evidence: a probe was refused, so that its key could be compared with those of the other causes.
    """
    kinds = {probe.refusal: probe for probe in reversed(all_probes(api)) if probe.refusal}
    if len(kinds) < 2:
        raise NothingToJudge("fewer than two kinds of refusal can be provoked")
    answers = {}
    for kind, probe in kinds.items():
        with suppress(NothingToJudge):
            answer = probe.send(probe.stage(api, api.owner, api.another(first)))
            if answer.cause and answer.error_key and answer.error_key not in api.contract.refusal(kind).key:
                answers[kind] = answer
        api.tidy()
    for (one, answer), (other, twin) in combinations(answers.items(), 2):
        excused = _may_share(api, answer, one, other) or _may_share(api, twin, other, one)
        if answer.error_key == twin.error_key and not (excused or "unauthorized" in (one, other)):
            raise Violation(
                f"{one} and {other} share the key {answer.error_key}; if the API's documents give it to both,"
                " name it for both under refusals",
                [answer, twin],
            )


def _refusing_controls(target: Target) -> list[str]:
    return [name for name in _CALL_FOR_ACTION if getattr(target.controls, name, None)]


@requirement(
    "errors.under_controls",
    evidence=[seen("a control caused a refusal", lambda record: record.refused and record.controls)],
    needs=[
        applies_if(
            "a control that causes a refusal",
            lambda s: not s.options.no_controls and _refusing_controls(s.target),
            "no control that causes a refusal is in use",
        ),
        ENVELOPED,
    ],
    alone=True,
    weight=0,
    builds_on=["errors.envelope", "errors.stable_key"],
)
@for_each(cause=lambda api: _refusing_controls(api.target))
@examples(first=parameters())
def under_controls(api: Api, cause: str, first: Parameters) -> None:
    """A refusal that only a control can cause has the envelope too, and one key in every language.

    Sends a create twice, in two languages, with each such control on.

    Evidence: a create was refused while the control was on.
    """
    call = api.calls.create(first)
    with api.control(cause):
        answers = [api.owner.send(call.with_headers({"Accept-Language": each})) for each in LANGUAGES]
    if not all(answer.refused for answer in answers):
        raise NothingToJudge("no control refuses this resource's create")
    for answer in answers:
        expect_envelope(api, answer)
    if len({answer.error_key for answer in answers} - set(api.contract.refusal(cause).key)) > 1:  # type: ignore[arg-type]
        raise Violation(f"with {cause} on, one request got {answers[0]} and then {answers[1]}")


def _lacks_invalid(subject: Subject) -> Lack | None:
    resource = subject.resource
    if resource.invalid or resource.probes or isinstance(resource.create.json_body, dict):
        return None
    lines = (
        f'[[resources."{subject.name}".invalid]] # replaces that part of create\nquery = {{ size = "huge" }}'
    )
    return Lack("untested", f"{subject.name} has no invalid request", lines)


@requirement(
    "errors.bad_request", evidence=[REFUSED], needs=[Need("a JSON create, or an invalid one", _lacks_invalid)]
)
@for_each(probe=probes.bad_requests)
@examples(first=parameters())
def bad_request(api: Api, probe: Probe, first: Parameters) -> None:
    """An invalid or malformed request is refused as the caller's fault: never accepted, never a server error.

    Sends the resource's invalid requests and probes, and JSON that is cut short, not UTF-8 or not an object.

    Evidence: each request was refused by the API itself.
    """
    answer = probe.send(probe.stage(api, api.owner, first))
    answer.expect_refusal(probe.refusal or "bad_request", f"the request for {probe}", cause=probe.cause)


def _bad_token_cases(api: Api) -> list[Probe]:
    operations = ["create", *probes.object_operations(api)]
    on_each = [probe for name in operations for probe in probes.bad_tokens(api, name)]
    common = probes.COMMON_DAMAGE[:2] + probes.COMMON_DAMAGE[3:]
    return probes.bad_tokens(api) + [probe for probe in on_each if probe.cause.partition("/")[2] in common]


@requirement(
    "errors.bad_token",
    evidence=[seen("a bad token was refused", lambda record: record.refused and record.actor.altered)],
    needs=[CREDENTIALED],
)
@for_each(probe=_bad_token_cases)
@examples(first=parameters())
def bad_token(api: Api, probe: Probe, first: Parameters) -> None:
    """A token that is absent, empty or damaged in any part gets an ordinary client error, never a 5xx.

    Damages the owner's credentials in several ways, on requests that would otherwise succeed. Those that are
    ill formed may get 400 whatever the contract says.

    Evidence: each damaged token was refused, on a request that the owner's own got through in the preflight.
    """
    staged = probe.stage(api, api.owner, first)
    what = f"a {staged.call.name} whose token is {probe.cause.partition('/')[2]!r}"
    answer = probe.send(staged)
    # A header that cannot be parsed is a bad request too, as RFC 6750 has it.
    if not (
        answer.status == 400 and probe.cause.partition("/")[2] not in ("absent", *WELL_FORMED, "wrong secret")
    ):
        answer.expect_refusal("unauthorized", what, cause=probe.cause)
    probes.expect_no_effect(api, first, staged, what)


@requirement("errors.unknown_parent", evidence=[REFUSED], needs=[PARENT])
@for_each(probe=probes.unknown_parents)
@examples(first=parameters())
def unknown_parent(api: Api, probe: Probe, first: Parameters) -> None:
    """An unknown project, or other parent, gets 400, 401, 403 or 404, never a 5xx.

    Tries every operation under a parent that does not exist. The contract may name a further answer, as
    WebDAV has 409.

    Evidence: each request was refused by the API itself.
    """
    answer = probe.send(probe.stage(api, api.owner, first))
    if answer.ok and answer.effect is Effect.DELETES:
        raise NothingToJudge("deleting nothing succeeds")
    declared = answer.is_declared("not_found") or answer.is_declared("unknown_parent")
    if not (answer.status in ORDINARY_CLIENT_ERRORS or declared):
        advice = "; if that is meant, declare it as refusals.unknown_parent" * answer.shut_out
        raise Violation(
            f"a {answer.call.name} under an unknown parent got {answer}, not 400, 401, 403 or 404{advice}"
        )


@requirement(
    "errors.token_first",
    evidence=[REFUSED],
    basis=HARDENING,
    needs=[CREDENTIALED],
    weight=0,
    builds_on=["errors.bad_token"],
)
@for_each(probe=lambda api: [probe for probe in probes.bad_requests(api) if probe.any_creator])
@examples(first=parameters())
def token_first(api: Api, probe: Probe, first: Parameters) -> None:
    """A caller without a token learns nothing about what makes a request valid.

    Sends a valid and an invalid create without credentials, and compares the refusals.

    Evidence: a create without credentials was refused.
    """
    nobody = api.owner.using(api.owner.damaged_credentials()["absent"], "no token")
    valid, invalid = nobody.create(first), nobody.send(probe.stage(api, nobody, api.another(first)).call)
    if not valid.refused:
        raise NothingToJudge("a create without a token is not refused")
    if (invalid.status, invalid.error_key) != (valid.status, valid.error_key):
        raise Violation(f"without a token, a valid create got {valid} but an invalid one got {invalid}")
