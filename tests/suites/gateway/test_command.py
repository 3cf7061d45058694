import socket

import pytest

from conformance.options import Options, UsageError
from conformance.spec import loading
from conformance.suites.catalogue import catalogue
from conformance.suites.gateway.settings import Settings
from conformance.suites.gateway.suite import gateway_plan
from tests.suites.gateway import mock
from tests.support import conformance, outcomes, saved_report

CONFIG = """\
[skip]
"gateway.body" = "bodies are rewritten on purpose"

[[waivers]]
id = "gateway.retry_after"
reason = "until the next release"
expires = 2999-01-01
"""


class Careless(mock.Guarded):
    def outbound(self, request, response):
        return mock.without(mock.without(response, "retry-after"), "etag")


def test_the_command_with_a_prefix_a_secret_header_and_exceptions(tmp_path):
    (tmp_path / "gateway.toml").write_text(CONFIG)
    with mock.running(Careless) as (url, port):
        start = ["gateway", "--via", f"{url}/api", "--origin-port", port, "--config", "gateway.toml"]
        only = [f"--only=gateway.{name}" for name in ("body", "retry_after", "version", "key")]
        done = conformance(*start, "--header", f"X-Gateway-Key: {Careless.key}", *only, cwd=tmp_path)
    assert done.returncode == 1, done.stdout + done.stderr
    assert {name: outcome for (name, _), outcome in outcomes(saved_report(tmp_path)).items()} == {
        "gateway.body": "skipped",
        "gateway.retry_after": "waived",
        "gateway.version": "fail",
        "gateway.key": "pass",
    }
    assert f"conformance {' '.join(map(str, start))} --only gateway.version" in done.stdout
    written = [path.read_text(encoding="utf-8") for path in (tmp_path / "reports").rglob("*.*")]
    assert not any("k3y-" in text for text in (done.stdout, done.stderr, *written))


@pytest.mark.parametrize(
    ("change", "config", "message"),
    [
        ({"via": "localhost:8080"}, "", "--via: write an address"),
        ({"via": "http://ana:s3cret@127.0.0.1"}, "", "put those in --header"),
        ({"headers": ["s3cret"]}, "", "--header: write a name"),
        ({"headers": ["X-Key: s3cret\r\nX-More: 1"]}, "", "line break"),
        ({"headers": ["Authorization: s3cret"]}, "", "callers' own credentials"),
        ({"key": "key.pem"}, "", "--key needs --cert"),
        ({}, 'base_url = "http://127.0.0.1"', "base_url"),
        ({}, '[skip]\n"gateway.kye" = "a slip"', "gateway.key"),
        ({"origin_port": "taken"}, "", "the origin cannot listen"),
    ],
)
def test_wrong_input_is_named(reference, tmp_path, change, config, message):
    (tmp_path / "gateway.toml").write_text(config)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        values = {"via": f"http://127.0.0.1:{port}", "origin_host": "127.0.0.1"} | change
        values["origin_port"] = port if "origin_port" in change else 0
        settings = Settings(**values, stall=1, recovery=1, config=str(tmp_path / "gateway.toml"))
        with (
            pytest.raises((UsageError, loading.TargetError), match=message) as raised,
            gateway_plan(loading.read(reference.target), settings, Options(), catalogue()) as plan,
        ):
            plan.check_names()
    assert "s3cret" not in str(raised.value)
