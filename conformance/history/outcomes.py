"""Reading an exchange through a contract."""

from conformance.history.messages import Exchange
from conformance.spec.contract import Contract, Refusal, RefusalName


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
        and not any(
            (entry.key or entry.when) and fits(exchange, contract, entry)
            for entry in contract.refusals.values()
        )
    )
