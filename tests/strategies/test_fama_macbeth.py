"""A Fama-MacBeth regression's cross-sections, against statsmodels and returns worked out with pandas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from prereg.protocol.errors import DataError
from prereg.runner.progress import Watcher
from prereg.stats.fama_macbeth import fit

from support.predicting import RAGGED, SYMBOLS, fit_here, pipeline_of, prices, protocol_of

MOMENTUM = "change(close, 5)"
TREND = {"trend": {"kind": "ts_momentum", "lookback_sessions": 20}}


def pipeline(close, regressors=(MOMENTUM,), fill="signal_close", minimum_names=4, opens=None, **changes):
    regression = {"regressors": list(regressors), "newey_west_lags": 2, "minimum_names": minimum_names}
    keys = {"fama_macbeth": {"fm": regression}, "execution__fill": fill, **RAGGED, **changes}
    if fill == "signal_close":
        keys["switches"] = ["next_close"]
    return pipeline_of(protocol_of(TREND, **keys), close, **({} if opens is None else {"open": opens}))


@pytest.mark.parametrize("fill", ["signal_close", "next_close", "next_open", "open_to_close"])
def test_each_return_runs_from_the_baselines_fill_to_its_next(fill):
    close = prices()
    opens = close.shift().bfill() * np.random.default_rng(1).normal(1, 0.003, close.shape)
    made = pipeline(close, fill=fill, opens=opens if "open" in fill else None)
    slopes = made.slopes["fm"]
    decisions = close.index[made.backtest.rows]
    bought = {"signal_close": close, "next_close": close.shift(-1)}.get(fill, opens.shift(-1)).loc[decisions]
    sold = close.shift(-1).loc[decisions] if fill == "open_to_close" else bought.shift(-1)
    returns = (sold / bought - 1).dropna()
    if fill == "signal_close":
        returns = returns[1:]  # The first decision is on 28 December, so part of its return precedes the window.
    expected = [np.polyfit(close.pct_change(5).loc[day], returns.loc[day], 1)[0] for day in returns.index]
    assert slopes.estimates[:, 1] == pytest.approx(expected, rel=1e-9)


def test_later_prices_change_no_earlier_slope():
    close = prices()
    other = close.copy()
    other.loc["2016-07-01":] *= np.arange(1, 7)
    other.loc["2016-08-01":, "AAA"] = np.nan
    first, second = (pipeline(each, [MOMENTUM, "rank(std(close, 9))"]).slopes["fm"] for each in (close, other))
    is_earlier = first.dates < np.datetime64("2016-07-01")
    assert np.array_equal(first.estimates[is_earlier], second.estimates[is_earlier])
    assert not np.allclose(first.estimates[~is_earlier][0], second.estimates[~is_earlier][0])


def test_a_delisted_or_paused_asset_stays_in_the_date_on_which_it_was_bought():
    close = prices()
    close.loc["2016-06-08":, "AAA"] = np.nan
    close.loc["2016-06-10":"2016-06-14", "BBB"] = np.nan
    slopes = pipeline(close, panels__main__cash={"kind": "zero"}).slopes["fm"]
    week = slopes.dates.searchsorted(np.datetime64("2016-06-13"))
    sold = close.ffill().loc["2016-06-13"] * np.where(close.columns == "AAA", 0.7, 1)
    returns = sold / close.loc["2016-06-06"] - 1
    expected = sm.OLS(returns, sm.add_constant(close.ffill().pct_change(5).loc["2016-06-06"])).fit()
    assert slopes.estimates[week] == pytest.approx(expected.params.to_numpy())
    assert slopes.r_squared[week] == pytest.approx(expected.rsquared)
    assert slopes.names[week : week + 2].tolist() == [6, 4]  # Neither can be bought on the 13th.


def test_thin_and_collinear_dates_have_no_slopes():
    close = prices()
    close.loc["2016-11-01":, SYMBOLS[:3]] = np.nan
    slopes = pipeline(close, [MOMENTUM, f"where(month == 3, 2 * {MOMENTUM}, change(close, 9))"]).slopes["fm"]
    skipped = pd.DatetimeIndex(slopes.dates[slopes.estimated == 0]) - pd.Timedelta(days=7)
    assert skipped.month.unique().tolist() == [3, 11, 12]
    assert not slopes.estimates[slopes.estimated == 0].any()


@pytest.mark.parametrize(
    ("regressors", "cause"),
    [([MOMENTUM, f"1e6 * {MOMENTUM} + 3"], "combination of the others"), (["log(-close)"], "fewer than 4 eligible")],
)
def test_a_regression_with_too_few_usable_dates_is_refused_with_the_cause(regressors, cause):
    with pytest.raises(DataError, match=f"fama_macbeth.fm, on main: 2 lags need 6 dates .* 0 of its .*{cause}"):
        pipeline(prices(), regressors).exclusions()


def test_units_do_not_decide_what_is_collinear():
    rng = np.random.default_rng(0)
    returns = rng.normal(size=50)
    regressors = rng.normal(size=(50, 2))
    units = np.array([1e12, 1e-12])
    assert fit(returns, regressors * units).estimates[1:] * units == pytest.approx(fit(returns, regressors)[0][1:])
    assert fit(returns, np.column_stack([regressors, np.full(50, 0.1)])) is None


@pytest.mark.parametrize(("regressor", "depends"), [("log(close)", True), ("diff(log(close), 5)", False)])
def test_a_regressor_that_reads_the_level_of_adjusted_prices_is_found(regressor, depends):
    computed = pipeline(prices(), [regressor]).compute([], fit_here, Watcher())
    assert computed.findings["fm"].depends_on_price_level == depends
