"""Rewrites text whose cells are separated by spaces as text with tabs, line for line.

A run of spaces cannot show a blank cell, nor where a heading of two words ends. So the rows of a table must all be of
one length, and a line of words is taken for a header only if it is clear which column each word heads.
"""

import io
from collections.abc import Sequence
from itertools import islice

from prereg.marketdata import limits
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.date_spellings import is_date
from prereg.marketdata.readers.formats.separators import split_at_spaces
from prereg.marketdata.readers.grids import HEAD_ROWS
from prereg.marketdata.readers.numbers import is_number
from prereg.marketdata.readers.vocabulary import heading_key
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings

_DATE_HEADINGS = {*vocabulary.DATE, *vocabulary.ADDED, *vocabulary.REMOVED}


def spaces_to_tabs(content: bytes, name: str, settings: ReadSettings) -> bytes:
    """Return the UTF-8 text with a tab between cells. A title or a footer becomes one cell.

    Raises:
        DataError: If a row of data has more or fewer cells than the one above it.
    """
    date_position = _date_position(content, settings)

    def is_data(cells: Sequence[str]) -> bool:
        return len(cells) > date_position and cells[date_position][:1].isdigit()

    rows = (split_at_spaces(line, settings) for line in _lines(content))
    tabbed = io.BytesIO()
    text_rows: list[list[str]] = []
    width = 0
    for row_number, cells in enumerate(rows, start=1):
        if not is_data(cells):
            text_rows.append(cells)
            limits.TEXT_ROWS.check(len(text_rows), name)
            continue
        headers = _headers_among(text_rows, len(cells), date_position, settings) if text_rows else {}
        begins_a_table = bool(headers) and len(text_rows) > 1
        if not width or begins_a_table:
            width = len(cells)
        if len(cells) != width:
            raise DataError(
                f"{name}, row {row_number} has {len(cells)} cells, and the row above has {width}.",
                "Spaces cannot show which cell is blank. Write NA for a missing value, or save the table as CSV.",
            )
        for index, words in enumerate(text_rows):
            tabbed.write(_with_tabs(headers.get(index) or _whole_unless_numbers(words, width)))
        text_rows.clear()
        tabbed.write(_with_tabs(cells))
    tabbed.writelines(_with_tabs(_whole_unless_numbers(cells, width)) for cells in text_rows)
    return tabbed.getvalue()


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")


def _with_tabs(cells: Sequence[str]) -> bytes:
    return ("\t".join(cells).replace('"', "") + "\n").encode()


def _date_position(content: bytes, settings: ReadSettings) -> int:
    """Return the place at which most of the first lines have their first date."""
    positions = []
    for line in islice(_lines(content), HEAD_ROWS):
        for position, cell in enumerate(split_at_spaces(line, settings)):
            if is_date(cell, settings):
                positions.append(position)
                break
    return max(reversed(positions), key=positions.count, default=0)


def _headers_among(
    rows: Sequence[list[str]], width: int, date_position: int, settings: ReadSettings
) -> dict[int, list[str]]:
    """Return the header, by its index, of the lines above some rows of data. There is one at most."""
    candidates = [index for index, words in enumerate(rows) if len(words) >= min(2, width - 1)]
    if not candidates:
        return {}
    index = candidates[-1]
    words = rows[index]
    if len(words) == width + 1 and heading_key(words[date_position + 1]) == "time":
        # The time of day has been kept with its date.
        words = [*words[: date_position + 1], *words[date_position + 2 :]]
    if len(words) == width and _heads_dates(words[date_position], settings):
        return {index: words}
    if len(words) == width - 1 and (date_position > 0 or not any(_heads_dates(word, settings) for word in words)):
        # R, pandas and Kenneth French's library give the first column no heading.
        return {index: ["", *words]}
    return {}


def _heads_dates(word: str, settings: ReadSettings) -> bool:
    declared = (settings.date_column, settings.added_column, settings.removed_column)
    return heading_key(word) in _DATE_HEADINGS or word.casefold() in map(str.casefold, filter(None, declared))


def _whole_unless_numbers(words: list[str], width: int) -> list[str]:
    """Return a line of prose as one cell. A row of data whose date is faulty keeps its cells, to be refused later."""
    if len(words) == width and (words[-1][:1].isdigit() or is_number(words[-1])):
        return words
    return [" ".join(words)]
