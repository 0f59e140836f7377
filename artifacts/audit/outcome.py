"""What an audit finds. A check yields sentences: a plain one is a fault, and the two kinds here are not."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, Self

import numpy as np

from prereg.artifacts.bundle.contents import Bundle
from prereg.protocol.errors import PreregError, UsageError

Status = Literal["verified", "failed", "not established"]
Check = Callable[[], Iterable[str]]
_MOST_DETAILS = 10_000


class Doubt(str):
    """Why a claim can be neither confirmed nor refuted."""


class Note(str):
    """Something to know, which leaves the claim as it is."""


@dataclass(frozen=True)
class Claim:
    """One thing that a bundle asks to be believed."""

    name: str
    status: Status
    statement: str
    details: tuple[str, ...]

    @classmethod
    def settled(cls, name: str, statement: str, checks: Iterable[Check]) -> Self:
        """Whatever goes wrong with a stranger's data fails the claim. It never passes it, nor stops another check."""
        said: list[str] = []
        for check in checks:
            try:
                with np.errstate(all="ignore"):
                    said.extend(islice(check(), _MOST_DETAILS))
            except UsageError:
                raise
            except PreregError as error:
                said += error.message.splitlines()
            except Exception as error:
                said.append(f"The bundle is malformed: {type(error).__name__}: {error!s:.200}")
        faults = [line for line in said if not isinstance(line, Doubt | Note)]
        doubted = any(isinstance(line, Doubt) for line in said)
        status: Status = "failed" if faults else "not established" if doubted else "verified"
        return cls(name, status, statement, tuple(dict.fromkeys(map(str, faults or said))))


@dataclass(frozen=True)
class Audit:
    """All the claims. A forger can rebuild everything, so the best outcome is internal consistency."""

    claims: tuple[Claim, ...]
    bundle: Bundle | None = field(repr=False)
    """The contents, if no claim failed."""

    @property
    def consistent(self) -> bool:
        """Whether no claim failed."""
        return self.bundle is not None

    @property
    def headline(self) -> str:
        """The outcome in words."""
        return "internally consistent" if self.consistent else "failed"

    @property
    def faults(self) -> list[str]:
        """What the failed claims found, each once."""
        return list(dict.fromkeys(line for claim in self.claims if claim.status == "failed" for line in claim.details))
