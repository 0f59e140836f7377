"""The tables of sorts and factor regressions against statsmodels, and how a bundle keeps, checks and shows them."""

import shutil
import subprocess
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from prereg.runner import audit, export, reproduce

from support.forgery import audited, on_disk, rebuilt, said, with_cell, with_sheets
from support.sorting import FACTOR_MODELS, FIRST_EVALUATED, group_returns, run_sorts, sort, stocks, stored

pytestmark = pytest.mark.xdist_group("sort_tables")
STRATEGIES = {
    "value": sort(groups=3, weight="firms.size"),
    "thin": sort("where(month == 6, nan, firms.score)", groups=12),
    "held": sort("where(month == 6, nan, firms.score)", groups=2, cohorts=2),
}


@pytest.fixture(scope="module")
def market():
    return stocks(40, seed=1, exits=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sorts")


@pytest.fixture(scope="module")
def results(market, folder):
    switches = ["next_close", "zero_cost", {"kind": "data_lag", "sessions": 1}]
    return run_sorts(folder, market, STRATEGIES, execution__cost_bps=20, switches=switches)


@pytest.fixture(scope="module")
def others(market):
    return market.others.pct_change().iloc[FIRST_EVALUATED:]


def hac(returns, factors, lags):
    design = np.column_stack([np.ones(len(returns)), factors])
    fit = sm.OLS(np.asarray(returns), design).fit
    return fit(cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": False})


def rows_of(results, strategy):
    return results.tables["sort_returns"].query("strategy == @strategy and model == 'capm'").set_index("group")


def test_means_and_alphas_equal_statsmodels(results, others):
    returns = group_returns(results, "value")
    excess = returns.sub(others["RF"].to_numpy(), axis=0).rename(columns=str).assign(spread=returns[3] - returns[1])
    rows = results.tables["sort_returns"].query("strategy == 'value'")
    assert len(rows) == 8
    for row in rows.itertuples():
        model = FACTOR_MODELS[row.model]
        mean = hac(excess[row.group], others[[]], model["newey_west_lags"])
        fit = hac(excess[row.group], others[model["factors"]], model["newey_west_lags"])
        expected = [12 * mean.params[0], mean.tvalues[0], 12 * fit.params[0], fit.tvalues[0]]
        assert [row.mean_excess_return, row.newey_west_t, row.alpha, row.alpha_t] == pytest.approx(expected, rel=1e-10)


def test_every_variants_regression_equals_statsmodels(results, others):
    regressions = results.tables["factor_regressions"].groupby(["strategy", "variant", "model"])
    assert len(regressions) == 3 * 4 * 2
    for (strategy, variant, name), rows in regressions:
        model = FACTOR_MODELS[name]
        returns = stored(results, "accounts", f"{strategy}.deterministic.{variant}")["net_return"].to_numpy()
        fit = hac(returns - others["RF"], others[model["factors"]], model["newey_west_lags"])
        scale = np.where(rows["term"] == "alpha", 12, 1)
        assert rows["term"].tolist() == ["alpha", *model["factors"]]
        expected = np.column_stack([scale * fit.params, scale * fit.bse, fit.tvalues])
        np.testing.assert_allclose(rows[["estimate", "standard_error", "newey_west_t"]], expected, rtol=1e-10)


def test_the_spread_is_the_strategy_before_costs(results):
    alphas = results.tables["factor_regressions"].query("model == 'capm' and term == 'alpha'")
    alphas = alphas.set_index(["strategy", "variant"])["estimate"]
    for strategy in STRATEGIES:
        spread = rows_of(results, strategy).loc["spread", "alpha"]
        assert spread == pytest.approx(alphas[strategy, "zero_cost"], rel=1e-10)
        assert spread > alphas[strategy, "baseline"]


def test_turnover_is_half_of_what_each_decision_trades(tmp_path):
    market = stocks(20)
    results = run_sorts(tmp_path, market, {"plain": sort(groups=2)}, factor_models={})
    scores = market.columns["score"].where(market.close.notna())
    top = scores.ge(scores.median(axis=1), axis=0)
    weights = top.div(top.sum(axis=1), axis=0)
    grown = (weights.shift() * market.close / market.close.shift()).fillna(0)
    traded = (weights - grown.div(grown.sum(axis=1), axis=0)).abs().sum(axis=1).iloc[FIRST_EVALUATED:]
    row = results.tables["sort_returns"].set_index("group").loc["2"]
    assert row["annualized_one_way_turnover"] == pytest.approx(12 * traded.mean() / 2)
    assert row["names"] == pytest.approx(top.sum(axis=1).iloc[FIRST_EVALUATED - 1 :].mean())
    assert (row["model"], row["newey_west_lags"], np.isnan(row["alpha"])) == ("", 4, True)


def test_thin_dates_and_missing_weights_are_counted_and_shown(results, market):
    assert (rows_of(results, "thin")["empty_decisions"] == 4).all()
    assert (rows_of(results, "held")[["empty_decisions", "partial_decisions"]] == [0, 8]).all(axis=None)
    unweighted = market.close.notna() & market.columns["score"].notna() & market.columns["size"].isna()
    expected = unweighted.sum(axis=1).iloc[FIRST_EVALUATED - 1 :].mean()
    assert rows_of(results, "value")["unweighted_names"].drop("spread").sum() == pytest.approx(expected)
    page = results.report.read_text(encoding="utf-8")
    for words in ("Decisions in cash", "Decisions partly formed", "Names with no weight", "capm alpha", "High-Low"):
        assert words in page


def test_it_audits_and_reproduces(results, folder):
    assert audit(results.path).headline == "internally consistent"
    assert reproduce(results.path, data=folder / "data").grade == "identical"


@pytest.mark.parametrize(("table", "column"), [("sort_returns", "alpha_t"), ("factor_regressions", "estimate")])
def test_an_audit_recomputes_both_tables(results, table, column):
    forged = with_sheets(results.bundle, **{table: with_cell(results.bundle.sheets[table], 0, column, "9")})
    assert f"column {column}: found 9" in said(audited(forged))


def changed_group(results, record, quantity, group):
    def edit(analysis):
        arrays = getattr(analysis.series.groups["value", "deterministic"], record)
        getattr(arrays, quantity)[:, group] += 1 if quantity == "names" else 0.001

    return rebuilt(results.bundle, edit)


def test_an_audit_ties_the_traded_groups_to_the_strategy(results):
    assert "the spread is not what" in said(audited(changed_group(results, "accounts", "returns", -1)))
    assert "the names are not the tape's" in said(audited(changed_group(results, "counts", "names", 0)))


def test_an_audit_says_which_series_it_takes_as_stored(results):
    (claim,) = (claim for claim in audit(results.path).claims if claim.name == "prices")
    assert "a sort's groups are taken as stored" in str(claim)
    assert "factors' returns" in str(claim)


def test_a_reproduction_finds_a_false_middle_group_or_factor(results, folder, tmp_path):
    def lower_the_market(analysis):
        analysis.series.factors["MKT"] = analysis.series.factors["MKT"] - 0.001

    forgeries = [changed_group(results, "accounts", "returns", 1), rebuilt(results.bundle, lower_the_market)]
    for number, forged in enumerate(forgeries):
        assert reproduce(on_disk(forged, tmp_path / str(number)), data=folder / "data").grade == "different"


def test_a_publishable_export_holds_no_factor_return(results, folder, tmp_path):
    digits = (results.path / "data/panels/main/series/factors.csv").read_bytes().splitlines()[5].split(b",")[1][:12]
    export(tmp_path / "public.zip", study=folder / "study")
    with zipfile.ZipFile(tmp_path / "public.zip") as archive:
        assert not any(digits in archive.read(name) for name in archive.namelist())
    assert audit(tmp_path / "public.zip").consistent


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_tables_fit_the_page(results, folder, tmp_path):
    export(tmp_path / "tex", study=folder / "study", format="latex")
    spread = rows_of(results, "value").loc["spread"]
    lines = (tmp_path / "tex/tables/sort.main.value.tex").read_text().replace(r"\ensuremath{-}", "-").splitlines()
    first = next(number for number, line in enumerate(lines) if line.startswith("capm alpha"))
    assert lines[first].endswith(rf"& {100 * spread['alpha']:.2f}\\")
    assert lines[first + 1].endswith(rf"& ({spread['alpha_t']:.2f})\\")

    tables = "".join(rf"\resulttable{{sort.main.{name}}}" for name in STRATEGIES)
    paper = rf"\documentclass{{article}}\input{{macros.tex}}\begin{{document}}{tables}\end{{document}}"
    (tmp_path / "tex/paper.tex").write_text(paper)
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path / "tex", capture_output=True)
    assert done.returncode == 0
    assert b"Overfull" not in done.stdout


@pytest.mark.long
def test_another_download_reproduces_within_tolerance(results, market, tmp_path):
    rng = np.random.default_rng(0)
    close, others = (frame * rng.normal(1, 2e-7, frame.shape) for frame in (market.close, market.others))
    download = replace(market, close=close, others=others).saved(tmp_path / "data")
    assert reproduce(results.path, data=download).grade == "within tolerance"
