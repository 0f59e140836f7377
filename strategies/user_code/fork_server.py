"""Linux only: an interpreter that imports the large libraries once, and forks a process for each use of user code.

Importing pandas takes some thirty times as long as a fork, and a leakage check or a null needs hundreds of processes.
The server never holds a price and never runs the user's code, so a fork of it is as clean as a new interpreter. When
the runner ends, even by a kill, the server ends its forks and removes their folders.
"""

import gc
import os
import pickle
import shutil
import signal
import socket
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, NoReturn

from prereg.strategies.user_code import child

LONGEST_MESSAGE = 65536


class Fork(NamedTuple):
    """Asks for a new process, and is answered with its id.

    It comes with four descriptors: the process's three standard streams, and its control socket.
    """

    folder: Path
    modules: Sequence[str]
    """For the server to import first."""


class Preload(NamedTuple):
    """Asks the server to import some modules, ahead of the `Fork` that needs them. It is not answered."""

    modules: Sequence[str]


class End(NamedTuple):
    """Asks for a process to be killed, with all that it started. It is answered with the exit status."""

    pid: int


def serve(_parent_pid: int) -> NoReturn:
    """Answer the requests that arrive on standard input, which is a socket, until the runner's end of it closes."""
    from prereg.strategies.user_code import kernel

    kernel.load_c_library()
    runner = socket.socket(fileno=os.dup(0))
    folders: dict[int, Path] = {}
    try:
        while True:
            content, descriptors, _, _ = socket.recv_fds(runner, LONGEST_MESSAGE, maxfds=4)
            request: Preload | Fork | End = pickle.loads(content)
            if isinstance(request, Preload):
                _import(request.modules)
                continue
            if isinstance(request, Fork):
                answer = _fork(request, descriptors, runner)
                folders[answer] = request.folder
            else:
                answer = _end(request.pid, folders.pop(request.pid))
            runner.send(str(answer).encode())
    finally:
        for pid, folder in folders.items():
            _end(pid, folder)
        os._exit(0)


def _import(modules: Sequence[str]) -> None:
    for module in modules:
        with suppress(Exception):  # The user's process will import it again, and report the error.
            import_module(module)


def _fork(request: Fork, descriptors: Sequence[int], runner: socket.socket) -> int:
    _import(request.modules)
    # A collection in the fork would otherwise copy every page that holds an object.
    gc.freeze()
    pid = os.fork()
    if pid == 0:
        runner.close()
        _become_child(descriptors)
    for descriptor in descriptors:
        os.close(descriptor)
    return pid


def _become_child(descriptors: Sequence[int]) -> NoReturn:
    try:
        os.setsid()
        *streams, control = descriptors
        for standard, descriptor in enumerate(streams):
            os.dup2(descriptor, standard)
            os.close(descriptor)
        child.serve_forked(socket.socket(fileno=control))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _end(pid: int, folder: Path) -> int:
    os.kill(pid, signal.SIGKILL)
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    _, status = os.waitpid(pid, 0)
    shutil.rmtree(folder, ignore_errors=True)
    return os.waitstatus_to_exitcode(status)
