"""The records that a run stores of how each model was fitted, and of how it checked that nothing reads the future."""

from datetime import date

from prereg.protocol.spec.learning import Parameter
from prereg.protocol.strict import Strict


class FitRecord(Strict):
    """What one fit was trained on, what it predicted and what it chose. There is one for each fold and seed."""

    strategy: str
    seed: int
    fold: int
    """Counted from 1."""
    asset: str | None
    """The symbol, if each asset has a model of its own."""
    train_start: date
    train_end: date
    label_end: date
    """When its last training label ended."""
    test_start: date
    test_end: date
    training_rows: int
    """How many observations, each one asset on one date. Held-out ones are included."""
    training_dates: int
    training_months: int
    """How many calendar months hold a training date."""
    held_out_rows: int
    """How many of the training observations were kept back, to calibrate on or to choose a threshold on."""
    chosen: dict[str, Parameter]
    """The parameters that the search chose. Empty without a search."""
    threshold: float | None
    """The score from which events were traded, if the fit chose it."""
    importance: tuple[float, ...]
    """One coefficient or importance for each feature, in the protocol's order. Empty if the model has neither."""


class LeakageCheck(Strict):
    """What was recomputed on histories cut short, to check that no value depends on later prices.

    Only a check that passed is recorded: a run in which any value differed has no result.
    """

    expressions: int
    """How many distinct expressions were recomputed."""
    labels: int
    """How many distinct labels were recomputed."""
    cut_dates: tuple[date, ...]
    """The last date of each shortened history on which those were recomputed."""
    user_features: int
    """How many of the user's Python features were recomputed."""
    user_feature_cuts: int
    """On how many shortened histories each of the user's features was recomputed."""
