"""Holm's method against statsmodels, and the step from p-values to a verdict."""

import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from prereg.stats import families


def test_holm_matches_statsmodels_and_the_published_family():
    rng = np.random.default_rng(0)
    for size in range(1, 13):
        p_values = (rng.random(size) ** 4).round(2)
        assert families.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert round(families.holm([0.009168544, 0.4721, 0.3725])[0], 4) == 0.0275


@pytest.mark.parametrize(
    ("p_values", "expected"),
    [
        ((0.05, 1, 0.01), "supported"),
        ((1, 0.05, 0.01), "contradicted"),
        ((0.06, 1, 0.05), "negligible"),
        ((0.06, 1, 0.06), "inconclusive"),
        ((1, 0.06, None), "inconclusive"),
    ],
)
def test_only_a_claim_that_is_otherwise_inconclusive_can_be_negligible(p_values, expected):
    assert families.verdict(*p_values, 0.05) == expected
