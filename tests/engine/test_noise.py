"""Noise, load, lag and expiry change no verdict, and hide no fault."""

import itertools
import json
import sys
import threading
import time
from collections import Counter

import pytest

from tests import noise
from tests.benchmarks.noise import behind, is_caught
from tests.mocks import TARGET, TOKEN, Notes, notes
from tests.support import having

PROXY = (sys.executable, noise.__file__, "--seed=1")
KEYED = TARGET.replace('"ietf"', '{ extends = "ietf", errors.key = "body.error" }')
PATIENT = KEYED.replace("settle = 0.5, list = 0.3", "settle = 20, list = 20")
REPEAT = {"only": ["idempotency.repeat"], "depth": "quick"}


def hang_up(handler):
    handler.close_connection = True
    return True


def lose_answer(handler):
    with handler.server.lock:
        handler.dispatch()
    return hang_up(handler)


BLIPS = {
    "502": lambda handler: handler.reply(502, b"<html>"),
    "500": lambda handler: handler.reply(500, b"<html>"),
    "drop": hang_up,
    "lose": lose_answer,
}


@pytest.mark.parametrize("contract", ["apinizer", "alibaba"])
def test_a_correct_server_passes_behind_a_bad_network(contract):
    report, left = behind(PROXY, 0.01, 1, f"--contract={contract}", depth="quick")
    assert (report.verdict, having(report, "warn"), left) == ("pass", set(), 0)
    assert (
        report.conditions.resent + report.conditions.redrawn
        >= sum(report.conditions.disturbances.values()) / 4
        > 0
    )


@pytest.mark.parametrize("name", ["bad_token_500", "api_disabled_is_503", "key_check_then_act"])
def test_a_fault_is_caught_behind_a_bad_network(name):
    assert is_caught(PROXY, name)


@pytest.mark.parametrize("blip", BLIPS)
def test_no_single_blip_changes_the_verdict(tmp_path, blip):
    """Each request of a run is disturbed in turn: those of the preflight and the clean-up too."""
    for unlucky in itertools.count():
        turns = itertools.count()

        class Handler(Notes):
            def intercept(self, turns=turns, unlucky=unlucky):
                return next(turns) == unlucky and BLIPS[blip](self)

        with notes(Handler) as server:
            report = server.judge(tmp_path, PATIENT, **REPEAT)
        assert (unlucky, report.verdict, server.notes) == (unlucky, "pass", {})
        if not report.conditions.disturbances:
            break
    assert unlucky > 12


