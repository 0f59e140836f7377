"""One worker process: a fresh Python interpreter that keeps state between calls.

    with closing(WorkerProcess({}, import_path())) as process:
        process.load(functools.partial, pow, 2)   # builds the handler `partial(pow, 2)` in the worker
        process.call(10)                          # 1024

This is `subprocess` and `pickle`, and no pool library. Those built on `multiprocessing` run the user's script again in
each worker. Neither they nor loky can start a worker with an empty environment.
"""

import pickle
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, cast

from prereg.runner.workers.messages import Reply, Request, encode
from prereg.strategies.interpreter import read_message, start_interpreter, wait_for_greeting, write_message


class WorkerDiedError(Exception):
    """A worker process crashed, exited or was killed before it answered."""

    def __init__(self, exit_status: int) -> None:
        super().__init__(f"The worker process ended with status {exit_status}.")
        self.exit_status = exit_status
        """Negative for a signal: -9 is SIGKILL."""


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
        self._process = start_interpreter(
            "prereg.runner.workers.child", environment, path, stdin=subprocess.PIPE, stdout=subprocess.PIPE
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
                del content  # It may hold a whole panel, and the worker is about to make two more copies.
                self._receiving.acquire()
            try:
                answer = self._read_reply()
            finally:
                self._receiving.release()
        except (EOFError, OSError):
            self._process.kill()
            raise WorkerDiedError(self._process.wait()) from None
        reply: Reply = pickle.loads(answer)
        if reply.error is not None:
            raise reply.error
        return reply.value

    def _read_reply(self) -> bytes:
        if not self._greeted:
            wait_for_greeting(self._replies)
            self._greeted = True
        return read_message(self._replies)
