"""Running, keeping, ranking and adopting trials."""

import json
import math
import pickle
import subprocess
import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from prereg.protocol.errors import DataError, IntegrityError, ProtocolError, StrategyError, UsageError
from prereg.protocol.folder import sha256
from prereg.runner import Study, audit
from prereg.runner.development import builds, running
from prereg.runner.workers.local import LocalWorkers
from prereg.stats.overfitting import probability_of_overfitting

from support import PREREG, saved, walks
from support.developing import END, LOOKBACK, MOMENTUM, ONE_FAILS, PRICES, developing_study
from support.fake_yahoo import FakeYahoo
from support.lifecycle import edit

OWN = {"own": {"kind": "python", "file": "rule.py", "function": "decide", "params": {"share": 0.5}}}
RULE = "def decide(history, share):\n    return {'AAA': share}\n"


def test_a_trial_equals_a_run_on_the_same_dates(tmp_path):
    trials = developing_study(tmp_path / "developed").develop(grid={LOOKBACK: [10, 40]}, data=PRICES)
    dates = {"data__development": ..., "data__evaluation_start": "2016-01-04", "data__end": END}
    plain = developing_study(tmp_path / "plain", strategies__mom__params__lookback=40, **dates)
    plain.freeze()
    results = plain.run(data=PRICES)
    np.testing.assert_array_equal(trials.returns[2], results.returns["mom"])
    for figure in ("cash_excess_sharpe", "annualized_arithmetic_return", "max_drawdown"):
        assert trials.table.loc[2, figure] == pytest.approx(results.summary[figure].item(), rel=1e-9)


def test_the_ranking_follows_from_the_returns(tmp_path):
    equal = {"kind": "expression", "score": "1 / 3", "portfolio": {"kind": "weights"}}
    study = developing_study(tmp_path, disclosure__prior_trials=4, strategies={"mom": MOMENTUM, "equal": equal})
    trials = study.develop(grid={LOOKBACK: range(10, 70, 10)}, data=PRICES)
    table = trials.table
    assert len(table) == 7 and table["strategy"].iloc[-1] == "equal" and pd.isna(table["rank"].iloc[-1])
    returns = trials.returns[table.index[:6]]
    sharpes = returns.mean() / returns.std()
    assert sharpes.is_monotonic_decreasing and trials.best == sharpes.idxmax()
    assert trials.pbo == probability_of_overfitting(returns.sort_index(axis=1).to_numpy())

    best = returns[trials.best]
    sharpe = sharpes.max()
    gamma = np.euler_gamma
    of_ten = (1 - gamma) * stats.norm.ppf(1 - 1 / 10) + gamma * stats.norm.ppf(1 - 1 / (10 * math.e))
    expected_best = math.sqrt(max(sharpes.var(), 1 / (len(best) - 1))) * of_ten
    spread = math.sqrt(1 - stats.skew(best) * sharpe + (stats.kurtosis(best, fisher=False) - 1) / 4 * sharpe**2)
    deflated = stats.norm.cdf((sharpe - expected_best) * math.sqrt(len(best) - 1) / spread)
    assert table["deflated_sharpe_probability"].iloc[0] == pytest.approx(deflated)


def test_the_same_trial_counts_once_and_other_data_make_another(tmp_path):
    study = developing_study(tmp_path / "study")
    file = saved(PRICES, tmp_path / "prices.csv")
    assert study.develop(data=file).latest == [1]
    edit(study, title="Another name", data__end="2019-06-28")
    assert Study(study.folder).develop({LOOKBACK: 20}, data=file).latest == [1]
    saved(walks(seed=1), file)
    assert study.develop(data=file).latest == [2]
    assert len(list(study.folder.glob("trials/*.json"))) == 2


def test_failed_trials_are_kept_and_lose_no_others(tmp_path):
    study = developing_study(tmp_path, {"rule.py": RULE}, strategies=OWN)
    trials = study.develop(grid={"strategies.own.params.share": [0.5, 7, 1]}, data=PRICES)
    assert [row.note.startswith("Failed") for row in trials.rows] == [False, False, True]
    (tmp_path / "rule.py").write_text("def decide(history, share):\n    return 1 / 0\n")
    with pytest.raises(StrategyError, match="ZeroDivisionError"):
        study.develop(data=PRICES)
    assert study.trials().headline.startswith("4 trials, of which 2 failed.")


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"grid": {"strategies.mum.params.lookback": [1]}}, UsageError, "Did you mean 'mom'"),
        ({"grid": {"strategies.mom.portfolio.count": [1, 0]}}, ProtocolError, "portfolio.count"),
        ({"grid": {LOOKBACK: range(1000), "execution.cost_bps": range(1000)}}, ProtocolError, "limit is 100,000"),
        ({"grid": {LOOKBACK: 5}}, UsageError, "no list"),
        ({"grid": {LOOKBACK: [5]}, "settings": {LOOKBACK: 5}}, UsageError, "both set and in the grid"),
        ({"settings": {"data.development": None}}, ProtocolError, "no data.development"),
        ({"settings": {"data.development.end": "2199-01-01"}}, ProtocolError, "not over"),
        ({}, DataError, "absent.csv does not exist"),
    ],
)
def test_bad_requests_are_refused_before_any_price_is_read(tmp_path, arguments, error, words):
    study = developing_study(tmp_path)
    with pytest.raises(error, match=words):
        study.develop(data=tmp_path / "absent.csv", **arguments)
    assert not len(study.trials())


