"""How a result table is declared.

A table is a frozen dataclass for its rows, a function under `@table` that yields them for one panel, and an entry in
its module's `TABLES`. `columns.py` says how the dataclass's fields become typed columns. For example:

    @dataclass(frozen=True, kw_only=True)
    class WorstDayRow:
        strategy: str
        seed: Seed
        worst_return: float

    @table(WorstDayRow, keys=("strategy", "seed"), stage="accounts", version=1)
    def worst_days(analysis: Analysis) -> Iterator[WorstDayRow]:
        '''Each baseline's lowest daily return.'''
        for strategy, seed in analysis.run.seeded():
            returns = analysis.series.accounts[strategy, seed, BASELINE].net_return
            yield WorstDayRow(strategy=strategy, seed=seed, worst_return=returns.min())

    TABLES = (..., worst_days)
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, TypeVar

from prereg.analysis.panel import Analysis
from prereg.analysis.sheet import Cell, Sheet
from prereg.analysis.tables.columns import Column, columns_of
from prereg.protocol.spec.document import Protocol

Row = TypeVar("Row")
Stage = Literal["prices", "accounts", "decisions"]
"""The part of a reproduction that grades a table: reading the prices, replaying the stored target weights through the
accounts, or making the strategies' decisions again."""

PANEL_COLUMN = Column("panel", "text")
STAMP_COLUMNS = (Column("protocol_sha256", "digest"), Column("input_sha256", "digest"), Column("evidence", "text"))
STAMPS = tuple(column.name for column in STAMP_COLUMNS)
"""The columns that end every row. They say which protocol and prices it came from, and give its evidence label."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a table holds, apart from how its rows are computed. Its columns are the fields of `row_type`."""

    name: str
    about: str
    """What readers are told of it, in the reference, a bundle's README and a LaTeX caption."""
    row_type: type
    keys: tuple[str, ...]
    """The fields of `row_type` that tell one row from another."""
    version: int
    """The method version. Raise it whenever a change alters the table's columns or any of its cells."""
    even_if_empty: bool
    """Whether it is written even when it has no rows."""

    @cached_property
    def _row_columns(self) -> dict[str, Column]:
        """The columns of `row_type`, by the attribute path to each one's value."""
        return dict(columns_of(self.row_type))

    @cached_property
    def typed_columns(self) -> dict[str, Column]:
        """Every column by its name, in the header's order."""
        return {column.name: column for column in self._row_columns.values()}

    @property
    def columns(self) -> tuple[str, ...]:
        """The header."""
        return tuple(self.typed_columns)

    def columns_under(self, protocol: Protocol) -> tuple[str, ...]:
        """The header in a study with this protocol."""
        return self.columns

    @property
    def key_columns(self) -> tuple[str, ...]:
        """The columns that tell one row from another in the whole table."""
        return self.keys

    def cells(self, rows: Iterable[Any]) -> Iterable[tuple[Cell, ...]]:
        """Return the values of each instance of `row_type`, in the order of its fields."""
        paths = list(self._row_columns)
        if len(paths) == 1:  # Given one path, `attrgetter` returns the value itself and not a tuple.
            return ((value,) for value in map(attrgetter(paths[0]), rows))
        return map(attrgetter(*paths), rows)


@dataclass(frozen=True, kw_only=True)
class LedgerTable(Description):
    """A table of the whole study, which follows from its ledger. Its rows carry their own panel and stamps."""

    def sheet(self, rows: Iterable[Any]) -> Sheet:
        """Return these instances of `row_type` as text."""
        return Sheet.of(self.columns, self.cells(rows))


@dataclass(frozen=True, kw_only=True)
class Table(Description):
    """A table to which each panel adds rows. The panel's name goes before a row's fields, and the stamps after."""

    rows: Callable[[Analysis], Iterable[Any]]
    """Yields one panel's instances of `row_type`."""
    stage: Stage
    resampled: bool
    """Whether it is computed with NumPy's random stream."""
    further_columns: Callable[[Protocol], Sequence[str]] | None
    """Names the columns that a protocol adds after the keys. A row holds their text in `further_cells`."""

    def columns_under(self, protocol: Protocol) -> tuple[str, ...]:
        """The header, with any further columns."""
        further = self.further_columns(protocol) if self.further_columns else ()
        return (*self.key_columns, *further, *self.columns[len(self.keys) + 1 :]) if further else self.columns

    def cells_under(self, protocol: Protocol, rows: Iterable[Any]) -> Iterable[tuple[Cell, ...]]:
        """Return what `cells` does, with each row's cells in any further columns."""
        if self.further_columns is None:
            return self.cells(rows)
        further = self.further_columns(protocol)
        rows = list(rows)
        keys = len(self.keys)
        return (
            (*cells[:keys], *map(row.further_cells.get, further), *cells[keys:])
            for row, cells in zip(rows, self.cells(rows), strict=True)
        )

    @cached_property
    def typed_columns(self) -> dict[str, Column]:
        """Every column by its name, in the header's order."""
        columns = (PANEL_COLUMN, *self._row_columns.values(), *STAMP_COLUMNS)
        return {column.name: column for column in columns}

    @property
    def key_columns(self) -> tuple[str, ...]:
        """The columns that tell one row from another in the whole table."""
        return (PANEL_COLUMN.name, *self.keys)


def table(
    row_type: type[Row],
    *,
    keys: tuple[str, ...],
    stage: Stage,
    version: int,
    even_if_empty: bool = False,
    resampled: bool = False,
    further_columns: Callable[[Protocol], Sequence[str]] | None = None,
) -> Callable[[Callable[[Analysis], Iterable[Row]]], Table]:
    """Make a `Table` of the function that yields one panel's rows. `Table` and `Description` explain the arguments.

    The function's name becomes the table's name. Its docstring becomes the table's `about`, so write it for a reader
    of the results.
    """

    def declare(rows: Callable[[Analysis], Iterable[Row]]) -> Table:
        return Table(
            name=rows.__name__,
            about=" ".join((rows.__doc__ or "").split()),
            row_type=row_type,
            keys=keys,
            version=version,
            even_if_empty=even_if_empty,
            rows=rows,
            stage=stage,
            resampled=resampled,
            further_columns=further_columns,
        )

    return declare
