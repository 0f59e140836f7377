"""A halted session is a missing price that keeps its row, trips no flag, and is shown to a reviewer."""

import numpy as np
import pytest

from prereg.marketdata.resampling import WithoutSignal
from prereg.protocol.errors import DataError, StrategyError
from prereg.strategies import leakage

from support import needs_shared
from support.cases import run_case, total_return
from support.panels import built, computed, pipeline_on, returns_of, with_halt
from support.predicting import RAGGED, RETURN, learned, prices, protocol_of

STOP = dict.fromkeys(["spike", "stale", "bars", "jump", "gap"], "stop")
ONLY_AAA = {"kind": "tape", "file": "tape.csv"}
TAPE = {"tape.csv": "date,AAA\n2016-01-04,1\n2016-12-20,0\n"}
RANGES = {"kind": "expression", "score": "high - low + open", "portfolio": {"kind": "top", "count": 1, "above": None}}
ALIGNMENTS = pytest.mark.parametrize("alignment", [{}, RAGGED], ids=["complete_rows", "ragged"])


def bars_of(close, halted):
    """Keywords for `built`. A halted row has no open, and a stale high that is below its close."""
    return {
        "halted": halted,
        "open": (close * 1.002).mask(halted),
        "high": (close * 1.01).mask(halted, 1.0),
        "low": close * 0.99,
    }


@needs_shared
@ALIGNMENTS
def test_a_sale_waits_for_the_end_of_a_halt(tmp_path, alignment):
    def edit(protocol):
        if not alignment:
            protocol["data"] |= {"alignment": "complete_rows", "delisting_return": None}

    results = run_case("halt_zero_open", tmp_path, edit)
    assert total_return(results) == pytest.approx(-0.247130, abs=1e-6)
    coverage = results.tables["data_coverage"].set_index("symbol").loc["A"]
    assert (coverage["rows_halted"], coverage["halted_dates"]) == (7, "2021-01-28 to 2021-02-05")
    assert results.tables["data_flags"]["kind"].tolist() == ["halt"]


@ALIGNMENTS
def test_a_long_halt_keeps_its_rows_and_stops_no_run(alignment):
    close, halted = with_halt(prices(), "BBB", slice(300, 330))
    _, made = built(protocol_of({"s": RANGES}, data__flags=STOP, **alignment), close, **bars_of(close, halted))
    assert len(made.panel.dates) == len(close)
    for values in made.panel.fields.values():
        assert np.array_equal(np.isnan(values.dense()), halted)
    assert [(flag.symbol, flag.kind, flag.sessions) for flag in made.flags] == [("BBB", "halt", 30)]
    assert made.coverage.series[1].halted == ((close.index[300].date(), close.index[329].date(), 30),)


def test_a_window_counts_halted_sessions_and_skips_blank_ones():
    close, halted = with_halt(prices(), "BBB", slice(300, 312))
    close.iloc[299:312, 1] = close.iloc[298, 1]
    close.iloc[299, 1] = np.nan
    pipeline = pipeline_on(protocol_of({"s": RANGES}, **RAGGED), close, **bars_of(close, halted))
    expected = close["BBB"].dropna().pct_change(20).reindex(close.index)
    np.testing.assert_allclose(pipeline.backtest.evaluator.evaluate("change(close, 20)")[:, 1], expected)
    assert (pipeline.backtest.evaluator.evaluate("high - low")[300:312, 1] == 0).all()


def test_a_halt_of_every_asset_keeps_its_row():
    close = prices()
    halted = close.isna()
    halted.iloc[300] = True
    close.iloc[300] = close.iloc[299]
    _, made = built(protocol_of({"s": RANGES}), close, **bars_of(close, halted))
    assert len(made.panel.dates) == len(close)
    assert made.flags == ()


