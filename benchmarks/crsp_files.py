"""Writes made-up files in the layouts of three that an anomaly study reads, as WRDS and Kenneth French write them.

They are CRSP's legacy monthly stock file, Compustat's annual accounts linked to CRSP, and the monthly factors.
`python -m benchmarks.crsp_files FOLDER` writes them at full size: 30,000 stocks, 60 years and 3.7 million rows.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

FIRST_YEAR = 1964
STOCKS_FILE = "crsp.csv"
ACCOUNTS_FILE = "compustat.csv"
FACTORS_FILE = "factors.csv"

_MEAN_LIFE_MONTHS = 127
_SHARE_CODES = {10: 0.06, 11: 0.72, 12: 0.05, 14: 0.03, 18: 0.02, 31: 0.04, 73: 0.08}
_EXCHANGES = {1: 0.25, 2: 0.15, 3: 0.6}
_SHARE_QUOTED = 0.12
"""Of months, those that end with no trade. Their price is the negative of the midpoint of the bid and the ask."""
_SHARE_PAUSED = 0.04
"""Of stocks, those that have no price for some months in mid-life."""
_LONGEST_PAUSE = 30
_LONGEST_SPAN = 10
"""After a longer pause than this, CRSP gives no return."""


@dataclass(frozen=True)
class _Lives:
    """The rows of the stock file, in order of stock and month. Each array has one value a row."""

    stock: np.ndarray
    month: np.ndarray
    """Counted from the file's first."""
    age: np.ndarray
    """Counted from the stock's first row, which is for the month before it lists, and is blank."""
    length: np.ndarray
    """The stock's number of rows."""

    def running_sum(self, values: np.ndarray) -> np.ndarray:
        """Return each stock's own cumulative sum."""
        sums: np.ndarray = pd.Series(values).groupby(self.stock).cumsum().to_numpy()
        return sums


def write(folder: Path, *, stocks: int = 30_000, years: int = 60, seed: int = 0) -> None:
    """Write the three files, which begin in January of `FIRST_YEAR`."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range(f"{FIRST_YEAR}-01-01", periods=12 * years, freq="BME")
    factors = _factors(rng, dates)
    market = (factors["Mkt-RF"] + factors["RF"]).to_numpy() / 100
    stock_rows = _stock_rows(rng, _lives(rng, stocks, len(dates)), dates, market)
    folder.mkdir(parents=True, exist_ok=True)
    stock_rows.to_csv(folder / STOCKS_FILE, index=False)
    _accounts(rng, stock_rows).to_csv(folder / ACCOUNTS_FILE, index=False)
    factors.to_csv(folder / FACTORS_FILE, float_format="%.2f")


def study_dates(years: int) -> dict[str, str]:
    """Return the keys of a protocol's `data` that fit it to files of this many years."""
    return {
        "start": f"{FIRST_YEAR}-01-01",
        "evaluation_start": f"{FIRST_YEAR + 2}-07-01",
        "end": f"{FIRST_YEAR + years - 1}-12-31",
    }


