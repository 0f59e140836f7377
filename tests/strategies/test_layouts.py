"""A panel in small blocks gives what the same panel gives in one: expressions, tapes, accounts, scores and nulls."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from prereg.engines.tape import Tape, store
from prereg.marketdata.layout import Layout
from prereg.marketdata.resampling import WithoutSignal, jittered
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.expressions import FUNCTIONS
from prereg.runner.progress import Watcher
from prereg.strategies import leakage
from prereg.strategies.features.evaluator import Evaluator

from support import walks
from support.markets import accounts_of, dense_fields, in_blocks, panel_of, tape_of, with_fields
from support.predicting import DIRECTION, RAGGED, RETURN, estimator, fit_here, learned, own, pipeline_of, protocol_of

SEEDS = st.integers(0, 2**32)
BLOCK_ROWS = st.integers(1, 25)


def sparse_mask(rng, n_rows, n_symbols):
    """Where prices are missing: outside short random lives, and in pauses. The first two symbols always trade."""
    rows = np.arange(n_rows)[:, None]
    first = rng.integers(-n_rows // 4, n_rows, n_symbols)
    last = first + rng.integers(0, n_rows // 2, n_symbols)
    missing = (rows < first) | (rows > last) | (rng.random((n_rows, n_symbols)) < 0.1)
    missing[:, :2] = False
    return missing


def sparse_panel(seed, n_rows=60, n_symbols=12):
    rng = np.random.default_rng(seed)
    close = 50 * np.exp(rng.normal(0, 0.02, (n_rows, n_symbols)).cumsum(axis=0))
    close[sparse_mask(rng, n_rows, n_symbols)] = np.nan
    opens = np.where(rng.random(close.shape) < 0.05, np.nan, close * rng.uniform(0.99, 1.01, close.shape))
    return panel_of(close, rng.uniform(0, 5e-4, n_rows), opens, first_evaluated=5, delisting_return=-0.3)


def assert_same(found, expected, tolerance=1e-12):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


OPERANDS = st.sampled_from(
    [
        "change(close, 1)",
        "open / 50",
        "fill_missing(close / 50, 0)",
        "fill_missing(close / 50, index)",
        "where(weekday < 3, fill_missing(open / 50, index), nan)",
        "ema(fill_missing(close / 50, index), 9)",
        "zscore(close)",
        "cross_mean(close / 50)",
        "index",
    ]
)


@pytest.mark.parametrize("function", FUNCTIONS)
@settings(max_examples=20)
@given(st.data(), SEEDS, BLOCK_ROWS, st.integers(0, 59))
def test_expressions_agree_wherever_there_is_a_price(function, data, seed, block_rows, since):
    signature = FUNCTIONS[function]
    n = data.draw(st.integers(max(signature.fewest_rows, 2), 12) | st.just(45))
    min_count = data.draw(st.integers(signature.fewest_rows, n))
    values = {"n": n, "span": n, "alpha": f"1/{n}", "d": 0.4, "tolerance": 0.01, "min_count": min_count}
    arguments = [data.draw(OPERANDS) for _ in signature.operands] + [str(values[name]) for name in signature.settings]
    text = f"{function}({', '.join(arguments)})"
    dense = sparse_panel(seed)
    priced = dense.members.dense()[since:]

    def evaluated(panel):
        names = {**panel.fields, "index": dense.close.dense()[:, :1] / 50}
        return Evaluator(panel.dates, panel.members, names.__getitem__).evaluate(text, since)[priced]

    assert_same(evaluated(in_blocks(dense, block_rows)), evaluated(dense), tolerance=1e-8)


@given(
    SEEDS,
    BLOCK_ROWS,
    st.sampled_from([0.03, 0.3, 1]),
    st.sampled_from(["same_close", "signal_close", "next_close", "next_open", "open_to_close"]),
    st.fixed_dictionaries(
        {
            "vectorized": st.booleans(),
            "comparator": st.booleans(),
            "earns_cash": st.booleans(),
            "delay_sessions": st.integers(0, 2),
        }
    ),
)
def test_accounts_agree_for_any_weights_on_any_assets(seed, block_rows, share_of_rows, fill, conventions):
    dense = sparse_panel(seed)
    rng = np.random.default_rng(seed)
    rows = np.flatnonzero(rng.random(len(dense.dates)) < share_of_rows)
    targets = {row: rng.uniform(-0.1, 0.15, len(dense.symbols)) for row in rows.tolist()}
    expected = accounts_of(dense, targets, 13, 500, fill, **conventions)
    found = accounts_of(in_blocks(dense, block_rows), targets, 13, 500, fill, **conventions)
    for name, series in expected.columns.items():
        assert_same(found.columns[name], series)


@given(SEEDS, BLOCK_ROWS, st.sampled_from(["records", "compact"]))
def test_a_stored_tape_has_the_same_bytes(seed, block_rows, form):
    panel = in_blocks(sparse_panel(seed), block_rows)
    weights = panel.close.with_cells(np.nan_to_num(panel.close.cells))
    dense = tape_of(panel, dict(enumerate(weights.dense())))
    packed = Tape(dense.dates, dense.symbols, weights, dense.max_gross)
    assert store(packed, form) == store(dense, form)


@given(SEEDS, BLOCK_ROWS, st.integers(1, 7))
@example(9, 1, 1).via("a symbol that has a move and no whole bar")
def test_nulls_and_jitter_agree(seed, block_rows, block_sessions):
    dense = sparse_panel(seed)
    fields = dense_fields(dense)
    dense = with_fields(dense, **fields, raw_close=2 * fields["close"], volume=fields["close"].round())

    def copies(panel):
        rng = np.random.default_rng(seed)
        return WithoutSignal(panel, block_sessions).draw(rng), jittered(panel, rng, 1e-3)

    for found, expected in zip(copies(in_blocks(dense, block_rows)), copies(dense), strict=True):
        for field, values in dense_fields(expected).items():
            assert_same(found.fields[field].dense(), values)


SYMBOLS = [f"S{number:02}" for number in range(30)]
RULE = """
def decide(history):
    ever_a_member = history.members.any() & (history.members.iloc[-1] | history.close.iloc[-1].isna())
    return ever_a_member / 30

