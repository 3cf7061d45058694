"""One trouble at a time, over an API in memory: what is sent, and what is named."""

import errno
import json
from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

import pytest

from conformance.errors import NotOurs
from conformance.inventory import namesakes
from conformance.inventory.last_look import LastLook
from conformance.inventory.ledger import Ledger
from conformance.spec.operations import Parts
from tests.inventory.world import RUN, Note, Traits, World

pytestmark = pytest.mark.unit


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda kind=World, **traits: stack.enter_context(kind(tmp_path, Traits(**traits)).connected())


def make(api):
    return api.make(api.parameters())


def writes_to(world, path):
    return [method for method, each in world.sent if each == path and method != "GET"]


@pytest.mark.parametrize("status", [429, 500, 502, 403])
@pytest.mark.parametrize("parents", [{}, {"shop": "other"}])
def test_a_made_up_id_gets_no_write_if_its_read_fails(start, status, parents):
    class Unreadable(World):
        def serve(self, exchange):
            failing = exchange.method == "GET" and exchange.url.endswith("/taken")
            return (status, {}) if failing else super().serve(exchange)

    world = start(Unreadable)
    world.document["timeouts"]["throttle"] = 1e-9
    world.run(
        lambda api: api.owner.delete(replace(api.absent(api.parameters()), id="taken", parents=parents))
    )
    shut_out_of_the_parent = bool(parents) and status == 403
    assert writes_to(world, "/notes/taken") == ["DELETE"] * shut_out_of_the_parent


def test_our_next_object_may_get_the_id_of_one_whose_delete_went_unanswered(start):
    world = start(list=None)

    def scenario(api):
        api.owner.lose(api.calls.delete(make(api)))
        make(api)

    assert (world.run(scenario), world.notes) == ([], {})


def test_an_update_that_brings_a_deleted_object_back_is_named(start):
    world = start(upserts=True)

    def scenario(api):
        thing = make(api)
        world.marker = thing.marker
        api.owner.delete(thing)
        api.owner.update(thing, api.edit(thing))

    [line] = world.run(scenario)
    assert list(world.ours.values()) == [world.marker]
    assert world.marker in line


def test_a_delete_that_finds_nothing_is_not_sent_again_unseen(start):
    world = start()

    def scenario(api):
        thing = make(api)
        world.notes.clear()
        api.owner.delete(thing)
        world.add_theirs()

    assert (world.run(scenario), world.harm) == ([], [])


def test_a_read_that_shows_anothers_object_ends_our_hold_on_the_id(start):
    world = start()

    def scenario(api):
        thing = make(api)
        world.notes.clear()
        world.add_theirs()
        api.owner.read(thing)
        with pytest.raises(NotOurs):
            api.owner.update(thing, api.edit(thing))

    assert (world.run(scenario), world.harm) == ([], [])


def test_an_object_whose_marker_we_overwrote_is_named_by_a_sweep(start):
    world = start()

    def scenario(api):
        thing = make(api)
        api.owner.send(api.calls.update(thing, replacing=Parts(json={"name": "renamed"})))
        api.owner.read(thing)
        world.kill_in = 0

    assert world.run(scenario) is None
    [line] = world.sweep()
    assert line.startswith("note 1 (")


def test_a_create_that_worked_before_its_503_is_looked_for(start):
    world = start(list=None)

    def scenario(api):
        world.script = ["503 after"]
        api.make(api.parameters(), None)

    [line] = world.run(scenario)
    [marker] = world.ours.values()
    assert line == f"note {marker}: may exist, but could not be looked for"


@pytest.mark.parametrize(("then_refused", "named"), [(False, 1), (True, 0)])
def test_an_unanswered_create_without_the_marker_is_named_unless_its_like_is_refused(
    start, then_refused, named
):
    world = start()

    def scenario(api):
        world.script = ["lost on the way"]
        for _ in range(1 + then_refused):
            api.owner.attempt(api.calls.create(api.parameters()).with_content(b"{", "application/json"))

    assert len(world.run(scenario)) == named


