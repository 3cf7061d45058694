"""Whatever happens to a run, its objects go, its controls end off, and nothing else is touched."""

import signal
import socket
import subprocess
import time
import uuid
from fnmatch import fnmatch

import httpx
import pytest

from tests.mocks import TARGET, Notes, notes
from tests.support import COMMAND, conformance, environment, having, saved_report, served


def start(server, cwd, *arguments):
    run = subprocess.Popen(
        [*COMMAND, "run", server.target, *arguments],
        cwd=cwd,
        env=environment(cwd),
        stdout=subprocess.PIPE,
        text=True,
    )
    return run, run.stdout.readline().split()[1].rstrip(":")


def wait_for(server, reached):
    deadline = time.monotonic() + 60
    while not reached(server.state()):
        assert time.monotonic() < deadline
        time.sleep(0.005)


def bystander(server, name, note="mine"):
    body = {"name": name, "note": note, "limits": {"rps": 1}}
    headers = server.headers() | {"Idempotency-Key": uuid.uuid4().hex}
    made = httpx.post(
        f"{server.url}/projects/demo/proxies", json=body, headers=headers, trust_env=False, verify=False
    )
    assert made.status_code == 201


MOMENTS = {
    "the first object": (["--depth=deep"], lambda state: state["objects"] > 0),
    "full flow": (["--depth=deep"], lambda state: state["objects"] > 12),
    "a control": (["--only=deployment.slow"], lambda state: state["on"]),
}


@pytest.mark.parametrize("ledger", ["kept", "lost"])
@pytest.mark.parametrize("moment", MOMENTS)
def test_sweep_after_kill_9(tmp_path, moment, ledger):
    arguments, reached = MOMENTS[moment]
    with served("--latency=20") as server:
        run, run_id = start(server, tmp_path, *arguments)
        with run:
            wait_for(server, reached)
            run.kill()
        bystander(server, "mine", note=f"{run_id}0000000")
        bystander(server, f"{run_id}0000000-copy")
        assert server.state()["objects"] > 2
        lost = ["--run", run_id, "--ledger-dir=elsewhere"] if ledger == "lost" else []
        assert conformance("sweep", server.target, *lost, cwd=tmp_path).returncode == 0
        assert server.state() == {"on": [], "objects": 2}
        if ledger == "kept":
            assert "Nothing to sweep" in conformance("sweep", server.target, cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("moment", "number", "workers"),
    [
        ("full flow", signal.SIGINT, []),
        ("a control", signal.SIGINT, []),
        ("a control", signal.SIGTERM, []),
        ("a control", signal.SIGINT, ["-n2"]),
    ],
)
def test_an_interrupted_run_cleans_up_and_is_incomplete(tmp_path, moment, number, workers):
    arguments, reached = MOMENTS[moment]
    with served("--latency=20") as server:
        run, _ = start(server, tmp_path, *arguments, *workers)
        wait_for(server, reached)
        run.send_signal(number)
        run.communicate(timeout=60)
        assert (run.returncode, server.state()) == (3, {"on": [], "objects": 0})
    assert "the run was interrupted" in saved_report(tmp_path)["problems"]


def test_two_runs_and_a_sweep_leave_each_other_alone(tmp_path):
    with served("--latency=20") as server:
        selection = ("--only=idempotency.sequence", "--only=masking.list", "--only=versions.stale")
        runs = [
            start(server, tmp_path, *selection, "--concurrency=3", f"--report-dir={name}")[0] for name in "ab"
        ]
        swept = conformance("sweep", server.target, cwd=tmp_path)
        assert [run.communicate(timeout=100) and run.returncode for run in runs] == [0, 0]
        assert "still going" in swept.stdout
        assert server.state()["objects"] == 0


class Undeletable(Notes):
    def delete(self, note):
        return super().delete(note) if len(self.server.keys) < 3 else (500, {})


def test_a_run_stops_making_objects_when_deletes_keep_failing(tmp_path):
    with notes(Undeletable) as server:
        report = server.judge(tmp_path, concurrency=1, only=["idempotency.mismatch", "idempotency.repeat"])
    assert (report.verdict, len(report.leftovers)) == ("incomplete", len(server.notes))
    assert 0 < len(server.notes) <= 6
    assert "deletes keep failing" in report.problems[0]
    assert list((tmp_path / "ledgers").glob("*.jsonl"))


