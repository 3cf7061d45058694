"""What the entries of [schema] name."""

import pytest

from conformance.openapi.document import Document
from conformance.openapi.endpoints import describe
from conformance.openapi.naming import named_by
from tests.suites.openapi.shop import document, operation

pytestmark = pytest.mark.unit

PATHS = ("/a", "/a/{id}", "/ab", "/files/*", "/files/x")


@pytest.mark.parametrize(
    ("setting", "entry", "named"),
    [
        ("read", "get /a/{other}", ["GET /a/{id}"]),
        ("read", "* /a/*", ["GET /a/{id}"]),
        ("read", "DELETE /a", []),
        ("write", "DELETE /a/*", ["DELETE /a/{id}"]),
        ("write", "DELETE /files/*", ["DELETE /files/*"]),
        ("write", "* /a", []),
        ("exclude", "* /a/*", ["GET /a", "DELETE /a", "GET /a/{id}", "DELETE /a/{id}"]),
        ("exclude", "GET /files/*", ["GET /files/*", "GET /files/x"]),
    ],
)
def test_an_exclusion_takes_more_and_a_permission_less(setting, entry, named):
    paths = {path: {"get": operation(), "delete": operation()} for path in PATHS}
    endpoints = describe(Document(document(paths))).endpoints
    assert list(map(str, named_by(setting, entry, endpoints))) == named
