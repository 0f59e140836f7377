"""The stated limits on a data file. Each is checked before the work that it bounds."""

from dataclasses import dataclass

from prereg.protocol.errors import DataError

_REMEDY = "Keep only the symbols, columns and dates that the study needs."


@dataclass(frozen=True)
class Limit:
    """The most of something that is accepted."""

    most: int
    what: str

    def check(self, found: int, name: str) -> None:
        """Refuse the input called `name` if it is past the limit."""
        if found > self.most:
            raise DataError(
                f"{name} has {found:,} {self.what}; the limit is {self.most:,}.",
                _REMEDY,
            )


FILE_BYTES = Limit(8 * 2**30, "bytes")
LINE_BYTES = Limit(4 * 2**20, "bytes in one line")
ROWS = Limit(60_000_000, "rows")
COLUMNS = Limit(60_000, "columns")
CELLS = Limit(600_000_000, "cells")
UNEVEN_ROWS = Limit(200_000, "rows with more or fewer cells than the rest")
TEXT_ROWS = Limit(50_000, "rows without a date")
WORKBOOK_BYTES = Limit(2**29, "bytes once unpacked")
SHEET_CELLS = Limit(12_000_000, "cells in one sheet")
PARQUET_BYTES = Limit(FILE_BYTES.most, "bytes once unpacked")
SPELLS = Limit(1_000_000, "rows of membership")
SYMBOLS = Limit(20_000, "symbols")
DATES = Limit(50_000, "dates")
MATRIX = Limit(150_000_000, "dates times symbols")


def check_matrix(dates: int, symbols: int, name: str) -> None:
    """Refuse a matrix that is too large, before it is allocated."""
    SYMBOLS.check(symbols, name)
    DATES.check(dates, name)
    MATRIX.check(dates * symbols, name)


def out_of_memory(name: str) -> DataError:
    """The error for an input that this machine cannot hold, whether or not it is within the limits."""
    return DataError(f"{name} does not fit in memory.", _REMEDY)
