"""Simulated datasets for a rehearsal. They have the declared columns and lags, and know nothing of the prices."""

from collections.abc import Mapping
from datetime import date

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.datasets import DatasetRequest, Records, Values, lagged_dates
from prereg.protocol.comparisons import Compared

_LONGEST_STEP_DAYS = 30
_STEP_VOLATILITY = 0.1
_OTHER_TEXTS = ("simulated A", "simulated B")
_SHARE_OTHER_TEXTS = 0.15
"""Of a column that is compared with constants. It is small, so that many assets pass several screens at once."""


def simulate(request: DatasetRequest, start: date, seed: int, compared: Mapping[str, Compared]) -> Records:
    """Return random texts and numbers. They come monthly, or often enough that none expires first.

    `compared` has, by column, the numbers that expressions compare it with. Each comparison then holds on some rows.
    """
    dataset = request.dataset
    first = np.array([start], "datetime64[D]")
    lag = (lagged_dates(first, dataset.available) - first)[0]
    step_days = _LONGEST_STEP_DAYS
    if dataset.expires_after_days is not None:
        step_days = int(np.clip((dataset.expires_after_days - lag.astype(int)) // 2, 1, _LONGEST_STEP_DAYS))
    step = np.timedelta64(step_days, "D")
    dates = np.arange(first[0] - lag - step, np.datetime64(request.end), step)

    rng = np.random.default_rng([seed, *request.name.encode()])
    shape = (max(len(request.symbols), 1), len(dates))
    columns: dict[str, Values] = {}
    for name in dataset.columns:
        if name in request.text_columns:
            columns[name] = _texts(rng, shape, sorted(request.constants.get(name, ()))).ravel()
        else:
            columns[name] = _numbers(rng, shape, compared.get(name, Compared())).ravel()
    tickers = np.repeat(np.arange(shape[0]), len(dates))
    dates = np.tile(dates, shape[0])
    return Records(dataset, tickers, dates, lagged_dates(dates, dataset.available), columns, is_simulated=True)


def _texts(rng: np.random.Generator, shape: tuple[int, int], constants: list[str]) -> Values:
    """Return mostly the constants that a column is compared with, if there are any, and otherwise other texts."""
    texts = rng.choice(np.array(_OTHER_TEXTS, dtype=object), shape)
    if constants:
        is_constant = rng.random(shape) >= _SHARE_OTHER_TEXTS
        texts[is_constant] = rng.choice(np.array(constants, dtype=object), is_constant.sum())
    return texts


def _numbers(rng: np.random.Generator, shape: tuple[int, int], compared: Compared) -> Floats:
    """Return a column's codes and one more, or else positive random walks that start amid its thresholds."""
    if compared.codes:
        codes = sorted(compared.codes)
        return rng.choice([*codes, max([*codes, *compared.thresholds]) + 1], shape)
    positive = [threshold for threshold in compared.thresholds if threshold > 0]
    start = float(np.median(positive or 1))
    walks: Floats = start * np.exp(rng.normal(0, _STEP_VOLATILITY, shape).cumsum(axis=1))
    return walks
