"""A ledger reads back as what was written to it, wherever the writing stopped."""

import errno
import json
import os
import tempfile
from contextlib import suppress
from itertools import permutations
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.history.records import ControlState
from conformance.inventory import ledger
from conformance.inventory.claims import Claim, Held, Place, Search, Standing

pytestmark = pytest.mark.unit
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
RUN = "cfabc123"
PLACES = [("note", "m1", {}), ("memo", "m1", {}), ("note", "m1", {"shop": 2}), ("note", "mö\n", {})]
CONTROLS = [ControlState("unavailable"), ControlState("environment_down", (("environment", "a"),))]
WRITES = st.lists(
    st.one_of(
        st.tuples(st.just("claim"), st.sampled_from(PLACES), st.sampled_from([(), (1,), ("a", 2)])),
        st.tuples(st.just("release"), st.sampled_from(PLACES), st.just(())),
        st.tuples(st.sampled_from(["control_on", "control_off"]), st.sampled_from(CONTROLS), st.none()),
        st.tuples(st.just("step"), st.integers(0, 1), st.sampled_from([None, {}, {"folder": 7}])),
        st.tuples(st.just("step_undone"), st.integers(0, 1), st.none()),
    ),
    max_size=12,
)


def write(book, kind, subject, detail):
    if kind in ("claim", "release"):
        objects = {str(made): Held(made, "owner", Standing.OURS) for made in detail}
        getattr(book, kind)(Claim(*subject, ["owner"], objects))
    elif kind == "step":
        book.step(subject, detail)
    else:
        getattr(book, kind)(subject)


def model(writes):
    debts = {}
    for kind, subject, detail in writes:
        key = Place.of(*subject) if kind in ("claim", "release") else subject
        if kind in ("claim", "control_on", "step"):
            debts[key] = detail
        else:
            debts.pop(key, None)
    return debts


def read_back(path):
    pending = ledger.read(path)
    ids = {place: tuple(held.id for held in claim.remaining) for place, claim in pending.claims.items()}
    return ids | dict.fromkeys(pending.controls) | pending.steps


@seeded
@given(WRITES, st.randoms(use_true_random=True))
def test_a_kill_at_any_byte_loses_only_the_line_that_was_being_written(writes, chance):
    with tempfile.TemporaryDirectory() as directory:
        book = ledger.Ledger(Path(directory), RUN)
        ends = []
        for each in writes:
            write(book, *each)
            ends.append(book.path.stat().st_size)
        book.close(keep=True)
        size = book.path.stat().st_size
        cuts = {size, 0, *ends, *(end - 1 for end in ends), *(chance.randrange(size) for _ in range(8))}
        for cut in sorted(cuts, reverse=True):
            os.truncate(book.path, cut)
            # A line that lacks only its line break is whole.
            assert read_back(book.path) == model(writes[: sum(end - 1 <= cut for end in ends)])


@seeded
@given(WRITES, st.lists(st.none() | st.integers(0, 9), min_size=12, max_size=12))
def test_a_disk_that_is_full_now_and_then_loses_no_other_line_and_no_debt_silently(writes, rooms):
    real_write = os.write

    def limited(file, content):
        nonlocal room
        if room == 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        written = real_write(file, content[:room])
        room = room and room - written
        return written

    with tempfile.TemporaryDirectory() as directory:
        book, kept = ledger.Ledger(Path(directory), RUN), []
        for each, room in zip(writes, rooms, strict=False):
            fits, raised = room is None, True
            with mock.patch("os.write", limited), suppress(OSError):
                write(book, *each)
                raised = False
            assert raised == (not fits and each[0] in ("claim", "control_on", "step"))
            kept += [each] * fits
        book.close(keep=True)
        assert read_back(book.path) == model(kept)


def test_an_id_from_a_ledger_is_not_known_to_be_ours(tmp_path):
    objects = {each.name: Held(each.name, "peer", each, marked=each.value > 2) for each in Standing}
    book = ledger.Ledger(tmp_path, RUN)
    book.claim(Claim("note", "m1", {}, ["peer"], objects, open_creates=1, unfound=True, strangers={"9"}))
    book.close(keep=True)
    [claim] = ledger.read(book.path).claims.values()
    assert [(held.id, held.standing, held.marked) for held in claim.objects.values()] == [
        ("OURS", Standing.FORMER, False),
        ("REPORTED", Standing.FORMER, False),
        ("LISTED", Standing.FORMER, True),
        ("FORMER", Standing.FORMER, True),
    ]
    assert (claim.search, claim.unfound, claim.strangers) == (Search.DUE, True, {"9"})


@pytest.mark.parametrize("places", list(permutations(PLACES[:3], 2)))
@pytest.mark.parametrize("gone", [0, 1, 2])
def test_format_1_keeps_all_places_of_a_marker_until_each_has_gone(tmp_path, places, gone):
    lines = [{"format": 1, "run": RUN, "base_url": "http://127.0.0.1:9", "resources": {}}]
    for ids in ([], [[5, "owner"]]):
        lines += [
            {"object": marker, "resource": resource, "callers": ["owner"], "parents": parents, "ids": ids}
            for resource, marker, parents in places
        ]
    path = tmp_path / f"{RUN}.0.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines + [{"gone": "m1"}] * gone))
    assert read_back(path) == {Place.of(*place): (5,) for place in places if gone < 2}
    assert all(claim.search for claim in ledger.read(path).claims.values())


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "later.jsonl").write_text(json.dumps({"format": ledger.FORMAT + 1}))
    with pytest.raises(ValueError, match="later release"):
        ledger.read(tmp_path / "later.jsonl")


def test_only_the_ledgers_of_ended_processes_are_taken_over(tmp_path):
    ended, living = ledger.Ledger(tmp_path, RUN), ledger.Ledger(tmp_path, RUN)
    ended.close(keep=True)
    with ledger.of_run(tmp_path, RUN) as (pending, alive):
        assert ([each.path for each in pending], alive) == ([ended.path], True)
    living.close(keep=False)


def test_a_ledger_that_goes_while_the_directory_is_read_is_passed_over(tmp_path):
    with mock.patch.object(Path, "glob", lambda *_: [tmp_path / f"{RUN}.0.jsonl"]):
        assert list(ledger.read_all(tmp_path)) == []
        with ledger.of_run(tmp_path, RUN) as found:
            assert found == ([], False)
