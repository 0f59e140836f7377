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
    """`binding` for the first finding of a registered run, and `not binding` for any other."""
    statement: str | None
    family: str
    level: float
    method: str
    subject: str
    against: NameOrNumber
    metric: str
    side: str
    test: str
    estimate: float | None = None
    standard_error: float | None = None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None
    adjusted_p: float | None = None
    adjusted_p_opposite: float | None = None
    verdict: str
    note: str
    protocol_sha256: Digest
    input_sha256: Digest = None
    evidence: str


@dataclass(frozen=True, kw_only=True)
class DeviationRow:
    """One departure from the first plan."""

    kind: str
    what: str
    before: str
    after: str
    reason: str
    timing: str
    time: datetime
    panel: str
    """Blank if it concerns the whole study."""
    protocol_sha256: Digest
    input_sha256: Digest
    evidence: str


hypotheses = LedgerTable(
    name="hypotheses",
    about="Every registered test and its verdict. A hypothesis's first finding binds; a later one that differs is "
    "listed beside it. The estimate is the subject less what it is tested against, or less the mean of its null.",
    row_type=HypothesisRow,
    keys=("panel", "hypothesis", "standing"),
    version=1,
    always=True,
)
deviations = LedgerTable(
    name="deviations",
    about="Every departure from the first plan: what, before, after, why and when.",
    row_type=DeviationRow,
    keys=("kind", "what"),
    version=1,
    always=True,
)
TABLES = (hypotheses, deviations)
