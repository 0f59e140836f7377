"""Confines the user's process with Linux's own means, which bind every thread, compiled reader and subprocess.

Landlock decides what can be opened. It tells nobody, so a seccomp filter also shows the runner each file that is about
to be opened, and each address that is about to be connected to. The process waits until the runner has taken note.
"""

import errno
import os
import select
import socket
import sys
from contextlib import suppress
from ctypes import c_int
from pathlib import Path

import landlockpy
import seccompy
from landlockpy import AccessFS, Scope
from seccompy.notify import Listener, Notification, RespFlag

from prereg.strategies.user_code.limits import Limits, Observed

_READ = AccessFS.READ_FILE | AccessFS.EXECUTE
_CURRENT_DIRECTORY = -100
"""`AT_FDCWD`."""
_LONGEST_PATH = 4096
_LONGEST_ADDRESS = 28
_HOST_IN_ADDRESS = {socket.AF_INET: slice(4, 8), socket.AF_INET6: slice(8, 24)}


def load_c_library() -> None:
    """In the fork server: have both packages find the C library once. They start programs to do so."""
    for package in (landlockpy, seccompy):
        with suppress(OSError):
            package.supported()


def restrict(limits: Limits) -> bool:
    """In the user's process, while it has one thread: apply Landlock. Returns whether this system let it."""
    try:
        _apply_ruleset(limits)
    except OSError:
        return False
    return True


def _apply_ruleset(limits: Limits) -> None:
    """Listing is left to the runner's watch, since Landlock cannot allow a folder and bar those inside it."""
    handled = ~AccessFS.READ_DIR & ~AccessFS.IOCTL_DEV
    with landlockpy.Ruleset(handled_fs=handled, scoped=Scope.ABSTRACT_UNIX_SOCKET | Scope.SIGNAL) as ruleset:
        for place in limits.readable():
            ruleset.allow_path(place, _READ)
        # The kernel may otherwise forget this folder, and with it the rule.
        os.open("/proc/self", os.O_PATH)
        ruleset.allow_path("/proc/self", AccessFS.READ_FILE)
        ruleset.allow_path(os.devnull, AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE)
        ruleset.allow_path(limits.folder, ruleset.handled_fs)
        ruleset.restrict()


def report_calls() -> Listener | None:
    """In the user's process: hold up its opens and connections. Returns where they wait, if this system can do so."""
    # Before Linux 5.16, a filter also slows the processor's speculation unless it is told not to.
    flags = seccompy.FilterFlag.NEW_LISTENER | seccompy.FilterFlag.SPEC_ALLOW
    calls = seccompy.Filter(default=seccompy.Action.ALLOW, flags=flags)
    try:
        calls.notify("openat")
        calls.notify("connect")
        if seccompy.arch() == "x86_64":
            calls.notify("open")
        # Programs fall back on `openat` where these are missing.
        calls.errno("openat2", errno.ENOSYS)
        calls.errno("io_uring_setup", errno.ENOSYS)
        return calls.load()
    except OSError:
        return None


def can_watch(pid: int) -> bool:
    """In the runner: whether it may read the process's memory, where the paths are."""
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
    except OSError:
        return False
    return True


def watch(descriptor: int, stop: int, limits: Limits, observed: Observed) -> None:
    """In the runner: note and answer each call that waits at a listener, until the descriptor `stop` is readable."""
    with Listener(descriptor) as listener:
        events = select.poll()
        events.register(descriptor, select.POLLIN)
        events.register(stop, select.POLLIN)
        while events.poll() == [(descriptor, select.POLLIN)]:
            with suppress(seccompy.SeccompError):  # The caller died as it waited.
                call = listener.recv()
                if _is_allowed(call, limits, observed):
                    listener.respond(call.id, flags=RespFlag.CONTINUE)
                else:
                    listener.respond(call.id, error=errno.EACCES)


def _is_allowed(call: Notification, limits: Limits, observed: Observed) -> bool:
    """Take note of a call. One that cannot be made out is not allowed."""
    name = seccompy.syscall_name(call.nr)
    try:
        if name == "connect":
            _note_connection(_memory(call.pid, call.args[1], _LONGEST_ADDRESS), observed)
            return False
        directory, address, flags = call.args[:3] if name == "openat" else (_CURRENT_DIRECTORY, *call.args[:2])
        path = _resolved(call.pid, c_int(directory).value, _memory(call.pid, address, _LONGEST_PATH))
        if path.is_relative_to(f"/proc/{call.pid}"):
            return True
        if flags & os.O_DIRECTORY and not flags & os.O_PATH:
            return observed.listing(limits, path)
        return observed.opening(limits, path, flags)
    except (OSError, OverflowError, ValueError):
        return False


def _note_connection(address: bytes, observed: Observed) -> None:
    """A local socket is denied in silence, since the C library tries one whenever it looks up a user."""
    family = socket.AddressFamily(int.from_bytes(address[:2], sys.byteorder))
    if family in _HOST_IN_ADDRESS:
        observed.connecting(socket.inet_ntop(family, address[_HOST_IN_ADDRESS[family]]))


def _resolved(pid: int, directory: int, text: bytes) -> Path:
    """Return the file that a process means by a path, which starts `text` and is relative to an open directory."""
    given = Path(os.fsdecode(text.partition(b"\0")[0]))
    for alias, own in (("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")):
        if given.is_relative_to(alias):
            given = Path(f"/proc/{pid}", own, given.relative_to(alias))
    start = "cwd" if directory == _CURRENT_DIRECTORY else f"fd/{directory}"
    return Path(os.path.realpath(Path(f"/proc/{pid}", start, given)))


def _memory(pid: int, address: int, length: int) -> bytes:
    """Read up to `length` bytes of a process's memory."""
    descriptor = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, length, address)
    finally:
        os.close(descriptor)
