"""Finds the tables that stand one below another in a file, as in Kenneth French's library, and chooses among them.

Tables are found by their shape, before any date is read, since one may be monthly and the next annual. A header that
is merely repeated, on a new page or where two files were joined, needs no choice.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.date_spellings import is_date
from prereg.marketdata.readers.grids import HEAD_ROWS, Grid, cell_text, cell_texts, filled_count, filled_rows
from prereg.marketdata.readers.vocabulary import heading_key
from prereg.marketdata.readers.wording import listing, quoted
from prereg.protocol.errors import DataError, indented_list, suggestion
from prereg.protocol.spec.reading import ReadSettings, setting

JOIN_ALL = "all"
_PAGE_NUMBER = re.compile(r"\bpage \d+", re.I)
_COLUMNS_SEARCHED = 100
_MOST_TABLES_LISTED = 20


@dataclass(frozen=True)
class Heading:
    """What stands above one table's data. Indices are those of the grid's rows."""

    start: int
    """The index just below the previous table's data."""
    header_index: int
    header: list[str]
    titles: list[str]
    """The text of each row above the header that is not blank, the nearest last."""

    @property
    def title(self) -> str:
        return self.titles[-1] if self.titles else ""

    def has_other_title_than(self, first: "Heading") -> bool:
        """Return whether it has a title that the first table lacks, other than a page number."""
        return any(title not in first.titles and not _PAGE_NUMBER.search(title) for title in self.titles)


def choose_stacked_table(grids: Sequence[Grid], settings: ReadSettings) -> list[Grid]:
    """Return each grid, cut down to the table that the settings name, if they name one.

    Raises:
        DataError: If it is not there.
    """
    if settings.table in (None, JOIN_ALL):
        return list(grids)
    return [_chosen_table(grid, settings) for grid in grids]


def refuse_unchosen_tables(grids: Sequence[Grid], settings: ReadSettings) -> None:
    """Refuse a grid that holds different tables, unless the settings choose. This reads every row."""
    if settings.table is not None:
        return
    for grid in grids:
        headings = _find_headings(grid, settings)
        if any(_begins_another_table(later, headings[0]) for later in headings[1:]):
            raise unchosen_tables_error(headings, grid.name)


def unchosen_tables_error(headings: Sequence[Heading], name: str) -> DataError:
    """Return the error that lists a file's tables, and asks for a choice."""
    return DataError(
        f"{name} holds {len(headings)} tables:\n{_list_tables(headings)}",
        f"Choose one with {setting('table', 'NUMBER or TITLE')}. If they are parts of one, choose all.",
    )


def _chosen_table(grid: Grid, settings: ReadSettings) -> Grid:
    headings = _find_headings(grid, settings)
    if not headings:
        return grid
    chosen = index_of_choice(str(settings.table), headings, grid.name)
    start = headings[chosen].start
    # The next table's title is kept as a footer, so that a last row with a faulty date is not lost with it.
    stop = headings[chosen + 1].header_index if chosen + 1 < len(headings) else len(grid.columns[0])
    return replace(grid, columns=[column[start:stop] for column in grid.columns], first_row_number=start + 1)


def _find_headings(grid: Grid, settings: ReadSettings) -> list[Heading]:
    """Return what stands above each table. The list is empty if the grid does not begin with a header and dates."""
    date_position = None if grid.header else _date_position(grid, settings)
    if date_position is None:
        return []
    is_data = _is_period(grid.columns[date_position], settings)
    text_indices = np.flatnonzero(filled_rows(grid.columns) & ~is_data)
    limits.TEXT_ROWS.check(len(text_indices), grid.name)

    # Rows of text are gathered by the row of data that follows them. Those at the end are a footer.
    data_indices = np.flatnonzero(is_data)
    data_rows_above = np.searchsorted(data_indices, text_indices)
    rows_by_gap: dict[int, dict[int, list[str]]] = {}
    for index, count_above in zip(text_indices.tolist(), data_rows_above.tolist(), strict=True):
        cells = [cell_text(column[index].as_py()) for column in grid.columns]
        if any(cells) and count_above < len(data_indices):
            start = int(data_indices[count_above - 1]) + 1 if count_above else 0
            rows_by_gap.setdefault(start, {})[index] = cells
    if 0 not in rows_by_gap:
        return []

    first, *others = [_heading_of(start, rows) for start, rows in rows_by_gap.items()]
    return [first, *(other for other in others if _is_header(other, first, date_position))]


