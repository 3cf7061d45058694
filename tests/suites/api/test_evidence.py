"""A pass needs evidence that the thing was really tried."""

import itertools
import socket
import threading
import uuid
from contextlib import suppress

import pytest

from conformance.authoring.evidence import Evidence
from conformance.authoring.requirements import requirement
from conformance.engine.runner import Runner
from conformance.options import Options
from conformance.spec import loading
from conformance.spec.areas import PROMISED_AREAS
from conformance.suites.catalogue import catalogue
from conformance.suites.standard import standard_plan
from conformance.transport.proxy import FORWARD, Handling, Proxy, Reply
from tests.mocks import TARGET, TOKEN, Notes, notes
from tests.support import carried_out, having, served

CATALOGUE = catalogue()
# These only succeed or fail: no request can tell a restart or a moved clock from none.
TAKEN_ON_TRUST = {"idempotency.restart", "idempotency.retention"}


@pytest.mark.unit
def test_every_requirement_states_its_evidence():
    assert [name for name, each in CATALOGUE.items() if not (each.evidence and each.rests_on)] == []


def test_the_engine_withholds_a_pass_that_lacks_its_evidence(tmp_path):
    own = requirement("house.unproven", evidence=[Evidence("pigs fly", lambda api: False)])(lambda api: None)
    with notes() as server:
        source = loading.read(server.write_target(tmp_path), server.variables)
        report = carried_out(standard_plan(source, Options(only=["house"], ledger_dir=str(tmp_path)), [own]))
    assert (report.verdict, report.results[0].reason) == ("incomplete", "nothing shows that pigs fly")


def behind(server, decide, change=None, **options):
    """The whole catalogue, on a correct server behind a proxy."""

    def through(document):
        document.update(base_url=proxy.url, timeouts={"settle": 0.3, "list": 0.2, "ready": 1})
        if change:
            change(document)

    with Proxy(server.url, decide) as proxy:
        return server.judge(through, **{"depth": "quick"} | options)


@pytest.fixture
def late(monkeypatch):
    """Says whether the preflight is over."""
    began, start = threading.Event(), Runner.start

    def noting(*arguments):
        began.set()
        start(*arguments)

    monkeypatch.setattr(Runner, "start", noting)
    return began.is_set


def without_id_selector(document):
    for resource in document["resources"].values():
        del resource["id"]


ANSWERS = {"all 404": Reply(404), "all 401": Reply(401), "an empty 200": Reply(200), "all 502": Reply(502)}


@pytest.mark.parametrize("change", [None, without_id_selector], ids=["by id", "by name"])
@pytest.mark.parametrize("name", ANSWERS)
@pytest.mark.parametrize("contract", ["apinizer", "alibaba"])
def test_a_server_that_answers_everything_alike_passes_nothing(contract, name, change):
    with served(f"--contract={contract}") as server:
        report = behind(server, lambda _: Handling(answer=ANSWERS[name]), change)
    assert (report.verdict, having(report, "pass")) == ("incomplete", set())


@pytest.mark.parametrize("name", ANSWERS)
def test_nothing_about_objects_passes_when_that_begins_after_the_preflight(reference, late, name):
    report = behind(reference, lambda _: Handling(answer=ANSWERS[name]) if late() else FORWARD)
    # A 404 or a 401 is a refusal, and some promises are only about what refusals look like.
    about_refusals = {name for name in CATALOGUE if name.startswith("errors.")} | {"retry.final_refusal"}
    assert report.verdict != "pass"
    assert having(report, "pass") <= (about_refusals if ANSWERS[name].status in (401, 404) else set())


@pytest.mark.parametrize("dies", ["at the start", "after the preflight"])
@pytest.mark.parametrize("status", [401, 403, 404])
@pytest.mark.parametrize("caller", ["owner", "peer", "reader", "outsider"])
def test_nothing_passes_that_needs_a_caller_whose_credentials_are_dead(reference, late, caller, status, dies):
    alive = {
        reference.headers(name)["Authorization"] for name in reference.document["callers"] if name != caller
    }
    dead = reference.headers(caller)["Authorization"]
    refusal = Reply(
        status, (("content-type", "application/json"),), b'{"errorKey": "notFound", "message": "no"}'
    )

    def decide(arrival):
        given, is_late = (
            arrival.exchange.request_headers.get("authorization"),
            dies == "at the start" or late(),
        )
        rejected = (
            is_late if given == dead else given not in alive and not arrival.target.startswith("/controls")
        )
        return Handling(answer=refusal) if rejected else FORWARD

    needing = [
        name
        for name, each in CATALOGUE.items()
        if each.area in PROMISED_AREAS
        and any(need.relies_on == caller.replace("owner", "read") for need in each.needs)
    ]
    report = behind(reference, decide, only=[name for name in needing if not CATALOGUE[name].controls])
    assert (report.verdict != "pass", having(report, "pass") - {"access.not_found"}) == (True, set())


