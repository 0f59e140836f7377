"""The file formats that are read, and the choice of one by a file's first bytes."""

import csv
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from prereg.marketdata import limits
from prereg.marketdata.readers.formats.archives import GZIP_SIGNATURE, ZipArchive, gunzip, is_archive
from prereg.marketdata.readers.formats.columnar import read_feather, read_parquet
from prereg.marketdata.readers.formats.delimited import read_delimited
from prereg.marketdata.readers.formats.stata import STATA_SIGNATURES, read_stata
from prereg.marketdata.readers.formats.unread import refuse_by_content
from prereg.marketdata.readers.formats.workbook import read_workbook
from prereg.marketdata.readers.grids import Grid, MalformedFileError
from prereg.marketdata.readers.wording import in_words, listing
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
PARQUET = Format("Parquet", suffixes=(".parquet", ".pq"), signatures=(b"PAR1",), read=read_parquet)
FORMATS = (
    _TEXT,
    Format("xlsx", suffixes=(".xlsx", ".xlsm"), signatures=(b"PK\x03\x04",), read=read_workbook),
    PARQUET,
    Format("Feather", suffixes=(".feather", ".ftr", ".arrow", ".ipc"), signatures=(b"ARROW1\0",), read=read_feather),
    Format("Stata", suffixes=(".dta",), signatures=STATA_SIGNATURES, read=read_stata),
)
SUFFIXES = tuple(suffix for file_format in FORMATS for suffix in file_format.suffixes)
_REMEDY = f"Save it as {in_words([file_format.name for file_format in FORMATS], 'or')}."


def read_grids(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """Return a file's grid, or one for each sheet of a workbook. The content decides the format, whatever the name.

    A gzip file, or a zip archive of one file, is unpacked first.

    Raises:
        DataError: If the file is damaged, too large, or in a format that is not read.
    """
    limits.FILE_BYTES.check(len(content), name)
    content = unpacked(content, name)
    with reading_faults(name):
        return _format_of(content, name).read(content, name, settings)


@contextmanager
def reading_faults(name: str) -> Iterator[None]:
    """Turn what a format's library raises for a bad file into a `DataError`."""
    try:
        yield
    except MemoryError:
        raise limits.out_of_memory(name) from None
    except MalformedFileError as error:
        raise DataError(str(error), _REMEDY) from error
    except (pa.ArrowException, csv.Error, struct.error, EOFError, OSError, ValueError, KeyError) as error:
        raise DataError(f"{name} cannot be read: {str(error)[:200]}", _REMEDY) from error


def unpacked(content: bytes, name: str) -> bytes:
    """Return the one file in a gzip file or a zip archive, and any other content as it is."""
    if content.startswith(GZIP_SIGNATURE):
        return gunzip(content, name)
    if not is_archive(content, name):
        return content
    archive = ZipArchive(content, name)
    files = archive.files()
    if len(files) != 1:
        found = listing([file.filename for file in files]) or "no file"
        raise DataError(f"{name} holds {found}, where one table is needed.", "Give the one file that is meant.")
    return archive.unpack(files[0])


def _format_of(content: bytes, name: str) -> Format:
    """Return the format whose signature the file begins with. A file with no known signature is taken for text."""
    for file_format in FORMATS:
        if content.startswith(file_format.signatures):
            return file_format
    refuse_by_content(content, name)
    return _TEXT
