"""Momentum in Kenneth French's 30 industries, through the command line, against figures from pandas and statsmodels."""

import shutil

import pandas as pd
import pytest

from support import SHARED, cli, make_study, needs_shared
from support.sorting import monthly_protocol, sort

pytestmark = [needs_shared, pytest.mark.xdist_group("industry_momentum")]
FILES = ("ind30_m_vw_rets.csv", "F-F_Research_Data_Factors_m.csv", "ind30_m_size.csv", "ind30_m_nfirms.csv")
SCORE = "change(close, 6)"


def dataset(file, column):
    known_at_once = {"available": {"after_days": 0}, "expires_after_days": 0}
    return {"kind": "per_symbol", "file": file, "columns": [column], **known_at_once}


def tables_to(end, folder, **sections):
    """Freeze, run, audit and reproduce the study, and return its main tables."""
    data = folder / "data"
    data.mkdir()
    for file in FILES:
        shutil.copy(SHARED / "data/french" / file, data)
    protocol = monthly_protocol(
        pd.read_csv(data / FILES[0], index_col=0).columns.str.strip(),
        {"deciles": sort(SCORE, groups=10), "quintiles": sort(SCORE, weight="size.mean * firms.count", cohorts=6)},
        data__start="1960-01-01",
        data__evaluation_start="1963-07-01",
        data__end=end,
        data__reading=[{"files": file, "values": "percent_returns"} for file in FILES[:2]],
        datasets={"size": dataset(FILES[2], "mean"), "firms": dataset(FILES[3], "count")},
        factor_models={"ff3": {"factors": ["Mkt-RF", "SMB", "HML"], "newey_west_lags": 6}},
        **sections,
    )
    study = make_study(folder / "study", protocol, freeze=False).folder
    cli("freeze", "--study", study)
    cli("run", "--study", study, "--data", data)
    cli("export", folder / "bundle.zip", "--study", study, "--for-auditor")
    assert "internally consistent" in cli("audit", folder / "bundle.zip").stdout.lower()
    assert "identical" in cli("reproduce", folder / "bundle.zip", "--data", data).stdout.lower()
    (tables,) = study.glob("runs/*/data/tables")
    sorts = pd.read_csv(tables / "sort_returns.csv", index_col=["strategy", "group"])
    regressions = pd.read_csv(tables / "factor_regressions.csv").query("variant == 'baseline'")
    summary = pd.read_csv(tables / "family_summary.csv").query("variant == 'baseline'")
    return sorts, regressions.set_index(["strategy", "term"]), summary.set_index("strategy")


def table_in(folder, name):
    (path,) = folder.glob(f"study/runs/*/data/tables/{name}.csv")
    return pd.read_csv(path)


def assert_row(tables, strategy, months, mean, t, sharpe, alpha, alpha_t):
    sorts, regressions, summary = tables
    spread = sorts.loc[strategy, "spread"]
    assert spread["decisions"] == months + 1  # The last one is made at the window's last close.
    assert (round(spread["mean_excess_return"], 8), round(spread["newey_west_t"], 5)) == (mean, t)
    assert round(spread["sharpe"], 6) == round(summary.loc[strategy, "cash_excess_sharpe"], 6) == sharpe
    assert (round(spread["alpha"], 8), round(spread["alpha_t"], 5)) == (alpha, alpha_t)
    intercept = regressions.loc[strategy, "alpha"]
    assert (round(intercept["estimate"], 8), round(intercept["newey_west_t"], 5)) == (alpha, alpha_t)


@pytest.mark.long
def test_to_july_1995(tmp_path):
    regression = {"regressors": [SCORE, "log(size.mean * firms.count)"], "newey_west_lags": 6, "minimum_names": 30}
    tables = sorts, regressions, _ = tables_to("1995-07-31", tmp_path, fama_macbeth={"fm": regression})
    slopes = table_in(tmp_path, "fama_macbeth")[1:]
    assert slopes["estimate"].round(8).tolist() == [0.02713271, -0.00051777]
    assert slopes["newey_west_t"].round(5).tolist() == [3.68694, -1.15180]
    assert_row(tables, "deciles", 385, 0.08748571, 2.91021, 0.543562, 0.09321649, 2.99520)
    assert_row(tables, "quintiles", 385, 0.03636102, 1.76007, 0.343744, 0.03437584, 1.71314)
    assert regressions.loc["deciles", "estimate"].round(6).tolist()[1:] == [-0.048140, -0.150775, 0.028613]
    groups = sorts.loc["quintiles", "mean_excess_return"].round(6).tolist()[:-1]
    assert groups == [0.039152, 0.044492, 0.062336, 0.059922, 0.075514]


@pytest.mark.long
def test_to_december_2018(tmp_path):
    windows = {
        "before": {"start": "1963-07-01", "end": "1999-08-31"},
        "after": {"start": "1999-09-01", "end": "2018-12-31"},
    }
    tables = tables_to("2018-12-31", tmp_path, windows=windows)
    spreads = table_in(tmp_path, "sort_returns_by_window").query("strategy == 'deciles' and group == 'spread'")
    assert spreads["mean_excess_return"].round(8).tolist() == [0.07647926, 0.08283103]
    assert_row(tables, "deciles", 666, 0.07869189, 2.77579, 0.381276, 0.09688793, 3.55668)
