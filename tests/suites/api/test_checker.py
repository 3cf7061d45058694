"""The checker agrees with a search through every order, and the model with the contract."""

import math
from itertools import combinations, permutations

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from conformance.suites.api.concurrent.checker import Event, Fit, check, core
from conformance.suites.api.concurrent.model import Done, Read, Recreate, Rules, State, Write

pytestmark = pytest.mark.unit
STRICT, LENIENT = Rules(replays=False, revives=False), Rules(replays=True, revives=True)
INITIAL = State((("a", "0"), ("b", "0")))
VALUE = st.sampled_from("012")
SEEN = st.fixed_dictionaries({place: st.sets(VALUE, min_size=1, max_size=2) for place in "ab"})
KEY = st.sampled_from([None, "k", "l"])


@st.composite
def histories(draw):
    rules = Rules(draw(st.booleans()), draw(st.booleans()))
    values = st.none() | st.dictionaries(st.sampled_from("ab"), VALUE, min_size=1)
    writes = st.builds(Write, st.just(rules), values, st.none() | SEEN, KEY)
    steps = writes | writes | st.builds(Read, st.none() | SEEN | SEEN) | st.builds(Done, st.just("k"))
    events = []
    for step in draw(st.lists(steps, min_size=1, max_size=6)):
        start, optional = draw(st.integers(0, 6)), draw(st.integers(0, 3)) == 0
        end = start + draw(st.sampled_from([0, 1, 2, 4, math.inf]))
        events.append(Event(start, end, step, optional, observes=not isinstance(step, Write)))
    return events


def by_brute_force(events):
    definite, optional = ([each for each in events if each.optional == wanted] for wanted in (False, True))
    chosen = (some for size in range(len(optional) + 1) for some in combinations(optional, size))
    return any(fits(order) for some in chosen for order in permutations([*definite, *some]))


def fits(order):
    state = INITIAL
    for event in order:
        if (state := event.step(state)) is None:
            return False
    return not any(later.end < earlier.start for earlier, later in combinations(order, 2))


def loosened(events, keeping):
    return [
        each if at in keeping else Event(each.start, each.end, each.step, True, each.observes)
        for at, each in enumerate(events)
    ]


def test_it_agrees_with_brute_force_and_its_core_has_nothing_to_spare():
    verdicts = []

    @seed(1)
    @settings(max_examples=500, database=None, deadline=None)
    @given(histories())
    def compare(events):
        verdicts.append(expected := by_brute_force(events))
        assert check(events, INITIAL) is (Fit.SOME_ORDER if expected else Fit.NO_ORDER)
        if not expected:
            kept = set(core(events, INITIAL))
            assert not by_brute_force(loosened(events, kept))
            assert all(by_brute_force(loosened(events, kept - {at})) for at in kept)

    compare()
    assert min(verdicts.count(True), verdicts.count(False)) > 100


def test_past_its_bound_it_is_undecided():
    writes = [Event(0, 1, Write(STRICT, {"a": str(value)})) for value in range(12)]
    events = [*writes, Event(2, 3, Read({"a": {"never"}, "b": {"0"}}), observes=True)]
    assert check(events, INITIAL, bound=500) is Fit.UNDECIDED
    assert check(events, INITIAL) is Fit.NO_ORDER


def test_a_long_history_without_overlaps_needs_no_search():
    events = [Event(at, at + 0.5, Write(STRICT, {"a": str(at)})) for at in range(200)]
    assert check(events, INITIAL, bound=202) is Fit.SOME_ORDER


AS_FIRST = {"a": {"0"}, "b": {"0"}}


def then_read(a, b):
    return Event(2, 3, Read(a and {"a": {a}, "b": {b}}), observes=True)


def together(*steps):
    return [Event(0, 1, step) for step in steps]


def lost(step):
    return Event(0, math.inf, step, optional=True)


@pytest.mark.parametrize(
    ("events", "legal"),
    [
        (together(Write(STRICT, {"a": "1"}, AS_FIRST), Write(STRICT, {"a": "2"}, AS_FIRST)), False),
        (
            [*together(Write(STRICT, {"a": "1"}, AS_FIRST), Write(STRICT, {"a": "2"})), then_read("2", "0")],
            True,
        ),
        (
            [*together(Write(STRICT, {"a": "1"}, AS_FIRST), Write(STRICT, {"a": "2"})), then_read("1", "0")],
            False,
        ),
        ([*together(Write(STRICT, {"a": "1"}), Write(STRICT, {"b": "1"})), then_read("1", "1")], True),
        ([*together(Write(STRICT, {"a": "1"}), Write(STRICT, {"b": "1"})), then_read("0", "1")], False),
        ([*together(Write(STRICT, None), Write(STRICT, {"a": "1"})), then_read("1", "0")], False),
        ([*together(Write(LENIENT, None), Write(LENIENT, {"a": "1"})), then_read("1", "0")], True),
        (together(*[Write(STRICT, {"a": "1"}, key="k")] * 2), False),
        (together(*[Write(LENIENT, {"a": "1"}, AS_FIRST, "k")] * 2), True),
        ([lost(Write(STRICT, {"a": "1"})), then_read("0", "0")], True),
        ([lost(Write(STRICT, {"a": "1"})), then_read("1", "0")], True),
        ([lost(Write(STRICT, {"a": "1"}, key="k")), *together(Done("k")), then_read("0", "0")], False),
        (together(Recreate(LENIENT, same_object=True)), True),
        (together(Recreate(LENIENT, same_object=False)), False),
    ],
)
def test_the_model(events, legal):
    assert check(events, INITIAL) is (Fit.SOME_ORDER if legal else Fit.NO_ORDER)
