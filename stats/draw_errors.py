"""Each statistic's value and squared standard error in every bootstrap draw.

In a draw, the influence is recomputed at the draw's own means. The squared standard error is the sum of its squared
block sums, over the square of the number of sessions. The two functions here give the same figures at different costs.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from prereg.stats.bootstrap import Resampler, Rows
from prereg.stats.metrics import Floats
from prereg.stats.statistic import Term

Terms = Mapping[Term, float]
"""A statistic, as the weight of each of its terms."""


class InDraws(NamedTuple):
    """Statistics in each draw. The last axis of both arrays is the draws. They are NaN where one is undefined."""

    values: Floats
    variances: Floats


def centred_block_sums(term: Term, resampler: Resampler) -> Floats:
    """Return the block sums of a term's series less their means, shape (series, rows of `Resampler.block_sums`)."""
    centred = term.series() - term.in_sample.means[:, None]
    return resampler.block_sums(centred.T).T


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
            drawn = centred_block_sums(term, resampler).take(rows, axis=1)  # Shape (series, draws, blocks).
            evaluated = term.at(term.in_sample.means[:, None] + drawn.sum(axis=2) / resampler.sessions)
            value += weight * evaluated.value
            influence += np.einsum("sd,sdb->db", weight * evaluated.gradient, drawn)
        influence -= influence.sum(axis=1, keepdims=True) / resampler.sessions * lengths
        values.append(value)
        variances.append(np.einsum("db,db->d", influence, influence) / resampler.sessions**2)
    return InDraws(np.concatenate(values), np.concatenate(variances))


class _Columns:
    """Numbers the figures of a block that `from_products` adds up: each term's series, then products of two series."""

    def __init__(self, statistics: Sequence[Terms], block_sums: Mapping[Term, Floats]) -> None:
        self.of_term: dict[Term, slice] = {}
        self.count_of_series = 0
        for term in dict.fromkeys(term for terms in statistics for term in terms):
            first = self.count_of_series
            self.count_of_series += len(block_sums[term])
            self.of_term[term] = slice(first, self.count_of_series)
        self._of_pair: dict[tuple[int, int], int] = {}
        self.series = [self._series_of(terms) for terms in statistics]
        """By statistic, shape (its series,)."""
        self.products = [self._products_of(series.tolist()) for series in self.series]
        """By statistic, the product of each of its series with each, shape (its series, its series)."""

    def by_block(self, block_sums: Mapping[Term, Floats], rows: int) -> Floats:
        """Return every column's figure for each block, shape (columns, rows)."""
        figures = np.empty((self.count_of_series + len(self._of_pair), rows))
        for term, columns in self.of_term.items():
            figures[columns] = block_sums[term]
        for (first, second), column in self._of_pair.items():
            np.multiply(figures[first], figures[second], out=figures[column])
        return figures

    def _series_of(self, terms: Terms) -> Rows:
        every = range(self.count_of_series)
        return np.array([column for term in terms for column in every[self.of_term[term]]])

    def _products_of(self, series: list[int]) -> Rows:
        return np.array([[self._product(first, second) for second in series] for first in series])

    def _product(self, first: int, second: int) -> int:
        pair = (min(first, second), max(first, second))
        return self._of_pair.setdefault(pair, self.count_of_series + len(self._of_pair))


def from_products(statistics: Sequence[Terms], block_sums: Mapping[Term, Floats], resampler: Resampler) -> InDraws:
    """Expand the squares into products of block sums, which are added up for all the statistics at once.

    This is several times faster for statistics of a few series, but its cost grows with the square of their number.

    Args:
        block_sums: The `centred_block_sums` of each of their terms.

    Returns:
        Arrays of shape (statistics, draws). No row depends on which others there are.
    """
    columns = _Columns(statistics, block_sums)
    by_block = columns.by_block(block_sums, 2 * resampler.sessions)
    of_series = slice(columns.count_of_series)
    in_sample = np.concatenate([term.in_sample.means for term in columns.of_term])[:, None]

    totals = np.empty((len(by_block), resampler.draws))
    last_blocks = np.empty((columns.count_of_series, resampler.draws))
    done = 0
    for rows, of_chunk in resampler.totals(by_block.T):
        chunk = slice(done, done + len(rows))
        totals[:, chunk] = of_chunk
        last_blocks[:, chunk] = by_block[of_series].take(rows[:, -1], axis=1)
        done = chunk.stop

    shifts = totals[of_series] / resampler.sessions
    by_length = _length_weighted(shifts, last_blocks, resampler)
    means = in_sample + shifts
    evaluated = {term: term.at(means[own]) for term, own in columns.of_term.items()}
    result = InDraws(np.zeros((len(statistics), resampler.draws)), np.empty((len(statistics), resampler.draws)))
    for number, terms in enumerate(statistics):
        for term, weight in terms.items():
            result.values[number] += weight * evaluated[term].value
        gradient = np.concatenate([weight * evaluated[term].gradient for term, weight in terms.items()])
        series = columns.series[number]
        products = totals.take(columns.products[number], axis=0)
        squares = _dot(np.einsum("ijd,jd->id", products, gradient), gradient)
        for_centring = _dot(shifts.take(series, axis=0), gradient) * _dot(by_length.take(series, axis=0), gradient)
        result.variances[number] = (squares - for_centring) / resampler.sessions**2
    return result


def _length_weighted(shifts: Floats, last_blocks: Floats, resampler: Resampler) -> Floats:
    """Return, for each series and draw, the sum over blocks of `length * (2 * block's sum - length * shift)`.

    Times the shift, that is what centring on the draw's own mean takes from the sum of the squared block sums.

    Args:
        shifts: Each series' mean in each draw, less that in the sample, shape (series, draws).
        last_blocks: Each series' centred sum over each draw's short block, in the same shape.
    """
    whole = resampler.block_sessions
    short = resampler.last_block_sessions
    squared_lengths = (resampler.blocks - 1) * whole**2 + short**2
    return (2 * whole * resampler.sessions - squared_lengths) * shifts - 2 * (whole - short) * last_blocks


def _dot(first: Floats, second: Floats) -> Floats:
    """Sum the products of two arrays of shape (series, draws) over their series."""
    sums: Floats = np.einsum("sd,sd->d", first, second)
    return sums
