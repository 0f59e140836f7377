"""What the user's code may open while it runs: its frozen files, and installed libraries.

Anything else could change after the freeze, or hold later prices. This stops accidents, and is no sandbox: it sees only
what Python itself opens, on the thread that the runner called.
"""

import os
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR
_AFRESH = os.O_TRUNC | os.O_EXCL
_ROOMS = ("protocol", "marketdata", "stats", "engines", "strategies", "analysis", "artifacts", "runner")
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share", "/System", "/Library", "/var/db", "/Windows")
_SETTINGS_AND_CACHES = ("~/.cache", "~/.config", "~/.matplotlib", "~/.keras", "~/Library/Caches", "~/AppData/Roaming")


@dataclass
class Confinement:
    """The rules for one loaded function, and what they refused."""

    folder: Path
    """Where the frozen files are laid out."""
    frozen: Collection[str]
    off_limits: tuple[Path, ...]
    refused: list[tuple[str, str]] = field(default_factory=list)
    """What was tried, and on what. Only the first may go into the ledger."""
    _scratch: set[Path] = field(default_factory=set)

    def check_open(self, path: Path, flags: int) -> None:
        """Raise `PermissionError` unless the file may be opened so."""
        if not self._allows(path, flags):
            shown = path.relative_to(self.folder) if path.is_relative_to(self.folder) else path
            self.refuse("write a file" if flags & _WRITING else "open a file that is not frozen", str(shown))

    def refuse(self, deed: str, target: str) -> None:
        """The refusal is remembered, so catching the error does not get past it."""
        self.refused.append((deed, target))
        raise PermissionError(f"it tried to {deed}")

    def _allows(self, path: Path, flags: int) -> bool:
        if path.is_relative_to(self.folder):
            declared = path.relative_to(self.folder).as_posix() in self.frozen
            return "__pycache__" in path.parts or (declared and not flags & _WRITING)
        if is_installed(path):
            return True
        if roots := [root for root in self.off_limits if path.is_relative_to(root)]:
            # An environment inside the study's folder is not one of its files.
            return any(path.is_relative_to(place) and all(r in place.parents for r in roots) for place in _system())
        if flags & _AFRESH:
            self._scratch.add(path)
        if flags & os.O_WRONLY or path in self._scratch or not path.is_file():
            return True
        return any(map(path.is_relative_to, _system()))


_current: ContextVar[Confinement | None] = ContextVar("confinement", default=None)


@contextmanager
def confined(rules: Confinement) -> Iterator[None]:
    """Hold this thread to the rules."""
    from pyarrow import parquet

    # pandas reads Parquet through this, in C++ and so out of the hook's sight.
    read_table = parquet.read_table

    def checked_read_table(source: object, *arguments: object, **options: object) -> object:
        if isinstance(source, str | os.PathLike) and _current.get() is rules:
            path = Path(source).resolve()
            for file in (file for file in (path, *path.rglob("*")) if file.is_file()):
                rules.check_open(file, os.O_RDONLY)
        return read_table(source, *arguments, **options)

    _watch()
    token, parquet.read_table = _current.set(rules), checked_read_table
    try:
        yield
    finally:
        _current.reset(token)
        parquet.read_table = read_table


@cache
def is_installed(file: Path | str) -> bool:
    """Whether a file belongs to Python, to the runner, or to a library with a version that can be recorded."""
    path = Path(file)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts + path.resolve().parts)
    return in_packages or any(map(path.resolve().is_relative_to, _libraries()))


@cache
def _libraries() -> list[Path]:
    rooms = [Path(str(import_module(f"prereg.{room}").__file__)).resolve().parent for room in _ROOMS]
    python = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), f"{sys.base_prefix}/DLLs"]
    return [*rooms, *(Path(place).resolve() for place in python)]


@cache
def _system() -> list[Path]:
    places = (sys.prefix, sys.base_prefix, *_SYSTEM, *_SETTINGS_AND_CACHES)
    return [Path(os.path.expanduser(place)).resolve() for place in places]  # noqa: PTH111 (a user may have no home)


def _is_pythons_own(name: str, opener: object) -> bool:
    """Python looks up the source of a warning or a syntax error, and tries each entry of its import path as a zip."""
    return opener == "tokenize" or name.startswith("<") or (name in sys.path and not Path(name).is_file())


@cache
def _watch() -> None:
    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "sqlite3.connect", "socket.connect") or not (rules := _current.get()):
            return
        if event == "socket.connect":
            if isinstance(arguments[1], tuple):
                rules.refuse("use the network", str(arguments[1][0]))
            return
        name = "" if isinstance(arguments[0], int) else os.fsdecode(arguments[0])
        if name not in ("", ":memory:") and not _is_pythons_own(name, sys._getframe(1).f_globals.get("__name__")):
            rules.check_open(Path(name).resolve(), arguments[2] if event == "open" else 0)

    # Both open files of their own, so they must be ready before the hook needs them.
    _libraries()
    _system()
    sys.addaudithook(watch)
