"""Answers in the contract's own wire format: its selectors, followed in order to write."""

import json
import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from http.client import responses
from typing import Any

import xmltodict

from conformance.history import bodies, outcomes
from conformance.history.messages import JSON, Exchange
from conformance.spec.contract import Contract, Deployment, Refusal, RefusalName
from conformance.suites.client.trials import REWORDED, CannotStage

USUAL_STATUSES: dict[RefusalName, int] = {
    "unauthorized": 401,
    "license_expired": 402,
    "module_disabled": 403,
    "api_disabled": 403,
    "permission_denied": 403,
    "not_found": 404,
    "key_in_flight": 409,
    "key_completed": 409,
    "stale_version": 412,
    "unavailable": 503,
}
_MESSAGES: dict[RefusalName, str] = {
    "unavailable": "The service is temporarily unavailable. Try again later.",
    "throttled": "Too many requests. Try again later.",
    "key_in_flight": "A request with this key is still in progress.",
}
_KEPT_HEADERS = ("content-type", "www-authenticate", "retry-after")
_STEP = re.compile(r'"(?P<quoted>[^"]+)"|\[(?P<index>\d*)\]|(?P<name>\w+)')
Path = list[str | int]


def statuses(contract: Contract, name: RefusalName) -> list[int]:
    """Those that the contract allows, the most usual first."""
    usual = USUAL_STATUSES.get(name, 400)
    entry = contract.refusals.get(name) or Refusal(status=[usual])
    allowed = [status if isinstance(status, int) else int(status[0]) * 100 for status in entry.status]
    return list(dict.fromkeys([usual, *allowed] if entry.allows_status(usual) else allowed))


def refusal(
    contract: Contract,
    name: RefusalName,
    *,
    xml: bool,
    sample: Exchange | None = None,
    status: int | None = None,
    message: str | None = None,
) -> Exchange:
    """A copy of the target's own `sample` if there is one, and always with a new correlation id."""
    errors, entry = contract.errors, contract.refusals.get(name)
    values: dict[str | None, Any] = {}
    if sample:
        headers = {header: sample.headers[header] for header in _KEPT_HEADERS if header in sample.headers}
        answer = Exchange(status=sample.status, headers=headers, content=sample.content)
        values = {selector: sample.select(selector) for selector in (errors.key, errors.message)}
    else:
        status = status or statuses(contract, name)[0]
        challenge = {"www-authenticate": "Bearer"} if status == 401 else {}
        answer = Exchange(status=status, headers=challenge)
        phrase = responses.get(status, "Error")
        key = entry.key[0] if entry and entry.key else phrase.replace(" ", "")
        values[errors.message] = message or _MESSAGES.get(name, f"{phrase}.")
        values[errors.key] = int(key) if key.isdecimal() else key
    values[errors.correlation] = str(uuid.uuid4())
    if not sample or is_xml(sample) != xml:
        answer = _blank(answer, [_path(selector) for selector in values if selector], xml)
    answer = _written(answer, {selector: value for selector, value in values.items() if selector and value})
    if not message and (
        (entry and not outcomes.fits(answer, contract, entry)) or outcomes.is_success(answer, contract)
    ):
        raise CannotStage(f"no answer that fits refusals.{name} can be written from the contract's selectors")
    return answer


def reworded(answer: Exchange, contract: Contract) -> Exchange:
    selector = contract.errors.message
    if not selector or outcomes.is_success(answer, contract) or not answer.select_text(selector):
        return answer
    return _written(answer, {selector: REWORDED})


def degraded(answer: Exchange, deployment: Deployment, environment: str) -> Exchange:
    """The same answer, saying that one environment did not confirm."""
    place, _, projection = deployment.failures.partition("{")
    failure: dict[str, Any] = {}
    for name, value in (("environment", environment), ("reason", "The environment did not answer.")):
        source = re.search(rf"\b{name}\s*:\s*([^,}}]+)", projection)
        _put(failure, _path(source[1] if source else name), value)
    values = {deployment.status: deployment.words.degraded, re.sub(r"\[[^\]]*\]\.?$", "", place): [failure]}
    changed = _written(answer, values)
    if changed.select(deployment.status) != deployment.words.degraded:
        raise CannotStage("deployment.status is not a plain path, so no degraded answer can be written")
    return changed


def is_xml(exchange: Exchange) -> bool:
    return bodies.is_markup(exchange.content) and isinstance(exchange.body, dict)


def _blank(answer: Exchange, paths: list[Path], xml: bool) -> Exchange:
    if not xml:
        return replace(answer, headers=answer.headers | {"content-type": JSON}, content=b"{}")
    # A selector may name the root element or leave it out.
    heads = {path[1] if len(path) > 2 else None for path in paths if path[0] == "body"}
    root = (heads.pop() if len(heads) == 1 else None) or "Error"
    headers = answer.headers | {"content-type": "text/xml"}
    return replace(answer, headers=headers, content=f"<{root}/>".encode())


def _written(answer: Exchange, values: Mapping[str, Any]) -> Exchange:
    xml, headers = is_xml(answer), dict(answer.headers)
    document: Any = xmltodict.parse(bodies.markup(answer.content)) if xml else replace(answer).body
    for selector, value in values.items():
        where, *path = _path(selector)
        if where == "headers" and path:
            headers[str(path[0])] = str(value)
        elif where == "body" and path:
            inside_root = xml and path[0] not in document
            # A body of another shape is left alone; the caller checks what can be selected.
            with suppress(TypeError, LookupError, AttributeError):
                _put(document, [*document, *path] if inside_root else path, value)
    if isinstance(document, str):
        return replace(answer, headers=headers)
    text = xmltodict.unparse(document) if xml else json.dumps(document)
    return replace(answer, headers=headers, content=text.encode())


def _path(selector: str) -> Path:
    steps = _STEP.finditer(selector.partition("||")[0])
    return [step["quoted"] or step["name"] or int(step["index"] or 0) for step in steps]


def _put(holder: Any, path: Path, value: Any) -> None:
    # XML cannot tell a lone table from a list of one.
    step, *rest = path[1:] if path[0] == 0 and path[1:] and isinstance(holder, dict) else path
    if isinstance(step, int) and isinstance(holder, list):
        holder += [None] * (step + 1 - len(holder))
    if not rest:
        holder[step] = value
        return
    if not (holder[step] if isinstance(step, int) else holder.get(step)):
        holder[step] = [] if isinstance(rest[0], int) else {}
    _put(holder[step], rest, value)
