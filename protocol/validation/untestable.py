"""Finds hypotheses that no prices could test: the statistic is undefined, cannot vary, or cannot pass its reference.

Every fault starts with the dotted path of its key.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from prereg.protocol.design import dates_for_lags, newey_west_lags
from prereg.protocol.spec import expressions
from prereg.protocol.spec.data import Panel, ZeroCash
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE, Variant
from prereg.protocol.spec.inference import (
    ACCOUNT_METRICS,
    CASH,
    RISK_METRICS,
    UNFILTERED,
    Hypothesis,
    SeriesName,
    split_series,
)
from prereg.protocol.spec.portfolios import QuantilePortfolio, SortPortfolio, TopPortfolio
from prereg.protocol.spec.strategies import ExpressionStrategy, Rule, Scorer, Strategy
from prereg.protocol.spec.tests import TEST_RULES
from prereg.protocol.validation.window import most_decisions, most_evaluated

_RANGES = {
    "ic": (-1, 1),
    "accuracy": (0, 1),
    "win_rate": (0, 1),
    "brier": (0, 1),
    "log_loss": (0, math.inf),
}
"""The values that a metric can take, for those that can be tested against a number and are bounded."""
_TRADE_METRICS = ("win_rate", "trade_return", "trade_sharpe")


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each hypothesis that cannot be tested, with the first reason."""
    for name, hypothesis in protocol.hypotheses.items():
        of_metric = _CHECKS.get(hypothesis.metric, _prediction_faults)(protocol, hypothesis)
        fault = next(chain(of_metric, _lag_faults(protocol, hypothesis)), None)
        if fault:
            yield f"hypotheses.{name}: it cannot be tested, since {fault}"


def _lag_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    if hypothesis.test != "newey_west":
        return
    lags = newey_west_lags(protocol, hypothesis)
    needed = dates_for_lags(hypothesis, lags)
    most = most_decisions(protocol) if hypothesis.metric == "slope" else most_evaluated(protocol.data)
    if most < needed:
        yield f"{lags} lags need {needed} dates, and there are at most {most}. Use fewer lags, or more dates"


def _own_series(protocol: Protocol, hypothesis: Hypothesis) -> list[SeriesName]:
    """Return the subject, and `against` if that is a series of one of the protocol's strategies."""
    named = map(split_series, hypothesis.named_series)
    return [series for series in named if series.strategy in protocol.strategies]


def _definition(protocol: Protocol, name: str) -> Strategy:
    """Return a strategy in one spelling: a built-in rule as its expression, and with no list of panels."""
    strategy = protocol.strategies[name]
    if isinstance(strategy, Rule):
        strategy = strategy.as_expression().model_copy(update={"schedule": strategy.schedule})
    return strategy.model_copy(update={"panels": None, "schedule": strategy.schedule or protocol.schedule})


def _has_fewer_assets(panel: Panel, than: int) -> bool:
    return 0 < len(panel.listed_symbols) < than


def _account_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    panel = protocol.panels[hypothesis.panel]
    if hypothesis.metric == "sharpe" and hypothesis.against == CASH:
        yield 'cash has no Sharpe ratio. Write "against": 0, or test the "return" against cash'

    accounts = []
    for series in _own_series(protocol, hypothesis):
        strategy = _definition(protocol, series.strategy)
        variant = next(each for each in protocol.variants if each.name == series.variant)
        accounts.append((strategy, _effective(protocol, panel, strategy, variant)))
        portfolio = strategy.portfolio if isinstance(strategy, Scorer) else None
        if isinstance(portfolio, QuantilePortfolio) and _has_fewer_assets(panel, portfolio.minimum_names):
            yield (
                f"{series.strategy} always holds cash: {hypothesis.panel} has fewer assets than its "
                "portfolio.minimum_names. Lower that, or add assets"
            )
        if variant.comparator and isinstance(portfolio, QuantilePortfolio | SortPortfolio):
            neutral = f"{series.strategy} is dollar-neutral, so its comparator is cash"
            if hypothesis.metric == "sharpe":
                yield f"{neutral}, which has no Sharpe ratio. Test the Sharpe ratio of {series.strategy} against 0"
            elif not isinstance(hypothesis.against, str) or hypothesis.against == CASH:
                yield f"{neutral}. Make {series.strategy} itself the subject"

    if len(accounts) == 2 and accounts[0] == accounts[1]:
        yield (
            f"{hypothesis.subject} and {hypothesis.against} have the same returns on {hypothesis.panel}, whatever the "
            "prices. Test against something that trades differently, such as buy_and_hold"
        )


