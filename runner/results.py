"""A finished run, as the Python API returns it."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from prereg.analysis.series import benchmark_keys
from prereg.analysis.series_files import read_series
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.stored import StoredTable
from prereg.artifacts.bundle.contents import Bundle, BundledPanel
from prereg.artifacts.report.header.cautions import main_cautions
from prereg.protocol.errors import suggestion
from prereg.protocol.run_kinds import Evidence
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.strategies import DETERMINISTIC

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


class _Baseline(NamedTuple):
    """One seed of one strategy, on a panel."""

    panel: BundledPanel
    strategy: str
    seed: str


class Weights(Mapping[str, "pd.DataFrame"]):
    """Target weights by decision date and symbol, under the names of `Results.returns`. Each is made when asked for."""

    def __init__(self, baselines: Mapping[str, _Baseline]) -> None:
        self._baselines = baselines

    def __getitem__(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        if name not in self._baselines:
            raise KeyError(f"There are no weights of {name!r}.{suggestion(name, self._baselines)}")
        panel, strategy, seed = self._baselines[name]
        tape = panel.stored_tape(panel.run.tape_files()[strategy, seed, BASELINE]).tape()
        return pd.DataFrame(tape.weights, pd.DatetimeIndex(tape.dates, name="date"), list(tape.symbols))

    def __iter__(self) -> Iterator[str]:
        return iter(self._baselines)

    def __len__(self) -> int:
        return len(self._baselines)

    def __repr__(self) -> str:
        return f"Weights({', '.join(self._baselines)})"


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

    @property
    def cautions(self) -> list[str]:
        """What was seen first, and why the decisions may rest on more than the past, as the report says it."""
        return main_cautions(self.bundle)

    @cached_property
    def returns(self) -> "pd.DataFrame":
        """Each baseline's net returns by date, with buy-and-hold's and each benchmark's.

        A column has its strategy's name: as in `mom.7` if it has seeds, and `us/mom` if the run has several panels.
        """
        import pandas as pd

        columns = {}
        for name, panel in self.bundle.panels.items():
            run = panel.run
            if not run.strategies:
                continue
            series = read_series(panel.files, run.protocol, name, run.strategies)
            benchmarks = [key[:2] for key in benchmark_keys(run.protocol, name)]
            for strategy, seed in (*run.seeded(), *benchmarks):
                net = series.accounts[strategy, seed, BASELINE].net_return
                columns[self._name_of(_Baseline(panel, strategy, seed))] = pd.Series(
                    net, pd.DatetimeIndex(series.dates)
                )
        return pd.DataFrame(columns).rename_axis(index="date")

    @property
    def weights(self) -> Weights:
        """Each baseline's target weights, such as `weights["mom"]`."""
        baselines = [_Baseline(panel, *key) for panel in self.bundle.panels.values() for key in panel.run.seeded()]
        return Weights({self._name_of(baseline): baseline for baseline in baselines})

    def _name_of(self, baseline: _Baseline) -> str:
        name = baseline.strategy
        if baseline.seed != DETERMINISTIC:
            name += f".{baseline.seed}"
        if len(self.bundle.panels) > 1:
            name = f"{baseline.panel.run.name}/{name}"
        return name

    def _shown(self) -> list["pd.DataFrame"]:
        """The summary, and the verdicts if there are any."""
        verdicts = self.tables["hypotheses"].set_index("hypothesis")[["standing", "estimate", "adjusted_p", "verdict"]]
        return [frame.round(4) for frame in (self.summary, verdicts) if len(frame)]

    def __repr__(self) -> str:
        tables = [frame.to_string() for frame in self._shown()]
        return "\n".join([f"Results({self.path.name}, {self.evidence})", *self.cautions, *tables])

    def _repr_html_(self) -> str:
        """Return what a notebook shows."""
        cautions = [f"<p>{escape(caution)}</p>" for caution in self.cautions]
        tables = [frame.to_html() for frame in self._shown()]
        return "".join([f"<p>Run {self.path.name}: <b>{self.evidence}</b></p>", *cautions, *tables])
