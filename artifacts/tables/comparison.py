"""Where two versions of a table differ, cell by cell."""

import math
from collections.abc import Callable, Iterator, Sequence

from prereg.artifacts.sheet import NUMBER, Sheet

Tolerance = Callable[[str, float, float], bool]
"""Given a column and two numbers, whether they count as the same."""


def exactly(_column: str, _found: float, _expected: float) -> bool:
    """Two cells whose text differs are different."""
    return False


def but_for_rounding(_column: str, found: float, expected: float) -> bool:
    """What another processor or library version may do to the same calculation."""
    return math.isclose(found, expected, rel_tol=1e-8, abs_tol=1e-10)


def differences(name: str, keys: Sequence[str], found: Sheet, expected: Sheet, same: Tolerance) -> Iterator[str]:
    """A sentence for each cell that differs, and for each row that only one of them has."""
    places = [found.columns.index(key) for key in keys]

    def keyed(sheet: Sheet) -> dict[tuple[str, int], tuple[str, ...]]:
        rows: dict[tuple[str, int], tuple[str, ...]] = {}
        repeats: dict[str, int] = {}
        for row in sheet.rows:
            label = ", ".join(f"{key}={row[place]}" for key, place in zip(keys, places, strict=True))
            repeats[label] = repeats.get(label, 0) + 1
            rows[label, repeats[label]] = row
        return rows

    if found.rows == expected.rows:
        return
    ours, theirs = keyed(expected), keyed(found)
    for key in {**ours, **theirs}:
        where = f"tables/{name}.csv, row {key[0]}"
        if key not in ours or key not in theirs:
            yield f"{where}: the row {'is missing' if key in ours else 'should not be there'}."
            continue
        for column, cell, right in zip(found.columns, theirs[key], ours[key], strict=True):
            if cell != right and not _close(column, cell, right, same):
                yield f"{where}, column {column}: found {cell or 'nothing'}, expected {right or 'nothing'}."


def _close(column: str, cell: str, right: str, same: Tolerance) -> bool:
    numbers = NUMBER.fullmatch(cell) and NUMBER.fullmatch(right) and not column.endswith("sha256")
    return bool(numbers) and same(column, float(cell), float(right))
