"""Hypotheses about alphas, slopes and windows, against statsmodels."""

import math

import pandas as pd
import pytest

from support.regressing import STRATEGIES, claim, cross_sections, hac, with_claims
from support.sorting import run_sorts, stocks, stored

pytestmark = pytest.mark.xdist_group("contrasts")
EARLY = slice("2001-01", "2002-12")
LATE = slice("2003-01", None)
CHANGE = {"window": "late", "against_window": "early"}
MARKET = stocks(60, exits=True)
CLAIMS = {
    "alpha": claim("alpha"),
    "alpha_resampled": claim("alpha", "bootstrap"),
    "above_a_number": claim("alpha", against=0.03),
    "above_cash": claim("alpha", against="cash"),
    "above_momentum": claim("alpha", against="momentum"),
    "above_the_market": claim("alpha", against="buy_and_hold"),
    "late_alpha": claim("alpha", window="late"),
    "change_in_alpha": claim("alpha", against=0.01, **CHANGE),
    "slope": claim("slope"),
    "slope_resampled": claim("slope", "bootstrap", term="log(firms.size)"),
    "change_in_slope": claim("slope", "bootstrap", **CHANGE),
    "early_sharpe": claim("sharpe", "bootstrap", window="early"),
    "change_in_return": claim("return", "bootstrap", against="cash", **CHANGE),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_sorts(tmp_path_factory.mktemp("claims"), MARKET, STRATEGIES, **with_claims(CLAIMS))


@pytest.fixture(scope="module")
def found(results):
    return results.tables["hypotheses"].set_index("hypothesis")


def excess(results, strategy="scores"):
    net = stored(results, "accounts", f"{strategy}.deterministic.baseline")["net_return"]
    return net - MARKET.others["RF"].pct_change()[net.index]


def alpha_of(returns):
    fit = hac(returns, MARKET.others[["VAL", "MKT"]].pct_change().loc[returns.index])
    return pytest.approx([12 * fit.params[0], 12 * fit.bse[0]], rel=1e-9)


def figures(found, name):
    return found.loc[name, ["estimate", "standard_error"]].tolist()


def test_an_alpha_and_its_standard_error_are_those_of_statsmodels(results, found):
    returns = excess(results)
    assert figures(found, "alpha") == alpha_of(returns)
    assert figures(found, "above_cash") == alpha_of(returns)
    assert figures(found, "above_a_number") == alpha_of(returns - 0.03 / 12)
    assert figures(found, "above_momentum") == alpha_of(returns - excess(results, "momentum"))
    assert figures(found, "above_the_market") == alpha_of(returns - excess(results, "buy_and_hold"))
    assert figures(found, "late_alpha") == alpha_of(returns[LATE])
    assert found["estimate"]["alpha_resampled"] == found["estimate"]["alpha"]


def test_two_windows_are_compared_as_one_regression_with_every_term_interacted(results, found):
    returns = excess(results)
    factors = MARKET.others[["VAL", "MKT"]].pct_change().loc[returns.index]
    is_late = pd.Series(returns.index >= "2003-01", returns.index, float)
    fit = hac(returns, pd.concat([is_late, factors, factors.mul(is_late, axis=0)], axis=1))
    assert figures(found, "change_in_alpha") == pytest.approx([12 * fit.params[1] - 0.01, 12 * fit.bse[1]], rel=1e-9)


def test_a_slope_is_the_mean_of_the_cross_sections(found):
    slopes = pd.DataFrame({month: fit.params for month, fit in cross_sections(MARKET).items()}).T
    mean = hac(slopes[1])
    assert figures(found, "slope") == pytest.approx([mean.params[0], mean.bse[0]], rel=1e-9)
    assert found["estimate"]["slope_resampled"] == pytest.approx(slopes[2].mean(), rel=1e-9)
    assert found["estimate"]["change_in_slope"] == pytest.approx(slopes[1][LATE].mean() - slopes[1][EARLY].mean())


def test_returns_and_sharpe_ratios_are_taken_on_their_windows(results, found):
    returns = excess(results)
    assert found["estimate"]["early_sharpe"] == pytest.approx(
        math.sqrt(12) * returns[EARLY].mean() / returns[EARLY].std()
    )
    assert found["estimate"]["change_in_return"] == pytest.approx(12 * (returns[LATE].mean() - returns[EARLY].mean()))


def test_every_claim_is_tested_and_says_what_it_is_about(results, found):
    assert found["standard_error"].gt(0).all()
    assert found["causality"]["slope"] == "enforced, given the declared availability"
    page = (results.path / "data/report.html").read_text()
    assert "alpha of scores under two in the window “late”, less the same in “early”, differs from 1%" in page
    assert "mean slope of fm on log(firms.size) differs from zero" in page


def test_a_max_t_family_may_mix_windows_and_metrics(tmp_path, found):
    claims = {name: each for name, each in CLAIMS.items() if each["test"] == "bootstrap"}
    results = run_sorts(tmp_path, MARKET, STRATEGIES, **with_claims(claims, "max_t"))
    joint = results.tables["hypotheses"].set_index("hypothesis")
    assert joint["p_value"].tolist() == found["p_value"][joint.index].tolist()
    assert (joint["adjusted_p"] >= joint["p_value"]).all()
    assert ((joint["lower"] < joint["estimate"]) & (joint["estimate"] < joint["upper"])).all()
