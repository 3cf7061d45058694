"""Neither the command nor the clean-up reaches a colleague's object, whatever an answer names."""

import json

import pytest

from tests.suites.client.commands import result
from tests.suites.client.notebooks import TARGET, WITHOUT_LIST, Reusing, add, notebook

CHEAP = "client.distinct_keys"
CREATE_AND_DELETE = "call('DELETE', '/notes/' + create(os.environ['CONFORMANCE_RUN']))"


def taking_each_freed_id(status, name):
    class Inherits(Reusing):
        def delete(self, note):
            gone = self.server.notes.pop(note)
            self.server.taken = getattr(self.server, "taken", 0) + 1
            self.add(name=name or gone["name"], text="theirs")
            return status, {}

    return Inherits


@pytest.mark.parametrize(("status", "name"), [(200, "theirs"), (200, None), (504, "theirs")])
def test_a_retried_delete_never_reaches_the_next_holder_of_the_id(tmp_path, status, name):
    with notebook(tmp_path, taking_each_freed_id(status, name)) as book:
        report = book.judge(CREATE_AND_DELETE, "client.retries")
    assert book.texts == ["theirs"] * book.server.taken
    assert (result(report, "client.retries").outcome, report.problems, report.leftovers) == ("pass", [], [])


def test_a_namesake_that_took_the_id_after_an_unclear_delete_is_told_by_its_values(tmp_path):
    with notebook(tmp_path, taking_each_freed_id(504, None)) as book:
        report = book.judge("call('DELETE', '/notes/' + create())", CHEAP)
    assert (book.texts, book.sent("DELETE")) == (["theirs"], ["/notes/1"])
    assert "other values" in report.leftovers[0]


def test_a_delete_that_did_not_take_effect_may_be_retried(tmp_path):
    class FailsOnce(Reusing):
        def delete(self, note):
            self.server.failed = not getattr(self.server, "failed", False)
            return (500, {}) if self.server.failed else super().delete(note)

    with notebook(tmp_path, FailsOnce) as book:
        report = book.judge("call('DELETE', '/notes/' + create())", CHEAP)
    assert (report.verdict, book.texts, len(book.sent("DELETE"))) == ("pass", [], 4)


def test_a_replay_does_not_give_the_command_an_id_that_has_been_inherited(tmp_path):
    with notebook(tmp_path, taking_each_freed_id(200, "theirs"), WITHOUT_LIST) as book:
        report = book.judge("for _ in 'ab': call('DELETE', '/notes/' + create())", CHEAP)
    assert (book.texts, report.leftovers) == (["theirs"] * 2, [])


@pytest.mark.parametrize(
    ("status", "target"),
    [(200, TARGET), (200, WITHOUT_LIST), (201, WITHOUT_LIST), (201, TARGET.replace("body.items", "body.no"))],
    ids=["200", "200 without a list", "201 without a list", "201 with a list that shows nothing"],
)
def test_an_answer_that_names_a_colleagues_newest_object_gives_no_right_to_it(tmp_path, target, status):
    class Finds(Reusing):
        def create(self):
            return status, self.add(name="theirs", text="theirs")

    with notebook(tmp_path, Finds, target) as book:
        report = book.judge("call('DELETE', '/notes/' + create())", CHEAP)
    assert (book.texts, book.sent("DELETE"), report.verdict) == (["theirs"], [], "incomplete")
    assert "left alone" in report.leftovers[0]


def test_an_object_that_a_colleague_made_between_two_creates_is_not_adopted(tmp_path):
    class Upserts(Reusing):
        def create(self):
            if not self.server.notes:
                made = super().create()
                self.add(name="theirs", text="theirs")
                return made
            self.server.notes["2"]["name"] = json.loads(self.content)["name"]
            return 200, self.server.notes["2"]

    with notebook(tmp_path, Upserts) as book:
        report = book.judge("create('one', 'a'); create('two', 'b')", CHEAP)
    assert book.texts == ["theirs"]
    assert "was there before" in report.problems[0]


@pytest.mark.parametrize("answer", [(403, {}), (200, b"<p>Sign in"), (200, {"items": [], "has_more": True})])
def test_a_list_that_fails_is_no_proof_that_a_name_is_free(tmp_path, answer):
    class Unlisted(Reusing):
        def intercept(self):
            return (self.command, self.route) == ("GET", "/notes") and self.reply(*answer)

    with notebook(tmp_path, Unlisted) as book:
        report = book.judge("create()", CHEAP)
    assert "may be there already" in report.problems[0]
    assert (book.sent("POST"), report.leftovers) == ([], [])


def test_a_refused_read_is_no_proof_that_a_name_is_free(tmp_path):
    class Private(Reusing):
        def intercept(self):
            return self.reply(403 if self.command == "GET" else 200, {})

    by_name = WITHOUT_LIST.replace("POST /notes", "PUT /notes/{marker}").replace('id = "body.id"', "")
    with notebook(tmp_path, Private, by_name) as book:
        report = book.judge("call('PUT', '/notes/orders', {'name': 'orders'})", CHEAP)
    assert "got 403" in report.problems[0]
    assert book.sent("PUT") == []


def test_what_a_failed_create_made_is_found_and_deleted(tmp_path):
    class Fails(Reusing):
        def create(self):
            super().create()
            return 500, {}

    with notebook(tmp_path, Fails) as book:
        add(book.server, name="other", text="theirs")
        report = book.judge("create()", CHEAP)
    assert (book.texts, report.leftovers) == (["theirs"], [])


def test_an_object_that_will_not_go_is_named_though_a_later_run_uses_its_name(tmp_path):
    class KeepsTheFirst(Reusing):
        def delete(self, note):
            return (409, {}) if note == "1" else super().delete(note)

    with notebook(tmp_path, KeepsTheFirst) as book:
        report = book.judge("create()", CHEAP)
    (left,) = report.leftovers
    assert (left.startswith("note 1 (orders)"), list(book.server.notes)) == (True, ["1"])


def test_an_object_that_the_command_renames_is_still_deleted(tmp_path):
    class Renames(Reusing):
        def intercept(self):
            if self.command == "PUT":
                self.server.notes["1"] |= json.loads(self.content)
            return self.command == "PUT" and self.reply(200, {})

    target = TARGET + 'update = { request = "PUT /notes/{id}", json = { name = "{marker}" } }'
    with notebook(tmp_path, Renames, target) as book:
        report = book.judge("call('PUT', '/notes/' + create(), {'name': 'renamed'})", CHEAP)
    assert (report.verdict, book.texts) == ("pass", [])
