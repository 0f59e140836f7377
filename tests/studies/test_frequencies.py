"""Studies of weekly and monthly data, and `signal_close` baselines, against plain pandas."""

import numpy as np
import pandas as pd
import pytest

from prereg.runner import PreregError, audit, reproduce

from support import SHARED, make_study, needs_shared, saved, small_protocol, walks
from support.periodic import BEST, MOMENTUM, SYMBOLS, monthly_files, monthly_protocol, monthly_returns
from support.predicting import learned

EVERY_3 = {"kind": "every_n", "sessions": 3}


def run(folder, protocol, data=None, files=()):
    return make_study(folder / "study", protocol, files).run(data=data or monthly_files(folder / "data"))


def net_returns(results, strategy="momentum", variant="baseline"):
    (path,) = results.path.glob(f"data/panels/main/**/{strategy}.*.{variant}.csv")
    return pd.read_csv(path, index_col=0, parse_dates=True)["net_return"]


def assert_audits(results):
    found = audit(results.path)
    assert found.headline == "internally consistent", found


def by_hand(returns, decides, lag=0):
    """Hold the two best of three rows, equally. Trade `lag` rows after each row that `decides`, and drift between."""
    scores = (1 + returns[SYMBOLS]).cumprod().pct_change(3)
    targets = (scores.rank(axis=1, ascending=False) <= 2) / 2
    held = pd.Series(0.0, SYMBOLS)
    earned = {}
    for row, (day, row_returns) in enumerate(returns.iterrows()):
        earned[day] = held @ row_returns[SYMBOLS] + (1 - held.sum()) * row_returns["RF"]
        held = held * (1 + row_returns[SYMBOLS]) / (1 + earned[day])
        if row >= lag and decides[row - lag]:
            held = targets.iloc[row - lag]
    return pd.Series(earned)


def test_each_month_earns_the_weights_of_the_close_before_in_both_engines(tmp_path):
    results = run(tmp_path, monthly_protocol())
    returns = monthly_returns()
    from_december = returns.index >= "2002-12-31"
    for variant, lag in [("baseline", 0), ("vectorized", 0), ("next_close", 1)]:
        expected = by_hand(returns, from_december, lag)["2003":]
        np.testing.assert_allclose(net_returns(results, variant=variant), expected, atol=1e-12)
    excess = (by_hand(returns, from_december) - returns["RF"])["2003":]
    baseline = results.tables["family_summary"].set_index("variant").loc["baseline"]
    assert baseline["cash_excess_sharpe"] == pytest.approx(12**0.5 * excess.mean() / excess.std())
    page = results.report.read_text(encoding="utf-8")
    assert "trades at the very close that gave its signal" in page[: page.index('id="switches"')]
    assert "Decided at the end of each month" in page
    assert "blocks of 4 months" in page
    assert "4 sessions" not in page


def test_each_strategy_follows_its_own_schedule_from_its_last_decision_before_the_window(tmp_path):
    months = {"annual": [6], "quarterly": [2, 5, 8, 11]}
    strategies = {name: MOMENTUM | {"schedule": {"kind": "monthly", "months": own}} for name, own in months.items()}
    switches = ["next_close", {"kind": "delay", "sessions": 3}, "same_close", "costed_comparator", "vectorized"]
    results = run(tmp_path, monthly_protocol(strategies=strategies, switches=switches))
    returns = monthly_returns()
    for name, first in [("annual", "2002-06-30"), ("quarterly", "2002-11-30")]:
        decides = returns.index.month.isin(months[name]) & (returns.index >= first)
        for variant, lag in [("baseline", 0), ("delay_3", 3)]:
            expected = by_hand(returns, decides, lag)["2003":]
            np.testing.assert_allclose(net_returns(results, name, variant), expected, atol=1e-12)
    assert_audits(results)


