"""Runs the user's Python from the bytes that were hashed at the freeze, away from the study's folder.

The frozen files are laid out in a temporary folder, which is the working directory and the import path while they run.
So no stale bytecode, edited file or module left over in a notebook can stand in for them.
"""

import os
import random
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from prereg.protocol.errors import PreregError, StrategyError
from prereg.protocol.plan import FrozenCode
from prereg.protocol.spec.learning import UserFunction
from prereg.strategies.user_code.confinement import Confinement, confined
from prereg.strategies.user_code.modules import import_frozen, isolated_imports

_DECLARE_FILES = (
    'Keep what the code reads or imports in the study, and list it under "files". It may write nothing there.'
)
# The working directory, the import path and the loaded modules belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()
# Each set of frozen files is laid out once, and its folder is removed when the process ends.
_folders_by_sha256: dict[str, tempfile.TemporaryDirectory[str]] = {}


@dataclass(frozen=True)
class UserCode:
    """The user's frozen files, and the terms on which they may run."""

    frozen: FrozenCode
    off_limits: tuple[Path, ...]
    """The places that the code may neither read nor write: the study's folder and the price files."""
    trusted: bool
    """False for a stranger's code, which is then never loaded."""


class UntrustedError(Exception):
    """A step needs the user's code, and that code is not trusted to run."""


@dataclass
class LoadedFunction:
    """A user's function, for use inside the block that loaded it."""

    doing: str
    """Starts any error's message, as in "Strategy mine on 2016-01-04". The caller updates it as it goes."""
    function: Callable[..., Any] = field(init=False)


@contextmanager
def loaded(code: UserCode, spec: UserFunction, doing: str, seed: int = 0) -> Iterator[LoadedFunction]:
    """Import a user's function afresh, and confine it for the length of the block.

    What it prints goes to standard error. The working directory, the imports, the global random generators and NumPy's
    error settings are all restored afterwards.

    Args:
        code: The frozen files.
        spec: Names the file and the function.
        doing: The first value of `LoadedFunction.doing`.
        seed: Seeds the global generators of Python and NumPy.

    Raises:
        UntrustedError: The code is not trusted.
        StrategyError: The import or the block raised, or the code tried something that its confinement refuses. The
            message names the user's file and line.
    """
    if not code.trusted:
        raise UntrustedError
    with _ONE_AT_A_TIME:
        folder = _laid_out(code.frozen)
        confinement = Confinement(folder, code.frozen.files, code.off_limits)
        call = LoadedFunction(doing)
        with chdir(folder), isolated_imports(folder, spec.file), _seeded_generators(seed), redirect_stdout(sys.stderr):
            try:
                with confined(confinement), np.errstate():
                    module = import_frozen(folder, PurePosixPath(spec.file))
                    call.function = getattr(module, spec.function)
                    yield call
                if confinement.refusals:
                    raise PermissionError  # the code caught the refusal and carried on
            except PreregError:
                raise
            except (Exception, SystemExit) as error:
                raise _strategy_error(error, confinement, call.doing, spec.file) from error


def _laid_out(frozen: FrozenCode) -> Path:
    """Return a temporary folder that holds the frozen files, writing them if this process has none yet."""
    folder = _folders_by_sha256.get(frozen.sha256)
    # A notebook can outlive its temporary files.
    if folder is None or not all(Path(folder.name, name).is_file() for name in frozen.files):
        folder = tempfile.TemporaryDirectory(prefix="prereg-code-", ignore_cleanup_errors=True)
        for name, content in frozen.files.items():
            path = Path(folder.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        _folders_by_sha256[frozen.sha256] = folder
    return Path(folder.name).resolve()


@contextmanager
def _seeded_generators(seed: int) -> Iterator[None]:
    """Seed the global generators for the block, so that code which uses them repeats itself whatever ran before."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _strategy_error(error: BaseException, confinement: Confinement, doing: str, file: str) -> StrategyError:
    """Describe a failure of the user's code. The details may hold prices or paths, so the ledger's record has none."""
    location = _last_user_line(error, confinement.folder) or file
    where = f"{doing} ({location})"
    if confinement.refusals:
        refusal = confinement.refusals[-1]
        record = f"{where}: it tried to {refusal.action}"
        return StrategyError(f"{record}: {refusal.target}", _DECLARE_FILES, record=record)

    record = f"{where}: {type(error).__name__}"
    detail = str(error).replace(f"{confinement.folder}{os.sep}", "")
    if isinstance(error, ModuleNotFoundError | FileNotFoundError):
        remedy = f"{_DECLARE_FILES} A library must be installed."
    else:
        remedy = "Correct the code; `prereg rehearse` tries it without looking at real prices."
    return StrategyError(f"{record}: {detail}", remedy, record=record)


def _last_user_line(error: BaseException, folder: Path) -> str | None:
    """The innermost line of the traceback that is in a frozen file, as in "rule.py, line 7", if there is one."""
    location = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        path = Path(frame.f_code.co_filename)
        if path.is_relative_to(folder):
            location = f"{path.relative_to(folder).as_posix()}, line {line}"
    return location
