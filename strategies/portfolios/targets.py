"""From scores to target weights. A missing score is never held, and a tie goes to the first symbol."""

import heapq

import numpy as np

from prereg.engines.tape import GROSS_TOLERANCE
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Mask, Rows
from prereg.protocol.spec.portfolios import (
    QuantilePortfolio,
    ThresholdPortfolio,
    ThresholdRule,
    TopPortfolio,
    WeightsPortfolio,
)


def weights(
    portfolio: TopPortfolio | QuantilePortfolio | ThresholdPortfolio | WeightsPortfolio, scores: Floats
) -> Floats:
    """One row of weights for each row of scores."""
    match portfolio:
        case TopPortfolio(count=count, above=above):
            eligible = scores if above is None else np.where(scores > above, scores, np.nan)
            return _highest(eligible, np.full(len(scores), count)) / count
        case QuantilePortfolio(share=share, minimum_names=minimum):
            names = (~np.isnan(scores)).sum(axis=1)
            side = np.where(names >= minimum, np.clip(np.round(share * names), 1, names // 2), 0).astype(np.intp)
            long = _highest(scores, side)
            return _signs(long, _highest(np.where(long, np.nan, -scores), side)) / np.maximum(side, 1)[:, None]
        case ThresholdPortfolio(long_at=long_at, short_at=short_at):
            signs = _signs(scores >= long_at, scores <= (-np.inf if short_at is None else short_at))
            equal: Floats = signs / np.maximum(np.count_nonzero(signs, axis=1), 1)[:, None]
            return equal
        case WeightsPortfolio():
            return np.nan_to_num(scores)


def _signs(long: Mask, short: Mask) -> np.ndarray[tuple[int, ...], np.dtype[np.int8]]:
    return long.astype(np.int8) - short


def _highest(scores: Floats, counts: Rows) -> Mask:
    ranked = np.where(np.isnan(scores), np.inf, -scores)
    ranked.sort(axis=1)
    cut = -ranked[np.arange(len(scores)), np.clip(counts, 1, scores.shape[1]) - 1, None]
    above, tied = scores > cut, scores == cut
    room = counts - above.sum(axis=1)
    crowded = tied.sum(axis=1) > room
    tied[crowded] &= np.cumsum(tied[crowded], axis=1) <= room[crowded, None]
    chosen: Mask = above | tied
    return chosen


def chosen_threshold(rule: ThresholdRule, probabilities: Floats, net_returns: Floats) -> float:
    """The candidate whose held-out trades earned most on average."""
    taken = {candidate: net_returns[probabilities >= candidate] for candidate in rule.candidates}
    means = {candidate: trades.mean() for candidate, trades in taken.items() if len(trades) >= rule.minimum_trades}
    return max(means, key=means.__getitem__) if means else min(rule.candidates)


def within_cap(rows: Rows, exit_rows: Rows, weight: float, max_gross: float) -> Mask:
    """Which trades, in order of decision, find room beside those still open at that close."""
    most = int((max_gross + GROSS_TOLERANCE) / weight)
    open_until: list[int] = []
    admitted = np.zeros(len(rows), dtype=bool)
    for index, (row, exit_row) in enumerate(zip(rows.tolist(), exit_rows.tolist(), strict=True)):
        while open_until and open_until[0] <= row:
            heapq.heappop(open_until)
        if len(open_until) < most:
            heapq.heappush(open_until, exit_row)
            admitted[index] = True
    return admitted
