"""Text files whose rows differ in length."""

import numpy as np
from numpy.testing import assert_array_equal


def test_rows_may_leave_out_the_blanks_at_their_end(read):
    content = "date,A,B / 2024-01-02,1 / 2024-01-03,2 / 2024-01-04,3,4 / 2024-01-05,5,6 / 2024-01-08,7,8"
    bars = read(content, ["A", "B"])
    assert_array_equal(bars.fields["close"].dense(), [[1, np.nan], [2, np.nan], [3, 4], [5, 6], [7, 8]])
