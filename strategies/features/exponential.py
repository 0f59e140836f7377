"""The exponentially weighted mean and standard deviation of each asset's history.

Each function returns an array shaped like its operand (dates x assets), with NaN until a column has had `min_count`
values. They work from the changes between rows rather than from the values, so that a constant series has exactly its
own value as its mean, and exactly zero as its standard deviation.
"""

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.strategies.features import lags
from prereg.strategies.features.gapless import GaplessSeries


def mean_by_alpha(series: GaplessSeries, alpha: float, min_count: int) -> Floats:
    """The recursion mean[t] = (1 - alpha) * mean[t-1] + alpha * x[t], started at the first value."""
    decay = 1 - alpha
    distance_from_mean = _decayed_sum(decay * _changes(series), decay)
    return series.blank_warm_up(series.x - distance_from_mean, min_count)


def mean_by_span(series: GaplessSeries, span: int, min_count: int) -> Floats:
    """The same mean, with alpha = 2 / (span + 1)."""
    return mean_by_alpha(series, _alpha(span), min_count)


def standard_deviation(series: GaplessSeries, span: int, min_count: int) -> Floats:
    """The bias-corrected standard deviation, with weights 1, decay, decay ** 2... from the latest value back.

    This is Welford's update of the sum of squares, which adds only terms that cannot be negative.
    """
    decay = 1 - _alpha(span)
    factors = np.full(len(series.x), decay)
    factors[0] = 1.0
    weights = np.cumprod(factors)
    # Entry k of these is for a history of k + 1 values.
    total_weight = np.cumsum(weights)
    older_weight = decay * np.concatenate([[0.0], total_weight[:-1]])  # of every value but the latest
    scale = 1 / (older_weight * total_weight)
    scale[0] = 0
    corrected_weight = total_weight - np.cumsum(weights * weights) / total_weight

    entries = np.maximum(series.ages() - 1, 0)
    # The latest value's distance from the weighted mean, times the total weight.
    weighted_distance = _decayed_sum(older_weight[entries] * _changes(series), decay)
    sum_of_squares = _decayed_sum(weighted_distance * weighted_distance * scale[entries], decay)
    return series.blank_warm_up(np.sqrt(sum_of_squares / corrected_weight[entries]), min_count)


def _alpha(span: int) -> float:
    return 2 / (span + 1)


def _changes(series: GaplessSeries) -> Floats:
    """Each value less the one before it, and zero where either is missing."""
    changes = lags.difference(series, 1)
    np.copyto(changes, 0, where=np.isnan(changes))
    return changes


def _decayed_sum(terms: Floats, decay: float) -> Floats:
    """Overwrite `terms` with y[t] = decay * y[t-1] + terms[t], and return them.

    The odd rows alone obey the same recursion with decay ** 2, so they are solved first, and each even row follows from
    the odd row before it. That takes about log2(rows) array operations, where a loop would take one for each row.
    """
    if len(terms) <= 1:
        return terms
    even_rows = terms[::2]
    odd_rows = terms[1::2]
    solved = _decayed_sum(odd_rows + decay * even_rows[: len(odd_rows)], decay * decay)
    odd_rows[:] = solved
    even_rows[1:] += decay * solved[: len(even_rows) - 1]
    return terms
