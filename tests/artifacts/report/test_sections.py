"""Which figures and rows a study's report has, and what a large study's report leaves out."""

import pytest

from prereg.artifacts.report.blocks import Section
from prereg.artifacts.report.context import list_table
from prereg.artifacts.report.listings import STRATEGY, number_column
from prereg.artifacts.report.pages import pages
from prereg.artifacts.report.sections import results as results_topic

from support import make_study, reports, saved, small_protocol, walks
from support.inference import expression
from support.reports import STUDIES, Page, csv_rows

pytestmark = pytest.mark.xdist_group("reports")


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("two_panels", "other.effects-return main.effects-sharpe main.growth.dice main.ranks main.engines"),
        ("two_panels", "main.seeds-sharpe main.gross-net main.baseline-sharpe"),
        ("twenty_strategies", "main.offsets-sharpe main.effects-return-5 main.growth.trend_18"),
        ("hostile", "main.coverage"),
        ("cross_sectional", "sp500.ic.momentum sp500.quantiles.momentum sp500.folds.least_squares"),
        ("cross_sectional", "sp500.features.least_squares sp500.cost-levels"),
        ("direction", "brazil.reliability.logistic"),
        ("no_signal_null", "many_paths.no_signal_null.accuracy"),
    ],
)
def test_a_study_gets_the_figures_of_its_kind(name, figures):
    drawn = {file.stem for file in (STUDIES[name]().path / "data/figures").iterdir()}
    assert set(figures.split()) <= drawn


@pytest.mark.parametrize(
    ("name", "table", "column"),
    [
        ("meta_labelling", "hypotheses", "verdict"),
        ("ruin_and_holidays", "held_up_orders", "unfilled_orders"),
        ("one_panel", "hypotheses", "adjusted_p_opposite"),
        ("meta_labelling", "trade_tests", "shifted_selection_p"),
        ("direction", "classification_metrics", "date_clustered_p"),
        ("cross_sectional", "information_coefficients", "newey_west_t"),
        ("no_signal_null", "null_tests", "p_greater"),
        ("rehearsal", "detectable_effects", "smallest_detectable_effect"),
        ("two_panels", "deflated_sharpe", "deflated_sharpe_probability"),
        ("hostile", "deviations", "timing"),
        ("hostile", "data_flags", "sessions"),
    ],
)
def test_every_row_is_shown(name, table, column):
    results = STUDIES[name]()
    row_count = len(csv_rows(results, table))
    assert row_count > 0
    wanted = {f"{table}/{number}/{column}" for number in range(1, row_count + 1)}
    assert wanted <= {quotation.address for quotation in Page.of(results).quotations}


def test_one_entry_in_a_topics_registry_puts_a_section_at_its_place(monkeypatch):
    def decisions(report):
        columns = [STRATEGY, number_column("Decisions", "decision_count", ",.0f")]
        blocks = report.by_panel(list_table("Decisions made", "target_tapes", columns))
        return Section("decisions", "Activity", "How often each strategy decided.", blocks)

    results = reports.one_panel()
    monkeypatch.setitem(results_topic.SECTIONS, 45, decisions)
    page = Page(pages(results.bundle)["report.html"])
    assert "Results Activity Tear sheets" in page["nav"]
    assert f"trend {csv_rows(results, 'target_tapes')[0]['decision_count']}" in page["decisions"]


def test_strategies_past_the_limit_are_counted_and_listed(tmp_path):
    strategies = {f"rule_{i}": {"kind": "ts_momentum", "lookback_sessions": 5 + i} for i in range(22)}
    study = make_study(tmp_path / "study", small_protocol(strategies=strategies, switches=[]), freeze=False)
    page = Page.of(study.rehearse(jobs=1, markets=2))
    assert "Figures show the protocol's first 20" in page["header"]
    assert "The first 20 of 22" in page["results"]
    assert "rule_21" in page["results"]
    assert "rule_19: returns by month" in page["tear-sheets"]
    assert "rule_20: returns by month" not in page["tear-sheets"]
    assert "20 of 22 strategies have a tear sheet" in page["tear-sheets"]


def test_a_large_study_makes_a_small_page_that_says_what_it_leaves_out():
    large = reports.large()
    assert len(csv_rows(large, "fits")) == 2_000
    assert len(csv_rows(large, "data_coverage")) == 1_004
    assert large.report.stat().st_size < 400_000
    assert reports.twenty_strategies().report.stat().st_size < 1_000_000
    page = Page.of(large)
    assert "30 least complete of 1,000" in page["data"]
    assert "870 more rows" in page["data"]
    assert "16 of 200 fits" in page["fits"]


def test_a_ruin_is_told_on_the_first_screen_and_under_its_figure():
    page = STUDIES["ruin_and_holidays"]().report.read_text(encoding="utf-8")
    assert "Everything was lost by short (main, 2019-06-19)" in page
    assert "Ruined on 2019-06-19." in page
    assert 'id="ruin"' not in STUDIES["one_panel"]().report.read_text(encoding="utf-8")


def test_a_return_that_still_pays_a_borrow_fee_is_not_called_free(tmp_path):
    protocol = small_protocol(
        strategies={"short": expression("-1 / 3")},
        execution__shorts={"borrow_bps_per_year": 500},
        switches=["zero_cost"],
    )
    results = make_study(tmp_path / "study", protocol).run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    figure = (results.path / "data/figures/main.gross-net.svg").read_text()
    assert "with all costs added back" in figure
    assert "at no cost" not in figure
