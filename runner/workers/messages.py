"""What a worker process and its parent send each other, as pickles."""

import pickle
from typing import Any, NamedTuple


class Request(NamedTuple):
    """Asks the worker to call its handler, or to build a new handler."""

    arguments: tuple[Any, ...]
    build_handler: Any = None
    """If given, the worker calls this with the arguments, and keeps what it returns as the handler."""


class Reply(NamedTuple):
    """What a request returned, or the exception that it raised."""

    value: Any = None
    error: Exception | None = None


def encode(message: Request | Reply) -> bytes:
    """Pickle a message."""
    return pickle.dumps(message, protocol=pickle.HIGHEST_PROTOCOL)
