"""Writes a bundle's files, given as their contents by relative POSIX path, to a folder or as a zip."""

import io
import os
import stat
import zipfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from prereg.artifacts.bundle.limits import zip_allowance
from prereg.artifacts.bundle.member_names import name_faults
from prereg.protocol.errors import UsageError
from prereg.protocol.folder import sync_folder

_EARLIEST_ZIP_TIME = (1980, 1, 1, 0, 0, 0)
_ZIP_UNIX_SYSTEM = 3
_DEFLATE_LEVEL = 1
"""Daily series are mostly random digits. Level 4 takes nearly twice as long to make them a tenth smaller."""
_NEVER_DEFLATED = ".npy"
"""A grid's returns, in binary, shrink by only a tenth, and that takes half as long as their audit."""
_WRITES_AT_ONCE = 8
"""Most of a write is waiting for the disk, which commits those that wait together in one step."""


def write_folder(files: Mapping[str, bytes], folder: Path) -> None:
    """Write the files under `folder`, which is created if need be, and wait until they are on the disk.

    Raises:
        UsageError: A name is unsafe, a file exists already, or the disk refuses.
    """
    _check_names(files)
    try:
        changed_folders = _folders_that_gain_entries(files, folder)
        for parent in {(folder / name).parent for name in files}:
            parent.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(_WRITES_AT_ONCE) as pool:
            list(pool.map(_write_new_file, [folder / name for name in files], files.values()))
            list(pool.map(sync_folder, changed_folders))
    except OSError as error:
        problem = f"Cannot write {error.filename or folder}: {error.strerror}."
        raise UsageError(problem, "Check that the folder is new, may be written to, and has room.") from error


def zip_bytes(files: Mapping[str, bytes], top: str) -> bytes:
    """A zip of `files` under the folder `top`, with no trace of the time, the platform or the mapping's order."""
    _check_names(f"{top}/{name}" for name in files)
    deflated = _zipped(files, top, zipfile.ZIP_DEFLATED)
    allowance = zip_allowance(len(deflated))
    sizes = [len(content) for content in files.values()]
    if sum(sizes) <= allowance.total and max(sizes, default=0) <= allowance.one_file:
        return deflated
    # These files shrink so far that a reader would take them for a zip bomb.
    return _zipped(files, top, zipfile.ZIP_STORED)


def _zipped(files: Mapping[str, bytes], top: str, method: int) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            member = zipfile.ZipInfo(f"{top}/{name}", date_time=_EARLIEST_ZIP_TIME)
            member.create_system = _ZIP_UNIX_SYSTEM  # This makes readers take the attributes below as a Unix mode.
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            its_method = zipfile.ZIP_STORED if name.endswith(_NEVER_DEFLATED) else method
            archive.writestr(member, files[name], its_method, compresslevel=_DEFLATE_LEVEL)
    return buffer.getvalue()


def _check_names(names: Iterable[str]) -> None:
    fault = next(name_faults(names), None)
    if fault:
        raise UsageError(f"Cannot write the bundle: {fault}", "Choose another name.")


def _folders_that_gain_entries(names: Iterable[str], folder: Path) -> set[Path]:
    """Every folder that will get a new file or folder. A new name survives a power cut only if its folder is synced."""
    holding_files = {Path(name).parent for name in names}
    folders = {folder / above for holder in holding_files for above in (holder, *holder.parents)}
    for path in (folder, *folder.parents):
        if not path.exists():
            folders.add(path.parent)
    return folders


def _write_new_file(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
