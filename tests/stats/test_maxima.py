"""The counts of a stepdown, against its definition."""

from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from prereg.stats.maxima import Reached


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(1, 5))
def test_the_counts_are_those_of_the_largest_pivot_among_claims_no_stronger(seed, claims, parts):
    # Whole numbers make many ties.
    rng = np.random.default_rng(seed)
    t = rng.integers(-6, 7, claims).astype(float)
    pivots = rng.choice([*range(-8, 8), np.inf, -np.inf], (claims, rng.integers(1, 9)))
    expected = [np.count_nonzero(pivots[t <= own].max(axis=0) >= own) for own in t]
    batches = np.array_split(np.arange(claims), min(parts, claims))
    reached = reduce(Reached.joined, (Reached.of(t[batch], pivots[batch]) for batch in batches))
    assert reached.counts(t).tolist() == expected


def test_claims_that_barely_differ_need_one_range():
    t = np.linspace(0, 1, 1_000)
    assert Reached.of(t, 2 * t[:, None] + np.ones(50)).lower.shape == (1, 50)
