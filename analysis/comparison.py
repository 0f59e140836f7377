"""Where two versions of a table differ, cell by cell, and how far rounding or other random draws may move a cell."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from prereg.analysis.sheet import NUMBER, Sheet

_P_VALUE = re.compile(r"(^|_)p(_|$)")
_BOUND = re.compile(r"(?P<prefix>.*)(lower|upper)")
_A_ROW = "a row"


@dataclass(frozen=True)
class Difference:
    """One cell that differs. If `column` is empty, it is a whole row that only one side has."""

    table: str
    """A table's name, or words for figures that the ledger holds."""
    row: str
    """The row's keys, in words."""
    column: str
    found: str
    """What the bundle holds."""
    expected: str
    """What was computed here."""
    cells: Mapping[str, str]
    """The whole row by column: the expected one if there is one, or else the one found."""

    @property
    def gap(self) -> float:
        """How far apart two numbers are. Anything else is infinitely far apart."""
        are_numbers = NUMBER.fullmatch(self.found) and NUMBER.fullmatch(self.expected)
        if not are_numbers or self.column.endswith("sha256"):
            return math.inf
        gap = abs(float(self.found) - float(self.expected))
        return gap if math.isfinite(gap) else math.inf

    @property
    def is_p_value(self) -> bool:
        """Whether the column holds p-values."""
        return bool(_P_VALUE.search(self.column))

    def within(self, absolute: float, relative: float = 0.0) -> bool:
        """Whether two numbers are within either tolerance. Whole numbers are counts, and get no relative one."""
        if self.gap == math.inf:
            return False
        if self.found.isdecimal() and self.expected.isdecimal():
            return self.gap <= absolute
        return self.gap <= max(absolute, relative * abs(float(self.expected)))

    @property
    def is_rounding(self) -> bool:
        """Whether another processor or library version may do this to the same calculation."""
        return self.within(1e-10, 1e-8)

    def sampling_error(self, draws: int) -> float:
        """About six standard errors of the gap between two independent sets of draws. Zero for what no draw moves."""
        if self.gap == math.inf:
            return 0.0
        if self.is_p_value or self.column.endswith("draws"):
            # Both are a share of the draws: a p-value as it stands, and a count times their number.
            scale = 1 if self.is_p_value else draws
            mean_share = (float(self.found) + float(self.expected)) / (2 * scale)
            share = min(max(mean_share, 0), 1)
            # A two-sided p-value is one tail doubled, and so varies the most.
            return scale * (6 * math.sqrt(2 * share * (2 - share) / draws) + 3 / draws)
        return 8 * self._spread_of_draws() / math.sqrt(draws)

    def _spread_of_draws(self) -> float:
        """The width of the interval that this cell belongs to, or six standard errors. Zero if no draw moves it."""
        bound = _BOUND.fullmatch("null_95_lower" if self.column == "null_mean" else self.column)
        if bound:
            lower = self.cells.get(f"{bound['prefix']}lower")
            upper = self.cells.get(f"{bound['prefix']}upper")
            if lower and upper:
                return abs(float(upper) - float(lower))
        if bound or self.column in ("standard_error", "smallest_detectable_effect"):
            return 6 * float(self.cells.get("standard_error") or 0)
        return 0.0

    def __str__(self) -> str:
        source = f"tables/{self.table}.csv" if self.table.isidentifier() else self.table
        where = f"{source}, row {self.row}"
        if self.column:
            values = f"found {self.found or 'nothing'}, expected {self.expected or 'nothing'}"
            return f"{where}, column {self.column}: {values}."
        if self.found:
            return f"{where}: the row should not be there."
        return f"{where}: the row is missing."


def differences(table: str, keys: Sequence[str], found: Sheet, expected: Sheet) -> Iterator[Difference]:
    """Each cell of `found` whose text is not the expected one, and each row that only one of them has.

    The two may have other headers, if another release wrote `found`. A column that only `expected` has is passed over,
    since nothing was claimed for it. In one that only `found` has, every cell differs.

    Args:
        table: What to call the table.
        keys: The columns that tell one row from another.
        found: The stored table.
        expected: The table as computed here.
    """
    if found == expected:
        return
    shared_keys = [key for key in keys if key in found.columns]
    found_rows = _by_key(found, shared_keys)
    expected_rows = _by_key(expected, shared_keys)
    for key, row in (found_rows | expected_rows).items():
        label = key[0]
        if key not in expected_rows:
            yield Difference(table, label, "", _A_ROW, "", row)
        elif key not in found_rows:
            yield Difference(table, label, "", "", _A_ROW, row)
        else:
            for column, cell in found_rows[key].items():
                if cell != row.get(column, ""):
                    yield Difference(table, label, column, cell, row.get(column, ""), row)


def _by_key(sheet: Sheet, keys: Sequence[str]) -> dict[tuple[str, int], dict[str, str]]:
    """Each row, under its keys in words and the count of rows so far that have had those keys."""
    rows = {}
    seen = Counter[str]()
    for row in sheet.records():
        label = ", ".join(f"{key}={row[key]}" for key in keys)
        seen[label] += 1
        rows[label, seen[label]] = row
    return rows
