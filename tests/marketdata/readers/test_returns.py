"""Files of returns are compounded into an index."""

from datetime import date

import pytest
from numpy.testing import assert_allclose

from prereg.marketdata.bars import Request
from prereg.marketdata.readers.catalog import read_files
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings


@pytest.mark.parametrize(
    ("cells", "values", "index"),
    [
        (["0.1", "-0.5", "0"], "returns", [1.1, 0.55, 0.55]),
        (["", "10%", "(50%)"], "returns", [1, 1.1, 0.55]),
        (["-99.99", "10%", "-50"], "percent_returns", [1, 1.1, 0.55]),
    ],
)
def test_every_return_is_compounded(read, cells, values, index):
    content = "date,A / 2024-01-02,{} / 2024-01-03,{} / 2024-01-04,{}".format(*cells)
    assert_allclose(read(content, values=values).fields["close"].dense()[:, 0], index, rtol=1e-15)


def test_no_return_is_invented(read):
    with pytest.raises(DataError, match=r"row 3.*the return is missing"):
        read("date,A / 2024-01-02,0.1 / 2024-01-03, / 2024-01-04,0.1", values="returns")
    with pytest.raises(DataError, match="spread over"):
        read("date,A / 2024-01-02,0.1", values="returns", other_files={"B.csv": "date,A / 2024-01-03,0.1"})


def test_skipping_an_unknown_return_keeps_the_known_ones(tmp_path):
    (tmp_path / "A.csv").write_text("date,A\n2024-01-02,10\n2024-01-03,-99.99\n2024-01-04,-66\n")
    catalog = read_files([tmp_path], [ReadSettings(values="percent_returns")])
    bars = catalog.select(Request(("A",), date(2024, 1, 1), date(2024, 1, 4), skips_unknown_returns=True))
    assert_allclose(bars.fields["close"].dense()[:, 0], [1.1, 1.1 * 0.34], rtol=1e-15)
