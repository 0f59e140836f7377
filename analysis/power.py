"""How precisely one simulated market would measure each hypothesis, and each switch's effect."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator

import numpy as np
import scipy

from prereg.analysis.notes import Precision
from prereg.analysis.panel import Analysis
from prereg.analysis.sequential_power import equivalent_estimate
from prereg.analysis.tests.contrasts import resampler, sessions_of
from prereg.analysis.tests.findings import Tester
from prereg.analysis.tests.over_grid import GridClaims, quantifier_of
from prereg.analysis.tests.registry import TESTS
from prereg.protocol.design import family_of
from prereg.protocol.ledger.events import Finding
from prereg.protocol.roles import is_for_comparison
from prereg.protocol.spec.inference import ACCOUNT_METRICS, Hypothesis, Side
from prereg.protocol.spec.tests import TEST_RULES
from prereg.stats import families
from prereg.stats.grid_tests import Quantifier, effects_needed
from prereg.stats.significance import DIRECTIONS, TestResult, effective_degrees_of_freedom
from prereg.stats.studentised import Observed

CONTRAST_LEVEL = 0.05
_STEPS_IN_STANDARD_ERROR = 100
_MOST_STEPS = 2**16


def precisions(analysis: Analysis) -> Iterator[Precision]:
    """Yield the precision of each hypothesis, and then of each contrast. A test whose null was not drawn has none."""
    tester = Tester(analysis)
    for name, hypothesis in tester.hypotheses.items():
        control = TEST_RULES[hypothesis.test].control
        if control and control not in analysis.series.reruns:
            yield _precision("hypothesis", name, hypothesis.metric, math.nan, math.nan)
            continue
        quantifier = quantifier_of(hypothesis)
        if quantifier and hypothesis.subject in analysis.grids:
            yield _of_count(analysis, name, hypothesis, quantifier)
            continue
        if hypothesis.test == "sequential" and not tester.is_excluded(hypothesis):
            yield _precision("hypothesis", name, hypothesis.metric, *equivalent_estimate(analysis, hypothesis))
            continue
        finding = tester.finding(name)
        threshold = _threshold(analysis, hypothesis, finding)
        yield _precision("hypothesis", name, hypothesis.metric, finding.standard_error or math.nan, threshold)
    yield from _of_contrasts(analysis)


def _of_count(analysis: Analysis, name: str, hypothesis: Hypothesis, quantifier: Quantifier) -> Precision:
    """Return the precision of one estimate that would have the power of a claim about a count of specifications."""
    protocol = analysis.protocol
    sessions = sessions_of(analysis, [hypothesis])
    level = protocol.families[hypothesis.family].level / len(family_of(protocol, hypothesis))
    claims = GridClaims(analysis, hypothesis, sessions)
    effects = effects_needed(claims, quantifier, resampler(analysis, sessions), level)
    threshold, a_deviation_higher = np.quantile(effects, [0.5, scipy.special.ndtr(1)], method="higher").tolist()
    return _precision("hypothesis", name, hypothesis.metric, a_deviation_higher - threshold, threshold)


def _precision(kind: str, name: str, metric: str, standard_error: float, threshold: float) -> Precision:
    return Precision(
        kind=kind,
        name=name,
        metric=metric,
        standard_error=float(standard_error) if math.isfinite(standard_error) else None,
        threshold=float(threshold) if math.isfinite(threshold) else None,
    )


def _threshold(analysis: Analysis, hypothesis: Hypothesis, finding: Finding) -> float:
    """Return how far from zero an estimate must lie to be supported, when no other member of its family is."""
    protocol = analysis.protocol
    if is_for_comparison(protocol, hypothesis):
        return math.inf
    bound = finding.upper if hypothesis.side == "less" else finding.lower
    if bound is not None and finding.estimate is not None:
        return abs(finding.estimate - bound)
    # With no simultaneous interval to read it from, use Holm's first step: the level shared among the whole family.
    level = protocol.families[hypothesis.family].level / len(family_of(protocol, hypothesis))
    if finding.standard_error is None:
        return math.nan
    test = TESTS[hypothesis.test].run(analysis, hypothesis).test
    if test is not None:
        return _distance_to_reject(test, hypothesis.side, level)
    return families.margin(finding.standard_error, level, hypothesis.side)


def _distance_to_reject(test: Callable[[float], TestResult], side: Side, level: float) -> float:
    """Return how far short of the estimate a value must fall for the test to reject it, with all its allowances."""
    observed = test(0.0)
    step = DIRECTIONS[side][0] * observed.standard_error / _STEPS_IN_STANDARD_ERROR

    def rejects(steps: int) -> bool:
        return test(observed.estimate - steps * step).p_values(side).claim <= level

    steps = bisect_left(range(_MOST_STEPS), True, key=rejects)
    return steps * abs(step) if steps < _MOST_STEPS else math.inf


def _of_contrasts(analysis: Analysis) -> Iterator[Precision]:
    block = analysis.protocol.uncertainty.block_sessions
    degrees_of_freedom = effective_degrees_of_freedom(analysis.sessions, block)
    for strategy in analysis.run.strategies:
        for variant in analysis.protocol.variants[1:]:  # The first is the baseline.
            switch, added, subtracted = variant.contrast
            for metric in ACCOUNT_METRICS:
                reference = analysis.statistic(strategy, subtracted, metric)
                difference = analysis.statistic(strategy, added, metric).minus(reference)
                standard_error = Observed.of(difference, block).standard_error
                threshold = families.margin(standard_error, CONTRAST_LEVEL, "two_sided", degrees_of_freedom)
                yield _precision("contrast", f"{strategy}: {switch}", metric, standard_error, threshold)
