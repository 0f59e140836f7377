"""Reports of bundles whose tables are not this release's: columns and tables are missing, or unknown."""

import copy

import pytest

from prereg.analysis.sheet import Sheet
from prereg.artifacts.report.pages import pages
from prereg.artifacts.report.quotes import misquoted

from support import reports
from support.reports import STUDIES, Page

pytestmark = pytest.mark.xdist_group("reports")
STUDIES_OF_EACH_KIND = ["hostile", "two_panels", "cross_sectional", "meta_labelling", "no_signal_null"]


def draw(bundle, sheets):
    """Return a bundle's pages as drawn from other sheets, having checked that they quote only those sheets' cells."""
    altered = copy.copy(bundle)
    vars(altered)["sheets"] = sheets
    drawn = pages(altered)
    assert misquoted(drawn["report.html"], sheets) == []
    return drawn


def without_column(sheets, table, column):
    """Return the sheets with one column removed from one table."""
    sheet = sheets[table]
    i = sheet.columns.index(column)
    rows = tuple(row[:i] + row[i + 1 :] for row in sheet.rows)
    return sheets | {table: Sheet(sheet.columns[:i] + sheet.columns[i + 1 :], rows)}


def without_table(sheets, table):
    """Return the sheets with one table removed."""
    return {name: sheet for name, sheet in sheets.items() if name != table}


@pytest.mark.long
@pytest.mark.parametrize("name", STUDIES_OF_EACH_KIND)
def test_any_one_table_can_be_missing(name):
    bundle = STUDIES[name]().bundle
    for table in bundle.sheets:
        draw(bundle, without_table(bundle.sheets, table))


@pytest.mark.long
def test_any_one_column_can_be_missing():
    tried = set()
    for name in STUDIES_OF_EACH_KIND:
        bundle = STUDIES[name]().bundle
        for table, sheet in bundle.sheets.items():
            if table in tried or not sheet.rows:
                continue
            tried.add(table)
            for column in sheet.columns:
                draw(bundle, without_column(bundle.sheets, table, column))
    assert len(tried) >= 27


def test_a_missing_cell_is_shown_as_undefined_and_is_no_quotation():
    bundle = reports.one_panel().bundle
    drawn = draw(bundle, without_column(bundle.sheets, "baseline_intervals", "cash_excess_sharpe"))
    assert b'text-anchor="end">n/a</text>' in drawn["figures/main.baseline-sharpe.svg"]
    drawn = draw(bundle, without_column(bundle.sheets, "family_summary", "cagr"))
    assert b'<td class="n">n/a</td>' in drawn["report.html"]


@pytest.mark.parametrize(
    ("table", "column", "part", "claim"),
    [
        ("panels", "prospective_sessions", "header", "Retrospective"),
        ("contract_effects", "sharpe_ci_95_lower", "header", "excludes zero in"),
        ("contract_effects", "sharpe_ci_95_lower", "switches", "Block-length sensitivity"),
        ("contract_effects", "switch", "switches", "No effect"),
        ("rank_reversals", "rank_change", "agreement", "The order"),
    ],
)
def test_nothing_is_concluded_from_a_missing_column(table, column, part, claim):
    results = reports.two_panels()
    assert claim in Page.of(results)[part]
    drawn = draw(results.bundle, without_column(results.bundle.sheets, table, column))
    assert claim not in Page(drawn["report.html"])[part]


def test_a_missing_table_of_deviations_does_not_say_that_there_were_none():
    bundle = reports.hostile().bundle
    drawn = draw(bundle, without_table(bundle.sheets, "deviations"))
    page = Page(drawn["report.html"])
    assert "What deviated n/a" in page["header"]
    assert "There are none" not in page["deviations"]
    assert b"- Deviations: n/a" in drawn["README.md"]


def test_unknown_columns_and_tables_change_only_the_readmes_list():
    bundle = reports.two_panels().bundle
    sheets = {"unheard_of": Sheet(("panel", "x"), (("main", "1"),))}
    for table, sheet in bundle.sheets.items():
        sheets[table] = Sheet(("extra", *sheet.columns), tuple(("1", *row) for row in sheet.rows))
    usual = pages(bundle)
    drawn = draw(bundle, sheets)
    assert {file for file in usual if usual[file] != drawn[file]} == {"README.md"}
    assert b"`tables/unheard_of.csv`" in drawn["README.md"]


@pytest.mark.parametrize(
    ("kind", "summary", "listed"),
    [
        (
            "method_change",
            "Another version of a method (after data): table.deflated_sharpe, 1 \u2192 2.",
            "method change",
        ),
        ("some_new_kind", "Some new kind (after data): table.deflated_sharpe.", "some new kind"),
    ],
)
def test_every_kind_of_deviation_is_worded(kind, summary, listed):
    bundle = reports.one_panel().bundle
    columns = bundle.sheets["deviations"].columns
    cells = {"kind": kind, "what": "table.deflated_sharpe", "before": "1", "after": "2", "timing": "after data"}
    deviations = Sheet.of(columns, [[cells.get(column) for column in columns]])
    page = Page(draw(bundle, bundle.sheets | {"deviations": deviations})["report.html"])
    assert f"{summary} None of this changes the evidence label." in page["header"]
    assert f"table.deflated_sharpe {listed} 1 2" in page["deviations"]
