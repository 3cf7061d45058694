"""errors: refusals that a program can read."""

from __future__ import annotations

import re
from itertools import combinations
from typing import TYPE_CHECKING

from conformance.authoring.catalogue import HARDENING, examples, for_each, requirement
from conformance.authoring.draws import parameters
from conformance.authoring.needs import PARENT, Lack, Need, applies_if
from conformance.authoring.outcomes import NothingToJudge, Violation
from conformance.spec.placeholders import leaves
from conformance.suites.api import probes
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
_CALL_FOR_ACTION = ("license_expired", "module_disabled", "api_disabled", "permission_denied", "unavailable")
_STACK_TRACE = re.compile(
    r"Traceback \(most recent call last\)"
    r'|File \\?"[^"\n]{1,200}\.py\\?", line \d'
    r"|at [\w.$<>/]{1,200}\(\w+\.(?:java|kt|scala):\d"
    r"|at [^\n]{0,200}\.[cm]?[jt]s:\d+:\d"
    r"|\.(?:go|rb):\d+(?: \+0x|:in )|\.cs:line \d|#\d+ /\S{1,200}\.php\(\d"
)
CREDENTIALED = applies_if(
    "an owner with credentials",
    lambda s: not s.target.callers["owner"].anonymous,
    "the owner has no credentials",
)


def _has_envelope(api: Api, answer: Response) -> None:
    if not answer.refused or answer.call.request.method == "HEAD":
        return
    rules, exchange = api.contract.errors, answer.exchange
    missing = [
        f"{part} at {selector}"
        for part, selector, value in (
            ("key", rules.key, answer.key),
            # A message may be a table, ready for translation.
            (
                "message",
                rules.message,
                exchange.select_text(rules.message) or _table(exchange.select(rules.message)),
            ),
            ("correlation id", rules.correlation, answer.correlation),
        )
        if selector and not value
    ]
    if missing:
        raise Violation(f"a {answer.status} refusal has no {', and no '.join(missing)}", [answer])


def _table(value: object) -> object:
    return value if isinstance(value, dict | list) else None


@requirement("errors.envelope", watch=_has_envelope)
@for_each(probe=all_probes)
@examples(first=parameters())
def envelope(api: Api, probe: Probe, first: Parameters) -> None:
    """Every refusal carries a key, a message and a correlation id, also one that a framework makes.

    Provokes each kind of refusal, and also examines every refusal that other requirements meet.
    """
    probe.provoke(api, first)


def _keeps_its_key(api: Api, answer: Response) -> None:
    if not (answer.cause and answer.key):
        return
    if api.site.run in answer.key.lower() or any(part in answer.key for part in _request_data(api, answer)):
        raise Violation(f"the key {answer.key} holds data from the request", [answer])
    earlier = api.site.memory.setdefault("keys", {}).setdefault((api.name, answer.cause), answer)
    entry = api.contract.refusals.get(answer.cause.partition("/")[0])  # type: ignore[call-overload]
    if earlier.key != answer.key and not (entry and {earlier.key, answer.key} <= set(entry.key)):
        raise Violation(
            f"one cause, {answer.cause}, got two keys: {earlier.key} and {answer.key}", [earlier, answer]
        )


def _request_data(api: Api, answer: Response) -> list[str]:
    carrier, thing = api.contract.idempotency.key, answer.call.thing
    sent = answer.call.request.headers.get(carrier.header.lower(), "") if carrier and carrier.header else ""
    return [part for part in (sent.strip('"')[:13], str(thing.id) if thing else "") if len(part) >= 8]


@requirement("errors.stable_key", watch=_keeps_its_key)
@for_each(probe=all_probes)
@examples(first=parameters(), second=parameters())
def stable_key(api: Api, probe: Probe, first: Parameters, second: Parameters) -> None:
    """One cause has one key, whatever the input, the caller or the language, and no request data is in it.

    Provokes each cause with different values, callers and Accept-Language. Messages are never compared.
    """
    staged, _ = probe.provoke(api, first)
    for language in LANGUAGES:
        probe.send(staged, {"Accept-Language": language})
    caller = api.peer if probe.any_creator and api.has("peer") else api.owner
    api.tidy()
    probe.send(probe.stage(api, caller, second))


