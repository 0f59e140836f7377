"""How large a bundle may be. Writers and readers share these limits, so whatever is written can be read."""

from collections.abc import Mapping
from typing import NamedTuple

from prereg.protocol.errors import ProtocolError

MAX_FILES = 100_000
MAX_BYTES = 16 << 30
"""The most that all files together may hold. A bundle is read into memory."""
MAX_FILE_BYTES = 2 << 30

_MOST_EXPANSION = 100
"""An honest bundle shrinks in a zip by a factor of up to about 40, and a zip bomb by about 1,000."""
_BYTES_FROM_ANY_ZIP = 1 << 30
_FILE_BYTES_FROM_ANY_ZIP = 256 << 20
_REMEDY = "Use fewer seeds, switches, strategies, specifications or panels, or divide them among several studies."


class Allowance(NamedTuple):
    """The most bytes that are read from a folder or a zip."""

    total: int
    one_file: int


def folder_allowance() -> Allowance:
    """What any bundle may hold."""
    return Allowance(MAX_BYTES, MAX_FILE_BYTES)


def zip_allowance(zip_size: int) -> Allowance:
    """What a zip of this many bytes may unpack to, so that a small one cannot exhaust the reader's memory."""
    expanded = _MOST_EXPANSION * zip_size
    return Allowance(
        total=min(MAX_BYTES, max(_BYTES_FROM_ANY_ZIP, expanded)),
        one_file=min(MAX_FILE_BYTES, max(_FILE_BYTES_FROM_ANY_ZIP, expanded)),
    )


def check_totals(files: int, total_bytes: int) -> None:
    """Raise `ProtocolError` if a bundle of this many files and bytes could not be read back."""
    if files > MAX_FILES:
        raise _too_large(f"{files:,} files; the limit is {MAX_FILES:,}")
    if total_bytes > MAX_BYTES:
        raise _too_large(f"{total_bytes >> 20:,} MiB; the limit is {MAX_BYTES >> 20:,} MiB")


def check_files(files: Mapping[str, bytes]) -> None:
    """Raise `ProtocolError` if a bundle of these files, given by path, could not be read back."""
    check_totals(len(files), sum(map(len, files.values())))
    for name, content in files.items():
        check_file(name, len(content))


def check_file(name: str, size: int) -> None:
    """Raise `ProtocolError` if a bundle with a file of this many bytes could not be read back."""
    if size > MAX_FILE_BYTES:
        raise _too_large(f"{size >> 20:,} MiB in {name}; the limit is {MAX_FILE_BYTES >> 20:,} MiB a file")


def _too_large(amount: str) -> ProtocolError:
    fault = f"The study's bundle would have {amount}."
    return ProtocolError(fault, _REMEDY, record=fault)
