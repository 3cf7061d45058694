"""Whole runs and sweeps on small servers: what they touch, what they name, and how they exit."""

import re

import pytest

from tests.mocks import TARGET, TOKEN, Notes, notes
from tests.support import conformance, having, saved_report

QUICK = ("--depth=quick", "--only=idempotency.repeat")


class RepeatsLate(Notes):
    """A repeat is carried out after all, but not before someone asks for the whole list."""

    def create(self):
        if known := self.server.keys.get(self.headers.get("Idempotency-Key")):
            vars(self.server).setdefault("due", []).append(known[1])
        return super().create()

    def list(self):
        for note in () if self.query else vars(self.server).pop("due", ()):
            self.server.notes[f"twin{note['id']}"] = note | {"id": f"twin{note['id']}"}
        return super().list()


@pytest.mark.parametrize(("workers", "delete"), [([], True), (["-n2"], True), ([], False)])
def test_a_duplicate_in_the_last_look_fails_the_requirement_whose_marker_it_bears(tmp_path, workers, delete):
    text = TARGET if delete else TARGET.replace('delete = "DELETE /notes/{id}"', "")
    with notes(RepeatsLate) as server:
        target = server.write_target(tmp_path, text)
        done = conformance(
            "run", target, *QUICK, "--only=idempotency.mismatch", *workers, cwd=tmp_path, env=server.variables
        )
    assert (done.returncode, bool(server.notes)) == (1, not delete)
    assert "idempotency.repeat" in having(saved_report(tmp_path), "fail")
    assert "turned up" in done.stdout


class KeepsTheLast(Notes):
    def delete(self, note):
        made = [each["id"] for _, each in self.server.keys.values()]
        return (423, {}) if note in made[2:3] else super().delete(note)


@pytest.mark.parametrize(("delete", "code"), [(True, 3), (False, 0)])
def test_leftovers_exit_3_unless_the_resource_has_no_delete(tmp_path, delete, code):
    text = TARGET if delete else TARGET.replace('delete = "DELETE /notes/{id}"', "")
    with notes(KeepsTheLast) as server:
        done = conformance(
            "run", server.write_target(tmp_path, text), *QUICK, cwd=tmp_path, env=server.variables
        )
    report = (tmp_path / "reports/runs/latest/report.json").read_text(encoding="utf-8")
    assert (done.returncode, having(saved_report(tmp_path), "pass")) == (code, {"idempotency.repeat"})
    assert server.notes and all(note in report for note in server.notes)


class TwoCollections(Notes):
    """Lists need an exact name, and memos cannot be deleted for now."""

    def intercept(self):
        self.kind = self.route.split("/")[1]
        self.route = self.route.replace("/memos", "/notes")
        if key := self.headers.get("Idempotency-Key"):
            self.headers.replace_header("Idempotency-Key", self.kind + key)

    def create(self):
        status, note = super().create()
        return status, note.update(kind=self.kind) or note

    def matching(self):
        return [note for note in super().matching() if self.query and note["kind"] == self.kind]

    def delete(self, note):
        name, made = self.server.notes[note]["name"], [each for _, each in self.server.keys.values()]
        shared = len({each["kind"] for each in made if each["name"] == name}) == 2
        return (
            (500, {})
            if self.server.stuck and shared and self.kind == self.server.stuck
            else super().delete(note)
        )


@pytest.mark.parametrize("stuck", ["notes", "memos"])
def test_a_sweep_finds_what_one_marker_left_in_either_of_two_resources(tmp_path, stuck):
    memo = TARGET[TARGET.index("[resources.note]") :].replace("note", "memo")
    with notes(TwoCollections) as server:
        server.stuck = stuck
        report = server.judge(tmp_path, TARGET + memo, only=["idempotency.other_endpoint"], depth="quick")
        assert len(report.leftovers) == len(server.notes) > 0
        server.stuck = None
        done = conformance("sweep", "target.toml", "--ledger-dir=ledgers", cwd=tmp_path, env=server.variables)
    assert (done.returncode, server.notes) == (0, {})