def test_an_accepted_create_that_is_not_found_again_is_named(start):
    class Queues(World):
        def serve(self, exchange):
            return (
                (202, {"id": "job-1"})
                if self.marker and exchange.method == "POST"
                else super().serve(exchange)
            )

    world = start(Queues, echoes=False)

    def scenario(api):
        world.marker = (parameters := api.parameters()).marker
        api.owner.create(parameters)

    assert world.run(scenario) == [
        f"note {world.marker}: a create was accepted, but what it made was not found again"
    ]
    assert writes_to(world, "/notes/job-1") == []


@pytest.mark.parametrize("read", [True, False])
@pytest.mark.parametrize("fault", ["lost on the way", "answer lost", "502 after"])
@pytest.mark.parametrize("before", [0, 1], ids=["of the create", "of the delete"])
def test_what_is_gone_is_not_named_where_the_id_is_the_marker_and_there_is_no_list(
    start, read, fault, before
):
    world = start(named=True, read=read, list=None)

    def scenario(api):
        world.script = [None] * before + [fault]
        make(api)

    assert (world.run(scenario), world.notes) == ([], {})


def test_a_sweep_names_nothing_that_it_has_deleted_where_there_is_no_list(start):
    world = start(list=None)

    def scenario(api):
        make(api)
        world.kill_in = 0

    assert (world.run(scenario), len(world.notes)) == (None, 1)
    assert (world.sweep(), world.notes) == ([], {})


@pytest.mark.parametrize("earlier", [0, 1], ids=["the first", "a second"])
def test_each_create_under_a_marker_is_in_the_ledger_before_it_is_sent(start, earlier):
    world = start(list=None)

    def scenario(api):
        parameters = api.parameters()
        for _ in range(earlier):
            api.make(parameters)
        world.kill_in = 1
        api.make(parameters)

    assert world.run(scenario) is None
    [line] = world.sweep()
    [marker] = world.ours.values()
    assert line == f"note {marker}: may exist, but could not be looked for"


@pytest.mark.parametrize("used", [True, False])
def test_an_object_that_a_list_shows_before_a_read_does_is_not_given_up(start, used):
    class Trails(World):
        misses = 0

        def serve(self, exchange):
            if self.misses and exchange.method == "GET" and "/notes/" in exchange.url:
                self.misses -= 1
                return 404, {}
            return super().serve(exchange)

    world = start(Trails)
    world.document["timeouts"]["list"] = 60
    found = []

    def scenario(api):
        parameters, world.misses = api.parameters(), 3
        api.owner.lose(api.calls.create(parameters))
        found.append(api.find(parameters) if used else None)

    assert (world.run(scenario), world.notes, len(found)) == ([], {}, 1)


def test_a_trailing_list_does_not_vouch_for_a_freed_id(start):
    class Trails(World):
        stale = None

        def serve(self, exchange):
            return (200, self.stale) if self.stale and exchange.method == "GET" else super().serve(exchange)

        def sleep(self, seconds):
            self.stale = None if seconds >= 5 else self.stale

    world = start(Trails, read=False)
    world.document["resources"]["note"]["list"]["lag"] = 5

    def scenario(api):
        thing = make(api)
        world.stale = {"items": [world.notes[thing.id].fields]}
        api.owner.lose(api.calls.delete(thing))
        world.add_theirs()

    assert (world.run(scenario), world.harm) == ([], [])


def test_a_sweep_does_not_trust_an_id_selector_that_the_run_found_wrong(start):
    world = start(read=False)
    note = world.document["resources"]["note"]
    note["create"]["json"]["folder"], note["id"] = world.add_theirs(), "body.folder"
    assert world.run() and world.sweep()
    assert (world.harm, len(world.ours)) == ([], 2)
    note["id"] = "body.id"
    assert (world.sweep(), world.harm, world.ours) == ([], [], {})


def test_a_sweep_by_id_says_that_a_list_which_needs_a_marker_shows_nothing(start):
    class ByName(World):
        def serve(self, exchange):
            return 200, {"items": []}

    world = start(ByName)
    world.document["resources"]["note"]["list"] = {"request": "GET /named/{marker}", "items": "body.items"}
    assert "could not be read whole" in world.sweep(RUN)[0]


