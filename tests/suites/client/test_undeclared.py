"""No word in a request makes it safe to send."""

import re

import pytest

from tests.suites.client.notebooks import TARGET, notebook

CHEAP = "client.distinct_keys"
BY_GET = TARGET.replace('"DELETE /notes/{id}"', '"GET /do?op=delete&id={id}"').replace(
    '"GET /notes/{id}"', '"GET /do?op=show&id={id}"'
)


@pytest.mark.parametrize(
    ("target", "call", "line"),
    [
        (TARGET, "'GET', '/?Action=GetAndResetPassword'", "GET /?Action=GetAndResetPassword"),
        (TARGET, "'POST', '/?Action=DescribeRegions'", "POST /?Action=DescribeRegions"),
        (TARGET, "'GET', '/notes/7?Action=Purge'", "GET /notes/7?Action=Purge"),
        (TARGET, "'POST', '/?Action=Clone&id=' + create()", "POST /?Action=Clone"),
        (TARGET, "'POST', '/clients', {'grant_type': 'password'}", "POST /clients"),
        (BY_GET, "'GET', '/do?op=purge'", "GET /do?op=purge"),
    ],
    ids=["get", "describe", "on a read", "on its own object", "grant", "another field"],
)
def test_an_undeclared_action_needs_the_line_that_the_proxy_gives(tmp_path, target, call, line):
    def arrivals():
        return [path for path in book.sent(line.split()[0]) if path.startswith(line.split()[1])]

    with notebook(tmp_path, target=target) as book:
        (problem,) = book.judge(f"call({call})", CHEAP).problems
        assert (re.search(r'\[client\] allow = \["(.*)"\]', problem)[1], arrivals()) == (line, [])
        book.target += f'[client]\nallow = ["{line}"]'
        book.judge(f"call({call})", CHEAP)
    assert arrivals()


def test_a_token_request_goes_to_a_callers_token_url(tmp_path):
    grant = 'peer = { oauth2 = { token_url = "/token", client_id = "a", client_secret = "b" } }'
    target = TARGET.replace("[callers]", "[callers]\n" + grant)
    with notebook(tmp_path, target=target) as book:
        report = book.judge("call('POST', '/token', {'grant_type': 'password'}); create()", CHEAP)
    assert (report.problems, "/token" in book.sent("POST")) == ([], True)
