"""Reads an untrusted bundle, a folder or a zip, into memory. Nothing is written to disk.

A member is one file of the bundle. All members are listed and checked before any is read: for unsafe names, links and
devices, for their number and total size, and in a zip for anything that would let two tools extract different files.
Litter, such as `.DS_Store`, is never read. Whether the files then make a valid BagIt bag is for `bag.check_bag` to say.
"""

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

from prereg.artifacts.bundle import limits
from prereg.artifacts.bundle.bag import MANIFEST, TAG_FILES, listed_names
from prereg.artifacts.bundle.member_names import is_litter, name_fault, name_faults, quoted
from prereg.protocol.errors import IntegrityError, UsageError

MAX_DIRECTORY_BYTES = 32 << 20
"""The most that a zip's list of its members may take up."""

_ENTRIES_PER_FILE = 3
"""Folders and litter are listed too, and macOS may give every file a second one of metadata."""
_PIECE_BYTES = 1 << 20
_LONGEST_NAME_TO_NORMALISE = 4095
"""Normalising can take quadratic time, and a longer name is refused anyway."""
_WINDOWS_JUNCTION = 0xA0000003
"""The reparse tag of a junction, which is a link to a folder."""
_READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    OverflowError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
)

_ZIP_ENCRYPTED_FLAGS = 0x41
_ZIP_UTF8_FLAG = 0x800
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")
"""The header before a member's data. It ends with the lengths of the name and of the extra fields that follow it."""
_ZIP_EXTRA_HEADER = struct.Struct("<HH")
"""The kind and the length of one extra field."""
_ZIP_UNICODE_PATH = 0x7075
"""The kind of extra field that holds a second name, in UTF-8, after a version and a checksum."""
_ZIP_UNICODE_PATH_PREFIX_BYTES = 5


@dataclass(frozen=True)
class _Member:
    """A file that has been listed and not yet read."""

    name: str
    mode: int
    """Its `st_mode`."""
    declared_bytes: int
    open: Callable[[], IO[bytes]]


@dataclass(frozen=True)
class _Folder:
    """A folder on disk, with the prefix of the names of the members in it."""

    prefix: str
    path: Path


