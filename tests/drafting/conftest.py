import pytest

from tests.suites.openapi.shop import shop


@pytest.fixture
def server():
    with shop() as running:
        yield running
