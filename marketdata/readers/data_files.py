"""Finds the files that a path stands for, and loads the tables in them.

A file on disk is what gets hashed and pinned. Usually it holds one table, but a zip archive may hold many, and a
partitioned Parquet table is spread over many.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path, PurePosixPath

from prereg.marketdata import limits
from prereg.marketdata.readers.formats import partitions
from prereg.marketdata.readers.formats.archives import GZIP_SIGNATURE, ZipArchive, gunzip, is_archive
from prereg.marketdata.readers.formats.registry import SUFFIXES
from prereg.marketdata.readers.formats.unread import refuse_by_suffix
from prereg.protocol.errors import DataError
from prereg.protocol.file_names import utf8_name

_IGNORED_PREFIXES = (".", "~$", "readme", "license", "licence")
"""In a folder, files whose names begin so are not data. Excel's lock files begin with `~$`."""
_PLAIN_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".parquet", ".pq")
"""The endings of the only files that 0.1.0 takes from a folder, and so pins."""


@dataclass(frozen=True)
class DiskFile:
    """A file on disk, and the path by which it was found: itself, or a folder above it."""

    path: Path
    given: Path

    @property
    def name(self) -> str:
        """What records call it: its name, after any partition folders below the given one."""
        folder = self.path.parent if self.path == self.given else self.given
        return utf8_name(self.path.relative_to(folder).as_posix())

    @property
    def may_be_stray(self) -> bool:
        """Whether it merely lay in a folder, and is of a kind that is often kept beside prices, such as an archive."""
        return self.path != self.given and not _is_plain(self.name)


@dataclass(frozen=True)
class DataFile:
    """The bytes of one table, or of a workbook."""

    name: str
    """What messages call it, such as `prices.zip/AAA.csv`. Its stem is the symbol of a series that has no other."""
    content: bytes
    stored_in: tuple[DiskFile, ...]
    is_optional: bool
    """Whether it merely lay in a folder or an archive, and so may be something else than prices."""

    @property
    def other_names(self) -> list[str]:
        """The further names that a `files` pattern may match: its own in an archive, and that of its file on disk."""
        return [PurePosixPath(self.name).name, PurePosixPath(self.stored_in[0].name).parts[0]]


@dataclass(frozen=True)
class _Member:
    """A file in a folder or an archive, which is loaded when it is needed."""

    name: str
    load: Callable[[], bytes]
    stored_in: DiskFile


def price_files(path: Path, pinned: Collection[str] = ()) -> list[Path]:
    """Return the files that a path stands for: itself, or the data files in it and in its partition folders.

    Args:
        path: A file or a folder.
        pinned: The paths of the files that a study has pinned. If all are text, xlsx or Parquet, then whatever else
            lies beside them, such as an archive, is no part of its prices.
    """
    if not path.exists():
        raise DataError(f"{path} does not exist.", "Give the path of a price file, or of a folder of them.")
    if not path.is_dir():
        return [path]
    entries = sorted(path.iterdir())
    files = [entry for entry in entries if _is_data_name(entry.name) and entry.is_file()]
    files += _parts_below(path)
    if not files:
        raise _no_data_error(str(path), [entry.name for entry in entries])
    pinned_names = {PurePosixPath(name).name for name in pinned}
    if all(map(_is_plain, pinned)) and any(file.name in pinned_names for file in files):
        return [file for file in files if file.parent == path and _is_plain(file.name)]
    return files


class Loader:
    """Reads each file once, and hashes those same bytes while they are being parsed."""

    def __init__(self, background: ThreadPoolExecutor) -> None:
        self._background = background
        self._digests: dict[DiskFile, Future[str]] = {}

    def sha256(self, file: DiskFile) -> str:
        """Return the hash of a file that has been loaded."""
        return self._digests[file].result()

    def load(self, files: Sequence[DiskFile]) -> Iterator[DataFile]:
        """Yield the tables in the files, one at a time so that only one is in memory.

        Raises:
            DataError: If a file is too large, or an archive or a partitioned table cannot be read.
        """
        for file in files:
            limits.FILE_BYTES.check(file.path.stat().st_size, file.name)
        members_by_path = defaultdict(list)
        for file in files:
            members_by_path[file.given].append(_Member(file.name, partial(self._read, file), file))
        for given, members in members_by_path.items():
            for data_file in _tables_of(members, folder_name=utf8_name(given.name)):
                yield from _unpacked(data_file)

    def _read(self, file: DiskFile) -> bytes:
        try:
            content = file.path.read_bytes()
        except MemoryError:
            raise limits.out_of_memory(file.name) from None
        self._digests[file] = self._background.submit(lambda: sha256(content).hexdigest())
        return content


