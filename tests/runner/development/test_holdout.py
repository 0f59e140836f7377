"""What the registered run says of the trials and the looks before it, however the author behaves."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from prereg.artifacts.audit.claims import audit_files
from prereg.artifacts.bundle.assembly import bag_of
from prereg.protocol.errors import IntegrityError, UsageError
from prereg.runner import Study, audit, export, reproduce

from support import forgery
from support.developing import END, LOOKBACK, MOMENTUM, PRICES, account, developing_study, first_screen
from support.lifecycle import edit, told

ON_DEVELOPMENT_DATES = {"data.evaluation_start": "2016-01-04", "data.end": END}


def deflating_trials(results):
    return results.tables["deflated_sharpe"]["trials"].item()


def developed(folder, lookbacks=(10, 20, 30), **changes):
    study = developing_study(folder, **changes)
    study.develop(grid={LOOKBACK: lookbacks}, data=PRICES)
    return study


def frozen_and_run(study):
    study.freeze()
    return study.run(data=PRICES)


@pytest.fixture(scope="module")
def fifty(tmp_path_factory):
    study = developing_study(tmp_path_factory.mktemp("fifty"))
    trials = study.develop(grid={LOOKBACK: range(5, 130, 5), "strategies.mom.portfolio.count": [1, 2]}, data=PRICES)
    study.adopt(trials.best)
    return study, trials, frozen_and_run(study)


def test_fifty_trials_and_one_run_are_registered_on_a_holdout(fifty):
    _, trials, results = fifty
    best = trials.rows[0]
    row = account(results)
    assert results.evidence == "registered" and row["evaluation_window"] == "holdout"
    assert (row["chosen_trial"], row["development_trials"]) == (best.trial, 50)
    assert row["development_cash_excess_sharpe"] == pytest.approx(best.cash_excess_sharpe)
    assert row["cash_excess_sharpe"] == results.summary["cash_excess_sharpe"].item()
    assert deflating_trials(results) == 1
    words = first_screen(results)
    assert f"50 trials came first, on 2016-01-04 to {END}" in words and "Retrospective" not in words
    assert f"trial {best.trial}: Sharpe ratio {best.cash_excess_sharpe:.2f} in development" in words


def test_the_account_survives_an_export_and_a_reproduction(fifty, tmp_path):
    study, _, results = fifty
    for for_auditor in (False, True):
        assert audit(
            export(tmp_path / f"{for_auditor}.zip", study=study.folder, for_auditor=for_auditor).path
        ).consistent
    assert reproduce(results.path, data=PRICES).grade == "identical"
    plan = export(tmp_path / "plan.md", study=study.folder).path.read_text("utf-8")
    assert "seals 50 development trials" in plan


def drop_a_trial(entries):
    forgery.events(entries, "freeze")[0]["seal"]["trials"].pop()


def claim_a_later_holdout(entries):
    forgery.events(entries, "start")[0]["dates"]["evaluation_start"] = "2019-01-02"


def claim_a_longer_development(entries):
    forgery.events(entries, "freeze")[0]["dates"]["development_end"] = "2019-01-02"


@pytest.mark.parametrize("lie", [drop_a_trial, claim_a_later_holdout, claim_a_longer_development])
def test_an_audit_holds_the_ledger_to_the_account_and_the_plan(fifty, lie):
    assert not audit_files(bag_of(forgery.with_ledger(fifty[2].bundle, lie))).consistent


def test_an_audit_refuses_an_account_that_the_ledger_does_not_give(fifty):
    bundle = fifty[2].bundle
    fewer = forgery.with_cell(bundle.sheets["development"], 0, "development_trials", "1")
    found = audit_files(bag_of(forgery.with_sheets(bundle, development=fewer)))
    assert [claim.name for claim in found.claims if claim.status == "failed"] == ["tables"]


def test_a_reproduction_runs_the_chosen_trial_again(tmp_path):
    study = developing_study(tmp_path)
    flattering = PRICES.mul(1.001 ** np.arange(len(PRICES)), axis=0)
    study.develop(data=flattering)
    found = reproduce(frozen_and_run(study).path, data=PRICES)
    assert found.grade == "not established" and "Trial 1 recorded cash_excess_sharpe" in repr(found)


def test_a_window_with_no_trial_is_no_holdout(tmp_path):
    results = frozen_and_run(developing_study(tmp_path))
    assert "Holdout" not in first_screen(results) and "Retrospective" in first_screen(results)
    assert "development" not in results.tables


def test_a_token_trial_does_not_remove_the_warning_on_hindsight(tmp_path):
    results = frozen_and_run(developed(tmp_path, lookbacks=[10]))
    (caution,) = [line for line in results.cautions if line.startswith("Holdout: 1 trial")]
    assert "could still have been written with these prices in view" in caution
    assert "could still have been written with these prices in view" in first_screen(results)


@pytest.mark.parametrize("ending", ["return {}", "raise SystemError"])
def test_a_trial_that_opened_data_leaves_the_holdout_unconfirmed(tmp_path, ending):
    study = developing_study(tmp_path)
    (tmp_path / "later.csv").write_text(PRICES.tail().to_csv())
    (tmp_path / "peek.py").write_text(f"def decide(history):\n    open('later.csv').read()\n    {ending}\n")
    peek = {"kind": "python", "file": "peek.py", "function": "decide", "params": {}, "files": ["later.csv"]}
    edit(study, strategies__peek=peek)
    study.develop(data=PRICES)
    edit(study, strategies={"mom": MOMENTUM})
    results = frozen_and_run(study)
    assert account(results)["trials_that_opened_data"] == 1
    assert "Holdout not confirmed" in first_screen(results) and "may hold later dates" in first_screen(results)


def test_a_yardstick_that_is_tuned_joins_the_search(tmp_path):
    hypothesis = {"family": "primary", "panel": "main", "metric": "sharpe", "side": "greater", "test": "bootstrap"}
    study = developing_study(
        tmp_path,
        data__development__end="2019-06-28",
        strategies__slow={**MOMENTUM, "params": {"lookback": 100}},
        families={"primary": {"level": 0.05, "method": "holm"}},
        hypotheses={"wins": {**hypothesis, "subject": "mom", "against": "slow"}},
    )
    assert study.develop(grid={"execution.cost_bps": [5, 13]}, data=PRICES).counted == 2
    study.freeze()
    trials = study.develop(grid={"strategies.slow.params.lookback": [80, 90]}, data=PRICES)
    assert trials.counted == 6 and trials.table["rank"].notna().all()
    results = study.run(data=PRICES)
    assert deflating_trials(results) == 7 and audit(results.path).consistent


def test_the_ranking_says_when_any_trial_has_spent_the_holdout(tmp_path):
    study = developed(tmp_path, [10])
    assert "no holdout" not in repr(study.trials())
    trials = study.develop(grid={"data.development.end": [END, "2018-01-02"]}, data=PRICES)
    assert "up to 2018-01-02, so the evaluation window from 2018-01-02 is no holdout" in repr(trials)


def test_exploring_development_dates_binds_no_later_price(tmp_path):
    study = developed(tmp_path, [20])
    study.freeze()
    misprinted = PRICES.copy()
    misprinted.loc["2018-06-01", "AAA"] *= 1.01
    study.explore(ON_DEVELOPMENT_DATES, data=misprinted)
    results = study.run(data=PRICES)
    assert (results.evidence, account(results)["evaluation_window"]) == ("registered", "holdout")


@pytest.mark.parametrize("number", [None, "1", 0, 1.5])
def test_adopting_what_is_no_trial_is_refused(tmp_path, number):
    with pytest.raises(UsageError, match="There is no trial"):
        developed(tmp_path, [10, 20]).adopt(number)


def records_of(study, lookback):
    paths = study.folder.glob("**/trials/*.json")
    return [path for path in paths if json.loads(path.read_bytes())["settings"][LOOKBACK] == lookback]


def test_deleting_the_trials_folder_hides_nothing(tmp_path):
    study = developed(tmp_path)
    shutil.rmtree(tmp_path / "trials")
    assert account(frozen_and_run(study))["development_trials"] == 3


def test_a_trial_deleted_with_its_copy_leaves_a_gap_and_its_dates(tmp_path):
    study = developed(tmp_path, [10])
    study.develop({LOOKBACK: 15, "data.development.end": "2019-06-28"}, data=PRICES)
    study.develop({LOOKBACK: 20}, data=PRICES)
    for path in records_of(study, 15):
        path.unlink()
    results = frozen_and_run(study)
    row = account(results)
    assert (row["development_trials"], row["missing_trials"], row["evaluation_window"]) == (3, 1, "retrospective")
    assert "at least 1 were deleted" in first_screen(results)


def test_an_edited_record_is_read_from_its_copy_or_refused(tmp_path):
    study = developed(tmp_path)
    private, tracked = sorted(records_of(study, 10))
    tracked.write_bytes(tracked.read_bytes().replace(END.encode(), b"2016-12-30"))
    assert {row.end for row in study.trials().rows} == {END}
    private.unlink()
    with pytest.raises(IntegrityError, match="was edited"):
        study.freeze()


def test_a_holdout_moved_back_over_seen_dates_is_retrospective(tmp_path):
    study = developed(tmp_path)
    edit(study, data__development__end="2016-12-30", data__evaluation_start="2017-01-03")
    results = frozen_and_run(study)
    assert results.evidence == "registered" and account(results)["evaluation_window"] == "retrospective"
    assert "No holdout" in first_screen(results) and "Retrospective" in first_screen(results)
    assert deflating_trials(results) == 4
    assert audit(results.path).consistent


def test_development_may_move_later_ahead_of_a_later_holdout(tmp_path):
    study = developed(tmp_path)
    study.freeze()
    edit(study, data__development__end="2018-06-29", data__evaluation_start="2018-07-02")
    with pytest.raises(IntegrityError, match=f"ends on {END}"):
        study.develop(data=PRICES)
    study.amend("More to learn from.")
    study.develop(data=PRICES)
    results = study.run(data=PRICES)
    row = account(results)
    assert (results.evidence, row["evaluation_window"], row["development_end"]) == (
        "registered",
        "holdout",
        "2018-06-29",
    )
    assert f"3 on 2016-01-04 to {END}" in told(study) and "1 on 2016-01-04 to 2018-06-29" in told(study)


def test_amending_after_development_dates_alone_is_no_deviation(tmp_path):
    study = developed(tmp_path)
    study.freeze()
    study.explore({**ON_DEVELOPMENT_DATES, LOOKBACK: 50}, data=PRICES)
    study.adopt(study.develop({LOOKBACK: 60}, data=PRICES).latest[0])
    study.amend("A better lookback.")
    results = study.run(data=PRICES)
    assert results.evidence == "registered" and account(results)["chosen_trial"] == 4
    assert account(results)["evaluation_window"] == "holdout" and deflating_trials(results) == 1
    assert "version 2 of 2" in first_screen(results) and "Looked first" not in first_screen(results)
    assert audit(results.path).consistent


@pytest.mark.parametrize(("amends", "evidence"), [(False, "registered"), (True, "deviated")])
def test_a_look_at_the_holdout_is_named(tmp_path, amends, evidence):
    study = developed(tmp_path)
    study.freeze()
    look = study.explore({LOOKBACK: 50, "data.end": "2018-06-29"}, data=PRICES)
    if amends:
        edit(study, strategies__mom__params__lookback=50)
        study.amend("It looked better.")
    results = study.run(data=PRICES)
    assert results.evidence == evidence and account(results)["evaluation_window"] == "retrospective"
    assert f"read 1 time before this run: {look.path.name}" in first_screen(results)
    assert deflating_trials(results) == 5
    assert ("No trial had the frozen design" in first_screen(results)) == amends

    def hide_the_look(entries):
        forgery.events(entries, "exploration")[0]["dates"]["end"] = END

    found = audit_files(bag_of(forgery.with_ledger(results.bundle, hide_the_look)))
    assert "misstates the last date" in str([claim for claim in found.claims if claim.status == "failed"])


def test_developing_on_the_frozen_evaluation_window_makes_an_amendment_a_deviation(tmp_path):
    study = developing_study(tmp_path, data__development__end="2019-06-28")
    study.freeze()
    study.adopt(study.develop({LOOKBACK: 60}, data=PRICES).best)
    study.amend("It looked better.")
    assert study.run(data=PRICES).evidence == "deviated"


def git(folder, *arguments, check=True):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(command, cwd=folder, check=check, capture_output=True)


def commit(study):
    git(study.folder, "add", "-A")
    git(study.folder, "commit", "-m", "Work")


def cloned(study):
    git(study.folder, "init")
    commit(study)
    git(study.folder.parent, "clone", study.folder.name, "theirs")
    return Study(study.folder.parent / "theirs")


def pull(study, other, check=True):
    commit(study)
    commit(other)
    return git(study.folder, "pull", "--no-rebase", "--no-edit", str(other.folder), check=check)


def test_two_clones_merge_with_no_conflict_and_no_lost_trial(tmp_path):
    ours = developed(tmp_path / "ours", [10])
    theirs = cloned(ours)
    ours.develop(grid={LOOKBACK: [20, 30]}, data=PRICES)
    theirs.develop(grid={LOOKBACK: [30, 40, 50]}, data=PRICES)
    pull(ours, theirs)
    trials = ours.trials()
    table = trials.table
    assert sorted(table["params.lookback"]) == [10, 20, 30, 40, 50] and trials.missing == 0
    assert trials.returns.shape[1] == 3
    ours.adopt(table.index[table["params.lookback"] == 50][0])
    row = account(frozen_and_run(ours))
    assert row["development_trials"] == 5 and table.loc[row["chosen_trial"], "params.lookback"] == 50


def test_conflicting_ledgers_are_not_called_tampering(tmp_path):
    ours = developed(tmp_path / "ours", [10])
    ours.freeze()
    theirs = cloned(ours)
    ours.explore({LOOKBACK: 5}, data=PRICES)
    theirs.explore({LOOKBACK: 6}, data=PRICES)
    assert pull(ours, theirs, check=False).returncode
    ledger = ours.folder / "ledger.jsonl"
    marked = ledger.read_bytes()
    joined = b"".join(line for line in marked.splitlines(keepends=True) if line.startswith(b"{"))
    for content in (marked, joined, (theirs.folder / "ledger.jsonl").read_bytes()):
        ledger.write_bytes(content)
        status = ours.status()
        assert status.state == "conflicted" and "clone" in status.problems[0]
    shutil.copy(ours.folder / ".prereg/ledger-copy.jsonl", ledger)
    assert ours.status().state == "frozen"
