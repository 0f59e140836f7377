"""The kinds of strategy, and the portfolios that turn scores into weights."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from prereg.protocol.spec.fields import OptionalField
from prereg.protocol.spec.learning import Calibration, Label, Model, Sample, Search, Split, UserFunction
from prereg.protocol.spec.portfolios import Portfolio, ThresholdPortfolio, TopPortfolio
from prereg.protocol.spec.values import Count, Distinct, Expression, Name, Seeds, Sessions, StudyPath
from prereg.protocol.strict import Strict


class _Strategy(Strict):
    panels: Annotated[tuple[Name, ...], Field(min_length=1), Distinct] | None = None
    """The panels it runs on. Without this key, all of them."""


class ExpressionStrategy(_Strategy):
    """An unfitted score."""

    kind: Literal["expression"]
    score: Expression
    """Higher is better. With a direction or barrier label, a probability."""
    portfolio: Portfolio
    """How scores become weights."""
    label: Label | None = None
    """With `sample`, it has the score judged as a prediction."""
    sample: Sample | None = None
    """The dates on which it is judged."""


class TimeSeriesMomentum(_Strategy):
    """Hold, equally, every asset whose trailing return is above zero."""

    kind: Literal["ts_momentum"]
    lookback_sessions: Sessions
    """The trailing window."""

    def as_expression(self) -> ExpressionStrategy:
        """The same rule in the general vocabulary."""
        portfolio = ThresholdPortfolio(kind="threshold", long_at=1, short_at=None)
        score = f"change(close, {self.lookback_sessions}) > 0"
        return ExpressionStrategy(kind="expression", score=score, portfolio=portfolio)


class CrossSectionalMomentum(_Strategy):
    """Hold the best trailing returns, whatever their sign."""

    kind: Literal["cross_sectional_momentum"]
    lookback_sessions: Sessions
    """Where the window starts."""
    skip_sessions: Annotated[int, Field(ge=0)]
    """How many of the latest sessions it leaves out."""
    top: Count
    """How many assets."""

    @model_validator(mode="after")
    def _window_is_not_empty(self) -> Self:
        if self.skip_sessions >= self.lookback_sessions:
            raise ValueError("skip_sessions must be less than lookback_sessions")
        return self

    def as_expression(self) -> ExpressionStrategy:
        """The same rule in the general vocabulary."""
        recent = f"lag(close, {self.skip_sessions})" if self.skip_sessions else "close"
        portfolio = TopPortfolio(kind="top", count=self.top, above=None)
        score = f"{recent} / lag(close, {self.lookback_sessions}) - 1"
        return ExpressionStrategy(kind="expression", score=score, portfolio=portfolio)


class ShortTermReversal(_Strategy):
    """Hold the worst trailing returns that are below zero."""

    kind: Literal["short_term_reversal"]
    lookback_sessions: Sessions
    """The trailing window."""
    top: Count
    """How many assets at most."""

    def as_expression(self) -> ExpressionStrategy:
        """The same rule in the general vocabulary."""
        portfolio = TopPortfolio(kind="top", count=self.top, above=0)
        score = f"-change(close, {self.lookback_sessions})"
        return ExpressionStrategy(kind="expression", score=score, portfolio=portfolio)


class PythonStrategy(UserFunction, _Strategy):
    """Your own rule, called as `function(history, **params)` at each decision. It returns weights by symbol."""

    seeds: Seeds | None = None
    """Run once for each, passed as the keyword `seed`."""
    fields: Annotated[tuple[OptionalField, ...], Distinct] = ()
    """What `history` holds beside `close`."""


class TapeStrategy(_Strategy):
    """Weights made elsewhere. That they used only the past is not established."""

    kind: Literal["tape"]
    file: StudyPath
    """A table of decision dates and weights."""


class LearnedStrategy(_Strategy):
    """A model fitted on features and labels."""

    kind: Literal["learned"]
    seeds: Seeds
    """The model is fitted once for each."""
    average_over_seeds: Literal["metrics", "predictions"]
    """Trade each seed and average the results, or trade the mean prediction."""
    features: Annotated[tuple[Expression, ...], Field(max_length=1_000), Distinct]
    """The inputs, in order. A row that lacks one is dropped."""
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
    """For probabilities."""
    portfolio: Portfolio
    """How predictions become weights."""


Rule = TimeSeriesMomentum | CrossSectionalMomentum | ShortTermReversal
Strategy = Annotated[
    Rule | ExpressionStrategy | PythonStrategy | TapeStrategy | LearnedStrategy, Field(discriminator="kind")
]
Scorer = ExpressionStrategy | LearnedStrategy
DETERMINISTIC = "deterministic"
AVERAGED = "averaged"


def seed_names(strategy: Strategy) -> tuple[str, ...]:
    """The label of each of a strategy's tapes."""
    if isinstance(strategy, LearnedStrategy) and strategy.average_over_seeds == "predictions":
        return (AVERAGED,)
    if isinstance(strategy, LearnedStrategy | PythonStrategy) and strategy.seeds:
        return tuple(map(str, strategy.seeds))
    return (DETERMINISTIC,)


def label_of(strategy: Strategy) -> Label | None:
    """What a strategy predicts, if it says."""
    return strategy.label if isinstance(strategy, Scorer) else None
