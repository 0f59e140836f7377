"""Each weighting sizes any selection: one with uneven sides, one with a single side, and an empty one."""

import numpy as np

from prereg.strategies.portfolios import weighting
from prereg.strategies.portfolios.selection import Selection

SIDES = np.array([[1, 1, -1, 0, 1], [0, -1, 0, -1, 0], [0, 0, 0, 0, 0]])
SELECTED = Selection(long=SIDES > 0, short=SIDES < 0)
CASH = [0, 0, 0, 0, 0]


def test_fixed_slots_leave_the_unfilled_ones_in_cash():
    assert weighting.fixed_slots(SELECTED, 5).tolist() == [[0.2, 0.2, -0.2, 0, 0.2], [0, -0.2, 0, -0.2, 0], CASH]


def test_equal_overall_has_a_gross_exposure_of_one():
    assert weighting.equal_overall(SELECTED).tolist() == [[0.25, 0.25, -0.25, 0, 0.25], [0, -0.5, 0, -0.5, 0], CASH]


def test_equal_within_sides_gives_each_side_a_size_of_one():
    expected = [[1 / 3, 1 / 3, -1, 0, 1 / 3], [0, -0.5, 0, -0.5, 0], CASH]
    assert weighting.equal_within_sides(SELECTED).tolist() == expected