def age(history):
    return (~history.traded).cumsum() * list(range(30))
"""
STRATEGIES = {
    "winners": {"kind": "cross_sectional_momentum", "lookback_sessions": 20, "skip_sessions": 2, "top": 3},
    "ties": {"kind": "expression", "score": "1", "portfolio": {"kind": "top", "count": 4, "above": None}},
    "returns": learned(label=RETURN | {"demean": True}),
    "directions": learned(estimator("logistic", True), DIRECTION | {"entry": "next_open"}),
    "keeps_the_delisted": own("decide"),
}


def sparse_study(seed, block_rows, strategies, **changes):
    """A pipeline on sparse prices with a membership table. `block_rows` forces blocks, and None forces one."""
    rng = np.random.default_rng(seed)
    close = walks(SYMBOLS, "2015-01-01", "2016-12-30", seed)
    close = close.mask(sparse_mask(rng, *close.shape))
    added, removed = np.sort(rng.choice(close.index.strftime("%Y-%m-%d"), (2, len(SYMBOLS)), replace=False), axis=0)
    table = pd.DataFrame({"symbol": SYMBOLS, "added": added, "removed": removed})
    table.loc[:19, ["added", "removed"]] = ""
    protocol = protocol_of(
        strategies,
        panels__main__symbols=SYMBOLS,
        panels__main__membership={"file": "members.csv", "renames": {}},
        switches=["survivors", "every_offset"],
        schedule={"kind": "every_n", "sessions": 5},
        **RAGGED,
        **changes,
    )

    def chosen_layout(n_rows, first, last):
        if block_rows is None:
            return Layout.dense(n_rows, len(first))
        return Layout.in_blocks(n_rows, first, last, block_rows)

    files = {"members.csv": table.to_csv(index=False), "own.py": RULE}
    with mock.patch.object(Layout, "of_lives", chosen_layout):
        return pipeline_of(protocol, close, files, open=close * rng.uniform(0.99, 1.01, close.shape))


@pytest.mark.long
@settings(max_examples=5)
@given(SEEDS, st.integers(7, 90))
def test_a_whole_study_agrees(seed, block_rows):
    dense = sparse_study(seed, None, STRATEGIES)
    packed = sparse_study(seed, block_rows, STRATEGIES)
    assert packed.panel.layout.n_cells < dense.panel.layout.n_cells
    assert packed.panel.delisted == dense.panel.delisted
    assert leakage.check(packed.backtest, list(STRATEGIES)) == leakage.check(dense.backtest, list(STRATEGIES))

    expected = dense.compute(list(STRATEGIES), fit_here, Watcher())
    found = packed.compute(list(STRATEGIES), fit_here, Watcher())
    assert found.tapes == expected.tapes
    assert [fit.training_rows for fit in found.fits] == [fit.training_rows for fit in expected.fits]
    for key, accounts in expected.series.accounts.items():
        assert_same(list(found.series.accounts[key].columns.values()), list(accounts.columns.values()))
    for key, scores in expected.series.scores.items():
        assert np.array_equal(found.series.scores[key].dates, scores.dates)
        assert_same(list(found.series.scores[key].columns.values()), list(scores.columns.values()), tolerance=1e-9)


def test_a_users_feature_keeps_its_values_from_before_a_listing():
    strategies = {"old": STRATEGIES["ties"] | {"score": "mean(age, 50)"}}
    pipeline = sparse_study(0, 10, strategies, features={"age": own("age")})
    expected = pd.DataFrame(np.isnan(pipeline.panel.close.dense()).cumsum(axis=0) * np.arange(30)).rolling(50).mean()
    assert_same(pipeline.backtest.evaluator.evaluate("mean(age, 50)"), expected)


def test_a_weight_on_an_asset_that_no_block_stores_yet_is_refused():
    pipeline = sparse_study(0, 10, {"early": own("decide")})
    last_to_list = SYMBOLS[int(np.isnan(pipeline.panel.close.dense()).argmin(axis=0).argmax())]
    weights = np.tile(np.array(SYMBOLS) == last_to_list, (len(pipeline.backtest.rows), 1)).astype(float)
    with (
        mock.patch("prereg.strategies.user_code.rules.python_weights", return_value=(pipeline.backtest.rows, weights)),
        pytest.raises(StrategyError, match=f"2016-01-01: {last_to_list} was not yet listed"),
    ):
        pipeline.compute(["early"], fit_here, Watcher())
