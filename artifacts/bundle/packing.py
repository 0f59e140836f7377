"""Writes a bag's files as a folder or a zip."""

import io
import os
import stat
import sys
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from prereg.artifacts.bundle.member_names import name_faults
from prereg.protocol.errors import UsageError


def write_folder(files: Mapping[str, bytes], folder: Path) -> None:
    """Returns once the files and their names are on disk. Creates `folder` if need be, and overwrites nothing."""
    _check_names(files)
    holders = {folder / parent for name in files for parent in Path(name).parents}
    try:
        holders |= {each.parent for each in (folder, *folder.parents) if not each.exists()}
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for holder in holders:
            _sync_folder(holder)
    except OSError as error:
        problem = f"Cannot write {error.filename or folder}: {error.strerror}."
        raise UsageError(problem, "Check that the folder is new, may be written to, and has room.") from error


def zip_bytes(files: Mapping[str, bytes], top: str) -> bytes:
    """A zip of `files` under the folder `top`, with no trace of the time, the platform or the mapping's order."""
    _check_names(f"{top}/{name}" for name in files)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            member = zipfile.ZipInfo(f"{top}/{name}", date_time=(1980, 1, 1, 0, 0, 0))
            member.create_system = 3  # Unix, which is what gives the mode below its meaning
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(member, files[name], zipfile.ZIP_DEFLATED, compresslevel=6)
    return buffer.getvalue()


def _check_names(names: Iterable[str]) -> None:
    for fault in name_faults(names):
        raise UsageError(f"Cannot write the bundle: {fault}", "Choose another name.")


def _sync_folder(folder: Path) -> None:
    if sys.platform != "win32":  # Windows cannot open a folder as a file
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