def test_offsets_move_each_strategys_own_schedule(tmp_path):
    strategies = {"momentum": MOMENTUM, "slow": MOMENTUM | {"schedule": {"kind": "every_n", "sessions": 5}}}
    protocol = monthly_protocol(schedule=EVERY_3, strategies=strategies, switches=["next_close", "every_offset"])
    results = run(tmp_path, protocol)
    returns = monthly_returns()
    rows = np.arange(len(returns)) - 36
    for name, step, offset in [("momentum", 3, 2), ("momentum", 3, 4), ("slow", 5, 4)]:
        expected = by_hand(returns, (rows % step == offset % step) & (rows >= -step))["2003":]
        np.testing.assert_allclose(net_returns(results, name, f"offset_{offset}"), expected, atol=1e-12)
    assert_audits(results)


def test_every_kind_of_strategy_is_invested_from_the_first_month_on_its_own_schedule(tmp_path):
    half_yearly = {"schedule": {"kind": "monthly", "on": "last", "months": [3, 9]}}
    model = learned(features=["change(close, 1)"], portfolio=BEST, sample="schedule", split__minimum_training_dates=2)
    model["label"] = model["label"] | {"sessions": 1, "entry": "signal_close"}
    strategies = {
        "rule": {"kind": "cross_sectional_momentum", "lookback_sessions": 6, "skip_sessions": 1, "top": 2},
        "python": {"kind": "python", "file": "rule.py", "function": "decide", "params": {}},
        "tape": {"kind": "tape", "file": "tape.csv"},
        "model": model,
    }
    files = {
        "rule.py": "def decide(history):\n    return {'AAA': 0.5, 'BBB': 0.5}\n",
        "tape.csv": "date,AAA,BBB\n2001-05-31,0.5,0.5\n2005-01-14,0.25,0.75\n",
    }
    protocol = monthly_protocol(
        strategies={name: strategy | half_yearly for name, strategy in strategies.items()},
        execution__cost_bps=10,
        no_signal_null={"strategies": ["rule"], "draws": 19, "block_sessions": 3, "seed": 1},
    )
    results = run(tmp_path, protocol, files=files)
    for name in strategies:
        (path,) = results.path.glob(f"data/panels/main/**/{name}.*.baseline.csv")
        accounts = pd.read_csv(path, index_col=0, parse_dates=True)
        assert accounts["risky_exposure"].iloc[0] == pytest.approx(1)
        assert set(accounts.index[accounts["traded_notional"] > 0].month) == {3, 9}
    assert_audits(results)


def test_a_tape_is_traded_at_the_close_of_each_month_that_it_names(tmp_path):
    tape = "date,AAA,BBB\n2002-12-30,1,0\n2005-04-01,0,1\n"
    protocol = monthly_protocol(strategies={"given": {"kind": "tape", "file": "tape.csv"}})
    returns = monthly_returns()
    expected = pd.concat([returns["AAA"]["2003":"2005-04"], returns["BBB"]["2005-05":]])
    np.testing.assert_allclose(net_returns(run(tmp_path, protocol, files={"tape.csv": tape}), "given"), expected)


def test_borrow_fees_and_a_cash_rate_accrue_for_a_whole_month(tmp_path):
    data = monthly_files(tmp_path / "data")
    saved(pd.DataFrame({"BILL": 3.6}, pd.bdate_range("2000", "2010", name="date")), data / "rate.csv")
    protocol = monthly_protocol(
        panels__main__cash={"kind": "rate", "symbol": "BILL", "unit": "percent", "day_count": "actual_360"},
        strategies__momentum={"kind": "expression", "score": "0 * close - 0.1", "portfolio": {"kind": "weights"}},
        execution__shorts={"borrow_bps_per_year": 120},
    )
    protocol["data"]["reading"].append({"files": "rate.csv", "values": "rate"})
    returns = monthly_returns()["2003":]
    expected = -0.1 * returns[SYMBOLS].sum(axis=1) + 1.4 * 0.0001 * returns.index.day - 0.4 * 0.001
    np.testing.assert_allclose(net_returns(run(tmp_path, protocol, data)), expected, atol=1e-12)


def test_a_stock_that_ends_is_delisted_in_the_next_month_and_never_chosen_again(tmp_path):
    returns = monthly_returns()
    returns.loc["2009-11":, "AAA"] = np.nan
    protocol = monthly_protocol(
        data__alignment="ragged",
        data__delisting_return=-0.3,
        strategies__momentum__portfolio={"kind": "top", "count": 4, "above": None},
    )
    results = run(tmp_path, protocol, monthly_files(tmp_path / "data", returns))
    november = returns[SYMBOLS].iloc[-2].fillna(-0.3).mean()
    december = returns.iloc[-1].sum() / 4  # Three stocks, and cash in the fourth place.
    assert net_returns(results).iloc[-2:].tolist() == pytest.approx([november, december])
    assert_audits(results)


