"""The figures on the manual's page about industry momentum, against a run of its protocol and against statsmodels."""

import json
import re

import pandas as pd
import pytest
import statsmodels.api as sm

from support import ROOT, SHARED, make_study, needs_shared

pytestmark = [needs_shared, pytest.mark.xdist_group("industry_study")]
PAGE = (ROOT / "docs/studies/industry-momentum.md").read_text(encoding="utf-8").replace("\N{MINUS SIGN}", "-")
FRENCH = SHARED / "data/french"
FACTORS = FRENCH / "F-F_Research_Data_Factors_m.csv"
MODELS = {"CAPM": ["Mkt-RF"], "FF3": ["Mkt-RF", "SMB", "HML"]}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    protocol = json.loads(re.search(r"<<'END'\n(.*?)\nEND", PAGE, re.DOTALL)[1])
    study = make_study(tmp_path_factory.mktemp("study"), protocol)
    return study.run(data=[*FRENCH.glob("ind30_m_*.csv"), FACTORS], jobs=1).tables


def page_rows(label, estimates, t_statistics):
    """Two rows of the table of groups, as the page writes them."""
    upper = " | ".join(f"{estimate:.2%}" for estimate in estimates)
    lower = " | ".join(f"({t:.2f})" for t in t_statistics)
    return f"| {label} | {upper} |\n| | {lower} |\n"


def test_the_table_is_the_runs(tables):
    for model, rows in tables["sort_returns"].groupby("model"):
        assert page_rows("Excess return", rows["mean_excess_return"], rows["newey_west_t"]) in PAGE
        assert page_rows(f"{model} alpha", rows["alpha"], rows["alpha_t"]) in PAGE


@pytest.mark.parametrize("model", [None, *MODELS])
def test_the_table_is_that_of_pandas_and_statsmodels(model):
    returns = pd.read_csv(FRENCH / "ind30_m_vw_rets.csv", index_col=0) / 100
    factors = pd.read_csv(FACTORS, index_col=0).loc[196307:201812] / 100
    ranks = (1 + returns).cumprod().pct_change(6).shift().rank(axis=1)
    groups = [returns.where((ranks - 1) // 3 == group).mean(axis=1)[factors.index] for group in range(10)]
    columns = [group - factors["RF"] for group in groups] + [groups[-1] - groups[0]]
    regressors = factors[MODELS.get(model, [])].assign(alpha=1)
    fits = [sm.OLS(column, regressors).fit(cov_type="HAC", cov_kwds={"maxlags": 6}) for column in columns]
    label = f"{model} alpha" if model else "Excess return"
    assert page_rows(label, [12 * fit.params["alpha"] for fit in fits], [fit.tvalues["alpha"] for fit in fits]) in PAGE


def test_the_other_figures_are_the_runs(tables):
    for row in tables["hypotheses"].itertuples():
        assert f"| `{row.hypothesis}` | {row.estimate:.2%} | {row.adjusted_p:.3f} | {row.verdict} |" in PAGE

    prose = " ".join(PAGE.split())
    before, after = tables["sort_returns_by_window"].query("group == 'spread' and model == 'FF3'").itertuples()
    assert f"{before.mean_excess_return:.2%} a year before publication and {after.mean_excess_return:.2%}" in prose
    assert f"from {before.newey_west_t:.2f} to {after.newey_west_t:.2f}" in prose

    mean = tables["grid_summary"].set_index("metric").loc["return"]
    assert f"is {mean['primary']:.2%}, which is the spread plus {mean['cash']:.2%}" in prose
    late, _, costly = -100 * tables["contract_effects"]["annualized_mean_difference"]
    assert f"takes {late:.2f} points from it, and costs of 25 basis points take {costly:.2f}" in prose
