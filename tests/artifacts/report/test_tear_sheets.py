"""What a tear sheet shows."""

import calendar
import re
from xml.etree import ElementTree

import pytest

from support import make_study, reports, saved, small_protocol, walks
from support.reports import Page, csv_rows

pytestmark = pytest.mark.xdist_group("reports")
FIGURES = ("overview", "growth", "months", "rolling", "exposure", "holdings")


def figure_names(results):
    return {file.stem for file in (results.path / "data/figures").iterdir()}


def test_a_strategy_has_every_figure_and_growth_comes_first():
    results = reports.one_panel()
    assert {f"main.{figure}.trend" for figure in FIGURES} <= figure_names(results)
    assert Page.of(results)["nav"].startswith("Growth Hypotheses")


def test_each_month_is_written_in_its_years_row_and_under_its_name():
    results = reports.one_panel()
    rows = csv_rows(results, "monthly_performance")
    figure = ElementTree.parse(results.path / "data/figures/main.months.trend.svg")
    texts = list(figure.iter("{http://www.w3.org/2000/svg}text"))
    labels = {text.text: text for text in texts}
    tiles = [text for text in texts if text.get("data-cell")]
    assert len(tiles) == 36
    for tile in tiles:
        row = rows[int(tile.get("data-cell").split("/")[1]) - 1]
        year, month, _ = row["date"].split("-")
        assert (row["strategy"], row["variant"]) == ("trend", "baseline")
        assert float(tile.get("y")) == pytest.approx(float(labels[year].get("y")), abs=1)
        assert tile.get("x") == labels[calendar.month_abbr[int(month)]].get("x")


@pytest.mark.parametrize(
    ("name", "table", "column"), [("CAGR", "family_summary", "cagr"), ("Sortino ratio", "downside_ratios", "sortino")]
)
def test_a_key_figure_is_the_baselines_beside_its_benchmarks(name, table, column):
    results = reports.one_panel()
    page = results.report.read_text(encoding="utf-8")
    (line,) = re.findall(f"<tr><td>{name}</td>.*", page)
    numbers = re.findall(rf'data-cell="{table}/(\d+)/{column}"', line)
    rows = csv_rows(results, table)
    assert [rows[int(number) - 1]["variant"] for number in numbers] == ["baseline", "costed_comparator"]


def test_seeds_are_named_and_only_the_first_of_many_sheets_is_open():
    results = reports.two_panels()
    words = Page.of(results)["tear-sheets"]
    assert "mean of 3 seeds" in words
    assert "Worst drawdowns of any seed" in words
    opened = re.findall("<details( open)?><summary><b>", results.report.read_text(encoding="utf-8"))
    assert opened == [" open", "", "", "", "", ""]


def test_barrier_trades_show_their_exposure_and_no_targets():
    drawn = figure_names(reports.meta_labelling())
    assert "gold.exposure.gold_model" in drawn
    assert "gold.holdings.gold_model" not in drawn


def test_every_benchmark_is_in_every_curve_and_the_tested_one_leads(tmp_path):
    protocol = small_protocol(
        **reports.ONE_HYPOTHESIS,
        hypotheses__beats_cash__against="balanced",
        benchmarks={
            "single": {"weights": {"AAA": 1}, "schedule": {"kind": "monthly"}},
            "balanced": {"weights": {"AAA": 0.6, "BBB": 0.4}, "schedule": {"kind": "monthly"}},
        },
        switches=[],
    )
    results = make_study(tmp_path / "study", protocol).run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    for figure, plots in (("overview", 1), ("growth", 2), ("rolling", 2)):
        svg = ElementTree.parse(results.path / f"data/figures/main.{figure}.trend.svg").getroot()
        assert {"benchmark: balanced", "single", "buy and hold"} <= set(svg.itertext())
        curves = [shape for shape in svg.iter() if len(shape.get("d", "").split()) > 12]
        assert len(curves) == 4 * plots
    cagr = results.tables["benchmarks"].set_index("benchmark").loc["balanced", "cagr"]
    shown = Page.of(results)["tear-sheets"].replace("\N{MINUS SIGN}", "-")
    assert f"{cagr:.2%} Volatility" in shown