def _factors(rng: np.random.Generator, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """Return monthly returns in percent."""
    columns = {
        "Mkt-RF": rng.normal(0.6, 4.5, len(dates)),
        "SMB": rng.normal(0.2, 3, len(dates)),
        "HML": rng.normal(0.3, 3, len(dates)),
        "RF": rng.uniform(0.2, 0.5, len(dates)),
    }
    return pd.DataFrame(columns, dates.strftime("%Y%m")).round(2)


def _lives(rng: np.random.Generator, stocks: int, months: int) -> _Lives:
    """Stocks list steadily, from before the file begins."""
    lengths = 3 + rng.geometric(1 / (1.2 * _MEAN_LIFE_MONTHS), stocks)
    first = np.maximum(rng.integers(-months // 12, months - 3, stocks), 0)
    lengths = np.minimum(lengths, months - first)
    stock = np.repeat(np.arange(stocks), lengths)
    age = np.arange(len(stock)) - (np.cumsum(lengths) - lengths)[stock]
    return _Lives(stock, first[stock] + age, age, lengths[stock])


def _stock_rows(rng: np.random.Generator, lives: _Lives, dates: pd.DatetimeIndex, market: np.ndarray) -> pd.DataFrame:
    n_rows = len(lives.stock)
    n_stocks = lives.stock[-1] + 1

    def by_stock(values: np.ndarray) -> np.ndarray:
        each: np.ndarray = values[lives.stock]
        return each

    def codes(shares: dict[int, float]) -> pd.Series:
        drawn = by_stock(rng.choice(list(shares), n_stocks, p=list(shares.values())))
        return pd.Series(drawn, dtype="Int64").mask(lives.age == 0)

    log_returns = np.log1p(market[lives.month]) + rng.normal(-0.004, 0.12, n_rows)
    log_index = lives.running_sum(log_returns)
    # A split or a reverse split keeps the price between about $1 and $150.
    log_value = by_stock(rng.normal(2.8, 0.8, n_stocks)) + log_index - 0.002 * lives.age
    splits = 4.0 ** np.trunc((log_value - 2.5) / 2.5)
    price = np.exp(log_value) / splits

    pause_start = by_stock(rng.integers(2, 200, n_stocks))
    pause_length = by_stock(rng.integers(1, _LONGEST_PAUSE, n_stocks) * (rng.random(n_stocks) < _SHARE_PAUSED))
    pause_stop = pause_start + pause_length
    has_pause = pause_stop < lives.length - 2
    is_paused = has_pause & (pause_start <= lives.age) & (lives.age < pause_stop)
    is_delisting = (lives.age == lives.length - 1) & (lives.month < len(dates) - 1)
    # Most are delisted in mid-month, and have no price at its end.
    has_price = (lives.age > 0) & ~is_paused & ~(is_delisting & (rng.random(n_rows) < 0.9))

    returns = pd.Series(log_index[has_price]).diff().to_numpy()
    written_returns = np.full(n_rows, "", dtype=object)
    written_returns[has_price] = np.char.mod("%.6f", np.expm1(returns))
    written_returns[is_paused & (pause_length > _LONGEST_SPAN)] = "B"
    written_returns[(lives.age == 1) | (has_pause & (lives.age == pause_stop) & (pause_length > _LONGEST_SPAN))] = "C"

    delisting_returns = np.full(n_rows, "", dtype=object)
    delisting_returns[is_delisting] = _delisting_returns(rng, int(is_delisting.sum()))
    signs = np.where(rng.random(n_rows) < _SHARE_QUOTED, -1, 1)
    last_splits = pd.Series(splits).groupby(lives.stock).transform("last").to_numpy()
    shares = by_stock(rng.lognormal(9, 1.5, n_stocks)) * splits
    columns = {
        "PERMNO": 10_000 + 2 * lives.stock,
        "date": dates.strftime("%Y-%m-%d").to_numpy()[lives.month],
        "SHRCD": codes(_SHARE_CODES),
        "EXCHCD": codes(_EXCHANGES).mask(is_paused & (pause_length > _LONGEST_SPAN), 0),
        "DLRET": delisting_returns,
        "PRC": np.where(has_price, signs * price.round(5), np.nan),
        "RET": written_returns,
        "SHROUT": pd.Series(np.ceil(shares), dtype="Int64").mask(lives.age == 0),
        "CFACPR": np.where(lives.age > 0, last_splits / splits, np.nan),
    }
    return pd.DataFrame(columns)


def _delisting_returns(rng: np.random.Generator, count: int) -> np.ndarray:
    """Return the texts of small gains, large and total losses, and the letters of unknown returns."""
    kinds = rng.choice(["merged", "dropped", "-1.000000", "S", "T", ""], count, p=[0.55, 0.3, 0.02, 0.07, 0.03, 0.03])
    returns = np.where(kinds == "merged", rng.normal(0.02, 0.03, count), -rng.beta(1, 3, count))
    return np.where(np.isin(kinds, ["merged", "dropped"]), np.char.mod("%.6f", returns), kinds)


def _accounts(rng: np.random.Generator, stock_rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each fiscal year of most stocks. Amounts are in millions, and may be missing."""
    dates = pd.to_datetime(stock_rows["date"])
    permnos = stock_rows["PERMNO"]
    fiscal_year_end = np.where(permnos % 6, 12, permnos // 6 % 12 + 1)
    rows = stock_rows[(dates.dt.month == fiscal_year_end) & stock_rows["PRC"].notna() & (permnos % 22 > 0)]
    year_ends = dates[rows.index] + pd.offsets.MonthEnd(0)
    market_equity = rows["PRC"].abs() * rows["SHROUT"].astype(float) / 1_000
    common_equity = market_equity * (rng.lognormal(-0.4, 0.7, len(rows)) - 0.15)
    preferred_stock = 0.05 * market_equity * (rng.random(len(rows)) < 0.2)
    liabilities = market_equity * rng.uniform(0.2, 3, len(rows))

    def reported(amounts: pd.Series, share_missing: float) -> pd.Series:
        return amounts.round(3).mask(rng.random(len(rows)) < share_missing)

    columns = {
        "GVKEY": (rows["PERMNO"] // 2 - 4_000).astype(str).str.zfill(6),
        "LPERMNO": rows["PERMNO"],
        "datadate": year_ends.dt.strftime("%Y-%m-%d"),
        "fyear": year_ends.dt.year - (year_ends.dt.month < 6),
        "indfmt": "INDL",
        "consol": "C",
        "datafmt": "STD",
        "curcd": "USD",
        "at": reported(liabilities + common_equity + preferred_stock, 0.1),
        "ceq": reported(common_equity, 0.3),
        "lt": reported(liabilities, 0.1),
        "pstk": reported(preferred_stock, 0.1),
        "pstkl": reported(1.1 * preferred_stock, 0.3),
        "pstkrv": reported(1.2 * preferred_stock, 0.3),
        "seq": reported(common_equity + preferred_stock, 0.2),
        "txditc": reported(0.03 * liabilities, 0.2),
    }
    return pd.DataFrame(columns)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
