"""The betting test's formula, against sums on paper and a plain loop."""

import itertools
import math

import numpy as np
import pytest

from benchmarks import sequential_error_rates as measured
from prereg.stats.families import holm
from prereg.stats.sequential import Bets, block_sums

BETS = Bets(volatility=0.04, worst_loss=0.16)


def evidence_by_a_loop(returns, volatility, worst_loss):
    capitals = {0.5: 1.0, 1.0: 1.0, 1.5: 1.0}
    path = []
    for k, x in enumerate(returns, 1):
        s = math.sqrt((6 * volatility**2 + sum(earlier**2 for earlier in returns[: k - 1])) / (6 + k - 1))
        for sharpe in capitals:
            capitals[sharpe] *= max(1 + min(sharpe / (math.sqrt(12) * s), 1 / worst_loss) * x, 0)
        path.append(sum(capitals.values()) / 3)
    return path


def test_two_blocks_on_paper():
    # Block 1: s = 0.04, so the stakes are 3.6084 and twice the cap of 6.25. The capitals become 1.28868, 1.5 and 1.5.
    # Block 2: s² = (6 * 0.0016 + 0.0064) / 7, so s = 0.047809, and the stakes are 3.0190, 6.0381 and 6.25.
    after_two = (1.28868 * (1 - 0.120761) + 1.5 * (1 - 0.241523) + 1.5 * 0.75) / 3
    returns = np.array([0.08, -0.04])
    assert BETS.evidence(returns) == pytest.approx([4.28868 / 3, after_two], rel=1e-5)
    assert BETS.p_values(returns) == pytest.approx([3 / 4.28868] * 2, rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_many_studies_at_once_agree_with_a_loop(seed):
    studies = np.minimum(0.01 + 0.04 * np.random.default_rng(seed).standard_t(3, (4, 60)), 0.16)
    expected = [evidence_by_a_loop(returns.tolist(), 0.04, 0.16) for returns in studies]
    np.testing.assert_allclose(BETS.evidence(studies), expected, rtol=1e-9)


def test_later_blocks_never_change_earlier_values():
    returns = np.random.default_rng(0).normal(0.01, 0.08, 60)
    for blocks in range(61):
        assert np.array_equal(BETS.p_values(returns[:blocks]), BETS.p_values(returns)[:blocks])


def test_a_loss_beyond_the_worst_withdraws_the_evidence_for_good():
    at_the_worst = BETS.p_values(np.array([*[0.08] * 12, -0.16, 0.08]))
    beyond = BETS.p_values(np.array([*[0.08] * 12, -0.1601, 0.08]))
    assert at_the_worst[-1] == beyond[11] < 0.05
    assert beyond[12:].tolist() == [1, 1]


@pytest.mark.parametrize("worst_loss", [0.0001, 0.02, 0.05, 0.16])
def test_tosses_of_a_fair_coin_hold_the_level_however_small_the_frozen_values(worst_loss):
    every_path = np.array(list(itertools.product([-0.04, 0.04], repeat=14)))
    p_values = Bets(worst_loss / 4, worst_loss).p_values(every_path).min(axis=1)
    assert np.mean(p_values <= 0.1) <= 0.1


def test_only_whole_blocks_count():
    assert block_sums(np.arange(8.0), 3).tolist() == [3, 12]
    assert block_sums(np.arange(2.0), 3).tolist() == []


def test_monthly_looks_for_five_years_hold_the_size_and_the_power():
    normal = measured.rates(measured.NORMAL.block_returns(10_000), measured.SOUND)
    crashes = measured.rates(measured.CRASHES.block_returns(4_000), measured.SOUND)
    assert max(normal.supported, normal.contradicted, crashes.supported, crashes.contradicted) <= 0.03
    assert normal.power >= 0.48


def test_a_breach_undoes_the_false_support_that_too_small_a_worst_loss_gives():
    found = measured.rates(measured.CRASHES.block_returns(4_000), measured.Frozen(volatility=0.25, worst_loss=1))
    assert found.still_supported < 0.05 < found.supported


def test_holm_holds_its_level_over_all_looks():
    # Two members have a true effect, so that the other three come to be tested at a higher level.
    returns = np.random.default_rng(0).normal(0, 0.04, (1_000, 5, 60))
    returns[:, :2] += 0.04
    p_values = BETS.p_values(returns)[..., 5::6]
    adjusted = np.array([[holm(look) for look in study.T] for study in p_values])
    assert (adjusted[:, -1, :2] <= 0.05).mean() > 0.95
    assert (adjusted[:, :, 2:] <= 0.05).any(axis=(1, 2)).mean() <= 0.05
