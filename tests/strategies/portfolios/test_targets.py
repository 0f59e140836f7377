"""Portfolios against naive loops, on scores with many ties and gaps."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from prereg.protocol.spec.portfolios import QuantilePortfolio, ThresholdPortfolio, TopPortfolio
from prereg.strategies.portfolios.targets import weights

SCORES = arrays(
    np.float64, st.tuples(st.integers(1, 4), st.integers(1, 14)), elements=st.sampled_from([np.nan, -2, -1, 0, 1, 2, 3])
)


def best_first(row):
    return sorted((n for n, score in enumerate(row) if not math.isnan(score)), key=lambda n: (-row[n], n))


@given(SCORES, st.integers(1, 16), st.sampled_from([None, 0.0, 2.0]))
def test_top(scores, count, above):
    for row, found in zip(scores, weights(TopPortfolio(kind="top", count=count, above=above), scores), strict=True):
        held = [n for n in best_first(row) if above is None or row[n] > above][:count]
        assert found.tolist() == [(n in held) / count for n in range(len(row))]


@given(SCORES, st.sampled_from([0.01, 0.2, 0.25, 0.5]), st.integers(2, 8))
def test_quantile_long_short(scores, share, minimum):
    portfolio = QuantilePortfolio(kind="quantile_long_short", share=share, minimum_names=minimum)
    for row, found in zip(scores, weights(portfolio, scores), strict=True):
        order, expected = best_first(row), np.zeros(len(row))
        if len(order) >= minimum:
            side = min(max(1, round(share * len(order))), len(order) // 2)
            expected[order[:side]] = 1 / side
            expected[sorted(order[side:], key=lambda n: (row[n], n))[:side]] = -1 / side
        assert found.tolist() == expected.tolist()


@given(SCORES, st.sampled_from([None, -1.0, 0.0]))
def test_threshold(scores, short_at):
    portfolio = ThresholdPortfolio(kind="threshold", long_at=1, short_at=short_at)
    for row, found in zip(scores, weights(portfolio, scores), strict=True):
        signs = [1 if score >= 1 else -1 if short_at is not None and score <= short_at else 0 for score in row]
        assert found.tolist() == [sign / max(sum(map(abs, signs)), 1) for sign in signs]
