"""What a bundle claims, in plain text for a reviewer: its hypotheses, its label, and how its data stand to its plan."""

from dataclasses import dataclass

from prereg.analysis.tables.ledger_rows import deciding_p_column
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Report, disclosures
from prereg.artifacts.report.header.cautions import plain_line, results_elsewhere
from prereg.artifacts.report.header.hindsight import TIMING_MEANINGS, Timing, timing_of
from prereg.artifacts.report.hypothesis_wording import tested_comparison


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
    metric: str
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
    prior_trials: int
    """The most that the author has declared outside the ledger."""
    already_seen: tuple[str, ...]
    """The author's words from before the data, and then the latest if they differ."""
    hypotheses: tuple[Hypothesis, ...]
    elsewhere: tuple[str, ...]
    """A line for each kind of binding result that is not in the bundle."""

    @classmethod
    def of(cls, bundle: Bundle) -> "Overview":
        """Sum up a bundle that has passed its audit."""
        report = Report(bundle)
        timing = timing_of(report)
        declared = disclosures(bundle)
        return cls(
            title=bundle.plan.protocol.title,
            evidence=bundle.evidence,
            evidence_meaning=bundle.evidence_meaning,
            timing=timing,
            timing_meaning=TIMING_MEANINGS[timing],
            prior_trials=max(each.prior_trials for each in declared),
            already_seen=tuple(dict.fromkeys(each.already_seen for each in declared)),
            hypotheses=tuple(_hypothesis(row) for row in report.tables.rows("hypotheses")),
            elsewhere=tuple(plain_line(fact) for fact in results_elsewhere(report)),
        )


def _hypothesis(row: Row) -> Hypothesis:
    return Hypothesis(
        hypothesis=row["hypothesis"],
        panel=row["panel"],
        statement=row["statement"],
        tested=tested_comparison(row),
        family=row["family"],
        families=int(row["families"]),
        level=float(row["level"]),
        metric=row["metric"],
        estimate=row.value("estimate"),
        deciding_p=row.value(deciding_p_column(row["verdict"])),
        verdict=row["verdict"],
        standing=row["standing"],
        evidence=row["evidence"],
        addendum=row["addendum"],
        caution=row["caution"],
        note=row["note"],
    )
