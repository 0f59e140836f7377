"""Runs the user's Python from the bytes that were hashed, away from the study's folder.

The frozen files are laid out in a fresh folder, which is the working directory and the import path while they run. So
no stale bytecode, edited file or module left over in a notebook can stand in for them.
"""

import os
import random
import sys
import sysconfig
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

import numpy as np

from prereg.protocol.errors import PreregError, StrategyError
from prereg.protocol.imports import import_roots
from prereg.protocol.plan import FrozenCode
from prereg.protocol.spec.learning import UserFunction
from prereg.strategies.user_code.confinement import Confinement, confined, is_installed

_ALIAS = "_frozen_code"
_DECLARE = 'Keep what the code reads or imports in the study, and list it under "files". It may write nothing there.'
# The working directory, the import path and the loaded modules belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()
_laid_out: dict[str, tempfile.TemporaryDirectory[str]] = {}


@dataclass(frozen=True)
class UserCode:
    """Frozen files, and the places that they may neither read nor write: the study's folder and the price files."""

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


@contextmanager
def loaded(code: UserCode, spec: UserFunction, doing: str, seed: int = 0) -> Iterator[Call]:
    """Load a function afresh. Whatever goes wrong inside the block becomes a `StrategyError` with the user's line."""
    if not code.trusted:
        raise UntrustedError
    with _ONE_AT_A_TIME:
        folder, call = _lay_out(code.frozen), Call(doing)
        rules = Confinement(folder, code.frozen.files, code.off_limits)
        with chdir(folder), _own_imports(folder, spec.file), _own_generators(seed), redirect_stdout(sys.stderr):
            try:
                with confined(rules), np.errstate():
                    call.function = getattr(_module(folder, PurePosixPath(spec.file)), spec.function)
                    yield call
                if rules.refused:
                    raise PermissionError
            except PreregError:
                raise
            except (Exception, SystemExit) as error:
                raise _blame(error, rules, call.doing, spec.file) from error


def _lay_out(frozen: FrozenCode) -> Path:
    kept = _laid_out.get(frozen.sha256)
    # A notebook can outlive its temporary files.
    if kept is None or not all(Path(kept.name, name).is_file() for name in frozen.files):
        kept = tempfile.TemporaryDirectory(prefix="prereg-code-", ignore_cleanup_errors=True)
        for name, content in frozen.files.items():
            path = Path(kept.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        _laid_out[frozen.sha256] = kept
    return Path(kept.name).resolve()


@contextmanager
def _own_generators(seed: int) -> Iterator[None]:
    """Code that draws from the global generators repeats itself, whatever ran before it."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


@contextmanager
def _own_imports(folder: Path, file: str) -> Iterator[None]:
    """Hide the modules that are neither installed nor frozen, and forget the frozen ones afterwards.

    The standard library comes first, then the frozen files, then other libraries, whatever was imported before.
    """
    roots = [folder / root for root in import_roots(file)]
    paths = [path for root in roots for path in root.iterdir() if path.is_dir() or path.suffix == ".py"]
    local = {_ALIAS, *(path.stem for path in paths)} - sys.stdlib_module_names - {"prereg"}
    regular = local & {path.stem for path in paths if path.is_file() or (path / "__init__.py").is_file()}

    def take_local() -> dict[str, ModuleType]:
        taken = {}
        for name, module in list(sys.modules.items()):
            top, origin = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
            foreign = not is_installed(origin) if isinstance(origin, str) and os.sep in origin else top in local
            if top in regular or (foreign and top not in ("__main__", "__mp_main__")):
                taken[name] = sys.modules.pop(name)
        return taken

    hidden, path, writes_bytecode = take_local(), sys.path[:], sys.dont_write_bytecode
    sys.path[:0], sys.dont_write_bytecode = [sysconfig.get_path("stdlib"), *map(str, roots)], True
    try:
        yield
    finally:
        take_local()
        sys.modules.update(hidden)
        sys.path[:], sys.dont_write_bytecode = path, writes_bytecode


def _module(folder: Path, file: PurePosixPath) -> ModuleType:
    """Under its own name if Python would find it so. `code/rule.py` or `signal.py` goes under an alias."""
    parts = file.with_suffix("").parts
    if file.suffix == ".py" and all(map(str.isidentifier, parts)) and parts[0] not in sys.modules:
        top = PathFinder.find_spec(parts[0])
        places = [top.origin, *(top.submodule_search_locations or ())] if top else []
        if str(folder / file.parts[0]) in places:
            return import_module(".".join(parts))
    package = ModuleSpec(_ALIAS, None, is_package=True)
    package.submodule_search_locations = [str(folder / file.parent)]
    name = f"{_ALIAS}.{file.stem.replace('.', '_')}"
    loader = SourceFileLoader(name, str(folder / file))
    spec = spec_from_file_location(name, folder / file, loader=loader)
    assert spec is not None
    sys.modules[_ALIAS], sys.modules[name] = module_from_spec(package), module_from_spec(spec)
    loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _blame(error: BaseException, rules: Confinement, doing: str, file: str) -> StrategyError:
    lines = [
        f"{Path(frame.f_code.co_filename).relative_to(rules.folder).as_posix()}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(rules.folder)
    ]
    where = f"{doing} ({lines[-1] if lines else file})"
    if rules.refused:
        deed, target = rules.refused[-1]
        return StrategyError(f"{where}: it tried to {deed}: {target}", _DECLARE, f"{where}: it tried to {deed}")
    detail = str(error).replace(f"{rules.folder}{os.sep}", "")
    remedy = "Correct the code; `prereg rehearse` tries it without looking at real prices."
    if isinstance(error, ModuleNotFoundError | FileNotFoundError):
        remedy = f"{_DECLARE} A library must be installed."
    return StrategyError(f"{where}: {type(error).__name__}: {detail}", remedy, f"{where}: {type(error).__name__}")
