"""Chooses which strategies get a full tear sheet, and what each is compared with. No result has a say in either."""

from typing import NamedTuple

from prereg.analysis.panel_run import PanelRun
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD, CASH, UNFILTERED, split_series

MOST_TEAR_SHEETS = 20
"""On one panel. Its other strategies get their ratios only."""
_MONTHS_IN_ROLLING_WINDOW = 36


class Portfolio(NamedTuple):
    """A strategy or a benchmark, under one variant. It has an account for each seed."""

    strategy: str
    variant: str = BASELINE


def featured(run: PanelRun) -> list[str]:
    """Return the strategies that get a full tear sheet: the subjects of hypotheses first, in the protocol's order."""
    subjects = {split_series(each.subject).strategy for each in run.protocol.hypotheses_on(run.name).values()}
    return sorted(run.strategies, key=lambda name: name not in subjects)[:MOST_TEAR_SHEETS]


def benchmark_of(run: PanelRun, strategy: str) -> Portfolio:
    """Return the first portfolio that a strategy's baseline is tested against.

    Cash is passed over, since every ratio is in excess of it already. So is a variant other than a comparator, which
    tests a convention, and a strategy that was excluded. Failing those, it is the strategy's comparator, or the panel's
    first registered benchmark, or buy-and-hold.
    """
    protocol = run.protocol
    comparators = [variant.name for variant in protocol.variants if variant.comparator]
    for hypothesis in protocol.hypotheses_on(run.name).values():
        if split_series(hypothesis.subject) != (strategy, BASELINE) or not isinstance(hypothesis.against, str):
            continue
        against = Portfolio(*split_series(hypothesis.against))
        was_excluded = against.strategy in protocol.strategies and against.strategy not in run.strategies
        is_portfolio = against.strategy not in (CASH, UNFILTERED) and not was_excluded
        if is_portfolio and against.variant in (BASELINE, *comparators):
            return against
    if comparators:
        return Portfolio(strategy, comparators[0])
    return Portfolio(next(iter(protocol.benchmarks_on(run.name)), BUY_AND_HOLD))


def rolling_window(protocol: Protocol) -> int:
    """Return how many sessions a rolling figure covers: a year's, or three years' of monthly data."""
    if protocol.data.frequency == "monthly":
        return _MONTHS_IN_ROLLING_WINDOW
    return protocol.data.sessions_per_year
