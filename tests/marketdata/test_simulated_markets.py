"""A rehearsal's further markets, and the measuring of a real one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from prereg.marketdata.packed import Packed, present
from prereg.marketdata.simulated_markets import another_market, measure
from prereg.marketdata.sources.simulated import Simulation

from support.inference import expression, fair_bars, free_protocol, pipeline_of, plan_of


@pytest.fixture(scope="module")
def panel():
    protocol = free_protocol(
        strategies={"s": expression("(high > low) * (change(index.close, 5) > 0) / 3")},
        panels__main__context={"index": {"symbol": "BBB", "lag_sessions": 0}},
    )
    plan = plan_of(protocol)
    return pipeline_of(plan, "main", fair_bars(plan, "main", np.random.default_rng(0))).panel


def markets(panel, count, plain):
    rng = np.random.default_rng(1)
    return [another_market(panel, {"index": "BBB"}, Simulation(0.3, 0.7), rng, plain=plain) for _ in range(count)]


@pytest.mark.parametrize("plain", [True, False])
def test_markets_have_the_stated_variance_and_correlation_on_average(panel, plain):
    volatilities, correlations = np.array([measure(each) for each in markets(panel, 300, plain)]).T
    assert np.sqrt(np.mean(volatilities**2)) == pytest.approx(0.3, rel=0.04)
    assert correlations.mean() == pytest.approx(0.7, abs=0.01)
    assert (volatilities.std() < 0.01) == plain


def test_a_market_keeps_the_gaps_and_its_bars_and_context_agree(panel):
    close = panel.close.dense().copy()
    close[100:110, 0] = np.nan
    (market,) = markets(replace(panel, fields={**panel.fields, "close": Packed.of(close)}), 1, plain=False)
    new = market.close.dense()
    assert (np.isnan(new) == np.isnan(close)).all() and not (new == close).any()
    assert not (new > market.fields["high"].dense()).any() and not (new < market.fields["low"].dense()).any()
    assert (market.context["index"].fields["close"][:, 0] == new[:, 1]).all()


def test_measuring_agrees_with_pandas_and_leaves_out_history(panel):
    close = panel.close.dense().copy()
    close[: panel.first_evaluated - 1 : 2] *= 2
    close[:300, 2] = np.nan
    packed = Packed.of(close)
    found = measure(replace(panel, fields={"close": packed}, members=present(packed)))
    returns = pd.DataFrame(np.log(close)).diff().iloc[panel.first_evaluated :]
    assert found.annual_volatility == pytest.approx(np.sqrt(252 * np.nanmean(returns**2)))
    assert found.correlation == pytest.approx(returns.corr().to_numpy()[np.triu_indices(3, 1)].mean(), abs=0.02)


def test_a_markets_factors_move_with_its_own_assets(panel):
    first = np.where(np.arange(len(panel.dates)) < panel.first_evaluated, np.nan, 0.01)
    (market,) = markets(replace(panel, factors={"MKT": first, "AAA": first}), 1, plain=True)
    returns = pd.DataFrame(market.close.dense()).pct_change()[0].where(~np.isnan(first))
    np.testing.assert_allclose(market.factors["AAA"], returns, atol=1e-12)
    assert returns.corr(pd.Series(market.factors["MKT"])) == pytest.approx(0.7, abs=0.07)
