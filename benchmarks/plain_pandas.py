"""The cross-sectional template's least-squares strategy, as one would write it in pandas.

It uses wide frames, which is the quickest plain form: there is no `groupby` and no loop over assets or dates.
"""

from pathlib import Path

import numpy as np
import pandas as pd

START, TRAIN_START, TEST_START, END = "2017-01-03", "2022-10-10", "2025-01-02", "2025-12-31"
HORIZON, COST, BORROW = 21, 10e-4, 30e-4 / 252


def members_of(table: Path, close: pd.DataFrame) -> pd.DataFrame:
    """True where a stock had a price and was in the index."""
    spells = pd.read_csv(table).fillna({"added": START, "removed": "2199-01-01"})
    members = np.zeros(close.shape, dtype=bool)
    for symbol, added, removed in spells.replace({"BRK.B": "BRK-B", "FI": "FISV"}).itertuples(index=False):
        members[close.index.searchsorted(added) : close.index.searchsorted(removed), close.columns.get_loc(symbol)] = 1
    return close.notna() & members


def inputs_of(close: pd.DataFrame, volume: pd.DataFrame) -> list[pd.DataFrame]:
    """The six inputs, before ranking. A missing close is carried forward, where the product skips it."""
    close = close.ffill()
    r = np.log(close).diff()
    return [
        np.log(close.shift(21) / close.shift(252)),
        np.log(close / close.shift(756)),
        r,
        r.ewm(span=20).std(),
        np.log(close / close.rolling(252).max().shift()),
        np.log((close * volume).clip(lower=1)),
    ]


def net_returns(scores: pd.DataFrame, close: pd.DataFrame) -> pd.Series:
    """Long the top fifth and short the bottom fifth from the next close, every 21 sessions, with drift and costs."""
    close, nav, held, navs = close.ffill(), 1.0, 0.0, [pd.Series(1.0, close.index[:1])]
    for row in range(0, len(close) - 1, HORIZON):
        ranked = scores.iloc[row].dropna().sort_values().index
        side, weights = round(0.2 * len(ranked)), pd.Series(0.0, close.columns)
        weights[ranked[-side:]], weights[ranked[:side]] = 1 / side, -1 / side
        nav -= COST * (weights * nav - held).abs().sum()
        period = close.iloc[row + 1 : row + 2 + HORIZON]
        values = period / period.iloc[0] * (weights * nav)
        fees = BORROW * values.clip(upper=0).sum(axis=1).shift(fill_value=0).cumsum()
        navs.append(nav + values.sum(axis=1) + fees)
        nav, held = navs[-1].iloc[-1], values.iloc[-1]
    return pd.concat(navs).groupby(level=0).last().pct_change().fillna(0)


def study(prices: Path, membership: Path) -> tuple[float, float]:
    """The mean IC, and the portfolio's annual net return."""
    bars = pd.read_parquet(prices, columns=["date", "symbol", "close", "volume"])
    bars = bars[bars["date"].between(START, END)].pivot(index="date", columns="symbol")
    close = bars["close"]
    members = members_of(membership, close)
    ranks = [each.where(members).rank(axis=1, pct=True) for each in inputs_of(close, bars["volume"])]
    forward = np.log(close.shift(-HORIZON - 1) / close.shift(-1)).where(members)
    label = forward.sub(forward.mean(axis=1), axis=0)
    first_test = close.index.searchsorted(TEST_START)
    train = slice(close.index.searchsorted(TRAIN_START), first_test - HORIZON - 1)
    rows = pd.concat([each.iloc[train].stack() for each in (label, *ranks)], axis=1).dropna().to_numpy()
    intercept, *slopes = np.linalg.lstsq(np.column_stack([np.ones(len(rows)), rows[:, 1:]]), rows[:, 0])[0]
    scores = intercept + sum(slope * each.iloc[first_test:] for slope, each in zip(slopes, ranks, strict=True))
    outcomes = label.iloc[first_test:].where(scores.notna()).dropna(how="all")
    ic = scores.loc[outcomes.index].corrwith(outcomes, axis=1, method="spearman")
    return ic.mean(), 252 * net_returns(scores, close.iloc[first_test:]).mean()
