"""Interims: what they show, what they decide, and that they audit and reproduce."""

import numpy as np
import pandas as pd
import pytest

from prereg.protocol.errors import UsageError
from prereg.runner import audit, reproduce

from support import make_study
from support.forgery import audited, events, said, with_ledger
from support.lifecycle import edit
from support.live import Life
from support.looking import caution, finish, look, rising_life, verdicts

DECIDING_DAY = "2020-01-31"


def naive_p_value(returns, volatility=0.015, worst_loss=0.06):
    """The betting test, a block at a time."""
    blocks = [returns[start : start + 21].sum() for start in range(0, len(returns) - 20, 21)]
    wealth = np.ones(3)
    highest = 1.0
    for k, block in enumerate(blocks):
        spread = np.sqrt((6 * volatility**2 + sum(x * x for x in blocks[:k])) / (6 + k))
        wealth *= 1 + np.minimum(np.array([0.5, 1, 1.5]) / (np.sqrt(12) * spread), 1 / worst_loss) * block
        highest = max(highest, wealth.mean())
    return 1 / highest


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    """A look that decides nothing, one that decides, a later one, and the final run."""
    life = rising_life(tmp_path_factory.mktemp("lived"))
    return life, [look(life, "2019-04-30"), look(life, DECIDING_DAY), look(life, "2020-03-31"), finish(life)]


def test_an_interim_has_the_returns_and_weights_that_the_final_run_has_to_that_day(lived):
    _, (_, interim, _, final) = lived
    pd.testing.assert_frame_equal(interim.returns, final.returns[:DECIDING_DAY])
    pd.testing.assert_frame_equal(interim.weights["trend"], final.weights["trend"][:DECIDING_DAY])
    assert interim.evidence == final.evidence == "registered"
    assert interim.tables["panels"].prospective_sessions.item() == len(interim.returns)


def test_only_a_sequential_hypothesis_is_read_and_the_rest_of_its_family_counts_as_one(lived):
    _, (early, deciding, *_) = lived
    for results, verdict in ((early, "pending"), (deciding, "supported")):
        rows = verdicts(results)
        assert rows.verdict.to_dict() == {"gains": verdict, "sharpe": "pending"}
        assert rows.adjusted_p["gains"] == pytest.approx(2 * naive_p_value(results.returns["trend"].to_numpy()))
        assert rows.loc["sharpe", ["estimate", "p_value"]].isna().all()


def test_the_deciding_look_stands_and_the_final_run_decides_the_rest(lived):
    life, (_, deciding, later, final) = lived
    for results in (later, final):
        pd.testing.assert_series_equal(verdicts(results).loc["gains"], verdicts(deciding).loc["gains"])
    assert verdicts(final).note["gains"] == f"decided at the look through {DECIDING_DAY}"
    assert verdicts(final).verdict["sharpe"] == "supported"
    assert life.study.status().trials == 1
    assert caution(final, "Looked first") is None


def test_every_bundle_audits_and_an_interim_reproduces_on_later_prices(lived):
    life, runs = lived
    assert [audit(results.path).headline for results in runs[1:]] == ["internally consistent"] * 3
    assert reproduce(runs[1].path, data=life.prices, jobs=1).grade == "identical"


def test_the_ledger_has_no_figures_of_an_interims_strategies(lived):
    _, (early, *_) = lived
    assert early.bundle.runs[0].result.headline == {}


def test_an_audit_fails_a_look_whose_recorded_evidence_is_not_that_of_its_series(lived):
    def boost(entries):
        events(entries, "result")[-1]["panels"]["main"]["findings"]["gains"]["steps"][-1]["p_value"] = 1e-4

    assert "gains at block 3" in said(audited(with_ledger(lived[1][0].bundle, boost)))


@pytest.mark.parametrize("revised_from", ["2019-02-01", "2020-04-01"])
def test_a_verdict_that_no_longer_crosses_is_deviated(tmp_path, revised_from):
    """The gains before the look are revised away, though later ones cross; or a later block breaches the worst loss."""
    life = rising_life(tmp_path, data__end="2020-12-30")
    assert verdicts(look(life, DECIDING_DAY)).verdict["gains"] == "supported"
    if revised_from < DECIDING_DAY:
        days = np.arange(len(life.prices)).clip(*life.prices.index.searchsorted([revised_from, "2019-10-01"]))
        life.prices = life.prices.mul(np.exp(-0.0018 * days), axis=0)
    else:
        life.prices.loc[revised_from:] *= 0.85
    final = finish(life, "2020-12-31")

    row = verdicts(final).loc["gains"]
    assert (row.verdict, row.evidence) == ("supported", "deviated")
    assert "no longer crosses" in row.note
    assert "gains" in caution(final, "No longer crosses")
    assert (final.bundle.runs[0].result.findings["gains"].p_value < 0.025) == (revised_from < DECIDING_DAY)


def test_stopping_early_is_an_amendment_after_data_and_is_on_the_first_screen(tmp_path):
    life = rising_life(tmp_path).at("2020-02-03")
    edit(life.study, data__end=DECIDING_DAY)
    life.study.amend("It has done well enough.")
    final = finish(life, "2020-02-03")
    assert set(verdicts(final).evidence) == {final.evidence} == {"deviated"}
    assert "moved from 2020-06-30 to 2020-01-31" in caution(audit(final.path), "Stopped early")


def test_the_first_sessions_have_a_bundle_with_blank_intervals(tmp_path):
    life = rising_life(
        tmp_path, schedule={"kind": "daily"}, windows={"late": {"start": "2020-01-02", "end": "2020-06-30"}}
    )
    with pytest.raises(UsageError, match="once the session of 2019-01-04 has closed"):
        look(life, "2019-01-03")
    results = look(life, "2019-01-04")
    assert results.tables["baseline_intervals"].sharpe_ci_95_lower.isna().all()
    assert "blank until" in caution(results, "Interim")
    assert audit(results.path).headline == "internally consistent"


def test_an_interim_is_refused_before_a_decision_after_the_window_and_without_a_calendar(tmp_path):
    life = Life(tmp_path / "live")
    with pytest.raises(UsageError, match="once the session of 2019-01-31 has closed"):
        look(life, "2019-01-15")
    with pytest.raises(UsageError, match="Finish it with `prereg run`"):
        look(life, "2020-07-01")
    with pytest.raises(UsageError, match=r"no data\.calendar"):
        make_study(tmp_path / "past").interim()
