"""What a worker process and its parent send each other over a pair of pipes: pickles, each preceded by its length."""

import pickle
import struct
from typing import IO, Any, NamedTuple

GREETING = b"prereg worker ready\n"
"""The worker's first line. Anything before it was printed while Python started, and is no message."""
_LENGTH = struct.Struct("!Q")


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


def write_message(pipe: IO[bytes], content: bytes) -> None:
    """Send one encoded message."""
    pipe.write(_LENGTH.pack(len(content)))
    pipe.write(content)
    pipe.flush()


def read_message(pipe: IO[bytes]) -> bytes:
    """Wait for one encoded message.

    Raises:
        EOFError: The other process closed the pipe or died.
    """
    (length,) = _LENGTH.unpack(_read_exactly(pipe, _LENGTH.size))
    return _read_exactly(pipe, length)


def _read_exactly(pipe: IO[bytes], length: int) -> bytes:
    content = pipe.read(length)
    if len(content) < length:
        raise EOFError
    return content
