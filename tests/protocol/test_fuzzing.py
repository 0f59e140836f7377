"""Damaged input gets a clear error, or is still valid."""

import pyarrow as pa
import pytest
from pyarrow import parquet

from prereg.marketdata.readers.catalog import read_files
from prereg.runner import DataError

from support.fuzzing import KINDS, fuzz

FEWER_INPUTS = {"trial_stores": 20, "secrets": 20}
"""Of the kinds that are slow to try."""


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::UnicodeWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_only_clear_errors_come_out(kind, tmp_path):
    assert set(fuzz(kind, tmp_path, FEWER_INPUTS.get(kind.__name__, 300))) == {"accepted", "refused"}


def test_a_parquet_date_beyond_the_calendar_is_refused(tmp_path):
    table = pa.table({"date": pa.array([10**8, 16_000], pa.date32()), "AAA": [1.0, 2.0]})
    parquet.write_table(table, tmp_path / "prices.parquet")
    with pytest.raises(DataError, match="outside the years 1 to 9999"):
        read_files([tmp_path / "prices.parquet"], ())
