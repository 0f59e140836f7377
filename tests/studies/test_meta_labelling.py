"""The meta-labelling template, its known answer and its page."""

import json
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import sklearn

from prereg.engines import barriers
from prereg.marketdata.readers.catalog import read_files
from prereg.protocol.errors import DataError
from prereg.runner import Study, audit, reproduce
from prereg.runner.scaffold import template_files
from prereg.strategies.features.names import request_of

from support import ROOT, SHARED, changed, make_study, needs_shared
from support.inference import analysed, fair_bars, found_on, meta_protocol, meta_strategy, pipeline_of, plan_of

INDIA = SHARED / "data" / "stocks" / "india.parquet"
TEMPLATE = json.loads(template_files("meta-labelling")["protocol.json"])
QUICK = changed(TEMPLATE, no_signal_null=...)
PAGE = (ROOT / "docs" / "studies" / "meta-labelling.md").read_text(encoding="utf-8")
HAS_OLDEST_TREES = sklearn.__version__.startswith("1.8.")


def india(protocol, panel):
    plan = plan_of(protocol)
    return plan, panel, read_files([INDIA], ()).select(request_of(plan.protocol, panel))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("meta"), QUICK).run(data=INDIA, jobs=1)


def on_real_prices(test):
    return needs_shared(pytest.mark.xdist_group("meta")(test))


@needs_shared
def test_the_triple_barrier_known_answer():
    backtest = pipeline_of(*india(changed(QUICK, data__end="2025-12-31", **nifty_alone()), "nifty")).backtest
    found = backtest.labels(backtest.protocol.strategies["nifty_unfiltered"])
    cells = np.nonzero(~np.isnan(found.values.dense()))
    widths = backtest.evaluator.evaluate("1.5 * s20")[cells]
    outcomes = Counter(barriers.exits(backtest.panel, *cells, found.sides.at(*cells), widths, 5).outcome.tolist())
    assert (len(backtest.panel.dates), len(cells[0]), (found.sides.at(*cells) > 0).sum()) == (2464, 1671, 1026)
    assert outcomes == {barriers.UPPER: 680, barriers.LOWER: 702, barriers.BOTH: 6, barriers.TIMEOUT: 283}
    assert (found.values.at(*cells).sum(), round(found.returns.at(*cells).mean(), 8)) == (828, 0.00017584)


def nifty_alone():
    return {
        "panels": {"nifty": {"symbols": ["^NSEI"], "cash": {"kind": "zero"}}},
        "features": {name: TEMPLATE["features"][name] for name in ("r5", "s20", "side")},
        "strategies": {"nifty_unfiltered": TEMPLATE["strategies"]["nifty_unfiltered"]},
        "families": {},
        "hypotheses": {},
    }


def test_the_cap_skips_trades_in_the_accounts_and_not_in_the_tests():
    plan = plan_of(meta_protocol({"capped": meta_strategy(weight=0.5), "roomy": meta_strategy(weight=0.2)}))
    bars = fair_bars(plan, "main", np.random.default_rng(0))
    backtest = pipeline_of(plan, "main", bars).backtest
    ends = backtest.labels(plan.protocol.strategies["capped"]).ends[:, 0]
    admitted = []
    for row in backtest.rows:
        admitted += [row] * int(sum(ends[earlier] > row for earlier in admitted) < 2)
    (decided,) = backtest.decide("capped", None)
    assert backtest.rows[decided.tape.weights[:, 0] != 0].tolist() == admitted and len(admitted) < 0.8 * len(
        backtest.rows
    )
    series = analysed(plan, "main", bars).series
    assert 1 < series.accounts["capped", "deterministic", "baseline"].risky_exposure.max() < 1.05
    assert {scores.total("taken") for scores in series.scores.values()} == {len(backtest.rows) - 5}


def test_a_planted_signal_is_found_through_search_calibration_and_threshold():
    plan = plan_of(QUICK)
    bars = fair_bars(plan, "gold", np.random.default_rng(0))
    gold, vix = (bars.symbols.index(symbol) for symbol in ("GOLDBEES.NS", "^INDIAVIX"))
    # Gold trends while VIX is above its mean, and reverts while it is below.
    level = pd.Series(bars.fields["close"].dense()[:, vix])
    regime, walk = np.sign(level - level.rolling(20, 1).mean()), np.log(bars.fields["close"].dense()[:, gold])
    tilt = np.zeros(len(walk))
    for row in range(6, len(walk)):
        trend = walk[row - 1] + tilt[row - 1] - walk[row - 6] - tilt[row - 6]
        tilt[row] = tilt[row - 1] + 0.005 * regime[row - 1] * np.sign(trend)
    bars.fields["open"].dense()[1:, gold] *= np.exp(tilt[:-1])
    for field in ("high", "low", "close"):
        bars.fields[field].dense()[:, gold] *= np.exp(tilt)
    assert found_on(plan, "gold", bars)["gold_shifted"].p_value < 0.05 / 3


