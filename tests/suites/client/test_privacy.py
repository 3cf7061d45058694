import json
from types import SimpleNamespace

import pytest

from conformance.history.messages import Exchange
from conformance.suites.client.privacy import learn_answer
from tests.mocks import idle_driver

pytestmark = pytest.mark.unit


def test_a_secret_that_is_built_around_an_id_leaves_the_id_legible():
    driver, made = idle_driver(), "db-0123456789abcdef"
    body = {"id": made, "connectionString": f"{made}.internal:5432", "token": "Zq81mN4xVb7Lw02KdT6"}
    learn_answer(driver, SimpleNamespace(resource=None), Exchange(content=json.dumps(body).encode()))
    shown = [driver.redactor.text(text) for text in (made, body["connectionString"], body["token"][:14])]
    assert shown == [made, "‹redacted›", "‹redacted›"]
