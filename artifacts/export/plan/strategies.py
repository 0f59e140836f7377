"""Each strategy: its signal, its portfolio and its grid."""

import json
from collections.abc import Iterator

from pydantic import JsonValue

from prereg.artifacts.export.markdown import bullets, code_span
from prereg.artifacts.export.plan import learning
from prereg.artifacts.export.plan.portfolios import portfolio_sentences
from prereg.artifacts.export.plan.trading import only_on, schedule_words
from prereg.artifacts.report.abridging import short_list
from prereg.protocol.design import schedule_of
from prereg.protocol.spec import strategies as kinds
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.frequency import Frequency, count_of_sessions

_MOST_GRID_VALUES = 20
_CHOICES = {
    "portfolio.groups": "The groups",
    "portfolio.breakpoints_among": "The assets that set the breakpoints (`null` is all of them)",
    "portfolio.weight": "The weights",
    "portfolio.cohorts": "The number of overlapping cohorts",
}


def strategies(protocol: Protocol) -> Iterator[str]:
    """Yield a subsection on each strategy, and one that defines the named features."""
    for name, strategy in protocol.strategies.items():
        yield f"### {code_span(name)}"
        sentences = strategy_sentences(name, protocol)
        sentences[0] += only_on(strategy.panels)
        yield bullets(sentences) if isinstance(strategy, kinds.LearnedStrategy) else " ".join(sentences)
        if strategy.grid and strategy.specifications:
            yield (
                "That is its primary specification, and the subject of any hypothesis that is not about its grid. "
                f"It has {len(strategy.specifications.all):,} specifications in all, since its grid crosses these:"
            )
            yield bullets(_choice(path, values) for path, values in strategy.grid.items())
    if protocol.features:
        yield "### Definitions"
        yield bullets(_features(protocol))
    if any(isinstance(each, kinds.Scorer) for each in protocol.strategies.values()) or protocol.features:
        yield (
            "In a formula, `close` is the price adjusted for splits and dividends, and `raw_close` the price as "
            "traded. `lag(x, n)` is `x` as it was `n` sessions before, and `change(x, n)` its growth since then."
        )


def strategy_sentences(name: str, protocol: Protocol) -> list[str]:
    """Say when a strategy decides, and how. For one with a grid, this is about its primary specification."""
    frequency = protocol.data.frequency
    when = f"The strategy decides {schedule_words(schedule_of(protocol, name), frequency)}."
    return [when, *_rule(protocol.strategies[name], frequency)]


def _rule(strategy: kinds.Strategy, frequency: Frequency) -> Iterator[str]:
    match strategy:
        case kinds.TimeSeriesMomentum():
            lookback = count_of_sessions(strategy.lookback_sessions, frequency)
            yield f"It holds, equally, every asset whose return over the last {lookback} is above zero."
            yield "If there is none, it holds cash."
        case kinds.CrossSectionalMomentum():
            lookback = count_of_sessions(strategy.lookback_sessions, frequency)
            words = f"It scores each asset by its return over the last {lookback}"
            if strategy.skip_sessions:
                words += f", leaving out the latest {strategy.skip_sessions} of them"
            yield f"{words}."
            yield from portfolio_sentences(strategy.as_expression().portfolio)
        case kinds.ShortTermReversal():
            lookback = count_of_sessions(strategy.lookback_sessions, frequency)
            yield f"It scores each asset by its loss over the last {lookback}."
            yield from portfolio_sentences(strategy.as_expression().portfolio)
        case kinds.ExpressionStrategy() | kinds.LearnedStrategy():
            yield from _scorer(strategy, frequency)
        case kinds.PythonStrategy():
            yield f"Its weights come from {learning.function_words(strategy)}, which is handed only the past."
            if strategy.seeds:
                yield f"It is run with each of {learning.seed_words(strategy.seeds)}, and the results are averaged."
        case kinds.TapeStrategy():
            yield (
                f"Its weights were made elsewhere, and are read from {code_span(strategy.file)}. "
                "**Nothing establishes that they used only the past.**"
            )
        case kinds.LiveStrategy():
            yield (
                "The author supplies its weights, and commits to them before they are traded. "
                "A missed decision leaves the holdings alone."
            )


def _scorer(strategy: kinds.Scorer, frequency: Frequency) -> Iterator[str]:
    if isinstance(strategy, kinds.LearnedStrategy):
        yield from learning.model_sentences(strategy, frequency)
    else:
        yield f"It scores each asset by {code_span(strategy.score)}."
        if strategy.label and strategy.sample:
            yield f"The score is judged as a prediction of {learning.label_words(strategy.label, frequency)}."
            yield learning.sample_sentence(strategy.sample)
    yield from portfolio_sentences(strategy.portfolio)
    if strategy.params:
        yield f"Those formulas have its `params` filled in: {learning.parameter_words(strategy.params)}."


def _choice(path: str, values: tuple[JsonValue, ...]) -> str:
    texts = [code_span(value if isinstance(value, str) else json.dumps(value)) for value in values]
    return f"{_CHOICES.get(path, f'Its {code_span(path)}')}: {short_list(texts, _MOST_GRID_VALUES)}."


def _features(protocol: Protocol) -> Iterator[str]:
    for name, feature in protocol.features.items():
        definition = code_span(feature) if isinstance(feature, str) else f"given by {learning.function_words(feature)}"
        yield f"{code_span(name)} is {definition}."