def _differs_from_other_causes(api: Api, answer: Response) -> None:
    """A cause whose key is unpublished must not borrow one that is published for another."""
    name = (answer.cause or "").partition("/")[0]
    own = api.contract.refusals.get(name)  # type: ignore[call-overload]
    if not answer.key or own is None or own.key:
        return
    vague = name in ("unauthorized", *_REQUEST_FAULTS)
    for other, entry in api.contract.refusals.items():
        # A bad token may be answered exactly as an anonymous caller would be.
        excused = vague and (other not in _CALL_FOR_ACTION or (name == "unauthorized" and answer.fits(other)))
        if answer.key in entry.key and not excused:
            raise Violation(f"{name} is reported with {answer.key}, the key of {other}", [answer])


@requirement(
    "errors.distinct_keys", watch=_differs_from_other_causes, weight=0, builds_on=["errors.stable_key"]
)
@examples(first=parameters())
def distinct_keys(api: Api, first: Parameters) -> None:
    """Causes that call for different action have different keys.

    Provokes one refusal of each kind that the contract describes, and compares their keys.
    """
    kinds = {
        probe.refusal: probe for probe in reversed(all_probes(api)) if probe.refusal in api.contract.refusals
    }
    answers = {}
    for kind, probe in kinds.items():
        answer = probe.send(probe.stage(api, api.owner, api.another(first)))
        api.tidy()
        if kind and answer.cause and answer.key and answer.key not in api.contract.refusal(kind).key:
            answers[kind] = answer
    if len(kinds) < 2:
        raise NothingToJudge("fewer than two kinds of refusal can be provoked")
    for (one, answer), (other, twin) in combinations(answers.items(), 2):
        if (
            answer.key == twin.key
            and not {one, other} <= _REQUEST_FAULTS
            and "unauthorized" not in (one, other)
        ):
            raise Violation(f"{one} and {other} share the key {answer.key}", [answer, twin])


def _has_new_correlation(api: Api, answer: Response) -> None:
    if not answer.correlation:
        return
    # Only hashes are kept, so that memory does not grow with the exchanges.
    seen, fingerprint = api.site.memory.setdefault("correlations", set()), hash(answer.correlation)
    if answer.refused and fingerprint in seen:
        twins = [other for other in api.answers if other.correlation == answer.correlation][:2]
        raise Violation(f"the correlation id {answer.correlation} was given to more than one request", twins)
    seen.add(fingerprint)


@requirement(
    "errors.correlation",
    needs=[
        applies_if(
            "a contract with correlation ids",
            lambda s: s.contract.errors.correlation,
            "the contract has no errors.correlation",
        )
    ],
    watch=_has_new_correlation,
    builds_on=["errors.envelope"],
)
@for_each(probe=all_probes)
@examples(first=parameters())
def correlation(api: Api, probe: Probe, first: Parameters) -> None:
    """A correlation id belongs to one request: it is new on every refusal, repeats and conflicts too.

    Sends each refused request twice, and compares every id of the run with all earlier ones.
    """
    staged, answer = probe.provoke(api, first)
    probe.send(staged)
    if not answer.correlation:
        raise NothingToJudge("refusals carry no correlation id")


def _refusing_controls(target: Target) -> list[str]:
    return [name for name in _CALL_FOR_ACTION if getattr(target.controls, name, None)]


