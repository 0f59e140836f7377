"""Times the reading of a wide CSV of prices: against `pandas.read_csv`, and as the number of symbols grows tenfold."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Ratio, best_of
from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.canonical import canonical_chunks
from prereg.marketdata.readers.catalog import read_files

SYMBOLS = 500
SESSIONS = 5_000


def measure(scratch: Path) -> Iterator[Ratio]:
    """Yield both ratios. The files are written in the folder `scratch`, and removed afterwards."""
    small_file = scratch / "prices.csv"
    large_file = scratch / "ten_times_the_prices.csv"
    small_request = _write_prices(small_file, SYMBOLS)
    large_request = _write_prices(large_file, 10 * SYMBOLS)

    small_seconds = _seconds_to_read(small_file, small_request)
    pandas_seconds = best_of(lambda: pd.read_csv(small_file, index_col=0, parse_dates=True))
    name = f"Read a {SYMBOLS} x {SESSIONS:,} CSV, against pandas.read_csv"
    yield Ratio(name, small_seconds, pandas_seconds, at_most=1.5)

    large_seconds = _seconds_to_read(large_file, large_request)
    yield Ratio("Read ten times the symbols, against the first file", large_seconds, small_seconds, at_most=12)
    small_file.unlink()
    large_file.unlink()


def _seconds_to_read(path: Path, request: Request) -> float:
    """Time our reader, on every core. That includes hashing the file, checking every price and building the matrix."""
    return best_of(lambda: read_files([path], []).select(request))


def _write_prices(path: Path, symbol_count: int) -> Request:
    """Write random walks at full precision, and return the request for all of them."""
    dates = np.busday_offset("2000-01-03", np.arange(SESSIONS))
    symbols = tuple(f"S{number:04}" for number in range(symbol_count))
    log_returns = np.random.default_rng(0).normal(0, 0.01, (SESSIONS, symbol_count))
    close = 100 * np.exp(log_returns.cumsum(axis=0))
    with path.open("wb") as file:
        file.writelines(canonical_chunks(Bars.of_matrices(dates, symbols, {"close": close})))
    return Request(symbols, dates[0].item(), dates[-1].item())