def test_on_a_full_disk_nothing_unrecorded_is_sent_and_the_objects_still_go(start):
    world = start()

    def scenario(api):
        make(api)
        world.sent.clear()
        stack.enter_context(mock.patch.object(Ledger, "_write", side_effect=OSError(errno.ENOSPC, "full")))
        make(api)

    with ExitStack() as stack:
        left = world.run(scenario, make)
    assert (left, world.notes, writes_to(world, "/notes")) == ([], {}, [])
    assert world.inventory.driver.halt.problems == ["the ledger cannot be written: full"]


class Folders(World):
    """Set-up steps make folders, which share the notes' ids."""

    def serve(self, exchange):
        if exchange.method == "POST" and exchange.url.endswith("/folders"):
            [path] = self.directory.glob("*.jsonl")
            self.written_ahead = json.loads(path.read_text().splitlines()[-1])
            self.notes["f1"] = Note({"id": "f1", "name": RUN}, RUN)
            return 201, {"id": "f1"}
        return super().serve(exchange)


def with_folder(world, undo="DELETE /notes/{made}"):
    world.document["setup"] = [{"request": "POST /folders", "capture": {"made": "body.id"}, "undo": undo}]
    world.document["parents"] = {"folder": "{made}"}
    return world


@pytest.mark.parametrize("ending", ["answer lost", "502 after", "killed"])
def test_a_step_without_an_answer_is_in_the_ledger_and_named(start, ending):
    world = with_folder(start(Folders))
    world.script, world.kill_in = ([], 1) if ending == "killed" else ([ending, ending], None)
    left = world.run()
    assert world.written_ahead == {"step": 0, "captured": None}
    assert left is None if ending == "killed" else left[-1].startswith("setup.0 is not undone")
    assert any(line.startswith("setup.0 is not undone") for line in world.sweep())


@pytest.mark.parametrize("ending", ["answer lost", "502 after"])
def test_a_step_that_is_sent_again_is_undone_and_its_first_try_named(start, ending):
    world = with_folder(start(Folders))
    world.script = [ending]
    [line] = world.run()
    assert (line.startswith("setup.0 was sent again"), world.notes) == (True, {})


def test_a_step_is_not_sent_if_the_ledger_cannot_hold_it(start):
    world = with_folder(start(Folders))
    with mock.patch.object(Ledger, "step", side_effect=OSError(errno.ENOSPC, "full")):
        assert (world.run(), writes_to(world, "/folders")) == ([], [])


@pytest.mark.parametrize("now", ["ours", "theirs", "gone"])
@pytest.mark.parametrize(
    "undo",
    [
        "DELETE /notes/{made}",
        "DELETE /notes/{folder}",
        {"request": "DELETE /notes/{made}", "query": {"by": "{run}"}},
    ],
)
def test_an_id_that_a_ledger_recalls_is_not_undone_unseen(start, undo, now):
    world = with_folder(start(Folders), undo)
    world.kill_in = 2
    assert world.run() is None
    if now != "ours":
        world.notes = {"f1": Note({"id": "f1", "name": "theirs"}, None)} if now == "theirs" else {}
    left = world.sweep()
    assert (writes_to(world, "/notes/f1"), len(left)) == (["DELETE"] * (now == "ours"), int(now == "theirs"))


def test_set_up_is_undone_even_if_deleting_the_objects_crashes(start):
    world = with_folder(start(Folders))
    with mock.patch.object(LastLook, "take", side_effect=RuntimeError), pytest.raises(RuntimeError):
        world.run()
    assert world.notes == {}


@pytest.mark.parametrize(
    ("shown", "renamed"),
    [
        ({"name": "team-my_note-2", "text": "other"}, True),
        ({"title": "n1", "text": "mine"}, True),
        ({"name": "a colleague's", "text": "mine"}, False),
        ({"title": "n1", "text": "other"}, False),
    ],
)
def test_an_object_under_another_name_is_not_a_commands_own(shown, renamed):
    sent = namesakes.traits_of({"name": "My Note", "text": "mine"})
    assert namesakes.could_be_renamed(shown, "My Note", sent) == renamed
