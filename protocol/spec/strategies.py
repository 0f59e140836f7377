"""The kinds of strategy, and the keys of each.

Every strategy ends in a tape: its target weights at each decision date. Most get there by scoring the assets, with an
expression or a fitted model, and handing the scores to a portfolio. The built-in rules are shorthand for an expression
and a portfolio. The user's own Python, a file, or a live study's commitments can also give the weights directly.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, JsonValue, model_validator

from prereg.protocol.spec.execution import Schedule
from prereg.protocol.spec.fields import OptionalField
from prereg.protocol.spec.learning import Calibration, Label, Model, Sample, Search, Split, UserFunction
from prereg.protocol.spec.portfolios import Portfolio, ThresholdPortfolio, TopPortfolio
from prereg.protocol.spec.values import (
    Count,
    Distinct,
    Expression,
    Identifier,
    PanelNames,
    Seeds,
    Sessions,
    StudyPath,
)
from prereg.protocol.strict import Strict

Params = dict[Identifier, int | float | str]
_GridPath = Annotated[str, Field(max_length=200)]
_GridValues = Annotated[tuple[JsonValue, ...], Field(min_length=1)]


class Specification(NamedTuple):
    """One choice of a value for each path of a grid."""

    name: str
    """Such as `mom#3`, which no strategy can be called."""
    number: int
    """From 1, with the last path varying fastest."""
    choices: Mapping[str, JsonValue]
    strategy: "Strategy"
    """With those values in place, and no grid."""


@dataclass(frozen=True, eq=False)
class Specifications:
    """All the specifications of one strategy's grid."""

    all: tuple[Specification, ...]
    primary: Specification
    """The strategy as written. If the grid does not list its values, it comes last."""
    distinct_readers: tuple[str, ...]
    """A few of their expressions, which between them read every name that any does."""

    @cached_property
    def others(self) -> tuple[Specification, ...]:
        """All but the primary."""
        return tuple(each for each in self.all if each.number != self.primary.number)

    @cached_property
    def seed_counts(self) -> list[int]:
        """How many tapes each makes."""
        return [len(seed_names(each.strategy)) for each in self.all]


class _Strategy(Strict):
    panels: PanelNames | None = None
    """The panels it runs on. Without this key, all of them."""
    schedule: Schedule | None = None
    """When it decides, in place of the protocol's `schedule`. A `tape` strategy trades on these dates, to the latest
    weights in its file."""
    grid: Annotated[dict[_GridPath, _GridValues], Field(min_length=1, max_length=20)] | None = None
    """Dotted paths within the strategy, each with the values to run, such as `{"portfolio.count": [2, 3]}`. Every
    combination is run, and is called a specification. A protocol may have 100,000 of them."""
    _specifications: Specifications | None = None

    @property
    def specifications(self) -> Specifications | None:
        """Those of its grid, if it has one."""
        return self._specifications if self.grid else None

    def without_grid(self) -> Self:
        """Return the primary specification alone."""
        return self.model_copy(update={"grid": None})

    def expand_to(self, specifications: Specifications) -> None:
        """Keep the grid's specifications. They are made from the stored JSON, which only the parser has."""
        self._specifications = specifications


class ExpressionStrategy(_Strategy):
    """Scores the assets with an expression. Nothing is fitted."""

    kind: Literal["expression"]
    score: Expression
    """Higher is better. With a direction or barrier label, a probability."""
    params: Params = Field(default_factory=dict)
    """Constants that its expressions read by name, such as `lookback` in `change(close, lookback)`."""
    portfolio: Portfolio
    """How scores become weights."""
    label: Label | None = None
    """What the score predicts. Give it with `sample` to have the score judged as a prediction."""
    sample: Sample | None = None
    """The dates on which the prediction is judged."""


class TimeSeriesMomentum(_Strategy):
    """Hold, equally, every asset whose trailing return is above zero."""

    kind: Literal["ts_momentum"]
    lookback_sessions: Sessions
    """How many sessions the trailing return covers. At most 10,000."""

    def as_expression(self) -> ExpressionStrategy:
        """Return the expression and portfolio that this rule is shorthand for."""
        score = f"change(close, {self.lookback_sessions}) > 0"  # 1 if true, 0 if false
        portfolio = ThresholdPortfolio(kind="threshold", long_at=1, short_at=None)
        return ExpressionStrategy(kind="expression", score=score, portfolio=portfolio)


class CrossSectionalMomentum(_Strategy):
    """Hold the best trailing returns, whatever their sign."""

    kind: Literal["cross_sectional_momentum"]
    lookback_sessions: Sessions
    """How many sessions ago the trailing return starts. At most 10,000."""
    skip_sessions: Annotated[int, Field(ge=0)]
    """How many of the latest sessions it leaves out. Fewer than `lookback_sessions`."""
    top: Count
    """How many assets are held."""

    @model_validator(mode="after")
    def _window_is_not_empty(self) -> Self:
        if self.skip_sessions >= self.lookback_sessions:
            raise ValueError("skip_sessions must be less than lookback_sessions")
        return self

    def as_expression(self) -> ExpressionStrategy:
        """Return the expression and portfolio that this rule is shorthand for."""
        last_price = "close"
        if self.skip_sessions:
            last_price = f"lag(close, {self.skip_sessions})"
        score = f"{last_price} / lag(close, {self.lookback_sessions}) - 1"
        portfolio = TopPortfolio(kind="top", count=self.top, above=None)
        return ExpressionStrategy(kind="expression", score=score, portfolio=portfolio)


