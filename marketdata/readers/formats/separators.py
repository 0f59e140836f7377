"""Works out, from the first lines of a text file, what separates its cells and how many a row has."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from prereg.marketdata import limits
from prereg.marketdata.readers.date_spellings import is_date
from prereg.marketdata.readers.grids import HEAD_ROWS
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings

SEPARATORS = ",;\t|"
_SPACE_BEFORE_TIME = re.compile(r"(?<=\d) +(?=\d\d?:\d\d)")
_MONTH_AND_NUMBERS = re.compile(r"(?:18|19|20)\d{4}(?: +-?[\d.]+)+")
"""A row of one of Kenneth French's monthly text files, whose `196307` is no date by itself."""
_CHARACTERS_SEARCHED = 400
"""Only this much of each line is searched for a date."""


@dataclass(frozen=True)
class Dialect:
    """How a text file's lines divide into cells."""

    separator: str
    width: int
    """The number of cells that most rows have."""


class _Score(NamedTuple):
    """How well a separator suits a file. Scores compare by their first field, then by their second."""

    lines_with_a_date: int
    lines_split: int


def find_dialect(content: bytes, name: str, settings: ReadSettings) -> Dialect:
    """Choose the separator that leaves a date in a cell of its own in the most lines. `content` is UTF-8."""
    head = _first_lines(content, name)
    best = Dialect(separator=",", width=1)
    best_score = _Score(lines_with_a_date=0, lines_split=0)
    for separator in SEPARATORS:
        lines = [line for line in head if separator in line]
        widest = max((line.count(separator) + 1 for line in lines), default=0)
        limits.COLUMNS.check(widest, name)
        score = _score(lines, separator, settings)
        if score > best_score:
            best = Dialect(separator, _usual_width(lines, separator))
            best_score = score

    # Spaces also stand within the cells of any file, so they count only where nothing else explains most lines.
    filled = [line.strip() for line in head if line.strip()]
    if 2 * best_score.lines_with_a_date < len(filled):
        dated = [line for line in filled if _is_dated_between_spaces(line, settings)]
        if len(dated) > best_score.lines_with_a_date and len(dated) > best_score.lines_split / 2:
            widths = Counter(len(split_at_spaces(line, settings)) for line in dated)
            limits.COLUMNS.check(max(widths), name)
            return Dialect(" ", widths.most_common(1)[0][0])
    return best


def split_line(line: str, separator: str) -> list[str]:
    """Split one line into cells. A separator within quotation marks does not count."""
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def split_at_spaces(line: str, settings: ReadSettings) -> list[str]:
    """Split one line at each run of spaces. A time of day stays with its date, unless `headings` names its column."""
    line = line.replace("\t", " ").strip()
    has_time_column = "time" in map(str.casefold, (settings.headings or ())[1:])
    if ":" in line and not has_time_column:
        line = _SPACE_BEFORE_TIME.sub("T", line)
    return split_line(line, " ") if '"' in line else line.split()


def _first_lines(content: bytes, name: str) -> list[str]:
    """Return up to `HEAD_ROWS` lines, and refuse the file if all are empty or one is too long."""
    stream = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")
    lines = []
    for _ in range(HEAD_ROWS):
        line = stream.readline(limits.LINE_BYTES.most + 1)
        if not line:
            break
        lines.append(line)
    if not any(line.strip() for line in lines):
        raise DataError(f"{name} is empty, or begins with {HEAD_ROWS} empty rows.", "Export the data again.")
    limits.LINE_BYTES.check(max(map(len, lines)), name)
    return lines


def _score(lines: Sequence[str], separator: str, settings: ReadSettings) -> _Score:
    lines_with_a_date = 0
    lines_split = 0
    for line in lines:
        start = line[:_CHARACTERS_SEARCHED]
        cells = split_line(start, separator) if '"' in start or separator == " " else start.split(separator)
        if len(cells) > 1:
            lines_split += 1
            lines_with_a_date += any(is_date(cell, settings) for cell in cells)
    return _Score(lines_with_a_date, lines_split)


def _is_dated_between_spaces(line: str, settings: ReadSettings) -> bool:
    return bool(_MONTH_AND_NUMBERS.fullmatch(line) or _score([line], " ", settings).lines_with_a_date)


def _usual_width(lines: Sequence[str], separator: str) -> int:
    """Return the commonest number of cells above one. A tie goes to the later line, which is less often a title."""
    widths: Counter[int] = Counter()
    for line in reversed(lines):
        # Counting is much faster than splitting, and gives the same where nothing is quoted.
        width = len(split_line(line, separator)) if '"' in line else line.count(separator) + 1
        if width > 1:
            widths[width] += 1
    return max(widths, key=lambda width: widths[width])
