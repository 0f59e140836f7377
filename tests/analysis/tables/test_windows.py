"""The tables of windows and Fama-MacBeth regressions, in a run, an audit, a reproduction and an export."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from prereg.protocol.errors import DataError
from prereg.runner import Study, audit, export, reproduce

from support import make_study, saved, small_protocol, walks
from support.forgery import audited, on_disk, rebuilt, said, with_cell, with_sheets
from support.predicting import DIRECTION, estimator, learned, prices, protocol_of
from support.regressing import REGRESSION, STRATEGIES, WINDOWS, claim, cross_sections, hac, with_claims
from support.sorting import group_returns, run_sorts, stocks, stored

pytestmark = pytest.mark.xdist_group("window_tables")
MARKET = stocks(60, exits=True)
LATE = slice("2003-01", None)
CLAIMS = {"alpha": claim("alpha", "bootstrap", window="late", against_window="early"), "slope": claim("slope")}
KEYS = {
    "windows": {**WINDOWS, "crash": {"start": "2003-03-01", "end": "2003-05-31"}},
    "fama_macbeth": {"fm": REGRESSION, "level": {**REGRESSION, "regressors": ["-log(close)"], "minimum_names": 40}},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("windows")


@pytest.fixture(scope="module")
def results(folder):
    return run_sorts(folder, MARKET, STRATEGIES, **with_claims(CLAIMS, **KEYS))


def rows_of(results, table, **cells):
    frame = results.tables[table]
    return frame[(frame[list(cells)].astype(str) == pd.Series(cells)).all(axis=1)]


def test_the_slopes_are_those_of_statsmodels_with_delisting_returns(results):
    fits = cross_sections(MARKET)
    slopes = pd.DataFrame({month: fit.params for month, fit in fits.items()}).T
    whole = rows_of(results, "fama_macbeth", regression="fm")
    late = rows_of(results, "fama_macbeth_by_window", regression="fm", window="late")
    for rows, own in ((whole, slopes), (late, slopes[LATE])):
        assert rows["estimate"].tolist() == pytest.approx(own.mean().tolist(), rel=1e-9)
        assert rows["newey_west_t"].tolist() == pytest.approx([hac(own[term]).tvalues[0] for term in own], rel=1e-9)
        assert rows["dates"].tolist() == [len(own)] * 3
    assert whole["mean_r_squared"].iloc[0] == pytest.approx(np.mean([fit.rsquared for fit in fits.values()]))
    assert whole["mean_names"].iloc[0] == pytest.approx(np.mean([fit.nobs for fit in fits.values()]))


def test_thin_dates_and_a_price_level_are_shown(results):
    level = rows_of(results, "fama_macbeth", regression="level").iloc[0]
    thin = (MARKET.close.notna().sum(axis=1)[11:-1] < 40).sum()
    assert 0 < level["thin_dates"] == thin == 48 - level["dates"]
    page = (results.path / "data/report.html").read_text()
    assert "Dates with too few names are left out. The slopes of level depend on the level of adjusted prices" in page


def test_a_windows_figures_are_those_of_its_sessions(results):
    net = stored(results, "accounts", "scores.deterministic.baseline")["net_return"]
    others = MARKET.others.pct_change().loc[net.index]
    mine = {"window": "late", "strategy": "scores"}
    (summary,) = rows_of(results, "family_summary_by_window", variant="baseline", **mine).itertuples()
    assert summary.cagr == pytest.approx((1 + net[LATE]).prod() ** 0.5 - 1)
    fit = hac((net - others["RF"])[LATE], others[["VAL", "MKT"]][LATE])
    terms = rows_of(results, "factor_regressions_by_window", variant="baseline", **mine)
    assert terms["newey_west_t"].tolist() == pytest.approx(fit.tvalues)
    groups = rows_of(results, "sort_returns_by_window", **mine)
    excess = group_returns(results, "scores").sub(others["RF"], axis=0)[LATE]
    assert groups["mean_excess_return"].tolist()[:5] == pytest.approx((12 * excess.mean()).tolist())
    assert set(groups["decisions"]) == {24}


def test_a_short_window_shows_returns_and_no_inference(results):
    assert rows_of(results, "windows", window="crash")["note"].str.startswith("Too short").all()
    assert len(rows_of(results, "family_summary_by_window", window="crash")) == 4
    assert rows_of(results, "factor_regressions_by_window", window="crash").empty
    slopes = rows_of(results, "fama_macbeth_by_window", window="crash", regression="fm")
    assert slopes["estimate"].notna().all()
    assert slopes["newey_west_t"].isna().all()


@pytest.mark.parametrize(("table", "column"), [("fama_macbeth", "newey_west_t"), ("family_summary_by_window", "cagr")])
def test_an_audit_recomputes_the_tables(results, table, column):
    forged = with_sheets(results.bundle, **{table: with_cell(results.bundle.sheets[table], 0, column, "9")})
    assert f"column {column}: found 9" in said(audited(forged))


@pytest.mark.long
def test_a_reproduction_finds_false_slopes_and_allows_for_another_download(results, folder, tmp_path):
    def raise_the_slopes(analysis):
        analysis.series.slopes["fm"].estimates[:, 1] += 0.001

    forged = on_disk(rebuilt(results.bundle, raise_the_slopes), tmp_path / "forged")
    assert reproduce(forged, data=folder / "data").grade == "different"
    close = MARKET.close * np.random.default_rng(0).normal(1, 2e-7, MARKET.close.shape)
    download = replace(MARKET, close=close).saved(tmp_path / "data")
    assert reproduce(results.path, data=download).grade == "within tolerance"


def test_a_publishable_export_audits_without_the_slopes(results, folder, tmp_path):
    export(tmp_path / "public.zip", study=folder / "study")
    assert audit(tmp_path / "public.zip").consistent


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_tables_compile(results, folder, tmp_path):
    export(tmp_path / "tex", study=folder / "study", format="latex")
    t = rows_of(results, "fama_macbeth_by_window", window="late", term="firms.score")["newey_west_t"].item()
    table = (tmp_path / "tex/tables/slopes.main.late.tex").read_text().replace(r"\ensuremath{-}", "-")
    assert rf" & ({t:.2f}) & \\" in table
    tables = "".join(
        rf"\resulttable{{{name}}}" for name in ("slopes.main", "slopes.main.late", "sort.main.scores.late")
    )
    paper = rf"\documentclass{{article}}\input{{macros.tex}}\begin{{document}}{tables}\end{{document}}"
    (tmp_path / "tex/paper.tex").write_text(paper)
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path / "tex", capture_output=True)
    assert done.returncode == 0


def test_a_rehearsal_measures_a_slope_on_every_market(results, folder):
    rehearsed = Study(folder / "study").rehearse(markets=3).tables["detectable_effects"].query("kind == 'hypothesis'")
    assert rehearsed["markets"].tolist() == [3, 3]
    assert rehearsed["smallest_detectable_effect"].gt(0).all()


def span(start, end):
    return {"start": start, "end": end}


def run_on(folder, protocol, close):
    return make_study(folder / "study", protocol).run(data=saved(close, folder / "prices.csv"))


def test_each_side_of_a_change_in_the_working_week_is_annualised_by_its_own_rows(tmp_path):
    days = pd.bdate_range("1946-01-01", "1951-12-31", freq="C", weekmask="1111110")
    days = days.append(pd.bdate_range("1952-01-01", "1956-12-31")).rename("date")
    growth = 1.05 ** ((days - days[0]).days.to_numpy() / 365.25)
    close = pd.DataFrame(np.outer(growth, [10, 20, 30]), days, ["AAA", "BBB", "CCC"])
    windows = {"six": span("1948-01-01", "1951-12-31"), "five": span("1952-01-01", "1956-12-31")}
    dates = {"data__start": "1946-01-01", "data__evaluation_start": "1947-01-01", "data__end": "1956-12-31"}
    protocol = small_protocol(**dates, data__sessions_per_year=287, panels__main__cash={"kind": "zero"}, switches=[])
    results = run_on(tmp_path, protocol | {"windows": windows | {"month": span("1950-03-01", "1950-03-31")}}, close)
    assert results.tables["windows"]["sessions_per_year"].tolist() == [313, 261, 313]
    assert results.tables["buy_and_hold_by_window"]["cagr"][:2].tolist() == pytest.approx([0.05, 0.05], abs=1e-4)


def test_an_account_that_was_ruined_is_ruined_in_later_windows_only(tmp_path):
    close = walks()
    close.loc["2018-06-01":] *= 3
    short = {"kind": "expression", "score": "-0.3 + 0 * close", "portfolio": {"kind": "weights"}}
    windows = {"before": span("2017-01-02", "2017-12-31"), "after": span("2019-01-01", "2019-12-31")}
    protocol = small_protocol(
        strategies={"short": short},
        execution__shorts={"borrow_bps_per_year": 0},
        data__flags=dict.fromkeys(["spike", "stale", "bars", "jump", "gap"], "report"),
        panels__main__cash={"kind": "zero"},
        uncertainty__intervals="percentile",
        switches=[],
        windows=windows,
    )
    before, after = run_on(tmp_path, protocol, close).tables["family_summary_by_window"].itertuples()
    assert np.isfinite(before.cash_excess_sharpe)
    assert np.isnan(after.annualized_arithmetic_return)
    assert after.note.startswith("Ruined")


def test_predictions_are_judged_and_tested_by_window(tmp_path):
    about = {"subject": "model", "against": 0.5, "window": "autumn"}
    claims = {
        "count": claim("accuracy", "binomial", **about),
        "change": claim("accuracy", **about | {"against": 0, "against_window": "spring"}),
    }
    windows = {"spring": span("2016-01-01", "2016-06-30"), "autumn": span("2016-07-01", "2016-12-30")}
    keys = {"windows": windows, "families": {"all": {"level": 0.05, "method": "holm"}}, "hypotheses": claims}
    model = learned(estimator("logistic"), DIRECTION)
    results = run_on(tmp_path, protocol_of({"model": model}, panels__main__cash={"kind": "zero"}, **keys), prices())
    calls = stored(results, "predictions", "model.1")
    accuracy = (
        calls["correct"].groupby(calls.index.month > 6).sum() / calls["names"].groupby(calls.index.month > 6).sum()
    )
    table = results.tables["classification_metrics_by_window"]
    assert table["accuracy"].tolist() == pytest.approx(accuracy.tolist())
    assert table["auc"].isna().all()
    expected = [accuracy[True] - 0.5, accuracy[True] - accuracy[False]]
    assert results.tables["hypotheses"]["estimate"].tolist() == pytest.approx(expected)


def test_a_window_that_the_prices_leave_too_short_is_refused(tmp_path):
    protocol = small_protocol(
        windows={"weekend": span("2018-06-02", "2018-06-03")}, panels__main__cash={"kind": "zero"}
    )
    with pytest.raises(DataError, match=r"windows\.weekend: it has fewer than 2 sessions"):
        run_on(tmp_path, protocol, walks())
