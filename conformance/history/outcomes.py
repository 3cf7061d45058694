"""Reading an exchange through a contract."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.history.records import Actor, ControlState, RequestOutcome

if TYPE_CHECKING:
    from conformance.history.messages import Exchange
    from conformance.spec.contract import Contract, Refusal, RefusalName

# A load balancer or a proxy gives these for a server that did not answer it.
GATEWAY_STATUSES = (502, 503, 504)
REQUEST_TIMEOUT = 408
# HTTP itself gives this status to a method that a server does not know.
NOT_IMPLEMENTED = 501
_PASSING = ("unavailable", "throttled")


def outcome_of(exchange: Exchange, contract: Contract, *, own: bool = False) -> RequestOutcome:
    """With `own`, the response is known to come from the API."""
    status = exchange.status
    if is_success(exchange, contract):
        return RequestOutcome.ACCEPTED
    # A redirect is never followed, and may come before the work or after it.
    if status < 200 or (300 <= status < 400 and not _is_named_redirect(exchange, contract)):
        return RequestOutcome.UNKNOWN
    if could_be_gateway(exchange, contract) and not own:
        return RequestOutcome.UNKNOWN
    return RequestOutcome.REFUSED


def _is_named_redirect(exchange: Exchange, contract: Contract) -> bool:
    return any(fits(exchange, contract, entry) for entry in contract.refusals.values())


def could_be_gateway(exchange: Exchange, contract: Contract) -> bool:
    return exchange.status in GATEWAY_STATUSES and not _bears_own_mark(exchange, contract)


def is_outage(exchange: Exchange, contract: Contract) -> bool:
    """Whether a response asks its caller to come back later."""
    return exchange.status in GATEWAY_STATUSES or is_declared(exchange, contract, "unavailable")


def is_server_error(status: int) -> bool:
    return status >= 500 and status != NOT_IMPLEMENTED


def may_pass(exchange: Exchange, contract: Contract) -> bool:
    """Whether a response may say more about the network, or the load, than about its request."""
    if not (is_server_error(exchange.status) or exchange.status == REQUEST_TIMEOUT):
        return is_declared(exchange, contract, "unavailable")
    return not any(
        name not in _PASSING and (entry.key or entry.when) and fits(exchange, contract, entry)
        for name, entry in contract.refusals.items()
    )


def is_caused_by(control: ControlState, exchange: Exchange, contract: Contract) -> bool:
    """Whether this is the refusal that a control is on for."""
    # A load balancer can give the same status at the same moment, but not the API's envelope.
    if (
        is_server_error(exchange.status)
        and not _bears_own_mark(exchange, contract)
        and missing_from_envelope(exchange, contract)
    ):
        return False
    if (refusal := contract.refusals.get(control.name)) is not None:  # type: ignore[call-overload]
        return fits(exchange, contract, refusal)
    return control.kind.outage and exchange.status in GATEWAY_STATUSES


def missing_from_envelope(exchange: Exchange, contract: Contract) -> list[str]:
    """The parts of a refusal that the contract promises and this one lacks, each with its place."""
    rules = contract.errors
    # A message may be a table, ready for translation.
    table = exchange.select(rules.message)
    message = exchange.select_text(rules.message) or (table if isinstance(table, dict | list) else None)
    parts = {
        "key": (rules.key, exchange.select_text(rules.key)),
        "message": (rules.message, message),
        "correlation id": (rules.correlation, exchange.select_text(rules.correlation)),
    }
    if exchange.status in rules.uncorrelated:
        del parts["correlation id"]
    # Of a selector that tries several places, the first stands for all.
    return [
        f"{part} at {selector.partition('||')[0].strip()}" + " or elsewhere" * ("||" in selector)
        for part, (selector, value) in parts.items()
        if selector and not value
    ]


def _bears_own_mark(exchange: Exchange, contract: Contract) -> bool:
    return any(
        (entry.key or entry.when) and fits(exchange, contract, entry) for entry in contract.refusals.values()
    )


def fits(exchange: Exchange, contract: Contract, refusal: Refusal) -> bool:
    return (
        refusal.allows_status(exchange.status)
        and (not refusal.key or exchange.select_text(contract.errors.key) in refusal.key)
        and (not refusal.when or bool(exchange.select(refusal.when)))
    )


def is_declared(exchange: Exchange, contract: Contract, name: RefusalName) -> bool:
    refusal = contract.refusals.get(name)
    return refusal is not None and fits(exchange, contract, refusal)


def is_throttled(exchange: Exchange, contract: Contract) -> bool:
    return exchange.status == 429 or is_declared(exchange, contract, "throttled")


def is_success(exchange: Exchange, contract: Contract) -> bool:
    """A 2xx, unless its body tells a refusal."""
    return (
        200 <= exchange.status < 300
        and not exchange.select(contract.errors.when)
        and not _bears_own_mark(exchange, contract)
    )


def is_unauthorized(exchange: Exchange, contract: Contract) -> bool:
    return exchange.status == 401 or (
        bool(contract.refusal("unauthorized").key) and is_declared(exchange, contract, "unauthorized")
    )


def is_denied_by_role(exchange: Exchange, contract: Contract, actor: Actor, *, writes: bool) -> bool:
    """Whether a 401 is what the contract gives this caller even with working credentials."""
    denied = actor.name == "outsider" or (actor.name == "reader" and writes)
    if exchange.status != 401 or actor.altered or not denied:
        return False
    entry = contract.refusal("hidden" if actor.name == "outsider" else "permission_denied")
    return 401 in entry.status and (exchange.method == "HEAD" or fits(exchange, contract, entry))
