"""Tables of when each symbol belonged to a universe."""

from datetime import date

import pytest

from prereg.marketdata.readers.membership import Spell, read_membership
from prereg.protocol.errors import DataError


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("symbol,added,removed / A,2001-02-03, / NA,,2005-06-30 / B,,", {}),
        ("Members /  / Ticker;Start Date;End Date / b / na;;30/06/2005 / a;03/02/2001;present / Source: a list", {}),
        ("out,in,symbol / NaT,20010203,A / 20050630,,NA / ,,B", {"added_column": "in", "removed_column": "out"}),
    ],
)
def test_membership_in_any_form_gives_the_same_spells(read_with, content, settings):
    expected = (Spell("A", date(2001, 2, 3), None), Spell("B", None, None), Spell("NA", None, date(2005, 6, 30)))
    assert read_with(read_membership, content, **settings) == expected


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
def test_a_faulty_membership_table_is_refused(read_with, content, message):
    with pytest.raises(DataError, match=message):
        read_with(read_membership, content)


def test_a_symbol_with_a_space_and_no_dates_is_a_member(read_with):
    spells = read_with(read_membership, "symbol,added,removed / A,2001-02-03, / BRK B,, / Saved by hand,,")
    assert [spell.symbol for spell in spells] == ["A", "BRK B"]


@pytest.mark.parametrize(
    "content",
    [
        "S&P 500 / symbol,added,removed / A,2001-02-03, /  / S&P 400 / symbol,added,removed / B,,",
        "SPX,, / symbol,added,removed / A,2001-02-03, / MID,, / symbol,added,removed / B,,",
        "symbol,added,removed / A,2001-02-03, /  / MID /  / symbol,added,removed / B,,",
        "symbol,added,removed / A,2001-02-03, / Mid caps / symbol,added,removed / B,,",
    ],
)
def test_tables_under_different_titles_need_a_choice(read_with, content):
    with pytest.raises(DataError, match=r"(?s)holds 2 tables.*--table"):
        read_with(read_membership, content)
    for table, symbols in ((1, ["A"]), (2, ["B"]), ("all", ["A", "B"])):
        assert [spell.symbol for spell in read_with(read_membership, content, table=table)] == symbols


def test_a_table_is_chosen_by_its_title(read_with):
    content = "Large / symbol,added,removed / A,, /  / Small / symbol,added,removed / B,,"
    assert read_with(read_membership, content, table="small") == (Spell("B", None, None),)


@pytest.mark.parametrize(
    "content",
    [
        "symbol,added,removed / A,, / symbol,added,removed / B,,",
        "Members / symbol,added,removed / A,2001-02-03, /  / Members / symbol,added,removed / B,,",
        "symbol,added,removed / A,2001-02-03, / Page 2 / symbol,added,removed / B,,",
        "Members / symbol,added,removed / A,2001-02-03, / symbol,added,removed / B,,",
    ],
)
def test_a_header_that_is_merely_repeated_needs_no_choice(read_with, content):
    assert [spell.symbol for spell in read_with(read_membership, content)] == ["A", "B"]
