"""A quick version of the error rates of alphas, slopes and windows in `benchmarks/error_rates.py`."""

import pytest

from benchmarks import null_markets, regression_nulls, simulation

CASES = {
    "alpha": (regression_nulls.monthly_alpha(3), 60, 6),
    "slope": (regression_nulls.slope, 30, 3),
    "windows": (regression_nulls.two_windows(null_markets.normal, 1 / 4, later_scale=3), 96, 3),
}


@pytest.mark.parametrize("study_of", [simulation.bootstrap_study, simulation.newey_west_study])
@pytest.mark.parametrize("case", CASES)
def test_a_short_sample_is_within_its_bound_and_a_large_effect_is_found(case, study_of):
    market, length, block = CASES[case]

    def sample(rng):
        return market(rng, length)

    assert simulation.SHORT_SAMPLE_BOUND.holds(simulation.rates(case, study_of(sample, block), 300))
    effect = 4 * simulation.true_standard_error(case, sample, 30)
    assert simulation.rates(case, study_of(sample, block, effect=effect), 30).supported > 0.7
