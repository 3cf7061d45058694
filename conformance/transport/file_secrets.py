"""Which values of a target file are secrets, as far as the file alone tells."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from conformance.history.known_values import DISTINCTIVE_LENGTH
from conformance.history.redaction import Redactor
from conformance.history.secret_names import (
    is_harmless,
    is_secret_header,
    is_secret_name,
    is_secret_variable,
    looks_random,
    names_a_place,
)
from conformance.spec.callers import CallerSpec
from conformance.spec.loading import Source
from conformance.spec.placeholders import Location, fill_text, leaves, slots
from conformance.spec.selectors import field_names
from conformance.spec.target import Target
from conformance.transport.credentials import basic_token

_PARTS = {"json", "form", "body", "query", "headers"}


def redactor_for(source: Source, target: Target) -> Redactor:
    redactor = Redactor()
    _add_fields(redactor, target)
    public = {target.base_url, *target.replicas, *(str(parent.value) for parent in target.parents.values())}
    _add_variables(redactor, source, target, public)
    for location, text in _credential_settings(target):
        name = str(location[-1])
        if "capture" in location or "{" in text or redactor.is_harmless_field(name):
            continue
        doubtful = "headers" in location and not is_harmless(name, text)
        if is_secret_name(name) or (doubtful and len(text) >= DISTINCTIVE_LENGTH):
            redactor.add_credential(text.rpartition(" ")[2])
        if doubtful:
            redactor.add_field(name)
    for name, caller in target.callers.items():
        if not slots(caller.credentials):
            add_caller(redactor, name, caller)
    if (proxy := urlsplit(target.proxy or "")).username:
        user, password = unquote(proxy.username), unquote(proxy.password or "")
        redactor.add_credential(password or user, "PROXY_PASSWORD")
        redactor.add_credential(basic_token(user, password))
    for address in (target.base_url, *target.replicas):
        _add_address(redactor, source, address, public)
    return redactor


def _settings(target: Target, *tables: str) -> Iterator[tuple[Location, str]]:
    document = target.model_dump(include=set(tables), by_alias=True, mode="json")
    return ((location, leaf) for location, leaf in leaves(document) if isinstance(leaf, str))


def _credential_settings(target: Target) -> Iterator[tuple[Location, str]]:
    """Those of requests and commands that bring credentials of their own."""
    yield from _settings(target, "headers", "controls", "setup")
    for name, caller in target.callers.items():
        for at, leaf in leaves([step.templates for step in caller.login]):
            yield from [(("callers", name, *at), leaf)] if isinstance(leaf, str) else ()
    for served in (each.served for each in target.resources.values() if each.served):
        yield from ((at, leaf) for at, leaf in leaves(served.templates) if isinstance(leaf, str))


def _add_fields(redactor: Redactor, target: Target) -> None:
    carriers = [each.idempotency.key for each in target.contracts]
    carriers += [each.versions.send for each in target.contracts if each.versions]
    for resource in target.resources.values():
        carriers.append(resource.listing.cursor if resource.listing else None)
        for names in map(field_names, resource.secrets):
            if len(names) > 1:
                redactor.add_field(names[-1])
        for slot in resource.create.slots:
            if slot.name == "key" and slot.location[0] not in ("path", "body"):
                redactor.add_harmless_field(slot.field)
    for carrier in filter(None, carriers):
        redactor.add_harmless_field(carrier.name)
    for errors in (each.errors for each in target.contracts):
        for selector in filter(None, (errors.key, errors.correlation)):
            redactor.add_harmless_field(field_names(selector)[-1])


def _add_variables(redactor: Redactor, source: Source, target: Target, public: set[str]) -> None:
    def texts(places: set[str], settings: Iterator[tuple[Location, str]]) -> list[str]:
        return [
            text
            for location, text in settings
            if places & set(location) and not ("headers" in location and is_harmless(str(location[-1]), text))
        ]

    carriers = texts({"headers", "query", "command"}, _credential_settings(target))
    for caller in target.callers.values():
        carriers += [caller.bearer or "", *(caller.command or ()), *credential_values(caller).values()]
    sent = texts(_PARTS, _settings(target, "resources", "legacy", "controls", "setup", "callers"))
    for name, value in source.variables.items():
        private, value = value.rstrip("/") not in public, value.strip()
        named, carried = is_secret_variable(name), private and any(value in text for text in carriers)
        if carried or (named and not names_a_place(name)):
            redactor.add_credential(value, name)
        elif named and private:
            redactor.add_issued(value, encoded=True)
        elif private and len(value) >= DISTINCTIVE_LENGTH and any(value in text for text in sent):
            # Why else would it be kept out of the file? A server may rightly echo it, though.
            redactor.add_secret(value, name)


def _add_address(redactor: Redactor, source: Source, address: str, public: set[str]) -> None:
    """Webhook and bot APIs take their token in the path."""
    path = urlsplit(address).path
    given = [value for value in source.variables.values() if value in path and "/" not in value]
    for value in (*given, *filter(looks_random, path.split("/"))):
        if len(value) >= DISTINCTIVE_LENGTH and value not in public and redactor.text(value) == value:
            # A ledger knows its target by the redacted address, so two addresses must stay apart.
            name = f"BASE_URL_{hashlib.sha256(value.encode()).hexdigest()[:6].upper()}"
            redactor.add_secret(value, name)
            redactor.add_secret(unquote(value))


def credential_values(caller: CallerSpec) -> dict[str, str]:
    """Its headers and query parameters, less the harmless ones that stand beside a real credential."""
    given = {name.lower(): str(value) for name, value in caller.headers.items()} | caller.query
    secret = {name: value for name, value in given.items() if not is_harmless(name, value)}
    return secret if secret or caller.credentials.keys() - {"headers", "query"} else given


def add_caller(redactor: Redactor, name: str, caller: CallerSpec) -> None:
    prefix = name.upper()
    for place, value in credential_values(caller).items():
        token = value.partition(" ")[2] if place == "authorization" and " " in value else value
        redactor.add_credential(token, f"{prefix}_{place.upper()}")
        redactor.add_field(place)
    if caller.bearer:
        redactor.add_credential(caller.bearer, f"{prefix}_TOKEN")
    if caller.basic:
        user, password = caller.basic
        # Without a password the name may be a key, or just a name that a refusal can rightly mention.
        if password or looks_random(user):
            redactor.add_credential(password or user, f"{prefix}_PASSWORD")
        else:
            redactor.add_secret(user, f"{prefix}_USER")
        redactor.add_credential(basic_token(user, password), f"{prefix}_BASIC")
    if key := caller.access_key:
        redactor.add_credential(key.secret, f"{prefix}_SECRET")
        redactor.add_secret(key.id, f"{prefix}_KEY_ID")
    if caller.aws and caller.aws.token:
        redactor.add_secret(caller.aws.token, f"{prefix}_SESSION_TOKEN")
    if caller.oauth2:
        redactor.add_credential(caller.oauth2.client_secret, f"{prefix}_SECRET")


def secret_captures(target: Target, values: Mapping[str, Any]) -> set[str]:
    """The values from a set-up step that are named, found or used as secrets are."""
    secret = {name for name in values if is_secret_name(name)}
    for step in target.setup:
        secret |= {name for name, at in step.capture.items() if is_secret_name(field_names(at)[-1])}
    secret |= {slot.name for caller in target.callers.values() for slot in slots(caller.credentials)}
    for location, text in _settings(target, "headers", "controls", "setup", "resources"):
        field, used = str(location[-1]), {slot.name for slot in slots(text)}
        if location[0] == "headers" and used <= values.keys():
            secret |= set() if is_harmless(field, fill_text(text, values, encode=str)) else used
        elif location[0] == "headers" or ("headers" in location and is_secret_header(field)):
            secret |= used
    return secret & values.keys()
