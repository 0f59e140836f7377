"""Rewrites dates that name a month, a quarter or a year as that period's last day."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata.readers.grids import Grid, cell_text
from prereg.marketdata.readers.months import month_of
from prereg.protocol.spec.frequency import period_end

_YEAR = r"(?P<year>(?:18|19|20|21)\d\d)"
_SPELLINGS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        _YEAR,  # 2024
        rf"{_YEAR}[-/: ]?Q(?P<quarter>[1-4])",  # 2024Q1
        rf"Q(?P<quarter>[1-4])[-/ ]?{_YEAR}",  # Q1 2024
        rf"{_YEAR}[.:]?(?P<month>\d\d)",  # 202401 or 2024.01
        rf"{_YEAR}(?:[-/]|-?M)(?P<month>\d\d?)",  # 2024-01 or 2024m1
        rf"(?P<month>\d\d?)[-/.]{_YEAR}",  # 01/2024
        rf"(?P<name>[^\W\d_]{{3,}})[-/., ]*{_YEAR}",  # Jan 2024
        rf"{_YEAR}[-/ ]?(?P<name>[^\W\d_]{{3,}})",  # 2024 Jan
    )
)
_NAMES_A_DAY = re.compile(r"%[-#]?[dejUWVxcFDs]")
_NAMES_A_MONTH = re.compile(r"%[-#]?[mbBh]")


def with_periods_dated(grid: Grid, position: int | None, date_format: str | None) -> Grid:
    """Apply `with_period_ends` to one of a grid's columns. For None it is the first, where unheaded dates stand."""
    columns = list(grid.columns)
    position = position or 0
    columns[position] = with_period_ends(columns[position], date_format)
    return replace(grid, columns=columns)


def with_period_ends(column: pa.ChunkedArray, date_format: str | None) -> pa.ChunkedArray:
    """Return the column with each period as an ISO date. Other cells keep their text."""
    if pa.types.is_temporal(column.type):
        return column
    cells = pc.cast(column, pa.string())
    distinct = pc.unique(cells)
    texts = distinct.to_pylist()
    ends = [_end_of_period(cell_text(text), date_format) for text in texts]
    if not any(ends):
        return column
    rewritten = pa.array([str(end) if end else text for end, text in zip(ends, texts, strict=True)], pa.string())
    return pc.take(rewritten, pc.index_in(cells, distinct))


def _end_of_period(text: str, date_format: str | None) -> date | None:
    if date_format:
        return _end_as_declared(text, date_format)
    for spelling in _SPELLINGS:
        match = spelling.fullmatch(text)
        if match:
            return _month_end(int(match["year"]), _last_month(match.groupdict()))
    return None


def _end_as_declared(text: str, date_format: str) -> date | None:
    """Read a `strptime` pattern that has no day, which by itself would give the period's first."""
    if "%" in date_format and not _NAMES_A_DAY.search(date_format):
        with suppress(ValueError, re.error):
            start = datetime.strptime(text, date_format)
            return _month_end(start.year, start.month if _NAMES_A_MONTH.search(date_format) else 12)
    return None


def _last_month(parts: dict[str, str]) -> int | None:
    if "quarter" in parts:
        return 3 * int(parts["quarter"])
    if "name" in parts:
        return month_of(parts["name"])
    return int(parts.get("month", 12))


def _month_end(year: int, month: int | None) -> date | None:
    if month is None or not 1 <= month <= 12:
        return None
    return period_end(date(year, month, 1), "monthly")
