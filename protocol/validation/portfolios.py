"""Checks that a strategy's portfolio can be traded under the protocol's conventions."""

from collections.abc import Iterator

from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import Shorts
from prereg.protocol.spec.learning import BarrierLabel, Events
from prereg.protocol.spec.portfolios import QuantilePortfolio, ThresholdPortfolio, ThresholdRule, TradesPortfolio
from prereg.protocol.spec.strategies import LearnedStrategy, Scorer


def portfolio_faults(protocol: Protocol, strategy: Scorer) -> Iterator[str]:
    portfolio, execution = strategy.portfolio, protocol.execution
    if (strategy.label is None) != (strategy.sample is None):
        yield "label: `label` and `sample` go together"
    if strategy.label and strategy.label.kind == "log_return" and protocol.data.delisting_return == -1:
        yield 'label.kind: a data.delisting_return of -1 has no logarithm; use "return"'
    parts = isinstance(strategy.sample, Events), isinstance(strategy.label, BarrierLabel), portfolio.kind == "trades"
    if any(parts) and not all(parts):
        yield "portfolio: an events sample, a triple_barrier label and a trades portfolio go together"
    if isinstance(portfolio, ThresholdPortfolio) and execution.max_gross < 1:
        yield "portfolio: threshold needs an execution.max_gross of at least 1"
    if isinstance(portfolio, ThresholdPortfolio) and portfolio.short_at is not None:
        if portfolio.short_at >= portfolio.long_at:
            yield "portfolio.short_at: expected less than long_at"
        if not isinstance(execution.shorts, Shorts):
            yield "portfolio.short_at: needs execution.shorts"
    if isinstance(portfolio, QuantilePortfolio) and (execution.shorts == "forbidden" or execution.max_gross < 2):
        yield "portfolio: quantile_long_short needs execution.shorts, and an execution.max_gross of at least 2"
    if isinstance(portfolio, TradesPortfolio):
        yield from _trades(protocol, strategy, portfolio)


def _trades(protocol: Protocol, strategy: Scorer, portfolio: TradesPortfolio) -> Iterator[str]:
    if protocol.execution.fill != "next_open" or protocol.schedule.kind != "daily":
        yield 'portfolio: trades need execution.fill "next_open" and a daily schedule'
    if protocol.data.alignment != "complete_rows":
        yield 'portfolio: trades need data.alignment "complete_rows", since a barrier is watched every session'
    if portfolio.weight > protocol.execution.max_gross:
        yield "portfolio.weight: one trade would already pass execution.max_gross"
    for variant in protocol.variants[1:]:
        if not variant.name.startswith(("zero_", "cost_")):
            yield f"portfolio: the switch {variant.name} has no meaning for trades that end at a barrier"
    holds_out = isinstance(strategy, LearnedStrategy) and strategy.calibration
    if isinstance(portfolio.take_at, ThresholdRule) and not holds_out:
        yield "portfolio.take_at: a threshold is chosen on held-out dates, so it needs `calibration`"
