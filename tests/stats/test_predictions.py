"""Prediction metrics and tests against scikit-learn, SciPy and statsmodels, and the size of the default test."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from prereg.runner import audit
from prereg.stats.predictions import clustered_test
from prereg.stats.significance import binomial
from prereg.strategies.backtest import Backtest
from prereg.strategies.learning import scoring

from support import make_study, saved
from support.markets import with_fields
from support.predicting import DIRECTION, RETURN, fit_here, pipeline_of, prices, protocol_of

CLOSE = prices()
TOP = {"kind": "top", "count": 1, "above": None}


def judged(score, label):
    """Return a strategy whose score is judged every day as a prediction of this label."""
    return {"kind": "expression", "score": score, "label": label, "sample": "daily", "portfolio": TOP}


def hac_t(series, lags=5):
    """Return statsmodels' Newey-West t statistic for the mean of a series."""
    fit = sm.OLS(np.asarray(series), np.ones(len(series))).fit(cov_type="HAC", cov_kwds={"maxlags": lags})
    return fit.tvalues[0]


def run(folder, strategies, **changes):
    """Run and audit a study of these strategies, and return its tables."""
    study = make_study(folder / "study", protocol_of(strategies, **changes))
    results = study.run(data=saved(CLOSE, folder / "prices.csv"), jobs=1)
    assert audit(results.path).consistent
    return results.tables


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    strategies = {
        "slow": judged("change(close, 30)", RETURN),
        "tied": judged("ordinal_rank(change(close, 3)) > 0.5", RETURN),
        "odds": judged("0.03 + 0.9 * rank(change(close, 5))", DIRECTION),
        "up": judged("0.99", DIRECTION),
    }
    return run(tmp_path_factory.mktemp("scored"), strategies)


def row_of(tables, table, strategy):
    return tables[table].set_index("strategy").loc[strategy]


def test_ic_tables_match_scipy_and_statsmodels(tables):
    label = (CLOSE.shift(-6) / CLOSE.shift(-1) - 1)["2016":].dropna()
    scores = {"slow": CLOSE.pct_change(30), "tied": CLOSE.pct_change(3).rank(axis=1) > 3}
    ics = {}
    for name, score in scores.items():
        ic = pd.Series({day: stats.spearmanr(score.loc[day], y).statistic for day, y in label.iterrows()})
        ics[name] = ic
        found = row_of(tables, "information_coefficients", name)
        expected = [len(ic), label.size, ic.mean(), stats.ttest_1samp(ic, 0).statistic, hac_t(ic)]
        assert found[["dates", "observations", "mean_ic", "naive_t", "newey_west_t"]].tolist() == pytest.approx(
            expected
        )
        np.testing.assert_allclose(row_of(tables, "ic_by_month", name)["mean_ic"], ic.resample("MS").mean(), atol=1e-12)
    third = (scores["slow"].rank(axis=1).loc[label.index] - 1) // 2
    by_third = label.stack().groupby(third.stack()).mean()
    np.testing.assert_allclose(row_of(tables, "quantile_returns", "slow")["mean_label"], by_third)
    pair = row_of(tables, "model_comparisons", "slow")
    gap = ics["slow"] - ics["tied"]
    assert pair[["difference", "newey_west_t"]].tolist() == pytest.approx([gap.mean(), hac_t(gap)])
    for row, series in ((pair, gap), (row_of(tables, "information_coefficients", "slow"), ics["slow"])):
        weights = np.array([1, 2, 2, 2, 2, 1])
        variance = weights @ sm.tsa.acovf(series, nlag=5) / (len(series) - weights.sum())
        corrected = min(series.mean() / variance**0.5, hac_t(series), key=abs)
        assert row["overlap_corrected_t"] == pytest.approx(corrected)
        assert row["two_sided_p"] == pytest.approx(2 * stats.t.sf(abs(corrected), len(series) / 9.5))
    assert pair["observations"] == pair["other_observations"] == label.size


