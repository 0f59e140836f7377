"""The built-in rules, schedules and kinds of cash, on other settings than the ETF study's, against plain pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prereg.artifacts.audit.panel_files import read_analysis, read_tapes
from prereg.runner import DataError, StrategyError

from support import make_study, saved, small_protocol, walks

SYMBOLS = ["NA", "TRUE", "0050", "b", "A.X", "Z"]
PRICES = walks(SYMBOLS, seed=5)
RULES = {
    "trend": {"kind": "ts_momentum", "lookback_sessions": 40},
    "winners": {"kind": "cross_sectional_momentum", "lookback_sessions": 90, "skip_sessions": 7, "top": 2},
    "losers": {"kind": "short_term_reversal", "lookback_sessions": 3, "top": 4},
}


def run(folder, prices=PRICES, more=(), **changes):
    study = make_study(folder / "study", small_protocol(**{"panels__main__symbols": SYMBOLS, **changes}))
    return study.run(data=[saved(prices, folder / "prices.csv"), *more], jobs=1)


def tapes(results):
    found = read_tapes(results.bundle.panels["main"])
    return {key[:2]: pd.DataFrame(t.weights, pd.DatetimeIndex(t.dates), t.symbols) for key, _, t in found}


@pytest.mark.parametrize(
    ("schedule", "dates"),
    [
        ({"kind": "monthly"}, lambda days: days[~days.to_period("M").duplicated()]),
        ({"kind": "weekly"}, lambda days: days[~days.to_period("W").duplicated()]),
        ({"kind": "daily"}, lambda days: days),
        ({"kind": "every_n", "sessions": 10}, lambda days: days[days >= "2017-01-04"][::10]),
    ],
)
def test_rules_decide_as_plain_pandas_does(tmp_path, schedule, dates):
    prices = PRICES.drop(PRICES.index[::17])[sorted(SYMBOLS)]
    found = tapes(run(tmp_path, prices, schedule=schedule, strategies=RULES, data__evaluation_start="2017-01-04"))
    rising = prices.pct_change(40) > 0
    recent = prices.pct_change(3)
    expected = {
        "trend": rising.div(rising.sum(axis=1), axis=0).fillna(0),
        "winners": ((prices.shift(7) / prices.shift(90)).rank(axis=1, ascending=False, method="first") <= 2) / 2,
        "losers": (recent.where(recent < 0).rank(axis=1, method="first") <= 4) / 4,
    }
    decided = dates(prices.index)[dates(prices.index) >= "2017-01-04"]
    for name, weights in expected.items():
        assert list(found[name, "deterministic"].index) == list(decided)
        assert np.array_equal(found[name, "deterministic"], weights.loc[decided])


def test_a_tie_goes_to_the_first_symbol(tmp_path):
    same = pd.DataFrame(dict.fromkeys(SYMBOLS, PRICES["Z"]))
    weights = tapes(run(tmp_path, same, strategies=RULES))["winners", "deterministic"]
    assert (weights[["0050", "A.X"]] == 0.5).all(axis=None)


def test_a_lookback_needs_one_more_price_than_it_has_sessions(tmp_path):
    rows = int((PRICES.index < "2017-01-02").sum())
    assert len(tapes(run(tmp_path / "a", strategies__trend__lookback_sessions=rows))["trend", "deterministic"]) == 36
    with pytest.raises(StrategyError, match="no asset has a score at the first decision"):
        run(tmp_path / "b", strategies__trend__lookback_sessions=rows + 1)


LEARNED = small_protocol()["strategies"] | {
    "fitted": {
        "kind": "learned",
        "seeds": [1],
        "average_over_seeds": "metrics",
        "features": ["diff(log(close), 5)", "ordinal_rank(std(change(close, 1), 21))"],
        "sample": "daily",
        "label": {"kind": "log_return", "entry": "signal_close", "sessions": 21, "demean": True},
        "pooling": "pooled",
        "split": {
            "kind": "rolling",
            "window_dates": 60,
            "refit_every_dates": 15,
            "gap_sessions": 0,
            "minimum_training_dates": 24,
            "if_too_short": "stop",
        },
        "model": {"kind": "least_squares", "params": {}, "standardize": True},
        "portfolio": {"kind": "top", "count": 2, "above": 0},
    }
}


@pytest.mark.long
@settings(max_examples=8)
@given(st.integers(530, len(PRICES) - 2), st.integers(0, 99))
def test_changing_the_future_never_changes_a_decision(tmp_path_factory, cut, seed):
    other = PRICES.copy()
    other.iloc[cut + 1 :] *= np.random.default_rng(seed).uniform(0.9, 1.1, other.iloc[cut + 1 :].shape)
    changes = {"strategies": RULES | LEARNED, "schedule": {"kind": "daily"}, "switches": []}
    before, after = (tapes(run(tmp_path_factory.mktemp("run"), prices, **changes)) for prices in (PRICES, other))
    for key in before:
        pd.testing.assert_frame_equal(
            before[key][: PRICES.index[cut]], after[key][: PRICES.index[cut]], check_exact=True
        )
    assert any(not before[key].equals(after[key]) for key in before)


def test_a_missing_price_drops_its_row_and_is_never_a_zero_return(tmp_path):
    prices = PRICES.copy()
    prices.loc["2018-03-06":"2018-03-07", "Z"] = np.nan
    everything = {"all_in": {"kind": "expression", "score": "1 / 6", "portfolio": {"kind": "weights"}}}
    results = run(tmp_path, prices, strategies=everything, schedule={"kind": "daily"}, execution__cost_bps=0)
    series = read_analysis(results.bundle.panels["main"], {}).series
    returns = pd.Series(series.accounts["all_in", "deterministic", "baseline"].net_return, series.dates)
    assert returns["2018-03-08"] == pytest.approx((prices.loc["2018-03-08"] / prices.loc["2018-03-05"]).mean() - 1)
    assert results.tables["panels"]["rows_dropped"].item() == 2
    coverage = results.tables["data_coverage"].set_index("symbol")
    assert coverage.loc["Z", "missing_dates"] == "2018-03-06 to 2018-03-07"


@pytest.mark.parametrize(
    ("unit", "day_count", "friday", "monday"),
    [
        ("percent", "actual_360", 0.02 / 360, 0.05 * 3 / 360),
        ("percent", "actual_365", 0.02 / 365, 0.05 * 3 / 365),
        ("fraction", "sessions", 0.02 / 260, 0.05 / 260),
    ],
)
def test_cash_earns_the_rate_known_at_the_previous_close(tmp_path, unit, day_count, friday, monday):
    rates = pd.DataFrame({"BILL": np.where(PRICES.index < "2018-06-01", 0.02, 0.05)}, PRICES.index)
    file = saved(rates * (100 if unit == "percent" else 1), tmp_path / "rates.csv")
    cash = {"kind": "rate", "symbol": "BILL", "unit": unit, "day_count": day_count}
    results = run(tmp_path, more=[file], panels__main__cash=cash, data__sessions_per_year=260)
    series = read_analysis(results.bundle.panels["main"], {}).series
    earned = pd.Series(series.cash_returns, series.dates)
    assert earned["2018-06-01":"2018-06-04"].tolist() == pytest.approx([friday, monday], rel=1e-12)


@pytest.mark.parametrize(
    ("rows", "unit", "cause"), [(900, "percent", "no rate in the 45 days"), (9999, "fraction", "unit")]
)
def test_a_rate_that_ends_early_or_is_in_another_unit_is_refused(tmp_path, rows, unit, cause):
    file = saved(pd.DataFrame({"BILL": 4.0}, PRICES.index[:rows]), tmp_path / "rates.csv")
    cash = {"kind": "rate", "symbol": "BILL", "unit": unit, "day_count": "sessions"}
    with pytest.raises(DataError, match=cause):
        run(tmp_path, more=[file], panels__main__cash=cash)


def test_each_switch_is_the_baseline_of_a_protocol_that_changes_that_one_thing(tmp_path):
    switches = [{"kind": "cost", "bps": 2.5}, "every_offset", "zero_cost"]
    schedule = {"kind": "every_n", "sessions": 3}
    variants = run(tmp_path / "a", schedule=schedule, switches=switches).tables["family_summary"].set_index("variant")
    assert set(variants.index) == {"baseline", "cost_2.5bps", "offset_1", "offset_2", "zero_cost"}
    for name, changes in {
        "baseline": {},
        "cost_2.5bps": {"execution__cost_bps": 2.5},
        "zero_cost": {"execution__cost_bps": 0},
        "offset_2": {"data__evaluation_start": "2017-01-04"},
    }.items():
        alone = run(tmp_path / name, schedule=schedule, switches=[], **changes).tables["family_summary"]
        assert variants.loc[name, "total_return"] == pytest.approx(alone["total_return"].item(), abs=1e-11)


def test_buy_and_hold_is_bought_once_at_the_first_fill(tmp_path):
    expected = (PRICES.iloc[-1] / PRICES.loc["2017-01-03"]).mean() / 1.0013 - 1
    assert run(tmp_path).tables["buy_and_hold"]["total_return"].item() == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize(
    ("prices", "changes", "cause"),
    [
        (PRICES[:"2019-12-04"], {}, "no row from 2019-12-05 to 2019-12-31, at the end"),
        (
            PRICES.drop(PRICES["2017-01-01":"2017-01-20"].index),
            {},
            "no row from 2017-01-02 to 2017-01-22, at the start",
        ),
        (PRICES, {"data__sessions_per_year": 365}, "about 261 rows a year"),
        (PRICES.resample("D").interpolate(), {}, "about 365 rows a year"),
    ],
)
def test_prices_must_cover_the_window_on_the_declared_calendar(tmp_path, prices, changes, cause):
    with pytest.raises(DataError, match=cause):
        run(tmp_path, prices, **changes)


def test_a_refused_short_file_binds_nothing(tmp_path):
    study = make_study(tmp_path / "study")
    with pytest.raises(DataError, match="at the end"):
        study.run(data=saved(walks()[:"2019-12-23"], tmp_path / "stale.csv"), jobs=1)
    assert study.run(data=saved(walks(), tmp_path / "whole.csv"), jobs=1).evidence == "registered"
    assert "failure" in [moment.kind for moment in study.status().history]
