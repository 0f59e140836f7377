"""What is kept on record of how strategies were fitted and checked."""

from datetime import date

from prereg.protocol.spec.learning import Parameter
from prereg.protocol.strict import Strict


class FitRecord(Strict):
    """What one fit saw and chose."""

    strategy: str
    seed: int
    fold: int
    asset: str | None
    train_start: date
    train_end: date
    label_end: date
    """When its last training label ended."""
    test_start: date
    test_end: date
    training_rows: int
    training_dates: int
    training_months: int
    held_out_rows: int
    chosen: dict[str, Parameter]
    threshold: float | None
    importance: tuple[float, ...]


class LeakageCheck(Strict):
    """What was recomputed on shortened histories. A run in which anything differed has no result."""

    expressions: int
    labels: int
    cut_dates: tuple[date, ...]
    user_features: int
    user_feature_cuts: int
