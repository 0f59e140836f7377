"""The `anomaly` template, with only its dates changed, on files in CRSP's and Compustat's layouts, against pandas."""

import json
import re
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest

from prereg.runner import audit, reproduce
from prereg.runner.scaffold import template_files

from support import ROOT, changed, make_study
from support.tapes import targets

CRSP_FILES = runpy.run_path(str(ROOT / "benchmarks" / "crsp_files.py"))
YEARS = 8
TEMPLATE = json.loads(template_files("anomaly")["protocol.json"])
PROTOCOL = TEMPLATE | {"data": TEMPLATE["data"] | CRSP_FILES["study_dates"](YEARS)}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crsp")
    CRSP_FILES["write"](folder, stocks=600, years=YEARS, seed=3)
    return folder


@pytest.fixture(scope="module")
def results(tmp_path_factory, data):
    return make_study(tmp_path_factory.mktemp("study"), PROTOCOL).run(data=data, jobs=1)


@pytest.fixture(scope="module")
def stock_months(data):
    """Each stock's size and score at each month's end on which it can be sorted, and its return in the next month."""
    rows = pd.read_csv(data / "crsp.csv", parse_dates=["date"])
    rows["date"] += pd.offsets.MonthEnd(0)
    rows["size"] = rows.PRC.abs() * rows.SHROUT / 1000
    rows["earlier_size"] = rows.groupby("PERMNO")["size"].shift(6)
    rows["next_return"] = next_returns(rows)

    accounts = pd.read_csv(data / "compustat.csv", parse_dates=["datadate"]).rename(columns={"LPERMNO": "PERMNO"})
    equity = accounts.seq.fillna(accounts.ceq + accounts.pstk).fillna(accounts["at"] - accounts["lt"])
    preferred = accounts.pstkrv.fillna(accounts.pstkl).fillna(accounts.pstk).fillna(0)
    accounts["book"] = equity + accounts.txditc.fillna(0) - preferred
    accounts["date"] = (accounts.datadate + pd.offsets.MonthEnd(6)).astype(rows.date.dtype)

    rows = pd.merge_asof(rows.sort_values("date"), accounts.sort_values("date"), on="date", by="PERMNO")
    rows["score"] = rows.book / rows.earlier_size
    is_current = rows.date < rows.datadate + pd.offsets.MonthEnd(18)
    is_eligible = (rows.PRC.abs() > 5) & rows.SHRCD.isin([10, 11]) & rows.EXCHCD.isin([1, 2, 3])
    return rows[is_eligible & is_current & (rows.score > 0)].set_index("PERMNO")


def next_returns(rows):
    """The return of the month after each row with a price. It is missing if the stock pauses."""
    stocks = rows.PERMNO
    is_last_price = rows.date == rows.date.where(rows.PRC.notna()).groupby(stocks).transform("max")
    delisting = pd.to_numeric(rows.DLRET, errors="coerce").groupby(stocks).transform("last").fillna(-0.3)
    return pd.to_numeric(rows.RET, errors="coerce").groupby(stocks).shift(-1).mask(is_last_price, delisting)


def pandas_weights(stock_months):
    """The long-short weights by month and stock."""
    weights = {}
    for month, own in stock_months.groupby("date"):
        low, high = own.score[own.EXCHCD == 1].quantile([0.1, 0.9])
        long = own["size"][own.score >= high]
        short = own["size"][own.score < low]
        weights[month] = pd.concat([long / long.sum(), -short / short.sum()])
    return pd.DataFrame(weights).T.sort_index(axis=1).fillna(0)


def test_the_targets_are_those_of_pandas(stock_months, results):
    ours = targets(results, "value").rename(columns=int)
    expected = pandas_weights(stock_months).reindex(index=ours.index, columns=ours.columns, fill_value=0)
    assert len(ours) >= 12 * (YEARS - 3)
    np.testing.assert_allclose(ours, expected, atol=1e-12)


def test_the_returns_are_those_of_pandas_with_delistings(data, stock_months, results):
    weights = pandas_weights(stock_months)
    returns = stock_months.pivot(columns="date", values="next_return").T.reindex_like(weights)
    spread = (weights * returns).sum(axis=1).shift()
    holds_paused = ((weights != 0) & returns.isna()).any(axis=1)
    is_clear = ~holds_paused.shift(fill_value=False)
    cash = pd.read_csv(data / "factors.csv")["RF"].to_numpy()[-len(results.returns) :] / 100
    ours = (results.returns["value"] - cash)[is_clear]
    assert ((weights != 0) & (returns == -0.3))[is_clear.shift(-1, fill_value=False)].any(axis=None)
    assert len(ours) > 36
    np.testing.assert_allclose(ours, spread[ours.index], atol=1e-10)


