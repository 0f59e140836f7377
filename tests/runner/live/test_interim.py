"""Interims: what they show, what they decide, and that they audit and reproduce."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from prereg.artifacts.report.context import Report
from prereg.artifacts.report.header.deviated import deviated
from prereg.artifacts.report.header.found import found
from prereg.protocol.errors import UsageError
from prereg.runner import audit, reproduce

from support import make_study
from support.forgery import audited, events, said, with_ledger
from support.lifecycle import edit
from support.live import LIVE, RULE, Life
from support.looking import HYPOTHESES, caution, finish, look, rising_life, verdicts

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
    assert "gains" in caution(final, "Withdrawn verdict")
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


def test_a_breach_withdraws_a_verdict_at_the_next_look_too(tmp_path):
    life = rising_life(tmp_path)
    look(life, DECIDING_DAY)
    life.prices.loc["2020-03-02":] *= 0.85
    later = look(life, "2020-04-30")
    assert verdicts(later).evidence["gains"] == "deviated"
    assert "gains" in caution(audit(later.path), "Withdrawn verdict")
    report = Report(later.bundle)
    assert (found(report).answer, deviated(report).answer) == ("1 withdrawn, 1 pending", "1 deviation")
    assert "Withdrawn by a later run, and so deviated" in found(report).lines[0]


def test_amending_a_claim_does_not_shield_its_verdict_from_a_breach(tmp_path):
    life = rising_life(tmp_path)
    look(life, DECIDING_DAY)
    life.prices.loc["2020-03-02":] *= 0.85
    edit(life.at("2020-04-30").study, hypotheses__gains__worst_block_loss_bps=2000)
    life.study.amend("A wider bound.")
    later = look(life)
    (old,) = later.tables["hypotheses"].query("note.str.contains('amended away', na=False)").itertuples()
    assert (old.hypothesis, old.verdict, old.evidence) == ("gains", "supported", "deviated")
    assert audit(later.path).consistent


def test_a_rule_that_has_yet_to_trade_holds_cash(tmp_path):
    waits = {"kind": "python", "file": "rule.py", "function": "wait", "params": {}}
    life = rising_life(
        tmp_path,
        files={"rule.py": "def wait(history):\n    return None\n"},
        strategies={"trend": RULE, "waits": waits | {"schedule": {"kind": "monthly", "on": "first"}}},
    )
    assert life.at("2019-01-02").decide().decisions[0].weights is None
    for results in (look(life, "2019-04-30"), finish(life)):
        assert not results.weights["waits"].to_numpy().any()
        assert caution(results, "Other weights") is None
        assert audit(results.path).headline == "internally consistent"
    assert reproduce(results.path, data=life.download(), jobs=1, trust_code=True).grade == "identical"


def test_a_look_leaves_nothing_in_the_ledger_to_test_a_guess_at_live_positions_against(tmp_path):
    life = rising_life(tmp_path, strategies={"trend": LIVE}, hypotheses={"gains": HYPOTHESES["hypotheses"]["gains"]})
    life.at("2019-01-31").decide(weights={"AAA": 1})
    early = look(life, "2019-04-30")
    for table in (early.path / "data/tables").iterdir():
        assert hashlib.sha256(table.read_bytes()).hexdigest().encode() not in life.ledger, table.name
    finding = json.loads(life.ledger.splitlines()[-1])["event"]["panels"]["main"]["findings"]["gains"]
    assert (finding["estimate"], finding["standard_error"], finding["p_value"]) == (None, None, 1)
    assert finding["steps"] == [{"block": 3, "p_value": 1, "p_opposite": 1}]
    assert verdicts(early).loc["gains", ["estimate", "p_value", "adjusted_p"]].isna().all()
    shown = early.tables["sequential_evidence"].p_value.iloc[-1]
    assert shown == pytest.approx(naive_p_value(early.returns["trend"].to_numpy()))
    assert shown < 1

    deciding = look(life, DECIDING_DAY)
    assert verdicts(deciding).verdict["gains"] == "supported"
    for results in (early, deciding):
        assert audit(results.path).headline == "internally consistent"
        assert "accounts: identical" in repr(reproduce(results.path, data=life.download(), jobs=1))
