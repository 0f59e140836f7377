"""The draws of the no-signal null and the shuffled-label control, through the whole pipeline."""
# ruff: noqa: T201  (the rates that are printed are those in docs/error-rates.md)

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from prereg.protocol.errors import StrategyError
from prereg.runner import audit
from prereg.runner.control_draws import control_draws
from prereg.runner.progress import Watcher
from prereg.runner.workers.local import LocalWorkers

from support import make_study, saved, walks
from support.inference import (
    analysed,
    claim,
    expression,
    fair_bars,
    found_on,
    free_protocol,
    pipeline_of,
    plan_of,
    sampling_error,
    with_returns,
)
from support.workers import Backwards

FOLLOWER = expression("sign(change(close, 1) + lag(change(close, 1), 1)) / 3")
KFOLD = {
    "kind": "learned",
    "seeds": [0],
    "average_over_seeds": "metrics",
    "features": ["log(close)"],
    "sample": "daily",
    "label": {"kind": "direction", "entry": "signal_close", "sessions": 5},
    "pooling": "per_asset",
    "split": {"kind": "purged_kfold", "folds": 5, "test_folds": [2, 3, 4], "embargo_share": 0.01}
    | {"minimum_training_dates": 20, "if_too_short": "stop"},
    "model": {"kind": "mean_rule"},
    "portfolio": {"kind": "threshold", "long_at": 0.5, "short_at": None},
}
SCORING = {"newey_west_lags": 4, "probability_bins": 2}


def with_null(strategies, metric=None, draws=19, **changes):
    """A daily protocol with a no-signal null. With a metric, each strategy also has a hypothesis against that null."""
    null = {"strategies": list(strategies), "draws": draws, "seed": 3, "block_sessions": 1}
    if metric:
        changes["families"] = {"f": {"level": 0.05, "method": "holm"}}
        changes["hypotheses"] = {name: claim(name, None, metric, "no_signal_null") for name in strategies}
    return free_protocol(**{"strategies": strategies, "no_signal_null": null, "schedule": {"kind": "daily"}} | changes)


@pytest.mark.parametrize(
    ("strategy", "metric", "changes"), [(FOLLOWER, "sharpe", {}), (KFOLD, "accuracy", {"scoring": SCORING})]
)
@pytest.mark.long
def test_p_values_are_uniform_on_noise(strategy, metric, changes):
    plan = plan_of(with_null({"s": strategy}, metric, data__end="2017-12-31", **changes))
    rng = np.random.default_rng(0)
    studies = 100
    p_values = np.array([found_on(plan, "main", fair_bars(plan, "main", rng))["s"].p_value for _ in range(studies)])
    fifths = np.bincount((np.round(p_values * 20).astype(int) - 1) // 4, minlength=5)
    print(metric, fifths, stats.chisquare(fifths).pvalue, (p_values <= 0.05).mean())
    assert stats.chisquare(fifths).pvalue > 0.01
    assert (p_values <= 0.05).mean() <= 0.05 + 3 * sampling_error(0.05, studies)


def test_a_planted_signal_gets_the_smallest_p_value_unless_blocks_carry_it_into_the_null():
    p_values = []
    for block in (1, 100):
        plan = plan_of(with_null({"s": FOLLOWER}, "sharpe", draws=99, no_signal_null__block_sessions=block))
        rng = np.random.default_rng(0)
        bars = fair_bars(plan, "main", rng)
        shocks = rng.normal(0, 0.01, bars.fields["close"].dense().shape)
        p_values.append(found_on(plan, "main", with_returns(bars, shocks + 0.3 * np.roll(shocks, 2, 0)))["s"].p_value)
    assert p_values[0] == 0.01 and p_values[1] > 0.1


@pytest.mark.long
def test_draws_do_not_depend_on_the_workers():
    shuffled = {"strategies": ["fitted"], "draws": 19, "seed": 3}
    strategies = {"rule": FOLLOWER, "fitted": KFOLD}
    plan = plan_of(with_null(strategies, draws=101, scoring=SCORING, shuffled_labels=shuffled))
    pipeline = pipeline_of(plan, "main", fair_bars(plan, "main", np.random.default_rng(0)))
    with closing(LocalWorkers(2)) as two:
        alone, *others = (
            control_draws(pipeline, list(strategies), w, Watcher()) for w in (LocalWorkers(1), two, Backwards())
        )
    assert len(set(alone["no_signal_null"]["fitted:baseline:sharpe"])) == 101
    for other in others:
        np.testing.assert_equal(other, alone)


RULE = """
def decide(history):
    close = history.close.where(history.traded)
    last_scores = (close / close.shift(20)).ffill(limit=5).iloc[-1]
    return {last_scores.idxmax(): 1.0}
"""


@pytest.mark.long
def test_ragged_panels_context_and_python_strategies_are_all_rerun(tmp_path):
    prices = walks(("AAA", "BBB", "CCC", "INDEX"))
    prices.loc[:"2017-06-01", "BBB"] = prices.loc["2018-09-01":, "CCC"] = np.nan
    strategies = {
        "own": {"kind": "python", "file": "rule.py", "function": "decide", "params": {}},
        "same": expression("change(close, 20)", {"kind": "top", "count": 1, "above": None}),
        "timed": expression("close * 0 + (change(index.close, 5) > 0) / 3"),
    }
    ragged = {"data__alignment": "ragged", "data__delisting_return": -0.3, "schedule": {"kind": "monthly"}}
    context = {"index": {"symbol": "INDEX", "lag_sessions": 1}}
    protocol = with_null(strategies, panels__main__context=context, **ragged)
    study = make_study(tmp_path / "study", protocol, {"rule.py": RULE})
    results = study.run(data=saved(prices, tmp_path / "prices.csv"), jobs=1)
    draws = pd.read_csv(next(results.path.rglob("no_signal_null.csv")))
    assert draws["own:baseline:return"].tolist() == pytest.approx(draws["same:baseline:return"].tolist())
    assert (draws.nunique() == 19).all()
    row = results.tables["null_tests"].set_index(["strategy", "statistic"]).loc["timed", "sharpe"]
    assert row["p_greater"] == pytest.approx((1 + (draws["timed:baseline:sharpe"] >= row["observed"]).sum()) / 20)
    assert audit(results.path).bundle


def test_a_draw_that_is_ruined_is_undefined_and_counts_against_the_claim():
    plan = plan_of(with_null({"s": expression("8 / 3 * (weekday == 0)")}, "return", execution__max_gross=8))
    bars = fair_bars(plan, "main", np.random.default_rng(0))
    returns = np.full(bars.fields["close"].dense().shape, 0.001)
    returns[[10, 20, 30]] = -0.2
    crashed = with_returns(bars, returns)
    ruined = np.isnan(analysed(plan, "main", crashed).series.reruns["no_signal_null"]["s:baseline:return"]).sum()
    assert 0 < ruined < 18
    assert found_on(plan, "main", crashed)["s"].p_value >= (1 + ruined) / 20


def test_a_strategy_that_fails_in_a_draw_is_reported_with_the_draw():
    plan = plan_of(with_null({"s": expression("(close < 99) * 1")}))
    bars = fair_bars(plan, "main", np.random.default_rng(0))
    rising = with_returns(bars, np.random.default_rng(0).uniform(0, 0.02, bars.fields["close"].dense().shape))
    with pytest.raises(StrategyError, match=r"In draw \d+ of no_signal_null: Strategy s"):
        analysed(plan, "main", rising)
