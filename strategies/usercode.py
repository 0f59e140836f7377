"""Runs the user's Python from the bytes that were hashed, away from the study's folder.

The frozen files are laid out in a fresh folder, which is the working directory and the import path while they run. So
no stale bytecode, edited file or module left over in a notebook can stand in for them. This stops accidents. It is no
sandbox.
"""

import os
import runpy
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

from prereg.protocol.code import import_roots
from prereg.protocol.errors import PreregError, StrategyError
from prereg.protocol.learning import UserFunction
from prereg.protocol.plan import FrozenCode

_WRITING = os.O_WRONLY | os.O_RDWR
_ROOMS = ("protocol", "marketdata", "stats", "engines", "strategies", "artifacts", "runner")
# The working directory, the import path and the loaded modules belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()
_laid_out: dict[str, tempfile.TemporaryDirectory[str]] = {}


@dataclass(frozen=True)
class UserCode:
    """Frozen files, and the places that they may not open: the study's folder and the price files."""

    frozen: FrozenCode
    off_limits: tuple[Path, ...]
    trusted: bool
    """False for a stranger's code, which is then never loaded."""


class UntrustedError(Exception):
    """Something needs code that may not be run."""


@dataclass
class Call:
    """A user's function while it is loaded. `doing` says, for an error, who is running and when."""

    doing: str
    function: Callable[..., Any] = field(init=False)


@dataclass
class _Guard:
    code: UserCode
    folder: Path
    refused: list[str] = field(default_factory=list)

    def off_limits(self, path: Path) -> bool:
        roots = [root for root in self.code.off_limits if path.is_relative_to(root)]
        # An environment inside the study's folder is not one of its files.
        return any(
            not any(
                place != root and place.is_relative_to(root) and path.is_relative_to(place) for place in _installed()
            )
            for root in roots
        )

    def check(self, path: Path, flags: int) -> None:
        if path.is_relative_to(self.folder):
            name = path.relative_to(self.folder).as_posix()
            if "__pycache__" in path.parts or (name in self.code.frozen.files and not flags & _WRITING):
                return
        elif not self.off_limits(path):
            return
        self.refused.append(f"it tried to {'write' if flags & _WRITING else 'open'} {path.name}")
        raise PermissionError(self.refused[-1])


_guard: ContextVar[_Guard | None] = ContextVar("guard", default=None)


@cache
def _installed() -> list[Path]:
    rooms = [Path(import_module(f"prereg.{room}").__path__[0]) for room in _ROOMS]
    return [path.resolve() for path in (Path(sys.prefix), Path(sys.base_prefix), *rooms)]


@cache
def _watch_opens() -> None:
    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (guard := _guard.get()) and not isinstance(arguments[0], int):
            guard.check(Path(os.fsdecode(arguments[0])).resolve(), arguments[2])

    _installed()
    sys.addaudithook(watch)


def _lay_out(frozen: FrozenCode) -> Path:
    if frozen.sha256 not in _laid_out:
        folder = tempfile.TemporaryDirectory(prefix="prereg-code-", ignore_cleanup_errors=True)
        for name, content in frozen.files.items():
            path = Path(folder.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        _laid_out[frozen.sha256] = folder
    return Path(_laid_out[frozen.sha256].name).resolve()


@contextmanager
def _own_imports(guard: _Guard, file: str) -> Iterator[None]:
    """Hide the modules that frozen ones would collide with, and forget the frozen ones afterwards."""
    roots = [guard.folder / root for root in import_roots(file)]
    local = {path.stem for root in roots for path in root.iterdir() if path.is_dir() or path.suffix == ".py"}
    places = tuple(map(str, (guard.folder, *guard.code.off_limits)))

    def take_local() -> dict[str, Any]:
        taken = {}
        for name, module in list(sys.modules.items()):
            origin = str(getattr(module, "__dict__", {}).get("__file__") or "")
            inside = origin.startswith(places) and (origin.startswith(places[0]) or guard.off_limits(Path(origin)))
            shadowed = name.partition(".")[0] in local - sys.stdlib_module_names and "site-packages" not in origin
            if name != "__main__" and (inside or shadowed):
                taken[name] = sys.modules.pop(name)
        return taken

    hidden, path, writes_bytecode = take_local(), sys.path[:], sys.dont_write_bytecode
    sys.path[:0], sys.dont_write_bytecode = map(str, roots), True
    try:
        yield
    finally:
        take_local()
        sys.modules.update(hidden)
        sys.path[:], sys.dont_write_bytecode = path, writes_bytecode


@contextmanager
def loaded(code: UserCode, spec: UserFunction, doing: str) -> Iterator[Call]:
    """Load a function afresh. Whatever goes wrong inside the block becomes a `StrategyError` with the user's line."""
    if not code.trusted:
        raise UntrustedError
    _watch_opens()
    with _ONE_AT_A_TIME:
        guard, call = _Guard(code, _lay_out(code.frozen)), Call(doing)
        with chdir(guard.folder), _own_imports(guard, spec.file), redirect_stdout(sys.stderr):
            token = _guard.set(guard)
            try:
                call.function = _function(guard.folder, spec)
                yield call
                if guard.refused:
                    raise PermissionError
            except PreregError:
                raise
            except (Exception, SystemExit) as error:
                raise _blame(error, guard, call.doing, spec.file) from error
            finally:
                _guard.reset(token)


def _function(folder: Path, spec: UserFunction) -> Callable[..., Any]:
    path = PurePosixPath(spec.file)
    parts = path.with_suffix("").parts
    if path.suffix == ".py" and all(part.isidentifier() for part in parts) and parts[0] not in sys.modules:
        namespace = vars(import_module(".".join(parts)))
    else:
        namespace = runpy.run_path(str(folder / path))
    function: Callable[..., Any] = namespace[spec.function]
    return function


def _blame(error: BaseException, guard: _Guard, doing: str, file: str) -> StrategyError:
    lines = [
        f"{Path(frame.f_code.co_filename).relative_to(guard.folder).as_posix()}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(guard.folder)
    ]
    where = f"{doing} ({lines[-1] if lines else file})"
    if guard.refused:
        fault = f"{where}: {guard.refused[0]}, which the freeze does not allow."
        return StrategyError(fault, 'Code may read the files that it lists under "files", and write none.', fault)
    detail = str(error).replace(f"{guard.folder}{os.sep}", "")
    remedy = "Correct the code; `prereg rehearse` tries it without looking at real prices."
    return StrategyError(f"{where}: {type(error).__name__}: {detail}", remedy, f"{where}: {type(error).__name__}")