def test_controls_that_do_nothing_pass_nothing(reference):
    controlled = [name for name, each in CATALOGUE.items() if each.controls] + ["errors.under_controls"]
    report = behind(
        reference,
        lambda arrival: Handling(answer=Reply(200)) if arrival.target.startswith("/controls") else FORWARD,
        only=controlled,
    )
    # On a busy machine a repeat can overlap an ordinary create, which is all that slow writes are for.
    assert having(report, "pass") - {"idempotency.in_flight"} == TAKEN_ON_TRUST


PROOF = TARGET.replace('"ietf"', '{ areas = ["masking"] }').replace(
    "[resources.note]", 'outsider = { bearer = "${OTHER}"PROOF }\n[resources.note]'
)


class Discreet(Notes):
    """Strangers and outsiders are both told 404 about everything, but only an outsider has a name."""

    def dispatch(self):
        if self.route == "/whoami" and self.headers.get("Authorization") == "Bearer other-token":
            return 200, {}
        return super().dispatch() if self.authorized() else (404, {"error": "absent"})


@pytest.mark.parametrize(
    ("token", "proof", "verdict"),
    [("other-token", True, "pass"), ("mistyped", True, "incomplete"), ("other-token", False, "incomplete")],
)
def test_a_declared_proof(tmp_path, token, proof, verdict):
    text = PROOF.replace("${OTHER}", token).replace("PROOF", ', proof = "GET /whoami"' * proof)
    with notes(Discreet) as server:
        report = server.judge(tmp_path, text, only=["masking.read"])
    assert (report.verdict, "proof" in report.results[0].reason) == (verdict, verdict != "pass")


@pytest.mark.parametrize("unlucky", range(4))
def test_a_burst_of_noise_on_a_forged_request_voids_no_proof(tmp_path, unlucky):
    turns = itertools.count()

    class Handler(Notes):
        def dispatch(self):
            if self.headers.get("Authorization") == "Bearer other-token":
                return 404, {"error": "absent"}
            return super().dispatch()

        def intercept(self):
            forged = not self.authorized() and self.headers.get("Authorization") != "Bearer other-token"
            return forged and unlucky <= next(turns) < unlucky + 3 and self.reply(502, b"<html>")

    text = PROOF.replace("${OTHER}", "other-token").replace("PROOF", "")
    with notes(Handler) as server:
        assert server.judge(tmp_path, text, only=["masking.read"], depth="quick").verdict == "pass"


CHALLENGED = f"""
import httpx

class Waiting(httpx.Auth):
    def auth_flow(self, request):
        if (yield request).status_code == 401:
            request.headers["Authorization"] = "Bearer {TOKEN}"
            yield request
"""


class IgnoresKeys(Notes):
    def create(self):
        del self.headers["Idempotency-Key"]
        return super().create()


@pytest.mark.parametrize(("handler", "verdict"), [(Notes, "pass"), (IgnoresKeys, "fail")])
def test_the_request_that_is_lost_is_the_authenticated_one(tmp_path, handler, verdict):
    (tmp_path / "auth.py").write_text(CHALLENGED)
    text = TARGET.replace('bearer = "${TOKEN}"', 'auth = "auth.py:Waiting"')
    with notes(handler) as server:
        assert server.judge(tmp_path, text, only=["retry.lost_response"]).verdict == verdict


def test_a_lost_request_that_never_takes_effect_proves_nothing(tmp_path):
    class RefusesTheFirstCopy(Notes):
        def intercept(self):
            tried = vars(self.server).setdefault("tried", set())
            key = self.headers.get("Idempotency-Key")
            with self.server.lock:
                first = key not in tried
                tried.add(key)
            return self.command == "POST" and first and len(tried) > 3 and self.reply(409, {})

    with notes(RefusesTheFirstCopy) as server:
        report = server.judge(tmp_path, only=["retry.lost_response"])
    assert (report.verdict, "took effect" in report.results[0].reason) == ("incomplete", True)


