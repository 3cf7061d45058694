"""The governor, against seeded models of servers."""

import random
import time
from contextlib import ExitStack

import pytest

from conformance.transport.governor import GENTLE, Governor

pytestmark = pytest.mark.unit


def settle(troubled, seconds=lambda load: 0.01, ceiling=24):
    """Returns the governor, and the load at each of 5,000 responses."""
    governor, dice, loads = Governor(ceiling), random.Random(1), []
    for _ in range(5000):
        with ExitStack() as slots:
            loads.append(load := governor.limit)
            for _ in range(load):
                slots.enter_context(governor.slot())
            if dice.random() < troubled(load):
                governor.saw_trouble(time.monotonic())
            else:
                governor.saw_response("read", time.monotonic(), seconds(load))
    return governor, loads


def test_it_starts_gently_and_grows_to_the_ceiling_and_no_further():
    governor, loads = settle(lambda load: 0, ceiling=9)
    assert (loads[0], loads[10] <= 5, max(loads), governor.settled) == (GENTLE, True, 9, 9)


@pytest.mark.parametrize("capacity", [1, 3, 10])
def test_it_settles_at_what_a_server_bears(capacity):
    governor, loads = settle(lambda load: 0.4 * (load > capacity))
    assert governor.settled == capacity
    assert sum(load > capacity for load in loads) < 0.05 * len(loads)


def test_noise_is_not_taken_for_overload():
    assert settle(lambda load: 0.01)[0].settled >= 8


def test_it_backs_off_as_a_queue_grows():
    assert max(settle(lambda load: 0, lambda load: 0.1 * load)[1]) <= 10


def test_a_server_that_is_slow_at_any_load_gets_all_of_it():
    assert settle(lambda load: 0, lambda load: 3)[0].settled == 24
