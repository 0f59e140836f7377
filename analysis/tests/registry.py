"""How each hypothesis test is computed. `TESTS`, at the end, gives every test's function and method version.

Each hypothesis has already been validated against its test's rules in `protocol/spec/tests.py`. Its `against` says
what the subject is compared with: another strategy's name, a number, or `unfiltered` (the win rate of every event,
traded or not). The tests of counts and of trades require one. For the other tests it may be None, which means zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tests import inputs
from prereg.protocol.design import label_overlap
from prereg.protocol.spec.inference import UNFILTERED, Hypothesis, Side, split_series
from prereg.protocol.spec.tests import TEST_RULES, Test
from prereg.stats import families, significance
from prereg.stats.families import Simultaneous
from prereg.stats.predictions import UNFILTERED_WIN_RATE, Scores, SeedsAndMetric, clustered_test
from prereg.stats.significance import TestResult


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

    @classmethod
    def of(cls, result: TestResult, side: Side) -> Self:
        """Read a test's two tails as evidence for and against a claim on one side."""
        p_values = result.p_values(side)
        return cls(result.estimate, result.standard_error, p_values.claim, p_values.opposite)


@dataclass(frozen=True)
class Method:
    """One test's calculation."""

    version: int
    """Raise it whenever a change alters the test's findings. The ledger records it."""
    run: Callable[[Analysis, Hypothesis], Outcome]
    run_jointly: Callable[[Analysis, Sequence[Hypothesis], float], list[Simultaneous]] | None = None
    """Tests a `max_t` family's hypotheses together, at the given level. Needed if the test's rules allow `max_t`."""


def _bootstrap(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Test a contrast of returns or Sharpe ratios, as a max-t family with one member."""
    level = analysis.protocol.families[hypothesis.family].level
    (alone,) = _bootstrap_jointly(analysis, [hypothesis], level)
    estimate = inputs.bootstrapped_contrast(analysis, hypothesis).observed
    return Outcome(estimate, alone.standard_error, alone.p_value, alone.p_opposite)


def _bootstrap_jointly(analysis: Analysis, hypotheses: Sequence[Hypothesis], level: float) -> list[Simultaneous]:
    """Test several contrasts on the same bootstrap draws, holding the chance of any false claim to `level`."""
    contrasts = [inputs.bootstrapped_contrast(analysis, hypothesis) for hypothesis in hypotheses]
    return families.max_t(
        estimates=np.array([contrast.observed for contrast in contrasts]),
        draws=np.array([contrast.draws for contrast in contrasts]),
        sides=[hypothesis.side for hypothesis in hypotheses],
        level=level,
        sessions=analysis.sessions,
        block_sessions=analysis.protocol.uncertainty.block_sessions,
    )


def _newey_west(analysis: Analysis, hypothesis: Hypothesis) -> Outcome:
    """Test a prediction metric with each date as one observation, allowing for labels that overlap."""
    protocol = analysis.protocol
    assert protocol.scoring is not None
    strategy = split_series(hypothesis.subject).strategy
    scores_by_seed = inputs.scores_of(analysis, strategy)

    reference: SeedsAndMetric | float
    if hypothesis.against == UNFILTERED:
        reference = (scores_by_seed, UNFILTERED_WIN_RATE)
    elif isinstance(hypothesis.against, str):
        other = split_series(hypothesis.against).strategy
        reference = (inputs.scores_of(analysis, other), hypothesis.metric)
    else:
        reference = hypothesis.against or 0.0

    overlap = label_overlap(protocol, strategy)
    result = clustered_test((scores_by_seed, hypothesis.metric), reference, protocol.scoring.newey_west_lags, overlap)
    return Outcome.of(result, hypothesis.side)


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


TESTS: dict[Test, Method] = {
    "bootstrap": Method(version=1, run=_bootstrap, run_jointly=_bootstrap_jointly),
    "newey_west": Method(version=1, run=_newey_west),
    "binomial": Method(version=1, run=_binomial),
    "kupiec": Method(version=1, run=_kupiec),
    "t": Method(version=1, run=_t),
    # Two tests share each function below. They differ in their draws, which `inputs.py` finds by the test's name.
    "random_selection": Method(version=1, run=_against_selections),
    "shifted_selection": Method(version=1, run=_against_selections),
    "no_signal_null": Method(version=1, run=_against_null_draws),
    "shuffled_labels": Method(version=1, run=_against_null_draws),
}