class NamesAStranger(Notes):
    def create(self):
        status, note = super().create()
        return status, note | {"folder": "theirs"}


def test_a_wrong_id_selector_deletes_nothing_of_anyone_else(tmp_path):
    with notes(NamesAStranger) as server:
        server.notes["theirs"] = {"id": "theirs", "name": "theirs"}
        report = server.judge(tmp_path, TARGET.replace('id = "body.id"', 'id = "body.folder"'))
    assert (report.verdict, list(server.notes)) == ("incomplete", ["theirs"])
    assert "resources.note.id" in report.problems[0]


class AnswersWithAStranger(Notes):
    def create(self):
        repeated = self.headers.get("Idempotency-Key") in self.server.keys
        return (201, self.server.notes["theirs"]) if repeated else super().create()


def test_a_create_that_answers_with_a_strangers_object_does_not_get_it_deleted(tmp_path):
    with notes(AnswersWithAStranger) as server:
        server.notes["theirs"] = {"id": "theirs", "name": "theirs"}
        report = server.judge(tmp_path, only=["idempotency", "retry"])
    assert ("idempotency.repeat" in having(report, "fail"), list(server.notes)) == (True, ["theirs"])


class Counts(Notes):
    def create(self):
        answer = super().create()
        self.server.most = max(getattr(self.server, "most", 0), len(self.server.notes))
        return answer


class IgnoresKeys(Counts):
    def create(self):
        del self.headers["Idempotency-Key"]
        return super().create()


@pytest.mark.parametrize(("handler", "verdict"), [(Counts, "pass"), (IgnoresKeys, "fail")])
def test_the_cap_on_objects_alive_holds_even_on_a_faulty_server(tmp_path, handler, verdict):
    skip = '[skip.idempotency]\nin_flight = "none"\nrestart = "none"\nother_caller = "none"\n'
    with notes(handler) as server:
        report = server.judge(tmp_path, TARGET + "[limits]\nalive = 3\n" + skip, depth="quick")
    assert (report.verdict, server.notes) == (verdict, {})
    assert server.most <= 3


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_running_out_of_objects_is_incomplete(tmp_path, workers):
    with notes() as server:
        target = server.write_target(tmp_path, TARGET + "[limits]\ntotal = 7\n")
        done = conformance(
            "run",
            target,
            "--only=idempotency.repeat",
            "--only=idempotency.mismatch",
            *workers,
            cwd=tmp_path,
            env=server.variables,
        )
    assert (done.returncode, server.notes) == (3, {})
    assert 3 < len(server.keys) <= 7


class Folders(Notes):
    def intercept(self):
        if self.route == "/login":
            return self.reply(200, {"token": self.server.variables["TOKEN"]})
        return self.route.startswith("/folders") and self.reply(200, {"id": "f1"})


def test_set_up_steps_capture_values_and_are_undone(tmp_path):
    text = TARGET.replace('"${TOKEN}"', '"{token}"').replace(
        'name = "{marker}", text', 'name = "{marker}", folder = "{folder}", text'
    )
    text += """
        [[setup]]
        request = "POST /login"
        capture = { token = "body.token" }
        [[setup]]
        request = "POST /folders"
        json = { name = "{run}" }
        caller = "owner"
        capture = { folder = "body.id" }
        undo = { request = "DELETE /folders/{folder}", caller = "owner" }
    """
    with notes(Folders) as server:
        report = server.judge(tmp_path, text, only=["idempotency.repeat"])
    assert report.verdict == "pass"
    assert {note["folder"] for _, note in server.keys.values()} == {"f1"}
    assert server.seen[-1][:2] == ("DELETE", "/folders/f1")


def test_a_control_that_will_not_go_off_is_reported_and_stops_the_run(reference):
    def broken(document):
        document["controls"]["license_expired"]["off"]["request"] += "-typo"

    report = reference.judge(broken, only=["access.license", "access.api_disabled"])
    assert (report.verdict, having(report, "pass", "fail")) == ("incomplete", set())
    assert "license_expired may still be on" in report.problems[0]


class NeedsItsFilter(Notes):
    def matching(self):
        pattern = self.query.get("name", [""])[0]
        return [note for note in self.server.notes.values() if fnmatch(note["name"], pattern)]


