"""Volatility and expected shortfall as statistics, and a quick version of their error rates."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from benchmarks import null_markets, risk_markets, simulation
from prereg.stats import crisis, risk
from prereg.stats.studentised import Observed

from support import SHARED

RETURNS = np.random.default_rng(0).standard_t(5, (2, 400)) / 100
STUDIES = 300
MEASURES = pytest.mark.parametrize("measure", ["Volatility", "Shortfall, 5%"])


def test_volatility_is_numpys_with_the_textbook_error():
    returns = RETURNS[0]
    found = Observed.of(risk.annual_volatility(returns, 252), 1)
    volatility = returns.std(ddof=1) * 252**0.5
    kurtosis = np.mean((returns - returns.mean()) ** 4) / returns.var() ** 2
    assert found.estimate == pytest.approx(volatility, rel=1e-12)
    assert found.standard_error == pytest.approx(volatility * np.sqrt((kurtosis - 1) / (4 * 400)), rel=1e-9)


@pytest.mark.parametrize(("tail", "expected"), [(0.2, 0.04), (0.25, (0.05 + 0.03 + 0.01 / 2) / 2.5)])
def test_expected_shortfall_on_paper(tail, expected):
    returns = np.array([0.01, -0.05, 0.02, -0.03, 0.0, -0.01, 0.03, 0.01, 0.02, 0.04])
    assert risk.expected_shortfall(returns, tail, 252).linearised().estimate == pytest.approx(expected, rel=1e-12)


def test_expected_shortfall_is_rockafellar_and_uryasevs_minimum():
    losses = -RETURNS[0]
    least = minimize_scalar(lambda edge: edge + np.maximum(losses - edge, 0).mean() / 0.033, tol=1e-12).fun
    assert risk.expected_shortfall(RETURNS[0], 0.033, 252).linearised().estimate == pytest.approx(least, rel=1e-8)


def test_a_difference_keeps_its_units_and_has_the_t_of_the_log_ratio():
    first, second = RETURNS[0], RETURNS[0] / 2 + RETURNS[1] / 4
    found = Observed.of(risk.risk_difference(risk.annual_volatility(first, 1), risk.annual_volatility(second, 1)), 1)
    squares = [(each - each.mean()) ** 2 / each.var() for each in (first, second)]
    error_of_log_ratio = np.std(squares[0] - squares[1]) / 2 / 400**0.5
    assert found.estimate == pytest.approx(first.std(ddof=1) - second.std(ddof=1), rel=1e-10)
    t = np.log(first.std() / second.std()) / error_of_log_ratio
    assert found.estimate / found.standard_error == pytest.approx(t, rel=1e-9)


def test_the_allowance_is_the_rise_in_risk_when_a_year_of_crisis_is_appended():
    year = RETURNS[0] - RETURNS[0].mean()
    sample = np.tile(year, 3)
    longer = np.append(sample, 2.8 * year)
    volatility = risk.annual_volatility(sample, len(year))
    growth = longer.std() / sample.std()
    assert volatility.unseen == pytest.approx(volatility.estimate * np.array([1 - 1 / growth, growth - 1]))
    rise = np.sort(sample)[:60].mean() - np.sort(longer)[:80].mean()
    assert risk.expected_shortfall(sample, 0.05, len(year)).unseen.higher == pytest.approx(rise)


def test_a_half_invested_portfolio_has_twice_the_returns_in_the_crisis():
    year = RETURNS[0] - RETURNS[0].mean()
    longer = np.append(year, 2 * 2.8 * year)
    half = np.full(len(year), 0.5)
    volatility = risk.annual_volatility(year, len(year), half)
    assert volatility.unseen.higher == pytest.approx(volatility.estimate * (longer.std() / year.std() - 1))
    rise = np.sort(year)[:20].mean() - np.sort(longer)[:40].mean()
    assert risk.expected_shortfall(year, 0.05, len(year), half).unseen.higher == pytest.approx(rise)


@pytest.mark.parametrize(("share", "is_supported"), [(0.53, True), (0.58, False)])
def test_either_portfolio_must_stay_the_safer_through_a_crisis_of_its_own(share, is_supported):
    """With a year of crisis, two years' volatility grows by the root of (2 + 2.8²) / 3, or 1 / 0.552."""
    safer, riskier = (
        risk.annual_volatility(each, 200) for each in (share * (RETURNS[0] + RETURNS[1] / 50), RETURNS[0])
    )
    assert (Observed.of(risk.risk_difference(safer, riskier), 1).t(-1) > 2) == is_supported
    assert (Observed.of(risk.risk_difference(riskier, safer), 1).t(+1) > 2) == is_supported


def test_an_account_that_never_moves_has_no_volatility_and_no_error():
    found = Observed.of(risk.annual_volatility(np.zeros(100), 252), 5)
    assert (found.estimate, found.varies) == (0, False)


def rates_of(market, sessions=504):
    return simulation.rates("risk", simulation.bootstrap_study(lambda rng: market(rng, sessions), 21), STUDIES)


@pytest.fixture
def shorter_truth(monkeypatch):
    monkeypatch.setattr(null_markets, "SESSIONS_FOR_TRUTH", 1_000_000)


@pytest.mark.long
@MEASURES
def test_clustered_returns_are_within_the_bound_only_with_the_allowance(measure, monkeypatch, shorter_truth):
    market = risk_markets.below_a_number(null_markets.garch_returns, risk_markets.MEASURES[measure])
    assert rates_of(market).supported <= simulation.BOUND.supported
    monkeypatch.setattr(crisis, "CRISIS_MULTIPLE", 1)
    assert rates_of(market).supported > 0.2


@pytest.mark.long
@pytest.mark.skipif(not SHARED.is_dir(), reason="needs real prices in ../shared")
@MEASURES
def test_a_buyer_of_bear_markets_is_within_the_bound_only_if_its_exposure_counts(measure, shorter_truth):
    market = partial(risk_markets.below_a_strategy, risk_markets.bear_buyer_and_spy, risk_markets.MEASURES[measure])
    assert rates_of(market(max_gross=1.5)).supported <= simulation.BOUND.supported
    assert rates_of(market(max_gross=None)).supported > 0.2


@pytest.mark.long
@MEASURES
def test_a_balanced_portfolio_is_found_to_be_safer_than_its_stocks(measure):
    def market(rng, sessions):
        stocks, balanced = map(risk_markets.MEASURES[measure], risk_markets.stocks_and_balanced(rng, sessions))
        return risk.risk_difference(stocks, balanced)

    assert rates_of(market, 2520).supported > 0.8
