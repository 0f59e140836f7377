"""Sequential hypotheses, from a draft to the tables, the report and the audit."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from prereg.analysis.power import precisions
from prereg.analysis.tests.findings import findings
from prereg.analysis.tests.sequential import Blocks
from prereg.runner import audit, export
from prereg.runner.progress import Watcher

from support import make_study, saved
from support.forgery import audited, said, with_cell, with_sheets
from support.inference import analysed, claim, expression, fair_bars, free_protocol, plan_of, with_returns
from support.periodic import monthly_files, monthly_protocol, monthly_returns


def sequential(against, worst_loss=1_600, **keys):
    bets = {"block_volatility_bps": 400, "worst_block_loss_bps": worst_loss}
    return claim("long", against, test="sequential", **keys) | bets


def protocol_with(hypotheses, **changes):
    defaults = {
        "panels__main__symbols": ["AAA"],
        "panels__main__cash": {"kind": "zero"},
        "strategies": {"long": expression("1")},
        "schedule": {"kind": "daily"},
        "data__end": "2019-12-31",
        "uncertainty__draws": 99,
        "families": {each["family"]: {"level": 0.05, "method": "holm"} for each in hypotheses.values()},
        "hypotheses": hypotheses,
    }
    return free_protocol(**defaults | changes)


PROTOCOL = protocol_with(
    {
        "gains": sequential("cash"),
        "loses": sequential("cash", side="less", family="g"),
        "tight": sequential("cash", worst_loss=800, family="h"),
        "late": sequential(0.252, side="two_sided", family="g") | {"window": "late"},
    },
    windows={"late": {"start": "2018-03-01", "end": "2019-12-31"}},
)


@pytest.fixture(scope="module")
def prices():
    """An asset that gains about 3% a month, and falls by 15% in one week near the end."""
    dates = pd.bdate_range("2016-09-01", "2019-12-31", name="date")
    returns = pd.Series(np.random.default_rng(0).normal(0.0016, 0.003, len(dates)), dates)
    returns["2019-10-14":"2019-10-18"] = -0.03
    return (100 * (1 + returns).cumprod()).to_frame("AAA")


@pytest.fixture(scope="module")
def results(tmp_path_factory, prices):
    folder = tmp_path_factory.mktemp("sequential")
    return make_study(folder / "study", PROTOCOL).run(data=saved(prices, folder / "prices.csv"), jobs=1)


def test_blocks_are_sums_of_21_sessions_from_the_start_of_the_window(results, prices):
    rows = results.tables["sequential_evidence"].query("hypothesis == 'late'")
    daily = prices["AAA"].pct_change()["2018-03-01":] - 0.252 / 252
    expected = daily.rolling(21).sum().iloc[20::21]
    assert len(daily) % 21
    assert rows["block_return"].tolist() == pytest.approx(expected.tolist())
    assert pd.to_datetime(rows["last_session"]).tolist() == expected.index.tolist()
    assert set(rows["retrospective_sessions"]) == {21}


def test_verdicts_follow_from_the_most_evidence(results):
    verdicts = results.tables["hypotheses"].set_index("hypothesis")
    evidence = results.tables["sequential_evidence"].groupby("hypothesis")
    assert verdicts.loc[["gains", "loses"], "verdict"].tolist() == ["supported", "contradicted"]
    assert verdicts.loc["gains", "p_value"] == pytest.approx(1 / evidence["e_value_above"].max()["gains"])
    assert verdicts["p_value"].to_dict() == evidence["p_value"].last().to_dict()
    thresholds = results.tables["sequential_tests"].set_index("hypothesis")["threshold"]
    assert thresholds.to_dict() == {"gains": 20, "loses": 40, "tight": 20, "late": 80}


def test_a_breach_withdraws_the_support(results):
    tight = results.tables["sequential_evidence"].query("hypothesis == 'tight'")
    assert tight["p_value"].min() < 0.05
    assert results.tables["hypotheses"].set_index("hypothesis").loc["tight", "verdict"] == "inconclusive"


def test_a_breach_is_on_the_first_screen(results):
    (caution,) = results.cautions
    assert caution.startswith("Breach: For tight, the block that ended on 2019-1")
    assert "lost more than the 800 bp that were frozen as the worst" in caution
    page = results.report.read_text()
    assert page.index("For tight, the block") < page.index('id="growth"')


def test_the_figure_marks_where_prospective_blocks_begin(results, tmp_path, prices):
    assert "no block is prospective" in results.report.read_text()
    clock = [datetime(2018, 6, 15, tzinfo=UTC)]
    study = make_study(tmp_path / "study", PROTOCOL, clock=lambda: clock[0])
    clock[0] = datetime(2020, 1, 6, tzinfo=UTC)
    mixed = study.run(data=saved(prices, tmp_path / "prices.csv"), jobs=1)
    rows = mixed.tables["sequential_evidence"].query("hypothesis == 'late'")
    assert rows["retrospective_sessions"].sum() == len(prices["2018-03-01":"2018-06-15"])
    assert "first wholly prospective block" in mixed.report.read_text()


def test_an_audit_recomputes_it_and_exports_carry_it(results, tmp_path):
    assert audit(results.path).headline == "internally consistent"
    export(tmp_path / "publishable.zip", bundle=results.path)
    assert audit(tmp_path / "publishable.zip").faults == []
    export(tmp_path / "plan.md", study=results.path.parents[1])
    assert "a volatility of 400 bps, and no loss beyond 800 bps" in (tmp_path / "plan.md").read_text()


def test_an_audit_catches_a_forged_e_value(results):
    sheet = with_cell(results.bundle.sheets["sequential_evidence"], 3, "e_value_above", "25")
    assert "column e_value_above" in said(audited(with_sheets(results.bundle, sequential_evidence=sheet)))


def test_a_block_of_monthly_data_is_one_row(tmp_path):
    protocol = monthly_protocol(
        strategies={"long": expression("1 / 4")},
        families={"f": {"level": 0.05, "method": "holm"}},
        hypotheses={"gains": sequential("cash")},
    )
    found = make_study(tmp_path / "study", protocol).run(data=monthly_files(tmp_path / "data"), jobs=1)
    returns = monthly_returns()["2003":]
    excess = returns.drop(columns="RF").mean(axis=1) - returns["RF"]
    assert found.tables["sequential_evidence"]["block_return"].tolist() == pytest.approx(excess.tolist())
    assert found.tables["hypotheses"]["estimate"][0] == pytest.approx(12 * excess.mean())


def test_develop_measures_the_values_that_a_draft_lacks(tmp_path, prices):
    protocol = protocol_with(
        {
            "gains": claim("long", "cash", test="sequential") | {"window": "late"},
            "fades": claim("long", "cash", family="g") | {"window": "late", "against_window": "early"},
        },
        windows={
            "early": {"start": "2019-01-02", "end": "2019-06-30"},
            "late": {"start": "2019-07-01", "end": "2019-12-31"},
        },
        uncertainty__block_sessions=5,
        data__development={"evaluation_start": "2017-01-02", "end": "2018-12-31"},
        data__evaluation_start="2019-01-02",
    )
    notes = []
    watcher = Watcher()
    watcher.note = notes.append
    study = make_study(tmp_path / "study", protocol, freeze=False, watcher=watcher)
    found = study.develop(data=saved(prices, tmp_path / "prices.csv"), bundle=True, jobs=1)
    history = found.returns.iloc[:, 0].rolling(21).sum().iloc[20::21]
    volatility = int(np.ceil(1e4 * history.std()))
    assert f'"block_volatility_bps": {volatility}, "worst_block_loss_bps": ' in notes[-1]
    (note,) = found.results.tables["hypotheses"]["note"]
    assert note.startswith("not tested: it has no block_volatility_bps")
    assert audit(found.results.path).faults == []


def test_ruin_ends_the_test_and_leaves_earlier_looks_as_they_were():
    plan = plan_of(protocol_with({"gains": sequential("cash")}, strategies={"long": expression("-1")}))
    bars = fair_bars(plan, "main", np.random.default_rng(0))
    returns = np.full((len(bars.dates), 1), -0.0015)
    returns[-60] = 1.5
    analysis = analysed(plan, "main", with_returns(bars, returns))
    finding = findings(analysis)["gains"]
    assert (finding.p_value, finding.note) == (1, "not tested: the account of long lost everything")
    assert Blocks.of(analysis, plan.protocol.hypotheses["gains"]).through(30).test().greater < 0.05


def test_the_effect_that_a_rehearsal_promises_is_found_about_four_times_in_five():
    plan = plan_of(protocol_with({"gains": sequential("cash")}))
    rng = np.random.default_rng(1)
    bars = fair_bars(plan, "main", rng)
    markets = rng.normal(0, 0.04 / 21**0.5, (25, len(bars.dates), 1))
    analyses = [analysed(plan, "main", with_returns(bars, returns)) for returns in markets]
    found = [next(precisions(analysis)) for analysis in analyses]
    effect = np.median([each.threshold + 0.8416 * each.standard_error for each in found])
    blocks = Blocks.of(analyses[0], plan.protocol.hypotheses["gains"])
    fresh = rng.normal(effect / 12, 0.04, (4_000, len(blocks)))
    assert np.mean(blocks.bets.p_values(fresh)[:, -1] <= 0.05) == pytest.approx(0.8, abs=0.05)
