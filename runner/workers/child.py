"""The main loop of a worker process: answers its parent's requests, in order, until the parent goes away.

The worker holds one callable, its handler, which the parent builds with a first request and calls with later ones.
This module imports only the standard library, so that a worker starts quickly.
"""

import os
import pickle
import threading
import traceback
from collections.abc import Callable
from typing import Any

from prereg.runner.workers.messages import Reply, Request, encode
from prereg.strategies.interpreter import (
    read_message,
    take_over_standard_streams,
    wait_for_parent_to_end,
    write_message,
)


def serve(parent_pid: int) -> None:
    """Read requests from standard input, and write replies to standard output. Never returns."""
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    requests, replies = take_over_standard_streams()
    responder = _Responder()
    try:
        while True:
            write_message(replies, responder.answer(read_message(requests)))
    finally:
        # The parent is gone, or the handler called `sys.exit`. A normal exit would wait for the handler's threads.
        os._exit(1)


def _exit_with_parent(parent_pid: int) -> None:
    """End this process when its parent dies, even in the middle of a long call."""
    wait_for_parent_to_end(parent_pid)
    os._exit(1)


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
