"""The history only grows, evidence is a view of it, and each response has one of three outcomes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.history.delivery import Delivery, Mishap
from conformance.history.messages import Exchange
from conformance.history.outcomes import outcome_of
from conformance.history.records import Actor, History, Purpose, Record, RequestOutcome
from conformance.spec import loading
from conformance.spec.effects import Effect
from tests.inventory.world import Traits

pytestmark = pytest.mark.unit
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
ACCEPTED, REFUSED, UNKNOWN = RequestOutcome

RECORDS = st.builds(
    Record, st.just(Exchange()), st.sampled_from(RequestOutcome), purpose=st.sampled_from(Purpose)
)
CHANGES = st.tuples(st.sampled_from(["append", "append", "cite", "mark", "set aside"]), RECORDS)


def is_routine(record):
    return record.purpose is Purpose.UPKEEP or (record.purpose is Purpose.PAGE and record.accepted)


@seeded
@given(st.lists(CHANGES, max_size=20))
def test_requests_are_only_added_and_evidence_is_a_view(changes):
    history, requests, before_mark, since_mark = History(), [], [], []
    mark = history.mark()
    for change, record in changes:
        snapshot, earlier = iter(history), list(requests)
        if change == "append":
            history.append(record)
            requests.append(record)
            since_mark += [] if is_routine(record) else [record]
        elif change == "cite":
            history.cite(record)
            since_mark.append(record)
        elif change == "mark":
            mark, before_mark, since_mark = history.mark(), before_mark + since_mark, []
        else:
            history.set_aside(mark)
            since_mark = []
        history.evidence().clear()
        assert (list(history), len(history), list(snapshot)) == (requests, len(requests), earlier)
        assert history.evidence() == before_mark + since_mark


def test_threads_lose_nothing_and_keep_their_order():
    history = History()

    def write(name):
        records = [Record(Exchange(), ACCEPTED, Actor(name)) for _ in range(100)]
        for record in records:
            history.append(record)
            history.cite(Record(Exchange(), ACCEPTED))
        return records

    with ThreadPoolExecutor(8) as pool:
        written = dict(zip("abcdefgh", pool.map(write, "abcdefgh"), strict=True))
    assert (len(history), len(history.evidence())) == (800, 1600)
    assert {name: [each for each in history if each.actor.name == name] for name in written} == written


def contract(**own):
    document = Traits().document() | {"contract": {"extends": "ietf", **own}}
    return loading.from_document(document, "target.toml").target().contract


@pytest.mark.parametrize("own", [False, True])
def test_the_outcome_of_every_status(own):
    plain = contract()
    found = {outcome: set() for outcome in RequestOutcome}
    for status in [0, *range(100, 600)]:
        found[outcome_of(Exchange(status=status), plain, own=own)].add(status)
    gateways = set() if own else {502, 503, 504}
    assert found == {
        ACCEPTED: set(range(200, 300)),
        REFUSED: set(range(400, 600)) - gateways,
        UNKNOWN: {0, *range(100, 200), *range(300, 400), *gateways},
    }


@pytest.mark.parametrize(
    ("status", "content", "outcome"),
    [
        (503, b'{"code": "Down"}', REFUSED),
        (503, b'{"code": "Other"}', UNKNOWN),
        (503, b"<html>Down</html>", UNKNOWN),
        (502, b'{"code": "Down"}', UNKNOWN),
        (200, b'{"failed": true}', REFUSED),
        (200, b'{"failed": false}', ACCEPTED),
    ],
)
def test_the_apis_own_mark_makes_a_refusal(status, content, outcome):
    own = contract(
        errors={"key": "body.code", "when": "body.failed"},
        refusals={"unavailable": {"status": 503, "key": "Down"}},
    )
    assert outcome_of(Exchange(status=status, content=content), own) is outcome


@seeded
@given(st.sampled_from([0, 201, 303, 400, 429, 500, 502]), st.binary(max_size=20), st.sampled_from(Effect))
def test_only_a_clients_error_rules_a_write_out(status, content, effect):
    exchange = Exchange(status=status, content=content)
    record = Record(exchange, outcome_of(exchange, PLAIN), effect=effect)
    assert record.may_have_written == (effect.writes and status not in (400, 429))


PLAIN = contract()


@pytest.mark.parametrize(
    ("exchange", "fields", "unanswered"),
    [
        (Exchange(mishap=Mishap.BROKEN), {}, True),
        (Exchange(status=502), {}, True),
        (Exchange(status=502), {"superseded": True}, False),
        (Exchange(status=502), {"purpose": Purpose.STAGED}, False),
        (Exchange(status=302), {}, False),
        (Exchange(delivery=Delivery.DROPPED), {}, False),
    ],
)
def test_only_an_unplanned_unknown_casts_doubt(exchange, fields, unanswered):
    record = Record(exchange, UNKNOWN, **fields)
    assert (record.unanswered, record.in_doubt) == (unanswered, unanswered)
