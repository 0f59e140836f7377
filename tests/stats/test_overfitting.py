import itertools
import math

import numpy as np
import pytest
from scipy.stats import rankdata

from prereg.stats.overfitting import probability_of_overfitting


def by_definition(returns):
    blocks = np.array_split(np.arange(len(returns)), 16)
    relative_ranks = []
    for half in itertools.combinations(range(16), 8):
        is_inside = np.zeros(len(returns), dtype=bool)
        is_inside[np.concatenate([blocks[block] for block in half])] = True
        inside = returns[is_inside]
        outside = returns[~is_inside]
        best = (inside.mean(axis=0) / inside.std(axis=0, ddof=1)).argmax()
        ranks = rankdata(outside.mean(axis=0) / outside.std(axis=0, ddof=1))
        relative_ranks.append(ranks[best] / (returns.shape[1] + 1))
    assert len(relative_ranks) == 12_870
    return np.mean(np.array(relative_ranks) < 0.5)


@pytest.mark.long
def test_it_equals_the_definition_with_uneven_blocks_and_an_odd_count():
    returns = np.random.default_rng(3).normal(0.0005, 0.01, (203, 7))
    expected = by_definition(returns)
    assert 0.1 < expected < 0.9
    assert probability_of_overfitting(returns) == pytest.approx(expected, abs=1e-12)


def test_a_real_winner_is_never_overfitted():
    returns = np.random.default_rng(0).normal(0, 0.01, (320, 10))
    returns[:, 4] += 0.02
    assert probability_of_overfitting(returns) == 0


def test_what_wins_one_half_by_losing_the_other_always_is():
    returns = np.random.default_rng(0).normal(0, 0.01, (320, 1))
    returns -= returns.mean()
    assert probability_of_overfitting(np.hstack([returns, -returns])) == 1


def test_a_specification_in_cash_ranks_above_one_that_loses():
    losing = np.random.default_rng(0).normal(-0.02, 0.01, (64, 1))
    assert probability_of_overfitting(np.hstack([losing, np.zeros((64, 1))])) == 0


@pytest.mark.parametrize("constant", [0.0033, -0.0033])
def test_any_returns_that_do_not_vary_rank_as_cash_does(constant):
    others = np.random.default_rng(0).normal(0, 0.01, (320, 5))
    with_cash = probability_of_overfitting(np.column_stack([others, np.zeros(320)]))
    assert probability_of_overfitting(np.column_stack([others, np.full(320, constant)])) == with_cash


@pytest.mark.parametrize("shape", [(500, 1), (31, 5)])
def test_it_is_undefined_without_a_choice_or_enough_sessions(shape):
    assert math.isnan(probability_of_overfitting(np.random.default_rng(0).normal(size=shape)))
