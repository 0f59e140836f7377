"""What the runner and the user's process say to each other.

Requests are pickles. A reply comes from the user's process, so it is never unpickled: it is one byte that gives its
kind, and then either 64-bit floats or a `Report` as JSON. Before it replies, a rule's process may ask for its holdings,
which come back as 64-bit floats. So a rule that never reads them costs the runner no accounting.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from prereg.strategies.user_code.limits import Limits

NUMBERS = b"n"
REPORT = b"r"
QUESTION = b"q"

Handler = Callable[..., Any]
"""Calls the user's function for one request, and returns an array of numbers."""


@dataclass(frozen=True)
class Setup:
    """The first request, which the process carries out before it imports any of the user's code."""

    limits: Limits
    watchable: bool
    """Whether the runner can watch its system calls."""


@dataclass(frozen=True)
class Load:
    """The second request: import a function, and keep `build_handler(function, *arguments)` for the later ones.

    Each of those is a tuple of arguments for the handler, or None to ask for a `Report`.
    """

    file: str
    function: str
    seed: int
    """For the global generators of Python and NumPy."""
    build_handler: Callable[..., Handler]
    arguments: tuple[Any, ...]
    may_ask: bool
    """Whether `build_handler` also takes `ask`, a function that sends a `QUESTION` and returns the answer."""


class Failure(NamedTuple):
    """An exception in the user's process."""

    where: str
    """As in "rule.py, line 7"."""
    record: str
    """What went wrong, with no price or path in it."""
    message: str
    remedy: str
    traceback: str


class Report(NamedTuple):
    """How the process has fared."""

    failure: Failure | None
    modules: list[str]
    """All that it has imported."""
    files: list[str]
    library_data: list[str]
    refusals: list[tuple[str, str]]
    """These three are what the Python guard has observed, if it is in force."""


class WrongAnswerError(Exception):
    """The user's function returned something that cannot be used. Only `record` may go into the ledger."""

    def __init__(self, message: str, remedy: str, record: str) -> None:
        super().__init__(message)
        self.remedy = remedy
        self.record = record
