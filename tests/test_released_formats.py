"""Files that release 0.1.0 wrote still mean the same. fixtures/released/0.1.0/README.md describes them."""

import json
import shutil
import sqlite3
import time
import tomllib
from contextlib import closing
from datetime import datetime
from pathlib import Path

import httpx
import pytest

from tests.support import conformance, saved_report, served

RELEASED = Path(__file__).parents[1] / "fixtures" / "released" / "0.1.0"
TARGET = tomllib.loads((RELEASED / "target.toml").read_text())
REPORT = RELEASED / "report.json"
LEDGER = "cfobwg94.124eb7c6.jsonl"
BYSTANDER = {"px-20d4b1799fca436b": "bystander"}
LEFT_BY_THE_RUN = {
    "px-760bade585f66551": "cfobwg94000000d",
    "cr-58a01a21276d0f3f": "cfobwg94000000d",
    "px-ade3c30431c3758e": "cfobwg94000000j",
    "cr-9fdce0f08ccfb982": "cfobwg94000000k",
}


@pytest.fixture
def owner(tmp_path):
    """A client of today's server on the old database, with the old target file and ledger pointed at it."""
    database = shutil.copy(RELEASED / "reference.db", tmp_path)
    written = datetime.fromisoformat(json.loads(REPORT.read_text(encoding="utf-8"))["run"]["started"])
    with closing(sqlite3.connect(database)) as connection, connection:
        # Back to the day of writing, since keys expire.
        offset = written.timestamp() - time.time()
        connection.execute("UPDATE settings SET value = ? WHERE name = 'clock_offset'", (str(offset),))
    with served(f"--db={database}") as server:
        for name in ("target.toml", LEDGER):
            (tmp_path / name).write_text(
                (RELEASED / name).read_text().replace(TARGET["base_url"], server.url)
            )
        headers = {"Authorization": f"Bearer {TARGET['callers']['owner']['bearer']}"}
        with httpx.Client(base_url=server.url, headers=headers, trust_env=False, verify=False) as client:
            yield client


def objects(owner):
    lists = (owner.get(f"/projects/demo/{kind}").raise_for_status() for kind in ("proxies", "credentials"))
    return {item["id"]: item["name"] for each in lists for item in each.json()["items"]}


def test_the_database_has_its_objects_and_remembers_a_key(owner):
    def create(name):
        headers = {"Idempotency-Key": "kept-by-0.1.0"}
        return owner.post("/projects/demo/proxies", json={"name": name}, headers=headers).json()

    assert create("bystander")["errorKey"] == "operationAlreadyCompleted"
    assert create("another")["errorKey"] == "idempotencyKeyReused"
    assert objects(owner) == BYSTANDER | LEFT_BY_THE_RUN


def test_the_target_file_passes_its_check(owner, tmp_path):
    done = conformance("check", "target.toml", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "proxy" in done.stdout and "credential" in done.stdout
    assert objects(owner) == BYSTANDER | LEFT_BY_THE_RUN


def test_the_ledger_is_swept(owner, tmp_path):
    on = TARGET["controls"]["license_expired"]["on"]
    owner.request(*on["request"].split(), json=on["json"], headers=on["headers"]).raise_for_status()
    done = conformance("sweep", "target.toml", "--ledger-dir", tmp_path, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert objects(owner) == BYSTANDER
    assert "cfobwg94" in done.stdout and "4 objects" in done.stdout
    assert not (tmp_path / LEDGER).exists()


def test_the_report_is_a_baseline(owner, tmp_path):
    done = conformance("run", "target.toml", "--only=errors.baseline", "--baseline", REPORT, cwd=tmp_path)
    failed = [result for result in saved_report(tmp_path)["results"] if result["outcome"] == "fail"]
    assert (done.returncode, {result["id"] for result in failed}) == (1, {"errors.baseline"})
    assert "operationCompleted" in json.dumps(failed) and "operationAlreadyCompleted" in json.dumps(failed)


def test_the_report_is_compared_with_one_of_today(owner, tmp_path):
    only = [f"--only={name}" for name in ("idempotency.repeat", "errors.distinct_keys", "errors.legacy")]
    assert conformance("run", "target.toml", "--depth=quick", *only, cwd=tmp_path).returncode == 0
    worse = conformance("diff", "reports/runs/latest/report.json", REPORT, cwd=tmp_path)
    assert worse.returncode == 1
    assert "idempotency.repeat" in worse.stdout and "operationCompleted" in worse.stdout
    assert conformance("diff", REPORT, REPORT, cwd=tmp_path).returncode == 0
