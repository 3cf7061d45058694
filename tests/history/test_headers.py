import pytest

from conformance.history.headers import end_to_end, joined

pytestmark = pytest.mark.unit


def test_only_the_headers_of_one_connection_are_dropped():
    kept = (("host", "api.test"), ("vary", "a"), ("vary", "b"), ("content-length", "1"))
    assert end_to_end([("connection", "close"), *kept, ("transfer-encoding", "chunked")]) == kept


def test_a_repeated_header_is_joined_in_order():
    assert joined([("vary", "b"), ("etag", "1"), ("vary", "a")]) == {"vary": "b, a", "etag": "1"}
