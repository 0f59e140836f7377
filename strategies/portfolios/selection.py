"""Selections: which assets to hold long and short at each decision, given their scores.

Scores have one row for each decision and one column for each asset, in symbol order, with NaN where there is none.
An asset without a score is never selected, and a tie goes to the first symbol.
"""

from dataclasses import dataclass

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows


@dataclass(frozen=True)
class Selection:
    """The assets held on each side. Both masks are shaped like the scores, and no cell is set in both."""

    long: Mask
    short: Mask


def top(scores: Floats, count: int, above: float | None) -> Selection:
    """Long the `count` highest scores. If `above` is given, only scores greater than it qualify."""
    if above is not None:
        scores = np.where(scores > above, scores, np.nan)
    long = _highest(scores, np.full(len(scores), count))
    return Selection(long=long, short=np.zeros_like(long))


def both_tails(scores: Floats, share: float, minimum_names: int) -> Selection:
    """Long the highest `share` of the scored names, and short as many of the lowest.

    The number on each side is rounded (a half goes to the even number), and kept between one name and half of them.
    Nothing is selected at a decision with fewer than `minimum_names` scores.
    """
    scored_names = np.count_nonzero(~np.isnan(scores), axis=1)
    names_per_side = np.clip(np.round(share * scored_names), 1, scored_names // 2).astype(np.intp)
    names_per_side[scored_names < minimum_names] = 0
    long = _highest(scores, names_per_side)
    # The longs are left out, or a tie that spans both tails would put a name on both sides.
    short = _highest(np.where(long, np.nan, -scores), names_per_side)
    return Selection(long=long, short=short)


def past_thresholds(scores: Floats, long_at: float, short_at: float | None) -> Selection:
    """Long every score at or above `long_at`. If `short_at` is given, short every score at or below it."""
    long = scores >= long_at
    if short_at is None:
        return Selection(long=long, short=np.zeros_like(long))
    return Selection(long=long, short=scores <= short_at)


def _highest(scores: Floats, counts: Rows) -> Mask:
    """Mark the `counts[i]` highest scores of each row `i`, or all of its scores if it has fewer."""
    decisions, assets = scores.shape
    negated = -scores
    np.fmin(negated, np.inf, out=negated)  # NaN becomes infinity, so that missing scores sort last
    negated.sort(axis=1)
    last_place = np.clip(counts, 1, assets) - 1
    cutoff = -negated[np.arange(decisions), last_place, None]

    above_cutoff = scores > cutoff
    at_cutoff = scores == cutoff
    places_left = counts - above_cutoff.sum(axis=1)
    # Where more names tie at the cutoff than there are places left, the leftmost take them.
    crowded = at_cutoff.sum(axis=1) > places_left
    at_cutoff[crowded] &= np.cumsum(at_cutoff[crowded], axis=1) <= places_left[crowded, None]
    chosen: Mask = above_cutoff | at_cutoff
    return chosen
