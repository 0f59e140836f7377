"""Reads a stranger's bundle, folder or zip, into memory. Writes nothing."""

import copy
import io
import os
import re
import stat
import struct
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from prereg.artifacts.bundle.bag import TAG_FILES
from prereg.artifacts.bundle.member_names import name_fault, name_faults, quoted
from prereg.protocol.errors import IntegrityError, UsageError

MAX_MEMBERS = 10_000
MAX_BYTES = 1 << 30
MAX_DIRECTORY_BYTES = 8 << 20

_PIECE_BYTES = 1 << 20
_FINDER_SIDECAR = re.compile(r"__MACOSX/(.*/)?\._[^/]*")
_WINDOWS_JUNCTION = 0xA0000003
_ZIP_ENCRYPTED, _ZIP_UTF8, _ZIP_UNICODE_PATH = 0x41, 0x800, 0x7075
_UNREADABLE = (OSError, EOFError, ValueError, OverflowError, RuntimeError, zipfile.BadZipFile, zlib.error, struct.error)


@dataclass(frozen=True)
class _Member:
    name: str
    declared_bytes: int
    open: Callable[[], IO[bytes]]


def read_container(path: Path) -> dict[str, bytes]:
    """The files of the bag at `path`, named from its root, which may be one folder down. `check_bag` judges them."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on some unusable paths)
        raise UsageError(f"There is no bundle at {path}.", "Give the path of a bundle's folder or zip.")
    with _reading(path.name):
        if path.is_dir():
            return _read_members(list(_folder_members(path)), zipped=False)
        _check_kind(path.name, path.stat().st_mode)
        with _SmallReads(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive:
            return _read_members(list(_zip_members(archive, file)), zipped=True)


def _refusal(fault: str) -> IntegrityError:
    return IntegrityError(
        f"The bundle is refused: {fault}", "Ask its author for the bundle as `prereg export` made it."
    )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error) or "it ends early"
        raise _refusal(f"{quoted(name)} is corrupt or cannot be read ({quoted(reason)}).") from error


def _read_members(members: list[_Member], *, zipped: bool) -> dict[str, bytes]:
    for fault in name_faults(member.name for member in members):
        raise _refusal(fault)
    top = _top_folder({member.name for member in members})
    if zipped or top:
        members = [member for member in members if not _FINDER_SIDECAR.fullmatch(member.name)]
    total = 0
    for member in members:
        if not member.name.startswith(top):
            raise _refusal(f"{quoted(member.name)} is outside the bag, which is the folder {quoted(top)}.")
        if (total := total + member.declared_bytes) > MAX_BYTES:
            raise _refusal(f"{quoted(member.name)} takes it past the limit of {MAX_BYTES >> 20} MiB.")
    return dict(sorted((member.name.removeprefix(top), _content(member)) for member in members))


def _top_folder(names: set[str]) -> str:
    """The one folder that holds tag files, with its slash; or nothing, if the root has them or there is no such one."""
    splits = (name.partition("/") for name in names)
    folders = {f"{folder}/" for folder, _, rest in splits if rest in TAG_FILES}
    return folders.pop() if len(folders) == 1 and names.isdisjoint(TAG_FILES) else ""


def _content(member: _Member) -> bytes:
    """Reads at most one byte more than was declared, which is enough to catch a false size."""
    content = io.BytesIO()
    with _reading(member.name), member.open() as source:
        while piece := source.read(min(_PIECE_BYTES, member.declared_bytes + 1 - content.tell())):
            content.write(piece)
    if content.tell() != member.declared_bytes:
        raise _refusal(f"{quoted(member.name)} is corrupt: it does not have the size that it declares.")
    return content.getvalue()


def _admit(name: str, mode: int, position: int) -> str:
    """Checks what can be known of one file or folder alone, and undoes macOS's decomposition of accented letters."""
    name = unicodedata.normalize("NFC", name) if len(name) < 4096 else name
    if position > MAX_MEMBERS:
        raise _refusal(f"{quoted(name)} takes it past the limit of {MAX_MEMBERS} files and folders.")
    if fault := name_fault(name):
        raise _refusal(f"{quoted(name)} {fault}.")
    _check_kind(name, mode)
    return name


