"""The pages as a whole: they quote their tables truly, carry their label, and depend on nothing but the bundle."""

import os
import random
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from prereg.analysis.sheet import Sheet
from prereg.artifacts.bundle.bag import bag_files
from prereg.artifacts.report.pages import pages
from prereg.artifacts.report.quotes import misquoted
from prereg.runner import audit

from support import reports
from support.reports import STUDIES, Page, csv_rows

pytestmark = pytest.mark.xdist_group("reports")
every_study = pytest.mark.parametrize("name", STUDIES)

ODD_CELLS = ["", "0", "-1", "1e+99", "-1e+99", "1e+999", "1e-320", "9999-12-31", "0001-01-01", "nan", "<i>"]
REDRAW_AND_COMPARE = """
import sys
from pathlib import Path

from prereg.artifacts.report.pages import pages
from prereg.runner import audit

for path in sys.argv[1:]:
    for name, content in pages(audit(path).bundle).items():
        assert Path(path, "data", name).read_bytes() == content, name
"""


def is_rounding_of(text, cell):
    """Return whether a number on the page is within half of its last digit of the cell's."""
    digits = text.replace("\N{MINUS SIGN}", "-").replace(",", "").rstrip("%")
    scale = 100 if text.endswith("%") else 1
    decimals = len(digits.partition(".")[2])
    return float(digits) == pytest.approx(float(cell) * scale, abs=0.500001 * 10**-decimals)


def with_odd_cells(sheet, share, generator):
    """Return a sheet with about this share of its cells replaced at random."""
    rows = []
    for row in sheet.rows:
        rows.append(tuple(generator.choice(ODD_CELLS) if generator.random() < share else cell for cell in row))
    return Sheet(sheet.columns, tuple(rows))


@every_study
def test_every_quotation_is_its_cell_in_the_csv_file(name):
    results = STUDIES[name]()
    quotations = Page.of(results).quotations
    assert quotations
    tables = {table: csv_rows(results, table) for table in results.bundle.sheets}
    for address, text in quotations:
        table, row_number, column = address.split("/")
        cell = tables[table][int(row_number) - 1][column]
        if text == "<0.0001":
            assert float(cell) < 0.0001
        elif text != (cell or "n/a"):
            assert is_rounding_of(text, cell), address
    assert misquoted(results.report.read_bytes(), results.bundle.sheets) == []


@every_study
def test_the_label_is_on_the_first_screen_and_in_every_figure_and_table(name):
    results = STUDIES[name]()
    label = f"Evidence: {results.evidence}"
    header = Page.of(results)["header"]
    for words in (label, "What was promised", "What was found", "What deviated"):
        assert words in header

    source = results.report.read_text(encoding="utf-8")
    tables = re.findall(r"<table>.*?</table>", source, re.DOTALL)
    assert tables
    for table in tables:
        assert re.search(f"<caption>Evidence: <b [^>]*>{results.evidence}<", table)

    figures = list((results.path / "data/figures").glob("*"))
    assert len(figures) == source.count("<svg")
    assert bool(figures) == (name != "all_excluded")
    for file in figures:
        assert re.fullmatch(r"[\w.-]+\.svg", file.name, re.ASCII)
        assert any(text.startswith(label) for text in ElementTree.parse(file).getroot().itertext())


@every_study
def test_no_page_claims_more_than_a_bundle_can_show(name):
    page = Page.of(STUDIES[name]())
    for part in ("header", "data", "results"):
        assert not re.search("out.of.sample", page[part], re.IGNORECASE)
    for words in ("ran a throwaway copy", "only that a plan existed by then", "partly checked"):
        assert words in page["limits"]


@every_study
def test_no_page_needs_the_daily_series(name):
    bundle = STUDIES[name]().bundle
    bare_panels = {panel_name: panel.without_series() for panel_name, panel in bundle.panels.items()}
    whole = pages(bundle)
    publishable = pages(replace(bundle, panels=bare_panels, daily_series=False))
    assert {file for file in whole if whole[file] != publishable[file]} == {"README.md"}
    assert b'cannot recompute the tables from it, and is headed "partly checked"' in publishable["README.md"]


@pytest.mark.long
def test_another_locale_zone_and_hash_seed_draw_the_same_bytes():
    paths = [STUDIES[name]().path for name in ("hostile", "two_panels", "direction", "no_signal_null")]
    elsewhere = {"PYTHONHASHSEED": "4321", "TZ": "Asia/Kathmandu", "LC_ALL": "C", "PYTHONUTF8": "0"}
    subprocess.run([sys.executable, "-c", REDRAW_AND_COMPARE, *paths], env=os.environ | elsewhere, check=True)


@pytest.mark.parametrize("name", [name for name in STUDIES if name not in ("large", "twenty_strategies")])
def test_altered_tables_are_drawn_without_a_crash_or_markup(name):
    bundle = STUDIES[name]().bundle
    generator = random.Random(name)
    for share in (0.01, 0.1, 0.3):
        sheets = {table: with_odd_cells(sheet, share, generator) for table, sheet in bundle.panel_sheets.items()}
        drawn = pages(replace(bundle, panel_sheets=sheets))
        assert not any(b"<i>" in content for content in drawn.values())


def test_the_audit_names_a_misquoted_cell(tmp_path):
    data = reports.one_panel().path / "data"
    payload = {file.relative_to(data).as_posix(): file.read_bytes() for file in data.rglob("*") if file.is_file()}
    payload["report.html"] = re.sub(rb'(cash_excess_sharpe">)[^<]+', rb"\g<1>2.27", payload["report.html"], count=1)
    for name, content in bag_files(payload, {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    found = audit(tmp_path)
    assert not found.consistent
    assert re.search(r"2\.27.{1,3} for tables/family_summary.csv, row 1 \(main, trend, baseline\)", str(found.claims))
