"""The allowance for turbulent spells, against a plain loop."""

from dataclasses import replace

import numpy as np
import pytest

from prereg.analysis.tests import cautions
from prereg.stats.bootstrap import Resampler
from prereg.stats.statistic import Unseen, annual_return, annual_sharpe, average
from prereg.stats.studentised import studentise
from prereg.stats.subsamples import placed

SESSIONS = 504
STEADY = np.random.default_rng(0).normal(0.001, 0.01, SESSIONS)
STORMY = np.where(np.arange(SESSIONS) // 63 == 3, 3, 1) * STEADY + np.random.default_rng(1).normal(0, 0.002, SESSIONS)


def difference(first, second):
    return annual_sharpe(first, 252).minus(annual_sharpe(second, 252))


def test_it_follows_the_manuals_formula_and_falls_on_the_account_that_bears_turbulence():
    stormy, steady = ((each - each.mean()) / each.std() for each in (STORMY, STEADY))
    gap = stormy**2 - steady**2
    months = [np.roll(gap, -start)[:21].mean() for start in range(SESSIONS)]
    swing = np.sqrt(np.var(months) - np.var(gap) / 21)
    sharpe = np.mean([each.mean() / each.std() * np.sqrt(252) for each in (STORMY, STEADY)])
    expected = sharpe / 2 * 4 * swing / 2
    assert expected > 0
    assert difference(STORMY, STEADY).unseen == pytest.approx((expected, 0))
    assert difference(STEADY, STORMY).unseen == pytest.approx((0, expected))


def test_it_is_kept_through_seeds_numbers_and_windows():
    alone = difference(STORMY, STEADY)
    seeds = average([annual_sharpe(STORMY, 252) for _ in range(3)], 3)
    for same in (
        seeds.minus(annual_sharpe(STEADY, 252)),
        average([alone, alone], 2).minus(0.3),
        placed(alone, np.arange(SESSIONS), 2 * SESSIONS),
    ):
        assert same.unseen == pytest.approx(alone.unseen)


@pytest.mark.filterwarnings("error")
def test_returns_one_sharpe_ratio_and_an_undefined_one_have_none():
    assert annual_return(STORMY, 252).minus(annual_return(STEADY, 252)).unseen == (0, 0)
    assert annual_sharpe(STORMY, 252).minus(0.5).unseen == (0, 0)
    assert difference(STORMY, np.zeros(SESSIONS)).unseen == (0, 0)


def test_it_moves_one_end_of_the_interval_and_is_noted():
    statistic = difference(STORMY, STEADY)
    allowing, plain = studentise([statistic, replace(statistic, unseen=Unseen())], Resampler(SESSIONS, 21, 199, 1))
    lower, upper = plain.interval()
    assert allowing.interval() == pytest.approx((lower - statistic.unseen.lower, upper))
    assert allowing.test(lower - 1e-6).greater > 0.025 >= plain.test(lower - 1e-6).greater
    assert f"could be {statistic.unseen.lower:.2g} lower" in cautions.of_bootstrap(allowing, SESSIONS)
    assert "turbulen" not in cautions.of_bootstrap(plain, SESSIONS)
