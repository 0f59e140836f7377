"""One order of day and month is chosen for a column only on good evidence."""

from datetime import date

import pytest

from prereg.protocol.errors import DataError


def test_first_days_of_months_are_not_taken_for_days_of_january(read):
    rows = [f"01/{month:02}/{year},1" for year in range(2000, 2020) for month in range(1, 13)]
    with pytest.raises(DataError, match="--date-order"):
        read(" / ".join(["date,A", *rows]))


def test_dates_after_until_neither_break_the_order_nor_settle_it(read):
    mixed = "date,A / 2019-12-30,1 / 2019-12-31,2 / 01/02/2020,3 / 25/02/2020,4 / 02/26/2020,5"
    assert [str(day) for day in read(mixed, until=date(2019, 12, 31)).dates] == ["2019-12-30", "2019-12-31"]
    with pytest.raises(DataError, match="one way"):
        read(mixed, until=date(2020, 1, 15))
    with pytest.raises(DataError, match="--date-order"):
        read("date,A / 01/02/2019,1 / 01/03/2019,2 / 25/02/2020,3", until=date(2019, 12, 31))
