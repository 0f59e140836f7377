"""What a bundle claims, in plain text for a reviewer: its hypotheses, its label, and how its data stand to its plan."""

from dataclasses import dataclass
from typing import Literal

from prereg.analysis.tables.development import development
from prereg.analysis.tables.ledger_rows import deciding_p_column
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Report, has_market_prices
from prereg.artifacts.report.header.cautions import plain_line, results_elsewhere
from prereg.artifacts.report.header.development import is_holdout
from prereg.artifacts.report.hypothesis_wording import tested_comparison

Timing = Literal["simulated", "retrospective", "holdout not confirmed", "holdout", "partly prospective", "prospective"]
_TIMING_MEANINGS: dict[Timing, str] = {
    "simulated": "No session here is from a market.",
    "retrospective": "The plan could have been written with these prices in view.",
    "holdout not confirmed": "The ledger shows no trial on these dates, but a trial's code opened data of its own.",
    "holdout": "The data existed before the freeze, and the ledger shows no earlier trial on these dates.",
    "partly prospective": "Only some sessions came after the freeze, as the ledger dates it. The results pool them.",
    "prospective": "Every session came after the freeze, as the ledger dates it.",
}


@dataclass(frozen=True)
class Hypothesis:
    """One claim and its verdict. The fields are columns of the table `hypotheses`, but for two."""

    hypothesis: str
    panel: str
    statement: str
    """The author's own words, which nothing checks."""
    tested: str
    """What was compared with what."""
    family: str
    families: int
    level: float
    estimate: float | None
    deciding_p: float | None
    """The adjusted p-value that gave the verdict: that of the claim, of its opposite or of its margin."""
    verdict: str
    standing: str
    evidence: str
    addendum: str
    caution: str
    note: str


@dataclass(frozen=True)
class Overview:
    """The first things that a reviewer asks of a bundle."""

    title: str
    evidence: str
    evidence_meaning: str
    timing: Timing
    timing_meaning: str
    hypotheses: tuple[Hypothesis, ...]
    elsewhere: tuple[str, ...]
    """A line for each kind of binding result that is not in the bundle."""

    @classmethod
    def of(cls, bundle: Bundle) -> "Overview":
        """Sum up a bundle that has passed its audit."""
        report = Report(bundle)
        timing = _timing(report)
        return cls(
            title=bundle.plan.protocol.title,
            evidence=bundle.evidence,
            evidence_meaning=bundle.evidence_meaning,
            timing=timing,
            timing_meaning=_TIMING_MEANINGS[timing],
            hypotheses=tuple(_hypothesis(row) for row in report.tables.rows("hypotheses")),
            elsewhere=tuple(plain_line(fact) for fact in results_elsewhere(report)),
        )


def _timing(report: Report) -> Timing:
    if not any(has_market_prices(run) for run in report.bundle.runs):
        return "simulated"
    panels = report.tables.rows("panels", status="run")
    if any(row.value("prospective_sessions") for row in panels):
        return "partly prospective" if any(row.value("retrospective_sessions") for row in panels) else "prospective"
    if not is_holdout(report):
        return "retrospective"
    opened_data = any(row.value("trials_that_opened_data") for row in report.tables.rows(development.name))
    return "holdout not confirmed" if opened_data else "holdout"


def _hypothesis(row: Row) -> Hypothesis:
    return Hypothesis(
        hypothesis=row["hypothesis"],
        panel=row["panel"],
        statement=row["statement"],
        tested=tested_comparison(row),
        family=row["family"],
        families=int(row["families"]),
        level=float(row["level"]),
        estimate=row.value("estimate"),
        deciding_p=row.value(deciding_p_column(row["verdict"])),
        verdict=row["verdict"],
        standing=row["standing"],
        evidence=row["evidence"],
        addendum=row["addendum"],
        caution=row["caution"],
        note=row["note"],
    )
