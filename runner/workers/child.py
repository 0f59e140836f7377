"""The main loop of a worker process: answers its parent's requests, in order, until the parent goes away.

The worker holds one callable, its handler, which the parent builds with a first request and calls with later ones.
This module imports only the standard library, so that a worker starts quickly.
"""

import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import IO, Any

from prereg.runner.workers.messages import GREETING, Reply, Request, encode, read_message, write_message

_STDIN = 0
_STDOUT = 1
_STDERR = 2
_PARENT_CHECK_SECONDS = 0.2


def serve(parent_pid: int) -> None:
    """Read requests from standard input, and write replies to standard output. Never returns."""
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    requests, replies = _take_over_standard_streams()
    responder = _Responder()
    try:
        replies.write(GREETING)
        replies.flush()
        while True:
            write_message(replies, responder.answer(read_message(requests)))
    finally:
        # The parent is gone, or the handler called `sys.exit`. A normal exit would wait for the handler's threads.
        os._exit(1)


def _exit_with_parent(parent_pid: int) -> None:
    """End this process when its parent dies, even in the middle of a long call."""
    if sys.platform == "win32":
        import _winapi

        parent = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent_pid)
        _winapi.WaitForSingleObject(parent, _winapi.INFINITE)
    else:
        # An orphan is adopted by another process, so the id of its parent changes.
        first_parent = os.getppid()
        while os.getppid() == first_parent:
            time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(1)


def _take_over_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Move the pipes for requests and replies to private descriptors, and return them in that order.

    Afterwards standard input is empty and standard output goes to standard error, so no `print` can corrupt a message.
    """
    requests = os.dup(_STDIN)
    replies = os.dup(_STDOUT)
    null_device = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_device, _STDIN)
    os.dup2(_STDERR, _STDOUT)
    sys.stdout = sys.stderr
    if sys.platform != "win32":
        # A fork that kept the pipe open would hide this process's death from the parent.
        os.register_at_fork(after_in_child=lambda: os.dup2(null_device, replies))
    return os.fdopen(requests, "rb"), os.fdopen(replies, "wb")


class _Responder:
    """Keeps the handler from one request to the next."""

    _handler: Callable[..., Any]

    def answer(self, content: bytes) -> bytes:
        """Carry out an encoded request, and return the encoded reply."""
        try:
            request: Request = pickle.loads(content)
            if request.build_handler is None:
                return encode(Reply(self._handler(*request.arguments)))
            self._handler = request.build_handler(*request.arguments)
            return encode(Reply())
        except Exception as error:
            return encode(Reply(error=_sendable(error)))


def _sendable(error: Exception) -> Exception:
    """The error with its traceback as a note, or a `RuntimeError` that describes it if it does not survive pickling."""
    trace = "".join(traceback.format_exception(error))
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(f"In the worker process:\n{trace}")
    return copy
