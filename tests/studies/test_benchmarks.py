"""Registered benchmarks and buy-and-hold, through whole studies."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from prereg.artifacts.audit.account_checks import _could_be_bought
from prereg.artifacts.audit.panel_files import read_analysis
from prereg.marketdata.resampling import WithoutSignal
from prereg.protocol.errors import DataError, ProtocolError
from prereg.protocol.parsing import parse_protocol
from prereg.runner import audit, export, reproduce
from prereg.strategies.buy_and_hold import BuyAndHold

from support import changed, make_study, saved, small_protocol, walks
from support.fake_yahoo import FakeYahoo
from support.inference import claim
from support.panels import pipeline_on

MIX = {"weights": {"AAA": 0.5, "BOND": 0.3}, "schedule": {"kind": "monthly", "months": [3, 9]}}
PLAIN = small_protocol(switches=[], families={"f": {"level": 0.05, "method": "holm"}})
PLAIN["hypotheses"] = {"earns": claim("trend", "cash")}
WITH_MIX = changed(PLAIN, benchmarks={"mix": MIX})


def prices():
    """BOND has a weekend's prices that the panel lacks, and none on the day of one of its fills."""
    frame = walks(("AAA", "BBB", "CCC", "BOND"))
    frame.loc["2018-03-02", "BOND"] = np.nan
    frame.loc[pd.Timestamp("2018-06-09"), "BOND"] = frame.loc["2018-06-08", "BOND"] * 1.01
    return frame.sort_index()


def run(folder, protocol, frame):
    return make_study(folder / "study", protocol).run(data=saved(frame, folder / "prices.csv"))


@pytest.fixture(scope="module")
def tested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mix")
    protocol = changed(
        WITH_MIX,
        no_signal_null={"strategies": ["trend"], "draws": 79, "block_sessions": 1, "seed": 1},
        predictive_ability={"benchmark": "mix", "draws": 99},
        windows={"late": {"start": "2019-01-01", "end": "2019-12-31"}},
        hypotheses={"beats": claim("trend", "mix"), "null": claim("trend", "mix", test="no_signal_null")},
    )
    return folder, run(folder, protocol, prices())


def test_a_benchmark_pays_the_costs_of_its_symbols(tmp_path):
    frame = walks(("AAA", "BBB", "CCC", "BOND"))
    bonds = MIX | {"weights": {"BOND": 0.9}}
    stocks = MIX | {"weights": {"AAA": 0.9}}
    benchmarks = {"bonds": bonds, "at_2": bonds | {"cost_bps": 2}, "stocks": stocks, "at_30": stocks | {"cost_bps": 30}}
    protocol = changed(PLAIN, benchmarks=benchmarks, execution__cost_bps={"default": 30, "by_symbol": {"BOND": 2}})
    results = run(tmp_path, protocol, frame)
    returns = results.tables["benchmarks"].set_index("benchmark")["total_return"]
    assert returns["bonds"] == pytest.approx(returns["at_2"], abs=1e-12)
    assert returns["stocks"] == pytest.approx(returns["at_30"], abs=1e-12)
    assert audit(results.path).consistent


def test_a_benchmark_earns_what_a_loop_over_shares_does(tmp_path):
    frame = walks(("AAA", "BBB", "CCC", "BOND"))
    results = run(tmp_path, changed(WITH_MIX, benchmarks__mix__cost_bps=0), frame)
    closes = frame.loc["2017-01-02":, ["AAA", "BOND"]]
    firsts = closes.index.to_series().groupby(closes.index.to_period("M")).first()
    decisions = {closes.index[0], *(day for day in firsts if day.month in (3, 9))}
    cash, shares, values = 1.0, np.zeros(2), [1.0]
    for before, (_, close) in zip(closes.index, closes.iloc[1:].iterrows(), strict=False):
        values.append(cash + shares @ close)
        if before in decisions:
            cash, shares = 0.2 * values[-1], np.array([0.5, 0.3]) * values[-1] / close.to_numpy()
    np.testing.assert_allclose((1 + results.returns["mix"]).cumprod(), values, rtol=1e-12)


