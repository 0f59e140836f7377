"""Carries out one panel's registered tests."""

import math
from functools import cache

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.series import column_of, seeds_of
from prereg.marketdata.bars import Floats
from prereg.protocol.design import label_overlap, panel_share
from prereg.protocol.ledger.events import Finding, Headline
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD, CASH, UNFILTERED, Control, Hypothesis, Metric, split_series
from prereg.stats import families, significance
from prereg.stats.predictions import UNFILTERED_WIN_RATE, Scores, clustered_test
from prereg.stats.significance import TestResult

EXCLUDED = "not tested: a frozen rule excluded its panel or a strategy"
_UNDEFINED = "not tested: the statistic is undefined, or has no variance"
_DEPENDENT = "this test takes calls to be independent; these share sessions, so it rejects too often"


def findings(analysis: Analysis) -> dict[str, Finding]:
    """What the panel says about each of its hypotheses."""
    protocol, digests = analysis.protocol, analysis.run.plan.design_digests
    hypotheses = protocol.hypotheses_on(analysis.run.name)
    present = {*analysis.run.strategies, BUY_AND_HOLD, CASH, UNFILTERED}
    testable = {
        name: h
        for name, h in hypotheses.items()
        if all(split_series(series)[0] in present for series in (h.subject, h.against) if isinstance(series, str))
    }

    @cache
    def together(family: str) -> dict[str, families.Simultaneous]:
        members = {name: h for name, h in testable.items() if h.family == family}
        level = protocol.families[family].level * panel_share(protocol, next(iter(members.values())))
        return dict(zip(members, _max_t(analysis, list(members.values()), level), strict=True))

    found = {}
    for name, hypothesis in hypotheses.items():
        if name not in testable:
            found[name] = _finding(digests[name], math.nan, math.nan, (1.0, 1.0), None, EXCLUDED)
        elif hypothesis.test == "bootstrap":
            family = protocol.families[hypothesis.family]
            (alone,) = _max_t(analysis, [hypothesis], family.level)
            joint = together(hypothesis.family)[name] if family.method == "max_t" else None
            estimate, p_values = _contrast(analysis, hypothesis)[0], (alone.p_value, alone.p_opposite)
            found[name] = _finding(digests[name], estimate, alone.standard_error, p_values, joint)
        else:
            tails = _tails(analysis, hypothesis)
            p_values, note = tails.p_values(hypothesis.side), _caveat(protocol, hypothesis, tails)
            found[name] = _finding(digests[name], tails.estimate, tails.standard_error, p_values, None, note)
    return found


def headlines(analysis: Analysis) -> dict[str, Headline]:
    """Each strategy's baseline figures, for the ledger."""
    return {
        name: Headline(
            **{outcome: defined(analysis.mean_over_seeds(name, BASELINE, outcome)) for outcome in Headline.model_fields}
        )
        for name in analysis.run.strategies
    }


def defined(value: float) -> float | None:
    """A number for JSON, which has no NaN or infinity."""
    return float(value) if math.isfinite(value) else None


def _finding(
    digest: str,
    estimate: float,
    error: float,
    p_values: tuple[float, float],
    joint: families.Simultaneous | None,
    note: str = "",
) -> Finding:
    return Finding(
        design_sha256=digest,
        estimate=defined(estimate),
        standard_error=defined(error),
        p_value=p_values[0],
        p_opposite=p_values[1],
        max_t_p_value=joint.p_value if joint else None,
        max_t_p_opposite=joint.p_opposite if joint else None,
        lower=defined(joint.lower) if joint else None,
        upper=defined(joint.upper) if joint else None,
        note=note or (_UNDEFINED if math.isnan(error) else ""),
    )


