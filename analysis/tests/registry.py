"""How each hypothesis test is computed. `TESTS`, at the end, gives every test's function and method version.

Each hypothesis has already been validated against its test's rules in `protocol/spec/tests.py`. Its `against` says
what the subject is compared with: another strategy's name, a number, or `unfiltered` (the win rate of every event,
traded or not). The tests of counts and of trades require one. For the other tests it may be None, which means zero.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from prereg.analysis import grid_resampling
from prereg.analysis.panel import Analysis
from prereg.analysis.tests import cautions, contrasts, inputs, over_grid
from prereg.analysis.tests.sequential import Blocks
from prereg.protocol.design import dates_for_lags, label_overlap, newey_west_lags
from prereg.protocol.spec.inference import REGRESSION_METRICS, UNFILTERED, Hypothesis, Side, split_series
from prereg.protocol.spec.tests import TEST_RULES, Test
from prereg.stats import grid_tests, significance
from prereg.stats.predictions import UNFILTERED_WIN_RATE, Scores
from prereg.stats.significance import TestResult
from prereg.stats.stepdown import Claim, Simultaneous, stepdown
from prereg.stats.studentised import studentise


@dataclass(frozen=True)
class Outcome:
    """What a test says of one hypothesis, before any adjustment for the size of its family."""

    estimate: float
    """The subject's metric less its reference. NaN if undefined."""
    standard_error: float
    """NaN if the test could not be made. Both p-values are then 1."""
    p_value: float
    p_opposite: float
    """The p-value of the opposite claim."""
    p_margin: float = 1.0
    """The p-value of the claim that the effect is smaller than the hypothesis's margin, if it has one."""
    note: str = ""
    """Any reason to take the result with care."""
    test: Callable[[float], TestResult] | None = None
    """Tests that the true effect is the given value, if the method can."""

    @classmethod
    def of(cls, result: TestResult, side: Side) -> Self:
        """Read a test's two tails as evidence for and against a claim on one side."""
        p_values = result.p_values(side)
        return cls(result.estimate, result.standard_error, p_values.claim, p_values.opposite)

    @classmethod
    def with_margin(cls, test: Callable[[float], TestResult], hypothesis: Hypothesis) -> Self:
        """Test a hypothesis and any margin, given the test that its true effect is some value."""
        outcome = replace(cls.of(test(0.0), hypothesis.side), test=test)
        if hypothesis.margin is None:
            return outcome
        return replace(outcome, p_margin=significance.p_within_margin(test, hypothesis.side, hypothesis.margin))


@dataclass(frozen=True)
class Method:
    """One test's calculation."""

    version: int
    """Raise it whenever a change alters the test's findings. The ledger records it."""
    run: Callable[[Analysis, Hypothesis], Outcome]
    run_jointly: Callable[[Analysis, Sequence[Hypothesis], float], list[Simultaneous]] | None = None
    """Tests a `max_t` family's hypotheses together, at the given level. Needed if the test's rules allow `max_t`."""


