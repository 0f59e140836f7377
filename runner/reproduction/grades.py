"""What a reproduction finds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from prereg.artifacts.methods import MadeBy
from prereg.artifacts.report.header.overview import Overview
from prereg.protocol.ledger.events import Verdict
from prereg.protocol.run_kinds import Evidence

Grade = Literal["different", "not established", "within tolerance", "identical"]
"""From the worst to the best."""
MEANINGS: dict[Grade, str] = {
    "different": "Some of the author's results do not follow from your prices. Either set of prices may be at fault.",
    "not established": "Some of the author's results could be neither confirmed nor refuted.",
    "within tolerance": "The author's results follow from your prices, as closely as noise and rounding allow.",
    "identical": "The author's results follow exactly from your prices.",
}


def rank(grade: Grade) -> int:
    """A grade's place, from 0 for the worst."""
    return get_args(Grade).index(grade)


def worst(grades: Iterable[Grade]) -> Grade:
    """The grade of a whole, from those of its parts."""
    return min(grades, key=rank, default="identical")


@dataclass(frozen=True)
class Graded:
    """A grade, and sentences that say what led to it."""

    grade: Grade
    details: tuple[str, ...] = ()

    @staticmethod
    def of(parts: Iterable["Graded"]) -> "Graded":
        """Several together: the worst grade, and each distinct sentence, those of the worst parts first."""
        ordered = sorted(parts, key=lambda part: rank(part.grade))
        details = dict.fromkeys(detail for part in ordered for detail in part.details)
        return Graded(worst(part.grade for part in ordered), tuple(details))

    def unless_method_changed(self, made_by: MadeBy, methods: Iterable[str]) -> "Graded":
        """Turn "different" into "not established" if one of the methods behind it has changed since the run."""
        excuse = made_by.excuse(methods)
        if self.grade != "different" or excuse is None:
            return self
        return Graded("not established", (*self.details, excuse))


@dataclass(frozen=True)
class Figure:
    """One of the figures of a strategy's baseline or of a benchmark, on the author's prices and on the reviewer's."""

    strategy: str
    name: str
    """Its column in `family_summary`."""
    author: float | None
    reviewer: float | None
    """None if it is undefined, or the strategy was not run again."""


@dataclass(frozen=True)
class PanelGrades:
    """The prices' grade only explains the other two: prices may differ where no result depends on them."""

    panel: str
    prices: Graded
    accounts: Graded
    """The bundled tapes, replayed on the auditor's prices."""
    decisions: Graded
    """The strategies, run again."""
    figures: tuple[Figure, ...] = ()
    rounding: str = ""
    """A sentence, if the reviewer's prices are rounded enough to widen the tolerances."""

    @property
    def grade(self) -> Grade:
        """The worse of the accounts and the decisions."""
        return worst([self.accounts.grade, self.decisions.grade])

    @property
    def parts(self) -> dict[str, Graded]:
        """The three grades by name."""
        return {"prices": self.prices, "accounts": self.accounts, "decisions": self.decisions}


@dataclass(frozen=True)
class Tested:
    """What one set of prices says of a hypothesis."""

    __test__ = False  # Keeps pytest from collecting this class.

    estimate: float | None
    standard_error: float | None
    deciding_p: float | None
    """The adjusted p-value that gave the verdict. None while the family is incomplete."""
    verdict: Verdict


@dataclass(frozen=True)
class VerdictCheck:
    """A hypothesis, on the author's prices and on the reviewer's."""

    hypothesis: str
    panel: str
    metric: str
    level: float
    author: Tested
    reviewer: Tested | None
    """None if its test was not run again."""

    @property
    def outcome(self) -> Literal["changed", "not retested", "pending", "survived"]:
        """Whether the frozen plan gives the same verdict on the reviewer's prices. Its figures may still differ."""
        if self.reviewer is None:
            return "not retested"
        if self.reviewer.verdict != self.author.verdict:
            return "changed"
        return "pending" if self.author.verdict == "pending" else "survived"


@dataclass(frozen=True)
class Reproduction:
    """Every panel's grades, and what became of every verdict."""

    evidence: Evidence
    panels: tuple[PanelGrades, ...]
    cautions: tuple[str, ...]
    """Those of the bundle's first screen. A result that rests on the future can be reproduced exactly."""
    verdicts: tuple[VerdictCheck, ...]
    overview: Overview
    """What the bundle claims."""
    bundle_sha256: str | None
    """Of the zip. A folder has none."""

    @property
    def grade(self) -> Grade:
        """The worst of all accounts and decisions."""
        return worst(panel.grade for panel in self.panels)

    def __repr__(self) -> str:
        lines = [f"Reproduction({self.grade}, {self.evidence})", *self.cautions]
        lines += [f"  {check.hypothesis}: {check.author.verdict}: {check.outcome}" for check in self.verdicts]
        for panel in self.panels:
            for part, graded in panel.parts.items():
                lines.append(f"  {panel.panel}: {part}: {graded.grade}")
                lines += [f"    {detail}" for detail in graded.details]
        return "\n".join(lines)
