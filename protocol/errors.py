"""The errors that prereg raises. Each says what was found and what to do next, and carries its exit status."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import ClassVar, Self


class PreregError(Exception):
    """A failure that the user can act on.

    Args:
        message: What was found. It may quote prices and local paths, so it stays on the user's machine.
        remedy: What to do next.
        record: What the ledger says of the failure. The ledger travels in every bundle, so this must be fit to publish.
            If empty, the error's `category` is recorded.
    """

    exit_status: ClassVar[int] = 1
    """What the command line exits with."""
    category: ClassVar[str] = "error"
    """A few words for this kind of failure."""

    def __init__(self, message: str, remedy: str = "", record: str = "") -> None:
        super().__init__(message, remedy, record)
        self.message = message
        self.remedy = remedy
        self.record = record or self.category

    def __str__(self) -> str:
        return f"{self.message}\n{self.remedy}" if self.remedy else self.message


class UsageError(PreregError):
    """The command's arguments make no sense for this study."""

    exit_status = 2
    category = "wrong usage"


class IntegrityError(PreregError):
    """Drift, tampering, a missing freeze, or a bundle that cannot be trusted."""

    exit_status = 3
    category = "integrity check failed"


class ConflictError(IntegrityError):
    """Two clones of a study each added to its ledger."""

    category = "the ledgers conflict"


class ProtocolError(PreregError):
    """The protocol is malformed or cannot be carried out."""

    exit_status = 4
    category = "bad protocol"


class DataError(PreregError):
    """A price file, tape, membership table or provider reply cannot be used."""

    exit_status = 4
    category = "bad data"


class StrategyError(PreregError):
    """A strategy failed or asked for something that the protocol forbids."""

    exit_status = 4
    category = "bad strategy"

    def within(self, place: str) -> "StrategyError":
        """Return the same failure, with a word on where it happened, such as "simulated market 3"."""
        return StrategyError(f"In {place}: {self.message}", self.remedy, record=f"In {place}: {self.record}")


class NotRepeatableError(StrategyError):
    """The user's code decided differently when it was given the same history again."""


class UnavailableError(PreregError):
    """A provider, timestamp authority or cluster did not answer usefully. Trying again may work."""

    exit_status = 5
    category = "service unavailable"


class DiskError(PreregError):
    """The operating system would not read or write a file."""

    category = "cannot read or write"

    @classmethod
    def of(cls, error: OSError) -> Self:
        """Describe an `OSError`. The message names the file; the ledger's record gives only the cause."""
        cause = os.strerror(error.errno) if error.errno else type(error).__name__
        where = f" ({error.filename})" if error.filename else ""
        message = f"{error.strerror or error}{where}."
        return cls(message, remedy="Fix that, then run the command again.", record=cause)


@contextmanager
def disk_errors() -> Iterator[None]:
    """Turn any `OSError` raised inside the block into a `DiskError`."""
    try:
        yield
    except OSError as error:
        raise DiskError.of(error) from error


def indented_list(items: Sequence[object], most: int) -> str:
    """Return the first few items for a message, each on an indented line, and then a count of the rest."""
    lines = [f"  {item}" for item in items[:most]]
    if len(items) > most:
        lines.append(f"  and {len(items) - most} more")
    return "\n".join(lines)


def suggestion(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Return " Did you mean 'x'?" for the known word nearest to `word`, or an empty string if none is near."""
    near = get_close_matches(word, list(known), n=1, cutoff=likeness)
    return f" Did you mean {near[0]!r}?" if near else ""
