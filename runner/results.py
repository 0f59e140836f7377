"""A finished run, as the Python API returns it."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.stored import StoredTable
from prereg.artifacts.bundle.contents import Bundle
from prereg.protocol.errors import suggestion
from prereg.protocol.run_kinds import Evidence
from prereg.protocol.spec.execution import BASELINE

if TYPE_CHECKING:
    import pandas as pd


def _data_frame(table: StoredTable) -> "pd.DataFrame":
    """Return a table with its numbers as numbers, blank ones as NaN, and its text exactly as it is stored."""
    import pandas as pd

    frame = pd.read_csv(io.BytesIO(table.sheet.content()), keep_default_na=False, na_values=[""])
    for name, column in table.columns.items():
        # A key such as `seed` is text even if all its cells are numbers, so that tables can be joined on it.
        is_mixed_key = column.kind == "mixed" and name in table.keys
        if column.kind in ("text", "digest") or is_mixed_key:
            frame[name] = pd.array(table.sheet.column(name), dtype="str")
    return frame


class Tables(Mapping[str, "pd.DataFrame"]):
    """Result tables by name. Each becomes a DataFrame when it is asked for."""

    def __init__(self, sheets: Mapping[str, Sheet]) -> None:
        self.sheets = sheets

    def __getitem__(self, name: str) -> "pd.DataFrame":
        if name not in self.sheets:
            raise KeyError(f"There is no table {name!r}.{suggestion(name, self.sheets)}")
        return _data_frame(StoredTable.of(name, self.sheets[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.sheets)

    def __len__(self) -> int:
        return len(self.sheets)

    def __repr__(self) -> str:
        return f"Tables({', '.join(self.sheets)})"


@dataclass(frozen=True, repr=False)
class Results:
    """A finished run: the folder of its bundle, and the bundle's contents."""

    path: Path
    bundle: Bundle

    @property
    def report(self) -> Path:
        """The path of the HTML report."""
        return self.path / "data" / "report.html"

    @property
    def evidence(self) -> Evidence:
        """The weakest of the panels' evidence labels."""
        return self.bundle.evidence

    @property
    def tables(self) -> Tables:
        """Every result table, such as `tables["family_summary"]`."""
        return Tables(self.bundle.sheets)

    @property
    def summary(self) -> "pd.DataFrame":
        """Each strategy's main figures under the baseline, indexed by panel and strategy."""
        frame = self.tables["family_summary"]
        shown = ["annualized_arithmetic_return", "cash_excess_sharpe", "cagr", "max_drawdown", "evidence"]
        baselines = frame[frame["variant"] == BASELINE]
        return baselines.set_index(["panel", "strategy"])[shown]

    def __repr__(self) -> str:
        return f"Results({self.path.name}, {self.evidence})\n{self.summary.round(4).to_string()}"

    def _repr_html_(self) -> str:
        """Return what a notebook shows."""
        return f"<p>Run {self.path.name}: <b>{self.evidence}</b></p>{self.summary.round(4).to_html()}"
