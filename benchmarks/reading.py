"""Reading price files, against `pandas.read_csv` and against a file a tenth of the size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Ratio, best_of
from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.canonical import canonical_chunks
from prereg.marketdata.readers.catalog import read_files

SYMBOLS, SESSIONS = 500, 5_000


def _write(path: Path, symbols: int) -> Request:
    """Write random walks at full precision, and return the request for all of them."""
    dates = np.busday_offset("2000-01-03", np.arange(SESSIONS))
    steps = np.random.default_rng(0).normal(0, 0.01, (SESSIONS, symbols))
    bars = Bars(dates, tuple(f"S{number:04}" for number in range(symbols)), {"close": 100 * np.exp(steps.cumsum(0))})
    with path.open("wb") as file:
        file.writelines(canonical_chunks(bars))
    return Request(bars.symbols, dates[0].item(), dates[-1].item())


def measure(scratch: Path) -> Iterator[Ratio]:
    """Our time includes hashing the file, checking every price and building the matrix. Both sides use every core."""
    small, large = scratch / "prices.csv", scratch / "ten_times_the_prices.csv"
    some, many = _write(small, SYMBOLS), _write(large, 10 * SYMBOLS)
    ours = best_of(lambda: read_files([small], []).select(some))
    theirs = best_of(lambda: pd.read_csv(small, index_col=0, parse_dates=True))
    yield Ratio(f"Read a {SYMBOLS} x {SESSIONS:,} CSV, against pandas.read_csv", ours, theirs, 1.5)
    larger = best_of(lambda: read_files([large], []).select(many))
    yield Ratio("Read ten times the symbols, against the first file", larger, ours, 12)
    small.unlink()
    large.unlink()
