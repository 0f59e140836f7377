"""Tapes of target weights, wide and long."""

from datetime import date

import pytest

from prereg.marketdata.readers.weights import read_weights
from prereg.protocol.errors import DataError


@pytest.mark.parametrize(
    "content",
    [
        "date,NA,A / 2024-01-31,0,0.5 / 2024-02-29,-1,0",
        "Datum;a;na / 29.02.2024;0;-100 % / 31.01.2024;50%;-0,0",
        "date,symbol,weight / 2024-01-31,A,0.5 / 2024-02-29,NA,-1 / 2024-01-31,A,0.5",
        "date,asset,Weight (%) / 2024-01-31,A,50 / 2024-02-29,NA,-100",
        "date,A (%),NA (%) / 2024-01-31,50,0 / 2024-02-29,0,-100",
        "execution_timestamp,decision_timestamp,symbol,target_weight,price"
        " / 2024-02-01,2024-01-31T16:00:00-05:00,A,.5,10 / 2024-03-01,2024-02-29T16:00:00-05:00,NA,-1e0,20",
    ],
)
def test_tapes_in_any_form_give_the_same_weights(read_with, content):
    tape = read_with(read_weights, content)
    assert tape.dates.tolist() == [date(2024, 1, 31), date(2024, 2, 29)]
    assert tape.symbols == ("A", "NA")
    # Compared as text, which tells 0.0 from -0.0.
    assert repr(tape.values.tolist()) == "[[0.5, 0.0], [0.0, -1.0]]"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("date,A,B / 2024-01-31,1,0 / 2024-02-29,,1", "row 3: the weight under 'A' is blank"),
        ("date,A,B / 2024-01-31,1,", "row 2: the weight under 'B' is blank"),
        ("date,A,B / 2024-01-31,0,TRUE", "row 2: the weight under 'B' is 'TRUE'"),
        ("date,A,B / 2024-01-31,0,half", "row 2: the weight under 'B' is 'half'"),
        ("date,symbol,weight / 2024-01-31,A,NaN", "row 2.*'NaN'"),
        ("date,symbol,weight / 2024-01-31,A,inf", "row 2.*'inf'"),
        ("date,symbol,weight / 2024-01-31,A,1 / 2024-01-31,a,0.5", "A has two different weights on 2024-01-31"),
        ("date,A,A / 2024-01-31,1,0", "A has two different weights"),
        ("date,symbol,shares / 2024-01-31,A,100", "--weight-column"),
    ],
)
def test_a_faulty_tape_is_refused(read_with, content, message):
    with pytest.raises(DataError, match=message):
        read_with(read_weights, content)


def test_a_setting_names_the_column_of_weights(read_with):
    tape = read_with(read_weights, "date,symbol,x,y / 2024-01-31,A,9,0.25", weight_column="y")
    assert tape.values.tolist() == [[0.25]]
