"""What an audit finds.

A check yields sentences. A plain `str` is a fault, and fails its claim. A `Note`, a `Doubt` or an `Unchecked` does
not. So a sentence that is rebuilt and loses its class errs on the safe side: it fails the claim.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.currency import Currency
from prereg.artifacts.methods import MadeBy
from prereg.artifacts.report.header.overview import Overview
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
    """Run a check, and turn any error that the bundle's data causes into a fault.

    Only the first `_MOST_DETAILS` sentences of each kind are kept, so no number of notes can crowd out a fault.

    Raises:
        UsageError: The auditor's own arguments are wrong, which says nothing about the bundle.
    """
    counts: Counter[type[str]] = Counter()
    try:
        with np.errstate(all="ignore"):
            for sentence in check():
                counts[type(sentence)] += 1
                if counts[type(sentence)] <= _MOST_DETAILS:
                    yield sentence
                if counts[str] == _MOST_DETAILS:
                    break
    except UsageError:
        raise
    except PreregError as error:
        yield from error.message.splitlines()
    except Exception as error:
        yield f"The bundle is malformed: {type(error).__name__}: {error!s:.200}"


def unless_method_changed(sentence: str, made_by: MadeBy, methods: Iterable[str]) -> str:
    """Return a fault unchanged, or as `Unchecked` if one of `methods` has changed since the bundle was written."""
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
    def from_checks(cls, name: str, statement: str, checks: Iterable[Check]) -> Self:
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
    currency: Currency | None = None
    """For an interim, how far its results are behind the auditor's clock."""
    overview: Overview | None = None
    """The hypotheses with their verdicts, the label and the timing. A bundle that fails its audit has none."""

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

    def __repr__(self) -> str:
        claims = [f"  {claim.status:<15}  {claim.statement}" for claim in self.claims]
        currency = [str(self.currency)] if self.currency else []
        summary = []
        if self.overview:
            summary.append(f"Evidence: {self.overview.evidence}, {self.overview.timing}")
            for each in self.overview.hypotheses:
                summary.append(f"  {each.hypothesis}: {each.verdict} at level {each.level:g} ({each.standing})")
        faults = [f"    {fault!r}" for fault in self.faults]
        return "\n".join([f"Audit({self.headline})", *currency, *summary, *claims, *faults])
