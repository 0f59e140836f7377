"""Wide files whose tickers are also the headings of other kinds of column."""

import pytest

from prereg.runner import inspect


@pytest.mark.parametrize("tickers", [("FIGI", "SPY"), ("DIV", "NAV")])
def test_they_are_read_as_symbols(tmp_path, tickers):
    path = tmp_path / "prices.csv"
    path.write_text(f"date,{','.join(tickers)}\n2020-01-02,15.1,30.2\n2020-01-03,15.2,30.1\n")
    assert inspect(path).close.to_dict("list") == {tickers[0]: [15.1, 15.2], tickers[1]: [30.2, 30.1]}


def test_a_fund_that_pays_on_every_row_is_one_symbol(tmp_path):
    path = tmp_path / "fund.csv"
    path.write_text("date,DIV,NAV\n2020-01-31,0.3,30\n2020-02-28,0.3,30\n")
    assert inspect(path, close_is="raw").close["FUND"].tolist() == pytest.approx([30, 30.3])
