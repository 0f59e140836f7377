"""What an audit finds.

A check yields sentences. A plain `str` is a fault, and fails its claim. The three kinds of sentence here do not.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, Self

import numpy as np

from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.methods import MadeBy
from prereg.protocol.errors import PreregError, UsageError

Status = Literal["verified", "failed", "not established"]
Headline = Literal["internally consistent", "partly checked", "failed"]
Check = Callable[[], Iterable[str]]
_MOST_DETAILS = 10_000


class Note(str):
    """Something to know, which leaves the claim as it is."""


class Doubt(str):
    """Why a claim can be neither confirmed nor refuted."""


class Unchecked(Doubt):
    """A doubt about results that could not be recomputed. It makes the whole audit "partly checked"."""


def sentences_of(check: Check) -> Iterator[str]:
    """Run a check. Whatever goes wrong with a stranger's data becomes a fault: it never passes, nor stops the audit."""
    try:
        with np.errstate(all="ignore"):
            yield from islice(check(), _MOST_DETAILS)
    except UsageError:
        raise
    except PreregError as error:
        yield from error.message.splitlines()
    except Exception as error:
        yield f"The bundle is malformed: {type(error).__name__}: {error!s:.200}"


def excused(sentence: str, made_by: MadeBy, methods: Iterable[str]) -> str:
    """A fault as it stands, or as a doubt if one of the methods that it rests on has changed since it was made."""
    if isinstance(sentence, Doubt | Note):
        return sentence
    excuse = made_by.excuse(methods)
    return Unchecked(f"{sentence} {excuse}") if excuse else sentence


@dataclass(frozen=True)
class Claim:
    """One thing that a bundle asks to be believed."""

    name: str
    status: Status
    statement: str
    details: tuple[str, ...]
    """Its faults if it failed, and otherwise its doubts and notes."""
    partly_checked: bool = False
    """Whether it covers results that could not be recomputed."""

    @classmethod
    def settled(cls, name: str, statement: str, checks: Iterable[Check]) -> Self:
        """Run a claim's checks. One fault fails it; with none, one doubt leaves it not established."""
        said = [sentence for check in checks for sentence in sentences_of(check)]
        faults = [sentence for sentence in said if not isinstance(sentence, Doubt | Note)]
        status: Status = "verified"
        if faults:
            status = "failed"
        elif any(isinstance(sentence, Doubt) for sentence in said):
            status = "not established"
        details = tuple(dict.fromkeys(str(sentence) for sentence in faults or said))
        partly_checked = any(isinstance(sentence, Unchecked) for sentence in said)
        return cls(name, status, statement, details, partly_checked)


@dataclass(frozen=True)
class Audit:
    """All the claims. A forger can rebuild everything, so the best outcome is internal consistency."""

    claims: tuple[Claim, ...]
    bundle: Bundle | None = field(repr=False)
    """The contents, if no claim failed."""

    @property
    def consistent(self) -> bool:
        """Whether no claim failed. See `headline` for whether the results were recomputed."""
        return self.bundle is not None

    @property
    def headline(self) -> Headline:
        """The outcome in words. It is "partly checked" if nothing failed but some result could not be recomputed."""
        if not self.consistent:
            return "failed"
        if any(claim.partly_checked for claim in self.claims):
            return "partly checked"
        return "internally consistent"

    @property
    def faults(self) -> list[str]:
        """What the failed claims found, each once."""
        failed = [claim for claim in self.claims if claim.status == "failed"]
        return list(dict.fromkeys(detail for claim in failed for detail in claim.details))