def test_it_is_tested_against_shown_and_no_trial(tested, tmp_path):
    _, results = tested
    tables = results.tables
    difference = 252 * (results.returns["trend"] - results.returns["mix"]).mean()
    draws = pd.read_csv(results.path / "data/panels/main/series/reruns/no_signal_null.csv")
    assert draws["mix:baseline:return"].std() > 0.02
    under_null = (draws["trend:baseline:return"] - draws["mix:baseline:return"]).mean()
    np.testing.assert_allclose(tables["hypotheses"]["estimate"], [difference, difference - under_null], rtol=1e-8)
    assert tables["hypotheses"]["standard_error"].between(0.05, 0.1).all()
    assert tables["benchmarks"]["holds"].tolist() == ["50% AAA, 30% BOND, 20% cash"]
    assert tables["predictive_ability"]["benchmark"].tolist() == ["mix"]
    late = (1 + results.returns["mix"]["2019":]).prod() - 1
    np.testing.assert_allclose(tables["benchmarks_by_window"]["total_return"], [late], rtol=1e-9)
    assert "mix" in set(tables["growth"]["strategy"])
    assert tables["held_up_orders"].set_index("strategy").loc["mix", "delayed_orders"] == 1
    assert "50% AAA, 30% BOND, 20% cash" in results.report.read_text(encoding="utf-8")

    without = run(tmp_path, PLAIN, prices()).tables
    for name in ("family_summary", "target_tapes", "panels", "deflated_sharpe"):
        columns = without[name].columns.difference(["protocol_sha256", "input_sha256"])
        pd.testing.assert_frame_equal(tables[name][columns], without[name][columns])


@pytest.mark.long
def test_it_is_audited_reproduced_and_exported_without_its_daily_returns(tested, tmp_path):
    folder, results = tested
    assert audit(results.path).consistent
    assert reproduce(results.path, data=folder / "prices.csv").grade == "identical"
    other = prices()
    other.loc["2018":, "BOND"] *= 1.01
    assert reproduce(results.path, data=saved(other, tmp_path / "other.csv")).grade == "different"

    export(tmp_path / "out.zip", study=folder / "study")
    assert audit(tmp_path / "out.zip").consistent
    assert not [name for name in zipfile.ZipFile(tmp_path / "out.zip").namelist() if "mix." in name]


def test_all_leaves_out_its_symbols_unless_they_are_also_assets(tmp_path):
    protocol = changed(WITH_MIX, panels__main__symbols="all", benchmarks__mix__also_assets=["AAA"])
    assert list(run(tmp_path, protocol, prices()).weights["trend"]) == ["AAA", "BBB", "CCC"]


def test_it_changes_no_registered_random_walk(tmp_path):
    source = {
        "data__source": {"kind": "random_walk", "seed": 1, "daily_volatility": 0.01},
        "execution__fill": "next_open",
    }
    without, with_mix = (
        make_study(tmp_path / str(number), changed(protocol, **source)).run().returns
        for number, protocol in enumerate((PLAIN, WITH_MIX))
    )
    pd.testing.assert_series_equal(with_mix["trend"], without["trend"])


def test_a_ragged_rehearsal_keeps_its_symbols_whole(tmp_path):
    weights = dict.fromkeys(["BBB", "CCC", "BOND"], 0.3)
    protocol = changed(WITH_MIX, data__alignment="ragged", data__delisting_return=0, benchmarks__mix__weights=weights)
    protocol["hypotheses"] = {"beats": claim("trend", "mix")}
    results = make_study(tmp_path, protocol, freeze=False).rehearse(markets=3)
    assert audit(results.path).consistent


def test_the_no_signal_null_draws_it_on_the_panels_dates():
    panel = pipeline_on(WITH_MIX, walks(("AAA", "BBB", "BOND", "CCC"))).panel
    drawn = WithoutSignal(panel, 1).draw(np.random.default_rng(0))
    assert not np.allclose(drawn.close.dense(), panel.close.dense())
    np.testing.assert_allclose(drawn.benchmark_prices["AAA"].fields["close"], drawn.close.dense()[:, :1])


