"""Honest bundles of every shape pass the audit, and any edit to one is named."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from prereg.analysis import panel as analysis
from prereg.analysis.sheet import NUMBER, Sheet
from prereg.analysis.tables import catalog
from prereg.artifacts.audit.claims import STATEMENTS, audit_files
from prereg.artifacts.bundle import assembly
from prereg.artifacts.bundle.container import read_container
from prereg.artifacts.bundle.packing import write_folder
from prereg.runner import UsageError, audit

from support import cli, make_study, saved, small_protocol, walks
from support.forgery import HYPOTHESES, audited, claim, published, rebagged, rebuilt, said, with_cell, with_sheets

TWO = {"strategies__fade": {"kind": "short_term_reversal", "lookback_sessions": 5, "top": 1}}
LONG_SHORT = {
    "execution__shorts": {"borrow_bps_per_year": 300},
    "execution__max_gross": 2,
    "strategies__spread": {
        "kind": "expression",
        "score": "change(close, 20)",
        "portfolio": {"kind": "quantile_long_short", "share": 0.34, "minimum_names": 2},
    },
}
FILLS = ["same_close", "signal_close", "next_open", "open_to_close", {"kind": "delay", "sessions": 3}]
OTHERS = ["zero_cash", "zero_cost", {"kind": "cost", "bps": 400}, "costed_comparator", "vectorized"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    protocol = small_protocol(**HYPOTHESES, **TWO, switches=["zero_cost", "costed_comparator"])
    return make_study(folder / "study", protocol).run(data=saved(walks(), folder / "prices.csv"), jobs=1)


@pytest.fixture(scope="module")
def files(results):
    return read_container(results.path)


def test_the_best_outcome_is_internal_consistency(results):
    found = audit(results.path)
    assert found.headline == "internally consistent"
    doubted = {each.name for each in found.claims if each.status != "verified"}
    assert doubted == {"timestamp", "causality", "prices", "attempts"}


def bars_file(path, ragged):
    close = walks(("AAA", "BBB", "CCC", "BILL"), volatility=0.02)
    close["BILL"] = 100 * 1.0001 ** np.arange(len(close))
    close["LATE"] = close["AAA"]["2016-11-01":]
    if ragged:
        close.loc[:"2017-06-01", "AAA"] = close.loc["2019-03-05":, "BBB"] = np.nan
        close.loc["2018-01-30":"2018-02-09", "CCC"] = np.nan
    long = close.stack().dropna().rename("close").rename_axis(["date", "symbol"]).to_frame()
    long["open"] = long["close"] * np.exp(np.random.default_rng(1).normal(0, 0.02, len(long)))
    return saved(long, path)


@pytest.mark.parametrize(
    "changes",
    [
        {"switches": FILLS + OTHERS},
        {"switches": [*FILLS, *OTHERS, "zero_borrow"], **LONG_SHORT, "schedule": {"kind": "daily"}},
        {"switches": [*OTHERS, "next_close"], **LONG_SHORT, "execution__fill": "next_open"},
        {"switches": OTHERS, **LONG_SHORT, "execution__fill": "open_to_close", "execution__tape_form": "compact"},
        {"switches": ["every_offset", "same_close"], "schedule": {"kind": "every_n", "sessions": 4}},
        {"switches": FILLS + OTHERS, **LONG_SHORT, "data__alignment": "ragged", "data__delisting_return": -0.3},
        {"panels__late": {"symbols": ["LATE"], "cash": "BILL"}},
    ],
    ids=["long", "daily-short", "next-open", "open-to-close", "offsets", "ragged", "excluded"],
)
def test_honest_runs_pass_with_and_without_their_series(tmp_path, changes):
    study = make_study(tmp_path / "study", small_protocol(**changes, panels__main__cash="BILL"))
    bundle = study.run(data=bars_file(tmp_path / "bars.csv", "data__alignment" in changes), jobs=1).bundle
    assert audited(bundle).faults == audited(published(bundle)).faults == []


def test_rehearsals_and_explorations_pass_and_claim_no_freeze(tmp_path):
    study = make_study(tmp_path / "study", small_protocol(**HYPOTHESES))
    explored = study.explore({"execution.cost_bps": 1}, data=saved(walks(), tmp_path / "p.csv"), jobs=1)
    for made, label in ((study.rehearse(jobs=1, markets=2), "rehearsal"), (explored, "exploratory")):
        found = audit(made.path)
        assert (found.faults, found.bundle.evidence) == ([], label)
        assert claim(found, "freeze").status == claim(found, "panels").status == "not established"
        extra = rebagged(read_container(made.path), {"study/prices.csv": b"1"})
        assert "data/study/prices.csv" in said(audit_files(extra))


@pytest.mark.long
def test_changing_or_deleting_any_one_file_is_named(files):
    for number, name in enumerate(files):
        changed = files | {name: files[name][:-1] + b"\0"}
        deleted = {other: content for other, content in files.items() if other != name}
        assert name in said(audit_files(deleted if number % 2 else changed)), name


@pytest.mark.long
def test_new_manifests_hide_no_changed_deleted_or_added_file(files):
    for number, name in enumerate(name.removeprefix("data/") for name in files if name.startswith("data/")):
        forged = rebagged(files, {name: files[f"data/{name}"] + b" " if number % 2 else None})
        assert name.removeprefix("study/") in said(audit_files(forged)), name
    added = ["x.txt", "tables/x.csv", "figures/x.svg", "study/x.py", "panels/x/notes.json", "panels/main/series/x.csv"]
    faults = said(audit_files(rebagged(files, dict.fromkeys(added, b"x"))))
    assert all(f"data/{name}" in faults for name in added)


def test_several_faults_are_all_named(files):
    bad = [
        "tables/growth.csv",
        "tables/hypotheses.csv",
        "tables/buy_and_hold.csv",
        "panels/main/series/accounts/trend.deterministic.baseline.csv",
        "panels/main/series/accounts/fade.deterministic.zero_cost.csv",
        "panels/main/tapes/fade.deterministic.json",
        "provenance.json",
    ]
    with_ledger = [*bad, "study/ledger.jsonl"]
    faults = said(audit_files(files | {f"data/{name}": b"\xff" for name in with_ledger}))
    assert all(name in faults for name in with_ledger)
    faults = said(audit_files(rebagged(files, dict.fromkeys(bad, b"\xff"))))
    assert all(name in faults for name in bad)


def last_numbers(sheet, keys):
    """The last row with another last digit in each of its numbers, and their columns."""
    cells = dict(zip(sheet.columns, sheet.rows[-1], strict=True))
    columns = [name for name, cell in cells.items() if NUMBER.fullmatch(cell) and name not in keys]
    for column in columns:
        sheet = with_cell(sheet, -1, column, cells[column][:-1] + str((int(cells[column][-1]) + 1) % 10))
    return sheet, columns


def test_an_edited_number_in_any_table_is_named_by_its_cell(results, files):
    for name, sheet in results.bundle.sheets.items():
        if sheet.rows:
            edited, columns = last_numbers(sheet, catalog.TABLES[name].keys if name in catalog.TABLES else ())
            faults = said(audit_files(rebagged(files, {f"tables/{name}.csv": edited.content()})))
            for column in columns:
                assert re.search(rf"tables/{name}.csv, row panel=main.*, column {column}: found", faults), column


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("family_summary", "cash_excess_sharpe"),
        ("seed_variant_metrics", "max_drawdown"),
        ("seed_variant_metrics", "cagr"),
        ("contract_effects", "sharpe_difference"),
        ("baseline_intervals", "annualized_arithmetic_return"),
        ("rank_reversals", "variant_rank"),
        ("target_tapes", "decision_count"),
        ("data_coverage", "rows_missing"),
        ("deflated_sharpe", "trials"),
        ("growth", "evidence"),
    ],
)
def test_a_publishable_export_names_the_cells_that_still_follow(results, table, column):
    bundle = published(results.bundle)
    forged = with_sheets(bundle, **{table: with_cell(bundle.panel_sheets[table], 0, column, "7")})
    found = audited(forged)
    assert claim(found, "record").status == "verified"
    assert any(f"{table}.csv" in fault and f"column {column}" in fault for fault in found.faults)


def test_any_other_cell_of_a_publishable_export_names_its_table(results):
    bundle = published(results.bundle)
    edited = with_cell(bundle.panel_sheets["contract_effects"], 0, "sharpe_ci_95_lower", "7")
    forged = rebagged(assembly.bag_of(bundle), {"tables/contract_effects.csv": edited.content()})
    assert "tables/contract_effects.csv: the rows of main" in said(audit_files(forged))


@pytest.mark.parametrize("renderer", ["this", "another"])
def test_a_number_in_the_report_must_be_the_tables(files, renderer):
    page, index = files["data/report.html"].decode(), files["data/bundle.json"]
    quoted = re.search(r'data-cell="family_summary/1/cash_excess_sharpe">([^<]+)<', page)
    changes = {"report.html": f"{page[: quoted.start(1)]}2.27{page[quoted.end(1) :]}".encode()}
    if renderer == "another":
        changes["bundle.json"] = index.replace(assembly.source_sha256().encode(), b"0" * 64)
    assert re.search("shows '2.27' for .*cash_excess_sharpe", said(audit_files(rebagged(files, changes))))


def test_a_bundle_from_another_version_passes(results, monkeypatch):
    """Another renderer, another NumPy's stream, and other last digits."""
    stream = np.random.default_rng

    def upgraded(found):
        found.notes = found.notes.model_copy(update={"bootstrap_starts": analysis.starts_digest(found.protocol, 782)})

    with monkeypatch.context() as patch:
        patch.setattr(np.random, "default_rng", lambda seed: stream([seed, 1]))
        patch.setattr(assembly, "source_sha256", lambda: "0" * 64)
        patch.setattr(assembly, "schema_files", dict)
        other = rebuilt(results.bundle, upgraded, environment=b"#\nnumpy==9.0\n")
        sheet = other.panel_sheets["family_summary"]
        nearly = f"{float(sheet.records()[0]['cagr']) * (1 + 1e-10):.12g}"
        files = assembly.bag_of(with_sheets(other, family_summary=with_cell(sheet, 0, "cagr", nearly)))
    found = audit_files(files)
    assert found.faults == []
    assert claim(found, "intervals").status == claim(found, "report").status == "not established"
    assert found.headline == "partly checked"


