"""The canonical form and snapshots, against plain Python."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from prereg.marketdata.bars import Bars
from prereg.marketdata.canonical import canonical_chunks
from prereg.marketdata.sources import snapshot
from prereg.protocol.errors import DataError

matrices = arrays(np.float64, array_shapes(min_dims=2, max_dims=2))


def bars_of(close):
    dates = np.datetime64("1969-12-30") + np.arange(len(close))
    return Bars.of_matrices(dates, tuple(f"S{column:03}" for column in range(close.shape[1])), {"close": close})


def check_against_repr(close):
    """The canonical form must be the CSV that a naive loop writes."""
    bars = bars_of(close)
    lines = [",".join(["date", *bars.symbols])]
    for day, row in zip(bars.dates.tolist(), close.tolist(), strict=True):
        cells = ["" if np.isnan(price) else repr(price) for price in row]
        lines.append(",".join([day.isoformat(), *cells]))
    assert b"".join(canonical_chunks(bars)).decode().split("\n") == [*lines, ""]


@given(matrices)
def test_any_float_is_written_as_its_repr(close):
    check_against_repr(close)


def test_prices_of_every_size_and_precision_are_written_as_their_repr():
    prices = 10 ** np.random.default_rng(0).uniform(-4, 16, (1_000, 100))
    edges = np.concatenate([10.0 ** np.arange(-6, 19), 2.0 ** np.arange(-15, 56)])
    check_against_repr(np.asfortranarray(prices))
    check_against_repr(prices.astype(np.float32).astype(float))
    check_against_repr(prices.round(2))
    check_against_repr(np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])[:, None])


@given(matrices)
def test_a_snapshot_is_exact_and_ignores_memory_layout(close):
    bars = bars_of(close)
    content = snapshot.dump(bars)
    loaded = snapshot.load(content)
    assert (loaded.symbols, loaded.dates.tolist()) == (bars.symbols, bars.dates.tolist())
    assert repr(loaded.fields["close"].dense().tolist()) == repr(close.tolist())
    with_other_nans = np.where(np.isnan(close), -np.nan, close)
    assert snapshot.dump(bars_of(np.asfortranarray(with_other_nans))) == content


@pytest.mark.parametrize(
    "damage",
    [lambda content: content[:-8], lambda content: content + b"x", lambda content: content[1:], lambda content: b""],
)
def test_a_damaged_snapshot_is_refused(damage):
    with pytest.raises(DataError, match="damaged"):
        snapshot.load(damage(snapshot.dump(bars_of(np.ones((2, 2))))))


def test_hashing_screening_and_resuming_need_no_heavy_library():
    code = (
        "import sys; from prereg.marketdata import canonical, quality;"
        "from prereg.marketdata.sources import snapshot, yahoo;"
        "print([name for name in ('pandas', 'pyarrow', 'yfinance') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"[]"
