"""What a reproduction finds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from prereg.artifacts.methods import MadeBy
from prereg.protocol.run_kinds import Evidence

Grade = Literal["different", "not established", "within tolerance", "identical"]
"""From the worst to the best."""


def worst(grades: Iterable[Grade]) -> Grade:
    """The grade of a whole, from those of its parts."""
    return min(grades, key=get_args(Grade).index, default="identical")


@dataclass(frozen=True)
class Graded:
    """A grade, and sentences that say what led to it."""

    grade: Grade
    details: tuple[str, ...] = ()

    @staticmethod
    def of(parts: Iterable["Graded"]) -> "Graded":
        """Several together: the worst grade, and each distinct sentence, those of the worst parts first."""
        ordered = sorted(parts, key=lambda part: get_args(Grade).index(part.grade))
        details = dict.fromkeys(detail for part in ordered for detail in part.details)
        return Graded(worst(part.grade for part in ordered), tuple(details))

    def unless_method_changed(self, made_by: MadeBy, methods: Iterable[str]) -> "Graded":
        """Turn "different" into "not established" if one of the methods behind it has changed since the run."""
        excuse = made_by.excuse(methods)
        if self.grade != "different" or excuse is None:
            return self
        return Graded("not established", (*self.details, excuse))


@dataclass(frozen=True)
class PanelGrades:
    """The prices' grade only explains the other two: prices may differ where no result depends on them."""

    panel: str
    prices: Graded
    accounts: Graded
    """The bundled tapes, replayed on the auditor's prices."""
    decisions: Graded
    """The strategies, run again."""


@dataclass(frozen=True)
class Reproduction:
    """Every panel's grades."""

    evidence: Evidence
    panels: tuple[PanelGrades, ...]
    cautions: tuple[str, ...]
    """Those of the bundle's first screen. A result that rests on the future can be reproduced exactly."""

    @property
    def grade(self) -> Grade:
        """The worst of all accounts and decisions."""
        return worst(part.grade for panel in self.panels for part in (panel.accounts, panel.decisions))

    def __repr__(self) -> str:
        lines = [f"Reproduction({self.grade}, {self.evidence})", *self.cautions]
        for panel in self.panels:
            for part, graded in (
                ("prices", panel.prices),
                ("accounts", panel.accounts),
                ("decisions", panel.decisions),
            ):
                lines.append(f"  {panel.panel}: {part}: {graded.grade}")
                lines += [f"    {detail}" for detail in graded.details]
        return "\n".join(lines)