@pytest.mark.parametrize("available", [{"after_days": 0}, {"after_days": 1}, {"after_months": 2}])
def test_a_dataset_lines_up_whichever_day_ends_its_months(tmp_path, available):
    returns = monthly_returns()
    sizes = returns[SYMBOLS].rename_axis(columns="symbol").stack().rename("size").reset_index()
    data = monthly_files(tmp_path / "data")
    sizes.to_csv(data / "calendar.csv", index=False)
    sizes.assign(date=sizes["date"].map(pd.offsets.BMonthEnd().rollback)).to_csv(data / "trading.csv", index=False)
    rows_late = available.get("after_months") or available["after_days"]
    dataset = {"kind": "per_symbol", "columns": ["size"], "available": available}
    dataset["expires_after_days"] = 31 * rows_late + 1
    names = ("calendar", "trading")
    protocol = monthly_protocol(
        datasets={name: dataset | {"file": f"{name}.csv"} for name in names},
        strategies={name: MOMENTUM | {"score": f"{name}.size"} for name in names},
    )
    results = run(tmp_path, protocol, data)
    chosen = returns[SYMBOLS].shift(rows_late + 1).rank(axis=1, ascending=False) <= 2
    for name in names:
        np.testing.assert_allclose(net_returns(results, name), returns[SYMBOLS][chosen].mean(axis=1)["2003":])


def test_a_release_on_the_weekend_after_a_months_close_waits_for_the_next_row(tmp_path):
    returns = monthly_returns()
    scores = returns[SYMBOLS].rename_axis(columns="symbol").stack().rename("score").reset_index()
    scores["released"] = scores["date"] - pd.Timedelta(days=10)
    scores.loc[scores["date"].dt.year == 2004, "released"] = scores["date"]
    scores["date"] -= pd.Timedelta(days=20)
    data = monthly_files(tmp_path / "data")
    scores.to_csv(data / "news.csv", index=False)
    dataset = {"kind": "per_symbol", "file": "news.csv", "columns": ["score"], "available": {"column": "released"}}
    protocol = monthly_protocol(
        datasets={"news": dataset | {"expires_after_days": None}},
        strategies={"momentum": MOMENTUM | {"score": "news.score"}},
    )
    known = returns[SYMBOLS].copy()
    is_late = (known.index.year == 2004) & (known.index.day_of_week > 4)
    known[is_late] = known.shift()[is_late]
    chosen = known.shift().rank(axis=1, ascending=False) <= 2
    expected = returns[SYMBOLS][chosen].mean(axis=1)["2003":]
    np.testing.assert_allclose(net_returns(run(tmp_path, protocol, data)), expected)


@pytest.mark.parametrize(
    ("scale", "declared", "right"), [(100, "returns", "percent_returns"), (1, "percent_returns", "returns")]
)
def test_the_market_beside_small_bill_returns_shows_their_unit(tmp_path, scale, declared, right):
    returns = monthly_returns()
    (tmp_path / "data").mkdir()
    (1 + returns[SYMBOLS]).cumprod().to_csv(tmp_path / "data" / "stocks.csv")
    (scale * pd.DataFrame({"Mkt-RF": returns[SYMBOLS[0]], "RF": 0.0001})).to_csv(tmp_path / "data" / "factors.csv")
    protocol = monthly_protocol(data__reading=[{"files": "factors.csv", "values": declared}])
    with pytest.raises(PreregError, match=f"(?s)which no market does.*--values {right}"):
        run(tmp_path, protocol, tmp_path / "data")