def _bootstrap(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Test a metric of accounts, or a slope, by the studentised bootstrap."""
    if hypothesis.over_grid:
        return _over_grid(analysis, hypothesis)
    estimate = contrasts.estimate(analysis, hypothesis)
    if not analysis.has_series:
        return Outcome.of(TestResult(estimate), hypothesis.side)
    sessions = contrasts.sessions_of(analysis, [hypothesis])
    statistic = contrasts.contrast(analysis, hypothesis, sessions)
    (resampled,) = studentise([statistic], contrasts.resampler(analysis, sessions))
    outcome = Outcome.with_margin(resampled.test, hypothesis)
    note = cautions.of_bootstrap(resampled, contrasts.fewest_dates(analysis, hypothesis))
    return replace(outcome, estimate=estimate, note=note)


def _over_grid(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Test a claim about all the specifications of the subject's grid."""
    sessions = contrasts.sessions_of(analysis, [hypothesis])
    resampler = contrasts.resampler(analysis, sessions)
    dates = contrasts.fewest_dates(analysis, hypothesis)
    quantifier = over_grid.quantifier_of(hypothesis)
    if quantifier is None:
        (resampled,) = studentise([over_grid.contrast(analysis, hypothesis, sessions)], resampler)
        note = over_grid.note_on_average(analysis, hypothesis) or cautions.of_bootstrap(resampled, dates)
        return replace(Outcome.with_margin(resampled.test, hypothesis), note=note)
    family = grid_resampling.resampled(analysis, split_series(hypothesis.subject).strategy).families[hypothesis]
    result = grid_tests.over_grid(family, quantifier, hypothesis.side)
    caution = cautions.of_sample(TestResult(result.estimate, result.standard_error), dates)
    note = "; ".join(filter(None, [over_grid.note_on_count(result, family.size), caution]))
    return Outcome(result.estimate, result.standard_error, result.p_value, result.p_opposite, result.p_margin, note)


def _bootstrap_jointly(analysis: Analysis, hypotheses: Sequence[Hypothesis], level: float) -> list[Simultaneous]:
    """Test several contrasts on the same bootstrap draws, holding the chance of any false claim to `level`."""
    sessions = contrasts.sessions_of(analysis, hypotheses)
    claims = [Claim(over_grid.contrast(analysis, each, sessions), each.side, each.margin) for each in hypotheses]
    return stepdown(claims, contrasts.resampler(analysis, sessions), level)


def _newey_west(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Test a metric with each date as one observation, allowing for autocorrelation, overlap and skewness."""
    protocol = analysis.protocol
    lags = newey_west_lags(protocol, hypothesis)
    overlap = 0
    if hypothesis.metric not in REGRESSION_METRICS:
        overlap = label_overlap(protocol, split_series(hypothesis.subject).strategy)
    estimate, influence = contrasts.linearised(analysis, hypothesis)
    dates = contrasts.fewest_dates(analysis, hypothesis)
    needed = dates_for_lags(hypothesis, lags)
    if dates < needed:
        note = cautions.of_too_few_dates(dates, needed) if math.isfinite(estimate) else ""
        return replace(Outcome.of(TestResult(estimate), hypothesis.side), note=note)

    def test(effect: float) -> TestResult:
        return significance.newey_west(estimate - effect, influence, lags, overlap, allow_for_skewness=True)

    outcome = Outcome.with_margin(test, hypothesis)
    dates_at_risk = dates if hypothesis.metric in ("trade_return", *REGRESSION_METRICS) else None
    return replace(outcome, note=cautions.of_sample(test(0.0), dates_at_risk))


def _binomial(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Test the count of correct calls or winning trades by its exact binomial tail."""
    scores = inputs.subject_scores(analysis, hypothesis)
    result = scores.binomial_test(hypothesis.metric, _reference_value(hypothesis, scores))
    return Outcome.of(result, hypothesis.side)


def _kupiec(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Test the count of correct calls or winning trades by its likelihood ratio."""
    scores = inputs.subject_scores(analysis, hypothesis)
    result = scores.kupiec_test(hypothesis.metric, _reference_value(hypothesis, scores))
    return Outcome.of(result, hypothesis.side)


def _t(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Test the mean net return of the trades taken, by Student's t."""
    scores = inputs.subject_scores(analysis, hypothesis)
    result = scores.trade_t_test(_reference_value(hypothesis, scores))
    return Outcome.of(result, hypothesis.side)


def _reference_value(hypothesis: Hypothesis, scores: Scores) -> float:
    """Return the number in `against`, or for `unfiltered` the win rate of all events."""
    if hypothesis.against == UNFILTERED:
        return scores.ratio(UNFILTERED_WIN_RATE).value
    assert isinstance(hypothesis.against, float | int)
    return hypothesis.against


def _against_selections(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Compare the trades taken with selections of as many events that were picked with no skill."""
    observed = inputs.subject_scores(analysis, hypothesis).metric(hypothesis.metric)
    result = significance.against_draws(observed, inputs.subject_selections(analysis, hypothesis))
    return Outcome.of(result, hypothesis.side)


def _against_null_draws(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Compare a metric with what the same procedure gave when it was run again with nothing to find."""
    control = TEST_RULES[hypothesis.test].control
    assert control is not None
    statistic = inputs.rerun_values(analysis, control, hypothesis.subject, hypothesis.against, hypothesis.metric)
    result = significance.against_draws(statistic.observed, statistic.draws)
    return Outcome.of(result, hypothesis.side)


def _sequential(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Test the mean return by betting on each whole block."""
    blocks = Blocks.of(analysis, hypothesis)
    return replace(Outcome.of(blocks.test(), hypothesis.side), note=blocks.note)


TESTS: dict[Test, Method] = {
    "bootstrap": Method(version=2, run=_bootstrap, run_jointly=_bootstrap_jointly),
    "newey_west": Method(version=2, run=_newey_west),
    "binomial": Method(version=2, run=_binomial),
    "kupiec": Method(version=2, run=_kupiec),
    "t": Method(version=2, run=_t),
    # Two tests share each function below. They differ in their draws, which `inputs.py` finds by the test's name.
    "random_selection": Method(version=2, run=_against_selections),
    "shifted_selection": Method(version=1, run=_against_selections),
    "no_signal_null": Method(version=2, run=_against_null_draws),
    "shuffled_labels": Method(version=1, run=_against_null_draws),
    "sequential": Method(version=1, run=_sequential),
}
