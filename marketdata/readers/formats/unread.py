"""Formats that are not read. Each is known well enough to say what the file is, and what to do with it."""

import re
from dataclasses import dataclass
from pathlib import PurePath

from prereg.protocol.errors import DataError


@dataclass(frozen=True)
class UnreadFormat:
    """A kind of file that is refused."""

    name: str
    """What a message says that the file is."""
    suffixes: tuple[str, ...]
    remedy: str
    signature: bytes | None = None
    """A pattern that the file's first bytes match. None for a zip archive, which is told by its `member`."""
    member: str | None = None
    """A pattern that the name of some file in the archive matches."""

    def error(self, name: str) -> DataError:
        """Return the error for the file called `name`."""
        return DataError(f"{name} is {self.name}, a format that is not read.", self.remedy)


def _convert_with(function: str) -> str:
    return f'Load it with {function}, and save the table with .to_parquet("prices.parquet").'


_SAVE_AS = "Open it, and save it as xlsx or CSV."
_UNPACK = "Unpack it, and give the files that it holds. Only gzip and zip are unpacked for you."
_EXPORT = "Export the table as CSV from the program or site that it came from."
_BLANK = rb"(?:\xef\xbb\xbf)?\s*"
_BYTES_SEARCHED = 1024

UNREAD_FORMATS = (
    UnreadFormat("an old or password-protected Excel workbook (xls)", (".xls",), _SAVE_AS, rb"\xd0\xcf\x11\xe0"),
    UnreadFormat("an Apple Numbers document", (".numbers",), _EXPORT, member=r"Index/Document\.iwa"),
    UnreadFormat("a Word document", (".docx",), _EXPORT, member=r"word/document\.xml"),
    UnreadFormat("a SAS data set", (".sas7bdat",), _convert_with("pandas.read_sas"), rb"\x00{12}\xc2\xea\x81\x60"),
    UnreadFormat("a SAS transport file", (".xpt",), _convert_with("pandas.read_sas"), rb"HEADER RECORD\*{7}LIB"),
    UnreadFormat("an SPSS data set", (".sav", ".zsav"), _convert_with("pandas.read_spss"), rb"\$FL[23]@"),
    UnreadFormat(
        "an R data file (RDS or RData)",
        (".rds", ".rdata", ".rda"),
        "Load it in R, and save the table with write.csv or arrow::write_parquet.",
        rb"RD[ABX][23]\n|X\n\x00\x00\x00[\x02\x03]",
    ),
    UnreadFormat("a MATLAB file", (".mat",), "Load it, and save the table with writetable.", rb"MATLAB \d\.\d MAT"),
    UnreadFormat("an HDF5 file", (".h5", ".hdf5", ".hdf"), _convert_with("pandas.read_hdf"), rb"\x89HDF"),
    UnreadFormat(
        "a Python pickle",
        (".pkl", ".pickle"),
        f"Loading a pickle runs its code, so do this only if you trust it. {_convert_with('pandas.read_pickle')}",
        rb"\x80[\x02-\x05]",
    ),
    UnreadFormat("a NumPy array", (".npy", ".npz"), "Save it as CSV, with its dates and symbols.", rb"\x93NUMPY"),
    UnreadFormat("an SQLite database", (".sqlite", ".db"), _convert_with("pandas.read_sql"), rb"SQLite format 3\x00"),
    UnreadFormat(
        "a DuckDB database", (".duckdb",), "Save the table with COPY ... TO 'prices.parquet'.", rb".{8}DUCK\W"
    ),
    UnreadFormat("an ORC file", (".orc",), _convert_with("pandas.read_orc"), rb"ORC[\x00-\x08\n\x11]\W"),
    UnreadFormat("a Feather file of version 1", (), _convert_with("pandas.read_feather"), rb"FEA1\x00"),
    UnreadFormat("an Arrow stream", (".arrows",), _convert_with("pyarrow.ipc.open_stream"), rb"\xff{4}"),
    UnreadFormat(
        "JSON",
        (".json", ".jsonl", ".ndjson"),
        _convert_with("pandas.read_json"),
        _BLANK + rb'(?:\{\s*"[^"]*"\s*:|\[\s*[\[{])',
    ),
    UnreadFormat("a PDF document", (".pdf",), _EXPORT, rb"%PDF"),
    UnreadFormat(
        "a web page (HTML)",
        (".html", ".htm"),
        f"Open it in a browser: it may be a site's error page, saved in place of the data. {_EXPORT}",
        _BLANK + rb"(?i:<!doctype html|<html|<head|<table)",
    ),
    UnreadFormat("XML", (".xml",), _EXPORT, _BLANK + rb"<\?xml"),
    UnreadFormat("a 7z archive", (".7z",), _UNPACK, rb"7z\xbc\xaf\x27\x1c"),
    UnreadFormat("a RAR archive", (".rar",), _UNPACK, rb"Rar!\x1a\x07"),
    UnreadFormat("a tar archive", (".tar", ".tgz"), _UNPACK, rb".{257}ustar(?:\x00|  \x00)"),
    UnreadFormat("compressed with bzip2 (bz2)", (".bz2",), _UNPACK, rb"BZh[1-9]1AY&SY"),
    UnreadFormat("compressed with xz", (".xz",), _UNPACK, rb"\xfd7zXZ\x00"),
    UnreadFormat("compressed with Zstandard (zst)", (".zst",), _UNPACK, rb"\x28\xb5\x2f\xfd"),
    UnreadFormat("compressed with LZ4", (".lz4",), _UNPACK, rb"\x04\x22\x4d\x18"),
    UnreadFormat(
        "a Git LFS pointer",
        (),
        "Fetch the file itself with `git lfs pull`.",
        rb"version https://git-lfs",
    ),
)


def refuse_by_content(content: bytes, name: str) -> None:
    """Raise `DataError` if a file begins like one in a format that is not read."""
    head = content[:_BYTES_SEARCHED]
    for unread in UNREAD_FORMATS:
        if unread.signature and re.match(unread.signature, head, re.DOTALL):
            raise unread.error(name)


def refuse_by_members(members: list[str], name: str) -> None:
    """Raise `DataError` if a zip archive with these members is a document in a format that is not read."""
    for unread in UNREAD_FORMATS:
        if unread.member and any(re.fullmatch(unread.member, member) for member in members):
            raise unread.error(name)


def refuse_by_suffix(name: str) -> None:
    """Raise `DataError` if a file is named like one in a format that is not read."""
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix
    for unread in UNREAD_FORMATS:
        if suffix in unread.suffixes:
            raise unread.error(name)