@pytest.mark.parametrize(
    ("blank", "message"),
    [
        (slice("2017-05-31"), "BOND has no close until 2017-06-01, and is to be bought on 2017-01-02"),
        (slice("2019-07-01", None), "BOND has no close after 2019-06-28, and the panel runs to 2019-12-31"),
        (slice("2018-07-02", "2018-07-09"), "BOND has no close for 6 sessions from 2018-07-02"),
    ],
)
def test_missing_prices_are_refused_by_symbol_and_date(tmp_path, blank, message):
    frame = prices()
    frame.loc[blank, "BOND"] = np.nan
    with pytest.raises(DataError, match=f"Benchmark mix: {message}"):
        run(tmp_path, changed(WITH_MIX, data__flags__gap="report"), frame)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"benchmarks__mix__weights": {"AAA": 60, "BOND": 40}}, "they sum to 100"),
        ({"benchmarks__mix__weights": {"aaa": 1}}, "also written AAA"),
        ({"benchmarks__Trend": MIX}, "benchmarks.Trend: that name"),
        ({"benchmarks__mix__panels": ["mian"]}, "no panel 'mian'"),
        ({"benchmarks__mix__also_assets": ["AAA"]}, "it has no effect"),
        ({"panels__main__symbols": "all"}, "also_assets: required"),
        ({"hypotheses__earns": claim("mix", "cash")}, "can only be tested against"),
        ({"hypotheses__earns": claim("trend", "mixx")}, "'mix'"),
        ({"predictive_ability": {"benchmark": "trend", "draws": 99}}, "expected one of cash, buy_and_hold, mix"),
    ],
)
def test_a_faulty_benchmark_is_refused(changes, message):
    with pytest.raises(ProtocolError, match=message):
        parse_protocol(json.dumps(changed(WITH_MIX, **changes)).encode())


def test_buy_and_hold_says_that_it_holds_only_the_early_asset(tmp_path):
    frame = walks()
    frame.loc[:"2017-06-30", ["BBB", "CCC"]] = np.nan
    protocol = changed(PLAIN, data__alignment="ragged", data__delisting_return=0)
    results = run(tmp_path, changed(protocol, hypotheses={"beats": claim("trend", "buy_and_hold")}), frame)
    np.testing.assert_allclose(
        results.returns["buy_and_hold"][2:], frame["AAA"].pct_change()["2017-01-04":], atol=1e-12
    )
    holds = "only AAA: 1 of 3 assets"
    assert results.tables["buy_and_hold"]["holds"].tolist() == [holds]
    assert holds in results.tables["hypotheses"]["note"][0]
    assert results.report.read_text(encoding="utf-8").count(holds) >= 3
    assert audit(results.path).consistent

    analysis = read_analysis(results.bundle.panels["main"], {})
    assert _could_be_bought(analysis)
    everything = BuyAndHold(assets_held=3, assets_later=0, symbols=())
    analysis.notes = analysis.notes.model_copy(update={"buy_and_hold": everything})
    assert not _could_be_bought(analysis)


def test_development_reads_no_benchmark_and_says_what_buy_and_hold_holds(tmp_path):
    frame = walks()
    frame.loc[:"2016-06-30", ["BBB", "CCC"]] = np.nan
    window = {"evaluation_start": "2016-01-04", "end": "2016-12-30"}
    protocol = changed(WITH_MIX, data__alignment="ragged", data__delisting_return=0, data__development=window)
    trials = make_study(tmp_path / "study", protocol, freeze=False).develop(data=saved(frame, tmp_path / "prices.csv"))
    assert "It holds only AAA: 1 of 3 assets." in repr(trials)


def test_its_symbols_are_downloaded_with_the_panels(tmp_path):
    provider = FakeYahoo(walks(("AAA", "BBB", "CCC", "BOND")))
    study = make_study(tmp_path, changed(WITH_MIX, data__source={"kind": "yfinance"}))
    assert study.run(session=provider.session, jobs=1).returns["mix"].std() > 0
    assert provider.fetched == ["AAA", "BBB", "BOND", "CCC"]


def test_a_symbol_that_the_files_lack_is_named(tmp_path):
    with pytest.raises(DataError, match="BOND"):
        run(tmp_path, WITH_MIX, walks())
