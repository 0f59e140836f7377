"""The no-signal-null template: k-fold finds skill in random walks, walk-forward does not, and the null knows it."""

import json

import numpy as np
import pytest

from prereg.marketdata.bars import Bars
from prereg.runner import Study, audit, reproduce
from prereg.runner.scaffold import template_files

from support import changed, make_study
from support.inference import analysed, plan_of, with_returns

TEMPLATE = json.loads(template_files("no-signal-null")["protocol.json"])
SPA = {"benchmark": "cash", "draws": 19}
SMALL = changed(
    TEMPLATE,
    panels__many_paths__symbols=["A", "B", "C"],
    panels__few_paths__symbols=["A"],
    no_signal_null__draws=19,
    families__skill__level=0.1,
)


@pytest.mark.long
def test_the_bias_and_its_absence_are_inside_the_published_bands(tmp_path):
    protocol = changed(TEMPLATE, no_signal_null__draws=19, families__skill__level=0.1, predictive_ability=SPA)
    tables = make_study(tmp_path, protocol).run("many_paths", jobs=1).tables
    accuracy = tables["null_tests"].query("statistic == 'accuracy'").set_index("strategy")[["observed", "null_mean"]]
    assert accuracy.loc["mean_rule_kfold"].between(0.532, 0.548).all()
    assert accuracy.loc["mean_rule_walk_forward"].between(0.488, 0.512).all()
    assert set(tables["classification_metrics"]["observations"]) == {400 * 300}
    assert set(tables["hypotheses"]["verdict"]) <= {"inconclusive"}
    assert tables["deflated_sharpe"]["strategy"].tolist() == ["mean_rule_walk_forward"]
    assert tables["predictive_ability"]["distinct_strategies"].tolist() == [1]


def test_both_schemes_match_a_naive_loop():
    plan = plan_of(changed(SMALL, no_signal_null=..., families={}, hypotheses={}))
    dates = np.busday_offset("2019-12-31", np.arange(506))
    returns = np.random.default_rng(0).normal(0, 0.01, (506, 3))
    bars = with_returns(Bars(dates, ("A", "B", "C"), {}), returns)
    x, t, correct = np.log(bars.fields["close"].dense()[1:]), np.arange(500), {"kfold": [], "walk_forward": []}
    for first in (100, 200, 300):
        test, earlier = t[first : first + 100], t + 5 < first
        for scheme, train in (("kfold", earlier | (t > first + 99 + 5 + 5)), ("walk_forward", earlier)):
            correct[scheme].append((x[test] < x[t[train]].mean(axis=0)) == (x[test + 5] > x[test]))
    scores = analysed(plan, "many_paths", bars).series.scores
    for scheme, calls in correct.items():
        assert scores[f"mean_rule_{scheme}", "0"].columns["correct"].tolist() == np.vstack(calls).sum(axis=1).tolist()


@pytest.mark.long
def test_it_freezes_as_it_is_and_a_small_copy_rehearses_runs_audits_and_reproduces(tmp_path):
    assert Study.init(tmp_path / "whole", "no-signal-null").freeze()
    study = make_study(tmp_path / "small", SMALL, freeze=False)
    rehearsed = study.rehearse("many_paths", markets=1, jobs=1)
    study.freeze()
    results = study.run(jobs=1)
    assert (rehearsed.evidence, results.evidence) == ("rehearsal", "registered")
    assert rehearsed.summary["cagr"].iloc[0] != pytest.approx(results.summary["cagr"].iloc[0])
    assert audit(results.path).bundle
    assert reproduce(results.path, jobs=1).grade == "identical"
