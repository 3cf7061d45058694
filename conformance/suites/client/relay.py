"""Passing the command's requests on to the target."""

import re
import uuid
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

from conformance.driver.driver import Driver
from conformance.driver.identifiers import new_key, spelled_key
from conformance.errors import NoEvidence
from conformance.history.headers import end_to_end
from conformance.history.messages import Exchange, Pairs, Request
from conformance.spec.contract import Idempotency
from conformance.suites.client.reading import ACTION, SIGNING_FIELD
from conformance.suites.client.trials import ClientCall
from conformance.transport.sender import Sending
from conformance.transport.signing import Signer

# The suite sets these anew, and hands the body back decoded.
_SET_ANEW = ("content-length", "accept-encoding")
_AWS_SIGNING = ("x-amz-date", "x-amz-security-token", "x-amz-content-sha256")


class Relay:
    def __init__(self, driver: Driver, *, stand_in: bool) -> None:
        """`stand_in`: every call goes out with the owner's credentials, whatever it came with."""
        self._driver, self._stand_in = driver, stand_in
        self._keys: dict[str, str] = {}
        self._sent_as_they_came: set[str] = set()
        self._spent: set[str] = set()

    def next_run(self) -> None:
        self._keys.clear()
        self._spent |= self._sent_as_they_came

    def send(self, step: ClientCall) -> Exchange:
        sent, rules = step.exchange, self._driver.target.contract.idempotency
        headers = {"accept": "*/*"} | {
            name: value
            for name, value in end_to_end(sent.request_headers.items())
            # A signature may cover Host, and must still verify.
            if name not in _SET_ANEW and (name != "host" or step.signed)
        }
        as_owner = self._stand_in and step.name != "login" and step.request.path.startswith("/")
        alias = self._alias(step, rules, sealed=step.signed and not as_owner)
        if as_owner or (alias and rules.key and not rules.key.header):
            request = replace(step.request, headers=headers)
        else:
            request = Request(sent.method, sent.url, headers=headers, content=sent.request_body)
        if alias and rules.key:
            request = request.carrying(rules.key, alias)
        if as_owner:
            owner = self._driver.credentials("owner")
            request = owner.apply(_unsigned(request, step) if isinstance(owner, Signer) else request)
        return self._driver.send_upkeep(
            request, "", "relayed", Sending(once=True, repeatable=not step.writes)
        ).exchange

    def _alias(self, step: ClientCall, rules: Idempotency, *, sealed: bool) -> str | None:
        """The target remembers keys from one run to the next, so each run's are exchanged for new ones."""
        if not (step.key and step.writes and _is_well_formed(step.key, rules)):
            return None
        if not sealed and "key" not in step.values:
            return self._keys.setdefault(step.key, spelled_key(new_key(rules), rules))
        if step.key in self._spent:
            raise NoEvidence(
                f"the command uses the key {step.key} in every run, and the target remembers it. A key that "
                "is signed or in the path cannot be exchanged on the way: put CONFORMANCE_RUN in it"
            )
        self._sent_as_they_came.add(step.key)
        return None


def origin(url: str) -> str:
    return "{}://{}".format(*urlsplit(url))


def _is_well_formed(key: str, rules: Idempotency) -> bool:
    """One that is not must reach the target as it is, to be refused."""
    if rules.key_format == "uuid":
        with suppress(ValueError):
            return bool(uuid.UUID(key))
        return False
    if rules.key_format == "quoted" and re.fullmatch(r'".+"', key):
        key = key[1:-1]
    elif rules.key_format == "quoted":
        return False
    return len(key) <= (rules.key_max_length or len(key)) and set(key) <= set(rules.characters or key)


def _unsigned(request: Request, step: ClientCall) -> Request:
    def kept(pairs: Pairs) -> Pairs:
        return tuple(pair for pair in pairs if not SIGNING_FIELD.fullmatch(pair[0]))

    named = {ACTION: step.fields.get(ACTION, [""])[0], "Version": request.headers.get("x-acs-version", "")}
    given = dict((*request.query, *(request.form or ())))
    headers = {
        name: value
        for name, value in request.headers.items()
        if name not in ("authorization", "host")
        and not name.startswith("x-acs-")
        and name not in _AWS_SIGNING
    }
    bare = replace(
        request, query=kept(request.query), form=request.form and kept(request.form), headers=headers
    )
    return bare.with_query({name: value for name, value in named.items() if value and name not in given})
