"""The year of crisis against a passive portfolio, on paper. Each sample is two years of 420 sessions."""

import numpy as np
import pytest

from prereg.stats.crisis import Crisis

PASSIVE = np.tile([0.01, -0.01], 420)
UNRELATED = np.tile([0.01, 0.01, -0.01, -0.01], 210)
FULLY = np.ones(840)
ALONE = ((2 + 2.8**2) / 3) ** 0.5


def growth(returns, invested=FULLY, tail=None):
    return Crisis(420, tail).growth_against_passive(returns, PASSIVE, invested)


@pytest.mark.parametrize("tail", [None, 0.05])
def test_a_crisis_leaves_the_ratio_of_a_fixed_multiple_alone(tail):
    assert growth(0.6 * PASSIVE, tail=tail) == pytest.approx(1)


def test_an_unrelated_portfolio_has_a_crisis_of_its_own():
    assert growth(UNRELATED) == pytest.approx(ALONE)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_half_invested_portfolio_meets_the_crisis_fully_invested(sign):
    assert growth(sign * PASSIVE / 2, FULLY / 2) == pytest.approx(((2 + 5.6**2) / 3) ** 0.5 / ALONE)


def test_a_portfolio_meets_the_crisis_with_the_beta_of_its_most_exposed_month():
    exposure = np.repeat([0.5, 2], [770, 70])
    year = 2.8 * (2 + exposure - exposure.mean())
    expected = ((2 + np.mean(year**2) / np.mean(exposure**2)) / 3) ** 0.5 / ALONE
    assert growth(exposure * PASSIVE) == pytest.approx(expected)


def test_a_benchmark_that_never_moves_shares_no_crisis():
    assert Crisis(420).growth_against_passive(UNRELATED, np.zeros(840), FULLY) == pytest.approx(ALONE)