def test_interim_responses_do_not_hide_what_became_of_a_lost_request(tmp_path):
    class Handler(Notes):
        def intercept(self):
            self.wfile.write(b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n")

    with notes(Handler) as server:
        assert server.judge(tmp_path, PATIENT, only=["retry.lost_response"]).verdict == "pass"


def test_a_set_up_and_its_undo_sit_out_an_outage(tmp_path):
    tries = Counter()

    class Handler(Notes):
        def intercept(self):
            tries[self.command] += self.route.startswith("/spaces/")
            down = tries[self.command] <= (2 if self.command == "PUT" else 5)
            return self.route.startswith("/spaces/") and self.reply(502 if down else 200, {})

    with notes(Handler) as server:
        step = '[[setup]]\nrequest = "PUT /spaces/{run}"\nundo = "DELETE /spaces/{run}"'
        assert (server.judge(tmp_path, PATIENT + step, **REPEAT).verdict, tries["DELETE"]) == ("pass", 6)


def test_an_outage_in_mid_run_is_sat_out(tmp_path):
    turns = itertools.count()

    class Handler(Notes):
        def intercept(self):
            return 20 <= next(turns) < 45 and self.reply(503, b"<html>")

    with notes(Handler) as server:
        report = server.judge(tmp_path, PATIENT, only=["idempotency.repeat", "errors.bad_token"])
    assert (report.verdict, server.notes, report.conditions.disturbances) == ("pass", {}, {"503": 25})


def judge_staged_outage(tmp_path, status, is_bare):
    """The contract knows an outage by its status alone. `is_bare` is given each request's number in it."""
    turns, switch = itertools.count(), threading.Event()

    class Handler(Notes):
        def intercept(self):
            if self.route.startswith("/ops/"):
                (switch.set if self.route == "/ops/on" else switch.clear)()
                return self.reply(200, {})
            return switch.is_set() and self.reply(
                status, b"<html>" if is_bare(next(turns)) else {"error": "down"}
            )

    target = PATIENT.replace("errors.key", f"refusals.unavailable.status = {status}, errors.key")
    target += '[controls.unavailable]\non = "POST /ops/on"\noff = "POST /ops/off"'
    with notes(Handler) as server:
        return server.judge(tmp_path, target, only=["retry.outage", "errors.envelope"], depth="quick")


@pytest.mark.parametrize("status", [500, 503])
@pytest.mark.parametrize("unlucky", [0, 1, 3])
def test_a_blip_during_a_staged_outage_is_not_taken_for_its_refusal(tmp_path, status, unlucky):
    report = judge_staged_outage(tmp_path, status, lambda turn: turn == unlucky)
    assert (report.verdict, having(report, "warn")) == ("pass", set())


@pytest.mark.parametrize("status", [500, 503])
def test_an_outage_that_always_lacks_the_envelope_fails(tmp_path, status):
    report = judge_staged_outage(tmp_path, status, lambda _: True)
    assert (having(report, "fail"), having(report, "pass")) == ({"errors.envelope"}, {"retry.outage"})


@pytest.mark.parametrize(("status", "every"), [(502, 1), (503, 1), (500, 2), (504, 2)])
def test_an_error_that_follows_the_probe_counts(tmp_path, status, every):
    turns = itertools.count()

    class Handler(Notes):
        def intercept(self):
            # Each try of an example begins with the error, which may then pass when it is sent again.
            bare = "Authorization" not in self.headers
            return bare and next(turns) % every == 0 and self.reply(status, b"<html>")

    with notes(Handler) as server:
        report = server.judge(tmp_path, KEYED, only=["errors.bad_token"], concurrency=1)
    assert having(report, "fail") == {"errors.bad_token"}


@pytest.mark.parametrize("effect", ["doubled", "leaked"])
def test_what_no_network_causes_counts_at_first_sight(tmp_path, effect):
    repeats = itertools.count()

    class Handler(Notes):
        def intercept(self):
            if self.headers.get("Idempotency-Key") not in self.server.keys or next(repeats):
                return False
            if effect == "doubled":
                self.server.notes["twin"] = json.loads(self.content) | {"id": "twin"}
            return self.reply(502 if effect == "doubled" else 500, {"seen": TOKEN * (effect == "leaked")})

    with notes(Handler) as server:
        report = server.judge(tmp_path, KEYED, only=["idempotency.repeat", "errors.no_leak"], concurrency=1)
    assert having(report, "fail", "warn") == {
        "idempotency.repeat" if effect == "doubled" else "errors.no_leak"
    }


def one_writer(status, *, same_key_only=False, then=lambda handler: None):
    """A create holds a lock for a while, and another that arrives meanwhile gets the status."""
    writing, guard = Counter(), threading.Lock()

    class Handler(Notes):
        def intercept(self):
            if self.command != "POST":
                return False
            lock = self.headers.get("Idempotency-Key") if same_key_only else None
            with guard:
                busy, writing[lock] = writing[lock], 1
            if busy:
                then(self)
                return self.reply(status, b"<html>")
            time.sleep(0.03)
            with self.server.lock:
                answer = self.dispatch()
            writing[lock] = 0
            return self.reply(*answer)

    return Handler


RACES = {"only": ["idempotency.race", "idempotency.repeat", "retry.contention", "errors.envelope"]}


@pytest.mark.parametrize(("status", "same_key_only"), [(500, False), (503, False), (503, True)])
def test_errors_that_come_of_overlapping_are_a_warning(tmp_path, status, same_key_only):
    with notes(one_writer(status, same_key_only=same_key_only)) as server:
        report = server.judge(tmp_path, PATIENT, **RACES)
    assert (report.verdict, having(report, "warn"), server.notes) == ("pass", {"retry.contention"}, {})


def test_an_example_that_a_conflict_kept_from_starting_is_tried_alone(tmp_path):
    writing = threading.Lock()

    class Handler(Notes):
        def intercept(self):
            if self.command != "POST":
                return False
            if not writing.acquire(blocking=False):
                return self.reply(409, {"error": "conflict"})
            time.sleep(0.05)
            writing.release()
            return False

        def dispatch(self):
            return super().dispatch() if self.authorized() else (404, {"error": "absent"})

    target = PATIENT.replace('extends = "ietf"', 'areas = ["masking"]').replace(
        "[resources.note]", "outsider = {}\n[resources.note]"
    )
    with notes(Handler) as server:
        report = server.judge(tmp_path, target, only=["masking.preconditions"], depth="quick")
    assert (report.verdict, server.notes) == ("pass", {})


def test_a_crash_that_only_the_losers_of_one_key_get_is_a_violation(tmp_path):
    with notes(one_writer(500, same_key_only=True)) as server:
        assert having(server.judge(tmp_path, PATIENT, only=["idempotency.race"]), "fail") == {
            "idempotency.race"
        }


def test_contention_excuses_no_doubled_effect(tmp_path):
    def store(handler):
        note = json.loads(handler.content) | {"id": str(time.monotonic_ns())}
        with handler.server.lock:
            handler.server.notes[note["id"]] = note

    with notes(one_writer(503, same_key_only=True, then=store)) as server:
        report = server.judge(tmp_path, PATIENT, only=["idempotency.race"])
    assert (having(report, "fail"), server.notes) == ({"idempotency.race"}, {})


def test_a_race_that_was_throttled_is_run_again(tmp_path):
    """Only the second copy to arrive would make a twin, and at first that one is throttled."""
    copies, first = Counter(), []

    class Handler(Notes):
        def create(self):
            key = self.headers["Idempotency-Key"]
            copies[key] += 1
            if copies[key] == 2:
                first.append(key)
                if len(first) == 1:
                    return 429, {}
                del self.server.keys[key]
            return super().create()

    with notes(Handler) as server:
        report = server.judge(tmp_path, only=["idempotency.race"], depth="quick", concurrency=1)
    assert (report.verdict, report.conditions.redrawn > 0) == ("fail", True)


@pytest.mark.parametrize(
    ("setting", "option", "ceiling"), [(3, None, 3), (3, 2, 2), (2, 5, 2), (40, None, 40)]
)
def test_the_lower_ceiling_holds(tmp_path, setting, option, ceiling):
    inside, crowds = set(), []

    class Handler(Notes):
        def intercept(self):
            inside.add(self)
            crowds.append(len(inside))
            time.sleep(0.005)
            inside.remove(self)

    with notes(Handler) as server:
        text = f"{TARGET}[limits]\nconcurrency = {setting}"
        report = server.judge(tmp_path, text, only=["idempotency.repeat"], concurrency=option)
    assert (report.verdict, report.conditions.ceiling, max(crowds) <= ceiling) == ("pass", ceiling, True)


def test_a_deadline_ends_the_run_cleanly(tmp_path):
    with notes() as server:
        report = server.judge(tmp_path, f"{TARGET}[limits]\nseconds = 1\nrate = 40", depth="deep")
    assert (report.verdict, report.problems, server.notes) == (
        "incomplete",
        ["the run reached limits.seconds (1)"],
        {},
    )


@pytest.mark.parametrize("listed", [True, False])
def test_a_deadline_leaves_nothing_that_reads_had_yet_to_show(tmp_path, listed):
    born = {}

    class Handler(Notes):
        def create(self):
            status, note = super().create()
            born.setdefault(note.get("id"), time.monotonic())
            return status, note

        def dispatch(self):
            status, body = super().dispatch()
            young = {note for note, at in born.items() if time.monotonic() - at < 3}
            if self.command != "GET" or status != 200:
                return status, body
            if "items" in body:
                return 200, {"items": [note for note in body["items"] if note["id"] not in young]}
            return (404, {"error": "absent"}) if body["id"] in young else (status, body)

    lines = [line for line in PATIENT.splitlines() if listed or not line.startswith("list")]
    with notes(Handler) as server:
        report = server.judge(tmp_path, "\n".join([*lines, "[limits]", "seconds = 1"]))
    assert (report.verdict, report.leftovers, server.notes) == ("incomplete", [], {})


def trailing(readings):
    """So many of the reads and lists that come first after a create do not show it."""
    missed = Counter()

    class Handler(Notes):
        def dispatch(self):
            status, body = super().dispatch()
            if self.command != "GET" or status != 200:
                return status, body
            missed[self.path] += 1
            if missed[self.path] > readings:
                return status, body
            return (200, {"items": []}) if "items" in body else (404, {"error": "absent"})

    return Handler


@pytest.mark.parametrize(("promise", "failed"), [("false", set()), ("true", {"retry.fresh_reads"})])
def test_reads_may_trail_unless_the_contract_says_otherwise(tmp_path, promise, failed):
    text = KEYED.replace('extends = "ietf"', f'extends = "ietf", fresh_reads = {promise}')
    with notes(trailing(1)) as server:
        only = ["retry.fresh_reads", "idempotency.after_delete", "errors.bad_token"]
        report = server.judge(tmp_path, text, only=only, depth="quick")
    assert (having(report, "fail", "inconclusive"), server.notes) == (failed, {})


def test_a_write_that_never_shows_is_a_violation(tmp_path):
    class Handler(Notes):
        def create(self):
            repeated = self.headers["Idempotency-Key"] in self.server.keys
            status, note = super().create()
            self.server.notes.pop(note["id"] * repeated, None)
            return status, note

    with notes(Handler) as server:
        assert server.judge(tmp_path, **REPEAT).verdict == "fail"


def test_one_lost_create_is_not_made_up_for_by_other_examples(tmp_path):
    creates = itertools.count()

    class Handler(Notes):
        def create(self):
            status, note = super().create()
            if next(creates) == 2:
                del self.server.notes[note["id"]]
            return status, note

    with notes(Handler) as server:
        report = server.judge(
            tmp_path, only=["idempotency.repeat", "idempotency.many_keys", "retry.sequence"], concurrency=1
        )
    assert report.verdict == "fail"


@pytest.mark.parametrize(
    ("status", "for_garbage"), [(401, 401), (403, 403), (404, 404), (403, 401), (404, 401)]
)
@pytest.mark.parametrize("renewable", [True, False])
def test_a_token_that_expires_is_renewed_or_named(tmp_path, status, for_garbage, renewable):
    token, turns = tmp_path / "token", itertools.count()
    token.write_text(TOKEN)

    class Handler(Notes):
        def dispatch(self):
            if next(turns) == 25:
                token.write_text(TOKEN[::-1])
            expired = self.headers.get("Authorization") == f"Bearer {TOKEN}"
            return (
                super().dispatch()
                if self.authorized()
                else (status if expired else for_garbage, {"error": "who"})
            )

        def authorized(self):
            return self.headers.get("Authorization") == f"Bearer {token.read_text()}"

    command = json.dumps([sys.executable, "-c", "print(open('token').read())"])
    text = KEYED.replace('bearer = "${TOKEN}"', f"command = {command}") if renewable else KEYED
    with notes(Handler) as server:
        report = server.judge(tmp_path, text, only=["idempotency.repeat", "errors.stable_key"])
    assert (report.verdict, having(report, "fail")) == ("pass" if renewable else "incomplete", set())
    assert any("credentials of the owner" in problem for problem in report.problems) != renewable
    assert len(server.notes) == 0 if renewable else len(report.leftovers) >= len(server.notes)


def test_a_token_that_expires_as_a_race_begins_is_renewed(tmp_path):
    token, races = tmp_path / "token", Counter()
    token.write_text(TOKEN)

    class Handler(Notes):
        def dispatch(self):
            if key := self.headers.get("Idempotency-Key"):
                races[key] += 1
                if races[key] == 1 and len(races) in (4, 8):
                    token.write_text(f"{TOKEN}{len(races)}")
            return super().dispatch() if self.authorized() else (404, {"error": "who"})

        def authorized(self):
            return self.headers.get("Authorization") == f"Bearer {token.read_text()}"

    command = json.dumps([sys.executable, "-c", "import time; time.sleep(0.6); print(open('token').read())"])
    text = KEYED.replace('bearer = "${TOKEN}"', f"command = {command}")
    with notes(Handler) as server:
        report = server.judge(tmp_path, text, only=["idempotency.race"], concurrency=1)
    assert (report.verdict, server.notes, token.read_text()) == ("pass", {}, f"{TOKEN}8")