def read_container(path: Path, note_litter: Callable[[str], object] = lambda _name: None) -> dict[str, bytes]:
    """The files of the bag at `path`, by their names from the bag's root, which may be one folder down.

    Args:
        path: A folder or a zip.
        note_litter: Called with the name of each file that is ignored as litter.

    Raises:
        UsageError: There is nothing at `path`.
        IntegrityError: The folder or zip is unsafe, too large or corrupt.
    """
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on some unusable paths)
        raise UsageError(f"There is no bundle at {path}.", "Give the path of a bundle's folder or zip.")
    with _refusing_if_unreadable(path.name):
        if path.is_dir():
            return _read_members(list(_folder_members(path)), limits.folder_allowance(), note_litter)
        _check_file_type(path.name, path.stat().st_mode)
        with _BoundedReader(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive:
            allowance = limits.zip_allowance(os.fstat(file.fileno()).st_size)
            return _read_members(list(_zip_members(archive, file)), allowance, note_litter)


def _refusal(fault: str) -> IntegrityError:
    return IntegrityError(
        f"The bundle is refused: {fault}", "Ask its author for the bundle as `prereg export` made it."
    )


@contextmanager
def _refusing_if_unreadable(name: str) -> Iterator[None]:
    """Turn whatever the disk or a corrupt zip raises into a refusal that names the file."""
    try:
        yield
    except _READ_ERRORS as error:
        reason = str(error) or "it ends early"
        if isinstance(error, OSError) and error.strerror:
            reason = error.strerror
        raise _refusal(f"{quoted(name)} is corrupt or cannot be read ({quoted(reason)}).") from error


def _read_members(
    members: list[_Member], allowance: limits.Allowance, note_litter: Callable[[str], object]
) -> dict[str, bytes]:
    """Check the members as a whole, then read all but the litter."""
    root = _bag_root({member.name for member in members})
    kept = [member for member in members if not is_litter(member.name)]
    _check_members(kept, root, allowance)
    litter = [member for member in members if is_litter(member.name)]
    manifest = next((member for member in kept if member.name == root + MANIFEST), None)
    if litter and manifest:
        # A study may declare a file of any name. Whatever the manifest lists is read, and must be accounted for.
        listed = {root + name for name in listed_names(_read_member(manifest))}
        kept += [member for member in litter if member.name in listed]
        litter = [member for member in litter if member.name not in listed]
        _check_members(kept, root, allowance)
    for member in litter:
        note_litter(member.name.removeprefix(root))
    files = {member.name.removeprefix(root): _read_member(member) for member in kept}
    return dict(sorted(files.items()))


def _check_members(members: list[_Member], root: str, allowance: limits.Allowance) -> None:
    """Refuse members that are not plain files inside the bag, that collide, or that are too many or too large."""
    if len(members) > limits.MAX_FILES:
        raise _refusal(f"its {len(members):,} files take it past the limit of {limits.MAX_FILES:,}.")
    fault = next(name_faults(member.name for member in members), None)
    if fault:
        raise _refusal(fault)
    total_bytes = 0
    for member in members:
        name = quoted(member.name)
        _check_file_type(member.name, member.mode)
        if not member.name.startswith(root):
            raise _refusal(f"{name} is outside the bag, which is the folder {quoted(root)}.")
        total_bytes += member.declared_bytes
        if total_bytes > allowance.total:
            raise _refusal(f"{name} takes it past the limit of {allowance.total >> 20} MiB.")
        if member.declared_bytes > allowance.one_file:
            raise _refusal(f"{name} is past the limit of {allowance.one_file >> 20} MiB for one file.")


def _bag_root(names: set[str]) -> str:
    """`folder/` if the bag's tag files (its manifests and so on) are in just that one top folder. Otherwise empty."""
    if not names.isdisjoint(TAG_FILES):
        return ""
    folders = set()
    for name in names:
        folder, _, rest = name.partition("/")
        if rest in TAG_FILES:
            folders.add(f"{folder}/")
    return folders.pop() if len(folders) == 1 else ""


def _read_member(member: _Member) -> bytes:
    """A member's content. At most one byte more than was declared is read, which is enough to catch a false size."""
    most_bytes = member.declared_bytes + 1
    content = io.BytesIO()
    with _refusing_if_unreadable(member.name), member.open() as source:
        while True:
            piece = source.read(min(_PIECE_BYTES, most_bytes - content.tell()))
            if not piece:
                break
            content.write(piece)
    if content.tell() != member.declared_bytes:
        raise _refusal(f"{quoted(member.name)} is corrupt: it does not have the size that it declares.")
    return content.getvalue()


def _checked_name(name: str, count: int) -> str:
    """Check one file or folder, and return its name with accented letters composed, since macOS decomposes them.

    Args:
        name: Its path within the folder or zip.
        count: How many files and folders have been listed, with this one.
    """
    if len(name) <= _LONGEST_NAME_TO_NORMALISE:
        name = unicodedata.normalize("NFC", name)
    most_entries = _ENTRIES_PER_FILE * limits.MAX_FILES
    if count > most_entries:
        raise _refusal(f"{quoted(name)} takes it past the limit of {most_entries:,} files and folders.")
    # Litter need not have a portable name, but the folder that holds it must.
    folder, slash, _ = name.rpartition("/")
    fault = name_fault(f"{folder}{slash}litter" if is_litter(name) else name)
    if fault:
        raise _refusal(f"{quoted(name)} {fault}.")
    return name


def _check_file_type(name: str, mode: int) -> None:
    if stat.S_ISLNK(mode):
        raise _refusal(f"{quoted(name)} is a link.")
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):  # A zip made on Windows has no mode.
        raise _refusal(f"{quoted(name)} is a device, pipe or socket.")


def _folder_members(root: Path) -> Iterator[_Member]:
    """List the files under a folder, following no link."""
    unlisted_folders = [_Folder("", root)]
    count = 0
    while unlisted_folders:
        folder = unlisted_folders.pop()
        with _refusing_if_unreadable(folder.prefix or root.name), os.scandir(folder.path) as entries:
            for entry in entries:
                count += 1
                status = entry.stat(follow_symlinks=False)
                is_junction = getattr(status, "st_reparse_tag", 0) == _WINDOWS_JUNCTION
                mode = stat.S_IFLNK if is_junction else status.st_mode
                name = _checked_name(folder.prefix + entry.name, count)
                if stat.S_ISDIR(mode):
                    unlisted_folders.append(_Folder(f"{name}/", Path(entry)))
                else:
                    yield _Member(name, mode, status.st_size, partial(_open_plain_file, entry.path))


