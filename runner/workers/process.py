"""One worker process: a fresh Python interpreter that keeps state between calls.

    with closing(WorkerProcess({}, import_path())) as process:
        process.load(functools.partial, pow, 2)   # builds the handler `partial(pow, 2)` in the worker
        process.call(10)                          # 1024

This is `subprocess` and `pickle`, and no pool library. Those built on `multiprocessing` run the user's script again in
each worker. Neither they nor loky can start a worker with an empty environment.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from prereg.runner.workers.messages import GREETING, Reply, Request, encode, read_message, write_message

_BOOTSTRAP = """
import sys
parent_pid = int(sys.argv[1])
sys.path[:0] = sys.argv[2:]
del sys.argv[1:]
from prereg.runner.workers.child import serve
serve(parent_pid)
"""
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Some installations of Python cannot start without these variables.
_NEEDED_TO_START = ("SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME")


class WorkerDiedError(Exception):
    """A worker process crashed, exited or was killed before it answered."""

    def __init__(self, exit_status: int) -> None:
        super().__init__(f"The worker process ended with status {exit_status}.")
        self.exit_status = exit_status
        """Negative for a signal: -9 is SIGKILL."""


def import_path() -> list[str]:
    """This process's `sys.path` without the working directory.

    The working directory may be a study with a `signal.py`, or a stranger's bundle.
    """
    working_directory = Path.cwd().resolve()
    folders = [Path(entry).resolve() for entry in sys.path]
    return [str(folder) for folder in folders if folder != working_directory]


class WorkerProcess:
    """A new interpreter that shares no memory with this one, and whose numerical libraries use one thread.

    Functions, arguments and results travel as pickles, so functions must be importable. The process ends on `close`,
    or when this one does. It is never restarted. Several threads may call it, and it answers them in turn.
    """

    def __init__(self, environment: Mapping[str, str], path: Sequence[str]) -> None:
        """Start the process, without waiting for it to be ready.

        Args:
            environment: Its environment variables. It inherits no others, except those that Python needs to start.
            path: The folders that it imports from, usually `import_path()`.
        """
        needed = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
        self._process = subprocess.Popen(
            # -P keeps the working directory off the import path.
            [sys.executable, "-P", "-c", _BOOTSTRAP, str(os.getpid()), *path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**needed, **environment, **_ONE_THREAD},
            # Ctrl-C must reach only the parent, which then closes its workers. One option is POSIX's, one Windows's.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self._greeted = False
        self._sending = threading.Lock()
        self._receiving = threading.Lock()

    def load(self, build_handler: Callable[..., Callable[..., Any]], *arguments: Any) -> None:
        """Run `build_handler(*arguments)` in the worker, which keeps the result as its handler for later calls."""
        self._exchange(Request(arguments, build_handler))

    def call(self, *arguments: Any) -> Any:
        """Call the handler, and return its result.

        Raises:
            WorkerDiedError: The process ended before it answered.
            Exception: Whatever the handler raised, with the worker's traceback as a note. The worker is still usable.
        """
        return self._exchange(Request(arguments))

    def close(self) -> None:
        """Kill the process, whatever it is doing."""
        self._process.kill()
        self._process.wait()
        self._replies.close()
        with suppress(OSError):  # Closing flushes, and nothing reads any longer.
            self._requests.close()

    def _exchange(self, request: Request) -> Any:
        """Send a request, and return or raise what its reply holds."""
        content = encode(request)
        try:
            # One thread may send while another waits for its reply. Each takes the second lock before it frees the
            # first, so replies are read in the order of their requests.
            with self._sending:
                write_message(self._requests, content)
                self._receiving.acquire()
            try:
                content = self._read_reply()
            finally:
                self._receiving.release()
        except (EOFError, OSError):
            self._process.kill()
            raise WorkerDiedError(self._process.wait()) from None
        reply: Reply = pickle.loads(content)
        if reply.error is not None:
            raise reply.error
        return reply.value

    def _read_reply(self) -> bytes:
        if not self._greeted:
            for line in self._replies:
                if line.endswith(GREETING):
                    break
            self._greeted = True
        return read_message(self._replies)