def test_the_template_freezes_as_it_is_and_rehearses(tmp_path):
    assert Study.init(tmp_path / "whole", "meta-labelling").freeze()
    tables = make_study(tmp_path / "quick", QUICK, freeze=False).rehearse("gold", markets=1, jobs=1).tables
    effects = tables["detectable_effects"].query("kind == 'hypothesis'").set_index("name")["smallest_detectable_effect"]
    assert len(effects) == 5 and (effects.dropna() > 1e-4).all()
    assert effects.drop("gold_shifted").isna().all(), "tests that are for comparison only can detect nothing"


@on_real_prices
def test_the_bad_gold_prices_are_flagged_and_dropped_or_else_stop_the_run(results):
    spikes = results.tables["data_flags"].query("kind == 'spike' and symbol == 'GOLDBEES.NS'")
    assert spikes[["first", "last", "action"]].to_numpy().tolist() == [["2019-12-19", "2019-12-20", "drop"]] * 3
    panel = pipeline_of(*india(QUICK, "gold")).panel
    assert not {"2019-12-19", "2019-12-20"} & set(panel.dates.astype(str))
    assert np.abs(np.diff(np.log(panel.marked("close", panel.halted).dense()[:, 0]))).max() < 0.15
    with pytest.raises(DataError, match=r"GOLDBEES\.NS, 2019-12-19"):
        pipeline_of(*india(changed(QUICK, data__flags__spike="stop"), "gold"))


@needs_shared
def test_the_rupee_reaches_the_other_models_a_session_late():
    backtest = pipeline_of(*india(QUICK, "gold")).backtest
    closes = pd.read_parquet(INDIA).query("symbol == 'INR=X'").set_index("date")["close"].loc[backtest.panel.dates]
    np.testing.assert_array_equal(backtest.evaluator.evaluate("rupee.close")[:, 0], closes.shift())


@on_real_prices
@pytest.mark.skipif(not HAS_OLDEST_TREES, reason="needs scikit-learn 1.8, as in `make test-floors`")
def test_the_page_reports_the_verdict_that_the_oldest_scikit_learn_changes(results):
    (row,) = results.tables["hypotheses"].query("verdict != 'inconclusive'").itertuples()
    (trades,) = results.tables["trade_tests"].query("strategy == 'rupee_model'").itertuples()
    assert row.hypothesis == "rupee_shifted"
    assert trades.mean_net_return < 0
    said = f"takes {trades.taken} trades, and its shifted selection is {row.verdict}"
    assert f"{said}, at {row.p_value:.3f} ({row.adjusted_p:.2f})" in " ".join(PAGE.split())


@on_real_prices
@pytest.mark.skipif(HAS_OLDEST_TREES, reason="the page's tables are those of scikit-learn 1.9")
def test_the_page_reports_every_registered_test_as_it_came_out(results):
    found = results.tables["hypotheses"]
    assert len(found) == 15 and set(found["verdict"]) == {"inconclusive"}
    for test, rows in found.groupby("test"):
        cells = " | ".join(f"{row.p_value:.3f} ({row.adjusted_p:.2f})" for row in rows.itertuples())
        assert re.search(rf"\| `{test}`.*\| {re.escape(cells)} \|", PAGE), (test, cells)


@pytest.mark.long
@on_real_prices
def test_the_run_audits_and_reproduces(results):
    assert audit(results.path).bundle
    assert reproduce(results.path, data=INDIA, jobs=1).grade == "identical"


def test_the_published_search_on_the_page_runs(tmp_path):
    pytest.importorskip("xgboost")
    snippet = json.loads(PAGE.split("```json")[1].split("```")[0])
    assert (snippet["search"]["trials"], snippet["search"]["folds"]) == (50, 5)
    model = changed(TEMPLATE["strategies"]["gold_model"] | snippet, search__trials=2, search__folds=2)
    study = make_study(tmp_path, changed(QUICK, strategies__gold_model=model), freeze=False)
    (chosen,) = study.rehearse("gold", markets=1, jobs=1).tables["fits"]["chosen_parameters"]
    assert json.loads(chosen).keys() == snippet["search"]["space"].keys()
