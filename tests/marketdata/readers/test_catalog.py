"""Finding symbols and fields among several files, and naming the files that supplied them."""

import hashlib
from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from prereg.marketdata.bars import Request
from prereg.marketdata.readers.catalog import read_files
from prereg.marketdata.readers.data_files import price_files
from prereg.protocol.errors import DataError
from prereg.protocol.ledger.events import SourceFile

EARLIEST = date(1900, 1, 1)
LATEST = date(2100, 1, 1)


def test_a_field_may_be_missing_for_some_symbols_but_not_for_all(read):
    with pytest.raises(DataError, match="open, which no file has"):
        read("date,close / 2024-01-02,2", fields=("close", "open"))
    other_files = {"B.csv": "date,open,close / 2024-01-02,3,4"}
    bars = read("date,close / 2024-01-02,2", ["A", "B"], ("open", "raw_close"), other_files=other_files, close_is="raw")
    assert list(bars.fields) == ["open", "raw_close"]
    assert_array_equal(bars.fields["open"].dense(), [[np.nan, 3]])
    assert_array_equal(bars.fields["raw_close"].dense(), [[2, 4]])


def test_a_missing_symbol_gets_a_suggestion_unless_it_may_be_absent(read, tmp_path):
    with pytest.raises(DataError, match="Did you mean 'BRK-B'"):
        read("date,BRK-B / 2024-01-02,1", ["BRK.B"])
    catalog = read_files([tmp_path], [])
    bars = catalog.select(Request(("BRK-B", "GONE"), EARLIEST, LATEST, may_be_absent=("GONE",)))
    assert_array_equal(bars.fields["close"].dense(), [[1, np.nan]])
    with pytest.raises(DataError, match="no value for BRK-B from 2025-01-01"):
        catalog.select(Request(("BRK-B",), date(2025, 1, 1), date(2025, 2, 1)))


def test_sources_are_the_files_that_supplied_a_symbol(read, tmp_path):
    other_files = {"B.csv": "date,B / 2024-01-02,1", "~$A.xlsx": "", "x.png": ""}
    read("date,Close,Adj Close / 2024-01-02,2,1", other_files=other_files)
    assert [file.name for file in price_files(tmp_path)] == ["A.csv", "B.csv"]
    digest = hashlib.sha256((tmp_path / "A.csv").read_bytes()).hexdigest()
    catalog = read_files([tmp_path, tmp_path / "A.csv"], [])
    assert catalog.sources(Request(("A",), EARLIEST, LATEST)) == (
        SourceFile(name="A.csv", sha256=digest, column="Adj Close"),
    )
    assert len(catalog.files) == 2


def test_a_full_stop_after_a_symbol_is_refused_where_it_may_be_a_slip(read):
    with pytest.raises(DataError, match=r"row 3 .* stray full stop"):
        read("date,symbol,close / 2024-01-02,A,1 / 2024-01-03,A.,2 / 2024-01-04,A,3")
    bars = read("date,symbol,close / 2024-01-02,A,1 / 2024-01-02,A.,2", ["A", "A."])
    assert bars.fields["close"].dense().tolist() == [[1, 2]]
