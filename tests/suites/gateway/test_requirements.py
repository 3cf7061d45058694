import ssl
import time

import pytest
import trustme

from conformance.suites.catalogue import catalogue
from conformance.suites.gateway.blame import AT_FAULT
from tests.suites.gateway import mock
from tests.support import having, served

AREA = {name for name in catalogue() if name.startswith("gateway.")}


def result(report, name):
    return next(each for each in report.results if each.id == name)


def test_every_requirement_has_a_fault():
    assert set(mock.FAULTS) == AREA


def test_a_gateway_that_differs_legally_passes(through):
    report = through(mock.Gateway, "gateway")
    assert (report.verdict, having(report, "pass")) == ("pass", AREA)
    notes = "; ".join(result(report, "gateway.post_once").notes)
    assert "a stall of 0.1 s was tried, and the gateway waited it out" in notes
    assert "24 shapes of request lost their answer, 12 on a reused connection" in notes


def test_the_replicas_of_the_origin_are_not_sought_behind_the_gateway(through):
    report = through(mock.Gateway, "idempotency.repeat", "versions.stale")
    assert (report.verdict, report.problems) == ("pass", [])


@pytest.mark.parametrize(
    ("name", "fault"), [(name, each) for name in mock.FAULTS for each in mock.FAULTS[name]]
)
def test_a_fault_breaks_its_requirement_and_shows_both_sides(through, name, fault):
    (found,) = through(mock.FAULTS[name][fault], name).results
    assert found.outcome == ("fail" if catalogue()[name].level == "must" else "warn"), found.reason
    assert {exchange.side for exchange in found.finding.exchanges} == {"caller", "origin"}


def test_a_stall_above_the_timeout_shows_a_resend(through):
    class ResendsLate(mock.Gateway):
        timeout = 2

        def attempt(self, request):
            started = time.monotonic()
            response = self.forward(request)
            timed_out = response is None and time.monotonic() - started >= self.timeout
            return self.forward(request) if timed_out else response

    (found,) = through(ResendsLate, "gateway.post_once", stall=10).results
    assert "arrived 2 times when the origin held its answer back" in found.finding.summary


def test_a_request_that_never_arrived_proves_nothing(through):
    class LosesPosts(mock.Gateway):
        def forward(self, request):
            return None if request.method == "POST" else super().forward(request)

    report = through(LosesPosts, "gateway.refusal_once", "gateway.key")
    assert report.verdict == "incomplete"
    assert all("never reached the origin" in each.reason for each in report.results)


def test_a_method_that_the_gateway_declines_is_noted(through):
    class NoPatch(mock.Gateway):
        def handle(self, request):
            return self.own_error(405) if request.method == "PATCH" else super().handle(request)

    report = through(NoPatch, "gateway.refusal_once", "gateway.key")
    assert report.verdict == "pass"
    assert "declines some or all PATCH" in result(report, "gateway.refusal_once").notes[0]


def test_an_ejected_origin_is_waited_for_and_fails_no_must(through):
    class Pool(mock.Ejecting, mock.HtmlErrors):
        pass

    report = through(Pool, "retry.outage", "errors.envelope", "gateway.own_errors")
    assert (report.verdict, having(report, "warn")) == ("pass", {"gateway.own_errors"})
    assert "ejected the origin" in result(report, "gateway.own_errors").notes[0]


def test_an_origin_that_is_never_taken_back_leaves_the_run_incomplete(through):
    class Unforgiving(mock.Ejecting):
        seconds = 1000

    report = through(Unforgiving, "gateway.post_once", recovery=0.2)
    assert (report.verdict, having(report, "pass")) == ("incomplete", set())
    assert "raise --recovery" in report.problems[0]


def test_an_ordinary_failure_is_laid_at_the_gateway_with_both_sides(through):
    drops = mock.changing_requests(lambda request: mock.without(request, "if-match"))
    report = through(drops, "versions.stale", "gateway.precondition")
    stale = result(report, "versions.stale")
    assert (stale.outcome, stale.follows, stale.notes[-1]) == ("fail", "gateway.precondition", AT_FAULT)
    puts = [exchange for exchange in stale.finding.exchanges if exchange.method == "PUT"]
    assert {put.side for put in puts} == {"caller", "origin"}
    assert {put.side for put in puts if "if-match" in put.request_headers} == {"caller"}


def test_what_the_origin_itself_breaks_is_not_the_gateways_fault(through):
    with served("--fault=if_match_ignored") as origin:
        stale = result(through(mock.Gateway, "versions.stale", origin=origin), "versions.stale")
    assert stale.outcome == "inconclusive"
    assert "without the gateway too" in stale.reason


def test_a_prefix_that_reaches_the_origin_over_https(through, tmp_path):
    class KeepsPrefix(mock.Guarded):
        strips_prefix = False

    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    settings = {"headers": [f"X-Gateway-Key: {mock.Guarded.key}"], "ca": str(tmp_path / "ca.pem")}
    report = through(KeepsPrefix, "access.license", "gateway.key", prefix="/api/", tls=tls, **settings)
    assert having(report, "pass") == {"access.license", "gateway.key"}


def test_a_signed_host_must_arrive(through):
    with served("--contract=alibaba", "--signature=v3") as origin:
        report = through(mock.Gateway, "gateway.credentials", "gateway.key", origin=origin)
    assert having(report, "pass") == {"gateway.key"}
    assert "signed header Host" in result(report, "gateway.credentials").finding.summary


class Misdirected(mock.Gateway):
    def forward(self, request):
        return None


@pytest.mark.parametrize(
    ("kind", "advice"), [(mock.Guarded, "--header"), (Misdirected, "make it forward to")]
)
def test_a_gateway_that_does_not_forward_is_told_so(through, kind, advice):
    report = through(kind, recovery=0.1)
    assert (report.verdict, report.objects) == ("incomplete", 0)
    assert advice in report.problems[0]
