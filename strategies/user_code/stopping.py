"""Lets one thread end the user's processes that other threads are waiting on, as after Ctrl-C or another's failure."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar


class StopSwitch:
    """Ends the processes of every thread that has joined it, and lets them start no more."""

    def __init__(self) -> None:
        self.is_thrown = False
        self.kills: set[Callable[[], None]] = set()
        self.lock = threading.Lock()

    def join(self) -> None:
        """Put the calling thread's later processes under this switch."""
        _switch.set(self)

    def throw(self) -> None:
        """Kill the processes that are running."""
        with self.lock:
            self.is_thrown = True
            for kill in self.kills:
                kill()


_switch: ContextVar[StopSwitch | None] = ContextVar("switch", default=None)


@contextmanager
def stoppable(kill: Callable[[], None]) -> Iterator[None]:
    """Have this thread's switch, if it has joined one, call `kill` when it is thrown during the block."""
    switch = _switch.get() or StopSwitch()
    with switch.lock:
        if switch.is_thrown:
            raise CancelledError
        switch.kills.add(kill)
    try:
        yield
    finally:
        with switch.lock:
            switch.kills.discard(kill)
