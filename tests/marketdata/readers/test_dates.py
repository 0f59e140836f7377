"""One order of day and month is chosen for a column only on good evidence."""

import pytest

from prereg.protocol.errors import DataError


def test_first_days_of_months_are_not_taken_for_days_of_january(read):
    rows = [f"01/{month:02}/{year},1" for year in range(2000, 2020) for month in range(1, 13)]
    with pytest.raises(DataError, match="--date-order"):
        read(" / ".join(["date,A", *rows]))
