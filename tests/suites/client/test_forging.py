"""Staged answers can be read back through the contract that they were written from."""

import json

import pytest

from conformance.history.messages import Exchange
from conformance.history.outcomes import is_declared
from conformance.spec.contract import BUILT_IN, Contract, Deployment
from conformance.suites.client import forging
from conformance.suites.client.disturbances import CannotStage

pytestmark = pytest.mark.unit

NESTED = {
    "errors": {
        "key": "body.errors[0].code",
        "message": 'body.errors[0]."long-text" || body.title',
        "correlation": 'headers."x-trace"',
    },
    "refusals": {"unavailable": {"status": 503, "key": 4711}, "not_found": {"status": 200, "key": "gone"}},
}


@pytest.mark.parametrize("xml", [False, True])
@pytest.mark.parametrize("given", [*BUILT_IN, NESTED])
def test_every_refusal_fits_its_contract_and_can_be_reworded(given, xml):
    contract = Contract.model_validate(given)
    errors = contract.errors
    for name in contract.refusals:
        answer, other = (forging.refusal(contract, name, xml=xml) for _ in range(2))
        changed = forging.reworded(answer, contract)
        assert is_declared(answer, contract, name)
        assert is_declared(changed, contract, name)
        if errors.message:
            assert answer.content.startswith(b"<" if xml else b"{")
            assert answer.select(errors.message) != changed.select(errors.message) == forging.REWORDED
            assert answer.select(errors.correlation) not in (None, other.select(errors.correlation))


def test_a_refusal_that_selectors_cannot_write_is_not_staged():
    contract = Contract.model_validate(
        {
            "errors": {"key": "last_segment(body.type)"},
            "refusals": {"unavailable": {"status": 503, "key": "busy"}},
        }
    )
    with pytest.raises(CannotStage):
        forging.refusal(contract, "unavailable", xml=False)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"id": 7, "rollout": {"state": "ok"}}),
        "<R><id>7</id><rollout><state>ok</state></rollout></R>",
    ],
)
def test_a_degraded_answer_uses_the_contracts_own_names(content):
    deployment = Deployment(
        status="body.rollout.state",
        words={"degraded": "partial"},
        failures="body.rollout.errors[].{environment: env.name, reason: why}",
    )
    answer = forging.degraded(Exchange(status=200, content=content.encode()), deployment, "prod")
    assert (answer.select(deployment.status), answer.select_text("body.id")) == ("partial", "7")
    assert [failure["environment"] for failure in answer.select(deployment.failures)] == ["prod"]
