"""Invariants: what holds of every refusal in the history, whichever requirement provoked it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import REFUSED
from conformance.authoring.needs import CORRELATED, CREDENTIALED, ENVELOPED
from conformance.authoring.requirements import HARDENING, examples, for_each, invariant
from conformance.driver.violations import Violation
from conformance.history.outcomes import missing_from_envelope
from conformance.suites.api import probes

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response

FINAL_STATUSES = (400, 401, 402, 403, 404, 409, 412, 422)
_STACK_TRACE = re.compile(
    r"Traceback \(most recent call last\)"
    r'|File \\?"[^"\n]{1,200}\.py\\?", line \d'
    r"|at [\w.$<>/]{1,200}\(\w+\.(?:java|kt|scala):\d"
    r"|at [^\n]{0,200}\.[cm]?[jt]s:\d+:\d"
    r"|\.(?:go|rb):\d+(?: \+0x|:in )|\.cs:line \d|#\d+ /\S{1,200}\.php\(\d"
)


@for_each(probe=probes.all_probes)
@examples(first=parameters())
def provoke_each_refusal(api: Api, probe: probes.Probe, first: Parameters) -> None:
    staged, _ = probe.provoke(api, first)
    if api.contract.errors.correlation:
        probe.send(staged)


@for_each(probe=probes.bad_tokens)
@examples(first=parameters())
def send_bad_tokens(api: Api, probe: probes.Probe, first: Parameters) -> None:
    probe.provoke(api, first)


class HasEnvelope:
    """Every refusal carries a key, a message and a correlation id, also one that a framework makes.

    Provokes each kind of refusal, and also examines every refusal that other requirements meet.

    Evidence: each probe was refused by the API itself.
    """

    def check(self, api: Api, response: Response) -> bool:
        if not response.refused or response.exchange.method == "HEAD" or 300 <= response.status < 400:
            return False
        expect_envelope(api, response)
        return True


def expect_envelope(api: Api, response: Response) -> None:
    if missing := missing_from_envelope(response.exchange, api.contract):
        summary = f"a {response.status} refusal has no {', and no '.join(missing)}"
        raise Violation("; ".join([summary, *api.driver.misplaced_in([response])]), [response])


class HasNewCorrelation:
    """A correlation id belongs to one request: it is new on every refusal, repeats and conflicts too.

    Sends each refused request twice, and compares every id with all that the same process has seen.
    Where the contract stores failures, a refusal that is replayed under its key may keep its id.

    Evidence: each probe was refused, and refusals carried an id.
    """

    def __init__(self) -> None:
        # Only hashes are kept, so that memory hardly grows with the history.
        self._seen: dict[int, int] = {}

    def check(self, api: Api, response: Response) -> bool:
        if not response.correlation:
            return False
        key, earlier = hash(response.idempotency_key), self._seen.get(hash(response.correlation))
        stored = api.contract.idempotency.stores_failures and response.idempotency_key and key == earlier
        if response.refused and earlier is not None and not stored:
            selector = api.contract.errors.correlation
            twins = [
                each
                for each in api.scope.history
                if each.exchange.select_text(selector) == response.correlation
            ]
            summary = f"the correlation id {response.correlation} was given to more than one request"
            raise Violation(summary, twins[:2] or [response])
        self._seen[hash(response.correlation)] = key
        return response.refused


class LeaksNothing:
    """No refusal shows a stack trace or a credential.

    Examines the headers and body of every refusal in the run.

    Evidence: each probe was refused by the API itself.
    """

    def check(self, api: Api, response: Response) -> bool:
        if not response.refused:
            return False
        exchange = response.exchange
        text = "\n".join([exchange.text[:100_000], *exchange.headers.values()])
        if _STACK_TRACE.search(text):
            raise Violation(f"a {response.status} refusal shows a stack trace", [response], certain=True)
        sent = exchange.request_headers.get("authorization", "").partition(" ")[2]
        if api.run.driver.redactor.finds_credential(text) or (
            len(sent) >= 16 and "," not in sent and sent in text
        ):
            raise Violation(f"a {response.status} refusal shows a credential", [response], certain=True)
        return True


class Challenges:
    """A 401 says how to authenticate, in WWW-Authenticate.

    Examines every 401 in the run.

    Evidence: a bad token got a 401.
    """

    def check(self, api: Api, response: Response) -> bool:
        if response.status == 401 and not response.exchange.headers.get("www-authenticate"):
            raise Violation("a 401 has no WWW-Authenticate header", [response], certain=True)
        return response.status == 401


class InvitesNoRetry:
    """A refusal that is final carries no Retry-After.

    Examines every such refusal in the run.

    Evidence: each probe was refused, and some refusal was final.
    """

    def check(self, api: Api, response: Response) -> bool:
        # A conflict whose cause is not known may be "in progress", which is worth waiting for.
        known = response.cause or not (
            response.status == 409 or response.call.marker or response.idempotency_key
        )
        final = bool(response.status in FINAL_STATUSES and known and response.cause != "key_in_flight")
        if final and "retry-after" in response.exchange.headers:
            raise Violation(f"a final refusal, {response}, has Retry-After", [response])
        return final


envelope = invariant(
    "errors.envelope",
    HasEnvelope,
    provoke_each_refusal,
    "no refusal has a body",
    needs=[ENVELOPED],
    evidence=[REFUSED],
)
correlation = invariant(
    "errors.correlation",
    HasNewCorrelation,
    provoke_each_refusal,
    "refusals carry no correlation id",
    needs=[CORRELATED],
    evidence=[REFUSED],
    builds_on=["errors.envelope"],
)
no_leak = invariant(
    "errors.no_leak",
    LeaksNothing,
    provoke_each_refusal,
    "nothing is refused",
    basis=HARDENING,
    evidence=[REFUSED],
)
challenge = invariant(
    "errors.challenge",
    Challenges,
    send_bad_tokens,
    "bad tokens are not answered with 401",
    basis=HARDENING,
    needs=[CREDENTIALED],
    evidence=[REFUSED],
    weight=0,
)
final_refusal = invariant(
    "retry.final_refusal",
    InvitesNoRetry,
    provoke_each_refusal,
    "no refusal is final",
    basis=HARDENING,
    evidence=[REFUSED],
)
