"""Times the reading of prices: a wide CSV and a folder of CSVs against pandas, and as the symbols grow tenfold."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.panels import random_closes, symbol_names
from benchmarks.timing import Ratio, best_of
from prereg.marketdata.bars import Bars, Request
from prereg.marketdata.canonical import canonical_chunks
from prereg.marketdata.readers.catalog import read_files

SYMBOLS = 500
SESSIONS = 5_000
SESSIONS_IN_A_FOLDER = 2_520
_BLOCK_BYTES_PER_COLUMN = 2**14


def measure(scratch: Path) -> Iterator[Ratio]:
    """Yield the ratios. The files are written in the folder `scratch`, and removed afterwards."""
    yield from _wide_files(scratch)
    yield _folder(scratch / "one_symbol_files")


def _wide_files(scratch: Path) -> Iterator[Ratio]:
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
    arrow_large = _seconds_to_split(large_file, 10 * SYMBOLS)
    arrow_small = _seconds_to_split(small_file, SYMBOLS)
    yield Ratio("The same for Arrow's parser alone", arrow_large, arrow_small, at_most=None)
    small_file.unlink()
    large_file.unlink()


def _folder(folder: Path) -> Ratio:
    """A file for each symbol, with Yahoo's columns. Both sides must give the same adjusted closes."""
    rng = np.random.default_rng(0)
    dates = pd.bdate_range("2015-01-01", periods=SESSIONS_IN_A_FOLDER, name="Date")
    symbols = symbol_names(SYMBOLS)
    scales = {"Open": 1.001, "High": 1.01, "Low": 0.99, "Close": 1, "Adj Close": 0.9}
    folder.mkdir()
    for symbol, close in zip(symbols, random_closes(rng, len(dates), SYMBOLS).T, strict=True):
        bars = pd.DataFrame({heading: scale * close for heading, scale in scales.items()}, dates).round(6)
        bars.assign(Volume=rng.integers(10**5, 10**7, len(dates))).to_csv(folder / f"{symbol}.csv")
    request = Request(symbols, dates[0].date(), dates[-1].date())

    def with_pandas() -> pd.DataFrame:
        frames = {file.stem: pd.read_csv(file, index_col=0, parse_dates=True) for file in sorted(folder.iterdir())}
        return pd.concat({symbol: frame["Adj Close"] for symbol, frame in frames.items()}, axis=1)

    np.testing.assert_array_equal(read_files([folder], []).select(request).fields["close"].dense(), with_pandas())
    name = f"Read a folder of {SYMBOLS} one-symbol CSVs of {len(dates):,} rows, against pandas"
    ratio = Ratio(name, _seconds_to_read(folder, request), best_of(with_pandas), at_most=1.5)
    shutil.rmtree(folder)
    return ratio


def _seconds_to_split(path: Path, symbol_count: int) -> float:
    """Time only the library call that cuts a file into cells of text, with the size of block that our reader uses."""
    content = pa.py_buffer(path.read_bytes())
    names = [str(position) for position in range(symbol_count + 1)]
    reading = pyarrow.csv.ReadOptions(column_names=names, block_size=len(names) * _BLOCK_BYTES_PER_COLUMN)
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    return best_of(lambda: pyarrow.csv.read_csv(content, reading, convert_options=as_text))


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
