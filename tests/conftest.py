import os

import pytest

from tests.support import served

# The tests start hundreds of processes, each of which would compile the package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def reference():
    with served() as server:
        yield server
