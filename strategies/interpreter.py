"""Starts a fresh Python interpreter and exchanges messages with it: what pool workers and the user's code share.

This module imports only the standard library, so that a new interpreter starts quickly.
"""

import os
import struct
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
NEEDED_TO_START = ("SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME")
"""Some installations of Python cannot start without these variables."""

_BOOTSTRAP = """
import sys
parent_pid = int(sys.argv[1])
sys.path[:0] = sys.argv[2:]
del sys.argv[1:]
from {module} import serve
serve(parent_pid)
"""
_GREETING = b"prereg worker ready\n"
"""The interpreter's first line. Anything before it was printed while Python started, and is no message."""
_LENGTH = struct.Struct("!Q")
_STDIN = 0
_STDOUT = 1
_STDERR = 2
_PARENT_CHECK_SECONDS = 0.2


def import_path() -> list[str]:
    """This process's `sys.path` without the working directory.

    The working directory may be a study with a `signal.py`, or a stranger's bundle.
    """
    working_directory = Path.cwd().resolve()
    folders = [Path(entry).resolve() for entry in sys.path]
    return [str(folder) for folder in folders if folder != working_directory]


def start_interpreter(
    module: str, environment: Mapping[str, str], path: Sequence[str], **options: Any
) -> "subprocess.Popen[bytes]":
    """Start an interpreter that calls `module.serve(parent_pid)`, and whose numerical libraries use one thread.

    Args:
        module: Its dotted name.
        environment: The variables to set. It inherits no others, except those that Python needs to start.
        path: The folders that it imports from, usually `import_path()`.
        options: For `subprocess.Popen`, such as the standard streams.
    """
    needed = {name: os.environ[name] for name in NEEDED_TO_START if name in os.environ}
    return subprocess.Popen(
        # -P keeps the working directory off the import path, and -u leaves nothing unprinted after a kill.
        [sys.executable, "-P", "-u", "-c", _BOOTSTRAP.format(module=module), str(os.getpid()), *path],
        env={**needed, **environment, **ONE_THREAD},
        # Ctrl-C must reach only the parent, which then closes its workers. One option is POSIX's, one Windows's.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        **options,
    )


def take_over_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """In the new interpreter: move the pipes for requests and replies to private descriptors, and greet the parent.

    Afterwards standard input is empty and standard output goes to standard error, so no `print` can corrupt a message.

    Returns:
        The pipe for requests, and that for replies.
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
    os.write(replies, _GREETING)
    return os.fdopen(requests, "rb"), os.fdopen(replies, "wb")


def wait_for_greeting(replies: IO[bytes]) -> None:
    """In the parent: skip whatever the interpreter printed as it started."""
    for line in replies:
        if line.endswith(_GREETING):
            return


def wait_for_parent_to_end(parent_pid: int) -> None:
    """In the new interpreter: return once the process that started it has died."""
    if sys.platform == "win32":
        import _winapi

        parent = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent_pid)
        _winapi.WaitForSingleObject(parent, _winapi.INFINITE)
    else:
        # An orphan is adopted by another process, so the id of its parent changes.
        first_parent = os.getppid()
        while os.getppid() == first_parent:
            time.sleep(_PARENT_CHECK_SECONDS)


def write_message(pipe: IO[bytes], content: bytes) -> None:
    """Send one encoded message, preceded by its length."""
    pipe.write(_LENGTH.pack(len(content)))
    pipe.write(content)
    pipe.flush()


def read_message(pipe: IO[bytes], most_bytes: int = sys.maxsize) -> bytes:
    """Wait for one encoded message.

    Raises:
        EOFError: The other process closed the pipe or died.
        ValueError: The message says that it is longer than `most_bytes`.
    """
    (length,) = _LENGTH.unpack(_read_exactly(pipe, _LENGTH.size))
    if length > most_bytes:
        raise ValueError(f"a message of {length:,} bytes")
    return _read_exactly(pipe, length)


def _read_exactly(pipe: IO[bytes], length: int) -> bytes:
    content = pipe.read(length)
    if len(content) < length:
        raise EOFError
    return content
