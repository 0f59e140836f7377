"""What the report says, and that it is a pure function of the bundle."""

import csv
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
from prereg.artifacts.report.pages import misquoted, pages
from prereg.runner import audit

from support import changed, make_study, reports, saved, small_protocol, walks
from support.local_tsa import LocalAuthority, needs_openssl
from support.reports import STUDIES, Page

pytestmark = pytest.mark.xdist_group("reports")
every_study = pytest.mark.parametrize("name", STUDIES)


def table(results, name):
    with (results.path / f"data/tables/{name}.csv").open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


@every_study
def test_every_quotation_is_its_cell_in_the_csv_file(name):
    results = STUDIES[name]()
    quotes = Page(results).quotes
    tables = {name: table(results, name) for name in {cell.split("/")[0] for cell, _ in quotes}}
    assert quotes
    for mark, text in quotes:
        source, row, column = mark.split("/")
        cell = tables[source][int(row) - 1][column]
        if text == "<0.0001":
            assert float(cell) < 0.0001
        elif text != (cell or "n/a"):
            figure = text.replace("\N{MINUS SIGN}", "-").replace(",", "").rstrip("%")
            scale, digits = 100 if text.endswith("%") else 1, len(figure.partition(".")[2])
            assert float(figure) == pytest.approx(float(cell) * scale, abs=0.500001 * 10**-digits), mark
    assert misquoted(results.report.read_bytes(), results.bundle.sheets) == []


@every_study
def test_the_label_is_on_the_first_screen_and_in_every_figure_and_table(name):
    results = STUDIES[name]()
    page, label = Page(results), f"Evidence: {results.evidence}"
    assert all(words in page["header"] for words in (label, "What was promised", "What was found", "What deviated"))
    source = results.report.read_text(encoding="utf-8")
    tables = re.findall(r"<table>.*?</table>", source, re.DOTALL)
    assert tables and all(re.search(f"<caption>Evidence: <b [^>]*>{results.evidence}<", each) for each in tables)
    files = list((results.path / "data/figures").glob("*"))
    assert len(files) == source.count("<svg") and bool(files) == (name != "all_excluded")
    for file in files:
        assert re.fullmatch(r"[\w.-]+\.svg", file.name, re.ASCII)
        assert any(text.startswith(label) for text in ElementTree.parse(file).getroot().itertext())
    assert not re.search("out.of.sample", " ".join(page[part] for part in ("header", "data", "results")), re.I)
    assert "ran a throwaway copy" in page["limits"] and "only that a plan existed by then" in page["limits"]


@every_study
def test_no_page_needs_the_daily_series(name):
    bundle = STUDIES[name]().bundle
    public = replace(bundle, panels={n: p.without_series() for n, p in bundle.panels.items()}, daily_series=False)
    whole, bare = pages(bundle), pages(public)
    assert {file for file in whole if whole[file] != bare[file]} == {"README.md"}


def test_another_locale_zone_and_hash_seed_draw_the_same_bytes():
    check = "import sys; from prereg.runner import audit; from prereg.artifacts.report.pages import pages\n"
    check += "from pathlib import Path\nfor path in sys.argv[1:]:\n"
    check += "    assert all(Path(path, 'data', n).read_bytes() == c for n, c in pages(audit(path).bundle).items())"
    paths = [STUDIES[name]().path for name in ("hostile", "two_panels", "direction", "no_signal_null")]
    other = {"PYTHONHASHSEED": "4321", "TZ": "Asia/Kathmandu", "LC_ALL": "C", "PYTHONUTF8": "0"}
    subprocess.run([sys.executable, "-c", check, *paths], env=os.environ | other, check=True)


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("one_panel", ["1 contradicted", "Retrospective", "Nothing The ledger records no"], ["Pending", "Not binding"]),
        ("two_panels", ["That outside used only the past is not established", "no verdict"], ["Not causal"]),
        ("pending", ["2 pending", "No registered run has finished for other"], ["inconclusive"]),
        ("all_excluded", ["A frozen rule excluded everything", "all on main"], ["Sharpe ratio of"]),
        ("explored", ["do not bind", "execution.cost_bps, 13 \u2192 5", "1 finished run"], ["Not binding"]),
        (
            "hostile",
            ["This is a later run", "Amended (after results)", "Suspect prices", "version 1 of 2"],
            ["Pending"],
        ),
        ("hostile", ["at a cost of 13 bp", "No timestamp vouches"], ["at a cost of 5 bp"]),
        ("partly_prospective", ["261 prospective sessions and 521 retrospective"], ["Every session had passed"]),
        (
            "rehearsal",
            ["binds nobody", "needs a true effect of", "No session here is from a market"],
            ["Frozen 2", "Retrospective"],
        ),
        ("no_signal_null", ["nobody could have traded mean_rule_kfold", "k-fold aside"], ["made elsewhere"]),
    ],
)
def test_the_first_screen_says_how_the_run_stands(name, said, unsaid):
    header = Page(STUDIES[name]())["header"]
    assert [words for words in said if words not in header] == []
    assert [words for words in unsaid if words in header] == []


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
    assert set(figures.split()) <= {file.stem for file in (STUDIES[name]().path / "data/figures").iterdir()}