@requirement(
    "errors.under_controls",
    needs=[
        applies_if(
            "a control that causes a refusal",
            lambda s: s.may_use_controls and _refusing_controls(s.target),
            "no control that causes a refusal is in use",
        )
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
    """
    call = api.calls.create(first)
    with api.control(cause):
        answers = [api.owner.send(call.with_headers({"Accept-Language": each})) for each in LANGUAGES]
    if not all(answer.refused for answer in answers):
        raise NothingToJudge("no control refuses this resource's create")
    for answer in answers:
        _has_envelope(api, answer)
    if len({answer.key for answer in answers} - set(api.contract.refusal(cause).key)) > 1:  # type: ignore[arg-type]
        raise Violation(f"with {cause} on, one request got {answers[0]} and then {answers[1]}")


def _lacks_invalid(subject: Subject) -> Lack | None:
    resource = subject.resource
    if resource.invalid or resource.probes or isinstance(resource.create.json_body, dict):
        return None
    lines = (
        f'[[resources."{subject.name}".invalid]] # replaces that part of create\nquery = {{ size = "huge" }}'
    )
    return Lack("untested", f"{subject.name} has no invalid request", lines)


@requirement("errors.bad_request", needs=[Need("a JSON create, or an invalid one", _lacks_invalid)])
@for_each(probe=probes.bad_requests)
@examples(first=parameters())
def bad_request(api: Api, probe: Probe, first: Parameters) -> None:
    """An invalid or malformed request is refused as the caller's fault: never accepted, never a server error.

    Sends the resource's invalid requests and probes, and JSON that is cut short, not UTF-8 or not an object.
    """
    answer = probe.send(probe.stage(api, api.owner, first))
    answer.expect_refusal(probe.refusal or "bad_request", f"the request for {probe}", cause=probe.cause)


def _bad_token_cases(api: Api) -> list[Probe]:
    operations = ["create", *probes.object_operations(api)]
    on_each = [probe for name in operations for probe in probes.bad_tokens(api, name)]
    common = probes.COMMON_DAMAGE[:2] + probes.COMMON_DAMAGE[3:]
    return probes.bad_tokens(api) + [probe for probe in on_each if probe.cause.partition("/")[2] in common]


@requirement("errors.bad_token", needs=[CREDENTIALED])
@for_each(probe=_bad_token_cases)
@examples(first=parameters())
def bad_token(api: Api, probe: Probe, first: Parameters) -> None:
    """A token that is absent, empty or damaged in any part gets an ordinary client error, never a 5xx.

    Damages the owner's credentials in several ways, on requests that would otherwise succeed.
    """
    staged = probe.stage(api, api.owner, first)
    what = f"a {staged.call.name} whose token is {probe.cause.partition('/')[2]!r}"
    probe.send(staged).expect_refusal("unauthorized", what, cause=probe.cause)
    probes.expect_no_effect(api, first, staged, what)


@requirement("errors.unknown_parent", needs=[PARENT])
@for_each(probe=probes.unknown_parents)
@examples(first=parameters())
def unknown_parent(api: Api, probe: Probe, first: Parameters) -> None:
    """An unknown project, or other parent, gets 400, 401, 403 or 404, never a 5xx.

    Tries every operation under a parent that does not exist.
    """
    answer = probe.send(probe.stage(api, api.owner, first))
    if answer.ok and answer.call.name == "delete":
        raise NothingToJudge("deleting nothing succeeds")
    if answer.status not in ORDINARY_CLIENT_ERRORS and not answer.is_declared("not_found"):
        raise Violation(
            f"a {answer.call.name} under an unknown parent got {answer}, not 400, 401, 403 or 404"
        )


@requirement(
    "errors.legacy",
    needs=[applies_if("a legacy endpoint", lambda s: s.target.legacy, "no endpoint is declared legacy")],
    whole_target=True,
    weight=0,
)
@for_each(name=lambda api: list(api.target.legacy))
@examples(first=parameters())
def legacy(api: Api, name: str, first: Parameters) -> None:
    """An old endpoint goes on refusing with a plain message, in one form.

    Provokes it three times. Its form is recorded in the report, for comparison with a baseline.
    """
    answers = [
        api.owner.send(api.calls.legacy(api.target.legacy[name], api.another(first))) for _ in range(3)
    ]
    forms = [_form(name, answer) for answer in answers]
    for answer, form in zip(answers, forms, strict=True):
        if not 400 <= answer.status < 500:
            raise Violation(f"the legacy endpoint {name} got {answer.status}, where it must refuse", [answer])
        if not _holds_text(answer.exchange.body):
            raise Violation(f"the legacy endpoint {name} refused without a message", [answer])
        if form != forms[0]:
            raise Violation(f"the legacy endpoint {name} refuses in more than one form", [answers[0], answer])
    api.observed.append(forms[0])


def _holds_text(body: object) -> bool:
    return any(isinstance(leaf, str) and leaf.strip() for _, leaf in leaves(body))


def _form(name: str, answer: Response) -> dict[str, object]:
    body = answer.exchange.body
    fields = {".".join(part for part in location if isinstance(part, str)) for location, _ in leaves(body)}
    media_type = answer.exchange.headers.get("content-type", "").partition(";")[0].strip().lower()
    return {"name": name, "status": answer.status, "media_type": media_type, "fields": sorted(fields - {""})}


def _baseline_cases(api: Api) -> list[Probe | str]:
    return [*all_probes(api), *(api.target.legacy if api.name == next(iter(api.target.resources)) else ())]


@requirement(
    "errors.baseline",
    needs=[applies_if("a baseline", lambda s: s.has_baseline, "no --baseline was given")],
    weight=0,
)
@for_each(probe=_baseline_cases)
@examples(first=parameters())
def baseline(api: Api, probe: Probe | str, first: Parameters) -> None:
    """Each cause keeps the status and key that it has in the baseline, and each legacy endpoint its form.

    Provokes each cause. At the end of the run, all that was observed is compared with the earlier report.
    """
    if isinstance(probe, str):
        api.observed.append(_form(probe, api.owner.send(api.calls.legacy(api.target.legacy[probe], first))))
    else:
        probe.provoke(api, first)


def _leaks_nothing(api: Api, answer: Response) -> None:
    if not answer.refused:
        return
    text = "\n".join([answer.exchange.text[:100_000], *answer.exchange.headers.values()])
    if _STACK_TRACE.search(text):
        raise Violation(f"a {answer.status} refusal shows a stack trace", [answer])
    sent = answer.exchange.request_headers.get("authorization", "").partition(" ")[2]
    if api.site.redactor.finds_credential(text) or (len(sent) >= 16 and "," not in sent and sent in text):
        raise Violation(f"a {answer.status} refusal shows a credential", [answer])


@requirement("errors.no_leak", basis=HARDENING, watch=_leaks_nothing)
@for_each(probe=all_probes)
@examples(first=parameters())
def no_leak(api: Api, probe: Probe, first: Parameters) -> None:
    """No refusal shows a stack trace or a credential.

    Examines the headers and body of every refusal in the run.
    """
    probe.provoke(api, first)


def _challenges(_: Api, answer: Response) -> None:
    if answer.status == 401 and not answer.exchange.headers.get("www-authenticate"):
        raise Violation("a 401 has no WWW-Authenticate header", [answer])


@requirement("errors.challenge", basis=HARDENING, needs=[CREDENTIALED], watch=_challenges, weight=0)
@for_each(probe=probes.bad_tokens)
@examples(first=parameters())
def challenge(api: Api, probe: Probe, first: Parameters) -> None:
    """A 401 says how to authenticate, in WWW-Authenticate.

    Examines every 401 in the run.
    """
    if probe.provoke(api, first)[1].status != 401:
        raise NothingToJudge("bad tokens are not answered with 401")


@requirement(
    "errors.token_first", basis=HARDENING, needs=[CREDENTIALED], weight=0, builds_on=["errors.bad_token"]
)
@for_each(probe=lambda api: [probe for probe in probes.bad_requests(api) if probe.any_creator])
@examples(first=parameters())
def token_first(api: Api, probe: Probe, first: Parameters) -> None:
    """A caller without a token learns nothing about what makes a request valid.

    Sends a valid and an invalid create without credentials, and compares the refusals.
    """
    nobody = api.owner.using(probes.damage(api)["absent"], "no token")
    valid, invalid = nobody.create(first), nobody.send(probe.stage(api, nobody, api.another(first)).call)
    if valid.refused and (invalid.status, invalid.key) != (valid.status, valid.key):
        raise Violation(f"without a token, a valid create got {valid} but an invalid one got {invalid}")
