"""The check of a report's marked numbers, on pages that anyone may have written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prereg.analysis.sheet import Sheet
from prereg.artifacts.report.cells import Tables
from prereg.artifacts.report.number_formats import MONEY, P_VALUE, format_number
from prereg.artifacts.report.quotes import misquoted


def faults(cell, text, mark="t/1/x"):
    """Check a page that shows `text` for the cell at `mark`, against a table `t` whose one `x` is `cell`."""
    page = f'<p><span data-cell="{mark}">{text}</span></p>'
    return misquoted(page.encode(), {"t": Sheet(("panel", "x"), (("main", cell),))})


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("0.49377", "0.49", "0.50"),
        ("0.49377", "+0.494", "0.493"),
        ("0.49377", "49.4%", "49.4"),
        ("-0.0747", "\N{MINUS SIGN}7.47%", "7.47%"),
        ("-0.0747", "&minus;0.07", "&minus;0.08"),
        ("2011", "2,011", "2,012"),
        ("2011", "2011", "20,11"),
        ("3e-07", "&lt;0.0001", "0.0001"),
        ("0.04", "0.0400", "&lt;0.0001"),
        ("12345678", "1.23e+07", "1.24e+07"),
        ("4.251e+12", "4.25 trillion", "4.25 billion"),
        ("4.256e+09", "4.26 billion", "4.25 billion"),
        ("4000000", "4 million", "0 trillion"),
        ("", "n/a", "0.00"),
        ("0.5", "0.50", "n/a"),
        ("0.5", "0.5", "\N{ARABIC-INDIC DIGIT ZERO}.5"),
        ("0.5", "0.5", "nan"),
        ("0.5", "0.5", "0e+999"),
        ("-0.4", "-0.4", "&lt;0.0001"),
        ("0.4", "0.4", "&lt;1"),
        ("inconclusive", "inconclusive", "supported"),
    ],
)
def test_a_quotation_must_be_its_cell_at_the_precision_shown(cell, right, wrong):
    assert faults(cell, right) == []
    (fault,) = faults(cell, wrong)
    assert "tables/t.csv, row 1 (main), x" in fault


@given(st.floats(), st.sampled_from([".2f", "+.3%", ",.0f", ".0%", "+.6f", P_VALUE, MONEY, ""]))
def test_whatever_a_page_shows_of_a_number_passes(value, number_format):
    sheets = {"t": Sheet.of(["x"], [[value]])}
    quote = Tables(sheets).rows("t")[0].quote("x", number_format)
    assert misquoted(quote.__html__().encode(), sheets) == []


@pytest.mark.parametrize("mark", ["u/1/x", "t/2/x", "t/1/y", "t/0/x", "t/-1/x", "t/1", f"t/{'9' * 5000}/x", ""])
def test_a_mark_must_name_a_cell(mark):
    assert len(faults("1", "1", mark)) == 1


@pytest.mark.parametrize("text", ["1<b>9</b>", "1<!-- -->9", "1</span>9<span>", "1</span>.9<span>", "9" * 10**6, ""])
def test_a_number_cannot_be_stretched_past_its_mark(text):
    assert len(faults("1", text)) == 1


@pytest.mark.parametrize(
    "page",
    [b"", b"<p>Sharpe 2.27</p>", b"\xff\xfe\x00", b"<div>" * 10**6, b'data-cell="' * 10**6, b"<b DATA-CELL='t/1/x'>"],
    ids=range(6),
)
def test_a_page_that_cannot_be_checked_does_not_pass(page):
    assert 1 <= len(misquoted(page, {})) <= 1_001


def test_every_wrong_cell_is_named():
    page = "".join(f'<span data-cell="t/{row}/x">7</span> ' for row in (1, 2, 3))
    found = misquoted(page.encode(), {"t": Sheet.of(["x"], [[6], [7], [8]])})
    assert len(found) == 2
    assert "row 1" in found[0]
    assert "row 3" in found[1]


@pytest.mark.parametrize(
    ("amount", "text"),
    [(0, "0"), (250_000.4, "250,000"), (1e8, "100 million"), (999.6e6, "1 billion"), (4.2512e12, "4.25 trillion")],
)
def test_money_is_written_in_words(amount, text):
    assert format_number(amount, MONEY) == text
