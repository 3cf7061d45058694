import pytest

from tests.support import served


@pytest.fixture(scope="package")
def management():
    with served() as server:
        yield server


@pytest.fixture(scope="package")
def rpc():
    with served("--contract=alibaba") as server:
        yield server
