"""A finished run, as the Python API returns it."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.analysis.sheet import Sheet
from prereg.artifacts.bundle.contents import Bundle
from prereg.protocol.errors import suggestion
from prereg.protocol.run_kinds import Evidence

if TYPE_CHECKING:
    import pandas as pd

_TEXT_COLUMNS = ("panel", "strategy", "other", "symbol", "asset", "feature", "hypothesis", "family", "before", "after")


class Tables(Mapping[str, "pd.DataFrame"]):
    """Result tables by name, as DataFrames."""

    def __init__(self, sheets: Mapping[str, Sheet]) -> None:
        self.sheets = sheets

    def __getitem__(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        if name not in self.sheets:
            raise KeyError(f"There is no table {name!r}.{suggestion(name, self.sheets)}")
        sheet = self.sheets[name]
        frame = pd.read_csv(io.BytesIO(sheet.content()), keep_default_na=False, na_values=[""])
        for position, column in enumerate(sheet.columns):
            if (
                column in _TEXT_COLUMNS
                or column.endswith("sha256")
                or (column == "seed" and "block_length" not in frame)
            ):
                frame[column] = pd.array([row[position] for row in sheet.rows], dtype="str")
        return frame

    def __iter__(self) -> Iterator[str]:
        return iter(self.sheets)

    def __len__(self) -> int:
        return len(self.sheets)

    def __repr__(self) -> str:
        return f"Tables({', '.join(self.sheets)})"


@dataclass(frozen=True, repr=False)
class Results:
    """A bundle on disk, and its tables."""

    path: Path
    bundle: Bundle

    @property
    def report(self) -> Path:
        """The page to open."""
        return self.path / "data" / "report.html"

    @property
    def evidence(self) -> Evidence:
        """The weakest label among the panels."""
        return self.bundle.evidence

    @property
    def tables(self) -> Tables:
        """Every result table, such as `tables["family_summary"]`."""
        return Tables(self.bundle.sheets)

    @property
    def summary(self) -> "pd.DataFrame":
        """Each strategy's baseline, by panel."""
        frame = self.tables["family_summary"]
        shown = ["annualized_arithmetic_return", "cash_excess_sharpe", "cagr", "max_drawdown", "evidence"]
        return frame[frame["variant"] == "baseline"].set_index(["panel", "strategy"])[shown]

    def __repr__(self) -> str:
        return f"Results({self.path.name}, {self.evidence})\n{self.summary.round(4).to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>Run {self.path.name}: <b>{self.evidence}</b></p>{self.summary.round(4).to_html()}"
