"""Presents a grid's specifications as strategies, so that every interval and contrast of a strategy serves them too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from prereg.analysis.panel import Analysis, Bounds, Figure
from prereg.analysis.series import AccountKey, benchmark_keys
from prereg.engines.accounts import Accounts
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.strategies import Specification, seed_names
from prereg.protocol.specifications import one_by_one

_SPECIFICATIONS_AT_ONCE = 96


def with_specifications(analysis: Analysis, strategy: str) -> Analysis:
    """Return the analysis in which each usable specification of a strategy's grid is one more strategy."""
    usable = list(analysis.grids[strategy].usable.values())
    strategies = analysis.protocol.strategies | {each.name: each.strategy for each in usable}
    protocol = analysis.protocol.model_copy(update={"strategies": strategies})
    return _analysis(analysis, protocol, analysis.series.accounts | _accounts(analysis, strategy, usable))


def intervals(analysis: Analysis, strategy: str) -> Iterator[tuple[Figure, Bounds]]:
    """Yield the intervals of the return and the Sharpe ratio of each usable specification, under its own name."""
    usable = list(analysis.grids[strategy].usable.values())
    for start in range(0, len(usable), _SPECIFICATIONS_AT_ONCE):
        batch = usable[start : start + _SPECIFICATIONS_AT_ONCE]
        protocol = one_by_one(analysis.protocol, {each.name: each.strategy for each in batch})
        benchmarks = {key: analysis.series.accounts[key] for key in benchmark_keys(protocol, analysis.run.name)}
        alone = _analysis(analysis, protocol, benchmarks | _accounts(analysis, strategy, batch))
        yield from alone.intervals(protocol.uncertainty.block_sessions).items()


def _analysis(whole: Analysis, protocol: Protocol, accounts: dict[AccountKey, Accounts]) -> Analysis:
    run = replace(whole.run, plan=replace(whole.run.plan, protocol=protocol))
    return Analysis(run, whole.notes, {}, replace(whole.series, accounts=accounts))


def _accounts(analysis: Analysis, strategy: str, specifications: Sequence[Specification]) -> dict[AccountKey, Accounts]:
    """Return accounts that hold the net returns, which are all that is kept. Nothing is copied."""
    grid = analysis.grids[strategy]
    unknown = Accounts.zeros(analysis.sessions)
    accounts = {}
    for each in specifications:
        for seed, net in zip(seed_names(each.strategy), grid.net_returns(each), strict=True):
            accounts[each.name, seed, BASELINE] = replace(unknown, net_return=net, asset_contribution=net)
    return accounts
