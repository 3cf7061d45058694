"""Discovery learns a design, and never a defect."""

import json
import tomllib

import pytest

from conformance.reference.faults import FAULTS
from tests.discovery.support import choose, discovered
from tests.mocks import TARGET, TOKEN, Notes, notes
from tests.suites.api import designs
from tests.suites.api.test_fault_matrix import impatient
from tests.support import conformance, having, served

BARE = TARGET.replace('contract = "ietf"\n', "")


def discover(server, directory, text=BARE):
    return conformance("discover", server.write_target(directory, text), cwd=directory, env=server.variables)


@pytest.mark.parametrize("contract", ["apinizer", "alibaba"])
def test_a_correct_server_passes_what_is_discovered_of_it(contract):
    with served(f"--contract={contract}") as server:
        report = discovered(server).judge(depth="quick", strict=True)
        assert (report.verdict, server.state()) == ("pass", {"on": [], "objects": 0})
    judged = {name.partition(".")[0] for name in having(report, "pass")}
    assert judged >= ({"masking", "versions", "deployment"} if contract == "apinizer" else {"signing"})
    assert "idempotency.key_length" in having(report, "pass")


@pytest.mark.parametrize(
    "broken", ["idempotency.repeat", "masking.read", "errors.bad_token", "versions.stale"]
)
def test_a_defect_still_fails_the_run_that_follows(broken):
    name = next(
        name for name, fault in FAULTS.items() if (fault.breaks, fault.contract) == (broken, "apinizer")
    )
    with served(f"--fault={name}") as server:
        report = discovered(server).judge(impatient, only=[broken])
    assert having(report, "fail") == {broken}


class ReplaysAnything(Notes):
    """Its key is a member of the body."""

    def create(self):
        try:
            key = json.loads(self.content)["request_id"]
        except (ValueError, LookupError, TypeError):
            del self.headers["Idempotency-Key"]
            return super().create()
        del self.headers["Idempotency-Key"]
        return self.server.keys.get(key) or self.server.keys.setdefault(key, super().create())


def test_a_key_is_found_and_a_doubtful_design_is_only_offered(tmp_path):
    with notes(ReplaysAnything) as server:
        found = discover(server, tmp_path)
        assert (found.returncode, server.notes) == (0, {})
        assert found.stdout.startswith(BARE) and TOKEN not in found.stdout
        assert tomllib.loads(found.stdout)["contract"]["idempotency"]["key"] == {"json": "request_id"}
        for text, verdict in ((found.stdout, "fail"), (choose(found.stdout, "idempotency.mismatch"), "pass")):
            assert server.judge(tmp_path, text, only=["idempotency.mismatch"]).verdict == verdict


class WithoutKeys(Notes):
    def create(self):
        del self.headers["Idempotency-Key"]
        return super().create()


@pytest.mark.parametrize("given", ["", '[contract]\nidempotency.key = { header = "Idempotency-Key" }\n'])
def test_an_ignored_key_is_promised_only_if_something_speaks_of_keys(given, tmp_path):
    with notes(WithoutKeys) as server:
        found = discover(server, tmp_path, BARE + given).stdout
        report = server.judge(tmp_path, found, only=["idempotency.repeat"], depth="quick")
    assert report.results[0].outcome == ("fail" if given else "inapplicable")
    assert ("sent twice makes two objects" in found) == (not given)


def test_a_version_that_is_required_is_found(tmp_path):
    with notes(designs.WantsItAllBack) as server:
        found = discover(server, tmp_path, designs.WantsItAllBack.target.partition("[contract]")[0])
    versions = {"read": "body.rev", "send": {"json": "rev"}, "required": True}
    assert (tomllib.loads(found.stdout)["contract"]["versions"], server.notes) == (versions, {})


def test_discovering_again_changes_nothing(tmp_path):
    with notes() as server:
        first = discover(server, tmp_path).stdout
        assert discover(server, tmp_path, first).stdout == first


def test_no_more_is_made_once_a_delete_fails_and_a_sweep_needs_no_contract(tmp_path):
    class Keeps(Notes):
        def delete(self, note):
            return super().delete(note) if "mended" in self.server.keys else (403, {"error": "kept"})

    with notes(Keeps) as server:
        found = discover(server, tmp_path)
        assert (found.returncode, found.stdout, len(server.notes)) == (3, "", 2)
        assert "resources.note.delete" in found.stderr
        server.keys["mended"] = True
        assert conformance("sweep", "target.toml", cwd=tmp_path, env=server.variables).returncode == 0
        assert server.notes == {}


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ("contract = 7\n", "contract"),
        ('contract = "ietff"\n', "not a built-in"),
        ("contract.errors = 1\n", "contract.errors"),
    ],
)
def test_a_wrong_file_is_refused_before_anything_is_sent(mistake, named, tmp_path):
    with notes() as server:
        found = discover(server, tmp_path, mistake + BARE)
    assert (found.returncode, found.stdout, server.seen) == (2, "", [])
    assert named in found.stderr


@pytest.mark.parametrize(
    ("selector", "read"),
    [("body.folder.id", ""), ("body.operation", 'read = "GET /notes?id={id}"')],
)
@pytest.mark.parametrize("command", ["discover", "run"])
def test_a_wrong_id_deletes_nothing_of_anyone_else(command, selector, read, tmp_path):
    text = TARGET.replace("body.id", selector).replace('read = "GET /notes/{id}"', read)
    with notes(designs.IgnoresItsFilter) as server:
        done = conformance(command, server.write_target(tmp_path, text), cwd=tmp_path, env=server.variables)
    assert done.returncode == 3
    assert ("DELETE", "/notes/7") not in [each[:2] for each in server.seen]


class AlwaysOk(Notes):
    def reply(self, status, body, headers=None):
        return super().reply(200, body | {"ok": status < 400})


def test_refusals_that_come_with_200_are_learnt(tmp_path):
    with notes(AlwaysOk) as server:
        found = discover(server, tmp_path)
        report = server.judge(tmp_path, found.stdout, only=["errors", "access"], depth="quick")
    assert (found.returncode, report.verdict, server.notes) == (0, "pass", {})