def test_weekly_prices_run_rehearse_and_reproduce(tmp_path):
    prices = walks(SYMBOLS).resample("W-FRI").last()[:"2019-12-27"]
    protocol = monthly_protocol(
        data=small_protocol()["data"] | {"frequency": "weekly", "sessions_per_year": 52, "end": "2019-12-29"},
        data__minimum_history_sessions=52,
        data__alignment="ragged",
        data__delisting_return=0,
        panels__main__cash={"kind": "zero"},
        schedule={"kind": "weekly"},
    )
    study = make_study(tmp_path / "study", protocol)
    assert study.rehearse(markets=2).tables["panels"]["evaluation_sessions"].tolist() == [156]
    results = study.run(data=saved(prices, tmp_path / "prices.csv"))
    returns = prices.pct_change().fillna(0).assign(RF=0.0)
    np.testing.assert_allclose(net_returns(results), by_hand(returns, returns.index > "2016-12-25")["2017":])
    assert reproduce(results.path, data=tmp_path / "prices.csv").grade == "identical"


def test_on_daily_prices_the_first_decision_is_the_last_month_end_before_the_window(tmp_path):
    prices = walks(SYMBOLS)
    protocol = monthly_protocol(
        data=small_protocol()["data"] | {"evaluation_start": "2017-01-17"},
        panels__main__cash={"kind": "zero"},
        switches=[{"kind": "delay", "sessions": 12}, {"kind": "delay", "sessions": 11}],
    )
    results = run(tmp_path, protocol, saved(prices, tmp_path / "prices.csv"))
    returns = prices.pct_change().fillna(0).assign(RF=0.0)["2016-11":"2017-06"]
    decides = returns.index.isin(pd.date_range("2016-12", "2018", freq="BME"))
    np.testing.assert_allclose(net_returns(results)[:"2017-06"], by_hand(returns, decides)["2017-01-17":], atol=1e-12)
    assert_audits(results)


def test_what_would_give_a_wrong_number_is_refused(tmp_path):
    def refusal(name, returns=None, **changes):
        (tmp_path / name).mkdir()
        with pytest.raises(PreregError) as refused:
            run(tmp_path / name, monthly_protocol(**changes), monthly_files(tmp_path / name / "data", returns))
        return str(refused.value)

    prices = (1 + monthly_returns()).cumprod().drop(pd.Timestamp("2001-05-31"))
    assert "no row for 1 month(s), the first ending on 2001-05-31" in refusal("gap", prices, data__reading=[])
    assert "percent_returns" in refusal("percent", data__reading=[{"values": "returns"}])
    late = {"data__start": "2002-07-01", "data__minimum_history_sessions": 3, "schedule__months": [6]}
    assert "no decision of the schedule falls before" in refusal("late", **late)


@pytest.mark.parametrize("declared", [235, 294, 310])
def test_a_rehearsal_has_the_declared_rows_a_year(tmp_path, declared):
    study = make_study(tmp_path, small_protocol(data__sessions_per_year=declared, switches=[]), freeze=False)
    assert study.rehearse(markets=2).tables["panels"]["evaluation_sessions"][0] == pytest.approx(3 * declared, abs=3)


@pytest.mark.long
@needs_shared
def test_saturday_trading_is_refused_at_252_and_right_with_the_setting_that_the_refusal_names(tmp_path):
    path = SHARED / "data" / "french" / "10_Industry_Portfolios_Daily.csv"

    def cagr(sessions_per_year, end="1951-12-31"):
        protocol = small_protocol(
            data__start="1926-07-01",
            data__evaluation_start="1928-01-01",
            data__end=end,
            data__sessions_per_year=sessions_per_year,
            data__reading=[{"values": "percent_returns"}],
            panels__main__symbols=["NoDur"],
            switches=[],
        )
        return run(tmp_path / f"{sessions_per_year}-{end}", protocol, path).tables["buy_and_hold"].iloc[0]

    with pytest.raises(PreregError, match="amend that setting to 294"):
        cagr(252)
    with pytest.raises(PreregError, match="amend that setting to 262"):
        cagr(252, end="2024-12-31")
    right = cagr(294)
    assert right["cagr"] == pytest.approx((1 + right["total_return"]) ** (1 / 24) - 1, rel=2e-3)
    assert f"{right['cagr']:.2%}" == "5.34%"
    assert f"{(1 + right['cagr']) ** (252 / 294) - 1:.2%}" == "4.56%"
