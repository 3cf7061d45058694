"""The comparison of timings, on simulated differences."""

import random

import pytest

from conformance.suites.api.timing import FIRST_LOOK, LEAST_SECONDS, compare

pytestmark = pytest.mark.unit


def measured(seed, gap, jitter):
    source = random.Random(seed)
    return compare(
        lambda: gap + source.expovariate(1 / jitter) - source.expovariate(1 / jitter), lambda: True
    )


def test_it_stops_at_once_when_there_is_nothing_to_see():
    differences, differs = measured(1, 0.0005, 0.0002)
    assert (len(differences), differs) == (FIRST_LOOK, False)


@pytest.mark.parametrize("jitter", [0.001, 0.02])
def test_a_difference_up_to_the_least_that_matters_is_no_alarm(jitter):
    assert not any(measured(seed, LEAST_SECONDS, jitter)[1] for seed in range(40))


@pytest.mark.parametrize(("gap", "jitter"), [(0.004, 0.001), (-0.004, 0.001), (0.02, 0.01)])
def test_a_greater_one_is_found_in_either_direction(gap, jitter):
    assert all(measured(seed, gap, jitter)[1] for seed in range(10))
