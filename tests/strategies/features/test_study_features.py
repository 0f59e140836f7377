"""The published studies' features as expressions, against plain pandas."""

import numpy as np
import pandas as pd

from prereg.strategies.features.evaluator import Evaluator

NAMED = {
    "r": "diff(log(close), 1)",
    "m": "cross_mean(r)",
    "beta": "where(var(m, 60) > 1e-12, cov(r, m, 60) / var(m, 60), nan)",
    "gain": "ema_alpha(maximum(diff(close, 1), 0), 1/14)",
    "loss": "ema_alpha(maximum(-diff(close, 1), 0), 1/14)",
    "macd": "ema(close, 12) - ema(close, 26)",
    "true_range": "maximum(high - low, abs(high - lag(close, 1)), abs(low - lag(close, 1)))",
    "traded": "where(volume > 0, volume, nan)",
    "value": "log(maximum(traded * close, 1))",
    "bar": "high - low",
}
SIX_INPUTS = [
    "log(lag(close, 21) / lag(close, 252))",
    "log(close / lag(close, 756))",
    "r",
    "ewm_std(r, 20)",
    "log(close / lag(max(close, 252), 1))",
    "log(maximum(close * volume, 1))",
]


def evaluator(dates, members, frames):
    table = NAMED | {name: frame.to_numpy().reshape(len(dates), -1) for name, frame in frames.items()}
    return Evaluator(dates.to_numpy(), members, table.__getitem__)


def simulated():
    rng = np.random.default_rng(0)
    c = 100 * np.exp(pd.DataFrame(rng.normal(0, 0.01, (400, 6))).cumsum())
    o = c * rng.uniform(0.99, 1.01, c.shape)
    high = np.maximum(o, c) * rng.uniform(1, 1.01, c.shape)
    low = np.minimum(o, c) * rng.uniform(0.99, 1, c.shape)
    o.iloc[300] = high.iloc[300] = low.iloc[300] = c.iloc[300]
    volume = pd.DataFrame(rng.integers(0, 40, c.shape) * 1000.0)
    return {"close": c, "open": o, "high": high, "low": low, "volume": volume, "index.close": c.mean(axis=1)}


def by_pandas(frames):
    """One of each shape of formula in the four studies; the rest differ only in a window or a series."""
    c, o, high, low, volume, index = frames.values()
    r = np.log(c).diff()
    index_r = np.log(index).diff()
    v = volume.where(volume > 0)
    bar = high - low
    m = r.mean(axis=1)
    beta = r.rolling(60).cov(m).div(m.rolling(60).var(), axis=0)
    gain, loss = (
        side.clip(lower=0).ewm(alpha=1 / 14, adjust=False, min_periods=14).mean() for side in (c.diff(), -c.diff())
    )

    def ema(x, span):
        return x.ewm(span=span, adjust=False, min_periods=span).mean()

    def own_rows(x, function):
        return x.apply(lambda s: function(s.dropna())).reindex(x.index)

    macd = ema(c, 12) - ema(c, 26)
    true_range = np.maximum(bar, np.maximum((high - c.shift()).abs(), (low - c.shift()).abs()))
    surge = own_rows(v, lambda s: np.log(s / s.rolling(21).mean()))
    return {
        "close / max(close, 252) - 1": c / c.rolling(252).max() - 1,
        "ordinal_rank(change(close, 21))": (c.pct_change(21).rank(axis=1, method="first") - 1) / 5,
        SIX_INPUTS[0]: np.log(c.shift(21) / c.shift(252)),
        SIX_INPUTS[3]: r.ewm(span=20).std(),
        SIX_INPUTS[4]: np.log(c / c.shift().rolling(252).max()),
        SIX_INPUTS[5]: np.log((c * volume).clip(lower=1)),
        "rank(beta)": beta.rank(axis=1, pct=True),
        "std(r - beta * m, 20)": (r - beta.mul(m, axis=0)).rolling(20).std(),
        "max(r, 21)": r.rolling(21).max(),
        "diff(log(close), 5) / (std(r, 21) * sqrt(5))": np.log(c / c.shift(5)) / (r.rolling(21).std() * 5**0.5),
        "(close - mean(close, 20) + 2 * std(close, 20)) / (4 * std(close, 20))": (
            (c - c.rolling(20).mean()) / (4 * c.rolling(20).std()) + 0.5
        ),
        "where(loss > 0, gain / (gain + loss), nan)": (gain / (gain + loss)).where(loss > 0),
        "(macd - ema(macd, 9)) / close": (macd - ema(macd, 9)) / c,
        "ema_alpha(true_range, 1/14) / close": true_range.ewm(alpha=1 / 14, adjust=False, min_periods=14).mean() / c,
        "(2 * close - high - low) / bar": ((2 * c - high - low) / bar).where(bar > 0),
        "rank(log(traded / mean(traded, 21)))": surge.rank(axis=1, pct=True),
        "(value - mean(value, 63)) / std(value, 63)": own_rows(
            np.log(v * c), lambda s: (s - s.rolling(63).mean()) / s.rolling(63).std()
        ),
        "close / max(close, 252, min_count=126) - 1": c / c.rolling(252, min_periods=126).max() - 1,
        "skew(r, 63)": r.rolling(63).skew(),
        "open / lag(close, 1) - 1": o / c.shift() - 1,
        "sum(r, 5) - diff(log(index.close), 5)": r.rolling(5).sum().sub(index_r.rolling(5).sum(), axis=0),
        "where(lag(bar, 1) == 0, 1, bar / lag(bar, 1))": (bar / bar.shift()).mask(bar.shift() == 0, 1),
        "sign(change(close, 5)) * (abs(change(close, 5)) > std(change(close, 1), 20))": (
            np.sign(c.pct_change(5)) * (c.pct_change(5).abs() > c.pct_change().rolling(20).std())
        )[20:].reindex(c.index),
    }


def test_the_studies_features_match_pandas():
    frames = simulated()
    evaluate = evaluator(pd.bdate_range("2020-01-01", periods=400), np.ones((400, 6), bool), frames).evaluate
    for text, expected in by_pandas(frames).items():
        assert expected.iloc[-20:].notna().any(axis=None)
        np.testing.assert_allclose(evaluate(text), expected, rtol=1e-9, atol=1e-12, err_msg=text)
