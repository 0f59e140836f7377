"""Bars in small blocks give what the same bars give in one: hashes, flags, coverage, a survey and an aligned panel."""

import hashlib
import tracemalloc
from datetime import date
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from prereg.marketdata import limits
from prereg.marketdata.alignment import Needs, align
from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.canonical import all_fields_sha256, canonical_chunks, canonical_sha256
from prereg.marketdata.coverage import coverage
from prereg.marketdata.layout import Layout
from prereg.marketdata.quality import screen
from prereg.marketdata.readers.assembly import assemble
from prereg.marketdata.readers.catalog import read_files
from prereg.marketdata.readers.series import Series
from prereg.marketdata.sources import snapshot
from prereg.marketdata.survey import survey
from prereg.protocol.errors import DataError
from prereg.protocol.spec.data import Data, Panel
from prereg.protocol.spec.reading import FlagRules

SEEDS = st.integers(0, 2**32)
BLOCK_ROWS = st.integers(1, 25)
DATES = pd.bdate_range("2019-11-01", periods=80).to_numpy("datetime64[D]")
SYMBOLS = tuple("ABCDEFGH")
REQUEST = Request(SYMBOLS, date(2019, 1, 1), date(2020, 12, 31), ("close", "high", "low", "volume"))
REPORT = FlagRules(spike="report", stale="report", bars="report", jump="report", gap="report")


def random_series(seed):
    """Short lives with pauses and faults of every kind. Some symbols have no prices, and some come in two pieces."""
    rng = np.random.default_rng(seed)
    found = {}
    for symbol in SYMBOLS:
        first = rng.integers(-20, len(DATES))
        dates = DATES[max(first, 0) : max(first + rng.integers(60), 0)]
        dates = dates[rng.random(len(dates)) >= rng.choice([0, 0.1, 0.6])]
        close = rng.choice([50, 1e-5, 1e17]) * np.exp(rng.normal(0, 0.02, len(dates)).cumsum())
        close[rng.random(len(dates)) < 0.05] *= 10
        if rng.random() < 0.3:
            close[5:20] = close[4:5]
        high = close * rng.choice([1.01, 0.9, np.nan], len(dates), p=[0.9, 0.05, 0.05])
        series = Series(symbol, "test", dates, {"close": close, "high": high, "low": 0.99 * close, "volume": 0 * close})
        found[symbol] = [series]
        if rng.random() < 0.3:
            found[symbol] = [series.keep_rows(slice(8, None)), series.keep_rows(slice(10))]
    return found


def in_blocks_of(block_rows):
    """Force every layout into blocks of this many rows, however small or full the matrix is."""

    def of_lives(n_rows, first, last):
        return Layout.in_blocks(n_rows, first, last, block_rows) if n_rows else Layout.dense(0, len(first))

    return mock.patch.object(Layout, "of_lives", of_lives)


def sparse_and_dense(seed, block_rows):
    found = random_series(seed)
    with in_blocks_of(block_rows):
        sparse = assemble(REQUEST, found)
    dense = assemble(REQUEST, found)
    assert dense.fields["close"].layout.is_dense
    return sparse, dense


def assert_same_fields(found, expected):
    assert_array_equal(found.dates, expected.dates)
    assert list(found.fields) == list(expected.fields)
    for field, values in expected.fields.items():
        assert_array_equal(found.fields[field].dense(), values.dense())


@given(SEEDS, BLOCK_ROWS)
def test_every_value_is_in_its_cell(seed, block_rows):
    sparse, dense = sparse_and_dense(seed, block_rows)
    matrices = {field: np.full((len(dense.dates), len(SYMBOLS)), np.nan) for field in REQUEST.fields}
    for column, pieces in enumerate(random_series(seed).values()):
        for series in pieces:
            for field, values in series.fields.items():
                matrices[field][dense.dates.searchsorted(series.dates), column] = values
    expected = Bars.of_matrices(dense.dates, SYMBOLS, matrices)
    assert_same_fields(dense, expected)
    assert_same_fields(sparse, expected)


@pytest.mark.long
@given(SEEDS, BLOCK_ROWS)
def test_hashes_and_snapshots_agree(seed, block_rows):
    sparse, dense = sparse_and_dense(seed, block_rows)
    assert b"".join(canonical_chunks(sparse)) == b"".join(canonical_chunks(dense))
    assert snapshot.dump(sparse) == snapshot.dump(dense)

    digests = [canonical_sha256(dense)]
    for field in ("high", "low", "volume"):
        digests.append(hashlib.sha256(np.nan_to_num(dense.fields[field].dense(), nan=-1).tobytes()).hexdigest())
    expected = hashlib.sha256(" ".join(digests).encode()).hexdigest()
    for bars in (sparse, dense):
        assert all_fields_sha256(bars, canonical_sha256(bars)) == expected