def test_a_racer_that_gets_a_502_is_counted_all_the_same(tmp_path):
    class TwinBehindA502(Notes):
        def create(self):
            repeated = self.headers["Idempotency-Key"] in self.server.keys
            status, note = super().create()
            if repeated:
                twin = note | {"id": uuid.uuid4().hex}
                self.server.notes[twin["id"]] = twin
            return (502, {}) if repeated else (status, note)

    with notes(TwinBehindA502) as server:
        report = server.judge(tmp_path, only=["idempotency.race"])
    assert (report.verdict, "objects" in report.results[0].finding.summary, server.notes) == (
        "fail",
        True,
        {},
    )


class Restarts(Notes):
    """After a 202 it is away for a few requests, if at all."""

    away = 0

    def intercept(self):
        if self.route == "/restart":
            self.server.away = self.away
            return self.reply(202, {})
        with self.server.lock:
            self.server.away = max(0, (away := getattr(self.server, "away", 0)) - 1)
        return away and self.reply(503, {})


@pytest.mark.parametrize(("away", "outcome"), [(20, "pass"), (0, "inconclusive")])
def test_after_a_202_the_target_must_be_seen_to_go_down(tmp_path, away, outcome):
    with notes(type("Handler", (Restarts,), {"away": away})) as server:
        report = server.judge(
            tmp_path, TARGET + '[controls]\nrestart = "POST /restart"', only=["idempotency.restart"]
        )
    assert report.results[0].outcome == outcome


def test_a_restart_elsewhere_that_hangs_up_is_no_evidence(tmp_path):
    with notes() as server, socket.create_server(("127.0.0.1", 0)) as rude:

        def hang_up():
            with suppress(OSError):
                while True:
                    rude.accept()[0].close()

        threading.Thread(target=hang_up, daemon=True).start()
        control = f'[controls]\nrestart = "POST http://127.0.0.1:{rude.getsockname()[1]}/restart"'
        assert server.judge(tmp_path, TARGET + control, only=["idempotency.restart"]).verdict == "incomplete"


class CrashesOnBadInput(Notes):
    def dispatch(self):
        status, body = super().dispatch()
        self.crashed = status == self.crashes_on
        return (500, {}) if self.crashed else (status, body)

    def handle_one_request(self):
        super().handle_one_request()
        if getattr(self, "crashed", False):
            # As some servers do, it hangs up only after the next request has been sent.
            self.rfile.read(1)
            self.close_connection = True


@pytest.mark.parametrize(("status", "broken"), [(401, "errors.bad_token"), (400, "errors.bad_request")])
def test_a_probe_that_crashes_the_server_fails_although_errors_are_not_promised(tmp_path, status, broken):
    with notes(type("Handler", (CrashesOnBadInput,), {"crashes_on": status})) as server:
        report = server.judge(tmp_path, TARGET.replace('"ietf"', '{ areas = ["retry"] }'))
        assert (report.verdict, having(report, "fail")) == ("fail", {broken})
        skipped = TARGET.replace('"ietf"', '{ areas = ["retry"] }') + '[skip]\nerrors = "known"'
        assert having(server.judge(tmp_path, skipped), "fail") == set()


def test_one_server_error_is_not_charged(tmp_path):
    crashes = iter([True])

    class Once(Notes):
        def dispatch(self):
            status, body = super().dispatch()
            return (500, {}) if status == 400 and next(crashes, False) else (status, body)

    with notes(Once) as server:
        report = server.judge(tmp_path, TARGET.replace('"ietf"', '{ areas = ["retry"] }'))
    assert (next(crashes, None), having(report, "fail")) == (None, set())


def test_an_outage_of_the_probes_operation_alone_is_not_charged(tmp_path):
    probed = []

    class WritesGoDown(Notes):
        def dispatch(self):
            status, body = (503, {}) if probed and self.command == "POST" else super().dispatch()
            probed.extend([status] * (status == 400))
            return (503, {}) if status == 400 else (status, body)

    with notes(WritesGoDown) as server:
        report = server.judge(tmp_path, only=["retry", "errors.bad_request"], depth="quick")
    assert (bool(probed), report.verdict, having(report, "fail")) == (True, "incomplete", set())


def test_two_server_errors_are_not_taken_for_masking(tmp_path):
    class CrashesForOutsiders(Discreet):
        def dispatch(self):
            outsider = self.headers.get("Authorization") == "Bearer other-token"
            return (500, {}) if outsider and self.route.startswith("/notes/") else super().dispatch()

    text = PROOF.replace("${OTHER}", "other-token").replace("PROOF", ', proof = "GET /whoami"')
    with notes(CrashesForOutsiders) as server:
        report = server.judge(tmp_path, text, only=["masking.read", "access.not_found"], depth="quick")
    assert (report.verdict, "access.not_found" in having(report, "fail")) == ("fail", True)
