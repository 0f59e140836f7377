"""A monthly study of generated files in the layouts of CRSP and Compustat, against plain pandas."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from prereg.runner import audit, reproduce

from support import changed, make_study
from support.tapes import targets

CRSP_FILES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "crsp_files.py"))
YEARS = 8
SORT = {"kind": "sort", "groups": 3, "breakpoints_among": "crsp.exchcd == 1", "weight": "size", "cohorts": 1}
PROTOCOL = changed(
    CRSP_FILES["protocol"](YEARS),
    strategies__value__portfolio=SORT,
    execution__cost_bps=0,
    switches=["next_close", "survivors", {"kind": "data_lag", "sessions": 1}],
    uncertainty__draws=50,
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crsp")
    CRSP_FILES["write"](folder, stocks=400, years=YEARS, seed=3)
    return folder


@pytest.fixture(scope="module")
def results(tmp_path_factory, data):
    return make_study(tmp_path_factory.mktemp("study"), PROTOCOL).run(data=data, jobs=1)


def pandas_weights(data):
    """The long-short weights by month and stock."""
    rows = pd.read_csv(data / "crsp.csv", parse_dates=["date"])
    rows["date"] += pd.offsets.MonthEnd(0)
    rows["size"] = rows.PRC.abs() * rows.SHROUT / 1000
    accounts = pd.read_csv(data / "compustat.csv", parse_dates=["datadate"]).rename(columns={"LPERMNO": "PERMNO"})
    accounts["date"] = (accounts.datadate + pd.offsets.MonthEnd(6)).astype(rows.date.dtype)
    rows = pd.merge_asof(rows.sort_values("date"), accounts.sort_values("date"), on="date", by="PERMNO")
    is_current = (rows.date - rows.datadate).dt.days <= 550
    rows = rows[(rows.PRC.abs() > 5) & rows.SHRCD.isin([10, 11]) & (rows.EXCHCD >= 1) & is_current & (rows.ceq > 0)]
    weights = {}
    for month, own in rows.set_index("PERMNO").groupby("date"):
        score = own.ceq / own["size"]
        low, high = score[own.EXCHCD == 1].quantile([1 / 3, 2 / 3])
        long = own["size"][score >= high]
        short = own["size"][score < low]
        weights[month] = pd.concat([long / long.sum(), -short / short.sum()])
    return pd.DataFrame(weights).T.sort_index(axis=1).fillna(0)


def test_the_targets_are_those_of_pandas(data, results):
    ours = targets(results, "value").rename(columns=int)
    expected = pandas_weights(data).reindex(index=ours.index, columns=ours.columns, fill_value=0)
    assert len(ours) >= 12 * (YEARS - 3)
    np.testing.assert_allclose(ours, expected, atol=1e-12)


def test_it_audits_and_reproduces(data, results):
    assert not audit(results.path).faults
    (grades,) = reproduce(results.path, data=data, jobs=1).panels
    assert [grades.prices.grade, grades.accounts.grade, grades.decisions.grade] == ["identical"] * 3


def test_the_report_does_not_list_the_stocks(results):
    report = (results.path / "data/report.html").read_text(encoding="utf-8")
    assert "400 symbols" in report
    assert "raw_close &gt; 5" in report
    assert sum(f"{permno}" in report for permno in range(10_000, 10_800, 2)) < 150


def test_it_rehearses_although_it_compares_codes(tmp_path):
    rehearsal = make_study(tmp_path, PROTOCOL, freeze=False).rehearse(jobs=1)
    assert not audit(rehearsal.path).faults
    assert (targets(rehearsal, "value") > 0).sum(axis=1).min() > 10
