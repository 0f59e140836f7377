"""A sort on a panel: its rules for thin dates and bad weights, fitted models, and the switches."""

import numpy as np
import pandas as pd
import pytest

from prereg.protocol.errors import ProtocolError, StrategyError
from prereg.runner import audit

from support import cli, make_study
from support.panels import MEMBERS, computed, pipeline_on, weights_of
from support.predicting import RAGGED, SYMBOLS, learned, predictions_of, prices, protocol_of
from support.sorting import DELISTING_RETURN, group_returns, monthly_protocol, run_sorts, sort, stocks, stored

LONG_SHORT = {"execution__max_gross": 2, "execution__shorts": {"borrow_bps_per_year": 50}}
MOMENTUM = "change(close, 20)"


def pipeline_of(strategy, close=None, files=(), **changes):
    protocol = protocol_of({"model": strategy}, **LONG_SHORT, **changes)
    close = prices() if close is None else close
    return pipeline_on(protocol, close, files, volume=close * 0 + np.arange(1, len(close.columns) + 1))


def thirds(scores):
    """Long the best two of six, and short the worst two."""
    ranks = scores.rank(axis=1)
    return 0.5 * (ranks > 4) - 0.5 * (ranks < 3)


def counts_of(pipeline):
    return computed(pipeline).series.groups["model", "deterministic"].counts


def test_cohorts_are_formed_in_the_history():
    close = prices()
    weights = weights_of(pipeline_of(sort(MOMENTUM, groups=3, cohorts=4)), "model")
    formed = thirds(close.pct_change(20).groupby(close.index.to_period("W")).head(1))
    np.testing.assert_allclose(weights, formed.rolling(4).mean().loc["2016":], atol=1e-15)


def test_a_model_sorts_its_predictions_and_averages_the_cohorts_that_it_has():
    strategy = learned(portfolio=sort(groups=3, cohorts=3)["portfolio"])
    pipeline = pipeline_of(strategy)
    weights = weights_of(pipeline, "model")
    predictions = predictions_of(learned(), prices())[0]["1"].loc[weights.index]
    np.testing.assert_allclose(weights, thirds(predictions).rolling(3, min_periods=1).mean(), atol=1e-15)
    assert computed(pipeline).series.groups["model", "1"].counts.parts[:4, 0].tolist() == [1, 2, 3, 3]


def test_each_offset_has_cohorts_of_its_own():
    schedule = {"kind": "every_n", "sessions": 3}
    pipeline = pipeline_of(sort(MOMENTUM, groups=3, cohorts=2), schedule=schedule, switches=["every_offset"])
    formed = thirds(prices().pct_change(20))
    np.testing.assert_allclose(weights_of(pipeline, "model"), ((formed + formed.shift(3)) / 2).loc["2016":], atol=1e-15)


def test_a_date_with_too_few_names_holds_cash():
    pipeline = pipeline_of(sort(f"where(month == 3 and volume > 2, nan, {MOMENTUM})", groups=3))
    weights = weights_of(pipeline, "model")
    in_march = weights.index.month == 3
    assert np.array_equal(weights.abs().sum(axis=1), np.where(in_march, 0, 2))
    assert np.array_equal(counts_of(pipeline).parts == 0, np.tile(in_march[:, None], 3))


def test_the_strategy_never_holds_one_side_alone():
    pipeline = pipeline_of(sort("where(month == 3, volume > 4, volume)", groups=3))
    weights = weights_of(pipeline, "model")
    assert np.array_equal(weights.any(axis=1), weights.index.month != 3)
    assert not counts_of(pipeline).names[weights.index.month == 3].any()


@pytest.mark.parametrize("absent", ["nan", "0"])
def test_a_name_without_a_weight_is_sorted_and_counted_but_not_held(absent):
    pipeline = pipeline_of(sort("volume", groups=2, weight=f"where(volume == 6, {absent}, volume)"))
    np.testing.assert_allclose(weights_of(pipeline, "model").iloc[0], [-1 / 6, -2 / 6, -3 / 6, 4 / 9, 5 / 9, 0])
    assert (counts_of(pipeline).unweighted == [0, 1]).all()