@pytest.mark.parametrize(
    ("name", "source", "column"),
    [
        ("meta_labelling", "hypotheses", "verdict"),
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
def test_every_row_is_shown(name, source, column):
    results = STUDIES[name]()
    wanted = {f"{source}/{n + 1}/{column}" for n in range(len(table(results, source)))}
    assert wanted and wanted <= {cell for cell, _ in Page(results).quotes}


def test_cached_fits_and_the_leakage_check_are_reported(tmp_path):
    model = reports.template_protocol("etf-contracts")["strategies"]["learned_gbrt"]
    model |= {"seeds": [1], "features": ["change(close, 5)"]}
    model["model"]["params"]["n_estimators"] = 2
    model["split"] |= {"minimum_training_dates": 12, "refit_every_dates": 12}
    study = make_study(tmp_path / "study", small_protocol(strategies={"model": model}))
    first, second = (study.run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1) for _ in range(2))
    assert "cache" not in Page(first)["header"] and "3 fits came from the author's cache" in Page(second)["header"]
    assert "1 expression and 1 label were recomputed" in Page(first)["data"]
    assert "not binding" in (second.path / "data/figures/main.baseline-sharpe.svg").read_text(encoding="utf-8")


@needs_openssl
@pytest.mark.parametrize("early", [True, False])
def test_a_timestamp_counts_only_if_it_came_before_the_prices(tmp_path, early):
    study, data = make_study(tmp_path / "study"), saved(walks(), tmp_path / "prices.csv")
    if not early:
        study.run(data=data, jobs=1)
    with LocalAuthority(tmp_path) as authority:
        study.stamp(authority.url)
    header = Page(study.run(data=data, jobs=1))["header"]
    assert ("timestamped before the ledger's first prices" in header) == early
    assert ("timestamped only after prices had been read" in header) != early


def test_a_verdict_keeps_the_weaker_label_of_another_panels_run(tmp_path):
    there = reports.CLAIM | {"panel": "other", "against": "cash", "side": "greater"}
    protocol = small_protocol(**reports.TESTED, panels__other=reports.PANEL, hypotheses__there=there)
    study = make_study(tmp_path / "study", changed(protocol, panels__other__symbols=["AAA", "BBB"]))
    first, second = saved(walks(), tmp_path / "first.csv"), saved(walks(seed=1), tmp_path / "second.csv")
    study.explore({"execution.cost_bps": 5}, "other", data=first, jobs=1)
    study.run("other", data=second, jobs=1)
    page = Page(study.run("main", data=first, jobs=1))
    assert "Evidence: registered" in page["header"] and "another run, which is deviated" in page["header"]
    assert "The results of other are in another bundle" in page["header"]
    assert "Evidence: deviated" in page["hypotheses"]


def test_strategies_past_the_limit_are_counted_and_listed(tmp_path):
    strategies = {f"rule_{n}": {"kind": "ts_momentum", "lookback_sessions": 5 + n} for n in range(22)}
    study = make_study(tmp_path / "study", small_protocol(strategies=strategies, switches=[]), freeze=False)
    page = Page(study.rehearse(jobs=1))
    assert "Figures show the protocol's first 20" in page["header"] and "The first 20 of 22" in page["results"]
    assert "rule_21" in page["results"] and "rule_19" in page["growth"] and "rule_20" not in page["growth"]


def test_a_large_study_makes_a_small_page_that_says_what_it_leaves_out():
    large, twenty = reports.large(), reports.twenty_strategies()
    assert len(table(large, "fits")) == 2_000 and len(table(large, "data_coverage")) == 1_004
    assert large.report.stat().st_size < 400_000 and twenty.report.stat().st_size < 1_000_000
    assert "30 least complete of 1,000" in Page(large)["data"] and "870 more rows" in Page(large)["data"]
    assert "16 of 200 fits" in Page(large)["fits"]


@pytest.mark.parametrize("name", [name for name in STUDIES if name not in ("large", "twenty_strategies")])
def test_altered_tables_are_drawn_without_a_crash_or_markup(name):
    bundle, chance = STUDIES[name]().bundle, random.Random(name)
    odd = ["", "0", "-1", "1e+99", "-1e+99", "1e+999", "1e-320", "9999-12-31", "0001-01-01", "nan", "<i>"]
    for share in (0.01, 0.1, 0.3):
        sheets = {
            table: Sheet(
                sheet.columns,
                tuple(tuple(chance.choice(odd) if chance.random() < share else c for c in row) for row in sheet.rows),
            )
            for table, sheet in bundle.panel_sheets.items()
        }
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
