"""Tapes and membership tables go through the same reader as prices."""

from datetime import date

import pytest

from prereg.marketdata.readers.membership import Spell, read_membership
from prereg.marketdata.readers.weights import read_weights
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings


def read(reader, content, **settings):
    return reader(content.replace(" / ", "\n").encode(), "table.csv", [ReadSettings(**settings)])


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
def test_tapes_in_any_form_give_the_same_weights(content):
    tape = read(read_weights, content)
    assert tape.dates.tolist() == [date(2024, 1, 31), date(2024, 2, 29)]
    assert tape.symbols == ("A", "NA")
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
def test_a_faulty_tape_is_refused(content, message):
    with pytest.raises(DataError, match=message):
        read(read_weights, content)


def test_a_setting_names_the_column_of_weights():
    tape = read(read_weights, "date,symbol,x,y / 2024-01-31,A,9,0.25", weight_column="y")
    assert tape.values.tolist() == [[0.25]]


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("symbol,added,removed / A,2001-02-03, / NA,,2005-06-30 / B,,", {}),
        ("Members /  / Ticker;Start Date;End Date / b / na;;30/06/2005 / a;03/02/2001;present / Source: a list", {}),
        ("out,in,symbol / NaT,20010203,A / 20050630,,NA / ,,B", {"added_column": "in", "removed_column": "out"}),
    ],
)
def test_membership_in_any_form_gives_the_same_spells(content, settings):
    expected = (Spell("A", date(2001, 2, 3), None), Spell("B", None, None), Spell("NA", None, date(2005, 6, 30)))
    assert read(read_membership, content, **settings) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("symbol,added,removed / A,2001-02-03,soon", "row 2: 'soon' is not a date"),
        ("symbol,added,removed / A,2001-02-03,2000-01-01", "row 2: removed on 2000-01-01, before"),
        ("symbol,added,removed / A,01/02/2001,03/04/2005", "--date-order"),
        ("symbol,added,removed / ,2001-02-03,", "row 2: the symbol is blank"),
        ("symbol,added / A,2001-02-03", "--removed-column"),
        ("symbol,added,removed", "no members"),
    ],
)
def test_a_faulty_membership_table_is_refused(content, message):
    with pytest.raises(DataError, match=message):
        read(read_membership, content)


def test_a_symbol_with_a_space_and_no_dates_is_a_member():
    spells = read(read_membership, "symbol,added,removed / A,2001-02-03, / BRK B,, / Saved by hand,,")
    assert [spell.symbol for spell in spells] == ["A", "BRK B"]