def test_a_cohort_keeps_a_name_that_leaves_the_universe():
    table = "symbol,added,removed\n" + "".join(f"{symbol},2015-01-01,\n" for symbol in SYMBOLS[:-1])
    files = {"members.csv": f"{table}FFF,2015-01-01,2016-06-01\n"}
    pipeline = pipeline_of(sort("volume", groups=2, cohorts=3), files=files, **MEMBERS, **RAGGED)
    held = weights_of(pipeline, "model").loc["2016-05-30":"2016-06-20", "FFF"]
    np.testing.assert_allclose(held, [3 / 9, 2 / 9, 1 / 9, 0])


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (sort(MOMENTUM, groups=3, weight="volume - 2"), "on 2016-01-04: portfolio.weight is negative for AAA"),
        (sort(MOMENTUM, groups=10), "no date has enough names to set the breakpoints of 10 groups"),
        (sort(MOMENTUM, groups=3, breakpoints_among="volume > 4"), "no date has enough names"),
        (sort("volume > 4", groups=2), "tie at the lowest score"),
        (sort("volume", groups=2, weight="volume > 3"), "no name with a portfolio.weight above zero"),
    ],
)
def test_a_sort_that_cannot_be_held_says_why(strategy, message):
    with pytest.raises(StrategyError, match=message):
        weights_of(pipeline_of(strategy), "model")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"groups": 1}, "portfolio.groups"),
        ({"groups": [0.7, 0.3]}, "ascending"),
        ({"groups": [30, 70]}, "portfolio.groups"),
        ({"weight": "size"}, "size"),
        ({"control": {"score": "beta", "groups": 2, "dependent": True}}, "beta"),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(ProtocolError, match=message):
        pipeline_of(sort(MOMENTUM, **keys))


def test_sorts_that_share_cohorts_equal_those_made_alone():
    strategies = {
        "equal": sort(MOMENTUM, groups=3),
        "held": sort(MOMENTUM, groups=3, weight="close", cohorts=3),
        "halves": sort(MOMENTUM, groups=2),
        "subset": sort(MOMENTUM, groups=2, breakpoints_among="volume < 4"),
        "double": sort(MOMENTUM, groups=2, control={"score": "volume", "groups": 2, "dependent": True}),
        "own_schedule": sort(MOMENTUM, groups=3) | {"schedule": {"kind": "monthly"}},
    }
    together = pipeline_on(protocol_of(strategies, **LONG_SHORT), prices(), volume=prices() * 0 + np.arange(1, 7))
    for name, strategy in strategies.items():
        pd.testing.assert_frame_equal(weights_of(together, name), weights_of(pipeline_of(strategy), "model"))


@pytest.mark.long
@pytest.mark.parametrize(("fill", "cohorts"), [("next_close", 1), ("next_open", 3)])
def test_a_ragged_daily_rehearsal_under_every_switch_audits(tmp_path, fill, cohorts):
    switches = ["same_close", "signal_close", "open_to_close", "zero_cash", "zero_cost", "zero_borrow", "vectorized"]
    protocol = protocol_of(
        {"model": sort(MOMENTUM, weight="close", cohorts=cohorts)},
        panels__main__symbols=[f"S{number}" for number in range(12)],
        execution__fill=fill,
        switches=[*switches, "costed_comparator", {"kind": "delay", "sessions": 2}],
        factor_models={"capm": {"factors": ["MKT"], "newey_west_lags": 5}},
        no_signal_null={"strategies": ["model"], "draws": 19, "seed": 0, "block_sessions": 1},
        **LONG_SHORT,
        **RAGGED,
    )
    results = make_study(tmp_path, protocol, freeze=False).rehearse(jobs=1)
    assert results.tables["sort_returns"]["alpha_t"].notna().all()
    assert audit(results.path).faults == []


def test_groups_formed_each_june_are_reweighted_every_month(tmp_path):
    market = stocks(60, exits=True)
    results = run_sorts(tmp_path, market, {"annual": sort(groups=2, weight="firms.size", formation_months=[6])})
    scores = market.columns["score"].where(market.close.notna())
    in_june = scores[scores.index.month == 6]
    is_high = in_june.ge(in_june.median(axis=1), axis=0).reindex(scores.index, method="ffill", fill_value=False)
    weights = market.columns["size"].where(is_high & market.close.notna()).shift()
    returns = (market.close / market.close.shift() - 1).fillna(DELISTING_RETURN)
    expected = ((weights * returns).sum(axis=1) / weights.sum(axis=1))["2001":]
    groups = group_returns(results, "annual")
    np.testing.assert_allclose(groups[2], expected, atol=1e-14)
    earned = stored(results, "accounts", "annual.deterministic.baseline")["asset_contribution"]
    np.testing.assert_allclose(earned, groups[2] - groups[1], atol=1e-14)
    assert not results.tables["sort_returns"]["partial_decisions"].any()
    assert audit(results.path).faults == []


@pytest.mark.parametrize("schedule", [{"kind": "monthly", "months": [3, 9]}, {"kind": "every_n", "sessions": 2}])
def test_a_month_of_formation_needs_a_decision(tmp_path, schedule):
    with pytest.raises(ProtocolError, match="formation_months: needs a monthly schedule"):
        run_sorts(tmp_path, stocks(20), {"annual": sort(formation_months=[6]) | {"schedule": schedule}})


def test_the_first_screen_counts_the_decisions_that_held_cash(tmp_path):
    market = stocks(30)
    strategies = {"thin": sort("where(month == 3, nan, firms.score)"), "full": sort()}
    study = make_study(tmp_path / "study", monthly_protocol(market.close, strategies))
    screen = cli("run", "--data", market.saved(tmp_path / "data"), cwd=study.folder).stdout
    assert screen.count("held cash") == 1
    assert "thin held cash at 4 of 49 decisions" in screen