def test_other_code_that_draws_the_same_pages_is_verified(results, monkeypatch):
    """As after an edit to a comment."""
    monkeypatch.setattr(assembly, "source_sha256", lambda: "0" * 64)
    found = audit_files(assembly.bag_of(results.bundle))
    assert (found.headline, claim(found, "report").status) == ("internally consistent", "verified")


def test_a_publishable_export_is_only_partly_checked(results):
    found = audited(published(results.bundle))
    assert (found.consistent, found.headline) == (True, "partly checked")
    assert [each.name for each in found.claims if each.partly_checked] == ["series", "tables", "intervals"]


def test_a_fresh_report_is_drawn_only_from_a_consistent_bundle(results, files, tmp_path):
    audit(results.path, report=tmp_path / "fresh.html")
    assert (tmp_path / "fresh.html").read_bytes() == files["data/report.html"]
    for taken in (tmp_path / "fresh.html", results.path / "new.html"):
        with pytest.raises(UsageError):
            audit(results.path, report=taken)
    write_folder(rebagged(files, {"tables/growth.csv": b""}), tmp_path / "bad")
    done = cli("audit", tmp_path / "bad", "--report", tmp_path / "bad.html", expect=3)
    assert "tables/growth.csv" in done.stdout
    assert not (tmp_path / "bad.html").exists()


def test_a_table_keeps_formulas_as_text():
    cells = ["=1+1", "+x", "-x", "@x", " =x", "'quoted", "\tx"]
    sheet = Sheet.of(["text", "number"], [(cell, -1.5) for cell in cells])
    read = pd.read_csv(io.BytesIO(sheet.content()))
    assert read["text"].tolist() == [f"'{cell}" for cell in cells]
    assert (read["number"] == -1.5).all()
    assert Sheet.parse(sheet.content()) == sheet


def test_progress_is_told_claim_by_claim_and_claims_keep_their_order(files):
    steps = []
    found = audit_files(files, progress=lambda done, total: steps.append((done, total)))
    names = [each.name for each in found.claims]
    assert names == [name for name in STATEMENTS if name != "commitments"]
    assert steps == [(done, len(STATEMENTS)) for done in [*range(len(names)), len(STATEMENTS)]]