def test_a_model_cannot_be_tried_on_its_own_training_dates(tmp_path):
    split = {"kind": "holdout", "train_start": "2015-03-02", "train_end": END}
    split |= {"gap_sessions": 0, "minimum_training_dates": 5, "if_too_short": "stop"}
    model = {
        "kind": "learned",
        "features": ["change(close, 20)"],
        "seeds": [1, 2],
        "average_over_seeds": "metrics",
        "sample": "daily",
        "pooling": "pooled",
        "label": {"kind": "log_return", "entry": "next_close", "sessions": 21, "demean": True},
        "model": {"kind": "hist_gradient_boosting", "params": {"max_iter": 2}, "standardize": False},
        "split": split,
        "portfolio": MOMENTUM["portfolio"],
    }
    study = developing_study(tmp_path, strategies={"model": model})
    with pytest.raises(ProtocolError, match=r"dates of data\.development, strategies\.model\.split"):
        study.develop(data=PRICES)
    assert study.develop({"strategies.model.split.train_end": "2015-11-30"}, data=PRICES).best == 1


@pytest.mark.long
def test_a_killed_command_keeps_its_finished_trials_and_the_one_under_way(tmp_path):
    rule = (
        "import time\n\n\ndef decide(history, share):\n    time.sleep(30 * (share == 1))\n    return {'AAA': share}\n"
    )
    study = developing_study(tmp_path / "study", {"rule.py": rule}, strategies=OWN)
    data = saved(PRICES, tmp_path / "prices.csv")
    command = [PREREG, "develop", "--data", data, "--grid", "strategies.own.params.share=0.2,0.4,1"]
    with subprocess.Popen(command, cwd=study.folder) as process:
        while len(study.trials()) < 3 and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    trials = study.trials()
    assert [record.failed for record in trials.records] == [False, False, True] and trials.returns.shape[1] == 2
    assert "stopped" in trials.rows[-1].note and trials.missing == 0


def test_adopting_restores_the_design_and_loses_nothing(tmp_path):
    study = developing_study(tmp_path, {"rule.py": RULE}, strategies=OWN)
    study.develop({"strategies.own.params.share": 0.25, "execution.cost_bps": 3}, data=PRICES)
    untried = b"# Never run.\n" + RULE.encode()
    (tmp_path / "rule.py").write_bytes(untried)
    edit(study, title="Written later", data__end="2019-06-28", strategies__mom=MOMENTUM)
    before = (tmp_path / "protocol.json").read_bytes()

    adopted = study.adopt(1)
    protocol = json.loads((tmp_path / "protocol.json").read_bytes())
    assert (protocol["title"], protocol["data"]["end"], protocol["execution"]["cost_bps"]) == (
        "Written later",
        "2019-06-28",
        3,
    )
    assert (adopted.backup / "rule.py").read_bytes() == untried
    assert (adopted.backup / "protocol.json").read_bytes() == before
    assert study.develop(data=PRICES).latest == [1, 2]
    assert study.adopt(1).backup is None
    with pytest.raises(UsageError, match="no trial 3"):
        study.adopt(3)


def test_adopting_mends_a_broken_protocol(tmp_path):
    study = developing_study(tmp_path)
    study.develop({LOOKBACK: 33}, data=PRICES)
    (tmp_path / "protocol.json").write_text("{ broken")
    assert (study.adopt(1).backup / "protocol.json").read_text() == "{ broken"
    assert study.develop(data=PRICES).latest == [1]


def test_git_carries_no_returns_and_no_data_file(tmp_path):
    strategies = {"own": {**OWN["own"], "files": ["licensed.csv"]}}
    study = developing_study(tmp_path, {"rule.py": RULE, "licensed.csv": "secret,1\n"}, strategies=strategies)
    study.develop(data=PRICES)
    kept = {path.read_bytes() for path in tmp_path.glob("trials/files/*")}
    assert kept == {(tmp_path / name).read_bytes() for name in ("protocol.json", "rule.py")}


