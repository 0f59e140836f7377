"""Presents a grid's specifications as strategies, so that every interval and contrast of a strategy serves them too."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from prereg.analysis.panel import Analysis
from prereg.engines.accounts import Accounts
from prereg.marketdata.bars import Floats
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.strategies import Specification, seed_names


class WithReturns(NamedTuple):
    """A specification, and all that is kept of its accounts."""

    specification: Specification
    net_returns: Floats
    """Shape (seeds, sessions)."""


def with_specifications(analysis: Analysis, specifications: Sequence[WithReturns]) -> Analysis:
    """Return the analysis in which each of some specifications is one more strategy. No returns are copied."""
    strategies = dict(analysis.protocol.strategies)
    accounts = dict(analysis.series.accounts)
    unknown = Accounts.zeros(analysis.sessions)
    for each, by_seed in specifications:
        strategies[each.name] = each.strategy
        for seed, net in zip(seed_names(each.strategy), by_seed, strict=True):
            accounts[each.name, seed, BASELINE] = replace(unknown, net_return=net, asset_contribution=net)
    protocol = analysis.protocol.model_copy(update={"strategies": strategies})
    run = replace(analysis.run, plan=replace(analysis.run.plan, protocol=protocol))
    return Analysis(run, analysis.notes, {}, replace(analysis.series, accounts=accounts))