def _date_position(grid: Grid, settings: ReadSettings) -> int | None:
    """Return the column that dates the rows. A date's heading counts most, then dates, then mere digits."""
    headings = {heading_key(settings.date_column)} if settings.date_column else vocabulary.DATE
    scores = {}
    for position, column in enumerate(grid.columns[:_COLUMNS_SEARCHED]):
        sample = column.slice(0, HEAD_ROWS).drop_null()
        if len(sample) and 2 * np.count_nonzero(_is_period(sample, settings)) >= len(sample):
            texts = cell_texts(sample)
            is_headed = any(heading_key(text) in headings for text in texts)
            scores[position] = (is_headed, any(is_date(text, settings) for text in texts))
    return max(scores, key=lambda position: scores[position], default=None)


def _is_period(column: pa.ChunkedArray, settings: ReadSettings) -> NDArray[np.bool_]:
    """Return which cells may date a row: those made of digits, such as 1927, and any other date."""
    is_period = np.array(pc.match_substring_regex(column, r"^\s*\d[-\d/.:+TZ ]*$").fill_null(False), bool)
    others = column.filter(pa.array(~is_period))
    distinct = pa.chunked_array([pc.unique(others)])
    are_dates = np.array([is_date(text, settings) for text in cell_texts(distinct)], bool)
    is_period[~is_period] = are_dates[pc.index_in(others, distinct).to_numpy()]
    return is_period


def _heading_of(start: int, rows: dict[int, list[str]]) -> Heading:
    """Take the lowest of some rows of text for a header, and those above it for titles."""
    *title_indices, header_index = rows
    titles = [", ".join(filter(None, rows[index])) for index in title_indices]
    return Heading(start, header_index, rows[header_index], titles)


def _is_header(heading: Heading, first: Heading, date_position: int) -> bool:
    """Return whether a row in the midst of the data is a header, and not a remark or a row with a faulty date."""
    if heading.header == first.header:
        return True
    label = heading.header[date_position]
    if heading_key(label) in vocabulary.DATE or (label and label == first.header[date_position]):
        return filled_count(heading.header) > 1
    stands_apart = heading.header_index > heading.start
    return not label and stands_apart and any(cell[:1].isalpha() for cell in heading.header)


def _begins_another_table(later: Heading, first: Heading) -> bool:
    """Return whether a header differs from the first, or has a new title that may say what its rows are about."""
    if later.header != first.header:
        return True
    if any(heading_key(heading) in vocabulary.SYMBOL for heading in first.header):
        return False
    return later.has_other_title_than(first)


def index_of_choice(choice: str, headings: Sequence[Heading], name: str) -> int:
    """Return which table has this number, or this title in any letter case."""
    if choice.isdecimal() and 1 <= int(choice) <= len(headings):
        return int(choice) - 1
    wanted = choice.casefold().split()
    found = [index for index, heading in enumerate(headings) if heading.title.casefold().split() == wanted]
    if len(found) == 1:
        return found[0]
    hint = "" if found else suggestion(choice, [heading.title for heading in headings])
    raise DataError(
        f"{name} has {len(found) or 'no'} tables called {choice!r}.{hint} It holds:\n{_list_tables(headings)}",
        f'Correct {setting("table", "NUMBER or TITLE")}, or limit it to other files with "files".',
    )


def _list_tables(headings: Sequence[Heading]) -> str:
    lines = []
    for number, heading in enumerate(headings, start=1):
        columns = listing([cell for cell in heading.header if cell][:3])
        label = quoted(heading.title) if heading.title else f"no title, with the columns {columns}"
        lines.append(f"{number}. row {heading.header_index + 1}: {label}")
    return indented_list(lines, _MOST_TABLES_LISTED)