def _effective(protocol: Protocol, panel: Panel, strategy: Strategy, variant: Variant) -> Variant:
    """Return a variant without its name, and without any convention that cannot change this strategy's returns."""
    variant = replace(variant, name=BASELINE)
    portfolio = strategy.portfolio if isinstance(strategy, Scorer) else None
    is_threshold_without_shorts = portfolio is not None and portfolio.kind == "threshold" and portfolio.short_at is None
    if isinstance(portfolio, TopPortfolio) or is_threshold_without_shorts:
        variant = replace(variant, borrow_bps_per_year=0.0)
    if isinstance(panel.cash, ZeroCash):
        variant = replace(variant, earns_cash=False)
    if not protocol.datasets_of(strategy) and panel.eligible is None:
        variant = replace(variant, data_lag_sessions=0)
    if not panel.has_several_assets:
        variant = replace(variant, comparator=False)
    return variant


def _prediction_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    scoring = protocol.scoring
    assert scoring is not None
    metric = hypothesis.metric
    panel = protocol.panels[hypothesis.panel]
    if metric == "ic" and _has_fewer_assets(panel, scoring.minimum_names or 0):
        yield (
            f"an IC ranks at least {scoring.minimum_names} assets on each date (scoring.minimum_names), and "
            f"{hypothesis.panel} has {len(panel.listed_symbols)}. Add assets, or test the accuracy of a direction label"
        )

    lowest, highest = _RANGES.get(metric, (-math.inf, math.inf))
    bounded: str = metric
    if hypothesis.against_window:
        bounded = f"a change in {metric}"
        highest -= lowest
        lowest = -highest
    if isinstance(hypothesis.against, float | int) and not lowest < hypothesis.against < highest:
        yield f"{bounded} lies from {lowest:g} to {highest:g}. Test it against a number between them"

    names = [series.strategy for series in _own_series(protocol, hypothesis)]
    strategies = [_definition(protocol, name) for name in names]
    for name, strategy in zip(names, strategies, strict=True):
        if metric == "ic" and _has_constant_score(strategy):
            yield f"{name} gives every asset the same score, which has no IC. Use a score that reads some data"
    is_about_selection = hypothesis.against == UNFILTERED or TEST_RULES[hypothesis.test].metrics == ("trade_sharpe",)
    if is_about_selection and _has_constant_score(strategies[0]):
        yield f"{names[0]} takes every event or none, so it selects nothing. Test its trade_return against 0"

    if metric not in _TRADE_METRICS:
        strategies = [strategy.model_copy(update={"portfolio": None}) for strategy in strategies]
    if len(strategies) == 2 and strategies[0] == strategies[1]:
        yield f"{names[0]} and {names[1]} make the same predictions. Test against another model, or a number"


def _slope_faults(protocol: Protocol, hypothesis: Hypothesis) -> Iterator[str]:
    for text in protocol.fama_macbeth[hypothesis.subject].regressors:
        if not protocol.names_in([text]) - protocol.features.keys() - set(expressions.CALENDAR):
            yield f"the regressor {text} is the same for every asset. Leave it out: there is always an intercept"


def _has_constant_score(strategy: Strategy) -> bool:
    return isinstance(strategy, ExpressionStrategy) and not expressions.names(expressions.parse(strategy.score))


_CHECKS = dict.fromkeys((*ACCOUNT_METRICS, *RISK_METRICS, "alpha"), _account_faults) | {"slope": _slope_faults}
