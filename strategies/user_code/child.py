"""The main loop of the user's process: confines itself, imports one frozen function, and calls it on request."""

import faulthandler
import importlib
import json
import os
import pickle
import random
import shutil
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import IO, NoReturn

import numpy as np

from prereg.strategies.interpreter import (
    read_message,
    take_over_standard_streams,
    wait_for_parent_to_end,
    write_message,
)
from prereg.strategies.user_code.guard import install_guard
from prereg.strategies.user_code.limits import Limits, Observed
from prereg.strategies.user_code.messages import (
    NUMBERS,
    QUESTION,
    REPORT,
    Failure,
    Handler,
    Load,
    Report,
    Setup,
    WrongAnswerError,
)
from prereg.strategies.user_code.modules import import_frozen

DECLARE_FILES = 'Keep what the code reads or imports in the study, and list it under "files".'
_REHEARSE = "Correct the code; `prereg rehearse` tries it without looking at real prices."


def serve(parent_pid: int) -> NoReturn:
    """Serve as an interpreter that the runner started for this alone."""
    requests, replies = take_over_standard_streams()
    setup: Setup = pickle.loads(read_message(requests))

    def end() -> NoReturn:
        os.chdir(setup.limits.folder.parent)
        shutil.rmtree(setup.limits.folder, ignore_errors=True)
        os._exit(1)

    def end_with_parent() -> None:
        wait_for_parent_to_end(parent_pid)
        end()

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        _move_in(setup)
        _answer(requests, replies, setup.limits, guarded=True)
    finally:
        end()


def serve_forked(control: socket.socket) -> None:
    """Serve as a fork of the fork server. `control` takes the seccomp listener to the runner, if there is one."""
    from prereg.strategies.user_code import kernel

    requests, replies = take_over_standard_streams()
    setup: Setup = pickle.loads(read_message(requests))
    _move_in(setup)
    listener = None
    if kernel.restrict(setup.limits) and setup.watchable:
        listener = kernel.report_calls()
    with control:
        socket.send_fds(control, [b"."], [listener.fileno()] if listener else [])
    if listener:
        listener.close()
    _answer(requests, replies, setup.limits, guarded=listener is None)


def _move_in(setup: Setup) -> None:
    """Make the process's own folders its working directory, its home and its place for temporary files."""
    folder = setup.limits.folder
    for name, variables in (("home", ("HOME", "USERPROFILE")), ("temp", ("TMPDIR", "TEMP", "TMP"))):
        (folder / name).mkdir()
        os.environ.update(dict.fromkeys(variables, str(folder / name)))
    tempfile.tempdir = None
    os.chdir(setup.limits.code_folder)
    sys.path[:] = map(str, setup.limits.import_path)
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    faulthandler.enable()


def _answer(requests: IO[bytes], replies: IO[bytes], limits: Limits, *, guarded: bool) -> None:
    """Answer requests until the runner closes the pipe."""
    observed = Observed()
    if guarded:
        install_guard(limits, observed)
    load: Load = pickle.loads(read_message(requests))

    def ask() -> bytes:
        write_message(replies, QUESTION)
        return read_message(requests)

    try:
        handler = _handler(load, limits.code_folder, ask)
        write_message(replies, NUMBERS)
        while (arguments := pickle.loads(read_message(requests))) is not None:
            write_message(replies, NUMBERS + np.asarray(handler(*arguments), np.float64).tobytes())
        failure = None
    except BaseException as error:
        failure = _failure(error, load, limits.code_folder)
    refusals = [(refusal.action, refusal.target) for refusal in observed.refusals]
    report = Report(failure, list(sys.modules), sorted(observed.files), sorted(observed.library_data), refusals)
    write_message(replies, REPORT + json.dumps(report).encode())


def _handler(load: Load, folder: Path, ask: Callable[[], bytes]) -> Handler:
    random.seed(load.seed)
    np.random.seed(load.seed)
    function = getattr(import_frozen(folder, load.file), load.function)
    keywords = {"ask": ask} if load.may_ask else {}
    return load.build_handler(function, *load.arguments, **keywords)


def _failure(error: BaseException, load: Load, folder: Path) -> Failure:
    """Describe an error by the user's own files and lines."""
    if isinstance(error, WrongAnswerError):
        return Failure(f"{load.file}, function {load.function}", error.record, str(error), error.remedy, "")

    inside = f"{folder}{os.sep}"
    trace = traceback.TracebackException.from_exception(error)
    own_frames = [frame for frame in trace.stack if frame.filename.startswith(inside)]
    where = load.file
    if own_frames:
        where = f"{Path(own_frames[-1].filename).relative_to(folder).as_posix()}, line {own_frames[-1].lineno}"
        del trace.stack[: trace.stack.index(own_frames[0])]
    remedy = _REHEARSE
    if isinstance(error, ModuleNotFoundError | FileNotFoundError):
        remedy = f"{DECLARE_FILES} A library must be installed."
    elif isinstance(error, PermissionError) and any("multiprocessing" in frame.filename for frame in trace.stack):
        remedy = "Confined code cannot start a pool of processes. Use threads, or a plain loop."
    elif isinstance(error, KeyError) and any("os.environ" in (frame.line or "") for frame in own_frames[-1:]):
        remedy = 'Your code has no environment variables. Put the value under "params".'
    kind = type(error).__name__
    message = f"{kind}: {error}".replace(inside, "")
    return Failure(where, kind, message, remedy, "".join(trace.format()).replace(inside, ""))