def _open_plain_file(path: str) -> IO[bytes]:
    """Open a file without following a link or waiting on a pipe, should one have replaced it since it was listed."""
    guards = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | guards))


class _BoundedReader(io.BufferedReader):
    """A file that refuses any single read of more than `MAX_DIRECTORY_BYTES`.

    `zipfile` reads a zip's whole list of members at once, and makes an object of each before any can be counted.
    """

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_DIRECTORY_BYTES:
            raise _refusal(f"its list of members is over {MAX_DIRECTORY_BYTES >> 20} MiB.")
        return super().read(size)


def _zip_members(archive: zipfile.ZipFile, file: IO[bytes]) -> Iterator[_Member]:
    """List the files in a zip. `file` is the stream that `archive` reads."""
    entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
    offsets = [*(entry.header_offset for entry in entries), archive.start_dir]
    for index, entry in enumerate(entries):
        stored_name = _stored_name(entry)
        if stored_name == "./" and not entry.file_size:
            continue
        bare_name = stored_name.removeprefix("./").removesuffix("/")
        unix_mode = entry.external_attr >> 16
        name = _checked_name(bare_name or stored_name, count=index + 1)
        _check_file_type(name, unix_mode)
        _check_zip_entry(name, entry, file, next_offset=offsets[index + 1])
        if stored_name.endswith("/"):
            if entry.file_size:
                raise _refusal(f"{quoted(name)} is a folder with contents of its own.")
            continue
        # `zipfile` silently stops at the declared size, which would hide a member that is longer.
        one_byte_longer = copy.copy(entry)
        one_byte_longer.file_size += 1
        yield _Member(name, unix_mode, entry.file_size, partial(archive.open, one_byte_longer))


def _check_zip_entry(name: str, entry: zipfile.ZipInfo, file: IO[bytes], next_offset: int) -> None:
    """Refuse an entry that is encrypted, is compressed unusually, or runs past the start of the zip's next part."""
    if entry.flag_bits & _ZIP_ENCRYPTED_FLAGS:
        raise _refusal(f"{quoted(name)} is encrypted.")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Others expand without a bound.
        raise _refusal(f"{quoted(name)} is compressed by a method other than deflate.")
    with _refusing_if_unreadable(name):
        file.seek(entry.header_offset)
        name_bytes, extra_bytes = _ZIP_LOCAL_HEADER.unpack(file.read(_ZIP_LOCAL_HEADER.size))
    data_end = file.tell() + name_bytes + extra_bytes + entry.compress_size
    if data_end > next_offset:
        raise _refusal(f"{quoted(name)} overlaps another part of the zip.")


def _stored_name(entry: zipfile.ZipInfo) -> str:
    """An entry's name as it is stored, before `zipfile` tidies it."""
    name = entry.orig_filename
    if not entry.flag_bits & _ZIP_UTF8_FLAG:
        # `zipfile` has assumed code page 437, but macOS and Info-ZIP write UTF-8 without saying so.
        with suppress(UnicodeDecodeError):
            name = name.encode("cp437").decode()
    for second_name in _unicode_paths(entry.extra):
        # Some tools extract under this second name and some under the first, so they must be the same file's.
        if _ascii_outline(second_name) != _ascii_outline(name):
            raise _refusal(f"{quoted(name)} has a second name, {quoted(second_name)}.")
        name = second_name
    return name


def _unicode_paths(extra: bytes) -> Iterator[str]:
    """The names in those of an entry's extra fields that hold one."""
    offset = 0
    while offset + _ZIP_EXTRA_HEADER.size <= len(extra):
        kind, length = _ZIP_EXTRA_HEADER.unpack_from(extra, offset)
        offset += _ZIP_EXTRA_HEADER.size
        if kind == _ZIP_UNICODE_PATH:
            yield extra[offset + _ZIP_UNICODE_PATH_PREFIX_BYTES : offset + length].decode(errors="surrogateescape")
        offset += length


def _ascii_outline(name: str) -> str:
    """The name with `?` for each run of characters outside printable ASCII, which is the same in any encoding."""
    return re.sub(r"[^ -~]+", "?", name)
