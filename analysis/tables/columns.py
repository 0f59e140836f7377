"""Turns the fields of a table's row dataclass into typed columns.

A field's type gives its column's kind: `str` is text, `int` an integer, `float` a number, and so on. Any of these
may be `| None`, which is written as a blank. The aliases below mark what a plain type cannot say. A field whose type
is another dataclass stands for that class's columns, so that tables can share a group of them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from datetime import date, datetime
from typing import Annotated, Any, Literal, get_origin, get_type_hints

from prereg.analysis.sheet import NUMBER

Kind = Literal["text", "integer", "number", "date", "time", "digest", "mixed"]
"""What a column holds. A `mixed` column has a number in some rows and a name in others."""

Digest = Annotated[str | None, "digest"]
"""A SHA-256 hash in hexadecimal."""
Seed = Annotated[str, "mixed"]
"""A seed's number, or `deterministic` for a strategy that has no seeds."""
NameOrNumber = Annotated[str | float | None, "mixed"]
"""Such as what a hypothesis is tested against: another series, or a constant."""
DateText = Annotated[str, "date"]
"""A day or a month that is already in ISO form."""
DrawnNumber = Annotated[float, "number", "drawn"]
"""A number that comes from bootstrap draws, in a table whose other columns do not."""
DrawnCount = Annotated[int, "integer", "drawn"]
"""An integer that comes from bootstrap draws, in a table whose other columns do not."""
FurtherCells = Mapping[str, str]
"""The type of a field called `further_cells`, which is no column. See `Table.further_columns`."""

_KIND_OF_TYPE: dict[type, Kind] = {str: "text", int: "integer", float: "number", date: "date", datetime: "time"}


@dataclass(frozen=True)
class Column:
    """One column of a result table."""

    name: str
    kind: Kind
    drawn: bool = False
    """Whether its values come from bootstrap draws, while the table's other columns do not."""

    def is_number(self, cell: str) -> bool:
        """Return whether a cell of this column is a quantity. A hash or a symbol may look like one, but is not."""
        return self.kind in ("integer", "number", "mixed") and NUMBER.fullmatch(cell) is not None


def columns_of(row_type: type) -> Iterator[tuple[str, Column]]:
    """Yield each column of a row dataclass in order, after the attribute path to its value, such as `outcomes.cagr`."""
    for name, annotation in get_type_hints(row_type, include_extras=True).items():
        if isinstance(annotation, type) and is_dataclass(annotation):
            for path, column in columns_of(annotation):
                yield f"{name}.{path}", column
        elif annotation != FurtherCells:
            yield name, _column(name, annotation)


def _column(name: str, annotation: Any) -> Column:
    """Return the column that one field declares. Raises `TypeError` if the field's type has no kind."""
    if get_origin(annotation) is Annotated:
        kind, *marks = annotation.__metadata__
        return Column(name, kind, drawn="drawn" in marks)
    for plain_type, kind in _KIND_OF_TYPE.items():
        if annotation in (plain_type, plain_type | None):
            return Column(name, kind)
    raise TypeError(f"The column {name} has the type {annotation}, which is no kind of column.")
