"""The tear sheets' tables, against quantstats and pandas on a bundle's own daily series."""

import numpy as np
import pandas as pd
import pytest
from quantstats import stats as quantstats

from prereg.analysis.comparison import Difference
from prereg.analysis.tear_sheets import Portfolio, benchmark_of, featured
from prereg.runner.reproduction.noise import Spread
from prereg.stats import performance

from support import make_study, periodic, reports, saved, small_protocol, walks

pytestmark = pytest.mark.xdist_group("reports")
EXACT = {"rel": 1e-9, "abs": 1e-11}
SYMBOLS = [f"S{number:02}" for number in range(14)]
LONG_SHORT = """def decide(history):
    order = list((history.close.iloc[-1] / history.close.iloc[-40]).sort_values().index)
    return dict.fromkeys(order[:4], -0.1) | dict.fromkeys(order[-6:], 0.1)
"""


def series_of(results, name, column="net_return"):
    path = results.path / f"data/panels/main/series/{name}.csv"
    return pd.read_csv(path, index_col=0, parse_dates=True)[column]


def returns_of(results, strategy, variant="baseline", seed="deterministic"):
    return series_of(results, f"accounts/{strategy}.{seed}.{variant}")


def beta_of(returns, benchmark):
    return quantstats.greeks(returns, benchmark)["beta"]


def rows_of(results, table, strategy):
    rows = results.tables[table].query("panel == 'main' and strategy == @strategy")
    return rows.query("variant == 'baseline'") if "variant" in rows else rows


@pytest.fixture(scope="module")
def daily(tmp_path_factory):
    """A long-short rule on 14 symbols, with cash that earns an uneven return, over a window that starts in March."""
    folder = tmp_path_factory.mktemp("daily")
    prices = walks(SYMBOLS)
    prices["BILL"] = 100 * np.cumprod(1 + np.random.default_rng(1).uniform(0, 2e-4, len(prices)))
    protocol = small_protocol(
        panels={"main": {"symbols": SYMBOLS, "cash": "BILL"}},
        strategies={"rule": {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}},
        execution__shorts={"borrow_bps_per_year": 50},
        data__evaluation_start="2016-03-15",
        switches=["costed_comparator"],
    )
    study = make_study(folder / "study", protocol, {"rule.py": LONG_SHORT})
    return study.run(data=saved(prices, folder / "prices.csv"), jobs=1)


