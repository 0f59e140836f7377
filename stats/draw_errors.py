"""Each statistic's value and squared standard error in every bootstrap draw.

In a draw, the influence is recomputed at the draw's own means. The squared standard error is the sum of its squared
block sums, over the square of the number of sessions. The two functions here give the same figures at different costs.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement, product
from typing import NamedTuple, Self

import numpy as np

from prereg.stats.bootstrap import Resampler
from prereg.stats.metrics import Floats
from prereg.stats.statistic import Term

Terms = Mapping[Term, float]
"""A statistic, as the weight of each of its terms."""


class InDraws(NamedTuple):
    """A statistic in each draw. Both arrays have shape (draws,), and are NaN where it is undefined."""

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


class _Product(NamedTuple):
    """The product of the block sums of two series, one from each of a pair of terms."""

    first: int
    """The series' place in the first term."""
    second: int
    figure: int
    """Its place among all that is added up."""


class _Figures:
    """Numbers what `from_products` adds up for each block: each term's series, then the products of two series."""

    def __init__(self, statistics: Sequence[Terms], block_sums: Mapping[Term, Floats]) -> None:
        self._block_sums = block_sums
        self.count = 0
        terms = dict.fromkeys(term for each in statistics for term in each)
        self.of_term = {term: self._next_series(term) for term in terms}
        pairs = dict.fromkeys(pair for each in statistics for pair in combinations_with_replacement(each, 2))
        self.of_pair = {pair: self._next_products(*pair) for pair in pairs}

    def by_block(self, sessions: int) -> Floats:
        """Return every figure of the whole block from each start, shape (figures, sessions)."""
        figures = np.empty((self.count, sessions))
        for term, own in self.of_term.items():
            figures[own] = self._block_sums[term][:, :sessions]
        for (one, other), products in self.of_pair.items():
            ones = figures[self.of_term[one]]
            others = figures[self.of_term[other]]
            for first, second, figure in products:
                np.multiply(ones[first], others[second], out=figures[figure])
                if one is other and first != second:
                    figures[figure] *= 2  # It stands for both orders of its two series.
        return figures

    def _next_series(self, term: Term) -> slice:
        first = self.count
        self.count += len(self._block_sums[term])
        return slice(first, self.count)

    def _next_products(self, one: Term, other: Term) -> list[_Product]:
        places = product(range(len(self._block_sums[one])), range(len(self._block_sums[other])))
        needed = [(first, second) for first, second in places if one is not other or first <= second]
        products = [_Product(first, second, figure) for figure, (first, second) in enumerate(needed, self.count)]
        self.count += len(products)
        return products


class _TermInDraws(NamedTuple):
    """A term in each draw. A block's influence is the draw's gradient times the block's `centred_block_sums`."""

    value: Floats
    gradient: Floats
    mean_block: Floats
    """The influence of a whole block whose sessions are all at the draw's mean."""
    last_block: Floats
    """The influence of the draw's last block, once such sessions have made it whole."""

    @classmethod
    def of(cls, term: Term, of_whole: Floats, of_last: Floats, resampler: Resampler) -> Self:
        """Find it from its centred sums over the whole blocks and over the last one, each of shape (series, draws)."""
        shifts = (of_whole + of_last) / resampler.sessions
        value, gradient = term.at(term.in_sample.means[:, None] + shifts)
        mean_session = _dot(gradient, shifts)
        missing_sessions = resampler.block_sessions - resampler.last_block_sessions
        last_block = _dot(gradient, of_last) + missing_sessions * mean_session
        return cls(value, gradient, resampler.block_sessions * mean_session, last_block)


def from_products(
    statistics: Sequence[Terms], block_sums: Mapping[Term, Floats], resampler: Resampler
) -> Iterator[InDraws]:
    """Expand the squares into products of block sums, which are added up for all the statistics at once.

    This is several times faster for statistics of a few series, but its cost grows with the square of their number.
    A statistic's variance is a sum of its terms' covariances, each of which is found once. No result depends on which
    other statistics there are.

    Args:
        block_sums: The `centred_block_sums` of each of their terms.
    """
    figures = _Figures(statistics, block_sums)
    totals = np.empty((figures.count, resampler.draws))
    last_rows = np.empty(resampler.draws, dtype=np.int64)
    done = 0
    for rows, parts in resampler.whole_totals(figures.by_block(resampler.sessions).T):
        chunk = slice(done, done + len(rows))
        np.concatenate(parts, out=totals[:, chunk])
        last_rows[chunk] = rows
        done = chunk.stop

    drawn = {
        term: _TermInDraws.of(term, totals[own], block_sums[term].take(last_rows, axis=1), resampler)
        for term, own in figures.of_term.items()
    }
    covariances = {
        (one, other): _sum_over_blocks(drawn[one], drawn[other], products, totals, resampler.blocks)
        for (one, other), products in figures.of_pair.items()
    }
    for terms in statistics:
        values = np.zeros(resampler.draws)
        for term, weight in terms.items():
            values += weight * drawn[term].value
        variances = np.zeros(resampler.draws)
        for one, other in combinations_with_replacement(terms, 2):
            orders = 1 if one is other else 2
            variances += orders * terms[one] * terms[other] / resampler.sessions**2 * covariances[one, other]
        yield InDraws(values, variances)


def _sum_over_blocks(
    one: _TermInDraws, other: _TermInDraws, products: Sequence[_Product], totals: Floats, blocks: int
) -> Floats:
    """Return, for each draw, the sum over its blocks of the product of two terms' influences, centred in that draw.

    With the last block made whole, that is the sum of the products less `blocks` times the product of the means.
    """
    total = one.last_block * other.last_block - blocks * one.mean_block * other.mean_block
    for first, second, figure in products:
        total += one.gradient[first] * other.gradient[second] * totals[figure]
    return total


def _dot(first: Floats, second: Floats) -> Floats:
    """Sum the products of two arrays of shape (series, draws) over their series."""
    sums: Floats = np.einsum("sd,sd->d", first, second)
    return sums
