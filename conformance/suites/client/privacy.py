"""Teaching the redactor the command's own secrets, which the target file does not name."""

import base64
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from conformance.driver.driver import Driver
from conformance.history.messages import Exchange
from conformance.history.redaction import DISTINCTIVE_LENGTH, SECRET_NAME
from conformance.spec.placeholders import leaves
from conformance.suites.client.reading import credential_fields
from conformance.suites.client.trials import ClientCall

_SECRET_HEADER = re.compile(r"^header:(?!.*idempoten).*(?:auth|key$)")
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
        looks_secret = SECRET_NAME.search(name) or name.upper().endswith("KEY")
        # PWD and SESSION_MANAGER hold paths.
        if looks_secret and len(value) >= DISTINCTIVE_LENGTH and not value.startswith("/"):
            driver.redactor.add_secret(value.strip())
    for found in _IN_ARGUMENTS.finditer(" ".join(arguments)):
        named = found["value"] if found["name"] and SECRET_NAME.search(found["name"]) else None
        secret = found["password"] or found["in_address"] or found["token"] or named
        if secret and not secret.startswith("$"):
            driver.redactor.add_credential(secret)


def learn_request(driver: Driver, step: ClientCall) -> None:
    declared, redactor = credential_fields(driver.target), driver.redactor
    for name, values in step.fields.items():
        for value in values if _is_secret(name, declared) and step.key not in values else ():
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


def _is_secret(name: str, declared: set[str]) -> bool:
    last = name.rpartition(".")[2]
    return (
        name in declared
        or name == "AccessKeyId"
        or bool(SECRET_NAME.search(last) or _SECRET_HEADER.search(name))
    )


def learn_answer(driver: Driver, step: ClientCall, answer: Exchange) -> None:
    if step.resource and (secret := answer.select_text(driver.target.resources[step.resource].secret)):
        driver.redactor.add_secret(secret)
    for location, leaf in leaves(answer.body):
        if location and isinstance(leaf, str) and SECRET_NAME.search(str(location[-1])):
            _add_if_distinctive(driver, leaf)


def _add_if_distinctive(driver: Driver, value: str) -> None:
    """A short value is hidden wherever its name is shown, and would elsewhere hide ordinary words."""
    if len(value) >= DISTINCTIVE_LENGTH:
        driver.redactor.add_secret(value)
