"""Every test that a protocol can name has rules and a calculation, and a hypothesis can be tested by itself."""

import math
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest

from prereg.analysis.tests.findings import Tester, findings
from prereg.analysis.tests.registry import TESTS
from prereg.protocol.spec import tests as spec

from support.inference import claim, expression, free_protocol, meta_protocol, meta_strategy, plan_of

RETURNS = {"first": 0.08, "second": 0.05}


class ReturnsOnly:
    """Stands in for an `Analysis` that knows each strategy's return and its draws, and has no daily series."""

    sessions = 500

    def __init__(self, deviations, strategies=tuple(RETURNS)):
        document = free_protocol(
            strategies={name: expression("1 / 3") for name in RETURNS},
            families={"f": {"level": 0.05, "method": "max_t"}},
            hypotheses={"above": claim("first", 0.01), "apart": claim("first", "second")},
        )
        plan = plan_of(document)
        self.protocol = plan.protocol
        self.run = SimpleNamespace(name="main", plan=plan, strategies=strategies)
        self.deviations = deviations
        self.asked_for = []

    def is_ruined(self, strategy, variant):
        return False

    def resampled(self, strategy, variant, metric, block_sessions):
        self.asked_for.append(strategy)
        return RETURNS[strategy], RETURNS[strategy] + self.deviations[strategy]


@pytest.fixture
def noise():
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.02, 199) for name in RETURNS}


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


def test_a_hypothesis_tested_alone_has_the_finding_that_it_has_among_the_others(noise):
    together = findings(ReturnsOnly(noise))
    for name, finding in together.items():
        assert Tester(ReturnsOnly(noise)).finding(name) == finding
    assert together["apart"].max_t_p_value > together["apart"].p_value


def test_a_familys_joint_test_is_made_once(noise):
    analysis = ReturnsOnly(noise)
    tester = Tester(analysis)
    tester.finding("apart")
    analysis.asked_for.clear()
    tester.finding("above")
    assert "second" not in analysis.asked_for


@pytest.mark.filterwarnings("error")
def test_the_bootstrap_gives_its_estimate_without_any_draws():
    found = findings(ReturnsOnly(dict.fromkeys(RETURNS, np.full(1, math.nan))))
    assert found["above"].estimate == pytest.approx(0.07)
    assert found["apart"].estimate == pytest.approx(0.03)
    assert {(finding.standard_error, finding.p_value) for finding in found.values()} == {(None, 1)}


def test_a_hypothesis_about_an_excluded_strategy_is_not_tested(noise):
    found = findings(ReturnsOnly(noise, strategies=["first"]))
    assert found["apart"].estimate is None
    assert "excluded" in found["apart"].note
    assert found["above"].max_t_p_value == found["above"].p_value
