"""What the user's code may open, and the record of what it did open.

It may read its frozen files and the installed libraries, and write in a folder of its own. Anything else could change
after the freeze, or hold later prices.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from prereg.strategies.user_code.libraries import is_data

_WRITING = os.O_WRONLY | os.O_RDWR
_PROBED_BY_LIBRARIES = tuple(
    map(Path, ("/dev", "/etc", "/private/etc", "/proc", "/run", "/sys", "/var/cache", "/var/run"))
)
"""Libraries try files here, and do without them. So a denial is no fault of the user's."""


class Refusal(NamedTuple):
    """Something that the code tried, and was not allowed."""

    action: str
    """Completes "it tried to ...", as "write a file" does."""
    target: str
    """The path or the host. It may be private, so it never goes into the ledger."""


@dataclass(frozen=True)
class Limits:
    """The places that matter to one process. Every path is resolved."""

    folder: Path
    """The process's own: it holds the frozen files, a home and a temporary folder."""
    frozen: frozenset[str]
    """The frozen files, by their paths in the study."""
    libraries: tuple[Path, ...]
    settings: tuple[Path, ...]
    off_limits: tuple[Path, ...]
    """The study's folder and the price files. A library folder may lie inside one, or one inside a library folder."""
    import_path: tuple[Path, ...]
    """Where Python looks for modules, after the frozen files."""

    @cached_property
    def code_folder(self) -> Path:
        """Where the frozen files are laid out. It is the working directory."""
        return self.folder / "code"

    def readable(self) -> Iterator[Path]:
        """Yield the files and folders outside the process's own that it may read, with all that is under them."""
        for place in (*self.libraries, *self.settings):
            yield from self._without_off_limits(place)

    def library_of(self, path: Path) -> Path | None:
        """Return the innermost library folder that holds a path, unless something off limits holds it more closely."""
        for place in (path, *path.parents):
            if place in self.off_limits:
                return None
            if place in self.libraries:
                return place
        return None

    def may_list(self, folder: Path) -> bool:
        """Whether a folder outside the process's own may be listed. Names can be data, as `2019-01-AAA.csv` is."""
        if folder in self.import_path or self.library_of(folder):
            return True
        if _is_within(folder, self.off_limits):
            return False
        # Python lists a namespace package, such as the runner's own.
        return folder.parent in self.import_path or _is_within(folder, (*self.settings, *_PROBED_BY_LIBRARIES))

    def _without_off_limits(self, place: Path) -> Iterator[Path]:
        if place in self.off_limits:
            return
        if not any(barred.is_relative_to(place) for barred in self.off_limits):
            yield place
            return
        for entry in place.iterdir():
            if not entry.is_symlink():
                yield from self._without_off_limits(entry)


@dataclass
class Observed:
    """What one process has opened, and what it was refused."""

    files: set[str] = field(default_factory=set)
    """Frozen files, by their paths in the study."""
    library_data: set[str] = field(default_factory=set)
    """By their paths inside their library folders."""
    refusals: list[Refusal] = field(default_factory=list)
    """They are remembered, so that code which catches the error still fails in the end."""

    def opening(self, limits: Limits, path: Path, flags: int) -> bool:
        """Note that the code is opening a resolved path with these `os.open` flags, and return whether it may."""
        writing = bool(flags & _WRITING)
        if path.is_relative_to(limits.code_folder):
            return self._opening_among_frozen(limits, path, writing=writing)
        if path.is_relative_to(limits.folder) or path == Path(os.devnull):
            return True
        if not writing and not os.path.isfile(path):  # noqa: PTH113 (unlike `Path.is_file`, it never raises)
            return True
        library = limits.library_of(path)
        if library:
            inside = path.relative_to(library.parent if path == library else library)
            if not writing and is_data(inside):
                self.library_data.add(inside.as_posix())
            return not writing
        if not _is_within(path, limits.off_limits):
            if _is_within(path, limits.settings):
                return not writing
            if _is_within(path, _PROBED_BY_LIBRARIES):
                return False
        # Libraries look for packages' metadata, and Python for bytecode, all along the import path.
        if not any(part.endswith((".egg-info", ".dist-info", "__pycache__")) for part in path.parts):
            self.refusals.append(Refusal("write a file" if writing else "open a file that is not frozen", str(path)))
        return False

    def listing(self, limits: Limits, path: Path) -> bool:
        """Note that the code is listing a resolved path, and return whether it may."""
        if path.is_relative_to(limits.folder) or not os.path.isdir(path) or limits.may_list(path):  # noqa: PTH112
            return True
        self.refusals.append(Refusal("list a folder that is not frozen", str(path)))
        return False

    def connecting(self, host: str) -> None:
        """Note that the code is trying to reach a host, which it never may."""
        self.refusals.append(Refusal("use the network", host))

    def _opening_among_frozen(self, limits: Limits, path: Path, *, writing: bool) -> bool:
        name = path.relative_to(limits.code_folder).as_posix()
        if name in limits.frozen:
            if writing:
                self.refusals.append(Refusal("write a file", name))
            else:
                self.files.add(name)
            return not writing
        # Code that does without a missing file must not seem to have used the one in the study.
        is_in_study = any((folder / name).is_file() for folder in limits.off_limits)
        if is_in_study and not writing and not path.exists() and "__pycache__" not in path.parts:
            self.refusals.append(Refusal("open a file that is not frozen", name))
            return False
        return True


def _is_within(path: Path, places: Iterable[Path]) -> bool:
    return any(path.is_relative_to(place) for place in places)
