"""Whole studies with costs by asset, financing and market impact, against a naive account."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from prereg.protocol.spec.costs import Impact
from prereg.runner import PreregError, audit, reproduce

from support import changed, make_study, saved, small_protocol, walks
from support.forgery import audited, rebuilt, said
from support.markets import panel_of
from support.naive_account import naive_sessions
from support.periodic import SYMBOLS, monthly_files, monthly_protocol, monthly_returns

KEY = ("trend", "deterministic", "baseline")
IMPACT = {"capital": 1e7, "coefficient": 0.8, "dollar_volume": "raw_close * volume", "window_sessions": 10}
QUOTES = {
    "kind": "per_symbol",
    "file": "quotes.csv",
    "columns": ["spread"],
    "available": {"after_days": 0},
    "expires_after_days": 0,
}
LEVERED = {"kind": "expression", "score": "0.7 * (change(close, 20) > 0) - 0.1", "portfolio": {"kind": "weights"}}
PROTOCOL = small_protocol(
    data__start="2016-06-01",
    data__end="2017-12-29",
    data__minimum_history_sessions=60,
    datasets={"quotes": QUOTES},
    strategies={"trend": LEVERED},
    execution__cost_bps="1 + quotes.spread / 2",
    execution__max_gross=2,
    execution__shorts={"borrow_bps_per_year": 40},
    execution__financing_bps_per_year=150,
    execution__impact=IMPACT,
    switches=["zero_cost", "zero_financing", "zero_impact", {"kind": "capital", "amount": 4e7}, "vectorized"],
)

_RANDOM = np.random.default_rng(3)
CLOSE = walks(start="2016-06-01", end="2017-12-29")
CLOSE *= 1.002 ** np.arange(len(CLOSE))[:, None]
DOLLAR_VOLUME = CLOSE * 0 + _RANDOM.lognormal(17, 0.5, CLOSE.shape)
SPREADS = CLOSE * 0 + _RANDOM.uniform(2, 60, CLOSE.shape)


def files_in(folder, spreads=SPREADS, dollar_volume=DOLLAR_VOLUME):
    """Prices in which AAA splits ten for one, with volumes as traded; and the spreads."""
    folder.mkdir(exist_ok=True)
    raw = CLOSE.copy()
    raw.loc[:"2017-06-14", "AAA"] *= 10
    columns = {"adj_close": CLOSE, "raw_close": raw, "volume": dollar_volume / raw}
    long = pd.concat({name: frame.stack() for name, frame in columns.items()}, axis=1)
    saved(long.rename_axis(["date", "symbol"]), folder / "prices.csv")
    saved(spreads, folder / "quotes.csv")
    return folder


def series_of(results, name):
    (path,) = results.path.glob(f"data/panels/main/series/accounts/{name}.csv")
    return pd.read_csv(path, index_col=0, parse_dates=True)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("costs")
    study = make_study(folder / "study", PROTOCOL)
    data = files_in(folder / "data")
    return study, data, study.run(data=data, jobs=1)


@pytest.mark.parametrize(
    ("account", "changes"),
    [
        ("trend.deterministic.baseline", {}),
        ("trend.deterministic.zero_cost", {"cost_bps": 0}),
        ("trend.deterministic.zero_financing", {"financing_bps": 0}),
        ("trend.deterministic.zero_impact", {"impact": None}),
        ("trend.deterministic.capital_40000000", {"impact": Impact(**IMPACT | {"capital": 4e7})}),
        ("trend.deterministic.vectorized", {"pegged": True}),
        ("buy_and_hold.deterministic.baseline", {}),
    ],
)
def test_each_variant_agrees_with_a_naive_account(ran, account, changes):
    weights = 0.7 * (CLOSE.pct_change(20) > 0) - 0.1
    rows = np.flatnonzero((CLOSE.index.year == 2017) & (np.diff(CLOSE.index.month, prepend=0) != 0))
    targets = {row: weights.iloc[row].tolist() for row in rows}
    if account.startswith("buy_and_hold"):
        targets = {rows[0]: [1 / 3] * 3}
    costs = {"cost_bps": 1 + SPREADS.to_numpy() / 2, "financing_bps": 150, "impact": Impact(**IMPACT)} | changes
    volume = DOLLAR_VOLUME.to_numpy()
    sessions = naive_sessions(
        panel_of(CLOSE), targets, 2, borrow_bps=40, fill="next_close", dollar_volume=volume, **costs
    )
    found = series_of(ran[2], account)
    assert found["net_return"].tolist() == pytest.approx([each.net_return for each in sessions[rows[0] :]], abs=1e-12)
    assert found["cost"].tolist() == pytest.approx([each.cost for each in sessions[rows[0] :]], abs=1e-12)


def test_the_study_audits_and_reproduces(ran):
    _, data, results = ran
    assert audit(results.path).headline == "internally consistent"
    assert reproduce(results.path, data=data).grade == "identical"
    page = results.report.read_text(encoding="utf-8")
    assert "Edge is gone at" in page
    assert '/capital">10 million<' in page
    assert "market impact on a capital of 10 million" in page


def test_at_the_break_even_capital_the_edge_is_gone(ran):
    study, data, results = ran
    row = results.tables["capacity"].set_index("against").loc["cash"]
    assert row["edge_before_impact"] > 20 * row["impact_drag"] > 0
    explored = study.explore({"execution.impact.capital": row["break_even_capital"]}, data=data, jobs=1)
    left = 252 * series_of(explored, "trend.deterministic.baseline")["net_return"].mean()
    assert abs(left) < 0.1 * row["edge_before_impact"]


def test_no_file_of_the_bundle_holds_a_spread_or_a_volume(ran):
    text = b"".join(path.read_bytes() for path in ran[2].path.rglob("*") if path.is_file()).decode(errors="replace")
    for values in (SPREADS, DOLLAR_VOLUME):
        assert not [value for value in values["2017":].to_numpy().ravel()[::7] if str(value)[:10] in text]


def test_financing_that_was_not_paid_fails_the_audit(ran):
    def unpaid(analysis):
        analysis.series.accounts[KEY] = analysis.series.accounts["trend", "deterministic", "zero_financing"]

    assert "below the frozen borrow fee or financing" in said(audited(rebuilt(ran[2].bundle, unpaid)))


def test_a_missing_spread_is_refused_by_symbol_and_date(tmp_path):
    spreads = SPREADS.copy()
    spreads.loc["2017-03-02", "BBB"] = np.nan
    with pytest.raises(PreregError, match=r"BBB is traded on 2017-03-02, and its execution\.cost_bps .* is missing"):
        make_study(tmp_path / "study", PROTOCOL).run(data=files_in(tmp_path / "data", spreads), jobs=1)


def test_a_missing_volume_is_refused_by_symbol_and_date(tmp_path):
    volume = DOLLAR_VOLUME.copy()
    volume.loc["2017-02-23", "CCC"] = np.nan
    with pytest.raises(PreregError, match=r"CCC is traded on 2017-03-02, .*dollar_volume for 2017-02-23 is missing"):
        make_study(tmp_path / "study", PROTOCOL).run(data=files_in(tmp_path / "data", dollar_volume=volume), jobs=1)


def test_a_late_dataset_does_not_change_what_is_charged(tmp_path):
    protocol = changed(PROTOCOL, switches=["zero_impact", {"kind": "data_lag", "sessions": 5}])
    results = make_study(tmp_path / "study", protocol).run(data=files_in(tmp_path / "data"), jobs=1)
    assert series_of(results, "trend.deterministic.data_lag_5").equals(series_of(results, "trend.*.baseline"))


def test_a_rehearsal_charges_a_stand_in_for_a_simulated_dataset(tmp_path):
    protocol = changed(PROTOCOL, execution__cost_bps="1e6 * quotes.spread")
    results = make_study(tmp_path, protocol, freeze=False).rehearse(markets=1)
    first = series_of(results, "trend.deterministic.zero_impact").query("traded_notional > 0").iloc[0]
    assert first["cost"] == pytest.approx(0.001 * first["traded_notional"])


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"execution__cost_bps": {"default": 5, "by_symbol": {"AAB": 1}}}, "by_symbol.AAB: no panel has that asset"),
        ({"execution__cost_bps": {"default": 5, "by_symbol": {"AAA": 1, "aaa": 2}}}, "AAA is listed twice"),
        ({"execution__cost_bps": {"default": 5, "by_symbol": {"AAA": -1}}}, "by_symbol.AAA: expected greater"),
        ({"execution__cost_bps": {"by_symbol": {"AAA": 1}}}, "cost_bps.default: this key is required"),
        ({"execution__cost_bps": "quotes.sprad"}, "Did you mean 'quotes.spread'"),
        ({"execution__cost_bps": "lag(quotes.spread, -1)"}, "cannot look ahead"),
        ({"execution__max_gross": 1}, "no cash is borrowed"),
        ({"execution__financing_bps_per_year": ...}, "zero_financing needs"),
        ({"execution__impact": ...}, "zero_impact and capital need"),
        ({"benchmarks": {"half": {"weights": {"AAA": 0.5}, "schedule": {"kind": "monthly"}}}}, "half.cost_bps"),
        ({"switches": []}, 'needs "zero_impact"'),
    ],
)
def test_costs_that_make_no_sense_cannot_be_frozen(tmp_path, changes, fault):
    with pytest.raises(PreregError, match=fault):
        make_study(tmp_path, changed(PROTOCOL, **changes))


def test_a_cost_for_a_symbol_that_the_files_lack_is_refused(tmp_path):
    costs = {"default": 5, "by_symbol": {"aaa": 1, "ZZZ": 1}}
    study = make_study(tmp_path / "study", small_protocol(panels__main__symbols="all", execution__cost_bps=costs))
    with pytest.raises(PreregError, match=r"by_symbol\.ZZZ: no panel has that asset"):
        study.run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)


def test_a_signal_close_baseline_pays_for_its_entry_in_the_first_month(tmp_path):
    costs = {"default": 100, "by_symbol": {"AAA": 50}}
    protocol = monthly_protocol(execution__cost_bps=costs, switches=["next_close", "same_close", "vectorized"])
    results = make_study(tmp_path / "study", protocol).run(data=monthly_files(tmp_path / "data"), jobs=1)
    growth = 1 + monthly_returns().loc["2003-01-31", SYMBOLS].mean()
    first = series_of(results, "buy_and_hold.*")["net_return"].iloc[0]
    assert 1 + first == pytest.approx(growth / (1 + 0.75 * 0.01 + 0.25 * 0.005), rel=1e-13)
    assert audit(results.path).headline == "internally consistent"

    def unpaid(analysis):
        key = ("momentum", "deterministic", "baseline")
        old = analysis.series.accounts[key]
        refund = old.cost * (np.arange(len(old.cost)) == 0)
        analysis.series.accounts[key] = replace(old, net_return=old.net_return + refund, cost=old.cost - refund)

    assert "the purchase before the window is not paid for" in said(audited(rebuilt(results.bundle, unpaid)))


def test_impact_on_monthly_data_is_that_of_the_months_before_the_trade(tmp_path):
    returns = monthly_returns()[SYMBOLS]
    traded = returns * 0 + np.random.default_rng(4).lognormal(19, 0.5, returns.shape)
    protocol = monthly_protocol(
        datasets={"trading": QUOTES | {"file": "trading.csv", "columns": ["value"], "expires_after_days": 10}},
        strategies={"even": {"kind": "expression", "score": "0.25", "portfolio": {"kind": "weights"}}},
        execution__impact=IMPACT | {"dollar_volume": "trading.value"},
        switches=["zero_impact", "next_close"],
    )
    data = monthly_files(tmp_path / "data")
    traded.set_axis(traded.index.map(pd.offsets.BMonthEnd().rollback)).to_csv(data / "trading.csv")
    results = make_study(tmp_path / "study", protocol).run(data=data, jobs=1)

    drifted = (1 + returns).div((1 + returns).sum(axis=1), axis=0)
    rate_of_whole_account = 0.8 * returns.rolling(10).std().shift() * np.sqrt(1e7 / traded.rolling(10).mean().shift())
    kept = pd.Series(1.0, returns.index)
    for _ in range(20):  # The targets are shares of what is left after the cost.
        kept = 1 - (rate_of_whole_account * drifted.rsub(kept / 4, axis=0).abs() ** 1.5).sum(axis=1)
    expected = (1 + returns.mean(axis=1)) * kept - 1
    found = series_of(results, "even.*.baseline")["net_return"]
    assert found.tolist()[1:-1] == pytest.approx(expected["2003-02":"2009-11"].tolist(), abs=1e-12)
    assert audit(results.path).headline == "internally consistent"
