"""Quoting, judged by a real shell with a function in place of curl."""

import shutil
import subprocess

import pytest

from conformance.report import curl
from conformance.report.text import UNSAFE
from tests.report.samples import AWKWARD_TEXTS, exchange

SHELL = shutil.which("sh")


def arguments(sent, folder, variables=("OWNER_TOKEN",)):
    if not SHELL:
        pytest.skip("needs a POSIX shell")
    line = curl.command(sent, variables)
    assert not UNSAFE.search(line)
    script = f"curl() {{ printf '%s\\000' \"$@\"; }}\n{line}"
    environment = {"OWNER_TOKEN": "a b'$c*", "OTHER": "leak"}
    done = subprocess.run([SHELL, "-c", script], capture_output=True, env=environment, cwd=folder, check=True)
    return done.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize("text", AWKWARD_TEXTS)
def test_text_reaches_curl_unchanged(text, tmp_path):
    words = arguments(exchange(url=text, request_body=text, request_headers={"X-Note": text}), tmp_path)
    assert words[words.index("--url") + 1] == words[-1] == text
    assert f"X-Note: {text}" in words


def test_a_credential_becomes_its_variable(tmp_path):
    sent = exchange(url="http://a.test/?t=‹OWNER_TOKEN›x", request_body="‹OWNER_TOKEN›‹OWNER_TOKEN›")
    expected = {"Authorization: Bearer a b'$c*", "http://a.test/?t=a b'$c*x", "a b'$c*a b'$c*"}
    assert expected <= set(arguments(sent, tmp_path))


def test_a_name_that_is_no_shell_variable_stays_text(tmp_path):
    assert arguments(exchange(request_body="‹(echo x)›"), tmp_path, ["(echo x)"])[-1] == "‹(echo x)›"


def test_a_header_cannot_name_a_file():
    assert "@" not in curl.command(exchange(request_headers={"@notes.txt": "x"}), [])


def test_a_race_starts_together():
    lines = curl.script([exchange(raced=True), exchange(raced=True), exchange()], []).splitlines()
    assert [line.endswith(" &") for line in lines] == [True, True, False, False]
    assert lines[2] == "wait"


def test_basic_credentials_are_told_apart():
    sent = [exchange(), exchange(request_headers={"Authorization": "Basic ‹PEER_BASIC›"})]
    found = curl.variables_in(sent, ["OWNER_TOKEN", "PEER_BASIC", "UNUSED"])
    assert found == {"OWNER_TOKEN": False, "PEER_BASIC": True}
