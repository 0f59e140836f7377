"""Starts and ends the process for one use of the user's code: a fork of a clean server on Linux, or a new interpreter.

Other systems have no fork that is safe once the numerical libraries are loaded.
"""

import os
import pickle
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Protocol, cast

from prereg.strategies.interpreter import import_path, start_interpreter
from prereg.strategies.user_code.fork_server import LONGEST_MESSAGE, End, Fork, Preload
from prereg.strategies.user_code.limits import Limits, Observed

FORKS = sys.platform == "linux" and all(map(find_spec, ("landlockpy", "seccompy")))
_ENVIRONMENT = {
    # Otherwise the order of a set of strings differs from run to run.
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    # In every new home, Matplotlib would spend seconds listing them again.
    "MPL_IGNORE_SYSTEM_FONTS": "1",
    # scikit-learn's `n_jobs` then uses threads. Its processes would need memory that the whole machine shares.
    "JOBLIB_MULTIPROCESSING": "0",
}
_SAFE_TO_PRELOAD = re.compile(r"(numpy|pandas|scipy|sklearn|statsmodels|lightgbm|xgboost)(\.[a-z][a-z_]*)?")
"""The server is neither confined nor watched, so it imports only libraries that are known to read no data then."""
_modules_to_preload: set[str] = set()
_starting_server = threading.Lock()


class Launched(Protocol):
    """A running process, which waits for its `Setup`."""

    requests: IO[bytes]
    replies: IO[bytes]
    output: IO[bytes]
    """What it prints."""
    watchable: bool

    def watch(self, limits: Limits, observed: Observed) -> bool:
        """After its `Setup`, start noting its system calls in `observed`. Returns False if only Python guards it."""

    def end(self) -> int:
        """Kill it, unless it has ended, and return its exit status, which is negative for a signal."""


def launch(folder: Path, module: str) -> Launched:
    """Start a process that will work in `folder`, and will import one of our own modules."""
    return _Forked(folder, module) if FORKS else _Spawned()


def prepare_launch(module: str) -> None:
    """Have the fork server, if there is one, start and import one of our own modules, while this process goes on."""
    if FORKS:
        with suppress(OSError):  # `launch` will meet the same fault, and report it.
            _server().tell(Preload([module]))


def preload_later(modules: Iterable[str]) -> None:
    """Note what a process imported, so that later ones can start with as much of it as is safe."""
    _modules_to_preload.update(filter(_SAFE_TO_PRELOAD.fullmatch, modules))


def forget_server() -> None:
    """Have the next process start from a new fork server. The old one ends once nothing here refers to it."""
    _server_of.cache_clear()


class _Spawned(Launched):
    def __init__(self) -> None:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = start_interpreter("prereg.strategies.user_code.child", _ENVIRONMENT, import_path(), **pipes)
        self.requests = cast(IO[bytes], self._process.stdin)
        self.replies = cast(IO[bytes], self._process.stdout)
        self.output = cast(IO[bytes], self._process.stderr)
        self.watchable = False

    def watch(self, limits: Limits, observed: Observed) -> bool:
        return False

    def end(self) -> int:
        # A process that is exiting closes its pipes first, and a kill would replace its status.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.05)
        self._process.kill()
        return self._process.wait()


class _ForkServer:
    """The runner's end of a fork server, which lasts as long as the runner does."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        with theirs:
            module = "prereg.strategies.user_code.fork_server"
            self.process = start_interpreter(
                module, _ENVIRONMENT, import_path(), stdin=theirs, stdout=subprocess.DEVNULL, cwd="/"
            )

    def tell(self, request: Preload) -> None:
        """Send a request that has no answer. Raises `OSError` if the server has died."""
        with self._lock:
            self._socket.send(pickle.dumps(request))

    def ask(self, request: Fork | End, descriptors: Iterable[int] = ()) -> int:
        """Return the server's answer. Raises `OSError` if it has died."""
        with self._lock:
            try:
                socket.send_fds(self._socket, [pickle.dumps(request)], list(descriptors))
                answer = self._socket.recv(LONGEST_MESSAGE)
            except BaseException:
                # After Ctrl-C an answer may still be on its way, and would be taken for the next request's.
                self._socket.close()
                raise
        if not answer:
            self._socket.close()
            raise ChildProcessError("The process that starts your code has ended")
        return int(answer)

    @property
    def is_usable(self) -> bool:
        return self._socket.fileno() >= 0 and self.process.poll() is None


@cache
def _server_of(_pid: int) -> _ForkServer:
    """A fork of the runner must not share its server."""
    return _ForkServer()


def _server() -> _ForkServer:
    with _starting_server:
        if not _server_of(os.getpid()).is_usable:
            forget_server()
        return _server_of(os.getpid())


class _Forked(Launched):
    def __init__(self, folder: Path, module: str) -> None:
        from prereg.strategies.user_code import kernel

        their_requests, requests = os.pipe()
        replies, their_replies = os.pipe()
        output, their_output = os.pipe()
        self._control, their_control = socket.socketpair()
        self.requests = os.fdopen(requests, "wb")
        self.replies = os.fdopen(replies, "rb")
        self.output = os.fdopen(output, "rb")
        self._server = _server()
        self._watcher: threading.Thread | None = None
        theirs = (their_requests, their_replies, their_output, their_control.detach())
        try:
            self._pid = self._server.ask(Fork(folder, [module, *sorted(_modules_to_preload)]), theirs)
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        self.watchable = kernel.can_watch(self._pid)

    def watch(self, limits: Limits, observed: Observed) -> bool:
        from prereg.strategies.user_code import kernel

        _, listeners, _, _ = socket.recv_fds(self._control, 1, maxfds=1)
        if not listeners:
            return False
        self._stop_reader, self._stop_writer = os.pipe()
        arguments = (listeners[0], self._stop_reader, limits, observed)
        self._watcher = threading.Thread(target=kernel.watch, args=arguments, daemon=True)
        self._watcher.start()
        return True

    def end(self) -> int:
        try:
            return self._server.ask(End(self._pid))
        except OSError:  # The server is gone, and the process ends when its requests do.
            return 1
        finally:
            self._control.close()
            if self._watcher:
                os.close(self._stop_writer)
                self._watcher.join()
                os.close(self._stop_reader)