class Shops(Notes):
    """Each shop counts its own ids, and the outsider's has an object under every one."""

    def intercept(self):
        shop, self.route = re.fullmatch(r"/shops/([^/]+)(.*)", self.route).groups()
        outsider = self.headers.get("Authorization") != f"Bearer {TOKEN}"
        if self.headers.get("Authorization") not in (f"Bearer {TOKEN}", "Bearer the-outsiders"):
            return self.reply(401, {})
        if shop != ("theirs" if outsider else "ours"):
            return self.reply(404, {"error": "absent"})
        made = self.route.removeprefix("/notes").strip("/")
        if outsider and made and int(made) > 1000:
            return self.reply(404, {"error": "absent"})
        return outsider and self.reply(200, {"id": made, "name": "theirs", "items": []})

    def create(self):
        status, note = super().create()
        if status == 201 and not note["id"].isdigit():
            number = str(len(self.server.keys))
            self.server.notes[number] = self.server.notes.pop(note["id"])
            note["id"] = number
        return status, note


def test_the_outsiders_own_object_under_our_id_gets_no_write(tmp_path):
    text = (
        TARGET.replace(" /notes", " /shops/{shop}/notes")
        .replace('contract = "ietf"', 'contract = { extends = "ietf", areas = ["masking"] }')
        .replace("[callers]", '[callers]\noutsider = { bearer = "the-outsiders" }')
    )
    with notes(Shops) as server:
        server.judge(
            tmp_path, text + '[parents]\nshop = { value = "ours", outsider = "theirs" }', only=["masking"]
        )
    tried = {method for method, path, _ in server.seen if re.fullmatch(r"/shops/theirs/notes/\d{1,3}", path)}
    outsiders = {
        method for method, _, headers in server.seen if "outsiders" in headers.get("Authorization", "")
    }
    assert (tried, "DELETE" in outsiders, server.notes) == ({"GET"}, True, {})


@pytest.mark.parametrize("requirement", ["idempotency.restart", "idempotency.repeat"])
def test_an_id_that_a_reset_gave_to_a_colleague_is_left_alone(tmp_path, requirement):
    class Reset(Notes):
        """Loses everything at a restart, or else at the first repeat."""

        def dispatch(self):
            notes, repeat = self.server.notes, self.headers.get("Idempotency-Key") in self.server.keys
            answer = (200, {}) if self.route == "/restart" else super().dispatch()
            if self.route == "/restart" or (repeat and requirement == "idempotency.repeat"):
                for taken in [answer[1]["id"]] if repeat else list(notes):
                    notes[taken] = theirs[taken] = {"id": taken, "name": "a colleague's", "text": ""}
            return answer

    theirs = {}
    with notes(Reset) as server:
        text = TARGET + '[controls]\nrestart = "POST /restart"'
        report = server.judge(tmp_path, text, only=[requirement], depth="quick")
    assert (report.verdict != "pass", bool(theirs), server.notes) == (True, True, theirs)


def test_a_response_replayed_from_another_collection_made_nothing(tmp_path):
    class OneKeySpace(Notes):
        """Memos get the stored response of the note that had their key."""

        def dispatch(self):
            if (stored := self.server.keys.get(self.headers.get("Idempotency-Key"))) and self.authorized():
                return 201, stored[1]
            kind = self.route.split("/")[1]
            self.route = self.route.replace("/memos", "/notes")
            status, body = super().dispatch()
            if self.command == "POST" and status == 201:
                body["kind"] = kind
            if "items" in body:
                return status, {"items": [each for each in body["items"] if each["kind"] == kind]}
            return (status, body) if body.get("kind", kind) == kind else (404, {"error": "absent"})

    memo = TARGET[TARGET.index("[resources.note]") :].replace("note", "memo")
    with notes(OneKeySpace) as server:
        report = server.judge(tmp_path, TARGET + memo, only=["idempotency.other_endpoint"], depth="quick")
    assert (report.verdict, report.leftovers, server.notes) == ("fail", [], {})