def _caveat(protocol: Protocol, hypothesis: Hypothesis, tails: TestResult) -> str:
    if hypothesis.test not in ("binomial", "kupiec", "t", "random_selection") or math.isnan(tails.standard_error):
        return ""
    overlap = label_overlap(protocol, split_series(hypothesis.subject)[0])
    return _DEPENDENT if overlap or len(protocol.panels[hypothesis.panel].symbols) > 1 else ""


def _contrast(analysis: Analysis, hypothesis: Hypothesis) -> tuple[float, Floats]:
    block = analysis.protocol.uncertainty.block_sessions
    value, draws = analysis.resampled(*split_series(hypothesis.subject), hypothesis.metric, block)
    if isinstance(hypothesis.against, str):
        other, other_draws = analysis.resampled(*split_series(hypothesis.against), hypothesis.metric, block)
        return value - other, draws - other_draws
    return value - (hypothesis.against or 0), draws - (hypothesis.against or 0)


def _max_t(analysis: Analysis, hypotheses: list[Hypothesis], level: float) -> list[families.Simultaneous]:
    estimates, draws = zip(*(_contrast(analysis, hypothesis) for hypothesis in hypotheses), strict=True)
    sides, block = [hypothesis.side for hypothesis in hypotheses], analysis.protocol.uncertainty.block_sessions
    return families.max_t(np.array(estimates), np.array(draws), sides, level, analysis.sessions, block)


def scores_of(analysis: Analysis, strategy: str) -> list[Scores]:
    """A strategy's per-date statistics, for each seed."""
    return [analysis.series.scores[strategy, seed] for seed in seeds_of(analysis.protocol, strategy)]


def rerun_values(
    analysis: Analysis, control: Control, subject: str, against: object, metric: Metric
) -> tuple[float, Floats]:
    """A statistic, or a difference of two, as observed and in each rerun."""
    terms = [(*split_series(series), metric) for series in (subject, against) if isinstance(series, str)]
    observed = [analysis.series.statistic(analysis.protocol, term) for term in terms]
    draws = [analysis.series.reruns[control][column_of(term)] for term in terms]
    return (observed[0] - observed[1], draws[0] - draws[1]) if len(terms) == 2 else (observed[0], draws[0])


def _tails(analysis: Analysis, hypothesis: Hypothesis) -> TestResult:
    test, metric, against = hypothesis.test, hypothesis.metric, hypothesis.against
    if test in ("no_signal_null", "shuffled_labels"):
        return significance.against_draws(*rerun_values(analysis, test, hypothesis.subject, against, metric))
    strategy = split_series(hypothesis.subject)[0]
    seeds, scoring = scores_of(analysis, strategy), analysis.protocol.scoring
    assert scoring is not None
    if test == "newey_west":
        other: tuple[list[Scores], str] | float = (seeds, UNFILTERED_WIN_RATE)
        overlap = label_overlap(analysis.protocol, strategy)
        if not isinstance(against, str):
            other = against or 0.0
        elif against != UNFILTERED:
            other = scores_of(analysis, split_series(against)[0]), metric
        return clustered_test((seeds, metric), other, scoring.newey_west_lags, overlap)
    number = against if isinstance(against, float | int) else seeds[0].ratio(UNFILTERED_WIN_RATE)[0] if against else 0.0
    return single_series_test(analysis, (strategy, seeds_of(analysis.protocol, strategy)[0]), test, metric, number)


def single_series_test(
    analysis: Analysis, key: tuple[str, str], test: str, metric: Metric, against: float
) -> TestResult:
    """A test that counts one seed's calls or trades."""
    scores = analysis.series.scores[key]
    if test == "t":
        return scores.trade_t_test(against)
    if test in ("binomial", "kupiec"):
        hits, calls = ("correct", "names") if metric == "accuracy" else ("taken_wins", "taken")
        exact = significance.binomial if test == "binomial" else significance.kupiec
        return exact(round(scores.total(hits)), round(scores.total(calls)), against)
    return significance.against_draws(scores.metric("trade_sharpe"), analysis.series.selections[key][test])
