"""How ranked trials are shown, in a terminal and in a notebook alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

BEST_SHOWN = 10


class Figure(NamedTuple):
    """How one of a trial's figures is headed and printed."""

    heading: str
    number_format: str

    def text(self, value: float | None) -> str:
        """Return a value as it is shown. One that is undefined is blank."""
        return "" if value is None else format(value, self.number_format)


FIGURES = {
    "cash_excess_sharpe": Figure("Sharpe", ".2f"),
    "deflated_sharpe_probability": Figure("deflated", ".2f"),
    "sampling_deflated_sharpe_probability": Figure("by sampling", ".2f"),
    "annualized_arithmetic_return": Figure("return", ".1%"),
    "max_drawdown": Figure("drawdown", ".1%"),
    "annualized_one_way_turnover": Figure("turnover", ".1f"),
}


def brief_table(table: "pd.DataFrame", shown: Sequence[int], just_run: Sequence[int]) -> "pd.DataFrame":
    """Return some trials of `Trials.table`, with a star on those just run, and without columns that say nothing."""
    alike = [name for name in ("panel", "evaluation_start", "end") if table[name].nunique() <= 1]
    if not table["note"].any():
        alike.append("note")
    frame = table.loc[list(shown)].drop(columns=[*alike, "evidence"])
    for name, figure in FIGURES.items():
        frame[name] = frame[name].map(figure.text, na_action="ignore")
    if just_run:
        frame.insert(0, "", ["*" if number in just_run else "" for number in frame.index])
    headings = {name: figure.heading for name, figure in FIGURES.items()}
    return frame.astype(object).where(frame.notna(), "").rename(columns=headings)
