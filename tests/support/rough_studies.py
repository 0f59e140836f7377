"""Whole studies in which assets cannot always trade, and accounts can be ruined."""

import numpy as np
import pandas as pd

from support import changed, small_protocol, walks
from support.inference import claim, expression

_LENIENT = dict.fromkeys(["spike", "stale", "bars", "jump", "gap"], "report")
_SYMBOLS = ["AAA", "BBB", "CCC", "DDD", "EEE"]


def squeeze_prices():
    """AAA sinks for years, and then rises by 30% on each of three days in June 2019. BBB has many holidays."""
    prices = walks()
    prices["AAA"] *= np.exp(-0.004 * np.arange(len(prices)))
    for day in ("2019-06-17", "2019-06-18", "2019-06-19"):
        prices.loc[day:, "AAA"] *= 1.3
    prices.loc[np.random.default_rng(0).random(len(prices)) < 0.15, "BBB"] = np.nan
    return prices


def squeeze_protocol(**changes):
    """A study of `squeeze_prices`, in which `short` is ruined unless its weight is pegged, and `trend` is not."""
    protocol = small_protocol(
        data__alignment="ragged",
        data__delisting_return=0,
        data__flags=_LENIENT,
        execution__shorts={"borrow_bps_per_year": 50},
        strategies__short=expression("-1 * (change(close, 400) < -0.6)"),
        switches=["zero_cost", "vectorized", "costed_comparator"],
        no_signal_null={"strategies": ["short"], "draws": 199, "block_sessions": 1, "seed": 1},
        predictive_ability={"benchmark": "cash", "draws": 199},
        families={"f": {"level": 0.05, "method": "holm"}},
        hypotheses={
            "short_earns": claim("short", "cash"),
            "short_loses": claim("short", "cash", side="less"),
            "beats_short": claim("trend", "short", metric="sharpe"),
            "short_beats_null": claim("short", test="no_signal_null"),
            "trend_earns": claim("trend", "cash"),
        },
    )
    return changed(protocol, **changes)


def rough_bars(seed, ragged):
    """Long-form bars with halts and missing opens, and if `ragged` with holidays, a listing and a delisting too."""
    rng = np.random.default_rng(seed)
    frames = []
    for symbol, close in walks(_SYMBOLS, "2018-10-01", "2019-06-28", seed, volatility=0.03).items():
        bars = pd.DataFrame({"symbol": symbol, "open": close * rng.uniform(0.99, 1.01, len(close)), "close": close})
        bars["volume"] = 1000
        for start in rng.integers(70, len(bars), 3):
            halt = bars.index[start : start + rng.integers(1, 9)]
            bars.loc[halt, ["open", "close"]] = bars["close"].iloc[start - 1]
            bars.loc[halt, "volume"] = 0
        bars.loc[rng.random(len(bars)) < 0.02, "open"] = np.nan
        if ragged and symbol != "AAA":
            lives = {"DDD": slice(rng.integers(70, 150), None), "EEE": slice(rng.integers(70, 150))}
            bars = bars[rng.random(len(bars)) > 0.05].iloc[lives.get(symbol, slice(None))]
        frames.append(bars)
    return pd.concat(frames)


def rough_protocol(ragged, fill="next_close", every=4):
    """A study of `rough_bars` with a long and a long-short strategy, under every kind of fill."""
    fills = ["same_close", "signal_close", "next_close", "next_open", "open_to_close"]
    fills.remove(fill)
    protocol = small_protocol(
        data__start="2018-10-01",
        data__evaluation_start="2019-01-02",
        data__end="2019-06-28",
        data__minimum_history_sessions=20,
        data__flags=_LENIENT,
        panels__main__symbols=_SYMBOLS,
        schedule={"kind": "every_n", "sessions": every},
        strategies={
            "trend": {"kind": "ts_momentum", "lookback_sessions": 5},
            "both_sides": expression("sign(change(close, 3)) / 5"),
        },
        execution__fill=fill,
        execution__shorts={"borrow_bps_per_year": 100},
        switches=[*fills, "vectorized", "costed_comparator", "zero_cash", {"kind": "delay", "sessions": 7}],
        uncertainty__draws=19,
    )
    if ragged:
        return changed(protocol, data__alignment="ragged", data__delisting_return=-0.3)
    return protocol