def _check_kind(name: str, mode: int) -> None:
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):  # a zip made on Windows has no mode
        raise _refusal(f"{quoted(name)} is {'a link' if stat.S_ISLNK(mode) else 'a device, pipe or socket'}.")


def _folder_members(root: Path) -> Iterator[_Member]:
    folders, position = [("", root)], 0
    while folders:
        prefix, folder = folders.pop()
        with _reading(prefix or root.name), os.scandir(folder) as entries:
            for entry in entries:
                position += 1
                status = entry.stat(follow_symlinks=False)
                mode = stat.S_IFLNK if getattr(status, "st_reparse_tag", 0) == _WINDOWS_JUNCTION else status.st_mode
                name = _admit(prefix + entry.name, mode, position)
                if stat.S_ISDIR(mode):
                    folders.append((f"{name}/", Path(entry)))
                else:
                    yield _Member(name, status.st_size, partial(_open_plain_file, entry.path))


def _open_plain_file(path: str) -> IO[bytes]:
    """Neither follows a link nor waits on a pipe, should one have replaced the file since it was listed."""
    guards = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | guards))


class _SmallReads(io.BufferedReader):
    """`zipfile` reads a zip's whole directory at once, and makes an object of each entry before any can be counted."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_DIRECTORY_BYTES:
            raise _refusal(f"its list of members is over {MAX_DIRECTORY_BYTES >> 20} MiB.")
        return super().read(size)


def _zip_members(archive: zipfile.ZipFile, file: IO[bytes]) -> Iterator[_Member]:
    entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
    starts = [*(entry.header_offset for entry in entries), archive.start_dir]
    for position, entry in enumerate(entries, start=1):
        path = _zip_name(entry)
        if path == "./" and not entry.file_size:
            continue
        name = _admit(path.removeprefix("./").removesuffix("/") or path, entry.external_attr >> 16, position)
        if entry.flag_bits & _ZIP_ENCRYPTED:
            raise _refusal(f"{quoted(name)} is encrypted.")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others expand without a bound
            raise _refusal(f"{quoted(name)} is compressed by a method other than deflate.")
        with _reading(name):
            file.seek(entry.header_offset)
            name_bytes, extra_bytes = struct.unpack("<26xHH", file.read(30))
        if file.tell() + name_bytes + extra_bytes + entry.compress_size > starts[position]:
            raise _refusal(f"{quoted(name)} overlaps another part of the zip.")
        if not path.endswith("/"):
            unclipped = copy.copy(entry)
            unclipped.file_size += 1  # zipfile silently stops at the declared size
            yield _Member(name, entry.file_size, partial(archive.open, unclipped))
        elif entry.file_size:
            raise _refusal(f"{quoted(name)} is a folder with contents of its own.")


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """The name as stored, before `zipfile` tidies it. macOS and Info-ZIP write UTF-8 without saying so."""
    name = entry.orig_filename
    if not entry.flag_bits & _ZIP_UTF8:
        with suppress(UnicodeDecodeError):
            name = name.encode("cp437").decode()
    extra, at = entry.extra, 0
    while at + 4 <= len(extra):
        kind, size = struct.unpack_from("<HH", extra, at)
        if kind == _ZIP_UNICODE_PATH:
            # Some tools extract under this second name and some under the first, so they must be the same file's.
            second = extra[at + 9 : at + 4 + size].decode(errors="surrogateescape")
            if re.sub(r"[^ -~]+", "?", second) != re.sub(r"[^ -~]+", "?", name):
                raise _refusal(f"{quoted(name)} has a second name, {quoted(second)}.")
            name = second
        at += 4 + size
    return name