def test_the_development_window_is_downloaded_once(tmp_path):
    study = developing_study(tmp_path, data__source={"kind": "yfinance"})
    study.develop(session=FakeYahoo(PRICES).session)
    again = Study(tmp_path).develop(session=FakeYahoo(walks(seed=1)).session, bundle=True)
    assert again.latest == [1] and audit(again.results.path).consistent


def test_a_damaged_list_of_downloads_is_named(tmp_path):
    study = developing_study(tmp_path, data__source={"kind": "yfinance"})
    downloads = tmp_path / ".prereg/development-downloads.jsonl"
    downloads.parent.mkdir()
    downloads.write_bytes(b"{damaged\n")
    with pytest.raises(IntegrityError, match=r"development-downloads\.jsonl is damaged"):
        study.develop(session=FakeYahoo(PRICES).session)


@pytest.mark.parametrize("change", [{"number": 10**30}, {"files": {}}, {"sessions_per_year": 10**400}])
def test_an_impossible_record_from_another_clone_is_named(tmp_path, change):
    (record,) = developing_study(tmp_path).develop(data=PRICES, jobs=1).records
    content = json.dumps(record.model_dump(mode="json") | change).encode()
    name = f"trials/{sha256(content)[:24]}.json"
    (tmp_path / name).write_bytes(content)
    with pytest.raises(IntegrityError, match=name):
        Study(tmp_path).freeze()


def test_a_bundle_is_labelled_development_and_counts_every_trial(tmp_path):
    study = developing_study(tmp_path)
    study.develop(grid={LOOKBACK: [5, 10]}, data=PRICES)
    assert not (tmp_path / "runs").exists()
    results = study.develop(data=PRICES, bundle=True).results
    assert results.evidence == "development" and results.tables["deflated_sharpe"]["trials"].item() == 3
    assert audit(results.path).consistent
    study.freeze()


def test_text_stays_text_in_a_notebook(tmp_path):
    study = developing_study(tmp_path, {"rule.py": "def decide(history, share):\n    return {}\n"}, strategies=OWN)
    page = study.develop(grid={"strategies.own.params.share": ["<script>", "x"]}, data=PRICES)._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize("path", ["lookback", "params.lookback"])
def test_the_end_of_a_path_is_answered_with_the_whole(tmp_path, path):
    with pytest.raises(UsageError, match=f"Did you mean '{LOOKBACK}'"):
        developing_study(tmp_path).develop(grid={path: [10, 20]}, data=PRICES)


def test_trials_that_workers_ran_ahead_are_kept_as_if_each_had_its_turn(tmp_path, monkeypatch):
    def kept(folder):
        trials = developing_study(folder).develop(grid=ONE_FAILS, data=PRICES, jobs=2)
        return [record.model_dump(exclude={"time"}) for record in trials.records]

    def last_first(self, function, tasks, modules):
        for key, task in reversed(list(tasks)):
            yield key, pickle.loads(pickle.dumps(function(pickle.loads(pickle.dumps(task)))))

    monkeypatch.setattr(LocalWorkers, "map", last_first)
    ahead = kept(tmp_path / "ahead")
    monkeypatch.setattr(running, "_stays_here", lambda _: True)
    assert ahead == kept(tmp_path / "in-turn")
    assert [record["failed"] for record in ahead] == [False, True, False]


def test_trials_share_a_panel_until_a_setting_or_a_price_would_change_it(tmp_path):
    def figures(study, settings, prices):
        trials = study.develop(settings, data=prices, jobs=1)
        return trials.records[-1].model_dump(include=set(running.FIGURES))

    study = developing_study(tmp_path / "study")
    with mock.patch.object(builds, "build", wraps=builds.build) as built:
        study.develop(grid={LOOKBACK: [5, 10, 20]}, data=PRICES, jobs=1)
    assert built.call_count == 1
    changes = [
        ({LOOKBACK: 30}, PRICES),
        ({"data.development.evaluation_start": "2016-06-01"}, PRICES),
        ({"panels.main.eligible": "rank(change(close, 5)) < 0.9"}, PRICES),
        ({}, PRICES**1.5),
    ]
    for number, change in enumerate(changes):
        assert figures(study, *change) == figures(developing_study(tmp_path / str(number)), *change)


def test_a_grid_over_many_sets_of_prices_runs_every_trial_in_order(tmp_path):
    ends = [f"2016-{month:02}-28" for month in range(6, 12)]
    trials = developing_study(tmp_path).develop(grid={"data.development.end": ends}, data=PRICES, jobs=1)
    assert [str(record.end) for record in trials.records if not record.failed] == ends


def test_prices_that_cannot_be_used_make_no_trial_of_a_grid(tmp_path):
    study = developing_study(tmp_path)
    with pytest.raises(DataError, match="Excluded every strategy"):
        study.develop(grid={LOOKBACK: [5, 20]}, data=PRICES.loc["2015-12-01":], jobs=1)
    assert not len(study.trials())
