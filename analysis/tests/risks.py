"""What a claim on volatility or expected shortfall works on, with its allowance for a crisis that the sample lacks."""

from statistics import fmean

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.protocol.design import benchmarks_of
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import (
    RISK_METRICS,
    Hypothesis,
    split_series,
)
from prereg.stats import risk
from prereg.stats.crisis import Crisis
from prereg.stats.statistic import Statistic, average


def risk_contrast(analysis: Analysis, hypothesis: Hypothesis) -> Statistic:
    """Return the subject's risk, less that of `against` if it is a series."""
    subject = _risk_of(analysis, hypothesis.subject, hypothesis)
    if not isinstance(hypothesis.against, str):
        return subject
    against = _risk_of(analysis, hypothesis.against, hypothesis)
    return risk.risk_difference(subject, against, _growth_against_passive(analysis, hypothesis))


def _risk_of(analysis: Analysis, series: str, hypothesis: Hypothesis) -> Statistic:
    """Return the risk of one side, averaged over seeds. It is undefined after ruin, or if the sample shows none."""
    strategy, variant = split_series(series)
    if analysis.is_ruined(strategy, variant) or shows_no_risk(analysis, series, hypothesis):
        return Statistic(np.full(analysis.sessions, np.nan))
    if hypothesis.tail is None:
        return analysis.statistic(strategy, variant, hypothesis.metric)
    shortfalls = _shortfalls(analysis, series, hypothesis.tail)
    return average(shortfalls, len(shortfalls))


def is_risk_against_passive(protocol: Protocol, hypothesis: Hypothesis) -> bool:
    """Return whether a hypothesis compares a risk with that of buy-and-hold or of a registered benchmark."""
    return hypothesis.metric in RISK_METRICS and hypothesis.against in benchmarks_of(protocol, hypothesis.panel)


def _growth_against_passive(analysis: Analysis, hypothesis: Hypothesis) -> float | None:
    """Return how a crisis could raise the ratio of two risks, averaged over seeds. None unless `against` is passive."""
    if not is_risk_against_passive(analysis.protocol, hypothesis):
        return None
    (passive,) = analysis.net_returns_by_seed(*split_series(str(hypothesis.against)))
    crisis = Crisis(analysis.protocol.data.sessions_per_year, hypothesis.tail)
    growths = []
    for subject in analysis.account_returns(*split_series(hypothesis.subject)):
        invested = np.ones(len(passive)) if subject.invested is None else subject.invested
        growths.append(crisis.growth_against_passive(subject.net, passive, invested))
    return fmean(growths)


def shows_no_risk(analysis: Analysis, series: str, hypothesis: Hypothesis) -> bool:
    """Return whether a side of a claim on risk held nothing, or lost nothing in its tail. No crisis can scale that."""
    if hypothesis.metric not in RISK_METRICS:
        return False
    if 0 in analysis.seed_values(*split_series(series), "mean_risky_exposure"):
        return True
    if hypothesis.tail is None:
        return False
    return any(shortfall.estimate <= 0 for shortfall in _shortfalls(analysis, series, hypothesis.tail))


def _shortfalls(analysis: Analysis, series: str, tail: float) -> list[Statistic]:
    """Return the expected shortfall of each of a side's seeds."""
    by_seed = analysis.account_returns(*split_series(series))
    return [risk.expected_shortfall(each.net, tail, each.sessions_per_year, each.invested) for each in by_seed]