@pytest.fixture(scope="module")
def monthly(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monthly")
    protocol = periodic.monthly_protocol(strategies={"rule": periodic.MOMENTUM}, switches=["next_close"])
    return make_study(folder / "study", protocol).run(data=periodic.monthly_files(folder / "prices"), jobs=1)


@pytest.mark.parametrize(
    ("study", "year", "benchmark"), [("daily", 252, ("rule", "costed_comparator")), ("monthly", 12, ("buy_and_hold",))]
)
def test_every_key_figure_is_quantstats(request, study, year, benchmark):
    results = request.getfixturevalue(study)
    returns = returns_of(results, "rule")
    cash = series_of(results, "cash", "cash_return")
    theirs = returns_of(results, *benchmark)
    expected = {
        "total_return": quantstats.comp(returns),
        "cagr": quantstats.cagr(returns, periods=year),
        "annualized_volatility": quantstats.volatility(returns, periods=year),
        "max_drawdown": quantstats.max_drawdown(returns),
        "cash_excess_sharpe": quantstats.sharpe(returns - cash, periods=year),
        "sortino": quantstats.sortino(returns - cash, periods=year),
        "calmar": quantstats.calmar(returns, periods=year),
        "beta": beta_of(returns - cash, theirs - cash),
        "correlation": quantstats.r_squared(returns - cash, theirs - cash) ** 0.5,
        "tracking_error": quantstats.volatility(returns - theirs, periods=year),
        "information_ratio": quantstats.information_ratio(returns, theirs) * year**0.5,
    }
    found = {}
    for table in ("family_summary", "downside_ratios", "relative_performance"):
        found |= rows_of(results, table, "rule").iloc[0].to_dict()
    assert {name: found[name] for name in expected} == pytest.approx(expected, **EXACT)
    assert found["benchmark"] == benchmark[0]


def test_the_information_ratio_is_quantstats_annualised_and_so_does_not_depend_on_the_frequency():
    rng = np.random.default_rng(0)
    active = pd.Series(rng.normal(0.0005, 0.005, 252 * 200), pd.bdate_range("2000-01-01", periods=252 * 200))
    by_month = active.groupby(np.arange(len(active)) // 21).sum().set_axis(active.index[::21])
    ours = []
    for returns, year in ((active, 252), (by_month, 12)):
        ours.append(performance.relative(returns.to_numpy(), np.zeros(len(returns)), year).information_ratio)
        assert ours[-1] == pytest.approx(quantstats.information_ratio(returns, 0 * returns) * year**0.5, **EXACT)
    assert ours[0] == pytest.approx(ours[1], rel=0.05)


def test_returns_by_year_and_month_are_quantstats(daily):
    returns = returns_of(daily, "rule")
    for table, period in (("annual_returns", "YE"), ("monthly_performance", "ME")):
        expected = returns.resample(period).apply(quantstats.comp).tolist()
        assert rows_of(daily, table, "rule")["net_return"].tolist() == pytest.approx(expected, **EXACT)


@pytest.mark.parametrize(("study", "year", "window"), [("daily", 252, 252), ("monthly", 12, 36)])
def test_rolling_figures_are_quantstats_at_each_months_end_rounded(request, study, year, window):
    results = request.getfixturevalue(study)
    returns = returns_of(results, "rule")
    excess = returns - series_of(results, "cash", "cash_return")
    rows = rows_of(results, "monthly_performance", "rule")
    sharpes = quantstats.rolling_sharpe(excess, rolling_period=window, periods_per_year=year)
    volatilities = quantstats.rolling_volatility(returns, rolling_period=window, periods_per_year=year)
    exposures = series_of(results, "accounts/rule.deterministic.baseline", "risky_exposure").resample("ME").mean()
    month_ends = pd.to_datetime(rows["date"])
    np.testing.assert_allclose(rows["rolling_sharpe"], sharpes[month_ends].round(2), atol=1e-12)
    np.testing.assert_allclose(rows["rolling_volatility"], volatilities[month_ends].round(3), atol=1e-12)
    np.testing.assert_allclose(rows["gross_exposure"], exposures.round(2), atol=1e-12)
    assert rows["rolling_sharpe"].notna().sum() > 30


def test_a_months_exact_figures_are_those_that_the_growth_table_has_already(daily):
    navs = rows_of(daily, "growth", "rule")["nav"].to_numpy()
    found = rows_of(daily, "monthly_performance", "rule")["net_return"]
    np.testing.assert_allclose(found, navs / np.append(1, navs[:-1]) - 1, atol=1e-10)


def test_the_drawdowns_are_quantstats(daily):
    returns = returns_of(daily, "rule")
    expected = quantstats.drawdown_details(quantstats.to_drawdown_series(returns)).nsmallest(5, "max drawdown")
    found = rows_of(daily, "worst_drawdowns", "rule")
    assert (100 * found["depth"]).tolist() == pytest.approx(expected["max drawdown"].tolist(), **EXACT)
    assert found["start"].astype(str).tolist() == expected["start"].tolist()
    assert found["trough"].astype(str).tolist() == expected["valley"].tolist()
    # quantstats ends a spell on its last session below the peak, whether or not the peak was regained.
    for row, last_below in zip(found.itertuples(), expected["end"], strict=True):
        assert row.sessions == len(returns[row.start : last_below])
        assert pd.to_datetime([row.recovery]).dropna().equals(returns[last_below:].index[1:2])


def test_drawdowns_on_paper():
    navs = np.array([0.9, 1.0, 1.2, 0.6, 0.6, 1.3, 1.17])
    spells = performance.drawdown_spells(navs / np.append(1, navs[:-1]) - 1)
    np.testing.assert_allclose(spells, [(-0.1, 0, 0, 1), (-0.5, 3, 3, 5), (-0.1, 6, 6, 7)])


def test_a_portfolio_that_only_holds_cash_has_no_ratios():
    nothing = np.zeros(100)
    figures = [performance.sortino(nothing, 252), performance.calmar(0.02, 0.0)]
    against_cash = performance.relative(nothing, nothing, 252)
    assert np.isnan([*figures, against_cash.beta, against_cash.correlation, against_cash.information_ratio]).all()
    assert performance.drawdown_spells(nothing) == []


def test_targets_are_those_of_the_latest_earlier_decision(daily):
    weights = daily.weights["rule"]
    sessions = returns_of(daily, "rule").index
    in_force = weights.reindex(sessions).ffill().shift().fillna(0)
    exposure = rows_of(daily, "target_exposure", "rule")
    np.testing.assert_allclose(exposure["net"], in_force.sum(axis=1).resample("ME").mean(), atol=1e-9)
    np.testing.assert_allclose(exposure["positions"], (in_force != 0).sum(axis=1).resample("ME").mean())

    most_held = in_force.abs().sum().round(6).sort_values(ascending=False, kind="stable").index[:10]
    others = in_force.drop(columns=most_held)
    expected = in_force[most_held].assign(long=others.clip(lower=0).sum(axis=1), short=others.clip(upper=0).sum(axis=1))
    holdings = rows_of(daily, "target_holdings", "rule")
    assert holdings.query("holding == 'symbol'")["symbol"].unique().tolist() == most_held.tolist()
    np.testing.assert_allclose(holdings["weight"], expected.resample("QE").mean().T.to_numpy().ravel(), atol=1e-11)


def test_seeds_average_their_ratios_and_keep_their_own_drawdowns():
    results = reports.two_panels()
    by_seed = {seed: returns_of(results, "dice", seed=seed) for seed in "123"}
    comparators = {seed: returns_of(results, "dice", "costed_comparator", seed) for seed in "123"}
    sortino = np.mean([quantstats.sortino(returns) for returns in by_seed.values()])
    beta = np.mean([beta_of(by_seed[seed], comparators[seed]) for seed in "123"])
    assert rows_of(results, "downside_ratios", "dice")["sortino"].item() == pytest.approx(sortino, **EXACT)
    assert rows_of(results, "relative_performance", "dice")["beta"].item() == pytest.approx(beta, **EXACT)

    depths = {seed: quantstats.max_drawdown(returns) for seed, returns in by_seed.items()}
    deepest = rows_of(results, "worst_drawdowns", "dice").iloc[0]
    assert deepest["depth"] == pytest.approx(min(depths.values()), **EXACT)
    assert str(deepest["seed"]) == min(depths, key=depths.get)


def test_a_ruined_strategy_has_no_ratios_and_no_later_months():
    results = reports.ruin_and_holidays()
    assert rows_of(results, "downside_ratios", "short")[["sortino", "calmar"]].isna().all(axis=None)
    assert rows_of(results, "relative_performance", "short")["beta"].isna().all()
    last_month = rows_of(results, "monthly_performance", "short").iloc[-1]
    assert (str(last_month["date"])[:7], last_month["net_return"]) == ("2019-06", -1)
    assert np.isnan(last_month["rolling_sharpe"])
    deepest = rows_of(results, "worst_drawdowns", "short").iloc[0]
    assert (deepest["depth"], str(deepest["trough"])[:10]) == (-1, "2019-06-19")
    assert pd.isna(deepest["recovery"])
    assert rows_of(results, "target_exposure", "short")["positions"].iloc[-1] == 0


def test_the_benchmark_is_the_first_portfolio_that_a_hypothesis_names(tmp_path):
    claims = [("b", "cash"), ("b", "b:zero_cost"), ("b", 0), ("b", "a"), ("b", "buy_and_hold"), ("c", "buy_and_hold")]
    protocol = small_protocol(
        strategies={name: {"kind": "ts_momentum", "lookback_sessions": 20 + ord(name)} for name in "abc"},
        families={"main": {"level": 0.05, "method": "max_t"}},
        hypotheses={
            f"h{number}": reports.BEATS_CASH | {"subject": subject, "against": against, "metric": "return"}
            for number, (subject, against) in enumerate(claims)
        },
    )
    results = make_study(tmp_path / "study", protocol).run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    (run,) = results.bundle.runs
    assert featured(run) == ["b", "c", "a"]
    expected = [Portfolio("a", "costed_comparator"), Portfolio("a"), Portfolio("buy_and_hold")]
    assert [benchmark_of(run, name) for name in "abc"] == expected
    beta = beta_of(returns_of(results, "b"), returns_of(results, "a"))
    assert rows_of(results, "relative_performance", "b")["beta"].item() == pytest.approx(beta, **EXACT)


@pytest.mark.parametrize(
    ("column", "found", "same_prices", "passes"),
    [
        ("rolling_sharpe", "0.51", False, True),
        ("rolling_sharpe", "0.52", False, False),
        ("rolling_sharpe", "0.51", True, False),
        ("rolling_volatility", "0.51", False, False),
        ("net_return", "0.501", False, False),
    ],
)
def test_another_download_may_move_a_rounded_figure_by_one_step(monthly, column, found, same_prices, passes):
    cell = Difference("monthly_performance", "a month", column, found, "0.5", {"strategy": "rule"})
    spread = Spread(monthly.bundle.plan.protocol, {}, same_prices=same_prices)
    assert (spread.beyond([cell]) == []) == passes
