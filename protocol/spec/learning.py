"""The keys of a prediction: its sample, label, split, model, search and calibration.

An observation is one asset on one date. The sample says which dates give observations, and the label is the later
outcome to be predicted for each. A split divides the dates into folds, each with a model trained on some dates and
tested on others. Purging drops the training observations whose label would overlap the test dates.
"""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from prereg.protocol.spec.data import Day
from prereg.protocol.spec.values import Count, Distinct, Expression, Identifier, Sessions, Share, StudyPath
from prereg.protocol.strict import Strict

Parameter = bool | int | float | str | None
"""The value of one of a model's parameters."""

Entry = Literal["signal_close", "next_close", "next_open"]
"""The price at which a label starts: the close of the observation's own date, or the next session's close or open."""


class UserFunction(Strict):
    """A function of your own. Its file, the local modules it imports and the files it declares are frozen."""

    kind: Literal["python"]
    file: StudyPath
    """The Python file, as a path inside the study's folder."""
    function: Identifier
    """The name of the function in that file."""
    params: dict[Identifier, JsonValue]
    """Passed as keyword arguments."""
    files: Annotated[tuple[StudyPath, ...], Distinct] = ()
    """Other files of the study that it opens."""


class Events(Strict):
    """Only the dates and assets on which a primary signal fires."""

    kind: Literal["events"]
    side: Expression
    """Positive for a long event, negative for a short one, zero or missing for none."""


Sample = Literal["schedule", "daily"] | Events
"""Which dates give observations: the schedule's decision dates, every session, or those on which a signal fires."""


class ReturnLabel(Strict):
    """The return over a horizon."""

    kind: Literal["return", "log_return"]
    entry: Entry
    """The price at which the horizon starts."""
    sessions: Sessions
    """The horizon. From `next_open`, one session ends at that day's close."""
    demean: bool
    """Subtract the mean return of the panel's members on the same date."""


class DirectionLabel(Strict):
    """1 if the return over a horizon is above zero, else 0."""

    kind: Literal["direction"]
    entry: Entry
    """The price at which the horizon starts."""
    sessions: Sessions
    """The horizon. From `next_open`, one session ends at that day's close."""


class BarrierLabel(Strict):
    """1 if a trade on the event's side gains, else 0. The trade is entered at the next open, and ends when the price
    touches a barrier above or below the entry price, or at the timeout."""

    kind: Literal["triple_barrier"]
    width: Expression
    """Each barrier's distance from the entry price, as a fraction of it."""
    sessions: Annotated[int, Field(ge=1, le=504)]
    """The timeout: the most sessions for which a trade is held."""


Label = Annotated[ReturnLabel | DirectionLabel | BarrierLabel, Field(discriminator="kind")]


class _Split(Strict):
    minimum_training_dates: Count
    """The fewest distinct training dates that a fold may have, after purging. A search or a calibration takes its dates
    from among them."""
    if_too_short: Literal["stop", "exclude"]
    """What to do if a fold has fewer: refuse the run, or exclude this strategy alone and log that."""


class _ForwardSplit(_Split):
    gap_sessions: Annotated[int, Field(ge=0, le=1_000)]
    """A training label must end at least this many sessions before the first test date. With 0 it may end on that
    date."""


class ExpandingSplit(_ForwardSplit):
    """Train on every earlier date whose label has ended."""

    kind: Literal["expanding"]
    refit_every_dates: Count
    """How many test dates each fit predicts, before the model is fitted again."""


class RollingSplit(_ForwardSplit):
    """Train on the latest dates whose labels have ended."""

    kind: Literal["rolling"]
    window_dates: Count
    """How many dates each fit trains on."""
    refit_every_dates: Count
    """How many test dates each fit predicts, before the model is fitted again."""


class HoldoutSplit(_ForwardSplit):
    """One fit, tested on the whole evaluation window."""

    kind: Literal["holdout"]
    train_start: Day
    """The first training date."""
    train_end: Day
    """The last training date, before purging."""


