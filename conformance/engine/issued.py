"""Learning the secrets that a target issues, so that they are hidden under other names too."""

from urllib.parse import parse_qsl

from conformance.driver.driver import Driver
from conformance.history import bodies
from conformance.history.known_values import DISTINCTIVE_LENGTH
from conformance.history.messages import Exchange
from conformance.history.records import Record
from conformance.spec.placeholders import leaves


def learn_issued(record: Record, driver: Driver) -> list[str]:
    """Returns those that a resource's `secret` selects."""
    exchange, redactor, resources = record.exchange, driver.redactor, driver.target.resources
    if not record.accepted:
        return []
    candidates = [resources[record.resource]] if record.resource in resources else resources.values()
    selectors = (selector for each in candidates for selector in each.secrets)
    declared = list(filter(None, map(exchange.select_text, selectors)))
    for secret in declared:
        redactor.add_issued(secret, encoded=True)
        # If the request chose it, so does the next one, whose answer may never be seen.
        for name in _fields_holding(secret, exchange):
            redactor.add_field(name)
    learn_named(exchange, driver)
    return declared


def learn_named(exchange: Exchange, driver: Driver) -> list[str]:
    """Returns the values of a response that stand under the name of a secret."""
    found = []
    for location, leaf in leaves(exchange.body):
        if isinstance(leaf, str) and _is_distinctive(leaf) and driver.run_id not in leaf:
            names = [part for part in location if isinstance(part, str) and part != "value"]
            if names and driver.redactor.is_secret_field(names[-1]):
                driver.redactor.add_issued(leaf, encoded=True)
                found.append(leaf)
    return found


def _is_distinctive(value: str) -> bool:
    """Hiding a mere word wherever it stands would make the evidence illegible."""
    return len(value) >= DISTINCTIVE_LENGTH * (2 if value.isalpha() else 1)


def _fields_holding(secret: str, exchange: Exchange) -> list[str]:
    if len(secret) < DISTINCTIVE_LENGTH:
        return []
    body = bodies.parse(exchange.request_body)
    fields = [*parse_qsl(exchange.url.partition("?")[2]), *exchange.request_headers.items()]
    if isinstance(body, str):
        fields += parse_qsl(body)
    fields += [(at[-1], leaf) for at, leaf in leaves(body) if at and isinstance(at[-1], str)]
    return [name for name, value in fields if value == secret]
