"""One decimal mark is settled for a whole table."""

import pandas as pd


def test_a_late_cell_settles_the_decimal_mark(read):
    rows = [f"{day:%Y-%m-%d};1.000" for day in pd.bdate_range("2020-01-01", periods=300)]
    close = read(" / ".join(["date;A", *rows, "2021-02-24;999,5"])).fields["close"].dense()[:, 0]
    assert close[0] == 1000
    assert close[-1] == 999.5