@ALIGNMENTS
def test_an_asset_halted_to_the_end_is_neither_sold_nor_delisted(alignment):
    close, halted = with_halt(prices(), "AAA", slice(480, None))
    pipeline = pipeline_on(protocol_of({"s": ONLY_AAA}, **alignment), close, TAPE, halted=halted)
    assert pipeline.panel.delisted == []
    accounts = computed(pipeline).series.accounts["s", "deterministic", "baseline"]
    assert np.abs(accounts.net_return[480 - 261 :]).max() < 1e-15
    assert accounts.risky_exposure[-1] == pytest.approx(1)


def test_an_asset_whose_rows_stop_after_a_halt_is_delisted_then():
    close, halted = with_halt(prices(), "AAA", slice(400, 420))
    close.iloc[420:, 0] = np.nan
    returns = returns_of(pipeline_on(protocol_of({"s": ONLY_AAA}, **RAGGED), close, TAPE, halted=halted), "s")
    assert returns[close.index[400:422]].tolist() == pytest.approx([0] * 20 + [-0.3, 0])


def test_the_sources_delisting_return_outranks_the_protocols_even_on_the_last_rows():
    close = prices()
    close.iloc[-3:, 0] = np.nan
    held = {"tape.csv": "date,AAA\n2016-01-04,1\n"}
    pipeline = pipeline_on(protocol_of({"s": ONLY_AAA}, **RAGGED), close, held, delisting_returns={"AAA": -0.8})
    assert returns_of(pipeline, "s").iloc[-3] == pytest.approx(-0.8)
    with pytest.raises(DataError, match="AAA is delisted after 2016-12-27, with a return that complete rows"):
        built(protocol_of({"s": ONLY_AAA}), close, held, delisting_returns={"AAA": -0.8})


@pytest.mark.parametrize("strategy", [learned(), RANGES | {"score": "close", "sample": "daily"}])
def test_a_total_loss_with_no_logarithm_is_refused_before_the_prices_bind(strategy):
    close = prices()
    close.iloc[-3:, 0] = np.nan
    protocol = protocol_of({"s": strategy | {"label": RETURN | {"kind": "log_return"}}}, **RAGGED)
    with pytest.raises(StrategyError, match="AAA is delisted with a total loss"):
        pipeline_on(protocol, close, delisting_returns={"AAA": -1}).exclusions()


def test_buy_and_hold_buys_an_asset_that_is_halted_at_the_first_decision():
    close, halted = with_halt(prices(), "AAA", slice(262, 263))
    pipeline = pipeline_on(protocol_of({"s": ONLY_AAA}, execution__cost_bps=0), close, TAPE, halted=halted)
    growth = np.prod(1 + pipeline.benchmark("buy_and_hold").net_return)
    assert growth == pytest.approx((close.iloc[-1] / close.iloc[263]).mean(), rel=1e-12)


def test_barrier_trades_and_their_null_run_through_halts():
    close, halted = with_halt(prices(), "BBB", slice(300, 312))
    strategy = {
        "kind": "expression",
        "score": "1",
        "sample": {"kind": "events", "side": "1"},
        "label": {"kind": "triple_barrier", "width": "0.5", "sessions": 4},
        "portfolio": {"kind": "trades", "weight": 0.02, "take_at": 1},
    }
    protocol = protocol_of({"s": strategy}, schedule={"kind": "daily"}, execution__fill="next_open", scoring=None)
    pipeline = pipeline_on(protocol, close, **bars_of(close, halted))
    labels = pipeline.backtest.labels(pipeline.protocol.strategies["s"])
    opens = close["BBB"].to_numpy() * 1.002
    np.testing.assert_allclose(labels.returns.dense()[296:299, 1], opens[312] / opens[297:300] - 1)
    assert labels.ends[296:299, 1].tolist() == [312] * 3
    assert np.isnan(labels.returns.dense()[299:312, 1]).all()
    leakage.check(pipeline.backtest, ["s"])
    accounts = computed(pipeline).series.accounts["s", "deterministic", "baseline"]
    assert (accounts.delayed_orders.sum(), accounts.unfilled_orders.sum()) == (3, 1)

    drawn = WithoutSignal(pipeline.panel, block_sessions=5).draw(np.random.default_rng(0))
    for values in drawn.fields.values():
        assert np.array_equal(np.isnan(values.dense()), halted)
