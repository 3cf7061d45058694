"""The example for the real, billed service, aimed at the reference server on loopback."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from conformance.options import Options
from conformance.spec import loading
from conformance.suites.standard import standard_plan
from tests.support import carried_out, having, served

EXAMPLE = Path(__file__).parents[3] / "fixtures/alibaba-gpdb/target.toml"
PLACES = {"GPDB_REGION": "cn-hangzhou", "GPDB_ZONE": "zone", "GPDB_VPC": "vpc", "GPDB_VSWITCH": "switch"}
ALIVE, TOTAL = 2, 6
CENSUS = """
CREATE TABLE census (alive);
CREATE TRIGGER counted AFTER INSERT ON objects BEGIN INSERT INTO census SELECT count(*) FROM objects; END;
"""


@pytest.fixture(scope="module")
def counting_database(tmp_path_factory):
    """It records how many objects exist after each insert, so the count is not the suite's own."""
    file = tmp_path_factory.mktemp("census") / "empty.db"
    with served("--contract=alibaba", f"--db={file}"):
        pass
    with closing(sqlite3.connect(file)) as database:
        database.executescript(CENSUS)
    return file


@pytest.fixture
def run_example(counting_database, tmp_path):
    def run(*arguments, **options):
        file = shutil.copy(counting_database, tmp_path)
        with served("--contract=alibaba", f"--db={file}", *arguments) as server:
            keys = server.document["callers"]["owner"]["alibaba"]
            variables = PLACES | {
                "GPDB_URL": server.url,
                "ALIBABA_CLOUD_ACCESS_KEY_ID": keys["id"],
                "ALIBABA_CLOUD_ACCESS_KEY_SECRET": keys["secret"],
            }
            source = loading.read(EXAMPLE, variables)
            report = carried_out(standard_plan(source, Options(seed=1, ledger_dir=str(tmp_path), **options)))
            assert server.state()["objects"] == 0
        with closing(sqlite3.connect(file)) as database:
            made, most_alive = database.execute("SELECT count(*), max(alive) FROM census").fetchone()
        assert 0 < made <= TOTAL
        assert most_alive <= ALIVE
        return report

    return run


def test_the_example_has_no_address_or_keys_of_its_own():
    with pytest.raises(loading.TargetError, match="GPDB_URL is not set"):
        loading.read(EXAMPLE, {})


def test_a_whole_run_judges_what_the_cap_allows_and_is_incomplete(run_example):
    report = run_example()
    assert report.verdict == "incomplete"
    assert having(report, "pass")
    assert not having(report, "fail", "untested")
    assert any("limits.total" in result.reason for result in report.results)


def test_the_suggested_selection_fits_within_the_cap(run_example):
    assert run_example(depth="quick", only=["idempotency.repeat", "signing.retry"]).verdict == "pass"


def test_the_caps_hold_when_every_repeat_makes_an_instance(run_example):
    only = ["idempotency.repeat", "idempotency.race"]
    assert run_example("--fault=alibaba_token_ignored", depth="quick", only=only).verdict == "fail"
