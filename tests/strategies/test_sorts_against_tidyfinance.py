"""Whole runs of single and double sorts, against tidyfinance."""

import numpy as np
import pandas as pd
import pytest
import tidyfinance

from support.sorting import DELISTING_RETURN, FIRST_EVALUATED, MONTHS, group_returns, run_sorts, sort, stocks, stored

pytestmark = pytest.mark.xdist_group("tidyfinance")
NYSE = "firms.exchange == 1"
SIZE = "firms.size"


def control(groups, dependent):
    return {"score": "firms.tied", "groups": groups, "dependent": dependent}


SORTS = {
    "deciles": sort(groups=10),
    "ties": sort("firms.tied", groups=4, weight=SIZE),
    "subset": sort(groups=[0.3, 0.7], breakpoints_among=NYSE, weight=SIZE),
    "subset_ties": sort("firms.tied", breakpoints_among=NYSE),
    "held": sort(cohorts=6),
    "held_by_size": sort("firms.tied", breakpoints_among=NYSE, weight=SIZE, cohorts=12),
    "independent": sort(groups=[0.3, 0.7], breakpoints_among=NYSE, weight=SIZE, control=control(2, False)),
    "independent_with_empty_parts": sort(groups=10, cohorts=3, control=control(5, False)),
    "dependent": sort(groups=4, control=control([0.2, 0.5], True)),
    "dependent_held": sort(breakpoints_among=NYSE, weight=SIZE, cohorts=6, control=control(2, True)),
}


def options(groups, among):
    # tidyfinance's own 0.6000000000000001 for three fifths would lift a breakpoint over the score that lies on it.
    quantiles = [group / groups for group in range(1, groups)] if isinstance(groups, int) else groups
    return tidyfinance.breakpoint_options(percentiles=quantiles, breakpoints_exchanges="NYSE" if among else None)


def tidy_returns(market, strategy, returns):
    """tidyfinance's returns by month and group. It has a row for each return, beside the month before's values."""
    portfolio = strategy["portfolio"]
    lagged = {name: frame.where(market.close.notna()).shift() for name, frame in market.columns.items()}
    table = pd.concat({name: frame.stack() for name, frame in {"ret_excess": returns, **lagged}.items()}, axis=1)
    table = table.dropna(subset="ret_excess").reset_index().rename(columns={"symbol": "permno", "size": "mktcap_lag"})
    table["exchange"] = np.where(table["exchange"] == 1, "NYSE", "NASDAQ")
    arguments = {"sorting_variables": [strategy["score"].removeprefix("firms.")], "sorting_method": "univariate"}
    if second := portfolio.get("control"):
        arguments["sorting_variables"].append("tied")
        arguments["sorting_method"] = "bivariate-dependent" if second["dependent"] else "bivariate-independent"
        arguments["breakpoint_options_secondary"] = options(second["groups"], portfolio["breakpoints_among"])
    found = tidyfinance.compute_portfolio_returns(
        table,
        holding_period=portfolio["cohorts"],
        breakpoint_options_main=options(portfolio["groups"], portfolio["breakpoints_among"]),
        quiet=True,
        **arguments,
    )
    column = "ret_excess_ew" if portfolio["weight"] == "1" else "ret_excess_vw"
    by_group = found.to_pandas().pivot(index="date", columns="portfolio", values=column)
    return by_group.set_axis(pd.DatetimeIndex(by_group.index)).reindex(MONTHS[FIRST_EVALUATED:])


@pytest.fixture(scope="module")
def market():
    return stocks()


@pytest.fixture(scope="module")
def results(market, tmp_path_factory):
    return run_sorts(tmp_path_factory.mktemp("sorts"), market, SORTS, switches=["next_close", "vectorized"])


@pytest.mark.filterwarnings("ignore:The number of portfolios differs")
@pytest.mark.parametrize("name", SORTS)
def test_groups_and_the_strategy_under_both_engines_agree(market, results, name):
    expected = tidy_returns(market, SORTS[name], market.close.pct_change())
    assert expected.notna().all(axis=None)
    np.testing.assert_allclose(group_returns(results, name), expected, rtol=0, atol=1e-12)
    spread = expected.iloc[:, -1] - expected.iloc[:, 0]
    cash = market.others["RF"].pct_change().iloc[FIRST_EVALUATED:]
    for variant in ("baseline", "vectorized"):
        accounts = stored(results, "accounts", f"{name}.deterministic.{variant}")
        np.testing.assert_allclose(accounts["net_return"] - cash, spread, rtol=0, atol=1e-12)


def test_a_stock_that_exits_is_held_and_pays_its_delisting_return(tmp_path):
    market = stocks(exits=True)
    strategies = {name: SORTS[name] for name in ("subset", "held_by_size", "dependent")}
    results = run_sorts(tmp_path, market, strategies)
    returns = market.close.pct_change()
    exits = market.close.isna() & market.close.shift().notna()
    has_exit = exits.any(axis=1).iloc[FIRST_EVALUATED:]
    assert 10 < has_exit.sum() < len(has_exit)

    # tidyfinance drops a stock that has no return next month, so it differs in just the months with an exit.
    with_hindsight = tidy_returns(market, strategies["subset"], returns)
    differs = np.abs(group_returns(results, "subset").to_numpy() - with_hindsight.to_numpy()).max(axis=1) > 1e-12
    assert not (differs & ~has_exit).any()
    assert differs.sum() >= 0.8 * has_exit.sum()
    assert group_returns(results, "subset").mean(axis=None) < with_hindsight.mean(axis=None)

    for name, strategy in strategies.items():
        told_of_exits = tidy_returns(market, strategy, returns.mask(exits, DELISTING_RETURN))
        np.testing.assert_allclose(group_returns(results, name), told_of_exits, rtol=0, atol=1e-12)
