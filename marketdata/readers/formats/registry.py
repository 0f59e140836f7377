"""The file formats that are read, and the choice of one by a file's first bytes."""

import csv
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from prereg.marketdata import limits
from prereg.marketdata.readers.formats.delimited import read_delimited
from prereg.marketdata.readers.formats.parquet import read_parquet
from prereg.marketdata.readers.formats.workbook import read_workbook
from prereg.marketdata.readers.grids import Grid, MalformedFileError
from prereg.marketdata.readers.wording import in_words
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings


@dataclass(frozen=True)
class Format:
    """A kind of file that can be read."""

    name: str
    """What messages call it."""
    suffixes: tuple[str, ...]
    """The endings by which its files are picked from a folder. They play no part in how a file is read."""
    signatures: tuple[bytes, ...]
    """A file is of this format if it begins with one of these."""
    read: Callable[[bytes, str, ReadSettings], list[Grid]]
    """Takes a file's content, name and settings, and returns a grid for each sheet."""


_TEXT = Format("CSV, TSV", suffixes=(".csv", ".tsv", ".tab", ".txt"), signatures=(), read=read_delimited)
FORMATS = (
    _TEXT,
    Format("xlsx", suffixes=(".xlsx", ".xlsm"), signatures=(b"PK\x03\x04",), read=read_workbook),
    Format("Parquet", suffixes=(".parquet", ".pq"), signatures=(b"PAR1",), read=read_parquet),
)
SUFFIXES = tuple(suffix for file_format in FORMATS for suffix in file_format.suffixes)

_REFUSED_SIGNATURES = (
    b"\xd0\xcf\x11\xe0",  # xls
    b"\x1f\x8b",  # gzip
    b"%PDF",
    b"ARROW1",  # Feather
    b"\x89HDF",
    b"\x80\x04",  # pickle, protocol 4
    b"\x80\x05",  # pickle, protocol 5
)
_REMEDY = f"Save it as {in_words([file_format.name for file_format in FORMATS], 'or')}."


def read_grids(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """Return a file's grid, or one for each sheet of a workbook. The content decides the format, whatever the name.

    Raises:
        DataError: If the file is damaged, too large, or in a format that is not read.
    """
    limits.FILE_BYTES.check(len(content), name)
    file_format = _format_of(content, name)
    try:
        return file_format.read(content, name, settings)
    except MemoryError:
        raise limits.out_of_memory(name) from None
    except MalformedFileError as error:
        raise DataError(str(error), _REMEDY) from error
    except (pa.ArrowException, csv.Error, OSError, UnicodeError) as error:
        raise DataError(f"{name} cannot be read: {str(error)[:200]}", _REMEDY) from error


def _format_of(content: bytes, name: str) -> Format:
    """Return the format whose signature the file begins with. A file with no known signature is taken for text."""
    for file_format in FORMATS:
        if content.startswith(file_format.signatures):
            return file_format
    if content.startswith(_REFUSED_SIGNATURES):
        raise DataError(f"{name} is in a format that is not read.", _REMEDY)
    return _TEXT
