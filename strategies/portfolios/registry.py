"""How each kind of portfolio computes its weights, most often by a selection followed by a weighting.

Each function takes the portfolio's keys, as `protocol/spec/portfolios.py` defines them, and the scores (decisions x
assets, NaN where there is none). It returns weights of the same shape, and leaves the scores unchanged. A row of
weights must not depend on later rows of scores, and an asset without a score gets no weight.

Two portfolios are not listed. `trades` opens one trade for each event, and does not rebalance to target weights. A
`sort` reads further expressions and earlier decisions: see `strategies/sorting.py`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.protocol.spec import portfolios as spec
from prereg.strategies.portfolios import selection, weighting


def _top(portfolio: spec.TopPortfolio, scores: Floats) -> Floats:
    selected = selection.top(scores, portfolio.count, portfolio.above)
    return weighting.fixed_slots(selected, portfolio.count)


def _quantile_long_short(portfolio: spec.QuantilePortfolio, scores: Floats) -> Floats:
    selected = selection.both_tails(scores, portfolio.share, portfolio.minimum_names)
    return weighting.equal_within_sides(selected)


def _threshold(portfolio: spec.ThresholdPortfolio, scores: Floats) -> Floats:
    selected = selection.past_thresholds(scores, portfolio.long_at, portfolio.short_at)
    return weighting.equal_overall(selected)


def _scores_as_weights(portfolio: spec.WeightsPortfolio, scores: Floats) -> Floats:
    return np.nan_to_num(scores)


PORTFOLIOS: dict[type[spec.Portfolio], Callable[[Any, Floats], Floats]] = {
    spec.TopPortfolio: _top,
    spec.QuantilePortfolio: _quantile_long_short,
    spec.ThresholdPortfolio: _threshold,
    spec.WeightsPortfolio: _scores_as_weights,
}
