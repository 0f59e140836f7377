"""What the `bootstrap` and `newey_west` tests work on: a hypothesis's metric less its reference.

With a `window`, that is taken on the window's sessions alone. With an `against_window` too, the same figure of that
window is subtracted. A number in `against` is subtracted last, and once.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from prereg.analysis.factor_models import excess_returns_of, factors_of
from prereg.analysis.panel import Analysis
from prereg.analysis.statistics import METRICS
from prereg.analysis.tests.inputs import scores_of
from prereg.analysis.tests.risks import risk_contrast
from prereg.marketdata.bars import Dates
from prereg.protocol.spec.inference import (
    ACCOUNT_METRICS,
    CASH,
    REGRESSION_METRICS,
    RISK_METRICS,
    UNFILTERED,
    Hypothesis,
    split_series,
)
from prereg.stats import predictions
from prereg.stats.alpha import annual_alpha
from prereg.stats.bootstrap import Resampler
from prereg.stats.statistic import Linearised, Statistic, weighted_sum
from prereg.stats.subsamples import joined, placed


class _Part(NamedTuple):
    """One window's analysis, or the whole panel's, and whether its figure is added or subtracted."""

    sign: float
    analysis: Analysis


class _Dated(NamedTuple):
    """A statistic, and the date of each of its observations."""

    statistic: Statistic
    dates: Dates


def sessions_of(analysis: Analysis, hypotheses: Sequence[Hypothesis]) -> Dates:
    """Return the sessions that any of some hypotheses is about."""
    analyses = {part.analysis for hypothesis in hypotheses for part in _parts(analysis, hypothesis)}
    return reduce(np.union1d, (each.series.dates for each in analyses), analysis.series.dates[:0])


def resampler(analysis: Analysis, sessions: Dates) -> Resampler:
    """Return the bootstrap's draws from some of a panel's sessions."""
    rules = analysis.protocol.uncertainty
    return Resampler(len(sessions), rules.block_sessions, rules.draws, rules.seed)


def contrast(analysis: Analysis, hypothesis: Hypothesis, sessions: Dates) -> Statistic:
    """Return the contrast in the form that the studentised bootstrap tests, on `sessions`, which hold all its own."""
    parts = []
    for sign, within in _parts(analysis, hypothesis):
        statistic, dates = _effect(within, hypothesis)
        if len(dates) < len(sessions):
            statistic = placed(statistic, sessions.searchsorted(dates), len(sessions))
        parts.append((sign, statistic))
    return weighted_sum(parts).minus(_number(hypothesis))


def estimate(analysis: Analysis, hypothesis: Hypothesis) -> float:
    """Return the contrast's estimate, if possible from the accounts' outcomes, which every export has."""
    if hypothesis.windows or hypothesis.metric not in METRICS:
        return linearised(analysis, hypothesis).estimate
    subject = analysis.estimate(*split_series(hypothesis.subject), hypothesis.metric)
    if isinstance(hypothesis.against, str):
        return subject - analysis.estimate(*split_series(hypothesis.against), hypothesis.metric)
    return subject - _number(hypothesis)


def linearised(analysis: Analysis, hypothesis: Hypothesis) -> Linearised:
    """Return the contrast's estimate, with the influence of each date that has an observation, in order."""
    whole = reduce(joined, _by_window(analysis, hypothesis))
    return whole._replace(estimate=whole.estimate - _number(hypothesis))


def fewest_dates(analysis: Analysis, hypothesis: Hypothesis) -> int:
    """Return how many dates have an observation: of two windows, in the one that has fewer."""
    return min(len(part.influence) for part in _by_window(analysis, hypothesis))


def _by_window(analysis: Analysis, hypothesis: Hypothesis) -> list[Linearised]:
    """Return what each of its windows adds to the contrast, earliest first."""
    found = []
    for sign, within in _parts(analysis, hypothesis):
        if hypothesis.metric in (*ACCOUNT_METRICS, *RISK_METRICS, *REGRESSION_METRICS):
            value, influence = _effect(within, hypothesis).statistic.linearised()
        else:
            value, influence = _of_predictions(within, hypothesis)
        found.append(Linearised(sign * value, sign * influence))
    return found


def _parts(analysis: Analysis, hypothesis: Hypothesis) -> list[_Part]:
    parts = [_Part(+1.0, analysis.within(hypothesis.window))]
    if hypothesis.against_window:
        parts.append(_Part(-1.0, analysis.within(hypothesis.against_window)))
        parts.sort(key=lambda part: part.analysis.series.dates[0])
    return parts


def _number(hypothesis: Hypothesis) -> float:
    return hypothesis.against if isinstance(hypothesis.against, float | int) else 0.0


def _effect(analysis: Analysis, hypothesis: Hypothesis) -> _Dated:
    """Return the subject's metric on all of an analysis's dates, less that of `against` if it is a series."""
    if hypothesis.metric == "slope":
        return _slope(analysis, hypothesis)
    if hypothesis.metric == "alpha":
        statistic = _alpha(analysis, hypothesis)
    elif hypothesis.metric in RISK_METRICS:
        statistic = risk_contrast(analysis, hypothesis)
    else:
        statistic = _plain_difference(analysis, hypothesis)
    return _Dated(statistic, analysis.series.dates)


def _plain_difference(analysis: Analysis, hypothesis: Hypothesis) -> Statistic:
    statistic = analysis.statistic(*split_series(hypothesis.subject), hypothesis.metric)
    if isinstance(hypothesis.against, str):
        return statistic.minus(analysis.statistic(*split_series(hypothesis.against), hypothesis.metric))
    return statistic


def _alpha(analysis: Analysis, hypothesis: Hypothesis) -> Statistic:
    """The difference of two alphas is the alpha of the difference of the returns."""
    assert hypothesis.model is not None
    returns = excess_returns_of(analysis, *split_series(hypothesis.subject))
    if isinstance(hypothesis.against, str) and hypothesis.against != CASH:
        returns = returns - excess_returns_of(analysis, *split_series(hypothesis.against))
    factors = factors_of(analysis.protocol.factor_models[hypothesis.model], analysis.series)
    return annual_alpha(returns, factors, analysis.protocol.data.sessions_per_year)


def _slope(analysis: Analysis, hypothesis: Hypothesis) -> _Dated:
    slopes = analysis.series.slopes[hypothesis.subject].usable
    if not len(slopes.dates):
        return _Dated(Statistic(np.full(analysis.sessions, np.nan)), analysis.series.dates)
    position = analysis.protocol.fama_macbeth[hypothesis.subject].terms.index(hypothesis.term)
    return _Dated(Statistic(slopes.estimates[:, position]), slopes.dates)


def _of_predictions(analysis: Analysis, hypothesis: Hypothesis) -> Linearised:
    by_seed = scores_of(analysis, split_series(hypothesis.subject).strategy)
    reference: predictions.SeedsAndMetric | float = 0.0
    if hypothesis.against == UNFILTERED:
        reference = (by_seed, predictions.UNFILTERED_WIN_RATE)
    elif isinstance(hypothesis.against, str):
        reference = (scores_of(analysis, split_series(hypothesis.against).strategy), hypothesis.metric)
    return predictions.difference((by_seed, hypothesis.metric), reference)
