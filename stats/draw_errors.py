"""Each statistic's value and squared standard error in every bootstrap draw.

In a draw, the influence is recomputed at the draw's own means. The squared standard error is the sum of its squared
block sums, over the square of the number of sessions. The two functions here give the same figures at different costs.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from prereg.stats.bootstrap import Resampler, Rows
from prereg.stats.metrics import Floats
from prereg.stats.statistic import Term

Terms = Mapping[Term, float]
"""A statistic, as the weight of each of its terms."""


class InDraws(NamedTuple):
    """One statistic in each draw. Both arrays have shape (draws,), and are NaN where it is undefined."""

    values: Floats
    variances: Floats


def _centred_block_sums(term: Term, resampler: Resampler) -> tuple[Floats, Floats]:
    """Return the means of a term's series, shape (series, 1), and the block sums of what is left of the series."""
    means = term.in_sample.means[:, None]
    return means, resampler.block_sums((term.series() - means).T)


def block_by_block(terms: Terms, resampler: Resampler) -> InDraws:
    """Work out the influence of each block of each draw, one term at a time.

    Time grows in proportion to the number of terms, and memory not at all. No digits are lost where terms cancel.
    """
    lengths = np.full(resampler.blocks, float(resampler.block_sessions))
    lengths[-1] = resampler.last_block_sessions
    values = []
    variances = []
    for rows in resampler.chunks():
        value = np.zeros(len(rows))
        influence = np.zeros(rows.shape)
        for term, weight in terms.items():
            means, block_sums = _centred_block_sums(term, resampler)
            drawn = block_sums.T.take(rows, axis=1)  # Shape (series, draws, blocks).
            evaluated = term.at(means + drawn.sum(axis=2) / resampler.sessions)
            value += weight * evaluated.value
            influence += np.einsum("sd,sdb->db", weight * evaluated.gradient, drawn)
        influence -= influence.sum(axis=1, keepdims=True) / resampler.sessions * lengths
        values.append(value)
        variances.append(np.einsum("db,db->d", influence, influence) / resampler.sessions**2)
    return InDraws(np.concatenate(values), np.concatenate(variances))


class _Layout(NamedTuple):
    """Where one statistic's figures are, among the columns that `from_products` adds up."""

    series: list[int]
    products: Rows
    """The product of each of its series with each, shape (series, series)."""


def from_products(statistics: Sequence[Terms], resampler: Resampler) -> list[InDraws]:
    """Expand the squares into products of block sums, which are added up for all the statistics at once.

    This is several times faster for statistics of a few series, but its cost grows with the square of their number.
    """
    means: dict[Term, Floats] = {}
    columns_of: dict[Term, list[int]] = {}
    columns: list[Floats] = []
    for term in dict.fromkeys(term for terms in statistics for term in terms):
        means[term], block_sums = _centred_block_sums(term, resampler)
        columns_of[term] = list(range(len(columns), len(columns) + len(means[term])))
        columns.extend(block_sums.T)
    sums_by_block = np.array(columns)

    column_of_pair: dict[tuple[int, int], int] = {}
    layouts = []
    for terms in statistics:
        series = [column for term in terms for column in columns_of[term]]
        for first, second in combinations_with_replacement(series, 2):
            if (first, second) not in column_of_pair:
                column_of_pair[first, second] = column_of_pair[second, first] = len(columns)
                columns.append(columns[first] * columns[second])
        products = [[column_of_pair[first, second] for second in series] for first in series]
        layouts.append(_Layout(series, np.array(products)))

    results = [InDraws(np.empty(resampler.draws), np.empty(resampler.draws)) for _ in statistics]
    done = 0
    for rows, totals in resampler.totals(np.array(columns).T):
        chunk = slice(done, done + len(rows))
        last_blocks = sums_by_block.take(rows[:, -1], axis=1)
        evaluated = {term: term.at(means[term] + totals[columns_of[term]] / resampler.sessions) for term in means}
        for terms, layout, result in zip(statistics, layouts, results, strict=True):
            gradient = np.concatenate([weight * evaluated[term].gradient for term, weight in terms.items()])
            result.values[chunk] = sum(weight * evaluated[term].value for term, weight in terms.items())
            result.variances[chunk] = _variance(gradient, layout, totals, last_blocks, resampler)
        done = chunk.stop
    return results


def _variance(gradient: Floats, layout: _Layout, totals: Floats, last_blocks: Floats, resampler: Resampler) -> Floats:
    """Return the sum over blocks of (block's influence - block's length * mean influence)², over sessions².

    Args:
        gradient: The statistic's, shape (its series, draws).
        totals: Every column's total, shape (columns, draws).
        last_blocks: Every series' sum in each draw's short block, shape (series, draws).
    """
    squares = np.einsum("id,ijd,jd->d", gradient, totals[layout.products], gradient)
    total = np.einsum("sd,sd->d", gradient, totals[layout.series])
    last = np.einsum("sd,sd->d", gradient, last_blocks[layout.series])
    whole = resampler.block_sessions
    short = resampler.last_block_sessions
    mean = total / resampler.sessions
    times_lengths = whole * (total - last) + short * last
    squared_lengths = (resampler.blocks - 1) * whole**2 + short**2
    variance: Floats = (squares - 2 * mean * times_lengths + mean**2 * squared_lengths) / resampler.sessions**2
    return variance
