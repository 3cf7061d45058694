import itertools
import random

import pytest

from conformance.authoring.inquest import Ruling, chance_of, hold

pytestmark = pytest.mark.unit


def test_the_chance_is_the_binomial_tail():
    assert chance_of(4, 4, 0.01) == pytest.approx(1e-8)
    assert chance_of(9, 10, 0.5) == pytest.approx(11 / 1024)
    assert (chance_of(0, 10, 0), chance_of(10, 10, 1), chance_of(3000, 4000, 0.5) < 1e-100) == (1, 1, True)


@pytest.mark.parametrize(("noise", "rounds"), [(0, 4), (0.05, 6)])
def test_an_error_that_always_comes_counts_after_so_many_rounds(noise, rounds):
    tries = itertools.count(1)
    assert (hold(lambda: next(tries) > 0, lambda: True, noise), next(tries) - 1) == (Ruling.PROVOKED, rounds)


def test_an_error_that_comes_every_other_time_counts():
    tries = itertools.count()
    assert hold(lambda: next(tries) % 2 == 0, lambda: True, 0) is Ruling.PROVOKED


def test_an_outage_is_no_ones_fault():
    assert hold(lambda: True, lambda: False, 0) is Ruling.GENERAL


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.2, 0.5, 0.9])
def test_noise_alone_never_counts(noise):
    dice = random.Random(1)
    rulings = {
        hold(lambda: dice.random() < noise, lambda: dice.random() >= noise, noise) for _ in range(3000)
    }
    assert Ruling.PROVOKED not in rulings
