"""A monthly momentum rule's daily returns, in pandas on a row for each price: `long_pandas.py PRICES START OUTPUT`.

The rows must be in order of symbol and date, with no gap in a symbol's life.
"""

import sys

import numpy as np
import pandas as pd

LOOKBACK = 126
TOP = 30
DELISTING_RETURN = -0.3
_LATE_SESSIONS = 5
"""For this long after its last price, nobody can know that a stock is delisted."""


def daily_returns(prices: pd.DataFrame, start: str) -> pd.Series:
    """Buy the best performers in equal weights at each month's first close, and let them drift."""
    prices["row"], dates = pd.factorize(prices.pop("date"), sort=True)
    decisions = np.flatnonzero(dates.month != np.roll(dates.month, 1))
    next_decision = np.append(decisions, 2 * len(dates))[decisions.searchsorted(np.arange(len(dates)))]
    prices["decision"] = next_decision[prices["row"]]
    prices["is_last"] = prices["symbol"] != prices["symbol"].shift(-1)
    prices["score"] = prices["close"] / prices.groupby("symbol", observed=True)["close"].shift(LOOKBACK) - 1

    wait = prices["decision"] - prices["row"]
    eligible = prices[(wait == 0) | (prices["is_last"] & (wait <= _LATE_SESSIONS))].dropna()
    chosen = eligible.sort_values("score").groupby("decision").tail(TOP)
    bought = chosen[chosen["row"] == chosen["decision"]]

    # Each purchase is followed over the rows after it, up to the next decision or the row after its last price.
    sale_rows = np.append(decisions[1:], len(dates) - 1)[decisions.searchsorted(bought["row"])]
    last_rows = prices[prices["is_last"]].set_index("symbol")["row"].loc[bought["symbol"]].to_numpy()
    is_delisted = last_rows < len(dates) - 1 - _LATE_SESSIONS
    held = bought.loc[bought.index.repeat(np.minimum(sale_rows, last_rows + is_delisted) - bought["row"])]
    age = held.groupby(level=0).cumcount().to_numpy() + 1
    before = prices.iloc[held.index + age - 1]
    proceeds = (1 + DELISTING_RETURN) * before["close"]
    after = np.where(before["is_last"], proceeds, prices["close"].iloc[held.index + age])
    gains = (after - before["close"].to_numpy()) / held["close"] / TOP
    gain = gains.groupby(held["row"].to_numpy() + age).sum().reindex(range(len(dates)), fill_value=0)
    value = 1 + gain.groupby(next_decision).cumsum()
    returns: pd.Series = gain / (value - gain)
    return returns[dates >= start]


if __name__ == "__main__":
    np.save(sys.argv[3], daily_returns(pd.read_parquet(sys.argv[1]), sys.argv[2]))