def test_classification_tables_match_scikit_learn(tables):
    up = (CLOSE.shift(-1) > CLOSE)["2016":][:-1]
    stated = (0.03 + 0.9 * CLOSE.pct_change(5).rank(axis=1, pct=True)).loc[up.index]
    y = up.to_numpy().ravel()
    p = stated.to_numpy().ravel()
    hits = (stated >= 0.5) == up
    observed, predicted = calibration_curve(y, p, n_bins=10)
    expected = {
        "accuracy": metrics.accuracy_score(y, p >= 0.5),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, p >= 0.5),
        "auc": metrics.roc_auc_score(y, p),
        "brier": metrics.brier_score_loss(y, p),
        "log_loss": metrics.log_loss(y, p),
        "calibration_error": np.abs(observed - predicted).mean(),
        "pooled_binomial_p": stats.binomtest(hits.to_numpy().sum(), len(y), alternative="greater").pvalue,
        "date_clustered_p": stats.t.sf(hac_t(hits.mean(axis=1) - 0.5), 1.5 * len(up) / 6),
    }
    assert row_of(tables, "classification_metrics", "odds")[list(expected)].to_dict() == pytest.approx(expected)
    curve = row_of(tables, "reliability", "odds")
    np.testing.assert_allclose(curve[["share_up", "mean_probability"]].T, [observed, predicted])
    pair = row_of(tables, "model_comparisons", "odds").set_index("metric").loc["accuracy"]
    assert pair["newey_west_t"] == pytest.approx(hac_t(hits.mean(axis=1) - up.mean(axis=1)))


def test_with_unequal_counts_and_no_lag_the_test_is_statsmodels_clustered_one():
    rng = np.random.default_rng(0)
    p = rng.random((80, 9))
    y = (rng.random((80, 1)) + rng.random((80, 9)) > 1).astype(float)
    p[rng.random(p.shape) < 0.4] = np.nan
    seen = ~np.isnan(p)
    scores = scoring.classification(np.arange(80).astype("datetime64[D]"), p, y, 10)
    fit = sm.OLS(((p >= 0.5) == y)[seen] - 0.5, np.ones(seen.sum())).fit(
        cov_type="cluster", cov_kwds={"groups": np.nonzero(seen)[0], "use_correction": False}
    )
    assert clustered_test(([scores], "accuracy"), 0.5, 0).statistic == pytest.approx(fit.tvalues[0])


def test_a_window_with_no_finished_label_gives_blanks(tmp_path):
    strategies = {
        "ranks": judged("close", RETURN | {"sessions": 300}),
        "up": judged("1", DIRECTION | {"sessions": 300}),
    }
    strategies["again"] = strategies["ranks"]
    tables = run(tmp_path, strategies, scoring__newey_west_lags=300)
    assert tables["information_coefficients"]["mean_ic"].isna().all()
    assert tables["classification_metrics"]["accuracy"].isna().all()


def test_too_few_finished_labels_give_no_verdict(tmp_path):
    """The window has the 304 dates that 37 lags need, so the freeze accepts it. Its last 30 labels never finish."""
    strategies = {"ranks": judged("close", RETURN | {"sessions": 30})}
    claim = {"family": "f", "panel": "main", "subject": "ranks", "against": 0, "metric": "ic", "side": "greater"}
    tests = {"families": {"f": {"level": 0.05, "method": "holm"}}, "hypotheses": {"h": claim | {"test": "newey_west"}}}
    hypotheses = run(tmp_path, strategies, scoring__newey_west_lags=37, **tests)["hypotheses"]
    assert hypotheses["verdict"].tolist() == ["inconclusive"]
    assert hypotheses["standard_error"].isna().all()


@pytest.mark.parametrize(
    ("calls", "correct", "chance"),
    [
        (40_169, 20_327, 0.007869158),
        (40_169, 20_250, 0.049827218),
        (40_169, 20_241, 0.059768548),
        (40_169, 20_005, 0.787656066),
        (47_805, 24_015, 0.152799902),
    ],
)
def test_the_binomial_known_answers(calls, correct, chance):
    assert round(binomial(correct, calls, 0.5).greater, 9) == chance


@pytest.mark.long
def test_on_correlated_noise_the_clustered_test_keeps_its_level_and_the_pooled_binomial_does_not():
    symbols = [f"S{n:02}" for n in range(15)]
    draws = 1000
    rng = np.random.default_rng(0)
    strategy = judged("where(change(close, 1) > 0, 0.65, 0.35)", DIRECTION)
    first = pipeline_of(
        protocol_of({"sign": strategy}, panels__main__symbols=symbols), pd.DataFrame(1.0, CLOSE.index, symbols)
    )
    rejected = np.zeros(2)
    for _ in range(draws):
        steps = 0.01 * (rng.normal(size=(len(CLOSE), 1)) + rng.normal(size=(len(CLOSE), len(symbols))))
        panel = with_fields(first.panel, close=np.exp(steps.cumsum(axis=0)))
        scores = next(Backtest(first.plan, panel, first.code).decide("sign", fit_here)).scores
        pooled = binomial(round(scores.total("correct")), round(scores.total("names")), 0.5)
        rejected += np.array([clustered_test(([scores], "accuracy"), 0.5, 5).greater, pooled.greater]) <= 0.05
    clustered, pooled = rejected / draws
    assert 0.03 < clustered < 0.07 and pooled > 0.12, (clustered, pooled)