class _FoldSplit(_Split):
    folds: Annotated[int, Field(ge=2, le=1_000)]
    """How many consecutive folds the evaluation dates are cut into."""
    test_folds: Annotated[tuple[Count, ...], Field(min_length=1), Distinct]
    """The folds that are predicted, counted from 1."""


class KFoldSplit(_FoldSplit):
    """Train on the other folds, later ones too. That uses the future, so the strategy must be listed in
    `no_signal_null` before it can be frozen."""

    kind: Literal["purged_kfold"]
    embargo_share: Annotated[float, Field(ge=0, lt=0.5)]
    """The share of all dates left out of training after each test fold, counted from the end of the purge."""


class WalkForwardSplit(_FoldSplit):
    """The same folds as `purged_kfold`, trained on earlier folds only."""

    kind: Literal["walk_forward"]


Split = Annotated[
    ExpandingSplit | RollingSplit | HoldoutSplit | KFoldSplit | WalkForwardSplit, Field(discriminator="kind")
]


class Estimator(Strict):
    """A built-in estimator: a regressor for a return label, and a classifier for any other."""

    kind: Literal[
        "least_squares",
        "ridge",
        "lasso",
        "elastic_net",
        "logistic",
        "gradient_boosting",
        "hist_gradient_boosting",
        "lightgbm",
        "xgboost",
        "catboost",
    ]
    params: dict[Identifier, Parameter]
    """The library's own parameters. The runner sets the seed and the threads. Early stopping is refused, and so is
    a parameter that the library would ignore."""
    standardize: bool
    """Scale each feature by its training mean and standard deviation."""


class Baseline(Strict):
    """A naive model to compare with. `random` draws a uniform score, `majority` gives the training labels' mean, and
    `mean_rule` predicts up when the first feature is below its training mean."""

    kind: Literal["random", "majority", "mean_rule"]


Model = Annotated[Estimator | Baseline | UserFunction, Field(discriminator="kind")]

EXTRAS = ("lightgbm", "xgboost", "catboost")
"""The estimators whose library is installed only with the package extra of the same name."""


class Range(Strict):
    """An interval to search. It holds whole numbers if both ends are written as whole numbers."""

    low: int | float
    """The least value, within 1e18 of zero."""
    high: int | float
    """The greatest value, within 1e18 of zero."""
    log: bool
    """Search evenly in the logarithm."""


Choices = Annotated[tuple[Parameter, ...], Field(min_length=1, max_length=1_000)]
"""The values that a search may give one parameter."""


class _Search(Strict):
    folds: Annotated[int, Field(ge=1, le=20)]
    """The training dates are cut into one more chunk than this. Each later chunk is scored by a fit on earlier ones."""
    score: Literal["ic", "squared_error", "log_loss", "average_precision"]
    """The measure, averaged over the folds, by which parameters are chosen. A tie goes to the first tried."""


class GridSearch(_Search):
    """Try every combination."""

    kind: Literal["grid"]
    space: Annotated[dict[Identifier, Choices], Field(min_length=1)]
    """The values of each parameter. At most 10,000 combinations."""


class SampledSearch(_Search):
    """Try seeded random combinations, or let Optuna's TPE sampler propose them."""

    kind: Literal["random", "optuna"]
    space: Annotated[dict[Identifier, Choices | Range], Field(min_length=1)]
    """The values or the range of each parameter."""
    trials: Annotated[int, Field(ge=1, le=10_000)]
    """How many combinations are tried."""


Search = Annotated[GridSearch | SampledSearch, Field(discriminator="kind")]


class Calibration(Strict):
    """Hold the latest training dates out of the fit, and use them to correct the model's probabilities."""

    method: Literal["sigmoid", "isotonic", "none"]
    """With `none` the dates are only held out, to choose a threshold on."""
    held_out_share: Share
    """The share of training dates held out."""
    minimum_rows: Count
    """With fewer held-out rows, or only one class among them, a fit trains on all its dates and is not calibrated.
    Its record then shows no held-out rows."""
