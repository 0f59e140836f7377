"""Where two versions of a table differ, cell by cell, and how far rounding or other random draws may move a cell."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from prereg.analysis.sheet import NUMBER, Sheet

_P_VALUE = re.compile(r"(^|_)p(_|$)")
_BOUND = re.compile(r"(.*)(lower|upper)")


@dataclass(frozen=True)
class Difference:
    """One cell, or with no column a row that only one side has."""

    source: str
    row: str
    column: str
    found: str
    expected: str
    cells: Mapping[str, str]
    """The expected row, if there is one, or else the one found."""

    @property
    def gap(self) -> float:
        """How far apart two numbers are. Anything else is infinitely far."""
        numbers = NUMBER.fullmatch(self.found) and NUMBER.fullmatch(self.expected)
        if not numbers or self.column.endswith("sha256"):
            return math.inf
        gap = abs(float(self.found) - float(self.expected))
        return gap if math.isfinite(gap) else math.inf

    @property
    def is_p_value(self) -> bool:
        """Whether the column holds p-values."""
        return bool(_P_VALUE.search(self.column))

    def within(self, absolute: float, relative: float = 0.0) -> bool:
        """Whether two numbers are this close. A count has no relative error."""
        if self.gap == math.inf:
            return False
        whole = self.found.isdecimal() and self.expected.isdecimal()
        return self.gap <= max(absolute, 0 if whole else relative * abs(float(self.expected)))

    @property
    def is_rounding(self) -> bool:
        """Whether another processor or library version may do this to the same calculation."""
        return self.within(1e-10, 1e-8)

    def sampling_error(self, draws: int) -> float:
        """About six standard errors of the gap between two independent sets of draws. Zero for what no draw moves."""
        if self.gap == math.inf:
            return 0.0
        if self.is_p_value or self.column.endswith("draws"):
            scale = 1 if self.is_p_value else draws
            share = min(max((float(self.found) + float(self.expected)) / (2 * scale), 0), 1)
            # A two-sided p-value is one tail doubled, and so varies the most.
            return scale * (6 * math.sqrt(2 * share * (2 - share) / draws) + 3 / draws)
        return 8 * self._interval_width() / math.sqrt(draws)

    def _interval_width(self) -> float:
        if bound := _BOUND.fullmatch("null_95_lower" if self.column == "null_mean" else self.column):
            lower, upper = (self.cells.get(bound[1] + end) for end in ("lower", "upper"))
            if lower and upper:
                return abs(float(upper) - float(lower))
        elif self.column not in ("standard_error", "smallest_detectable_effect"):
            return 0.0
        return 6 * float(self.cells.get("standard_error") or 0)

    def __str__(self) -> str:
        where = f"{self.source}, row {self.row}"
        if not self.column:
            return f"{where}: the row {'should not be there' if self.found else 'is missing'}."
        return f"{where}, column {self.column}: found {self.found or 'nothing'}, expected {self.expected or 'nothing'}."


def differences(source: str, keys: Sequence[str], found: Sheet, expected: Sheet) -> Iterator[Difference]:
    """Each cell whose text differs, and each row that only one of them has."""
    if found.rows == expected.rows:
        return
    ours, theirs = _keyed(expected, keys), _keyed(found, keys)
    for key, row in (theirs | ours).items():
        if key not in ours or key not in theirs:
            yield Difference(source, key[0], "", "a row" * (key in theirs), "a row" * (key in ours), row)
        else:
            cells = ((column, theirs[key][column], right) for column, right in row.items())
            yield from (Difference(source, key[0], *cell, row) for cell in cells if cell[1] != cell[2])


def _keyed(sheet: Sheet, keys: Sequence[str]) -> dict[tuple[str, int], dict[str, str]]:
    rows: dict[tuple[str, int], dict[str, str]] = {}
    repeats: dict[str, int] = {}
    for row in sheet.records():
        label = ", ".join(f"{key}={row[key]}" for key in keys)
        repeats[label] = repeats.get(label, 0) + 1
        rows[label, repeats[label]] = row
    return rows
