"""The author's side of a reproduction: one panel of the bundle, and how a difference from it is graded."""

from collections.abc import Iterable

from prereg.analysis import results
from prereg.analysis.comparison import Difference
from prereg.analysis.tables.catalog import TABLES
from prereg.analysis.tables.spec import Stage
from prereg.artifacts.audit.random_streams import other_library
from prereg.artifacts.bundle.contents import Bundle, table_path
from prereg.artifacts.methods import MadeBy
from prereg.runner.reproduction.grades import Graded


class Original:
    """What a bundle holds of one panel's run, and the release that made it."""

    def __init__(self, bundle: Bundle, name: str) -> None:
        self.panel = bundle.panels[name]
        self.run = self.panel.run
        self.has_series = bundle.daily_series
        self._sheets = bundle.sheets_of(name)
        self.results = results.recorded(self.run, self._sheets)
        self.made_by = MadeBy(self.run.attempt.start.methods)

    def names_of_stage(self, stage: Stage) -> list[str]:
        """The results that one part of a reproduction grades. A table that came after the run's release is left out."""
        names = results.names_of_stage(stage)
        return [name for name in names if name not in TABLES or self.made_by.had(f"table.{name}")]

    def is_by_earlier_method(self, cell: Difference) -> bool:
        """Whether the table or test behind a cell has changed since the run. No amount of noise need explain it."""
        return bool(self.made_by.changed([results.method_behind(cell)]))

    def graded_cells(self, cells: Iterable[Difference]) -> list[Graded]:
        """Grade cells that noise in the prices does not explain.

        Each is "different", unless an earlier method made it, or another library drew its random numbers and sampling
        error covers it.
        """
        grades = []
        for cell in cells:
            graded = Graded("different", (str(cell),)).unless_method_changed(
                self.made_by, [results.method_behind(cell)]
            )
            library = other_library(self.panel, cell)
            if library and graded.grade == "different":
                why = f"Some figures agree only within sampling error. Install the bundle's {library} to check them."
                graded = Graded("not established", (why,))
            grades.append(graded)
        return grades

    def retired_tables(self) -> list[Graded]:
        """The tables that the run wrote and that this release no longer computes."""
        return [
            Graded("different", (f"{table_path(name)} is not a table of this release.",)).unless_method_changed(
                self.made_by, [f"table.{name}"]
            )
            for name in self._sheets
            if name not in TABLES
        ]
