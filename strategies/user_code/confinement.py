"""Limits what the user's code may open while it runs to its frozen files and installed libraries, with no network.

Anything else could change after the freeze, or hold later prices. The limits are enforced by a Python audit hook. That
stops accidents, and is no sandbox: it sees only what Python itself opens, on the thread that the runner called.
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
_STARTING_EMPTY = os.O_TRUNC | os.O_EXCL
_WATCHED_EVENTS = ("open", "sqlite3.connect", "socket.connect")
_OWN_PACKAGES = ("protocol", "marketdata", "stats", "engines", "strategies", "analysis", "artifacts", "runner")
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share", "/System", "/Library", "/var/db", "/Windows")
_SETTINGS_AND_CACHES = ("~/.cache", "~/.config", "~/.matplotlib", "~/.keras", "~/Library/Caches", "~/AppData/Roaming")


@dataclass(frozen=True)
class Refusal:
    """Something that the code tried, and was not allowed."""

    action: str
    """Completes "it tried to ...", as "write a file" does."""
    target: str
    """The path or the host. It may be private, so it never goes into the ledger."""


@dataclass
class Confinement:
    """The limits on one loaded function, and what they have refused."""

    folder: Path
    """Where the frozen files are laid out."""
    frozen: Collection[str]
    """Their paths inside that folder."""
    off_limits: tuple[Path, ...]
    """The study's folder and the price files."""
    refusals: list[Refusal] = field(default_factory=list)
    _scratch_files: set[Path] = field(default_factory=set)
    """The files that the code created or emptied, and so may read back."""

    def check_open(self, path: Path, flags: int) -> None:
        """Raise `PermissionError` unless the file at a resolved `path` may be opened with these `os.open` flags."""
        if self._allows(path, flags):
            return
        if path.is_relative_to(self.folder):
            path = path.relative_to(self.folder)
        action = "write a file" if flags & _WRITING else "open a file that is not frozen"
        self.refuse(action, str(path))

    def refuse(self, action: str, target: str) -> None:
        """Raise `PermissionError`. The refusal is remembered, so code that catches the error still fails in the end."""
        self.refusals.append(Refusal(action, target))
        raise PermissionError(f"it tried to {action}")

    def _allows(self, path: Path, flags: int) -> bool:
        """Decide by where the file is: among the frozen files, in a library, off limits, or anywhere else."""
        if path.is_relative_to(self.folder):
            if "__pycache__" in path.parts:
                return True
            is_frozen = path.relative_to(self.folder).as_posix() in self.frozen
            return is_frozen and not flags & _WRITING
        if is_installed(path):
            return True
        forbidden_roots = [root for root in self.off_limits if path.is_relative_to(root)]
        if forbidden_roots:
            return _is_in_nested_system_folder(path, forbidden_roots)

        # Anywhere else, the code may write. It may read only what it wrote, and the system's own files.
        if flags & _STARTING_EMPTY:
            self._scratch_files.add(path)
        if flags & os.O_WRONLY or path in self._scratch_files or not path.is_file():
            return True
        return any(path.is_relative_to(folder) for folder in _system_folders())


_active: ContextVar[Confinement | None] = ContextVar("confinement", default=None)


@contextmanager
def confined(confinement: Confinement) -> Iterator[None]:
    """Hold this thread to the confinement's limits for the length of the block."""
    from pyarrow import parquet

    # pandas reads Parquet through this, in C++ and so out of the hook's sight.
    original_read_table = parquet.read_table

    def checked_read_table(source: object, *arguments: object, **options: object) -> object:
        if isinstance(source, str | os.PathLike) and _active.get() is confinement:
            root = Path(source).resolve()
            for path in [root, *root.rglob("*")]:  # a Parquet data set can be a folder
                if path.is_file():
                    confinement.check_open(path, os.O_RDONLY)
        return original_read_table(source, *arguments, **options)

    _install_audit_hook()
    token = _active.set(confinement)
    parquet.read_table = checked_read_table
    try:
        yield
    finally:
        _active.reset(token)
        parquet.read_table = original_read_table


@cache
def is_installed(file: Path | str) -> bool:
    """Whether a file belongs to Python, to the runner, or to a library with a version that can be recorded."""
    given = Path(file)
    resolved = given.resolve()
    parts = given.parts + resolved.parts
    if "site-packages" in parts or "dist-packages" in parts:
        return True
    return any(resolved.is_relative_to(folder) for folder in _python_and_runner_folders())


def _is_in_nested_system_folder(path: Path, roots: list[Path]) -> bool:
    """Whether `path` is in a system folder that itself lies inside every one of `roots`.

    A virtual environment inside the study's folder is not one of the study's files.
    """
    for folder in _system_folders():
        if path.is_relative_to(folder) and all(root in folder.parents for root in roots):
            return True
    return False


@cache
def _python_and_runner_folders() -> list[Path]:
    """The folders of the standard library and of the runner's packages, which need not be in `site-packages`."""
    folders = []
    for name in _OWN_PACKAGES:
        package = import_module(f"prereg.{name}")
        folders.append(Path(str(package.__file__)).resolve().parent)
    for place in (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), f"{sys.base_prefix}/DLLs"):
        folders.append(Path(place).resolve())
    return folders


@cache
def _system_folders() -> list[Path]:
    """The folders that libraries read as they work: the Python environment's, the system's, settings and caches."""
    places = (sys.prefix, sys.base_prefix, *_SYSTEM, *_SETTINGS_AND_CACHES)
    return [Path(os.path.expanduser(place)).resolve() for place in places]  # noqa: PTH111 (a user may have no home)


@cache
def _install_audit_hook() -> None:
    """Add the hook, once. Python cannot remove a hook, so it stays, and does nothing outside `confined`."""
    # Both open files of their own, so they must be ready before the hook needs them.
    _python_and_runner_folders()
    _system_folders()
    sys.addaudithook(_audit_hook)


def _audit_hook(event: str, arguments: tuple[Any, ...]) -> None:
    """Check one of Python's audit events against the active confinement, if there is one."""
    if event not in _WATCHED_EVENTS:
        return
    confinement = _active.get()
    if confinement is None:
        return
    if event == "socket.connect":
        address = arguments[1]
        if isinstance(address, tuple):  # a host and port, rather than a local socket's path
            confinement.refuse("use the network", str(address[0]))
        return

    file = arguments[0]
    if isinstance(file, int):  # a descriptor that is already open
        return
    name = os.fsdecode(file)
    if name in ("", ":memory:"):
        return
    opening_module = sys._getframe(1).f_globals.get("__name__")
    if _is_opened_by_python_itself(name, opening_module):
        return
    flags = arguments[2] if event == "open" else os.O_RDONLY
    confinement.check_open(Path(name).resolve(), flags)


def _is_opened_by_python_itself(name: str, opening_module: object) -> bool:
    """Python looks up the source of a warning or a syntax error, and tries each entry of its import path as a zip."""
    looks_up_source = opening_module == "tokenize" or name.startswith("<")
    return looks_up_source or (name in sys.path and not Path(name).is_file())
