"""The largest data files that are accepted.

Each limit is checked before the work that it bounds, so that too large an input gets a clear error and does not exhaust
the machine's memory. 5,000 symbols over forty years are within all of them, as CSV or Parquet.
"""

from dataclasses import dataclass

from prereg.protocol.errors import DataError

_REMEDY = "Keep only the symbols, columns and dates that the study needs."


@dataclass(frozen=True)
class Limit:
    """The most of something that is accepted."""

    most: int
    what: str
    """What is counted, as a message names it after the number."""
    remedy: str = _REMEDY

    def check(self, found: int, name: str) -> None:
        """Raise `DataError` if the input called `name` has more than the limit. `found` is how many it has."""
        if found > self.most:
            raise DataError(f"{name} has {found:,} {self.what}; the limit is {self.most:,}.", self.remedy)


# The size of a file and of its grid of cells.
FILE_BYTES = Limit(8 * 2**30, "bytes")
ROWS = Limit(60_000_000, "rows")
COLUMNS = Limit(60_000, "columns")
CELLS = Limit(600_000_000, "cells")
LINE_BYTES = Limit(4 * 2**20, "bytes in one line")

# Compressed formats, in which a small file can unpack to a great size.
WORKBOOK_BYTES = Limit(2**29, "bytes once unpacked")
SHEET_CELLS = Limit(12_000_000, "cells in one sheet")
COLUMNAR_BYTES = Limit(FILE_BYTES.most, "bytes once unpacked")
STATA_TEXT_BYTES = Limit(FILE_BYTES.most, "bytes once unpacked, if each strL is as long as the longest")
GZIP_BYTES = Limit(2**31, "bytes or more once unpacked", "Unpack it, and give the file that it holds.")
"""Lower than the others: gzip declares no reliable size, so this much may be unpacked before a file is refused."""
ZIP_BYTES = Limit(FILE_BYTES.most, "bytes once unpacked")
ZIP_FILES = Limit(100_000, "files")

# Rows that are handled one at a time, which is slow.
UNEVEN_ROWS = Limit(200_000, "rows with more or fewer cells than the rest")
TEXT_ROWS = Limit(50_000, "rows without a date")
SPELLS = Limit(1_000_000, "rows of membership")

DATASET_VALUES = Limit(250_000_000, "values of the panel's symbols in the dataset's columns")
DENSE_DATASETS = Limit(
    500_000_000,
    "cells of dates by symbols by the columns of datasets",
    "Declare only the columns that your code reads, or write the strategy as an expression.",
)
"""What Python code is handed as `history.data`. An expression reads only the cells that a panel stores."""

# The matrix of dates by symbols that the files become.
SYMBOLS = Limit(100_000, "symbols")
DATES = Limit(50_000, "dates")
MATRIX = Limit(150_000_000, "cells of dates by symbols to store")
"""Of one field. Where few symbols are alive at a time, little more than their lives is stored: see `layout.py`."""


def check_table(rows: int, columns: int, name: str) -> None:
    """Raise `DataError` if a file has too many rows, columns or cells."""
    ROWS.check(rows, name)
    COLUMNS.check(columns, name)
    CELLS.check(rows * columns, name)


def check_shape(dates: int, symbols: int, name: str) -> None:
    """Raise `DataError` if there are too many dates or symbols, however few of their cells are stored."""
    SYMBOLS.check(symbols, name)
    DATES.check(dates, name)


def check_matrix(dates: int, symbols: int, name: str) -> None:
    """Raise `DataError` if a dense matrix of this many dates and symbols is too large. Call it before making one."""
    check_shape(dates, symbols, name)
    MATRIX.check(dates * symbols, name)


def out_of_memory(name: str) -> DataError:
    """Return the error for an input that this machine cannot hold, whether or not it is within the limits."""
    return DataError(f"{name} does not fit in memory.", _REMEDY)