class ShortTermReversal(_Strategy):
    """Hold the worst trailing returns that are below zero."""

    kind: Literal["short_term_reversal"]
    lookback_sessions: Sessions
    """How many sessions the trailing return covers. At most 10,000."""
    top: Count
    """The most assets held."""

    def as_expression(self) -> ExpressionStrategy:
        """Return the expression and portfolio that this rule is shorthand for."""
        score = f"-change(close, {self.lookback_sessions})"
        portfolio = TopPortfolio(kind="top", count=self.top, above=0)
        return ExpressionStrategy(kind="expression", score=score, portfolio=portfolio)


class PythonStrategy(UserFunction, _Strategy):
    """Your own rule, called as `function(history, **params)` at each decision. It returns weights by symbol."""

    seeds: Seeds | None = None
    """The rule is run once for each seed, which it gets as the keyword `seed`."""
    fields: Annotated[tuple[OptionalField, ...], Distinct] = ()
    """The price fields that `history` holds beside `close`."""


class TapeStrategy(_Strategy):
    """Weights made elsewhere, and read from a file. Nothing shows that they used only the past. Weights that exceed
    `max_gross` only because they were rounded are scaled down to it."""

    kind: Literal["tape"]
    file: StudyPath
    """A table of decision dates and weights."""


class LiveStrategy(_Strategy):
    """Weights that you hand to `prereg decide --weights` at each decision, from a model or a person.

    Timestamps show that each came before its fill. A missed decision leaves the holdings alone."""

    kind: Literal["live"]


class LearnedStrategy(_Strategy):
    """A model fitted on features and labels."""

    kind: Literal["learned"]
    seeds: Seeds
    """The model is fitted once for each seed."""
    average_over_seeds: Literal["metrics", "predictions"]
    """`metrics` trades each seed and averages the results. `predictions` trades the mean prediction."""
    features: Annotated[tuple[Expression, ...], Field(max_length=1_000), Distinct]
    """The inputs, in order. A row that lacks one is dropped."""
    params: Params = Field(default_factory=dict)
    """Constants that its expressions read by name, such as `lookback` in `change(close, lookback)`."""
    sample: Sample
    """The dates that give training rows, and on which predictions are judged."""
    label: Label
    """What is predicted."""
    pooling: Literal["pooled", "per_asset"]
    """One model for all assets, or one for each."""
    split: Split
    """Which dates train each fit."""
    model: Model
    """The estimator. A function of your own gets `seed` and its parameters, and returns a scikit-learn estimator."""
    search: Search | None = None
    """Chooses parameters inside each fit's training dates."""
    calibration: Calibration | None = None
    """Adjusts predicted probabilities to the outcomes on held-out dates."""
    portfolio: Portfolio
    """How predictions become weights."""


Rule = TimeSeriesMomentum | CrossSectionalMomentum | ShortTermReversal
"""A built-in rule, which runs as its `as_expression()`."""

Strategy = Annotated[
    Rule | ExpressionStrategy | PythonStrategy | TapeStrategy | LiveStrategy | LearnedStrategy,
    Field(discriminator="kind"),
]

Scorer = ExpressionStrategy | LearnedStrategy
"""A strategy that gives scores to a portfolio."""

DETERMINISTIC = "deterministic"
"""Stands in place of the seed for a strategy that has none."""

AVERAGED = "averaged"
"""Stands in place of the seed for a strategy that trades the mean prediction of its seeds."""


def seed_names(strategy: Strategy) -> tuple[str, ...]:
    """Return the name of each tape that a strategy makes: its seeds as text, or one name if it makes one tape."""
    if isinstance(strategy, LearnedStrategy) and strategy.average_over_seeds == "predictions":
        return (AVERAGED,)
    if isinstance(strategy, LearnedStrategy | PythonStrategy) and strategy.seeds:
        return tuple(str(seed) for seed in strategy.seeds)
    return (DETERMINISTIC,)


def each_specification(strategy: Strategy) -> list[Strategy]:
    """Return every specification of a strategy's grid, or the strategy alone if it has none."""
    if strategy.specifications is None:
        return [strategy]
    return [each.strategy for each in strategy.specifications.all]


def own_functions(strategy: Strategy) -> list[UserFunction]:
    """Return the user's function that is a strategy's rule or model, for each specification that has one."""
    parts = [each.model if isinstance(each, LearnedStrategy) else each for each in each_specification(strategy)]
    return [part for part in parts if isinstance(part, UserFunction)]


def label_of(strategy: Strategy) -> Label | None:
    """Return what a strategy predicts, or None if it declares no label."""
    if isinstance(strategy, Scorer):
        return strategy.label
    return None
