"""Stata's dates, value labels, missing values and single precision."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from prereg.protocol.errors import DataError

DAYS = pd.to_datetime(["2024-01-02", "2024-01-03"])


def as_stata(columns, **options):
    file = io.BytesIO()
    pd.DataFrame(columns).to_stata(file, write_index=False, **options)
    return file.getvalue()


@pytest.mark.parametrize("version", [114, 117, 118, 119])
@pytest.mark.parametrize("date_format", ["td", "tc"])
def test_single_precision_gives_the_decimals_that_were_imported(read, version, date_format):
    columns = {"date": DAYS, "A": np.float32([100.35, np.nan]), "B": [0.1 + 0.2, 7]}
    bars = read(as_stata(columns, version=version, convert_dates={"date": date_format}), ["A", "B"])
    assert bars.dates.astype(str).tolist() == ["2024-01-02", "2024-01-03"]
    assert_array_equal(bars.fields["close"].dense(), [[100.35, 0.1 + 0.2], [np.nan, 7]])


def test_labels_name_the_symbols_and_a_number_without_one_stands_for_itself(read):
    columns = {"date": DAYS[0], "ticker": np.float32([1, 10107]), "close": [1.5, 2.5]}
    content = as_stata(columns, value_labels={"ticker": {1: "A"}})
    assert read(content, ["10107", "A"]).fields["close"].dense().tolist() == [[2.5, 1.5]]


def test_one_label_for_two_things_is_refused(read):
    columns = {"date": DAYS, "ticker": np.int16([1, 2]), "close": [1.5, 2.5]}
    with pytest.raises(DataError, match=r"(?s)ticker are not unique.*label values"):
        read(as_stata(columns, value_labels={"ticker": {1: "A", 2: "A"}}))


def test_days_that_have_no_display_format_are_declared(read):
    content = as_stata({"date": np.int32([23377]), "close": [1.5]})
    with pytest.raises(DataError, match="stata"):
        read(content)
    assert str(read(content, date_format="stata").dates[0]) == "2024-01-02"