@given(SEEDS, BLOCK_ROWS, st.sampled_from(["report", "drop"]), st.sets(st.sampled_from(SYMBOLS)))
def test_flags_and_coverage_agree(seed, block_rows, action, rates):
    rules = FlagRules(spike=action, stale=action, bars=action, jump="report", gap="report")
    found, expected = (screen(bars, rules, rates) for bars in sparse_and_dense(seed, block_rows))
    assert found.flags == expected.flags
    assert_same_fields(found.bars, expected.bars)
    assert coverage(found.bars, rates) == coverage(expected.bars, rates)


def aligned(bars, assets, alignment="ragged", cash=None, every_cell=False):
    """The panel, or the message with which it is refused."""
    data = Data.model_construct(
        alignment=alignment, evaluation_start=date(2019, 12, 2), sessions_per_year=252, delisting_return=None
    )
    context = {"index": mock.Mock(symbol=bars.symbols[0], lag_sessions=1)}
    panel = Panel.model_construct(symbols=assets, cash=cash, context=context, membership=None)
    try:
        return align(bars, data, panel, Needs(tuple(bars.fields), {"index": ("close",)}, every_cell), spells=())
    except DataError as error:
        return error.message


@given(
    SEEDS,
    BLOCK_ROWS,
    st.sets(st.sampled_from(SYMBOLS), min_size=1),
    st.sampled_from(["ragged", "complete_rows"]),
    st.sampled_from([None, "B"]),
)
def test_aligned_panels_agree(seed, block_rows, assets, alignment, cash):
    sparse, dense = sparse_and_dense(seed, block_rows)
    expected = aligned(dense, assets, alignment, cash)
    with in_blocks_of(block_rows + 2):
        found = aligned(sparse, assets, alignment, cash)
    if isinstance(expected, str):
        assert found == expected
        return
    assert_same_fields(found, expected)
    assert_array_equal(found.members.dense(), expected.members.dense())
    assert_array_equal(found.cash_returns, expected.cash_returns)
    assert_array_equal(found.survivors, expected.survivors)
    assert_array_equal(found.context["index"].lagged("close"), expected.context["index"].lagged("close"))


def catalog_of(tmp_path, dates_by_symbol):
    """Read a long file in which each symbol rises steadily on its dates."""
    frames = []
    for symbol, dates in dates_by_symbol.items():
        frames.append(pd.DataFrame({"date": dates, "symbol": symbol, "close": 100.0 + np.arange(len(dates))}))
    pd.concat(frames).to_parquet(tmp_path / "prices.parquet", index=False)
    return read_files([tmp_path / "prices.parquet"], [])


@pytest.mark.parametrize("block_rows", [1, 7, 30])
def test_a_catalog_judges_each_symbol_by_its_own_dates(block_rows, tmp_path):
    catalog = catalog_of(tmp_path, {"A": DATES, "B": DATES[40:60], "C": DATES[35::5]})
    expected = survey(catalog)
    with in_blocks_of(block_rows):
        assert survey(catalog).coverage == expected.coverage
        catalog.select(Request(("A", "B"), REQUEST.start, REQUEST.end))
        with pytest.raises(DataError, match=r"C in prices\.parquet is weekly"):
            catalog.select(Request(("A", "C"), REQUEST.start, REQUEST.end))
        with pytest.raises(DataError, match="no value for B"):
            catalog.select(Request(("A", "B"), REQUEST.start, DATES[30].item()))


@pytest.mark.long
def test_short_lives_cost_far_less_than_dates_times_symbols(tmp_path):
    days = np.datetime64("1900-01-01") + np.arange(40_000)
    lives = {f"S{number:04}": days[10 * number : 10 * number + 200] for number in range(4_000)}
    dense_cells = len(days) * len(lives)
    assert dense_cells > limits.MATRIX.most
    catalog = catalog_of(tmp_path, lives)

    tracemalloc.start()
    bars = catalog.select(Request(tuple(lives), days[0].item(), days[-1].item()))
    canonical_sha256(bars)
    screen(bars, REPORT)
    coverage(bars, ())
    panel = aligned(bars, bars.symbols)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert panel.members.cells.sum() == sum(map(len, lives.values()))
    assert peak_bytes < dense_cells
    assert "the limit is" in aligned(bars, bars.symbols, every_cell=True)