def test_sweep_by_id_finds_objects_through_a_filter_with_wildcards(tmp_path):
    with notes(NeedsItsFilter) as server:
        for name in ("cfabc1230000001", "cfabc1240000001"):
            server.notes[name] = {"id": name, "name": name}
        done = conformance(
            "sweep", server.write_target(tmp_path), "--run=cfabc123", cwd=tmp_path, env=server.variables
        )
    assert (done.returncode, list(server.notes)) == (0, ["cfabc1240000001"])


class Numbered(Notes):
    def create(self):
        status, note = super().create()
        if status == 201 and len(note["id"]) > 9:
            number = str(len(self.server.keys))
            self.server.notes[number] = self.server.notes.pop(note["id"])
            note["id"] = number
        return status, note


def killed_run(server, directory, text=TARGET):
    """Leaves a ledger that holds counted ids."""
    command = [*COMMAND, "run", server.write_target(directory, text), "--rate=60"]
    env = environment(directory, server.variables)
    with subprocess.Popen(command, cwd=directory, env=env, stdout=subprocess.DEVNULL) as run:
        while len(server.notes) < 6 and run.poll() is None:
            time.sleep(0.01)
        run.kill()


def test_sweep_spares_the_objects_that_have_inherited_its_ids(tmp_path):
    with notes(Numbered) as server:
        killed_run(server, tmp_path)
        theirs = {str(number): {"id": str(number), "name": "theirs"} for number in range(1, 40)}
        time.sleep(0.1)
        server.notes = dict(theirs)
        done = conformance("sweep", "target.toml", cwd=tmp_path, env=server.variables)
    assert (done.returncode, theirs.items() <= server.notes.items()) == (0, True)


def test_sweep_leaves_the_ledger_of_another_target_file(tmp_path):
    with notes(Numbered) as server:
        killed_run(server, tmp_path)
        (tmp_path / "other.toml").write_text(TARGET.replace("/notes", "/memos"))
        assert (
            "another target file"
            in conformance("sweep", "other.toml", cwd=tmp_path, env=server.variables).stdout
        )
        assert conformance("sweep", "target.toml", cwd=tmp_path, env=server.variables).returncode == 0
    assert server.notes == {}


@pytest.mark.parametrize(
    ("old", "new", "setting"),
    [
        ('id = "body.id"', 'id = "body.parent"', "resources.note.id"),
        ('id = "body.id"', 'id = "body.text"', "resources.note"),
        ('items = "body.items"', 'items = "body.items", id = "parent"', "resources.note.list"),
        ('"DELETE /notes/{id}"', '"DELETE /typo/{id}"', "resources.note.delete"),
    ],
)
def test_a_wrong_setting_spares_strangers_and_hides_no_leftover(tmp_path, old, new, setting):
    text = TARGET.replace(old, new).replace('text = "{text}"', 'text = "{text}", parent = "theirs"')
    with notes() as server:
        server.notes["theirs"] = {"id": "theirs", "name": "theirs"}
        report = server.judge(tmp_path, text, only=["idempotency.repeat"])
    ours = server.notes.keys() - {"theirs"}
    assert (report.verdict, "theirs" in server.notes, len(ours) <= 2) == ("incomplete", True, True)
    assert setting in report.results[0].reason
    assert bool(report.leftovers) == bool(ours)


def test_objects_that_outlive_their_delete_are_reported(tmp_path):
    class Keeps(Notes):
        def delete(self, note):
            return 200, {}

    with notes(Keeps) as server:
        report = server.judge(tmp_path, only=["idempotency.repeat"])
    assert f"({len(server.notes)} objects)" in report.leftovers[0]


def test_workers_that_cannot_start_leave_no_set_up_behind(tmp_path):
    step = '[[setup]]\nrequest = "POST /folders"\nundo = "DELETE /folders/f1"'
    with notes(Folders) as server, socket.create_server(("127.0.0.1", 0)) as closed:
        worker = f"--tx=socket=127.0.0.1:{closed.getsockname()[1]}"
        closed.close()
        done = conformance(
            "run", server.write_target(tmp_path, TARGET + step), worker, cwd=tmp_path, env=server.variables
        )
    assert (done.returncode, server.seen) == (3, [])
    assert "Traceback" not in done.stdout + done.stderr
