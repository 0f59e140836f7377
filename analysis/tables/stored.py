"""Says what the columns of a stored table hold.

A bundle keeps each table under the header that its own release wrote. That may lack a column of this release's table
or have one more, and the table itself may be one that this release does not know.
"""

from dataclasses import dataclass
from typing import Self

from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.catalog import DESCRIPTIONS
from prereg.analysis.tables.columns import Column
from prereg.analysis.tables.spec import PANEL_COLUMN, STAMP_COLUMNS

_UNKNOWN_TABLE = "This table comes from another release."
_COMMON_COLUMNS = {column.name: column for column in (PANEL_COLUMN, *STAMP_COLUMNS)}


@dataclass(frozen=True, kw_only=True)
class StoredTable:
    """A bundle's sheet, with as much of its description as this release has."""

    name: str
    about: str
    sheet: Sheet
    columns: dict[str, Column]
    """Each column of the sheet's header, by name."""
    keys: tuple[str, ...]
    """The columns that tell one row from another. All are in the header."""

    @classmethod
    def of(cls, name: str, sheet: Sheet) -> Self:
        """Describe the sheet of the table `name`. An unknown column is `mixed`: a cell is a number if it looks so."""
        description = DESCRIPTIONS.get(name)
        known = description.typed_columns if description else _COMMON_COLUMNS
        columns = {column: known.get(column, Column(column, "mixed")) for column in sheet.columns}
        if description and set(description.key_columns) <= columns.keys():
            keys = description.key_columns
        else:
            keys = _leading_keys(sheet)
        about = description.about if description else _UNKNOWN_TABLE
        return cls(name=name, about=about, sheet=sheet, columns=columns, keys=keys)


def _leading_keys(sheet: Sheet) -> tuple[str, ...]:
    """Return the fewest leading columns that tell the distinct rows apart. Every table starts with its keys."""
    distinct_rows = len(set(sheet.rows))
    for count in range(1, len(sheet.columns)):
        if len({row[:count] for row in sheet.rows}) == distinct_rows:
            return sheet.columns[:count]
    return sheet.columns
