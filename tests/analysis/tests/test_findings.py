"""Every test that a protocol can name has rules and a calculation, and a hypothesis can be tested by itself."""

from dataclasses import replace
from types import SimpleNamespace
from typing import get_args
from unittest.mock import Mock

import numpy as np
import pytest

from prereg.analysis.panel import Analysis
from prereg.analysis.tests.findings import Tester, findings
from prereg.analysis.tests.registry import TESTS
from prereg.engines.accounts import Accounts
from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec import tests as spec
from prereg.stats.metrics import outcomes

from support.inference import (
    analysed,
    claim,
    expression,
    fair_bars,
    free_protocol,
    meta_protocol,
    meta_strategy,
    plan_of,
    ruled,
)

RETURNS = {"first": 0.08, "second": 0.05}


def analysis_of(strategies=tuple(RETURNS), sessions=500, method="max_t", hypotheses=None):
    """An analysis of two accounts whose annual returns are `RETURNS`, with standard errors of about 0.02."""
    plan = plan_of(
        free_protocol(
            strategies={name: expression("1 / 3") for name in RETURNS},
            uncertainty__draws=399,
            families={"f": {"level": 0.05, "method": method}},
            hypotheses=hypotheses or {"above": claim("first", 0.01), "apart": claim("first", "second")},
        )
    )
    rng = np.random.default_rng(0)
    accounts = {}
    for name, annual_return in RETURNS.items():
        noise = rng.normal(0, 0.0018, sessions)
        returns = noise - noise.mean() + annual_return / 252
        accounts[name, "deterministic", "baseline"] = replace(Accounts.zeros(sessions), net_return=returns)
    series = SimpleNamespace(accounts=accounts, dates=np.arange(sessions), cash_returns=np.zeros(sessions))
    run = SimpleNamespace(name="main", plan=plan, protocol=plan.protocol, strategies=strategies, regressions=[])
    analysis = Analysis(run, SimpleNamespace(buy_and_hold=None), {}, series)
    analysis.metrics = {key: outcomes(each.net_return, series.cash_returns, 252) for key, each in accounts.items()}
    return analysis


def test_every_name_has_rules_and_a_calculation():
    assert set(get_args(spec.Test)) == set(spec.TEST_RULES) == set(TESTS)
    for name, rules in spec.TEST_RULES.items():
        assert rules.allows_max_t == (TESTS[name].run_jointly is not None)


def test_the_number_of_draws_comes_from_the_tests_own_section():
    null = {"strategies": ["events"], "draws": 39, "seed": 0, "block_sessions": 1}
    protocol = plan_of(meta_protocol({"events": meta_strategy()}, no_signal_null=null)).protocol
    expected = {"bootstrap": 200, "random_selection": 199, "shifted_selection": 199, "no_signal_null": 39}
    expected |= dict.fromkeys(["shuffled_labels", "binomial", "newey_west", "no such test"])
    assert {name: spec.draws_of(name, protocol) for name in expected} == expected


def test_a_hypothesis_tested_alone_has_the_finding_that_it_has_among_the_others():
    together = findings(analysis_of())
    for name, finding in together.items():
        assert Tester(analysis_of()).finding(name) == finding
    assert together["above"].max_t_p_value >= together["above"].p_value
    assert together["apart"].max_t_p_value == together["apart"].p_value


def test_a_familys_joint_test_is_made_once():
    analysis = analysis_of()
    tester = Tester(analysis)
    tester.finding("apart")
    analysis.statistic = Mock(wraps=analysis.statistic)
    tester.finding("above")
    assert {call.args[0] for call in analysis.statistic.call_args_list} == {"first"}


@pytest.mark.filterwarnings("error")
def test_the_bootstrap_gives_its_estimate_without_any_series():
    whole = analysis_of()
    tester = Tester(Analysis.without_series(whole.run, None, {}, whole.metrics))
    assert tester.estimate("above") == pytest.approx(0.07)
    assert tester.estimate("apart") == pytest.approx(0.03)


def test_a_hypothesis_about_an_excluded_strategy_is_not_tested():
    found = findings(analysis_of(strategies=["first"]))
    assert found["apart"].estimate is None
    assert "excluded" in found["apart"].note
    assert found["above"].max_t_p_value == found["above"].p_value


@pytest.mark.parametrize("method", ["max_t", "holm"])
def test_an_effect_that_is_shown_to_fall_short_of_its_margin_is_negligible(method):
    hypotheses = {
        "small": claim("first", 0.07) | {"margin": 0.1},
        "unclear": claim("first", 0.07) | {"margin": 0.02},
        "no_margin": claim("first", 0.07),
        "small_fall": claim("first", 0.09, side="less") | {"margin": 0.1},
        "small_either_way": claim("first", 0.07, side="two_sided") | {"margin": 0.1},
        "unclear_one_way": claim("first", 0.11, side="two_sided") | {"margin": 0.04},
        "real": claim("first", 0) | {"margin": 0.5},
    }
    analysis = analysis_of(method=method, hypotheses=hypotheses)
    expected = {name: "negligible" if name.startswith("small") else "inconclusive" for name in hypotheses}
    assert ruled(analysis.run.plan, findings(analysis)) == expected | {"real": "supported"}


def test_a_margin_is_refused_for_a_test_that_cannot_use_it():
    hypotheses = {"h": claim("events", None, "trade_sharpe", "shifted_selection") | {"margin": 0.1}}
    families = {"f": {"level": 0.05, "method": "holm"}}
    with pytest.raises(ProtocolError, match="margin: the shifted selection test cannot use one"):
        plan_of(meta_protocol({"events": meta_strategy()}, families=families, hypotheses=hypotheses))


def test_the_note_says_when_a_sample_is_short_or_rests_on_a_few_blocks():
    assert findings(analysis_of())["above"].note == ""
    assert "missing from 8% of such samples" in findings(analysis_of(sessions=252))["above"].note

    analysis = analysis_of()
    returns = analysis.series.accounts["first", "deterministic", "baseline"].net_return
    returns[100] += 0.1
    assert "rests on a few blocks" in findings(analysis)["above"].note

    analysis = analysis_of()
    returns = analysis.series.accounts["first", "deterministic", "baseline"].net_return
    returns[10:] = 0
    found = findings(analysis)["above"]
    assert found.note.startswith("not tested: the result rests on so few blocks")
    assert found.p_value == found.p_opposite == found.max_t_p_value == 1


@pytest.mark.parametrize(("lags", "is_tested"), [(1, True), (3, False)])
def test_newey_west_needs_eight_spans_of_its_lags(lags, is_tested):
    label = {"kind": "return", "entry": "signal_close", "sessions": 1, "demean": False}
    ranked = expression("change(close, 20)", {"kind": "top", "count": 1, "above": None}, label=label, sample="schedule")
    plan = plan_of(
        free_protocol(
            strategies={"monthly": ranked},
            scoring={"newey_west_lags": lags, "minimum_names": 3, "quantiles": 2},
            families={"f": {"level": 0.05, "method": "holm"}},
            hypotheses={"ranks": claim("monthly", 0, "ic", "newey_west")},
        )
    )
    finding = findings(analysed(plan, "main", fair_bars(plan, "main", np.random.default_rng(0))))["ranks"]
    assert (finding.standard_error is not None) == is_tested
    assert finding.note.startswith("not tested: its lags need 32 dates") != is_tested
