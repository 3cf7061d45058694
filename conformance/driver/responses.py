"""An exchange, read through the contract, with the expectations that requirements put on it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from conformance.authoring.outcomes import NoEvidence, Violation
from conformance.history import outcomes
from conformance.history.lazy import lazy

if TYPE_CHECKING:
    from conformance.driver.calls import Call
    from conformance.history.messages import Exchange
    from conformance.spec.contract import RefusalName
    from conformance.spec.target import Target


class Response:
    def __init__(self, exchange: Exchange, call: Call, target: Target, subject: str) -> None:
        self.exchange, self.call, self.status, self.subject = exchange, call, exchange.status, subject
        self.cause: str | None = None
        """Set once it is certain why this was refused. An empty `cause` argument leaves it unset."""
        self._contract, self._resource = target.contract, target.resources[subject]

    @lazy
    def ok(self) -> bool:
        return outcomes.is_success(self.exchange, self._contract)

    @property
    def refused(self) -> bool:
        """Neither a success, a redirect nor a missing answer."""
        return self.status >= 400 or (200 <= self.status < 300 and not self.ok)

    @property
    def throttled(self) -> bool:
        return outcomes.is_throttled(self.exchange, self._contract)

    @lazy
    def key(self) -> str | None:
        return None if self.ok else self.exchange.select_text(self._contract.errors.key)

    @property
    def correlation(self) -> str | None:
        return self.exchange.select_text(self._contract.errors.correlation)

    @lazy
    def id(self) -> str | int | None:
        """The object that this answer to a create is about."""
        if self._resource.id is None:
            return self.call.marker if self.ok else None
        return usable_id(self.exchange.select(self._resource.id))

    @property
    def version(self) -> Any:
        versions = self._contract.versions
        return (
            self.exchange.select(versions.read)
            if versions and self.exchange.select_text(versions.read)
            else None
        )

    def fits(self, refusal: RefusalName) -> bool:
        return self.refused and outcomes.fits(self.exchange, self._contract, self._contract.refusal(refusal))

    def is_declared(self, refusal: RefusalName) -> bool:
        """Whether the contract describes this refusal, and this is it."""
        return refusal in self._contract.refusals and self.fits(refusal)

    def require_success(self) -> Self:
        """For a set-up step: if it fails, the example is inconclusive."""
        if not self.ok:
            raise NoEvidence(f"a set-up step failed: {self.exchange.caller}'s {self.call.name} got {self}")
        return self

    def expect_success(self, what: str) -> Self:
        if not self.ok:
            raise Violation(f"{what} got {self}, where it must succeed")
        return self

    def expect_refusal(
        self, refusal: RefusalName, what: str = "the request", *, cause: str | None = None
    ) -> Self:
        self.attribute(refusal, cause)
        if not self.fits(refusal):
            due = self._contract.refusal(refusal)
            raise Violation(f"{what} got {self}, where the contract says {due} ({refusal})")
        return self

    def attribute(self, refusal: RefusalName, cause: str | None = None) -> None:
        if self.refused and self._contract.refusal(refusal).allows_status(self.status):
            self.cause = refusal if cause is None else cause or None

    def __str__(self) -> str:
        if not self.status:
            return f"no answer ({self.exchange.error or self.exchange.note})"
        return f"{self.status} {self.key[:200]}" if self.key else str(self.status)


def usable_id(value: Any) -> str | int | None:
    """Not an id that, in a path, would name the collection or its parent."""
    return value if type(value) in (str, int) and str(value).strip("./ ") else None
