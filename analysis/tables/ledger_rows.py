"""Declares the two tables that follow from the ledger, `hypotheses` and `deviations`. `study.py` gives their rows."""

from dataclasses import dataclass
from datetime import datetime

from prereg.analysis.tables.columns import Digest, NameOrNumber
from prereg.analysis.tables.spec import LedgerTable


@dataclass(frozen=True, kw_only=True)
class HypothesisRow:
    """One hypothesis, and what was found. The figures are blank until its panel has been run."""

    panel: str
    hypothesis: str
    standing: str
    """`binding` for the first finding of a registered run, and `not binding` for this bundle's, if it differs."""
    statement: str | None
    """The author's words from before the data."""
    addendum: str | None
    """The latest words, if the hypothesis was reworded after the data."""
    family: str
    families: int
    """How many families the study has had since its last version before the data. Each has a level of its own."""
    level: float
    """The family's significance level, such as 0.05."""
    method: str
    """How the family's p-values are adjusted for its size, such as `holm`."""
    subject: str
    against: NameOrNumber
    metric: str
    side: str
    test: str
    """What gives the unadjusted p-value, such as `bootstrap`."""
    estimate: float | None = None
    standard_error: float | None = None
    lower: float | None = None
    """With `upper`, the bounds on the estimate that hold for the whole family at once, where its method gives any."""
    upper: float | None = None
    p_value: float | None = None
    adjusted_p: float | None = None
    adjusted_p_opposite: float | None = None
    verdict: str
    note: str
    causality: str | None = None
    """The weaker label of the strategies that it names."""
    caution: str = ""
    """What to know beside that label, such as the files that their code opened."""
    coverage: float | None = None
    """The chance that all of the family's bounds hold, such as 0.9."""
    margin: float | None = None
    """The smallest effect worth having, if one was registered."""
    adjusted_p_margin: float | None = None
    """For the claim that the effect is smaller than the margin."""
    model: str | None = None
    """The factor model of an alpha."""
    term: str | None = None
    """The regressor of a slope."""
    window: str | None = None
    against_window: str | None = None
    """If there is one, the estimate is the effect in `window` less the effect in this."""
    over_grid: str | None = None
    """`average`, `any`, `most` or `all`, if the claim is about the subject's whole grid."""
    tail: float | None = None
    """The share of sessions that an expected shortfall averages."""
    protocol_sha256: Digest
    input_sha256: Digest = None
    """Blank until the panel has prices."""
    evidence: str
    """`registered`, `deviated`, `exploratory` or `rehearsal`."""


@dataclass(frozen=True, kw_only=True)
class DeviationRow:
    """One departure from the first plan."""

    kind: str
    what: str
    before: str
    after: str
    reason: str
    timing: str
    """Whether prices or results had been seen by then."""
    time: datetime
    panel: str
    """Blank if it concerns the whole study."""
    protocol_sha256: Digest
    input_sha256: Digest
    evidence: str


_DECIDING_P_COLUMNS = {"contradicted": "adjusted_p_opposite", "negligible": "adjusted_p_margin"}
P_NAMES = {
    "adjusted_p": "adjusted p",
    "adjusted_p_opposite": "its opposite's adjusted p",
    "adjusted_p_margin": "its margin's adjusted p",
}
"""What a sentence calls each column that `deciding_p_column` can give."""


def deciding_p_column(verdict: str) -> str:
    """The column of the p-value that gave a verdict. A claim is contradicted by the p-value of its opposite."""
    return _DECIDING_P_COLUMNS.get(verdict, "adjusted_p")


hypotheses = LedgerTable(
    name="hypotheses",
    about="Every registered test and its verdict. A hypothesis's first finding binds; a later one that differs is "
    "listed beside it. The estimate is the subject less what it is tested against, or less the mean of its null.",
    row_type=HypothesisRow,
    keys=("panel", "hypothesis", "standing"),
    version=2,
    even_if_empty=True,
)
deviations = LedgerTable(
    name="deviations",
    about="Every departure from the first plan: what, before, after, why and when.",
    row_type=DeviationRow,
    keys=("kind", "what"),
    version=2,
    even_if_empty=True,
)
TABLES = (hypotheses, deviations)
