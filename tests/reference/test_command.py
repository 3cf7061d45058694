import socket
import sqlite3
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from threading import Event

import httpx
import pytest
from click.testing import CliRunner

from conformance.reference import build_app
from conformance.reference.command import serve
from tests.reference.drivers import PROXIES


@contextmanager
def running(folder, *options):
    file = folder / "target.toml"
    command = [sys.executable, "-m", "conformance.reference", "--port", "0", "--write-target", file]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "--exit-with-stdin", *options], text=True, **pipes) as process:
        announced = process.stdout.readline()
        target = tomllib.loads(file.read_text())
        assert announced == f"Listening on {target['base_url']}\n"
        headers = {"Authorization": f"Bearer {target['callers']['owner']['bearer']}"}
        with httpx.Client(base_url=target["base_url"], headers=headers, trust_env=False) as client:
            yield process, client


def create(client, name):
    return client.post(PROXIES, json={"name": name}, headers={"Idempotency-Key": name}).status_code


def test_it_serves_on_loopback_quietly_until_stdin_closes(tmp_path):
    with running(tmp_path, "--openapi", "--latency", "1") as (process, client):
        assert client.base_url.host == "127.0.0.1"
        assert (tmp_path / "target.toml").stat().st_mode & 0o777 == 0o600
        assert 'openapi = "/openapi.json"' in (tmp_path / "target.toml").read_text()
        with socket.create_connection((client.base_url.host, client.base_url.port)) as cut:
            cut.sendall(f"POST {PROXIES} HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{{".encode())
        assert create(client, "k") == 201
        assert process.communicate(timeout=10) == ("", "")
        assert process.returncode == 0


def test_a_kill_loses_and_duplicates_nothing(tmp_path):
    attempted, acknowledged, busy = [], [], Event()

    def write(client, writer):
        for number in count():
            attempted.append(name := f"w{writer}-{number}")
            try:
                assert create(client, name) == 201
            except httpx.TransportError:
                return
            acknowledged.append(name)
            if len(acknowledged) >= 60:
                busy.set()

    database = ("--db", tmp_path / "state.db")
    with running(tmp_path, *database) as (process, first), ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, first, writer) for writer in range(4)]
        busy.wait(20)
        process.kill()
        for writer in writers:
            writer.result()
    with running(tmp_path, *database) as (_, client):
        assert client.headers["Authorization"] == first.headers["Authorization"]
        retried = {name: create(client, name) for name in attempted}
        assert {retried[name] for name in acknowledged} == {409}
        for name in attempted:
            assert len(client.get(PROXIES, params={"name": name}).json()["items"]) == 1


def refusal(*options):
    result = CliRunner().invoke(serve, ["--port", "0", *map(str, options)])
    assert result.exit_code == 2
    return result.output


def test_wrong_names_are_explained():
    assert "Did you mean key_stuck?" in refusal("--fault", "key_stuk")
    assert "Unknown variant 'nothing'" in refusal("--variant", "nothing")
    assert "needs --contract alibaba" in refusal("--fault", "alibaba_token_ignored")


def test_a_busy_port_and_an_unwritable_target_are_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in refusal("--port", taken.getsockname()[1])
    assert "Cannot write" in refusal("--write-target", tmp_path / "absent" / "target.toml")
    assert "same file" in refusal("--write-target", tmp_path / "x", "--db", tmp_path / "x")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "schema version 99"),
        ("PRAGMA application_id = 0", "another program"),
        ("UPDATE settings SET value = 'alibaba' WHERE name = 'contract'", "--contract alibaba"),
    ],
)
def test_another_database_is_refused_and_left_alone(tmp_path, statement, message):
    file = tmp_path / "state.db"
    build_app(db=file).close()
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute(statement)
    before = file.read_bytes()
    assert message in refusal("--db", file)
    assert file.read_bytes() == before


def test_an_unusable_database_is_explained(tmp_path):
    (tmp_path / "notes").write_text("not a database, but long enough to look at")
    assert "not a database" in refusal("--db", tmp_path / "notes")
    assert "Cannot open" in refusal("--db", tmp_path / "absent" / "state.db")
    with closing(build_app(db=tmp_path / "state.db")):
        assert "locked" in refusal("--db", tmp_path / "state.db")


def test_faults_are_listed_with_what_they_break():
    lines = [line.split()[:2] for line in CliRunner().invoke(serve, ["--list-faults"]).output.splitlines()]
    assert ["ghost_duplicates", "idempotency.race"] in lines
