"""The allowance for skewness, against SciPy's moments and the exact skewness of a count of rare events."""

import numpy as np
import pytest
from scipy import stats

from prereg.stats.skewness import Skewness, lowered, raised


def test_the_moments_are_those_of_every_circular_block():
    influence = np.random.default_rng(0).lognormal(size=300)
    influence -= influence.mean()
    sums = [np.roll(influence, -start)[:10].sum() for start in range(300)]
    found = Skewness.of(influence, 10)
    assert found.seen == pytest.approx(stats.skew(sums) / np.sqrt(30))
    assert found.largest == pytest.approx(np.sqrt(stats.kurtosis(sums) / 30))


def test_rare_losses_of_one_size_attain_the_bound_and_leave_only_the_other_side_unseen():
    losses = -1.0 * (np.arange(100_000) % 25_000 == 0)
    found = Skewness.of(losses - losses.mean(), 1)
    assert (found.seen, found.largest) == pytest.approx((-0.5, 0.5), abs=1e-3)  # A Poisson count with mean 4.
    assert (found.unseen_against(+1), found.unseen_against(-1)) == pytest.approx((0, 0.5), abs=1e-3)
    assert found.rests_on_few_blocks


@pytest.mark.parametrize("skewness", [0, 0.1, 1])
@pytest.mark.parametrize("critical_value", [0, 1.645, 8])
def test_lowering_a_t_statistic_undoes_raising_a_critical_value(critical_value, skewness):
    assert lowered(raised(critical_value, skewness), skewness) == pytest.approx(critical_value)


def test_the_correction_keeps_the_order_of_t_statistics_and_never_helps_a_claim():
    skewness = Skewness(seen=-0.4, largest=0.6)
    t = np.linspace(0, 30, 301)
    for direction in (+1, -1):
        corrected = np.array([skewness.corrected(each, direction) for each in t])
        assert (np.diff(corrected) >= 0).all()
        assert (corrected < t).all()