def test_every_sort_of_the_grid_runs_and_both_claims_are_tested(results):
    specifications = results.tables["specifications"]
    assert specifications["annualized_arithmetic_return"].nunique() == len(specifications) == 24
    assert results.tables["hypotheses"]["p_value"].notna().tolist() == [True, True]


def test_the_grid_is_shown_beside_cash(data, results):
    cash = 12 * pd.read_csv(data / "factors.csv")["RF"].tail(len(results.returns)).mean() / 100
    assert results.tables["grid_summary"]["cash"].tolist() == pytest.approx([cash, 0])
    (figure,) = results.path.rglob("*specifications.value.return.svg")
    assert ">Cash<" in figure.read_text(encoding="utf-8")


def test_it_audits_and_reproduces(data, results):
    assert not audit(results.path).faults
    (grades,) = reproduce(results.path, data=data, jobs=1).panels
    assert [grades.prices.grade, grades.accounts.grade, grades.decisions.grade] == ["identical"] * 3


def test_the_report_does_not_list_the_stocks(results):
    report = (results.path / "data/report.html").read_text(encoding="utf-8")
    assert "600 symbols" in report
    assert "raw_close &gt; 5" in report
    assert sum(f"{permno}" in report for permno in range(10_000, 11_200, 2)) < 225


def ciz_protocol():
    """The template with the manual's changes for CRSP's newer layout, no grid, and two more switches."""
    page = (ROOT / "docs/studies/anomaly.md").read_text(encoding="utf-8")
    values = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    stock_file, factor_file = PROTOCOL["data"]["reading"]
    primary = {key: value for key, value in PROTOCOL["strategies"]["value"].items() if key != "grid"}
    return changed(
        PROTOCOL,
        data__reading=[stock_file | {"price_column": values.pop("price_column")}, factor_file],
        datasets__crsp__columns=values.pop("columns"),
        features=PROTOCOL["features"] | values,
        strategies__value=primary,
        hypotheses={"has_alpha": PROTOCOL["hypotheses"]["has_alpha"]},
        switches=["next_close", "survivors", {"kind": "data_lag", "sessions": 1}],
    )


def as_ciz(rows):
    """The legacy file's rows in the newer layout. A delisting takes the row after the last price, and has a price."""
    rows = rows.assign(date=pd.to_datetime(rows.date) + pd.offsets.MonthEnd(0), MthDelFlg="N")
    rows["RET"] = pd.to_numeric(rows.RET, errors="coerce")
    last_priced = rows.dropna(subset="PRC").groupby("PERMNO").tail(1)
    ends = last_priced[last_priced.date < rows.date.max()].copy()
    stated = ends.PERMNO.map(pd.to_numeric(rows.DLRET, errors="coerce").groupby(rows.PERMNO).last())
    ends["date"] += pd.offsets.MonthEnd(1)
    ends["MthDelFlg"] = np.where(stated.isna(), "M", "A")
    ends["RET"] = stated.fillna(0.01)
    ends["PRC"] *= 1 + ends.RET
    rows = pd.concat([rows, ends]).drop_duplicates(["PERMNO", "date"], keep="last").sort_values(["PERMNO", "date"])
    rows = rows.assign(
        PRC=rows.PRC.abs(),
        ShareType=np.where(rows.SHRCD == 31, "AD", "NS"),
        SecurityType="EQTY",
        SecuritySubType=np.where(rows.SHRCD.isin([14, 73]), "CEF", "COM"),
        USIncFlg=np.where(rows.SHRCD == 12, "N", "Y"),
        IssuerType=rows.SHRCD.map({10: "ACOR", 18: "REIT"}).fillna("CORP"),
        PrimaryExch=rows.EXCHCD.map({1: "N", 2: "A", 3: "Q"}).fillna("X"),
        ConditionalType="RW",
        TradingStatusFlg="A",
    )
    names = {"date": "MthCalDt", "PRC": "MthPrc", "RET": "MthRet", "CFACPR": "MthCumFacPr"}
    return rows.drop(columns=["SHRCD", "EXCHCD", "DLRET"]).rename(columns=names)


def test_the_newer_layout_gives_the_same_returns(tmp_path, data, results):
    folder = shutil.copytree(data, tmp_path / "data")
    as_ciz(pd.read_csv(data / "crsp.csv")).to_csv(folder / "crsp.csv", index=False)
    newer = make_study(tmp_path / "study", ciz_protocol()).run(data=folder, jobs=1)
    pd.testing.assert_frame_equal(newer.returns, results.returns, rtol=0, atol=1e-12)


@pytest.mark.parametrize("protocol", [PROTOCOL, ciz_protocol()], ids=["legacy", "ciz"])
def test_it_rehearses_although_it_compares_codes(tmp_path, protocol):
    rehearsal = make_study(tmp_path, protocol, freeze=False).rehearse(jobs=1, markets=1)
    assert not audit(rehearsal.path).faults
    assert (targets(rehearsal, "value") > 0).sum(axis=1).median() > 5
