"""Resamples a grid once, for its specifications' intervals and for every hypothesis about a count of them.

A specification's Sharpe ratio, say, is in its interval and in a hypothesis, and the two share its sums over the draws.
The work is cut into batches that may run in any process. No result depends on the cuts.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from prereg.analysis.grids import GRID_METRICS, Resampled
from prereg.analysis.panel import Analysis, Figure
from prereg.analysis.series import Series
from prereg.analysis.specifications import WithReturns, with_specifications
from prereg.analysis.tests import contrasts
from prereg.analysis.tests.over_grid import GridClaims, contrast_of, quantifier_of
from prereg.protocol.design import benchmarks_of
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import CASH, Hypothesis, Metric, split_series
from prereg.stats.bootstrap import Interval, Resampler
from prereg.stats.spreading import Spread, in_turn
from prereg.stats.statistic import Statistic
from prereg.stats.stepdown import Alone, Family, Member
from prereg.stats.studentised import Observed, studentise

_CELLS_IN_BATCH = 2**19
"""Specifications times sessions, or times draws if those are more."""

Batch = Sequence[WithReturns]


class _Wanted(NamedTuple):
    """A statistic of one specification."""

    number: int
    purpose: Metric | Hypothesis
    """The metric, for an interval."""
    statistic: Statistic


def resampled(analysis: Analysis, strategy: str, spread: Spread = in_turn) -> Resampled:
    """Return what the bootstrap gives for a strategy's grid. It is found once."""
    grid = analysis.grids[strategy]
    if grid.resampled is None:
        hypotheses = list(dict.fromkeys(filter(quantifier_of, hypotheses_over_grid(analysis, strategy).values())))
        usable = [WithReturns(each, grid.net_returns(each)) for each in grid.usable.values()]
        size = max(_CELLS_IN_BATCH // max(analysis.sessions, analysis.protocol.uncertainty.draws), 1)
        batches = [usable[start : start + size] for start in range(0, len(usable), size)]
        unusable = len(grid.specifications) - len(usable)
        whole = Resampled(families={hypothesis: Family(size=unusable) for hypothesis in hypotheses})
        for part in spread(partial(_resample_batch, _references(analysis, hypotheses), hypotheses), batches):
            whole.add(part)
        grid.resampled = whole
    return grid.resampled


def hypotheses_over_grid(analysis: Analysis, strategy: str) -> dict[str, Hypothesis]:
    """Return those about a strategy's grid, by name, unless what they compare with was not run."""
    was_run = {*analysis.run.strategies, *benchmarks_of(analysis.protocol, analysis.run.name), CASH}
    found = {}
    for name, hypothesis in analysis.protocol.hypotheses_on(analysis.run.name).items():
        is_over_grid = hypothesis.over_grid and split_series(hypothesis.subject).strategy == strategy
        if is_over_grid and _compared_with([hypothesis]) <= was_run:
            found[name] = hypothesis
    return found


def estimates(analysis: Analysis, strategy: str, hypothesis: Hypothesis) -> Mapping[int, Alone | Observed]:
    """Return the estimate and standard error of a hypothesis's contrast, for each specification that can be tested."""
    if quantifier_of(hypothesis):
        return resampled(analysis, strategy).families[hypothesis].alone
    claims = GridClaims(analysis, hypothesis, contrasts.sessions_of(analysis, [hypothesis]))
    block_sessions = analysis.protocol.uncertainty.block_sessions
    observed = (Observed.of(claim.statistic, block_sessions) for claim in claims)
    return {number: each for number, each in enumerate(observed, start=1) if each.varies}


def _compared_with(hypotheses: Iterable[Hypothesis]) -> set[str]:
    return {split_series(each.against).strategy for each in hypotheses if isinstance(each.against, str)}


def _references(analysis: Analysis, hypotheses: Sequence[Hypothesis]) -> Analysis:
    """Return an analysis of only the benchmarks and what the hypotheses compare with, which is small enough to send."""
    names = {*_compared_with(hypotheses), *benchmarks_of(analysis.protocol, analysis.run.name)}
    strategies = {
        name: strategy.specifications.primary.strategy if strategy.specifications else strategy
        for name, strategy in analysis.protocol.strategies.items()
        if name in names
    }
    protocol = analysis.protocol.model_copy(update={"strategies": strategies, "switches": ()})
    run = replace(analysis.run, plan=replace(analysis.run.plan, protocol=protocol))
    notes = analysis.notes.model_copy(update={"series": (), "flags": (), "fits": ()})
    series = analysis.series
    accounts = {key: each for key, each in series.accounts.items() if key[0] in names}
    return Analysis(run, notes, {}, Series(series.dates, series.cash_returns, accounts, factors=series.factors))


def _resample_batch(references: Analysis, hypotheses: Sequence[Hypothesis], batch: Batch) -> Resampled:
    analysis = with_specifications(references, batch)
    rules = analysis.protocol.uncertainty
    sessions = [contrasts.sessions_of(analysis, [hypothesis]) for hypothesis in hypotheses]
    intervals: dict[tuple[int, Metric], Interval] = {}
    # Statistics of as many sessions have the same draws. Those of one specification are adjacent, to share sums.
    wanted: dict[int, list[_Wanted]] = defaultdict(list)
    for each, _ in batch:
        for metric in GRID_METRICS:
            if rules.intervals == "percentile":
                lower, upper, _ = analysis.intervals(rules.block_sessions)[Figure(each.name, metric)]
                intervals[each.number, metric] = Interval(lower, upper)
            else:
                statistic = analysis.statistic(each.name, BASELINE, metric)
                wanted[analysis.sessions].append(_Wanted(each.number, metric, statistic))
        for hypothesis, dates in zip(hypotheses, sessions, strict=True):
            wanted[len(dates)].append(_Wanted(each.number, hypothesis, contrast_of(analysis, hypothesis, each, dates)))

    members = defaultdict(list)
    for count, of_count in wanted.items():
        resampler = Resampler(count, rules.block_sessions, rules.draws, rules.seed)
        results = studentise((each.statistic for each in of_count), resampler)
        for (number, purpose, _), result in zip(of_count, results, strict=True):
            if isinstance(purpose, Hypothesis):
                members[purpose].append(Member(number, result, purpose.side, purpose.margin))
            else:
                intervals[number, purpose] = result.interval()
    return Resampled(intervals, {hypothesis: Family.of(each) for hypothesis, each in members.items()})