def _tables_of(members: Sequence[_Member], folder_name: str) -> Iterator[DataFile]:
    """Yield each member as a table of its own, except that the parts of a partitioned table are joined."""
    parts_by_folder = defaultdict(list)
    for member in members:
        if partitions.is_part(member.name) and partitions.partition_keys(member.name):
            parts_by_folder[partitions.table_folder(member.name)].append(member)
            continue
        file = member.stored_in
        is_optional = file.path != file.given or len(members) > 1
        yield DataFile(member.name, member.load(), (file,), is_optional)

    for folder, parts in parts_by_folder.items():
        name = folder_name if folder == "." else folder
        content = partitions.join_parts((partitions.Part(part.name, part.load()) for part in parts), name)
        stored_in = tuple(dict.fromkeys(part.stored_in for part in parts))
        yield DataFile(name, content, stored_in, is_optional=False)


def _unpacked(file: DataFile) -> Iterator[DataFile]:
    if is_archive(file.content, file.name):
        yield from _tables_in_archive(file)
    elif file.content.startswith(GZIP_SIGNATURE):
        yield replace(file, name=_without_gz(file.name), content=gunzip(file.content, file.name))
    else:
        # A browser may unpack a download and leave its name as it was.
        yield replace(file, name=_without_gz(file.name))


def _tables_in_archive(packed: DataFile) -> Iterator[DataFile]:
    """Yield the data files of a zip archive, at any depth. One that was given by name may hold one file of any name."""
    archive = ZipArchive(packed.content, packed.name)
    all_files = archive.files()
    files = [file for file in all_files if _is_data_name(PurePosixPath(file.filename).name)]
    if not files and packed.is_optional:
        return
    if not files and len(all_files) != 1:
        raise _no_data_error(packed.name, [file.filename for file in all_files])
    (stored_in,) = packed.stored_in
    members = [
        _Member(f"{packed.name}/{file.filename}", partial(archive.unpack, file), stored_in)
        for file in files or all_files
    ]
    yield from _tables_of(members, folder_name=packed.name)


def _parts_below(folder: Path) -> list[Path]:
    """Return the Parquet files in a folder's partition folders, at any depth. Links to folders are not followed."""
    parts = []
    for partition in sorted(folder.iterdir()):
        if partitions.is_partition(partition.name) and partition.is_dir() and not partition.is_symlink():
            for entry in sorted(partition.iterdir()):
                if _is_data_name(entry.name) and partitions.is_part(entry.as_posix()) and entry.is_file():
                    parts.append(entry)
            parts += _parts_below(partition)
    return parts


def _is_data_name(name: str) -> bool:
    name = name.lower()
    suffix = PurePosixPath(_without_gz(name)).suffix
    is_bare_gzip = name.endswith(".gz") and not suffix
    return (suffix in (*SUFFIXES, ".zip") or is_bare_gzip) and not name.startswith(_IGNORED_PREFIXES)


def _is_plain(name: str) -> bool:
    return name.lower().endswith(_PLAIN_SUFFIXES) and not partitions.is_part(name)


def _without_gz(name: str) -> str:
    return name[: -len(".gz")] if name.lower().endswith(".gz") else name


def _no_data_error(container: str, names: Sequence[str]) -> DataError:
    """Return the error for a folder or an archive with no data file, or raise that of a format which it holds."""
    for name in names:
        refuse_by_suffix(f"{container}/{name}")
    return DataError(
        f"{container} holds no file that ends in {', '.join(SUFFIXES)}, .gz or .zip.",
        "Give the folder that does. Of its folders, only Parquet's partitions, named like symbol=AAA, are read.",
    )
