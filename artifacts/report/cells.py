"""Rows of the result tables, and their cells as a page shows them."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import NamedTuple

from prereg.analysis.sheet import NUMBER, Sheet

MINUS = "\N{MINUS SIGN}"
UNDEFINED = "n/a"
P_VALUE = "p"
_SMALLEST_P = 0.0001
_LARGEST_PLAIN = 1e7
_LARGEST_DRAWN = 1e100


class Quote(NamedTuple):
    """What a page shows of one cell, with the mark by which `misquoted` finds the cell again."""

    text: str
    cell: str

    def __html__(self) -> str:
        return f'<span data-cell="{self.cell}">{escape(self.text)}</span>'


def shown(value: float, form: str) -> str:
    """A number in one of Python's formats, or as a p-value. Zero has no sign."""
    if form == P_VALUE:
        return f"<{_SMALLEST_P}" if 0 <= value < _SMALLEST_P else shown(value, ".4f")
    text = format(value, form if abs(value) < _LARGEST_PLAIN else ".2e")
    if not text.strip("+-0.%"):
        return text.lstrip("+-")
    return MINUS + text[1:] if text[0] == "-" else text


def fitting_form(values: Iterable[float | None], kind: str = "f") -> str:
    """A signed format, `f` or `%`, that shows the largest of these to three digits."""
    largest = max((abs(value) for value in values if value), default=1.0) * (100 if kind == "%" else 1)
    return f"+.{min(max(2 - exponent(largest), 1), 6)}{kind}"


def exponent(value: float) -> int:
    """The power of ten of a number's first digit. Unlike `log10`, it is the same on every platform."""
    return int(f"{value:.12e}".partition("e")[2])


class Row:
    """One row. A cell may be blank, and in an altered bundle it may be anything."""

    __slots__ = ("_cells", "_columns", "_number", "_table")

    def __init__(self, table: str, number: int, columns: Mapping[str, int], cells: tuple[str, ...]) -> None:
        self._table, self._number, self._columns, self._cells = table, number, columns, cells

    def __getitem__(self, column: str) -> str:
        return self._cells[self._columns[column]]

    def value(self, column: str) -> float | None:
        """The cell's number, if it has one."""
        cell = self[column]
        return value if NUMBER.fullmatch(cell) and abs(value := float(cell)) < _LARGEST_DRAWN else None

    def quote(self, column: str, form: str = "") -> Quote:
        """The cell in a number format, or with none, as it is."""
        value = self.value(column) if form else None
        text = self[column] or UNDEFINED if value is None else shown(value, form)
        return Quote(text, f"{self._table}/{self._number}/{column}")

    def excludes_zero(self, lower: str, upper: str) -> bool:
        """Whether an interval lies wholly on one side of zero, by more than rounding."""
        low, high = self.value(lower), self.value(upper)
        return low is not None and high is not None and (low > 1e-12 or high < -1e-12)


class Tables:
    """A bundle's sheets, searched by the values of their columns."""

    def __init__(self, sheets: Mapping[str, Sheet]) -> None:
        self._sheets = sheets
        self._indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[Row]]] = {}

    def rows(self, table: str, **matching: str) -> list[Row]:
        """The rows that have these values. A table that was not written has none."""
        if table not in self._sheets:
            return []
        key = (table, *matching)
        if key not in self._indexes:
            sheet, index = self._sheets[table], self._indexes.setdefault(key, {})
            columns = {column: position for position, column in enumerate(sheet.columns)}
            positions = [columns[column] for column in matching]
            for number, cells in enumerate(sheet.rows, 1):
                index.setdefault(tuple([cells[n] for n in positions]), []).append(Row(table, number, columns, cells))
        return self._indexes[key].get(tuple(matching.values()), [])


def grouped(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    """Rows by their value in one column, in order of first appearance."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups
