"""Unpacks gzip files and zip archives in memory, up to a limit."""

import gzip
import io
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from prereg.marketdata import limits
from prereg.marketdata.readers.formats.unread import refuse_by_members
from prereg.protocol.errors import DataError

GZIP_SIGNATURE = b"\x1f\x8b"
ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
"""The second begins an empty archive."""

_CHUNK_BYTES = 2**22
_USUAL_GZIP_RATIO = 32
"""Few files of prices unpack to more than this many times their size."""
_WORKBOOK_MEMBERS = frozenset({"[Content_Types].xml", "META-INF/manifest.xml"})
_ENCRYPTED_FLAG = 0x1
_UNPACK_IT = "Unpack it, and give the files that it holds."


def gunzip(content: bytes, name: str) -> bytes:
    """Return what a gzip file holds. One that unpacks to an unusual size is measured before any more of it is kept."""
    usual_size = min(_USUAL_GZIP_RATIO * len(content), limits.GZIP_BYTES.most)
    unpacked = io.BytesIO()
    with _refusing_damage(name), gzip.open(io.BytesIO(content)) as stream:
        while unpacked.tell() <= usual_size and (chunk := stream.read(_CHUNK_BYTES)):
            unpacked.write(chunk)
        if unpacked.tell() > usual_size:
            _check_gzip_size(content, name)
            shutil.copyfileobj(stream, unpacked, _CHUNK_BYTES)
    return _unless_packed(unpacked.getvalue(), name)


def _check_gzip_size(content: bytes, name: str) -> None:
    """Refuse a gzip file that is too large. Its last four bytes give only its last part's size, modulo 4 GiB."""
    limits.GZIP_BYTES.check(int.from_bytes(content[-4:], "little"), name)
    with gzip.open(io.BytesIO(content)) as stream:
        while stream.read(_CHUNK_BYTES):
            limits.GZIP_BYTES.check(stream.tell(), name)


class ZipArchive:
    """A zip archive, of which each file is unpacked when it is asked for.

    Raises:
        DataError: If it is damaged, too large, or a document in a format that is not read.
    """

    def __init__(self, content: bytes, name: str) -> None:
        self._name = name
        with _refusing_damage(name):
            self._archive = zipfile.ZipFile(io.BytesIO(content))
        limits.ZIP_FILES.check(len(self._archive.infolist()), name)
        refuse_by_members(self._archive.namelist(), name)

    @property
    def is_workbook(self) -> bool:
        """Whether it is an xlsx, xlsb or ods file, each of which is a zip archive too."""
        return not _WORKBOOK_MEMBERS.isdisjoint(self._archive.namelist())

    def files(self) -> list[zipfile.ZipInfo]:
        """Return its files in order of name, without the hidden ones and those that macOS adds."""
        files = [member for member in self._archive.infolist() if not _is_litter(member)]
        limits.ZIP_BYTES.check(sum(member.file_size for member in files), self._name)
        return sorted(files, key=lambda member: member.filename)

    def unpack(self, member: zipfile.ZipInfo) -> bytes:
        """Return the content of one of its `files`."""
        name = f"{self._name}/{member.filename}"
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise DataError(f"{name} is protected by a password.", _UNPACK_IT)
        # Under its other methods, `zipfile` does not stop at the size that the archive declares.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DataError(f"{name} is compressed by another method than zip's usual one, deflate.", _UNPACK_IT)
        with _refusing_damage(name), self._archive.open(member) as stream:
            return _unless_packed(stream.read(member.file_size), name)


def is_archive(content: bytes, name: str) -> bool:
    """Return whether a file is a zip archive of other files, and not a workbook."""
    return content.startswith(ZIP_SIGNATURES) and not ZipArchive(content, name).is_workbook


def _is_litter(member: zipfile.ZipInfo) -> bool:
    parts = PurePosixPath(member.filename).parts
    return not parts or member.is_dir() or any(part.startswith((".", "__MACOSX")) for part in parts)


def _unless_packed(content: bytes, name: str) -> bytes:
    """Refuse what needs unpacking again, since each layer would multiply the limit."""
    if content.startswith(GZIP_SIGNATURE) or is_archive(content, name):
        raise DataError(f"{name} is compressed twice.", "Unpack the outer layer, and give what it holds.")
    return content


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise limits.out_of_memory(name) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError) as error:
        raise DataError(f"{name} is damaged or cut short: {error}.", "Download or compress it again.") from error
