"""What `prereg inspect` says of a set of files."""

from prereg.marketdata.readers.catalog import read_files
from prereg.marketdata.survey import survey


def test_a_stock_with_two_prices_in_a_monthly_file_has_no_gap(tmp_path):
    path = tmp_path / "monthly.csv"
    path.write_text("date,AAA,BBB\n2020-01-31,10,\n2020-02-28,11,5\n2020-03-31,12,6\n2020-04-30,11,\n")
    found = survey(read_files([path], []))
    assert [summary.spacing for summary in found.coverage] == ["monthly", "monthly"]
    assert found.flags == ()
