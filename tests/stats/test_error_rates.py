"""A quick version of `benchmarks/error_rates.py`, on the nulls that are hardest for a test."""

import pytest

from benchmarks import null_markets as markets
from benchmarks import simulation
from prereg.stats import skewness, turbulence
from prereg.stats.significance import newey_west

from support import needs_shared

STUDIES = 600


def rates_of(market, sessions, study_of=simulation.bootstrap_study, **options):
    study = study_of(lambda rng: market(rng, sessions), 21, **options)
    return simulation.rates(market.__name__, study, STUDIES)


@pytest.mark.parametrize("market", [markets.normal, markets.crashes, markets.crashes_sharpe])
def test_the_bootstrap_is_within_its_bound(market):
    assert simulation.BOUND.holds(rates_of(market, 504))


def test_the_bootstrap_finds_an_effect_in_normal_returns():
    standard_error = 252 * 0.01 / 504**0.5
    assert rates_of(markets.normal, 504, effect=2.49 * standard_error).supported > 0.7


def test_a_family_of_crash_prone_claims_is_within_the_bound():
    assert simulation.BOUND.holds(rates_of(markets.crashes, 504, simulation.family_study, members=3))


@pytest.mark.long
@needs_shared
def test_a_timing_rule_is_within_the_bound_only_with_the_allowances(monkeypatch):
    assert simulation.BOUND.holds(rates_of(markets.trend_rule, 1260))
    monkeypatch.setattr(skewness.Skewness, "unseen_against", lambda self, direction: 0.0)
    monkeypatch.setattr(turbulence, "overstatement", lambda *arguments: 0.0)
    assert rates_of(markets.trend_rule, 1260).contradicted > 0.09


@pytest.mark.long
@needs_shared
def test_a_volatility_target_is_within_the_bound_only_with_the_allowance_for_turbulence(monkeypatch):
    assert simulation.BOUND.holds(rates_of(markets.volatility_target, 504))
    monkeypatch.setattr(turbulence, "overstatement", lambda *arguments: 0.0)
    assert rates_of(markets.volatility_target, 504).contradicted > 0.1


def test_newey_west_is_within_the_bound_on_crashes_only_with_the_allowance_for_skewness():
    def plain(rng):
        result = newey_west(*markets.crashes(rng, 1260).linearised(), 20)
        return simulation.Judged(result.greater, result.less)

    allowing = simulation.newey_west_study(lambda rng: markets.crashes(rng, 1260), 21)
    assert simulation.BOUND.holds(simulation.rates("crashes", allowing))
    assert not simulation.BOUND.holds(simulation.rates("crashes", plain))
