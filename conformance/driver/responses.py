"""A record, read through the contract, with the expectations that requirements put on it."""

from typing import Any, Self

from conformance.driver.calls import Call
from conformance.driver.violations import Violation
from conformance.errors import NoEvidence
from conformance.history import outcomes
from conformance.history.lazy import lazy
from conformance.history.messages import Exchange
from conformance.history.records import Actor, ControlState, Record, RequestOutcome, Symptom, Turn
from conformance.spec.contract import RefusalName
from conformance.spec.effects import Effect
from conformance.spec.target import KEY_AS_ID, Target


class Response(Record):
    """What one call got."""

    def __init__(
        self,
        exchange: Exchange,
        call: Call,
        actor: Actor,
        target: Target,
        resource: str,
        controls: tuple[ControlState, ...] = (),
        *,
        superseded: bool = False,
        turn: Turn | None = None,
        own: bool = False,
        stale: bool = False,
    ) -> None:
        """With `own`, a status that could be noise is known to be the API's answer to this request."""
        contract, status = target.contract_of(resource), exchange.status
        outcome = outcomes.outcome_of(exchange, contract, own=own)
        doubtful = throttled = False
        by_role = outcomes.is_denied_by_role(exchange, contract, actor, writes=call.effect.writes)
        if status and outcome is not RequestOutcome.ACCEPTED and not call.purpose.foresees_failure:
            throttled = outcomes.is_throttled(exchange, contract)
            rejected = not (actor.altered or by_role) and outcomes.is_unauthorized(exchange, contract)
            caused = any(outcomes.is_caused_by(state, exchange, contract) for state in controls)
            doubtful = not (throttled or caused) and (rejected or outcomes.may_pass(exchange, contract))
        transient = outcome is RequestOutcome.REFUSED and (throttled or (doubtful and not own))
        marker = call.marker or (call.thing.marker if call.thing else None)
        super().__init__(
            *(exchange, outcome, actor, call.purpose, resource, call.name, call.effect),
            *(marker, call.idempotency_key, controls, transient, superseded),
            Symptom(turn, status) if doubtful and turn else None,
            stale,
        )
        self.call, self.status = call, exchange.status
        self.cause: str | None = None
        """Set once it is certain why this was refused. An empty `cause` argument leaves it unset."""
        self.sequel: Response | None = None
        """For a write, the last answer about its operation; for a read, that of the resource's `version`."""
        self._contract, self._id_selector, self._by_role = contract, target.resources[resource].id, by_role

    @property
    def ok(self) -> bool:
        """Whether the request was accepted."""
        return self.accepted

    @property
    def throttled(self) -> bool:
        return outcomes.is_throttled(self.exchange, self._contract)

    @property
    def unauthorized(self) -> bool:
        """Whether its credentials were rejected."""
        return outcomes.is_unauthorized(self.exchange, self._contract) and not self._by_role

    @property
    def result(self) -> Exchange:
        """The answer that tells what came of a write, or the version of a read."""
        return (self.sequel or self).exchange

    @property
    def shown(self) -> Any:
        """All that a read shows of its object."""
        return [self.exchange.body, self.result.body] if self.sequel else self.exchange.body

    @property
    def shut_out(self) -> bool:
        """Whether its caller was turned away, as opposed to the request having failed."""
        return self.refused and not self.transient and self.status < 500

    @lazy
    def error_key(self) -> str | None:
        return None if self.ok else self.exchange.select_text(self._contract.errors.key)

    @property
    def key(self) -> str | None:
        """The error key, under the name that the contract's `errors.key` has."""
        return self.error_key

    @lazy
    def correlation(self) -> str | None:
        return self.exchange.select_text(self._contract.errors.correlation)

    @lazy
    def id(self) -> str | int | None:
        """The object that this response to a create is about."""
        if self._id_selector is None:
            return self.call.marker if self.ok else None
        if self._id_selector == KEY_AS_ID:
            return usable_id(self.idempotency_key) if self.ok else None
        found = (usable_id(each.select(self._id_selector)) for each in (self.result, self.exchange))
        return next((each for each in found if each is not None), None)

    @property
    def version(self) -> Any:
        versions = self._contract.versions
        return (
            self.result.select(versions.read) if versions and self.result.select_text(versions.read) else None
        )

    def fits(self, refusal: RefusalName) -> bool:
        declared = self._contract.refusal(refusal)
        return not self.ok and outcomes.fits(self.exchange, self._contract, declared)

    def is_declared(self, refusal: RefusalName) -> bool:
        """Whether the contract describes this refusal, and this is it."""
        return refusal in self._contract.refusals and self.fits(refusal)

    def require_success(self) -> Self:
        """For a set-up step: if it fails, the example is inconclusive."""
        if not self.ok:
            bare = self.effect is Effect.UPDATES and self._contract.versions and self.call.version is None
            demanded = bool(bare) and (self.status == 428 or self.is_declared("stale_version"))
            advice = "; if an update needs a version, set versions.required = true" * demanded
            raise NoEvidence(f"a set-up step failed: {self.actor}'s {self.operation} got {self}{advice}")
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
        if self.refused and not self.transient and self._contract.refusal(refusal).allows_status(self.status):
            self.cause = refusal if cause is None else cause or None

    def __repr__(self) -> str:
        """pytest quotes this in a failed assertion."""
        return f"<Response {self}>"

    def __str__(self) -> str:
        if not self.status:
            return f"no answer ({self.exchange.error or 'the connection was closed on purpose'})"
        return f"{self.status} {self.error_key[:200]}" if self.error_key else str(self.status)


def usable_id(value: Any) -> str | int | None:
    """Not an id that, in a path, would name the collection or its parent."""
    return value if type(value) in (str, int) and str(value).strip("./ ") else None
