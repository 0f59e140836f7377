"""Portfolios against naive loops, on scores with many ties and gaps; and the choice of trades, worked out by hand."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from prereg.protocol.spec.portfolios import (
    QuantilePortfolio,
    ThresholdPortfolio,
    ThresholdRule,
    TopPortfolio,
    WeightsPortfolio,
)
from prereg.strategies.portfolios.targets import chosen_threshold, weights, within_cap

SHAPES = st.tuples(st.integers(1, 4), st.integers(1, 14))
SCORES = arrays(np.float64, SHAPES, elements=st.sampled_from([np.nan, -2, -1, 0, 1, 2, 3]))


def best_first(row):
    """The columns that have a score, from the highest down. A tie goes to the first."""
    scored = [column for column, score in enumerate(row) if not math.isnan(score)]
    return sorted(scored, key=lambda column: (-row[column], column))


@given(SCORES, st.integers(1, 16), st.sampled_from([None, 0.0, 2.0]))
def test_top(scores, count, above):
    portfolio = TopPortfolio(kind="top", count=count, above=above)
    for row, found in zip(scores, weights(portfolio, scores), strict=True):
        qualified = [column for column in best_first(row) if above is None or row[column] > above]
        expected = np.zeros(len(row))
        expected[qualified[:count]] = 1 / count
        assert found.tolist() == expected.tolist()


@given(SCORES, st.sampled_from([0.01, 0.2, 0.25, 0.5]), st.integers(2, 8))
def test_quantile_long_short(scores, share, minimum):
    portfolio = QuantilePortfolio(kind="quantile_long_short", share=share, minimum_names=minimum)
    for row, found in zip(scores, weights(portfolio, scores), strict=True):
        order = best_first(row)
        expected = np.zeros(len(row))
        if len(order) >= minimum:
            per_side = min(max(1, round(share * len(order))), len(order) // 2)
            worst_first = sorted(order[per_side:], key=lambda column: (row[column], column))
            expected[order[:per_side]] = 1 / per_side
            expected[worst_first[:per_side]] = -1 / per_side
        assert found.tolist() == expected.tolist()


@given(SCORES, st.sampled_from([None, -1.0, 0.0]))
def test_threshold(scores, short_at):
    portfolio = ThresholdPortfolio(kind="threshold", long_at=1, short_at=short_at)
    for row, found in zip(scores, weights(portfolio, scores), strict=True):
        signs = [0] * len(row)
        for column, score in enumerate(row):
            if score >= 1:
                signs[column] = 1
            elif short_at is not None and score <= short_at:
                signs[column] = -1
        positions = max(np.count_nonzero(signs), 1)
        assert found.tolist() == [sign / positions for sign in signs]


def test_scores_can_be_the_weights():
    scores = np.array([[0.25, np.nan, -0.5]])
    assert weights(WeightsPortfolio(kind="weights"), scores).tolist() == [[0.25, 0, -0.5]]


@pytest.mark.parametrize(("minimum_trades", "expected"), [(1, 0.8), (2, 0.6), (4, 0.4), (5, 0.4)])
def test_the_threshold_with_the_best_mean_return_and_enough_trades_is_chosen(minimum_trades, expected):
    rule = ThresholdRule(candidates=(0.6, 0.5, 0.4, 0.8), minimum_trades=minimum_trades)
    probabilities = np.array([0.4, 0.6, 0.7, 0.9])
    net_returns = np.array([-0.05, 0.01, 0.01, 0.04])
    assert chosen_threshold(rule, probabilities, net_returns) == expected


def test_a_trade_is_skipped_while_the_cap_is_full():
    rows = np.array([0, 0, 1, 2, 2])
    exit_rows = np.array([2, 5, 3, 4, 4])
    assert within_cap(rows, exit_rows, weight=0.5, max_gross=1).tolist() == [True, True, False, True, False]
