import pytest

from conformance.options import Options
from conformance.spec import loading
from conformance.suites.catalogue import catalogue
from conformance.suites.gateway.settings import Settings
from conformance.suites.gateway.suite import gateway_plan
from tests.suites.gateway import mock
from tests.support import carried_out, served


@pytest.fixture(scope="module")
def reference():
    with served() as server:
        yield server


@pytest.fixture
def through(reference):
    """Judge a mock gateway in this process."""

    def run(kind, *only, origin=reference, prefix="", tls=None, **settings):
        options = Options(only=list(only), seed=1, depth="quick", ledger_dir=str(origin.target.parent))
        with mock.running(kind, tls) as (url, port):
            chosen = Settings(url + prefix, "127.0.0.1", port, **{"stall": 0.1, "recovery": 5} | settings)
            with gateway_plan(loading.read(origin.target), chosen, options, catalogue()) as prepared:
                return carried_out(prepared)

    return run
