"""Teaching the redactor the command's own secrets, which the target file does not name."""

import base64
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from conformance.driver.driver import Driver
from conformance.engine.issued import learn_named
from conformance.history.known_values import DISTINCTIVE_LENGTH
from conformance.history.messages import Exchange
from conformance.history.secret_names import is_harmless, is_secret_variable, names_a_place
from conformance.spec.placeholders import leaves
from conformance.suites.client.reading import credential_fields
from conformance.suites.client.trials import ClientCall

_IN_ARGUMENTS = re.compile(
    r"""(?:^|\s)(?:-u|--user)[\s=]*["']?[^\s:"']*:(?P<password>[^\s"']+)"""
    r"""|://[^\s/:@]*:(?P<in_address>[^\s/@]+)@"""
    r"""|\b(?:bearer|basic)\s+(?P<token>[^\s"']+)"""
    r"""|(?<![\w-])(?=(?P<name>--[\w-]+(?=\s)|[\w-]+(?=["']?\s?[:=]))["']?[\s:=]+["']?"""
    r"""(?!bearer\s|basic\s|-)(?:token\s+)?(?P<value>[^\s"'&]+))""",
    re.IGNORECASE,
)


def learn_invocation(driver: Driver, arguments: Iterable[str], environment: Mapping[str, str]) -> None:
    for name, value in environment.items():
        # PWD and SESSION_MANAGER hold paths.
        if is_secret_variable(name) and len(value) >= DISTINCTIVE_LENGTH and not value.startswith("/"):
            (driver.redactor.add_issued if names_a_place(name) else driver.redactor.add_secret)(value.strip())
    for found in _IN_ARGUMENTS.finditer(" ".join(arguments)):
        named = found["value"] if found["name"] and driver.redactor.is_secret_field(found["name"]) else None
        secret = found["password"] or found["in_address"] or found["token"] or named
        if secret and not secret.startswith("$"):
            driver.redactor.add_credential(secret)


def learn_request(driver: Driver, step: ClientCall) -> None:
    declared, redactor = credential_fields(driver.target), driver.redactor
    for name, values in step.fields.items():
        for value in values if _is_secret(driver, name, values, declared) and step.key not in values else ():
            if name == "header:cookie":
                for cookie in value.split(";"):
                    _add_if_distinctive(driver, cookie.partition("=")[2])
            elif name == "header:authorization" and step.signed:
                for key_id in re.findall(r"Credential=([^,/\s]+)", value):
                    redactor.add_secret(key_id)
            elif name == "header:authorization":
                scheme, _, token = value.rpartition(" ")
                redactor.add_credential(token)
                with suppress(ValueError):
                    if scheme.lower() == "basic":
                        user, _, password = base64.b64decode(token).decode().partition(":")
                        redactor.add_credential(password or user)
            elif value != step.signature:
                _add_if_distinctive(driver, value)


def _is_secret(driver: Driver, name: str, values: list[str], declared: set[str]) -> bool:
    field = name.removeprefix("header:")
    if name in declared and not all(is_harmless(field, value) for value in values):
        return True
    if field != name:
        return driver.redactor.is_secret_header(field)
    return driver.redactor.is_secret_field(name.rpartition(".")[2])


def learn_answer(driver: Driver, step: ClientCall, answer: Exchange) -> None:
    if step.resource and (secret := answer.select_text(driver.target.resources[step.resource].secret)):
        driver.redactor.add_secret(secret)
    secrets = learn_named(answer, driver)
    texts = {leaf for _, leaf in leaves(answer.body) if isinstance(leaf, str)}
    plain = {text for text in texts if len(text) >= DISTINCTIVE_LENGTH} - set(secrets)
    for secret in secrets:
        # A command may print a piece of one. But a piece of a connection string, say, is an id to be shown.
        if not any(text in secret for text in plain):
            driver.redactor.add_secret(secret)


def _add_if_distinctive(driver: Driver, value: str) -> None:
    """A short value is hidden wherever its name is shown, and would elsewhere hide ordinary words."""
    if len(value) >= DISTINCTIVE_LENGTH:
        driver.redactor.add_secret(value)
